"""BLAS's thread count is the user's again whenever foldwise is not computing."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import scipy.linalg  # noqa: F401  # so that its BLAS is counted from the start
from threadpoolctl import threadpool_info, threadpool_limits

import foldwise as fw
from foldwise.linalg import threads
from foldwise.linalg.threads import each, in_rounds, one_blas_thread


def counts():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


@pytest.fixture
def several():
    if min(usual := counts(), default=1) < 2:
        pytest.skip("BLAS has one thread here, or cannot be seen")
    return usual


@pytest.mark.parametrize("first_out", [0, 1])
def test_overlapping_limits_in_threads_restore_the_count_in_either_order(several, first_out):
    with ThreadPoolExecutor(1) as a, ThreadPoolExecutor(1) as b:
        holders = [(pool, one_blas_thread()) for pool in (a, b)]
        for pool, limit in holders:
            pool.submit(limit.__enter__).result()
        assert counts() == {1}
        for pool, limit in (holders[first_out], holders[1 - first_out]):
            pool.submit(limit.__exit__, None, None, None).result()
        assert counts() == several
        with threadpool_limits(1, "blas"):  # the threads are still alive, and must not have kept control
            assert counts() == {1}


def test_overlapping_fits_leave_the_count_and_their_answers_alone(several):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(30_000, 30)), random.normal(size=30_000)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: fw.RidgeCV(cv=5).fit(x, y).coef_, range(12)))
        assert counts() == several
    np.testing.assert_allclose(found, [fw.RidgeCV(cv=5).fit(x, y).coef_] * 12, rtol=1e-10)


def test_progress_is_reported_on_the_callers_thread_with_the_callers_count(several, tmp_path):
    for part in range(12):
        pl.DataFrame(np.random.default_rng(part).normal(size=(30, 3))).write_parquet(tmp_path / f"{part}.parquet")
    seen = []

    def report(words):
        seen.append(("of a pass" in words, threading.current_thread(), counts()))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("foldwise.terms.rows.KEPT_ENTRIES", 0)
        fw.fit(tmp_path / "*.parquet", "column_0", model="ridge", progress=report)
    assert any(within_a_pass for within_a_pass, _, _ in seen)
    assert all(thread is threading.current_thread() and count == several for _, thread, count in seen)


def test_a_count_that_belongs_to_each_thread_is_lowered_in_every_worker(monkeypatch):
    """MKL and OpenMP builds work like this stand-in."""

    class Library(threading.local):
        num_threads = 3

    @contextmanager
    def limit(limits):
        before, library.num_threads = library.num_threads, limits
        yield
        library.num_threads = before

    library = Library()
    monkeypatch.setattr(threads, "_blas", lambda _: SimpleNamespace(lib_controllers=[library], limit=limit))
    assert list(each(lambda _: library.num_threads, range(8), np.inf)) == [1] * 8
    assert library.num_threads == 3


def test_a_blas_that_cannot_be_seen_still_gets_parallel_passes(monkeypatch):
    """Apple's Accelerate is one."""
    monkeypatch.setattr(threads, "_blas", lambda _: SimpleNamespace(lib_controllers=[]))
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    together = threading.Barrier(3, timeout=10)
    assert sorted(each(lambda _: together.wait(), range(3), np.inf)) == [0, 1, 2]


def test_rounds_share_their_threads():
    """Each new thread may get an arena of its own from the allocator, which can double the peak of a streamed fit."""
    with threadpool_limits(2):
        used = list(in_rounds(lambda _: threading.current_thread(), [range(4)] * 20))
    assert len(used) == 80
    assert len(set(used)) <= 2

"""A real scheduler and worker processes on loopback."""

import operator
import os
import signal
import socket

import dask.array as da
import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from oracles import mixed_table

import foldwise as fw
from foldwise.solvers.choice import LEARNED, KernelBudget
from foldwise.tables.cluster import Cluster


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster, set_as_default=False) as connected,
    ):
        yield connected


@pytest.fixture
def table():
    return mixed_table(0, 300).with_columns(site=pl.int_range(300) % 17, day=pl.int_range(300) // 3)


@pytest.fixture
def parts(table, tmp_path, monkeypatch):
    monkeypatch.setattr("foldwise.terms.rows.KEPT_ENTRIES", 0)
    for start in range(0, 300, 100):
        table[start : start + 100].write_parquet(tmp_path / f"{start:03}.parquet")
    return tmp_path / "*.parquet"


def assert_same(found, expected):
    assert found.model == expected.model
    assert found.error.rmse == pytest.approx(expected.error.rmse, rel=1e-10)
    assert_allclose(found.leaderboard["cv_mse"], expected.leaderboard["cv_mse"], rtol=1e-10)
    assert_allclose(*(fit.coefficients["estimate", "std_error"] for fit in (found, expected)), rtol=1e-10)


@pytest.mark.parametrize(
    "options",
    [
        {"model": "ols", "degree": [1, 2], "group": "site", "test": 0.2, "cv": 3},
        {"model": "ridge", "cv": "loo", "degree": 2, "alpha": 3},
        {"model": "bayes", "time": "day", "weights": "w", "cv": 3},
        {"model": "lad", "cv": 2},
        {"effort": "quick", "features": "a,c", "cv": 2},
    ],
)
def test_a_cluster_gives_the_answer_of_memory(client, table, parts, options):
    assert_same(fw.fit(parts, "y", scheduler=client.scheduler.address, **options), fw.fit(table, "y", **options))


def test_local_solves_on_a_cluster_give_the_answer_of_memory(client, table, parts, monkeypatch):
    monkeypatch.setitem(LEARNED, "quick", KernelBudget(50, 20, 4, 80))
    options = {"effort": "quick", "features": "a,c", "cv": 3}
    found, expected = fw.fit(parts, "y", scheduler=client, **options), fw.fit(table, "y", **options)
    assert found.leaderboard["transform"].str.contains("local solves").any()
    assert_allclose(found.leaderboard["cv_mse"], expected.leaderboard["cv_mse"], rtol=1e-7)


@pytest.mark.parametrize("errors", [{}, {"cluster": "site"}, {"cluster": "site,day", "std_errors": "cluster"}], ids=str)
def test_a_formula_with_fixed_effects_gives_the_answer_of_memory(client, table, parts, errors):
    options = {"formula": "log(y + 20) ~ poly(a, 2) + b*side | site + kind", "weights": "1/w", "cv": 2, **errors}
    assert_same(fw.fit(parts, scheduler=client.scheduler.address, **options), fw.fit(table, **options))


def test_an_additive_model_gives_the_answer_of_memory(client, table, parts, monkeypatch):
    monkeypatch.setattr("foldwise.search.policy.MOST_DENSE_LABELS", 10)
    options = {"formula": "y ~ a + s(c) + re(kind) + re(site)", "weights": "w", "cv": 2}
    found, expected = fw.fit(parts, scheduler=client.scheduler.address, **options), fw.fit(table, **options)
    assert_allclose(found.held_out["prediction"], expected.held_out["prediction"], atol=1e-6)


def test_nystrom_features_on_a_cluster_give_the_answer_of_memory(client, table, parts, monkeypatch):
    monkeypatch.setattr("foldwise.search.families.kernel.NESTED_WIDTH_SEARCH", KernelBudget(100, 20, 8))
    options = {"model": "kernel", "features": "a,b,c", "cv": 3}
    found, expected = fw.fit(parts, "y", scheduler=client, **options), fw.fit(table, "y", **options)
    assert any("Nystrom" in note for note in found.notes)
    assert_same(found, expected)


def test_dask_frames_and_arrays(client, table):
    frame, expected = dd.from_pandas(table.to_pandas(), npartitions=3), fw.fit(table, "y", model="ridge", cv=2)
    assert_same(fw.fit(frame, "y", model="ridge", cv=2), expected)
    assert_same(fw.fit(frame, "y", model="ridge", cv=2, scheduler=client), expected)
    assert_same(fw.fit(client.persist(frame), "y", model="ridge", cv=2, scheduler=client), expected)
    x = np.random.default_rng(0).normal(size=(90, 3))
    expected = fw.fit({f"column_{j + 1}": x[:, j] for j in range(3)}, "column_3", model="ols", cv=2)
    assert_same(fw.fit(da.from_array(x, chunks=(40, 2)), "column_3", model="ols", cv=2, scheduler=client), expected)


def test_a_part_that_changes_or_vanishes_is_an_error(client, parts):
    def remove(step):
        if step.startswith("Comparing"):
            (parts.parent / "100.parquet").unlink(missing_ok=True)

    with pytest.raises(fw.FoldwiseError, match=r"Cannot read .*100\.parquet"):
        fw.fit(parts, "y", model="ols", scheduler=client, progress=remove)


def test_an_unreachable_scheduler_is_an_error(table, monkeypatch):
    monkeypatch.setattr("foldwise.tables.cluster.PATIENCE", 0.3)
    with socket.socket() as deaf, pytest.raises(fw.FoldwiseError, match="No Dask scheduler answers"):
        deaf.bind(("127.0.0.1", 0))
        fw.fit(table, "y", scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")


def test_killing_a_worker_in_a_pass_changes_nothing(client, table, parts):
    victims = list(client.run(os.getpid).values())[:1]

    def kill(step):
        if step.startswith("Comparing") and "pass" in step and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    assert_same(fw.fit(parts, "y", model="ridge", scheduler=client, progress=kill), fw.fit(table, "y", model="ridge"))
    assert not victims


def test_workers_never_pickle_the_functions_that_they_run(client, tmp_path):
    class Summarise:
        def __call__(self, item):
            return item

        def __getstate__(self):
            if os.getpid() != home:
                mark.touch()
            return {}

    home, mark = os.getpid(), tmp_path / "pickled"
    assert Cluster(client, None)(Summarise(), operator.add, range(400)) == sum(range(400))
    assert not mark.exists()

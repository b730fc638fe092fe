"""A thread per core with BLAS held to one thread, which beats threaded BLAS on block-sized products."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# Below this many floating-point operations in all, starting threads costs more than it saves.
THREADED_WORK = 2e7

_lock = threading.Lock()
_thread = threading.local()


class _Hold:
    """BLAS's thread count belongs to the process: the first holder lowers it and the last restores it."""

    holders = 0
    threads = 1
    limiter: Any = None


@cache
def _blas(with_scipy: bool) -> Any:
    """SciPy loads a BLAS of its own, so the search is repeated once it has. Prediction alone never imports it."""
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[int]:
    """Hold BLAS to one thread, and yield how many it had.

    NumPy and SciPy each have a pool of threads, and among small products the two contend.
    """
    with _lock:
        if not _Hold.holders:
            blas = _blas("scipy.linalg" in sys.modules)
            _Hold.threads = max((library.num_threads for library in blas.lib_controllers), default=1)
            _Hold.limiter = blas.limit(limits=1)
        _Hold.holders += 1
    try:
        yield _Hold.threads
    finally:
        with _lock:
            _Hold.holders -= 1
            if not _Hold.holders:
                _Hold.limiter.restore_original_limits()


def for_scipy(work: float) -> AbstractContextManager[Any]:
    """Around a call of SciPy's LAPACK. Unless it has much to do, waking its threads beside NumPy's is a loss."""
    return one_blas_thread() if 2e4 < work < 2.5e9 else nullcontext()


@contextmanager
def one_core() -> Iterator[None]:
    """Whatever this thread calls runs serially."""
    before, _thread.in_pool = getattr(_thread, "in_pool", False), True
    try:
        with one_blas_thread():
            yield
    finally:
        _thread.in_pool = before


def each(function: Callable[[Item], Result], items: Sequence[Item], work: float) -> Iterator[Result]:
    """Yield `function(item)` in order. `work` is a rough count of the operations that all the calls need.

    Only a few results wait at a time, so memory stays bounded. A map inside another runs serially.
    The number of threads is BLAS's, so `OMP_NUM_THREADS` and threadpoolctl are respected.
    """
    if work < THREADED_WORK or len(items) < 2 or getattr(_thread, "in_pool", False):
        yield from map(function, items)
        return
    with (
        one_blas_thread() as threads,
        ThreadPoolExecutor(threads, "foldwise", setattr, (_thread, "in_pool", 1)) as pool,
    ):
        waiting: deque[Future[Result]] = deque()
        try:
            for item in items:
                waiting.append(pool.submit(function, item))
                if len(waiting) > threads + 1:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)

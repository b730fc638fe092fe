"""Parallel work: a thread for each core, with BLAS held to one thread in each.

For products the size of a block, that is faster than BLAS's own threads. OpenBLAS has one thread count for the whole
process, while MKL and OpenMP builds have one for each thread. One rule serves both: a thread lowers the count only if
it finds it above one, and restores only what it lowered.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

# Below this many floating-point operations in all, starting threads costs more than it saves.
THREADED_WORK = 2e7
THREADED_COLUMNS = 600


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.serial = False  # whether `each` must not start threads from this one
        self.limits: list[_Limit] = []


_thread = _ThreadState()
_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@cache
def _blas(with_scipy: bool) -> Any:
    """The BLAS libraries that are loaded. SciPy brings its own, so the cache is keyed by whether it is imported."""
    return ThreadpoolController().select(user_api="blas")


class _Limit:
    """One thread's limit on BLAS, which can be lifted and applied again."""

    def __init__(self) -> None:
        self._undo = ExitStack()
        self.threads = self.apply()

    def apply(self) -> int:
        """Lower the count to one, and return what it was."""
        blas = _blas("scipy.linalg" in sys.modules)
        if not blas.lib_controllers:
            return _cores()
        with _lock:
            if (threads := _count(blas)) > 1:
                self._undo.enter_context(blas.limit(limits=1))
                if _count(blas) > 1:
                    self._undo.close()  # another thread has set a limit of its own, and threadpoolctl ignored ours
        return threads

    def lift(self) -> None:
        with _lock:
            self._undo.close()


def _count(blas: Any) -> int:
    return int(max(library.num_threads for library in blas.lib_controllers))


def _cores() -> int:
    """The number of threads to use with a BLAS that threadpoolctl cannot see, such as Apple's Accelerate."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(int(asked), 1) if asked.isdecimal() else os.cpu_count() or 1


@contextmanager
def one_blas_thread() -> Iterator[int]:
    """Hold BLAS to one thread, and yield how many it had.

    NumPy and SciPy each have a pool of threads, and on small products the two pools slow each other down.
    """
    limits = _thread.limits
    limits.append(limit := _Limit())
    try:
        yield max(one.threads for one in limits)
    finally:
        limits.remove(limit)
        limit.lift()


@contextmanager
def callers_blas_threads() -> Iterator[None]:
    """Lift this thread's limits for a while, so that a user's callback runs with the settings that the user chose."""
    limits = list(_thread.limits)
    for limit in reversed(limits):
        limit.lift()
    try:
        yield
    finally:
        for limit in limits:
            limit.apply()


def for_matrices(columns: int) -> AbstractContextManager[Any]:
    """A context for work on matrices with this many columns. It limits BLAS to one thread unless they are wide."""
    return one_blas_thread() if columns < THREADED_COLUMNS else nullcontext()


def for_scipy(work: float) -> AbstractContextManager[Any]:
    """A context for a call of SciPy's LAPACK that takes about `work` operations.

    It limits BLAS to one thread for calls of moderate size, where waking SciPy's threads beside NumPy's costs time.
    """
    return one_blas_thread() if 2e4 < work < 2.5e9 else nullcontext()


@contextmanager
def one_core() -> Iterator[None]:
    """Run whatever this thread calls on one core."""
    before, _thread.serial = _thread.serial, True
    try:
        with one_blas_thread():
            yield
    finally:
        _thread.serial = before


def each[Item, Result](function: Callable[[Item], Result], items: Sequence[Item], work: float) -> Iterator[Result]:
    """Yield `function(item)` in order. `work` is a rough count of the operations that all the calls need.

    Only a few results wait at a time, so memory stays bounded. A call of `each` within another runs serially.
    It uses as many threads as BLAS would, so `OMP_NUM_THREADS` and threadpoolctl are respected.
    """
    return map(function, items) if work < THREADED_WORK else in_rounds(function, [items])


def in_rounds[Item, Result](function: Callable[[Item], Result], rounds: Iterable[Sequence[Item]]) -> Iterator[Result]:
    """Do as `each` does for every round of items. Between rounds no thread is at work, and BLAS is the caller's again.

    The rounds share their threads, since the allocator may set memory aside for every new one.
    """

    def call(item: Item) -> Result:
        with one_core():
            return function(item)

    pool = None
    with ExitStack() as stack:
        for items in rounds:
            if len(items) < 2 or _thread.serial:
                yield from map(function, items)
                continue
            with one_blas_thread() as threads:
                pool = pool or stack.enter_context(ThreadPoolExecutor(threads, "foldwise"))
                waiting: deque[Future[Result]] = deque()
                try:
                    for item in items:
                        waiting.append(pool.submit(call, item))
                        if len(waiting) > threads + 1:
                            yield waiting.popleft().result()
                    while waiting:
                        yield waiting.popleft().result()
                except BaseException:
                    pool.shutdown(cancel_futures=True)
                    raise

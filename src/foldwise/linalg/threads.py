"""A thread per core with BLAS held to one thread, which beats threaded BLAS on block-sized products."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# Below this many floating-point operations in all, starting threads costs more than it saves.
THREADED_WORK = 2e7

# BLAS's thread count belongs to the process, so one map at a time may lower and restore it.
_busy = threading.Lock()


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  # SciPy loads a BLAS of its own, which must be found too.

    return ThreadpoolController().select(user_api="blas")


def each(function: Callable[[Item], Result], items: Sequence[Item], work: float) -> Iterator[Result]:
    """Yield `function(item)` in order. `work` is a rough count of the operations that all the calls need.

    Only a few results wait at a time, so memory stays bounded. A map inside another runs serially.
    The number of threads is BLAS's, so `OMP_NUM_THREADS` and threadpoolctl are respected.
    """
    if work < THREADED_WORK or len(items) < 2 or not _busy.acquire(blocking=False):
        yield from map(function, items)
        return
    try:
        threads = max((library["num_threads"] for library in _blas().info()), default=1)
        with _blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
            waiting: deque[Future[Result]] = deque()
            for item in items:
                waiting.append(pool.submit(function, item))
                if len(waiting) > threads + 1:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
    finally:
        _busy.release()

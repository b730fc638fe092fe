"""A forked process inherits polars' pool of threads without the threads, and would wait on it for ever."""

import os
import threading
from functools import cache

import polars as pl

from foldwise.errors import FoldwiseError

PATIENCE = 3.0  # seconds, for a query that takes a millisecond
_IMPORTED_BY = os.getpid()


def refuse_dead_pool() -> None:
    if os.getpid() != _IMPORTED_BY and not _polars_answers(os.getpid()):
        raise FoldwiseError(
            "polars cannot run in a process that was forked after its parent had used polars. Start processes with "
            'multiprocessing.get_context("spawn"), or use threads.'
        )


@cache
def _polars_answers(process: int) -> bool:
    query = threading.Thread(target=lambda: pl.DataFrame({"x": [2, 1]}).select(pl.all().sort()), daemon=True)
    query.start()
    query.join(PATIENCE)
    return not query.is_alive()

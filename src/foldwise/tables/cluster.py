"""Passes on the workers of a Dask cluster."""

import math
import os
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import Any

from foldwise.errors import FoldwiseError
from foldwise.linalg.threads import one_core
from foldwise.tables.runners import Runner, Threads, Tick

PATIENCE = 10  # seconds to wait for a scheduler, and then for its first worker
BRANCHING = 8


@dataclass(frozen=True)
class Cluster:
    """Workers read their own parts and merge in a tree, so only summaries travel. Every task can be run again
    from its description, so losing a worker loses nothing."""

    client: Any
    tick: Tick | None

    def __call__[Item, Summary](
        self, summarise: Callable[[Item], Summary], merge: Callable[[Summary, Summary], Summary], items: Sequence[Item]
    ) -> Summary:
        import cloudpickle
        from distributed import KilledWorker

        submit = self.client.submit
        # The functions travel between workers as bytes. Live ones fill their caches as they run, and a worker that
        # pickles them at that moment fails to hand them on, which stalls the whole pass.
        functions = submit(tuple, (cloudpickle.dumps(summarise), cloudpickle.dumps(merge)), pure=False)
        # A task costs milliseconds of the scheduler's time, so each takes several items.
        threads = max(sum(self.client.nthreads().values()), 1)
        tasks = min(threads * max(math.ceil(len(items) / threads / BRANCHING), 4), len(items))
        bundles = (items[len(items) * k // tasks : len(items) * (k + 1) // tasks] for k in range(tasks))
        level = [submit(_summarised, functions, cloudpickle.dumps(bundle), pure=False) for bundle in bundles]
        while len(level) > BRANCHING:
            groups = [level[start : start + BRANCHING] for start in range(0, len(level), BRANCHING)]
            level = [submit(_merged, functions, *group, pure=False) for group in groups]
        try:
            for done, future in enumerate(level, 1):
                if future.exception() is not None:
                    future.result()
                if self.tick:
                    self.tick(done / len(level))
            summary: Summary = submit(_merged, functions, *level, pure=False).result()
        except KilledWorker:
            raise FoldwiseError("Workers keep dying on one part of the table. Give them more memory.") from None
        return summary

    def __reduce__(self) -> tuple[type[Threads], tuple[()]]:
        """A function sent to a worker may refer to its dataset, but the connection stays here."""
        return Threads, ()


@contextmanager
def runner(scheduler: Any, tick: Tick | None) -> Iterator[Runner]:
    """`scheduler` is None, the address of a Dask scheduler, or a client, which is left open."""
    if scheduler is None:
        yield Threads(tick)
        return
    try:
        from distributed import Client
    except ImportError:
        raise FoldwiseError("A scheduler needs Dask. Install foldwise with its extra [dask].") from None
    if not isinstance(scheduler, str | Client):
        raise FoldwiseError(f"The scheduler is an address or a distributed.Client, not {scheduler!r}.")
    try:
        client = Client(scheduler, timeout=PATIENCE, set_as_default=False) if isinstance(scheduler, str) else scheduler
    except OSError, ValueError:
        raise FoldwiseError(
            f"No Dask scheduler answers at {scheduler!r}. Start one with `dask scheduler`, and give its address."
        ) from None
    try:
        try:
            client.wait_for_workers(1, timeout=PATIENCE)
        except TimeoutError:
            raise FoldwiseError("The Dask scheduler has no workers. Start some with `dask worker ADDRESS`.") from None
        client.run(_share_cores)
        with client.as_current():
            yield Cluster(client, tick)
    finally:
        if client is not scheduler:
            client.close()


def _share_cores(dask_worker: Any) -> None:
    """Keep a worker's polars from starting a thread for every core of its machine. It reads this when imported."""
    os.environ.setdefault("POLARS_MAX_THREADS", str(dask_worker.state.nthreads))


def _summarised(functions: tuple[bytes, bytes], bundle: bytes) -> Any:
    summarise, merge = map(pickle.loads, functions)
    with one_core():
        return reduce(merge, map(summarise, pickle.loads(bundle)))


def _merged(functions: tuple[bytes, bytes], *summaries: Any) -> Any:
    with one_core():
        return reduce(pickle.loads(functions[1]), summaries)

"""Where a pass runs: on this machine's threads, or on the workers of a Dask cluster."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol, TypeVar

from foldwise.errors import FoldwiseError
from foldwise.linalg.threads import each, one_core

Item = TypeVar("Item")
Summary = TypeVar("Summary")
Tick = Callable[[float], None]  # is told what share of a pass is done

PATIENCE = 10  # seconds to wait for a scheduler, and then for its first worker
BRANCHING = 8


class Runner(Protocol):
    def __call__(
        self, summarise: Callable[[Item], Summary], merge: Callable[[Summary, Summary], Summary], items: Sequence[Item]
    ) -> Summary:
        """Summarise each item, and merge neighbouring summaries in order."""


@dataclass(frozen=True)
class Threads:
    tick: Tick | None = None

    def __call__(
        self, summarise: Callable[[Item], Summary], merge: Callable[[Summary, Summary], Summary], items: Sequence[Item]
    ) -> Summary:
        def summaries() -> Iterator[Summary]:
            for done, summary in enumerate(each(summarise, items, work=float("inf")), 1):
                if self.tick and len(items) > 1:
                    self.tick(done / len(items))
                yield summary

        return reduce(merge, summaries())


@dataclass(frozen=True)
class Cluster:
    """Workers read their own parts and merge in a tree, so only summaries travel. Every task can be run again
    from its description, so losing a worker loses nothing."""

    client: Any
    tick: Tick

    def __call__(
        self, summarise: Callable[[Item], Summary], merge: Callable[[Summary, Summary], Summary], items: Sequence[Item]
    ) -> Summary:
        import cloudpickle
        from distributed import KilledWorker, as_completed

        submit = self.client.submit
        functions = submit(pickle.loads, cloudpickle.dumps((summarise, merge)), pure=False)
        level = [submit(_summarised, functions, cloudpickle.dumps(item), pure=False) for item in items]
        while len(level) > BRANCHING:
            groups = [level[start : start + BRANCHING] for start in range(0, len(level), BRANCHING)]
            level = [submit(_merged, functions, *group, pure=False) for group in groups]
        try:
            for done, future in enumerate(as_completed(level, loop=self.client.loop), 1):
                if future.status == "error":
                    future.result()
                self.tick(done / len(level))
            summary: Summary = submit(_merged, functions, *level, pure=False).result()
        except KilledWorker:
            raise FoldwiseError("Workers keep dying on one part of the table. Give them more memory.") from None
        return summary

    def __reduce__(self) -> tuple[type[Threads], tuple[()]]:
        """A function sent to a worker may refer to its dataset, but the connection stays here."""
        return Threads, ()


@contextmanager
def runner(scheduler: Any, tick: Tick) -> Iterator[Runner]:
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
    except (OSError, ValueError):
        raise FoldwiseError(
            f"No Dask scheduler answers at {scheduler!r}. Start one with `dask scheduler`, and give its address."
        ) from None
    try:
        try:
            client.wait_for_workers(1, timeout=PATIENCE)
        except TimeoutError:
            raise FoldwiseError("The Dask scheduler has no workers. Start some with `dask worker ADDRESS`.") from None
        with client.as_current():
            yield Cluster(client, tick)
    finally:
        if client is not scheduler:
            client.close()


def _summarised(functions: tuple[Any, Any], item: bytes) -> Any:
    with one_core():
        return functions[0](pickle.loads(item))


def _merged(functions: tuple[Any, Any], *summaries: Any) -> Any:
    with one_core():
        return reduce(functions[1], summaries)

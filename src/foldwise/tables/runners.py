"""What runs a pass, and the runner that uses this machine's threads."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Protocol, TypeVar

from foldwise.linalg.threads import each

Item = TypeVar("Item")
Summary = TypeVar("Summary")
Tick = Callable[[float], None]  # is told what share of a pass is done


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

"""What runs a pass, and the runner that uses this machine's threads."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Protocol

from foldwise.linalg.arrays import runs
from foldwise.linalg.threads import in_rounds

type Tick = Callable[[float], None]  # is told what share of a pass is done

ROUNDS = 20  # in a pass whose progress is reported
LEAST_PER_CORE = 4  # items in a round, so that little time is lost in waiting for its last


class Runner(Protocol):
    def __call__[Item, Summary](
        self, summarise: Callable[[Item], Summary], merge: Callable[[Summary, Summary], Summary], items: Sequence[Item]
    ) -> Summary:
        """Summarise each item, and merge neighbouring summaries in order."""


@dataclass(frozen=True)
class Threads:
    tick: Tick | None = None

    def __call__[Item, Summary](
        self, summarise: Callable[[Item], Summary], merge: Callable[[Summary, Summary], Summary], items: Sequence[Item]
    ) -> Summary:
        def rounds() -> Iterator[Sequence[Item]]:
            step = max(len(items) // ROUNDS, LEAST_PER_CORE * (os.cpu_count() or 1)) if self.tick else len(items)
            for some in runs(len(items), step):
                yield items[some]
                if self.tick and len(items) > 1:
                    self.tick(some.stop / len(items))

        return reduce(merge, in_rounds(summarise, rounds()))

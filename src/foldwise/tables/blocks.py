"""Numeric rows, a block at a time. Every pass over the data is one call of `Rows.reduce`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Protocol, TypeVar

import numpy as np

from foldwise.linalg.arrays import Floats, Integers
from foldwise.linalg.threads import each

Summary = TypeVar("Summary")

BLOCK_CELLS = 400_000  # about 3 MB of float64, which stays in cache between the steps of a pass


@dataclass(frozen=True)
class Block:
    """Rows of a design, not to be written to. `x` may be float32, in either memory order."""

    x: Floats  # (rows, columns)
    y: Floats  # (rows, targets)
    weight: Floats | None  # (rows,), all positive; None means ones
    number: Integers  # (rows,) rising, and the same for a row however the rows are cut into blocks

    def take(self, rows: Integers | slice) -> "Block":
        weight = None if self.weight is None else self.weight[rows]
        return Block(self.x[rows], self.y[rows], weight, self.number[rows])


class Rows(Protocol):
    """Rows that can be read again: arrays, or a table seen through a design."""

    @property
    def count(self) -> int: ...

    @property
    def width(self) -> int: ...

    def reduce(
        self, summarise: Callable[[Block], Summary], merge: Callable[[Summary, Summary], Summary]
    ) -> Summary:
        """Summarise each block, in parallel, and merge neighbouring summaries in row order."""

    def gather(self) -> Block:
        """All the rows at once."""


@dataclass(frozen=True)
class ArrayRows:
    """Rows in memory. Blocks are views, so nothing is copied."""

    block: Block

    @classmethod
    def of(cls, x: Floats, y: Floats, weight: Floats | None = None) -> "ArrayRows":
        return cls(Block(x, y.reshape(len(y), -1), weight, np.arange(len(y))))

    @property
    def count(self) -> int:
        return len(self.block.y)

    @property
    def width(self) -> int:
        return int(self.block.x.shape[1])

    def reduce(
        self, summarise: Callable[[Block], Summary], merge: Callable[[Summary, Summary], Summary]
    ) -> Summary:
        step = block_rows(self.width)
        if self.count <= step:
            return summarise(self.block)
        blocks = [self.block.take(slice(start, start + step)) for start in range(0, self.count, step)]
        return reduce(merge, each(summarise, blocks, work=self.count * (self.width + 10) ** 2))

    def gather(self) -> Block:
        return self.block


def block_rows(width: int) -> int:
    """Rows per block: enough that a product over them outweighs merging its (width, width) result."""
    return max(BLOCK_CELLS // (width + 4), 2000)

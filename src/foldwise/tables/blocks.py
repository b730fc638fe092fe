"""Numeric rows, a block at a time. Every pass over the data is one call of `Rows.reduce`."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Protocol

import numpy as np

from foldwise.linalg.arrays import Floats, Integers, Mask, dense, is_sparse, runs
from foldwise.linalg.devices import on_device, room, stacked, take
from foldwise.linalg.threads import each

BLOCK_ENTRIES = 400_000  # about 3 MB of float64, which stays in cache between the steps of a pass


@dataclass(frozen=True)
class Block:
    """Rows of a design matrix, which must not be written to. `x` may be float32, in either memory order."""

    x: Floats  # (rows, columns)
    y: Floats  # (rows, targets)
    weight: Floats | None  # (rows,), all positive; None means ones
    number: Integers  # (rows,) rising, and the same for a row however the rows are cut into blocks
    subfold: Integers | None = None  # (rows, repeats): the subfold that a row is in
    rounding: Floats | None = None  # what x lost when it was computed, where that has been kept

    def take(self, rows: Integers | slice) -> Block:
        fields: Any = (self.x, self.y, self.weight, self.number, self.subfold, self.rounding)
        taken: Any = [None if values is None else take(values, rows) for values in fields]
        return Block(*taken)

    def targets(self, rows: Integers) -> Block:
        """These rows without their features, which are not copied."""
        return replace(self, x=self.y[:, :0], rounding=None).take(rows)

    @property
    def count(self) -> int:
        return len(self.number)

    @property
    def step(self) -> int:
        """How many of its rows to work on at once."""
        if on_device(self.x):
            return max(room(self.x, BLOCK_ENTRIES) // (self.x.shape[1] + self.y.shape[1]), 500)
        return block_rows(self.x.shape[1])

    def cut(self, step: int) -> list[Block]:
        return [self] if self.count <= step else [self.take(rows) for rows in runs(self.count, step)]

    @property
    def weights(self) -> Floats:
        return np.ones(self.count) if self.weight is None else self.weight

    def within(self, subfolds: Mask) -> Integers:
        """The positions of the rows that are in one of these subfolds."""
        assert self.subfold is not None
        return np.flatnonzero(subfolds[self.subfold].any(axis=1))


class Rows(Protocol):
    """Rows that can be read again: arrays, or a table seen through a design."""

    @property
    def count(self) -> int: ...

    @property
    def width(self) -> int: ...

    def reduce[Summary](
        self, summarise: Callable[[Block], Summary], merge: Callable[[Summary, Summary], Summary]
    ) -> Summary:
        """Summarise each block, in parallel, and merge neighbouring summaries in row order."""

    def gather(self) -> Block:
        """All the rows at once."""


@dataclass(frozen=True)
class ArrayRows:
    """Rows in memory. Blocks are views, so nothing is copied."""

    block: Block
    step: int | None = None  # rows in a block; None follows the width

    @classmethod
    def of(cls, x: Floats, y: Floats, weight: Floats | None = None) -> ArrayRows:
        return cls(Block(x, y[:, None] if y.ndim == 1 else y, weight, np.arange(y.shape[0])))

    @property
    def count(self) -> int:
        return self.block.count

    @property
    def width(self) -> int:
        return int(self.block.x.shape[1])

    def reduce[Summary](
        self, summarise: Callable[[Block], Summary], merge: Callable[[Summary, Summary], Summary]
    ) -> Summary:
        blocks = self.block.cut(self.step or self.block.step)
        return reduce(merge, each(summarise, blocks, work=self.count * (self.width + 10) ** 2))

    def gather(self) -> Block:
        return self.block


@dataclass(frozen=True)
class Subset:
    """The rows that are in some of the subfolds."""

    rows: Rows
    subfolds: Mask
    count: int

    @property
    def width(self) -> int:
        return self.rows.width

    def reduce[Summary](
        self, summarise: Callable[[Block], Summary], merge: Callable[[Summary, Summary], Summary]
    ) -> Summary:
        subfolds = self.subfolds

        def on_subset(block: Block) -> list[Summary]:
            rows = block.within(subfolds)
            return [summarise(block.take(rows))] if len(rows) else []

        found: list[Summary] = self.rows.reduce(on_subset, lambda a, b: [merge(*a, *b)] if a and b else a or b)
        return found[0]

    def gather(self) -> Block:
        return gathered(self)


@dataclass(frozen=True)
class Mapped:
    """Rows whose x is computed from that of others when it is needed, since it may be much wider."""

    rows: Rows
    features: Callable[[Floats], Floats]
    width: int

    def transform(self) -> Callable[[Block], Block]:
        features = self.features
        return lambda block: replace(block, x=features(block.x))

    @property
    def count(self) -> int:
        return self.rows.count

    def reduce[Summary](
        self, summarise: Callable[[Block], Summary], merge: Callable[[Summary, Summary], Summary]
    ) -> Summary:
        transform, step = self.transform(), block_rows(self.width)

        def in_pieces(block: Block) -> Summary:
            return reduce(merge, each(lambda piece: summarise(transform(piece)), block.cut(step), work=np.inf))

        return self.rows.reduce(in_pieces, merge)

    def gather(self) -> Block:
        return gathered(self)


def subset(rows: Rows, subfolds: Mask, count: int) -> Rows:
    if count == rows.count:
        return rows
    if isinstance(rows, Mapped):
        return replace(rows, rows=subset(rows.rows, subfolds, count))
    if isinstance(rows, ArrayRows):
        return ArrayRows(rows.block.take(rows.block.within(subfolds)))
    return Subset(rows, subfolds, count)


def kept_sparse(rows: Rows) -> Rows:
    """For a pass that leaves sparse rows sparse, and so can take far more at once."""
    if isinstance(rows, ArrayRows) and is_sparse(x := rows.block.x):
        entries = x.size // rows.count + 4 * rows.block.y.shape[1]  # a sparse matrix's size counts only filled entries
        return replace(rows, step=max(BLOCK_ENTRIES // 2 // entries, 2000))
    return rows


def gathered(rows: Rows) -> Block:
    """All the rows at once, from a pass over them."""
    return concatenate(rows.reduce(lambda block: [block], operator.add))


def concatenate(blocks: Sequence[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    fields = zip(*(vars(block).values() for block in blocks), strict=True)
    joined: Any = [None if values[0] is None else stacked([*map(dense, values)]) for values in fields]
    return Block(*joined)


def block_rows(width: int) -> int:
    """Rows per block: enough that a product over them outweighs merging its (width, width) result."""
    return max(BLOCK_ENTRIES // (width + 4), 2000)

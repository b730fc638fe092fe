"""A sum of small regression trees, as plain arrays.

No tree is walked. Each has at most 64 leaves, so a whole number's bits can say which leaves a row may still reach. For
each input and each stretch between its thresholds, a table holds those bits for every tree. A row's leaves are then
what is left after a bitwise and over its inputs, which costs a few microseconds.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from foldwise.linalg.arrays import Floats, Integers, runs, search_sorted
from foldwise.linalg.threads import each

type Bits = NDArray[np.uint64]

MOST_LEAVES = 64
ENTRIES_AT_ONCE = 100_000  # of rows times trees, which stay in cache


@dataclass(frozen=True)
class LabelMeans:
    """A further input: a number for each value of a column that stands for labels. Any other value gets zero."""

    column: int
    values: Floats  # rising
    means: Floats

    def __call__(self, x: Floats) -> Floats:
        cells = x[:, self.column]
        places = np.minimum(search_sorted(self.values, cells), len(self.values) - 1)
        return np.where(self.values[places] == cells, self.means[places], 0.0)


@dataclass(frozen=True)
class Forest:
    """The inputs are the design's columns, and then the means of labels. Leaves are numbered from left to right."""

    labels: tuple[LabelMeans, ...]
    splits: Integers  # (splits, 4): the tree, the input, the first leaf on the left, and the first on the right
    thresholds: Floats  # (splits,): a row goes right if its input is above this
    leaves: Floats  # (trees, leaves): their values
    level: float

    def predict(self, x: Floats) -> Floats:
        return self.after(x, np.array([len(self.leaves)]))

    def after(self, x: Floats, counts: Integers) -> Floats:
        """The sum of the first trees, (rows, counts). The counts rise, and the last is all of them."""
        trees, leaves = self.leaves.shape
        inputs, first = [*x.T, *(label(x) for label in self.labels)], np.arange(trees) * leaves
        stretches = [(search_sorted(edges, inputs[place]), bits) for place, edges, bits in self._tables]
        values, starts = self.leaves.ravel(), np.append(0, counts[:-1])

        def on_rows(rows: slice) -> Floats:
            reached = np.full((rows.stop - rows.start, trees), ~np.uint64(0))
            for stretch, bits in stretches:
                reached &= bits.take(stretch[rows], axis=0)
            # The row's leaf is the lowest bit that is left.
            leaf = np.bitwise_count(~reached & (reached - np.uint64(1)))
            return np.asarray(np.add.reduceat(values.take(leaf + first), starts, axis=1).cumsum(axis=1))

        blocks = runs(len(x), max(ENTRIES_AT_ONCE // trees, 1)) or [slice(0, 0)]
        return np.asarray(np.concatenate(list(each(on_rows, blocks, 10 * len(x) * trees))) + self.level)

    def first(self, count: int) -> Forest:
        kept = self.splits[:, 0] < count
        return replace(self, splits=self.splits[kept], thresholds=self.thresholds[kept], leaves=self.leaves[:count])

    @cached_property
    def _tables(self) -> list[tuple[int, Floats, Bits]]:
        """For each input that is used: its thresholds, and the leaves that are not to the left of each stretch."""
        tree, place, low, middle = self.splits.T
        left = (np.uint64(1) << middle.astype(np.uint64)) - (np.uint64(1) << low.astype(np.uint64))
        tables: list[tuple[int, Floats, Bits]] = []
        for one in np.unique(place).tolist():
            own = np.flatnonzero(place == one)
            edges, edge = np.unique(self.thresholds[own], return_inverse=True)
            bits = np.full((len(edges) + 1, len(self.leaves)), ~np.uint64(0))
            np.bitwise_and.at(bits, (edge + 1, tree[own]), ~left[own])
            tables.append((one, edges, np.bitwise_and.accumulate(bits, axis=0)))
        return tables

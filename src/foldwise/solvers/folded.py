"""The rows that a solver works on, dealt into subfolds."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.linalg.arrays import Floats, Integers, Mask, is_sparse
from foldwise.linalg.devices import on_device
from foldwise.linalg.moments import Moments
from foldwise.linalg.threads import THREADED_COLUMNS, one_blas_thread, one_core
from foldwise.tables.blocks import ArrayRows, Block, Mapped, Rows, block_rows, subset
from foldwise.tables.summaries import Summaries, summarise_by, summarise_subfolds


class FoldedRows:
    """Rows and their subfolds. The summaries of the subfolds are made on first use, and kept.

    A row's subfolds are in `Block.subfold`, unless `members` lists the rows of each. Listed subfolds may overlap,
    which lets them express any splitter, but then the rows must be in memory.
    """

    def __init__(
        self, rows: Rows, sizes: Integers, everything: Mask, members: Sequence[Integers | range] | None = None
    ) -> None:
        self.rows, self.sizes, self.members = rows, sizes, members
        self.everything = everything  # subfolds that hold each row once
        self._summaries: dict[type[Moments], Summaries] = {}

    @classmethod
    def listed(cls, rows: Rows, members: Sequence[Integers | range], everything: Mask) -> FoldedRows:
        return cls(rows, np.array([len(one) for one in members]), everything, members)

    @classmethod
    def whole(cls, rows: Rows) -> FoldedRows:
        """All the rows as one subfold, which serves a plain fit and leave-one-out."""
        return cls.listed(rows, [range(rows.count)], np.ones(1, dtype=bool))

    @cached_property
    def block(self) -> Block:
        """All the rows at once."""
        return self.rows.gather()

    def mapped(self, features: Callable[[Floats], Floats], width: int) -> FoldedRows:
        """The same rows with other features, which are computed a block at a time."""
        return FoldedRows(Mapped(self.rows, features, width), self.sizes, self.everything, self.members)

    def summaries(self, kind: type[Moments]) -> Summaries:
        if kind not in self._summaries:
            members = self.members
            self._summaries[kind] = (
                summarise_subfolds(self.rows, kind)
                if members is None
                else summarise_by(self.rows, lambda block: (block, members), kind)
            )
        return self._summaries[kind]

    def is_everything(self, among: Mask) -> bool:
        return np.array_equal(among, self.everything)

    def subset(self, among: Mask) -> Rows:
        return subset(self.rows, among, int(self.sizes[among].sum()))

    def positions(self, among: Mask) -> Integers:
        """Where the rows of these subfolds are in `block`."""
        if self.members is None:
            return self.block.within(among)
        return np.sort(np.concatenate([self.members[subfold] for subfold in np.flatnonzero(among).tolist()]))

    def threads(self) -> AbstractContextManager[Any]:
        """How work on the summaries of these rows is to use the cores."""
        rows, width, tall = self.rows, self.rows.width, self.rows.count > 10 * self.rows.width
        if isinstance(rows, ArrayRows):
            if on_device(rows.block.x):
                return one_core()  # that library has its own threads, and its current device belongs to this one
            width, tall = width + rows.block.y.shape[1], tall and not is_sparse(rows.block.x)
        # After even a small product, BLAS's idle threads spin for a while, and take a core from the next pass.
        many_steps = len(self.sizes) > 1 or rows.count > block_rows(rows.width)
        return one_blas_thread() if many_steps and (width < THREADED_COLUMNS or tall) else nullcontext()

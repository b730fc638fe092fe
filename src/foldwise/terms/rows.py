"""A dataset seen through a design, as numeric rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from foldwise.linalg.arrays import Floats, Integers
from foldwise.tables.blocks import ArrayRows, Block, Rows, block_rows, gathered
from foldwise.tables.dataset import Chunk, Dataset
from foldwise.terms.design import Design

KEPT_ENTRIES = 5_000_000  # a design matrix up to this size is built once and kept


class Labelling(Protocol):
    """Gives each row its subfolds."""

    @property
    def names(self) -> tuple[str, ...]: ...

    def __call__(self, chunk: Chunk) -> Integers: ...


@dataclass(frozen=True)
class DesignRows:
    dataset: Dataset
    design: Design
    labelling: Labelling | None = None
    target: Callable[[Floats], Floats] = np.asarray  # transforms it
    with_rounding: bool = False

    @property
    def count(self) -> int:
        return self.dataset.count

    @property
    def width(self) -> int:
        return self.design.width

    def reduce[Summary](
        self, summarise: Callable[[Block], Summary], merge: Callable[[Summary, Summary], Summary]
    ) -> Summary:
        # Locals, so that what is sent to a worker does not include the dataset.
        design, labelling, target, rounding = self.design, self.labelling, self.target, self.with_rounding
        step = 10 * block_rows(design.width)

        def on_rows(chunk: Chunk) -> Summary:
            y = target(chunk.y)
            subfold = labelling(chunk) if labelling else None
            lost = design.rounding(chunk.frame) if rounding else None
            return summarise(Block(design.encode(chunk.frame), y[:, None], chunk.weight, chunk.number, subfold, lost))

        return self.dataset.reduce([*design.names, *(labelling.names if labelling else ())], on_rows, merge, step)

    def gather(self) -> Block:
        return gathered(self)

    def kept(self, room: int) -> Rows:
        """These rows, in memory if they take no more than `room` times the usual limit."""
        small = self.count * (self.width + 4) <= KEPT_ENTRIES * room or self.count <= self.width
        return ArrayRows(self.gather()) if small else self

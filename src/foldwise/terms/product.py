"""An interaction that a formula asks for: the products of some numbers' powers and some labels' indicators."""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats
from foldwise.terms.category import Category
from foldwise.terms.contrasts import Baseline, Contrast
from foldwise.terms.number import Number
from foldwise.terms.term import Flags, Layout, Term


@dataclass(frozen=True)
class Factor:
    """A number's ordinary powers, or the indicators of some labels."""

    term: Number | Category
    degree: int = 1
    against_reference: bool = False  # whether the reference label has no indicator

    @property
    def names(self) -> list[str]:
        if isinstance(self.term, Number):
            return [self.term.name, *(f"{self.term.name}^{power}" for power in range(2, self.degree + 1))]
        return [f"{self.term.name}={self.term.levels[place]}" for place in self._places(self.term)]

    def columns(self, frame: pl.DataFrame) -> Floats:
        """(columns, rows). A missing number counts as its mean, and a new label as an equal share of every label."""
        if isinstance(self.term, Number):
            values = self.term.source.numbers(frame)
            values = np.where(np.isnan(values), self.term.fill[0] + self.term.origin, values)
            return np.array([values**power for power in range(1, self.degree + 1)])
        codes = self.term.codes(frame)
        return np.where(
            codes == self.term.width, 1 / self.term.width, np.array(self._places(self.term))[:, None] == codes
        )

    def _places(self, term: Category) -> list[int]:
        return [place for place in range(term.width) if not (self.against_reference and place == term.reference)]


@dataclass(frozen=True)
class Product(Term):
    """A column for each combination of its factors' columns. One factor alone gives labels against their reference."""

    source = None
    factors: tuple[Factor, ...]
    against_reference: bool = False  # whether the combination of all the reference labels is left to the intercept

    @property
    def name(self) -> str:
        return ":".join(factor.term.name for factor in self.factors)

    @property
    def width(self) -> int:
        return math.prod(len(factor.names) for factor in self.factors) - self.against_reference

    @property
    def reads(self) -> list[str]:
        return [factor.term.source.column for factor in self.factors]

    @property
    def parts(self) -> list[Term]:
        return [factor.term for factor in self.factors]

    @property
    def shaped_by_rows(self) -> bool:
        return any(isinstance(part, Category) for part in self.parts)

    def write(self, frame: pl.DataFrame, out: Floats, earlier: Floats) -> None:
        columns = np.ones((1, frame.height))
        for factor in self.factors:
            columns = (columns[:, None] * (more := factor.columns(frame))).reshape(
                len(columns) * len(more), frame.height
            )
        out[:] = np.delete(columns, self._left_out, axis=0).T if self.against_reference else columns.T

    def amend(self, layout: Layout, span: slice) -> None:
        layout.standardised[span] = any(isinstance(part, Number) for part in self.parts)

    def contrasts(self, span: slice, used: list[bool], baseline: Baseline) -> list[Contrast]:
        return [
            Contrast(name, self.name, {span.start + place: 1}) for place, name in self.independent_columns().items()
        ]

    def independent_columns(self) -> dict[int, str]:
        names = [":".join(combination) for combination in product(*(factor.names for factor in self.factors))]
        return dict(enumerate(name for place, name in enumerate(names) if place != self._left_out))

    def flags(self, frame: pl.DataFrame, written: Floats) -> Flags:
        return {flag: rows for part in self.parts for flag, rows in part.flags(frame, written[:, :0]).items()}

    @property
    def _left_out(self) -> int:
        """The place of the combination that has no column, or -1."""
        if not self.against_reference:
            return -1
        labels = [part for part in self.parts if isinstance(part, Category)]
        return int(np.ravel_multi_index([one.reference for one in labels], [one.width for one in labels]))

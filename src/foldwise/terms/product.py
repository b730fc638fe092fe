"""An interaction that a formula asks for: the products of some numbers' powers and some labels' indicators."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats, Mask
from foldwise.terms.bands import CURVE_POINTS, SURFACE_POINTS, Component, shrunken_labels
from foldwise.terms.category import Category
from foldwise.terms.contrasts import Baseline, Contrast
from foldwise.terms.curves import Cycle
from foldwise.terms.number import Number
from foldwise.terms.term import Flags, Layout, Term


@dataclass(frozen=True)
class Factor:
    """A number's ordinary powers or its smooth curve, or the indicators of some labels."""

    term: Number | Category
    degree: int = 1
    against_reference: bool = False  # whether the reference label has no indicator
    shrunk: bool = False  # whether an additive model shrinks the labels

    @property
    def title(self) -> str:
        if isinstance(self.term, Number) and isinstance(self.term.curve, Cycle):
            return f"s({self.term.name}, period={self.term.curve.period:g})"
        return f"s({self.term.name})" if self.is_curve else f"re({self.term.name})" if self.shrunk else self.term.name

    @property
    def is_curve(self) -> bool:
        return isinstance(self.term, Number) and self.term.curve is not None

    @property
    def bends(self) -> Mask:
        """For each column, whether it is part of a curve's bend. A cycle has no straight part."""
        if not (isinstance(self.term, Number) and self.term.curve):
            return np.zeros(len(self.names), dtype=bool)
        return np.arange(len(self.term.fill))[isinstance(self.term.curve, Cycle) :] > 0

    @property
    def names(self) -> list[str]:
        if self.is_curve:
            return [f"{self.title} [{place + 1}]" for place in range(len(self.bends))]
        if isinstance(self.term, Number):
            return [self.term.name, *(f"{self.term.name}^{power}" for power in range(2, self.degree + 1))]
        return [f"{self.term.name}={self.term.levels[place]}" for place in self._places(self.term)]

    def columns(self, frame: pl.DataFrame, filled: Floats | None = None) -> Floats:
        """(columns, rows). A new label counts as an equal share of every label.

        A missing number counts as its mean, unless the numbers come `filled`.
        """
        if isinstance(self.term, Number) and self.is_curve:
            written = np.empty((frame.height, self.term.width), order="F")
            if filled is None:
                self.term.write(frame, written, np.zeros(0))
            else:
                self.term.write_values(self.term.straightened(filled), written)
            return self._centred(self.term, written).T
        if isinstance(self.term, Number):
            values = self.term.source.numbers(frame) if filled is None else filled
            values = np.where(np.isnan(values), self.term.fill[0] + self.term.origin, values)
            return np.array([values**power for power in range(1, self.degree + 1)])
        codes, width = self.term.codes(frame), self.term.width
        indicators = np.where(codes == width, (not self.shrunk) / width, np.arange(width)[:, None] == codes)
        self.term.fill_missing(frame, indicators.T)
        return indicators[self._places(self.term)] if self.against_reference else indicators

    def curve(self, count: int) -> tuple[Floats, Floats]:
        """Numbers across a curve's range, and its columns there, (count, columns)."""
        assert isinstance(self.term, Number)
        grid = self.term.grid(count)
        return np.array(grid.numbers, dtype=float), self._centred(self.term, grid.columns)

    def _centred(self, term: Number, written: Floats) -> Floats:
        return np.asarray((written[:, : len(term.fill)] - term.fill)[:, -len(self.bends) :])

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
        return any(isinstance(factor.term, Category) or factor.is_curve for factor in self.factors)

    @property
    def is_one_set_of_labels(self) -> bool:
        """Whether it has an indicator for each label, or combination of labels, other than one reference."""
        (first, *others) = self.factors
        return self.against_reference or (first.against_reference and isinstance(first.term, Category) and not others)

    def write(self, frame: pl.DataFrame, out: Floats, earlier: Floats) -> None:
        self.write_filled(frame, out, {})

    def write_filled(self, frame: pl.DataFrame, out: Floats, filled: Mapping[str, Floats]) -> None:
        """`filled` has the numbers that are to stand in for some sources' cells, by the names of those."""
        columns = np.ones((1, frame.height))
        for factor in self.factors:
            more = factor.columns(frame, filled.get(factor.term.source.name))
            columns = (columns[:, None] * more).reshape(len(columns) * len(more), frame.height)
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

    def components(self) -> list[Component]:
        """One for each combination of the factors that are neither curves nor shrunk.

        Each combination of the curves' straight and bending parts has its own penalty, unless all are straight.
        """
        own = [place for place, factor in enumerate(self.factors) if factor.is_curve or factor.shrunk]
        if not own:
            return []
        inner = [self.factors[place] for place in own]
        outer = [factor for place, factor in enumerate(self.factors) if place not in own]
        places = np.arange(self.width).reshape([len(factor.names) for factor in self.factors])
        places = np.moveaxis(places, own, range(-len(own), 0)).reshape(-1, math.prod(len(one.names) for one in inner))
        if inner[0].shrunk:
            shape = shrunken_labels("", [":".join(names) for names in product(*(one.names for one in inner))])
        else:
            grids, bases = zip(
                *(one.curve(SURFACE_POINTS if inner[1:] else CURVE_POINTS) for one in inner), strict=True
            )
            part = np.array([*product(*(one.bends for one in inner))]) @ 2 ** np.arange(len(inner))
            bands = tuple(np.flatnonzero(part == k) for k in np.unique(part) if k)
            numbers = np.array([*product(*grids)])
            shape = Component("", places[0], bands, reduce(np.kron, bases), [None] * len(numbers), numbers)
        names = (":".join([*(one.title for one in inner), *rest]) for rest in product(*(one.names for one in outer)))
        return [
            replace(shape, name=name, places=some, bands=tuple(some[band] for band in shape.bands))
            for name, some in zip(names, places, strict=True)
        ]

    def squared_slopes(self, frame: pl.DataFrame) -> Floats:
        """For each row, the square of what the effect of its shrunken label is multiplied by."""
        squares = (np.square(factor.columns(frame)).sum(axis=0) for factor in self.factors if not factor.shrunk)
        return np.asarray(math.prod(squares, start=np.ones(frame.height)))

    @property
    def shrunken(self) -> list[str]:
        return [factor.term.name for factor in self.factors if factor.shrunk]

    def flags(self, frame: pl.DataFrame, written: Floats) -> Flags:
        return {flag: rows for part in self.parts for flag, rows in part.flags(frame, written[:, :0]).items()}

    @property
    def _left_out(self) -> int:
        """The place of the combination that has no column, or -1."""
        if not self.against_reference:
            return -1
        labels = [part for part in self.parts if isinstance(part, Category)]
        return int(np.ravel_multi_index([one.reference for one in labels], [one.width for one in labels]))


def against_reference(term: Term) -> Term:
    """A category with no column for its reference label, and any other term as it is."""
    return Product((Factor(term, against_reference=True),)) if isinstance(term, Category) else term

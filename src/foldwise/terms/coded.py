"""Terms for labels that are too many for a column each, and for whole numbers that may stand for labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats, Integers
from foldwise.terms.bands import Component, shrunken_labels
from foldwise.terms.category import Category
from foldwise.terms.design import Design
from foldwise.terms.number import Number
from foldwise.terms.recipes import Recipe
from foldwise.terms.sources import Source
from foldwise.terms.survey import Survey
from foldwise.terms.term import Flags, Term

MOST_CODED_LABELS = 100_000
LEAST_CODES = 4  # any curve can pass through three values
MANY_CODES = 9  # a kernel's ramps tell fewer values apart already
ROWS_PER_CODE = 20


@dataclass(frozen=True)
class Coded(Term):
    """A category as one column, which holds the number of each row's label."""

    source: Source
    category: Category

    @classmethod
    def fit(cls, source: Source, survey: Survey) -> Coded:
        """It has no indicators to fill, so a model file need not hold the labels' shares."""
        return cls(source, replace(Category.fit(source, survey, MOST_CODED_LABELS), shares=()))

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def width(self) -> int:
        return 1

    @property
    def parts(self) -> list[Term]:
        return [self.category]

    def write(self, frame: pl.DataFrame, out: Floats, earlier: Floats) -> None:
        out[:, 0] = self.category.codes(frame)

    def flags(self, frame: pl.DataFrame, written: Floats) -> Flags:
        return self.category.flags_of(frame, written[:, 0] == len(self.category.labels))


@dataclass(frozen=True)
class OneColumnEach(Recipe):
    """Every number as it is, and every category coded. They are sorted, since trees depend on their order."""

    def terms(self, survey: Survey) -> Sequence[Term]:
        return [
            Number.fit(one, survey) if one.numeric else Coded.fit(one, survey)
            for one in sorted(survey.sources, key=lambda one: one.name)
        ]


@dataclass(frozen=True)
class Codes(Term):
    """An indicator for each value of an earlier column. Another value has none, and so follows that column's curve."""

    source = None

    of: str  # the name of the number
    column: int
    values: Floats  # as that column holds them
    labels: tuple[str, ...]

    @classmethod
    def among(cls, design: Design, survey: Survey, most: int, least: int = LEAST_CODES) -> list[Codes]:
        """For each whole number that has from `least` to `most` values, with enough rows for each."""
        found, sample = [], survey.sample.frame
        for term, span in design.spans_of(Number):
            numbers = term.source.numbers(sample)
            if term.source.aspect != "number" or (numbers[:100] % 1 > 0).any():
                continue
            values = np.unique(numbers[~np.isnan(numbers)])
            if least <= len(values) <= min(most, sample.height / ROWS_PER_CODE) and not (values % 1).any():
                labels = tuple(f"{value:.0f}" for value in values)
                found.append(cls(term.source.name, span.start, term.straightened(values), labels))
        return found

    @property
    def name(self) -> str:
        return f"{self.of} as labels"

    @property
    def width(self) -> int:
        return len(self.values)

    @property
    def derived_from(self) -> Integers:
        return np.full((self.width, 1), self.column)

    def write(self, frame: pl.DataFrame, out: Floats, earlier: Floats) -> None:
        cells, slack = earlier[:, self.column], 1e-6 * np.diff(self.values).min()  # logarithms may differ by rounding
        np.less(np.abs(cells - self.values[:, None]), slack, out=out.T, casting="unsafe")

    def components(self) -> list[Component]:
        return [shrunken_labels(f"re({self.of})", list(self.labels))]


@dataclass(frozen=True)
class WithCodes(Recipe):
    """Another recipe's terms, and then whole numbers again as labels, as far as those fit in `room` columns."""

    recipe: Recipe
    room: int
    least: int = LEAST_CODES  # values, for a number to count

    def terms(self, survey: Survey) -> Sequence[Term]:
        terms, room = list(self.recipe.terms(survey)), self.room
        for codes in sorted(Codes.among(Design(tuple(terms)), survey, room, self.least), key=lambda one: one.width):
            if (room := room - codes.width) >= 0:
                terms.append(codes)
        return terms

"""What every kind of term offers. A term turns a table's columns into adjacent columns of a design matrix."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats, Integers, Mask
from foldwise.terms.bands import Component
from foldwise.terms.contrasts import Baseline, Contrast
from foldwise.terms.sources import Source

type Concern = Literal[
    "outside",
    "horizon",
    "gap",
    "missing",
    "unseen",
    "rare",
    "infinite",
    "undefined",
    "unreached",
    "unbounded",
    "capped",
    "impossible",
    "unusual",
]


@dataclass(frozen=True)
class Flag:
    """A reason to doubt a new row's prediction."""

    concern: Concern
    source: str = ""  # the name of the source that it is about, if there is one


type Flags = dict[Flag, Mask]  # the rows that have each flag


def label_flags(source: Source, frame: pl.DataFrame, unknown: Mask, concern: Concern) -> Flags:
    """The flags of rows whose label is unknown: the cell is missing, or else it has this concern."""
    empty = frame.get_column(source.column).alias("").is_null().to_numpy()
    return {Flag(concern, source.name): unknown & ~empty, Flag("missing", source.name): unknown & empty}


@dataclass(frozen=True)
class Layout:
    """How the solvers are to treat each column of a design matrix. Every array has an entry for each column."""

    term: Integers  # the place of the term that it belongs to
    degree: Integers  # the lowest degree of model that uses it
    standardised: Mask  # whether its penalty follows its spread; indicators and splines keep their own scale
    curved: Mask  # whether it bends a number, instead of being the number itself
    marker: Integers  # the column that marks its missing cells, or -1
    fill: Floats  # what it holds where a cell is missing

    @classmethod
    def of(cls, widths: list[int]) -> Layout:
        """The layout of plain columns that keep their scale, which each term then amends."""
        term, width = np.repeat(np.arange(len(widths)), widths), sum(widths)
        return cls(
            term, np.ones(width, int), np.zeros(width, bool), np.zeros(width, bool), np.full(width, -1), np.zeros(width)
        )

    def powers(self, degree: int) -> tuple[Integers, ...]:
        """The columns of each polynomial, up to this degree."""
        curved = np.unique(self.term[self.curved & (self.degree > 1)]) if degree > 1 else ()
        return tuple(np.flatnonzero((self.term == one) & self.standardised & (self.degree <= degree)) for one in curved)


class Term(ABC):
    """A new kind of term needs `source`, `name`, `width` and `write`, and a record in the model file's schema."""

    source: Source | None  # None for a term of several, such as one computed from the terms before it

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def width(self) -> int: ...

    @abstractmethod
    def write(self, frame: pl.DataFrame, out: Floats, earlier: Floats) -> None:
        """Write the term's columns into `out`, (rows, width). `earlier` holds the columns of the terms before it."""

    @property
    def reads(self) -> list[str]:
        """The names of the table's columns that it needs."""
        return [self.source.column] if self.source else []

    @property
    def derived_from(self) -> Integers:
        """If it reads none: the earlier columns of the design that each of its own is made of, (width, any)."""
        return np.zeros((self.width, 0), dtype=int)

    @property
    def parts(self) -> list[Term]:
        """The terms of one source each that it is made of."""
        return [self] if self.source else []

    @property
    def shaped_by_rows(self) -> bool:
        """Whether other rows would give a term that fits differently, as other knots or another list of labels do."""
        return True

    @property
    def is_straight(self) -> bool:
        """Whether a weight on it is a straight line in the source, or a level for each label."""
        return False

    @property
    def shift(self) -> float | None:
        """If the term is only a column of the table less a constant, that constant. Such terms are copied together."""
        return None

    def pack(self, written: Floats) -> Floats:
        """For a term that a local solve uses: the one number for each training row that `unpack` needs."""
        raise NotImplementedError

    def unpack(self, values: Floats, out: Floats, /) -> None:
        raise NotImplementedError

    def amend(self, layout: Layout, span: slice) -> None:  # noqa: B027
        """Say how the term's columns differ from plain ones."""

    def rounding(self, frame: pl.DataFrame, out: Floats) -> None:  # noqa: B027
        """Write what the term's columns lose to rounding, if that can matter to the last digits of a fit."""

    def contrasts(self, span: slice, used: list[bool], baseline: Baseline) -> list[Contrast]:
        """The coefficients to report, given which of the term's columns the model uses."""
        column, names = self.source.column if self.source else None, self.independent_columns()
        return [Contrast(name, column, {span.start + place: 1}) for place, name in names.items() if used[place]]

    def independent_columns(self) -> dict[int, str]:
        """The names of the columns that are checked for collinearity, by their place in the term."""
        return {place: self.name if self.width == 1 else f"{self.name} [{place + 1}]" for place in range(self.width)}

    def components(self) -> list[Component]:
        """The curves and shrunken labels that an additive model makes of it. Its other columns have no penalty."""
        return []

    def flags(self, frame: pl.DataFrame, written: Floats) -> Flags:
        """What is amiss with new rows. `written` holds the term's columns for them."""
        return {}

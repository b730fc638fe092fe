"""A design: the terms that turn a table into a matrix, and what each column of that matrix is."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats, Integers, Mask
from foldwise.tables.dataset import Chunk
from foldwise.terms.curves import Polynomial
from foldwise.terms.terms import Category, Interactions, Number


@dataclass(frozen=True)
class Anatomy:
    """An entry for each column of the matrix."""

    degree: Integers  # the lowest degree of model that uses it
    standardised: Mask  # indicators and splines keep their own scale
    marker: Integers  # the column that marks its missing cells, or -1
    fill: Floats
    term: Integers  # the term that it belongs to, or -1 for an interaction

    def powers(self, degree: int) -> tuple[Integers, ...]:
        """The columns of each polynomial, up to this degree."""
        curved = np.unique(self.term[(self.degree > 1) & (self.term >= 0)]) if degree > 1 else ()
        return tuple(np.flatnonzero((self.term == one) & self.standardised & (self.degree <= degree)) for one in curved)


@dataclass(frozen=True, eq=False)
class Design:
    terms: tuple[Number | Category, ...]
    interactions: Interactions | None = None

    @cached_property
    def width(self) -> int:
        return sum(term.width for term in self.terms) + (self.interactions.width if self.interactions else 0)

    @cached_property
    def names(self) -> list[str]:
        """The table's columns that are read."""
        return list(dict.fromkeys(term.source.column for term in self.terms))

    def spans(self) -> Iterator[tuple[Number | Category, slice]]:
        start = 0
        for term in self.terms:
            yield term, slice(start, start := start + term.width)

    def affordable(self, sample: Chunk) -> Chunk:
        """As much of a sample as can be encoded at once."""
        return sample.thinned(max(4_000_000 // (self.width + 1), 2000))

    def encode(self, frame: pl.DataFrame) -> Floats:
        # On few rows, a call for each column costs more than its copy.
        if frame.height <= 2000 and self._plain and not any((numbers := frame[self.names]).null_count().row(0)):
            x: Floats = numbers.to_numpy(order="fortran", writable=True)
            return np.subtract(x, self._origins, out=x) if self._origins.any() else x
        x = np.empty((frame.height, self.width), order="F")
        for term, span in self.spans():
            term.write(frame, x[:, span])
        if self.interactions:
            self.interactions.write(x)
        return x

    @cached_property
    def _plain(self) -> bool:
        """Whether the matrix is just the table's numbers, which can then be copied all at once."""
        numbers = [term for term in self.terms if isinstance(term, Number) and term.source.aspect == "number"]
        return 0 < len(numbers) == len(self.terms) == self.width and not any(term.logarithm for term in numbers)

    @cached_property
    def _origins(self) -> Floats:
        return np.array([term.origin for term in self.terms if isinstance(term, Number)])

    def rounding(self, frame: pl.DataFrame) -> Floats:
        """What the polynomial columns of `encode` lose to rounding."""
        lost = np.zeros((frame.height, self.width), order="F")
        for term, span in self.spans():
            if isinstance(term, Number) and isinstance(term.curve, Polynomial):
                rounding = term.curve.rounding(term.tamed(term.values(frame)))
                lost[:, span.start + 1 : span.start + len(term.fill)] = np.nan_to_num(rounding)
        return lost

    @cached_property
    def anatomy(self) -> Anatomy:
        degree, standardised = np.full(self.width, 2), np.ones(self.width, dtype=bool)
        marker, fill, owner = np.full(self.width, -1), np.zeros(self.width), np.full(self.width, -1)
        for place, (term, span) in enumerate(self.spans()):
            degree[span], standardised[span], owner[span] = 1, False, place
            if isinstance(term, Number):
                values = slice(span.start, span.start + len(term.fill))
                fill[values], marker[values] = term.fill, span.stop - 1 if term.marked else -1
                standardised[span.start] = True
                if isinstance(term.curve, Polynomial):
                    degree[values], standardised[values] = np.arange(len(term.fill)) + 1, True
        return Anatomy(degree, standardised, marker, fill, owner)

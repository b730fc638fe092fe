"""A design: the terms that turn a table into a matrix."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats, Integers, Mask, runs
from foldwise.tables.dataset import Chunk
from foldwise.terms.contrasts import INTERCEPT, Amounts, Baseline, Contrast
from foldwise.terms.ellipsoid import Ellipsoid
from foldwise.terms.imputations import DRAWS, MOST_STRAIGHT_COLUMNS, Imputations
from foldwise.terms.number import Number
from foldwise.terms.product import Product
from foldwise.terms.sources import Source
from foldwise.terms.term import Flags, Layout, Term

MOST_COPIED_ROWS = 2000  # up to this many rows, a call for each column costs more than one more copy of them all
MOST_ELLIPSOID_ROWS, MOST_IMPUTING_ROWS = 20_000, 2000


@dataclass(frozen=True, eq=False)
class Design:
    terms: tuple[Term, ...]
    ellipsoid: Ellipsoid | None = None  # of the training rows' numbers, once a model is to meet new rows
    imputations: Imputations | None = None  # likewise

    @cached_property
    def spans(self) -> list[tuple[Term, slice]]:
        """Each term, and where its columns are."""
        edges = pairwise(accumulate((term.width for term in self.terms), initial=0))
        return [(term, slice(*ends)) for term, ends in zip(self.terms, edges, strict=True)]

    def spans_of[Kind: Term](self, kind: type[Kind]) -> Iterator[tuple[Kind, slice]]:
        return ((term, span) for term, span in self.spans if isinstance(term, kind))

    @cached_property
    def inputs(self) -> list[tuple[Source, Term, slice]]:
        """The terms that read the table, with their sources."""
        return [(term.source, term, span) for term, span in self.spans if term.source]

    @cached_property
    def parts(self) -> list[Term]:
        """A term for each source, whether that is an input or only a factor of an interaction."""
        return list({part.name: part for term in self.terms for part in term.parts}.values())

    @cached_property
    def width(self) -> int:
        return self.spans[-1][1].stop if self.terms else 0

    @cached_property
    def names(self) -> list[str]:
        """The table's columns that are read."""
        return list(dict.fromkeys(name for term in self.terms for name in term.reads))

    @cached_property
    def layout(self) -> Layout:
        layout = Layout.of([term.width for term in self.terms])
        for term, span in self.spans:
            term.amend(layout, span)
        return layout

    def has_levels(self, column: str) -> bool:
        """Whether it reads the column as labels, and not as a number or not at all."""
        return any(part.source == Source(column, "category") for part in self.parts)

    def reading(self, names: Collection[str]) -> Mask:
        """Which of its columns depend on any of these columns of the table."""
        found = np.zeros(self.width, dtype=bool)
        for term, span in self.spans:
            found[span] = any(name in names for name in term.reads) | found[term.derived_from].any(axis=1)
        return found

    def affordable(self, sample: Chunk) -> Chunk:
        """As much of a sample as can be encoded at once."""
        return sample.thinned(self.rows_in(4_000_000, least=2000))

    def rows_in(self, entries: int, least: int) -> int:
        """How many rows fill that many entries, but `least` unless labels would make those far outweigh the table."""
        width = self.width + 1
        return max(entries // width, min(least, (4 * entries + 4 * least * len(self.names)) // width), 1)

    def encode(self, frame: pl.DataFrame) -> Floats:
        """The design matrix, (rows, width), which lies in memory by columns."""
        x = self._likeliest(frame)
        for rows, imputed in self.imputed(frame) if self.averages else ():
            x[rows] = imputed.reshape(len(rows), DRAWS, -1).mean(axis=1)
        return x

    @property
    def averages(self) -> bool:
        """Whether a row that lacks a number is encoded as the mean of its imputed versions."""
        return bool(self.imputations and self.imputations.averaged)

    def imputed(self, frame: pl.DataFrame) -> Iterator[tuple[Integers, Floats]]:
        """Some rows that lack numbers which no training row did, and a matrix with DRAWS versions of each in turn."""
        if not (self.imputations and any(frame.null_count().row(0))):
            return
        at = {span.start: (term, span) for term, span in self.spans_of(Number)}
        numbers = [at[column] for column in self.imputations.columns.tolist()]
        numbers = [(term, span) for term, span in numbers if frame.get_column(term.source.column).has_nulls()]
        missing = np.reshape([np.isnan(term.source.numbers(frame)) for term, _ in numbers], (-1, frame.height))
        gappy = np.flatnonzero(missing.any(axis=0))
        for rows in (gappy[run] for run in runs(len(gappy), self.rows_in(2_000_000, least=1000) // DRAWS + 1)):
            x = self._likeliest(some := frame[rows])
            unknown, imputed = np.ones_like(x), np.repeat(x, DRAWS, axis=0)
            for own, filled, _, shares in self.fills(some, x):
                unknown[own[:, None], [span.start for _, span in filled]] = shares
            for (term, span), lacks in zip(numbers, missing[:, rows], strict=True):
                values = self.imputations.around(span.start, x[lacks, span.start], unknown[lacks, span.start])
                term.write_values(values.ravel(), written := np.empty((values.size, term.width)))
                imputed[lacks.repeat(DRAWS), span] = written
            self._follow(numbers, some[np.arange(len(rows)).repeat(DRAWS)], imputed)
            yield rows, imputed

    def _likeliest(self, frame: pl.DataFrame) -> Floats:
        shifts = self._shifts if frame.height <= MOST_COPIED_ROWS else None
        if shifts is not None and not any((cells := frame[self.names]).null_count().row(0)):
            x: Floats = cells.to_numpy(order="fortran", writable=True)
            return np.subtract(x, shifts, out=x) if shifts.any() else x
        x = np.empty((frame.height, self.width), order="F")
        for term, span in self.spans:
            term.write(frame, x[:, span], x[:, : span.start])
        for rows, numbers, values, _ in self.fills(frame, x):
            filled = x[rows]
            for (term, span), column in zip(numbers, values.T, strict=True):
                term.write_values(column, filled[:, span])
            self._follow(numbers, frame[rows], filled)
            x[rows] = filled
        return x

    def _follow(self, numbers: list[tuple[Number, slice]], frame: pl.DataFrame, x: Floats) -> None:
        """Once these numbers have been filled, write their interactions and whatever else is computed from them."""
        filled = {term.source.name: x[:, span.start] + term.origin for term, span in numbers if not term.logarithm}
        for product, span in self.spans_of(Product):
            product.write_filled(frame, x[:, span], filled)
        self.rederive(x)

    def packed(self, x: Floats) -> Floats:
        """Training rows with one number for each input, (rows, inputs), which takes far less room than the matrix."""
        return np.column_stack([term.pack(x[:, span]) for _, term, span in self.inputs])

    def unpacked(self, rows: Floats) -> Floats:
        x = np.empty((len(rows), self.width), order="F")
        for (_, term, span), values in zip(self.inputs, np.ascontiguousarray(rows.T), strict=True):
            term.unpack(values, x[:, span])
        self.rederive(x)
        return x

    def for_new_rows(self, sample: Chunk, curved: bool) -> Design:
        numbers = [(span.start, term.marked) for term, span in self.spans_of(Number) if term.low < term.high]
        columns, marked = np.array(numbers, int).reshape(-1, 2).T
        x = self.encode(self.affordable(sample).thinned(MOST_ELLIPSOID_ROWS).frame)[:, columns]
        whole, imputations = columns[marked == 0], None
        if len(whole) and (curved or len(whole) <= MOST_STRAIGHT_COLUMNS):
            imputations = Imputations.fit(whole, x[:: len(x) // MOST_IMPUTING_ROWS + 1, marked == 0], curved)
        return replace(self, ellipsoid=Ellipsoid.fit(columns.copy(), x), imputations=imputations)

    def fills(
        self, frame: pl.DataFrame, x: Floats
    ) -> Iterator[tuple[Integers, list[tuple[Number, slice]], Floats, Floats]]:
        """Fill numbers that no training row lacked from those that they correlate with.

        For each set of rows that lack the same ones: the rows, the terms, their values, and the share of each term's
        variance that stays unknown. A number that training rows did lack keeps its mean and its marker.
        """
        if not (self.ellipsoid and self.ellipsoid.fills and any(frame.null_count().row(0))):
            return
        at = {span.start: (term, span) for term, span in self.spans_of(Number)}
        numbers = [at[column] for column in self.ellipsoid.columns.tolist()]
        gappy = np.flatnonzero([frame.get_column(term.source.column).has_nulls() for term, _ in numbers])
        missing = np.array([np.isnan(numbers[place][0].source.numbers(frame)) for place in gappy]).T
        fillable = np.array([not numbers[place][0].marked for place in gappy], dtype=bool)
        if not fillable.any():
            return
        rows = np.flatnonzero(missing[:, fillable].any(axis=1))
        patterns, which = np.unique(missing[rows], axis=0, return_inverse=True)
        for pattern, own in zip(patterns, np.split(rows[np.argsort(which)], np.bincount(which).cumsum()), strict=False):
            values, shares = self.ellipsoid.conditional(x[own], gappy[pattern])
            kept = fillable[pattern]
            yield own, [numbers[place] for place in gappy[pattern][kept]], values[:, kept], shares[kept]

    @cached_property
    def _shifts(self) -> Floats | None:
        """What to subtract from the table's columns, if the matrix is nothing else."""
        shifts = [term.shift for term in self.terms]
        return np.array(shifts) if shifts and None not in shifts and len(shifts) == len(self.names) else None

    def rederive(self, x: Floats) -> None:
        """Once other columns of a matrix have been changed, write the terms that are computed from them again."""
        for term, span in self.spans if len(self.inputs) < len(self.terms) else ():
            if not term.reads:
                term.write(pl.DataFrame(), x[:, span], x[:, : span.start])

    def rounding(self, frame: pl.DataFrame) -> Floats:
        """What the columns of `encode` lose to rounding."""
        lost = np.zeros((frame.height, self.width), order="F")
        for term, span in self.spans:
            term.rounding(frame, lost[:, span])
        return lost

    def flags(self, frame: pl.DataFrame, x: Floats) -> Flags:
        return {flag: rows for term, span in self.spans for flag, rows in term.flags(frame, x[:, span]).items()}

    def contrasts(self, used: Mask, centre: Floats, intercept: bool) -> list[Contrast]:
        """The intercept and each term's coefficients, for a model that is centred at `centre`."""
        amounts: Amounts = {place: -value for place, value in enumerate((centre * used).tolist()) if value}
        baseline, in_use = Baseline(amounts | {self.width: 1}, intercept), used.tolist()
        found = [
            contrast
            for term, span in self.spans
            if in_use[span.start]
            for contrast in term.contrasts(span, in_use[span], baseline)
        ]
        for carrier in baseline.carriers:
            carrier.amounts.update(baseline.amounts)
        return [Contrast(INTERCEPT, None, baseline.amounts), *found] if intercept else found

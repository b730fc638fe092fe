"""The domain of a model: where its training rows lie, so that new rows outside it can be flagged."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats, Integers, Mask
from foldwise.linalg.devices import column_products
from foldwise.predict.predictor import Predictor
from foldwise.tables.dataset import Chunk
from foldwise.terms.design import Design
from foldwise.terms.number import RANGE_MARGIN, Number
from foldwise.terms.survey import Survey
from foldwise.terms.term import Flag, Flags

SELDOM = 0.05  # a number missing from fewer training rows than this has too few held-out errors to show its cost
WIDE_GAP = 1 / 3  # of a number's range
ROOM = 2.0  # how many times as far out as any training row a new row may lie
MOST_ELLIPSOID_COLUMNS = 100
ROWS_PER_COLUMN = 5  # the fewest that give a usable covariance


@dataclass(frozen=True)
class Ellipsoid:
    """An ellipsoid that holds the training rows' numbers, with room to spare."""

    columns: Integers
    centre: Floats
    whitening: Floats  # scaled so that the surface is at length one

    @classmethod
    def of(cls, design: Design, sample: Chunk) -> "Ellipsoid | None":
        columns = np.array([span.start for term, span in design.spans_of(Number) if term.low < term.high], int)
        if not 2 <= len(columns) <= min(MOST_ELLIPSOID_COLUMNS, len(sample.y) // ROWS_PER_COLUMN):
            return None
        x = design.encode(design.affordable(sample).thinned(20_000).frame)[:, columns]
        x -= (centre := x.mean(axis=0))
        unit = 1 / np.where(x.any(axis=0), x.std(axis=0), np.inf)
        values, vectors = np.linalg.eigh((x * unit).T @ (x * unit) / len(x))
        whitening = unit[:, None] * vectors / np.sqrt(np.maximum(values, 1e-10))
        return cls(columns, centre, whitening / (ROOM * np.linalg.norm(x @ whitening, axis=1).max() or 1))

    def outside(self, x: Floats) -> Mask:
        along = x.T[self.columns]  # designs lie in memory by columns
        along -= self.centre[:, None]
        along = self.whitening.T @ along
        return column_products(along, along) > 1


@dataclass(frozen=True)
class Domain:
    """The dictionaries are keyed by the name of a source."""

    ellipsoid: Ellipsoid | None
    gaps: dict[str, Floats]  # the ends of a stretch of a number in which a curve met no rows
    unknown_spread: dict[str, float]  # how far off a prediction may be where a source is missing or its label is new

    @classmethod
    def of(cls, predictor: Predictor, survey: Survey, importances: pl.DataFrame) -> "Domain":
        design, sample = predictor.design, survey.sample
        sizes = dict(importances.select("term", "importance").iter_rows())
        often_missing = {
            term.source.name
            for term, _ in design.spans_of(Number)
            if term.marked and sample.frame.get_column(term.source.column).null_count() >= SELDOM * len(sample.y)
        }
        spread = {source.name: sizes[source.name] for source, _, _ in design.inputs if source.name not in often_missing}
        return cls(Ellipsoid.of(design, sample), _gaps(predictor, survey), spread)

    def flags(self, design: Design, frame: pl.DataFrame, x: Floats) -> Flags:
        flags: Flags = {}
        doubted: list[Mask] = []  # rows whose flags or missing cells already explain anything unusual
        for source, term, span in design.inputs:
            own = term.flags(frame, x[:, span])
            if (gap := self.gaps.get(source.name)) is not None:
                numbers = source.numbers(frame)
                own[Flag("gap", source.name)] = (gap[0] < numbers) & (numbers < gap[1])
            doubted += own.values()
            if own and source.numeric and source.name not in self.unknown_spread:
                own.pop(Flag("missing", source.name), None)  # the model has learned what that means
            flags |= own
        if self.ellipsoid and (outside := self.ellipsoid.outside(x)).any():
            flags[Flag("unusual")] = ~np.any([~outside, *doubted], axis=0)
        return flags

    def unknown_variance(self, flags: Flags) -> Floats | float:
        """What each row's missing numbers and new labels add to the variance of its error."""
        unknown = ((flag.source, rows) for flag, rows in flags.items() if flag.concern in ("missing", "unseen"))
        return sum((self.unknown_spread.get(source, 0.0) ** 2 * rows for source, rows in unknown), 0.0)


def _gaps(predictor: Predictor, survey: Survey) -> dict[str, Floats]:
    """The middle of each number's widest gap, if that is wide. A straight line needs no rows there."""
    found = {}
    for term, _ in () if survey.sampled else predictor.design.spans_of(Number):
        if not (term.is_straight and predictor.is_additive):
            values = np.sort(term.source.numbers(survey.sample.frame))
            steps, span = np.nan_to_num(np.diff(values)), term.high - term.low
            if steps.max(initial=0) > WIDE_GAP * span:
                found[term.source.name] = values[steps.argmax() :][:2] + np.array([1, -1]) * RANGE_MARGIN * span
    return found

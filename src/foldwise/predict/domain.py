"""The domain of a model: where its training rows lie, so that new rows outside it can be flagged."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats, Mask
from foldwise.predict.predictor import Predictor
from foldwise.terms.design import Design
from foldwise.terms.number import RANGE_MARGIN, Number
from foldwise.terms.product import Product
from foldwise.terms.survey import Survey
from foldwise.terms.term import Flag, Flags

SELDOM = 0.05  # a number missing from fewer training rows than this has too few held-out errors to show its cost
WIDE_GAP = 1 / 3  # of a number's range


@dataclass(frozen=True)
class Domain:
    """The dictionaries are keyed by the name of a source."""

    gaps: dict[str, Floats]  # the ends of a stretch of a number in which a curve met no rows
    unknown_spread: dict[str, float]  # how far off a prediction may be where a source is missing or its label is new
    slope_variances: dict[str, float] = field(default_factory=dict)  # between labels, by the name of an interaction

    @classmethod
    def of(cls, predictor: Predictor, survey: Survey, sizes: dict[str, float]) -> Domain:
        """`sizes` has each source's importance."""
        design, sample = predictor.design, survey.sample
        often_missing = {
            term.source.name
            for term, _ in design.spans_of(Number)
            if term.marked and sample.frame.get_column(term.source.column).null_count() >= SELDOM * len(sample.y)
        }
        spread = {name: size for name, size in sizes.items() if name not in often_missing}
        return cls(_gaps(predictor, survey), spread)

    def flags(self, design: Design, frame: pl.DataFrame, x: Floats) -> Flags:
        flags: Flags = {}
        doubted: list[Mask] = []  # rows whose flags or missing cells already explain anything unusual
        for term, span in design.spans:
            own, source = term.flags(frame, x[:, span]), term.source
            if source and (gap := self.gaps.get(source.name)) is not None:
                numbers = source.numbers(frame)
                own[Flag("gap", source.name)] = (gap[0] < numbers) & (numbers < gap[1])
            doubted += own.values()
            if own and source and source.numeric and source.name not in self.unknown_spread:
                own.pop(Flag("missing", source.name), None)  # the model has learned what that means
            flags |= own
        if design.ellipsoid and (outside := design.ellipsoid.outside(x)).any():
            flags[Flag("unusual")] = ~np.any([~outside, *doubted], axis=0)
        return flags

    def unknown_variance(self, design: Design, frame: pl.DataFrame, x: Floats, flags: Flags) -> Floats | float:
        """What each row's missing numbers and new labels add to the variance of its error."""
        shares: defaultdict[str, Floats] = defaultdict(lambda: np.zeros(len(x)))
        for flag, flagged in flags.items():
            if flag.concern in ("missing", "unseen"):
                shares[flag.source] += flagged
        for rows, numbers, _, left in design.fills(frame, x) if shares else ():
            for (term, _), share in zip(numbers, left, strict=True):
                shares[term.source.name][rows] *= share
        variance = sum((self.unknown_spread.get(name, 0.0) ** 2 * share for name, share in shares.items()), 0.0)
        for product, _ in design.spans_of(Product) if self.slope_variances else ():
            if new := [shares[name] for name in product.shrunken if name in shares]:
                variance += self.slope_variances[product.name] * np.max(new, axis=0) * product.squared_slopes(frame)
        return variance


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

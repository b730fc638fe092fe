"""A numeric term: the number or its logarithm, a curve in it, and a marker of its missing cells."""

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
import polars as pl

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import Floats
from foldwise.terms.bands import CURVE_POINTS, Component
from foldwise.terms.contrasts import Amounts, Baseline, Contrast
from foldwise.terms.curves import Cycle, Polynomial, Ramps, Spline
from foldwise.terms.sources import Source
from foldwise.terms.survey import Survey, is_far, quantiles
from foldwise.terms.term import Flag, Flags, Layout, Term

LEAST_SKEW = 0.5  # the usual bound of "about symmetric"; a less skewed column is not logged
LEAST_STRAIGHTENING = 0.3  # how far a logarithm must lower the skew to be worth its harder reading
FENCE = 1.5  # Tukey's factor, here on the central 98% of the values
RANGE_MARGIN = 0.1  # of the training range; a new value further out than this is flagged


@dataclass(frozen=True)
class Powers:
    """Asks for a polynomial. Ridge needs plain powers; see `Polynomial`."""

    degree: int
    orthogonal: bool = True


@dataclass(frozen=True)
class Knots:
    """Asks for a spline or for ramps, with this many knots or stretches."""

    basis: type[Spline] | type[Ramps]
    count: int
    among_distinct: bool = False  # for a spline; see `Spline.fit`


@dataclass(frozen=True)
class Grid:
    """The values at which a number's curve is reported."""

    numbers: list[float | None]
    labels: list[str | None]
    columns: Floats  # (values, the term's width)


@dataclass(frozen=True)
class Logarithm:
    """log(x + shift), continued as a straight line below `low` so that every number has one."""

    shift: float
    low: float

    def __call__(self, x: Floats) -> Floats:
        inside = np.maximum(x, self.low)
        return np.asarray(np.log(inside + self.shift) + np.maximum((x - inside) / (self.low + self.shift), -1))


@dataclass(frozen=True)
class Number(Term):
    """Its columns are the number, then its curve, then a marker of missing cells if the table had any."""

    source: Source
    low: float  # the training range
    high: float
    fill: Floats  # what stands for a missing cell in the number and its curve: their means
    marked: bool
    origin: float = 0.0  # subtracted first, where that is exact, so that an offset costs no digits
    logarithm: Logarithm | None = None
    curve: Polynomial | Spline | Cycle | Ramps | None = None
    bounds: tuple[float, float] | None = None  # the curve is held level outside these

    @classmethod
    def fit(
        cls,
        source: Source,
        survey: Survey,
        curve: Powers | Knots | Cycle | None = None,
        *,
        intercept: bool = True,
        log_if_skewed: bool = False,
        tame: bool = False,
    ) -> Number:
        """Shape the term on the surveyed rows, without their targets. A tame curve stays level far from their bulk."""
        extent = survey.extents[source]
        low, high = (extent.low, extent.high) if extent.low <= extent.high else (0.0, 0.0)
        origin = low if intercept and is_far(low, high) else 0.0
        term = cls(
            source, low, high, np.array([(low - origin) + min(extent.rise, high - low)]), extent.incomplete, origin
        )
        if not (curve or log_if_skewed or tame):
            return term
        values, weight = term.observed(survey)
        if not len(values):
            return term
        may_log = log_if_skewed and source.aspect == "number" and not origin
        if may_log and (logarithm := _straightening(values, weight, low)):
            values = logarithm(values)
            term = replace(term, logarithm=logarithm, fill=np.array([np.average(values, weights=weight)]))
        if tame:
            term = replace(term, bounds=_fences(values, weight))
            values = term.tamed(values)
        basis: Polynomial | Spline | Cycle | Ramps | None = None
        if isinstance(curve, Cycle):
            basis = curve
        elif isinstance(curve, Knots) and curve.among_distinct:
            basis = Spline.fit(values, weight, curve.count, among_distinct=True)
        elif isinstance(curve, Knots):
            basis = curve.basis.fit(values, weight, curve.count)
        elif curve:
            if (span := np.ptp(values)) and abs(np.log10(span)) * curve.degree > 290:
                raise FoldwiseError(
                    f"Powers of {source.name!r} up to {curve.degree} are beyond floating point. Change its units."
                )
            if survey.sampled and not tame:
                # The rare values that a sample lacks may be the ones that allow a higher degree.
                values = np.append(values, term.straightened(np.array([low, high])))
                weight = np.append(weight, [weight.mean()] * 2)
            basis = Polynomial.fit(values, weight, curve.degree, intercept, curve.orthogonal)
        if basis is None:
            return term
        means = np.average(basis.columns(values), axis=0, weights=weight)
        return replace(term, curve=basis, fill=np.append(term.fill, means))

    @property
    def name(self) -> str:
        if self.logarithm is None:
            return self.source.name
        return f"log({self.source.name}{f' + {self.logarithm.shift:g}' if self.logarithm.shift else ''})"

    @property
    def width(self) -> int:
        return len(self.fill) + self.marked

    @property
    def is_straight(self) -> bool:
        return not (self.curve or self.logarithm)

    @property
    def shaped_by_rows(self) -> bool:
        return not self.is_straight

    @property
    def shift(self) -> float | None:
        return self.origin if self.width == 1 and self.source.aspect == "number" and not self.logarithm else None

    def values(self, frame: pl.DataFrame) -> Floats:
        return self.straightened(self.source.numbers(frame))

    def observed(self, survey: Survey) -> tuple[Floats, Floats]:
        """The sampled values that are not missing, and their weights."""
        values = self.values(survey.sample.frame)
        present = ~np.isnan(values)
        return values[present], survey.sample.weights[present]

    def straightened(self, numbers: Floats) -> Floats:
        if self.logarithm is not None:
            return self.logarithm(numbers)
        return numbers - self.origin if self.origin else numbers

    def tamed(self, values: Floats) -> Floats:
        return values if self.bounds is None else np.clip(values, *self.bounds)

    def write(self, frame: pl.DataFrame, out: Floats, earlier: Floats) -> None:
        self.write_values(values := self.values(frame), out)
        if frame.get_column(self.source.column).has_nulls():
            out[np.isnan(values), : len(self.fill)] = self.fill

    def pack(self, written: Floats) -> Floats:
        return np.where(written[:, -1] == 1, np.nan, written[:, 0]) if self.marked else written[:, 0]

    def unpack(self, values: Floats, out: Floats) -> None:
        self.write_values(values, out)
        if self.marked:
            out[np.isnan(values), :-1] = self.fill

    def write_values(self, values: Floats, out: Floats) -> None:
        out[:, 0] = values
        if self.curve is not None:
            out[:, 1 : len(self.fill)] = self.curve.columns(self.tamed(values))
        if self.marked:
            out[:, -1] = np.isnan(values)

    def amend(self, layout: Layout, span: slice) -> None:
        values = slice(span.start, span.start + len(self.fill))
        layout.fill[values], layout.standardised[span.start] = self.fill, True
        if self.marked:
            layout.marker[values] = span.stop - 1
        if self.curve:
            layout.curved[values.start + 1 : values.stop] = True
        if isinstance(self.curve, Polynomial):
            layout.degree[values], layout.standardised[values] = np.arange(len(self.fill)) + 1, True

    def rounding(self, frame: pl.DataFrame, out: Floats) -> None:
        if isinstance(self.curve, Polynomial):
            out[:, 1 : len(self.fill)] = np.nan_to_num(self.curve.rounding(self.tamed(self.values(frame))))

    def contrasts(self, span: slice, used: list[bool], baseline: Baseline) -> list[Contrast]:
        """The coefficients of ordinary powers, and of being missing."""
        degree = sum(used[: len(self.fill)])
        amounts: list[Amounts] = [{span.start: 1}, *({} for _ in range(degree - 1))]
        if self.origin:
            baseline.add(span.start, -Fraction(self.origin))
        if isinstance(self.curve, Polynomial) and degree > 1:
            for place, powers in enumerate(self.curve.powers(self.origin)[: degree - 1], span.start + 1):
                if powers[0]:
                    baseline.add(place, powers[0])
                for power, amount in enumerate(powers[1:]):
                    amounts[power][place] = amount
        names = [self.name, *(f"{self.name}^{power}" for power in range(2, degree + 1))]
        if self.marked:
            names.append(f"{self.source.name} is missing")
            amounts.append({span.stop - 1: 1})
        return [Contrast(name, self.source.column, amount) for name, amount in zip(names, amounts, strict=True)]

    def independent_columns(self) -> dict[int, str]:
        return {0: self.name}

    def components(self) -> list[Component]:
        if not isinstance(self.curve, Spline | None):
            return []
        places, grid = np.arange(len(self.fill)), self.grid(CURVE_POINTS)
        numbers = np.array(grid.numbers, dtype=float)[:, None]
        name, bands = (f"s({self.source.name})", (places[1:],)) if self.curve else (self.source.name, ())
        return [Component(name, places, bands, grid.columns[:, places], grid.labels, numbers)]

    def flags(self, frame: pl.DataFrame, written: Floats) -> Flags:
        numbers, margin = self.source.numbers(frame), RANGE_MARGIN * (self.high - self.low)
        low, high, name = self.low - margin, self.high + margin, self.source.name
        if low <= numbers.min(initial=np.inf) and numbers.max(initial=-np.inf) <= high:
            return {}
        return {Flag("outside", name): (numbers < low) | (numbers > high), Flag("missing", name): np.isnan(numbers)}

    def grid(self, count: int) -> Grid:
        numbers = np.linspace(self.low, self.high, count)
        if self.logarithm:
            shift = self.logarithm.shift
            numbers = np.geomspace(self.low + shift, self.high + shift, count) - shift
        self.write_values(self.straightened(numbers), columns := np.empty((count, self.width)))
        return Grid([*numbers.tolist()], [None] * count, columns)


def _straightening(values: Floats, weight: Floats, low: float) -> Logarithm | None:
    """A logarithm for amounts that trail off to the right, if it makes them clearly more symmetric."""
    if low < 0 or len(np.unique(values)) < 3 or (before := _skewness(values, weight)) < LEAST_SKEW:
        return None
    # Zeros get a shift in the column's own units, so that the result does not depend on those.
    positive = values > 0
    shift = 0.0 if low > 0 else float(quantiles(values[positive], weight[positive], [0.1])[0])
    logarithm = Logarithm(shift, low)
    return logarithm if abs(_skewness(logarithm(values), weight)) < before - LEAST_STRAIGHTENING else None


def _skewness(values: Floats, weight: Floats) -> float:
    scores = (values - np.average(values, weights=weight)) / np.ptp(values)
    squares = scores * scores
    return float(np.average(squares * scores, weights=weight) / np.average(squares, weights=weight) ** 1.5)


def _fences(values: Floats, weight: Floats) -> tuple[float, float]:
    """The range of the values, without any that lie far from the rest. A small weight makes no row an outlier."""
    share = min(max(0.01, 2.5 / len(values)), 0.25)
    ends = np.array([quantiles(values, mass, [share, 1 - share]) for mass in (weight, np.ones(len(values)))])
    low, high = ends.min(), ends.max()
    margin = FENCE * (high - low) or np.inf
    # A curve that ran on into the empty stretch before an outlier could turn back there, with no row to show it.
    inside = values[(low - margin <= values) & (values <= high + margin)]
    return float(inside.min()), float(inside.max())

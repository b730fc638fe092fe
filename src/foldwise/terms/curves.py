"""Bases for a curve in one number. Each gives the columns that come after the number itself."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from foldwise.linalg.arrays import Floats
from foldwise.linalg.compensated import Double
from foldwise.terms.survey import quantiles

MOST_SHAPING_ROWS = 5000


@dataclass(frozen=True)
class Polynomial:
    """Polynomials p_k, orthonormal on the data, from the recurrence

        p_(k+1) = ((z - a_k) p_k - b_k p_(k-1)) c_k,    z = (x - shift) * unit.

    The columns are p_2 ... p_degree, which span with 1 and x what the powers span, and are as well
    conditioned as the powers are badly. Through the origin they are x p_1 ... x p_(degree-1) instead.

    A penalty would shrink orthonormal columns all alike, and smooth nothing. So for ridge they are the plain
    powers of the centred number: b = 0 and a constant.
    """

    shift: float
    unit: float
    steps: Floats  # (degree, 3): a, b, c
    through_origin: bool

    @classmethod
    def fit(
        cls, values: Floats, weight: Floats, degree: int, intercept: bool, orthogonal: bool = True
    ) -> Polynomial | None:
        """None if the values allow no more than a line. m distinct values allow degree m - 1."""
        distinct = _distinct(values, degree + 1)
        degree = min(degree, len(distinct) - 1 if intercept else int(np.count_nonzero(distinct)))
        if degree < 2:
            return None
        shift, unit = float(quantiles(values, weight, [0.5])[0]), float(1 / np.ptp(values))
        z, share = (values - shift) * unit, weight / weight.sum()
        before, current, size = np.zeros_like(z), np.ones_like(z), 0.0
        steps = []
        if not orthogonal:
            return cls(shift, unit, np.tile([share @ z, 0, 1], (degree - (not intercept), 1)), not intercept)
        for _ in range(degree - (not intercept)):
            centre = share @ (z * current**2)
            following = (z - centre) * current - size * before
            steps.append([centre, size, 1 / (size := np.sqrt(share @ following**2))])
            before, current = current, following / size
        return cls(shift, unit, np.array(steps), not intercept)

    @property
    def width(self) -> int:
        return len(self.steps) - (not self.through_origin)

    def columns(self, x: Floats) -> Floats:
        return np.stack(self._evaluate(x, float)).T

    def rounding(self, x: Floats) -> Floats:
        """What `columns` loses to rounding."""
        exact = self._evaluate(Double.of(x), Double.of)
        return np.stack([(a - Double.of(b)).high for a, b in zip(exact, self.columns(x).T, strict=True)], 1)

    def powers(self, origin: float) -> list[list[Fraction]]:
        """Each column's exact coefficients of 1, x, x^2, ..., if it is given x - origin."""

        def polynomial(*coefficients: float) -> Any:
            return np.polynomial.Polynomial(np.array([Fraction(value) for value in coefficients]))

        return [list(column.coef) for column in self._evaluate(polynomial(-origin, 1), polynomial)]

    def _evaluate(self, x: Any, constant: Callable[[float], Any]) -> list[Any]:
        z = (x - constant(self.shift)) * constant(self.unit)
        found = [constant(0.0), constant(1.0)]
        for a, b, c in self.steps.tolist():
            found.append(((z - constant(a)) * found[-1] - constant(b) * found[-2]) * constant(c))
        return [x * column for column in found[2:]] if self.through_origin else found[3:]


@dataclass(frozen=True)
class Spline:
    """A natural cubic spline, sum_k c_k |z - knot_k|^3, which is straight beyond its outer knots.

    The columns are mixed so that their squared weights add up to the curve's integrated squared
    curvature, in a unit that gives them a total variance of one. Ridge on them is a smoothing spline.
    """

    shift: float
    unit: float
    knots: Floats
    mixing: Floats  # (knots + 2, columns), for the cubes, then 1 and z

    @classmethod
    def fit(cls, values: Floats, weight: Floats, knots: int, among_distinct: bool = False) -> Spline | None:
        """Knots lie at quantiles: of the rows or, as in mgcv, of the distinct values. None if under three differ."""
        places: Floats
        if among_distinct:
            distinct = np.unique(values)
            places = np.interp(np.linspace(0, 1, min(knots, len(distinct))), np.linspace(0, 1, len(distinct)), distinct)
            # Other rows would only change the columns' scale and straight part, which such a model fits for itself.
            values, weight = (one[:: len(one) // MOST_SHAPING_ROWS + 1] for one in (values, weight))
        else:
            places = _knots(values, weight, knots)
        if len(places) < 3:
            return None
        shift, unit = float(places[0]), float(1 / np.ptp(places))
        places = (places - shift) * unit
        natural = np.linalg.svd(np.vander(places, 2).T)[2][2:].T
        curvature, vectors = np.linalg.eigh(natural.T @ np.abs(places[:, None] - places) ** 3 @ natural)
        kept = curvature > 1e-9 * curvature[-1]
        cubes = natural @ vectors[:, kept] / np.sqrt(curvature[kept])
        # Take out the best line, which the model has already.
        root = np.sqrt(weight / weight.sum())[:, None]
        basis = _cubes_and_line((values - shift) * unit, places) * root
        line = np.linalg.lstsq(basis[:, -2:], basis[:, :-2] @ cubes)[0]
        mixing = np.vstack([cubes, -line])
        return cls(shift, unit, places, mixing / np.linalg.norm(basis @ mixing))

    @property
    def width(self) -> int:
        return int(self.mixing.shape[1])

    def columns(self, x: Floats) -> Floats:
        z = (x - self.shift) * self.unit
        inside = np.clip(z, 0, 1)
        columns = (self.mixing.T @ _cubes_and_line(inside, self.knots).T).T
        # Far out the cubes would cancel, so follow the tangent.
        if (beyond := np.flatnonzero(z != inside)).size:
            gaps = inside[beyond, None] - self.knots
            slopes = 3 * gaps * np.abs(gaps) @ self.mixing[:-2] + self.mixing[-1]
            columns[beyond] += (z - inside)[beyond, None] * slopes
        return columns


@dataclass(frozen=True)
class Cycle:
    """Sines and cosines of a period's harmonics. As with a spline, their squared weights add up to the curvature."""

    period: float
    harmonics: int

    @property
    def width(self) -> int:
        return 2 * self.harmonics

    def columns(self, x: Floats) -> Floats:
        order = np.arange(1, self.harmonics + 1)[:, None]
        angles = order * (x % self.period * (2 * np.pi / self.period))
        return np.vstack([np.sin(angles) / order**2, np.cos(angles) / order**2]).T


@dataclass(frozen=True)
class Ramps:
    """A column for each stretch between quantiles, rising from 0 to 1 across it; their total variance is one.

    Distances in these columns follow the ranks, and count each step between a column's few values alike.
    """

    knots: Floats
    unit: float

    @classmethod
    def fit(cls, values: Floats, weight: Floats, count: int) -> Ramps | None:
        knots = _knots(values, weight, count + 1, spare=3)
        if len(knots) < 3:
            return None
        columns = cls(knots, 1.0).columns(values)
        columns -= np.average(columns, axis=0, weights=weight)
        return cls(knots, float(np.average(np.square(columns).sum(axis=1), weights=weight) ** -0.5))

    @property
    def width(self) -> int:
        return len(self.knots) - 1

    def columns(self, x: Floats) -> Floats:
        return np.asarray(np.clip((x - self.knots[:-1, None]) / np.diff(self.knots)[:, None], 0, 1) * self.unit).T


def _knots(values: Floats, weight: Floats, count: int, spare: int = 0) -> Floats:
    """Quantiles, or all the distinct values if they are few."""
    distinct = _distinct(values, count + spare + 1)
    return (
        distinct if len(distinct) <= count + spare else np.unique(quantiles(values, weight, np.linspace(0, 1, count)))
    )


def _distinct(values: Floats, enough: int) -> Floats:
    """All the distinct values, or at least `enough` of them, which a few rows usually show."""
    some = np.unique(values[:: len(values) // (8 * enough) + 1])
    return some if len(some) >= enough else np.unique(values)


def _cubes_and_line(z: Floats, knots: Floats) -> Floats:
    """In memory by columns, like a design."""
    columns = np.empty((len(knots) + 2, len(z)))
    columns[-2], columns[-1] = 1, z
    gaps = np.subtract(z, knots[:, None], out=columns[:-2])
    np.abs(gaps, out=gaps)
    gaps *= gaps * gaps
    return columns.T

"""The uncertainty of a linear model's coefficients: their covariance, and which of them the rows do not determine.

The coefficients are the weights followed by the prediction at the centre. A combination is a linear combination of
the coefficients, such as a reported term or a prediction. It is given as a row of amounts, one for each coefficient.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real

import numpy as np
import scipy

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import Floats, Integers, Mask, dense, row_squares, runs
from foldwise.solvers.linear import Linear
from foldwise.solvers.path import Path


@dataclass(frozen=True)
class Span:
    """The combinations that the training rows determine."""

    unit: Floats  # (columns,): converts each column to the scale on which it is penalised; zero if it is constant
    offset: Floats  # (columns,): the mean minus the centre
    basis: Floats | None  # (columns, rank), orthonormal; None if it spans every column that varies

    @classmethod
    def of(cls, path: Path) -> Span:
        varies = path.directions.any(axis=1)
        root = np.sqrt(path.strength) * varies
        basis = None
        if len(path.softness) < varies.sum():
            basis = root[:, None] * path.directions / np.sqrt(path.softness)
        unit = np.divide(1, root, out=np.zeros_like(root), where=root > 0)
        return cls(unit, path.training.offset[: len(root)], basis)

    def outside(self, amounts: Floats) -> Floats:
        """The squared length of each combination's part outside the span, among columns that vary."""
        if self.basis is None:
            return np.zeros(len(amounts))
        scaled = (amounts[:, :-1] - amounts[:, -1:] * self.offset) * self.unit
        whole = row_squares(scaled)
        rest = whole - row_squares(scaled @ self.basis)
        return np.where(rest > 1e-11 * whole, rest, 0)

    def determined(self, amounts: Floats) -> Mask:
        """Whether the rows determine each combination.

        They do not determine the weight of a constant column. The intercept absorbs it, and still counts as determined.
        """
        constant = amounts[:, :-1][:, self.unit == 0].any(axis=1) & (amounts[:, -1] == 0)
        return np.asarray(~constant & (self.outside(amounts) == 0))


@dataclass(frozen=True)
class Uncertainty:
    """For target t, the covariance is scale[t]^2 * root[t] @ root[t].T. One root may serve all targets."""

    centre: Floats  # (columns,)
    root: Floats  # (1 or targets, columns + 1, rank)
    scale: Floats  # (targets,)
    noise_variance: Floats  # (targets,), of a row of weight one
    degrees_of_freedom: float  # of the t distribution; infinite for a Gaussian
    span: Span | None = None  # None if every combination has a variance
    prior_variance: Floats = field(default_factory=lambda: np.zeros(0))  # (targets,): applies outside the span

    def variance(self, amounts: Floats) -> Floats:
        """The variances, (combinations, targets). They are NaN where neither the rows nor a prior determine them."""
        variance = self._from_roots(amounts @ root for root in self.root)
        if self.span is None or self._complete:
            return variance
        if len(self.prior_variance):
            unseen = np.square(amounts[:, :-1][:, self.span.unit == 0]).sum(axis=1)
            return np.asarray(variance + np.outer(self.span.outside(amounts) + unseen, self.prior_variance))
        return np.where(self.span.determined(amounts)[:, None], variance, np.nan)

    @cached_property
    def _complete(self) -> bool:
        """Whether the rows determine every combination."""
        return self.span is None or (self.span.basis is None and bool(self.span.unit.all()))

    def _from_roots(self, combined: Iterable[Floats]) -> Floats:
        with np.errstate(over="ignore"):  # the square of a standard error past 1e154 is infinite
            return np.asarray(np.array([row_squares(rows) for rows in combined]).T * self.scale**2)

    def variance_among(self, places: Integers, amounts: Floats) -> Floats:
        """`variance` for combinations of only the weights at `places` and the prediction at the centre."""
        if self.span and amounts[:, -1].any():  # the prediction at the centre depends on every weight
            whole = np.zeros((len(amounts), len(self.centre) + 1))
            whole[:, np.append(places, -1)] = amounts
            return self.variance(whole)
        span = self.span and Span(
            self.span.unit[places],
            self.span.offset[places],
            None if self.span.basis is None else self.span.basis[places],
        )
        return replace(self, root=self.root[:, np.append(places, -1)], span=span).variance(amounts)

    def reported(self) -> Floats:
        """The variances of the intercept and then of each weight, (1 + columns, targets)."""
        if self._complete:
            intercept = self.root[:, -1:] - self.centre[None] @ self.root[:, :-1]
            return self._from_roots(np.concatenate([intercept, self.root[:, :-1]], axis=1))
        places = np.arange(len(self.centre))
        subsets = [places[some] for some in runs(len(places), 128)]
        weights = [self.variance_among(some, np.eye(len(some), len(some) + 1)) for some in subsets]
        return np.vstack([self.variance(np.append(-self.centre, 1.0)[None]), *weights])

    def spread(self, target: int = 0, amounts: Floats | None = None) -> Floats:
        """A matrix whose product with its own transpose is the covariance of these combinations.

        By default they are the intercept and the weights.
        """
        if amounts is None:
            amounts = np.eye(len(self.centre) + 1, k=-1)
            amounts[0] = np.append(-self.centre, 1.0)
        spread: Floats = amounts @ self.root[target % len(self.root)] * self.scale[target]
        if self.span is None:
            return spread
        if not len(self.prior_variance):
            return np.where(self.span.determined(amounts)[:, None], spread, np.nan)
        span = self.span
        centred = amounts[:, :-1] - amounts[:, -1:] * span.offset
        outside = centred * (span.unit == 0)
        if span.basis is not None:
            outside += centred * span.unit - (centred * span.unit) @ span.basis @ span.basis.T
        return np.hstack([spread, outside * np.sqrt(self.prior_variance[target])])

    def mean_variance(self, x: Floats) -> Floats:
        """(rows, targets): the variance of each row's prediction."""

        lines = [Linear(self.centre, root[:-1], root[-1]) for root in self.root]

        def of(rows: Floats) -> Floats:
            if self._complete:
                return self._from_roots(line.predict(rows) for line in lines)
            return self.variance(np.column_stack([rows - self.centre, np.ones(len(rows))]))

        blocks = runs(x.shape[0], max(120_000 // self.root.shape[1], 2000)) or [slice(0, 0)]
        return np.concatenate([of(dense(x[rows])) for rows in blocks])

    def quantile(self, level: float) -> float:
        """The half-width of a two-sided interval at this level, in standard errors."""
        return float(scipy.special.stdtrit(self.degrees_of_freedom, (1 + checked_level(level)) / 2))

    def tests(
        self, estimate: Floats, variance: Floats, level: float, freedom: Floats | None = None
    ) -> dict[str, Floats]:
        """`freedom` gives each combination degrees of freedom of its own."""
        degrees = self.degrees_of_freedom if freedom is None else freedom
        std_error = np.sqrt(variance)
        with np.errstate(divide="ignore", invalid="ignore"):
            t = estimate / std_error
        reach = scipy.special.stdtrit(degrees, (1 + checked_level(level)) / 2) * std_error
        return {
            "estimate": estimate,
            "std_error": std_error,
            "t": t,
            "p_value": 2 * scipy.special.stdtr(degrees, -np.abs(t)),
            "low": estimate - reach,
            "high": estimate + reach,
        }


def coefficient_root(path: Path, shares: Floats | float = 1.0) -> Floats:
    """The matrix, (columns + 1, rank + 1), that maps independent coordinates to the coefficients.

    The last coordinate is that of the target's mean.
    """
    width, directions = path.training.width, path.directions * shares
    root = np.zeros((width + 1, directions.shape[1] + 1))
    root[:width, :-1] = directions
    root[width, :-1] = -path.training.offset[:width] @ directions
    root[width, -1] = np.sqrt(path.intercept_leverage)
    return root


def checked_level(level: float) -> float:
    if not (isinstance(level, Real) and 0 < level < 1):
        raise FoldwiseError(f"The level of an interval lies between 0 and 1, as in 0.9, but it is {level!r}.")
    return level

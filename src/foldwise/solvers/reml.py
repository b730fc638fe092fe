"""A penalty for each band of columns, chosen by restricted maximum likelihood (REML) from the moments of the rows.

Band j has r_j weights from N(0, s^2 / lambda_j), and the M other weights are free. With A = X'WX, the penalties on the
diagonal of L, V = (A + L)^-1, the weights w = V X'Wy and their penalised sum of squares Q, REML minimises

    (n - M) log Q + log det(A + L) - sum_j r_j log lambda_j,    and then s^2 = Q / (n - M).

Newton's method finds that minimum in the logarithms of the penalties, at a cost of columns^3 a step. One more band may
be the indicators of very many labels. Its block of A is diagonal, so it is eliminated at a cost of labels * columns^2.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from foldwise.linalg.arrays import Floats, Integers

FREE = -1  # the band of a column that is not penalised
MOST_STEPS = 100
LONGEST_STEP = 4.0
LAST_STEP = 1e-5  # Newton's step leaves an error of about its square
LEAST_PENALTY = 1e-10  # of a band's mean sum of squares
VANISHING = 1e-3  # a band with fewer effective degrees of freedom than this, and falling, is left out altogether
PERFECT = 1e-12  # a smaller share of the target's sum of squares is rounding


@dataclass(frozen=True)
class Equations:
    """Weighted sums of products of a column of ones, the centred columns and, last, the centred target."""

    products: Floats  # (columns + 2, columns + 2)
    count: int
    band: Integers  # (columns + 1,): FREE, or a number from zero. The free columns must be independent
    by_label: Floats | None = None  # (columns + 2, labels): the same columns' weighted sums, for labels that have rows
    pooling: float = 0.0  # the precision of a Gaussian prior that draws the logarithms of the penalties together

    @cached_property
    def traces(self) -> Floats:
        """Each band's sum of squares. That of the labels is last."""
        traces: Floats = np.bincount(self.band + 1, self.products.diagonal()[:-1])[1:].astype(float)
        return traces if self.by_label is None else np.append(traces, self.products[0, 0])

    @cached_property
    def sizes(self) -> Integers:
        sizes = np.bincount(self.band + 1)[1:]
        return sizes if self.by_label is None else np.append(sizes, self.by_label.shape[1])

    @cached_property
    def freedom(self) -> int:
        return max(self.count - int(np.count_nonzero(self.band == FREE)), 1)


class Penalised:
    """The fit at given penalties, with the criterion and its derivatives. An infinite penalty leaves its band out."""

    def __init__(self, equations: Equations, logs: Floats) -> None:
        self.equations, self.logs, self.penalties = equations, logs, np.exp(logs)
        on_columns = np.append(self.penalties, 0.0)[equations.band]
        self.kept = kept = np.flatnonzero(np.isfinite(on_columns))
        self.on_columns, places = on_columns[kept], np.append(kept, -1)
        products = equations.products.take(places, 0).take(places, 1)
        finite, total = np.isfinite(logs), products[-1, -1]
        self.cost = -float(equations.sizes[finite] @ logs[finite])
        self._apart = logs[finite] - logs[finite].sum() / max(int(finite.sum()), 1)
        self.cost += equations.pooling * self._apart @ self._apart
        self._by_label = None
        if equations.by_label is not None and finite[-1]:
            self._by_label, self._inverse = equations.by_label[places], 1 / (equations.by_label[0] + self.penalties[-1])
            products -= (scaled := self._by_label * np.sqrt(self._inverse)) @ scaled.T
            self.cost -= np.log(self._inverse).sum()
        matrix = products[:-1, :-1] + np.diag(self.on_columns)
        self._upper, failed = scipy.linalg.lapack.dpotrf(matrix.T, overwrite_a=True)
        self.weights: Floats = scipy.linalg.lapack.dpotrs(self._upper, products[:-1, -1])[0]
        self.penalised_error = max(products[-1, -1] - self.weights @ products[:-1, -1], PERFECT * total, 1e-300)
        if failed:
            self.cost = np.inf
        else:
            self.cost += equations.freedom * np.log(self.penalised_error) + 2 * np.log(self._upper.diagonal()).sum()

    @property
    def noise_variance(self) -> float:
        return float(self.penalised_error / self.equations.freedom)

    @cached_property
    def root(self) -> Floats:
        """V is its product with its own transpose."""
        return np.asarray(scipy.linalg.lapack.dtrtri(self._upper)[0])

    @cached_property
    def _covariance(self) -> Floats:
        return self.root @ self.root.T

    @cached_property
    def effects(self) -> Floats:
        """The effects of the eliminated labels."""
        if self._by_label is None:
            return np.zeros(0 if self.equations.by_label is None else self.equations.by_label.shape[1])
        return np.asarray((self._by_label[-1] - self.weights @ self._by_label[:-1]) * self._inverse)

    @property
    def effect_variances(self) -> Floats:
        """Their part of the diagonal of V."""
        if self._by_label is None:
            return np.zeros(len(self.effects))
        return np.asarray(self._inverse + np.square(self.root.T @ (self._by_label[:-1] * self._inverse)).sum(axis=0))

    @property
    def column_freedom(self) -> Floats:
        """The effective degrees of freedom of each column that was kept."""
        return np.asarray(1 - self.on_columns * self._covariance.diagonal())

    @property
    def label_freedom(self) -> float:
        return 0.0 if self._by_label is None else float((1 - self.penalties[-1] * self.effect_variances).sum())

    @property
    def squared_error(self) -> float:
        labels = 0.0 if self._by_label is None else self.penalties[-1] * self.effects @ self.effects
        return float(max(self.penalised_error - self.on_columns @ np.square(self.weights) - labels, 0))

    def combined_freedom(self, amounts: Floats, bands: Sequence[int], residual: float) -> Floats:
        """Satterthwaite's degrees of freedom for combinations of the weights that were kept, (combinations, kept).

        The variance of each of these bands accounts for a share of a combination's variance. That is known as well as a
        chi-square with tr(F^2) degrees of freedom is, where F is the band's block of I - VL. The noise has `residual`.
        """
        along = amounts @ self._covariance
        variance = np.maximum((along * amounts).sum(axis=1), 1e-300)
        rest, doubt = np.ones(len(amounts)), np.zeros(len(amounts))
        for band in bands:
            if len(own := np.flatnonzero(self.equations.band[self.kept] == band)):
                share = self.penalties[band] * np.square(along[:, own]).sum(axis=1) / variance
                block = np.eye(len(own)) - self.penalties[band] * self._covariance[np.ix_(own, own)]
                rest, doubt = rest - share, doubt + np.square(share) / max(np.square(block).sum(), 1e-20)
        return np.clip(1 / (doubt + np.square(rest) / residual), 1, residual)

    def derivatives(self) -> tuple[Floats, Floats, Floats]:
        """For the bands that are kept: the gradient, the Hessian, and their effective degrees of freedom."""
        equations, covariance, weights = self.equations, self._covariance, self.weights
        bands = np.flatnonzero(np.isfinite(self.logs))
        member = (equations.band[self.kept] == bands[:, None]) * self.on_columns
        spread, pulled = member @ covariance.diagonal(), member * weights
        sizes, squares = pulled @ weights, member @ np.square(covariance) @ member.T
        own = 0.0
        if self._by_label is not None:
            penalty, inverse, effects = self.penalties[-1], self._inverse, self.effects
            cross = self._by_label[:-1] * inverse
            second = covariance @ (cross @ cross.T)
            spread[-1], sizes[-1] = penalty * (inverse.sum() + np.trace(second)), penalty * effects @ effects
            squares[-1] = squares[:, -1] = penalty * member @ (second * covariance).sum(axis=1)
            third = ((cross * inverse) @ cross.T * covariance).sum()
            squares[-1, -1] = penalty**2 * (inverse @ inverse + 2 * third + (second * second.T).sum())
            pulled[-1], own = -penalty * cross @ effects, penalty**2 * inverse @ np.square(effects)
        forms = pulled @ covariance @ pulled.T
        forms[-1, -1] += own
        scale = equations.freedom / self.penalised_error
        hessian = -scale * (2 * forms + np.outer(sizes, sizes / self.penalised_error)) - squares
        freedom = equations.sizes[bands] - spread
        hessian += np.diag(scale * sizes + spread + 2 * equations.pooling) - 2 * equations.pooling / len(bands)
        return scale * sizes - freedom + 2 * equations.pooling * self._apart, hessian, freedom


def reml(equations: Equations, start: Floats | None = None, tolerance: float = 1e-7) -> tuple[Penalised, bool]:
    """The best fit, and whether the search converged. `tolerance` is on the gradient in degrees of freedom."""
    with np.errstate(divide="ignore"):
        mean_trace = equations.traces / np.maximum(equations.sizes, 1)
        typical = np.where(equations.traces > 0, np.log(mean_trace), np.inf)
    least = typical + np.log(LEAST_PENALTY)
    fit = Penalised(equations, typical - np.log(30) if start is None else np.maximum(start, least))
    for _ in range(MOST_STEPS):
        if not len(bands := np.flatnonzero(np.isfinite(fit.logs))):
            return fit, True
        gradient, hessian, freedom = fit.derivatives()
        moving = (np.abs(gradient) > tolerance * np.minimum(freedom + equations.pooling, 1)) & ~(
            (fit.logs <= least)[bands] & (gradient > 0)
        )
        if not moving.any():
            return fit, True
        free = np.flatnonzero((fit.logs > least)[bands] | (gradient < 0))
        values, vectors = np.linalg.eigh(hessian[free][:, free])
        step = np.zeros(len(fit.logs))
        step[bands[free]] = vectors @ (vectors.T @ -gradient[free] / np.maximum(np.abs(values), 1e-9))
        step *= LONGEST_STEP / max(np.abs(step).max(), LONGEST_STEP)
        if values[0] > 0 and np.abs(step).max() < LAST_STEP:
            # Its gain may be below the criterion's rounding, so comparing the two would leave the choice to chance.
            last = Penalised(equations, np.maximum(fit.logs + step, least))
            return last if np.isfinite(last.cost) else fit, True
        # As a band fades, the criterion levels off exponentially, and each of Newton's steps would be just one.
        fading = (gradient < 0) & (freedom < 0.3) & (hessian.diagonal() < -1.1 * gradient) & (not equations.pooling)
        bold = step.copy()
        bold[bands[fading]] = np.where(freedom[fading] < VANISHING, np.inf, LONGEST_STEP)
        for tried in (*[bold] * bool(fading.any()), *(step / 3**k for k in range(8))):
            if (other := Penalised(equations, np.maximum(fit.logs + tried, least))).cost < fit.cost:
                fit = other
                break
        else:
            return fit, True  # no step gains more than rounding
    return fit, False

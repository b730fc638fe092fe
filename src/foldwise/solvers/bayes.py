"""Bayesian linear regression: Gaussian noise of variance s^2, weights from N(0, t^2), a flat intercept.

The posterior mean is ridge at alpha = s^2 / t^2. With Q the penalised sum of squares of that fit, and m the
number of rows, less one if there is an intercept,

    -2 log evidence = m log(2 pi s^2) + Q / s^2 + sum(log(1 + eigenvalue / alpha)) [+ log(rows)].

Once the spectrum is known, the evidence is a function of alpha alone. Its global maximum can therefore be found,
at a cost that does not grow with the number of rows.
"""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import EPSILON, Floats
from foldwise.linalg.moments import Factors, Imprecise, Moments, Products
from foldwise.solvers.folded import FoldedRows
from foldwise.solvers.path import Path, Specification, ridge_path
from foldwise.solvers.penalties import Penalties
from foldwise.solvers.ridge import PrimalRidge, RidgeProblem
from foldwise.solvers.uncertainty import Span, Uncertainty, coefficient_root


@dataclass(frozen=True)
class Posterior:
    noise_variance: float
    prior_variance: float
    log_evidence: float

    @property
    def alpha(self) -> float:
        return self.noise_variance / self.prior_variance

    def uncertainty(self, path: Path) -> Uncertainty:
        noise = np.array([self.noise_variance])
        root = coefficient_root(path, np.sqrt(path.shrinkage(np.array([self.alpha]))))
        centre, prior = path.training.origin[: path.training.width], np.array([self.prior_variance])
        return Uncertainty(centre, root[None], np.sqrt(noise), noise, np.inf, Span.of(path), prior)


class BayesianSolver(PrimalRidge):
    """Ridge at the penalty that each training set's own evidence chooses. A variance that is given stays fixed."""

    def __init__(
        self, data: FoldedRows, specification: Specification, noise_variance: float | None, prior_variance: float | None
    ) -> None:
        for name, value in (("noise", noise_variance), ("prior", prior_variance)):
            if value is not None and not (isinstance(value, Real) and 0 < value < np.inf):
                raise FoldwiseError(f"The {name} variance must be positive and finite, but it is {value!r}.")
        # This penalty is a placeholder for the one that the evidence will choose. It is zero because a path
        # is accurate only from its smallest penalty upwards.
        super().__init__(data, RidgeProblem(specification, Penalties(np.zeros(1))))
        self.variances = noise_variance, prior_variance

    def posterior(self, path: Path | None = None) -> Posterior:
        """The posterior for the rows of this path, or for all the rows if no path is given."""
        return posterior(path, *self.variances) if path else self.precisely(lambda: self.posterior(self.path))

    def _along(self, moments: Moments, alphas: Floats) -> tuple[Path, Floats]:
        path = ridge_path(moments, self.specification)
        return path, self._penalties_along(path)

    def _penalties_along(self, path: Path) -> Floats:
        return np.array([self.posterior(path).alpha])


def posterior(path: Path, noise_variance: float | None, prior_variance: float | None) -> Posterior:
    """The posterior, given a path of one target that holds from alpha = 0. A variance of None is chosen by evidence."""
    training, softness, squares = path.training, path.softness, path.projection[:, 0] ** 2
    # Weights count as repeats of a row, unless they add up to less than the number of rows.
    freedom = max(max(training.weight, training.count) - path.intercept, 1)
    total = float(training.target_spread()[0])
    unexplained = float(total - squares.sum())
    if isinstance(training, Products) and unexplained < 1e-6 * total:
        raise Imprecise
    if isinstance(training, Factors):
        unexplained = training.rest[0] + np.square(training.y - training.x @ path.weights(0.0)).sum()
    unexplained = max(unexplained, total * EPSILON**2, 1e-100)

    def at(logs: Floats) -> tuple[Floats, Floats, Floats]:
        """At each log(alpha): the noise variance, -2 log evidence, and its slope in log(alpha)."""
        alphas = np.exp(logs)
        kept = path.shrinkage(alphas)
        lost = alphas[:, None] * softness * kept
        penalised = unexplained + lost @ squares
        if noise_variance is not None:
            noise = np.full_like(alphas, noise_variance)
        else:
            noise = penalised / freedom if prior_variance is None else alphas * prior_variance
        cost = freedom * np.log(2 * np.pi * noise) + penalised / noise - np.log(lost).sum(axis=1)
        slope = (lost * kept) @ squares / noise - kept.sum(axis=1)
        return noise, cost, slope if noise_variance is not None else slope + freedom - penalised / noise

    if noise_variance is not None and prior_variance is not None:
        logs = np.log([noise_variance / prior_variance])
    else:
        anchors = list(-np.log(softness)) or [0.0]
        if prior_variance is not None:
            anchors += [np.log(value / freedom / prior_variance) for value in (unexplained, total + unexplained)]
        # If the rows can be fitted exactly, the evidence levels off at small alpha, so the spectrum sets the range.
        reach = 0 if len(softness) >= freedom else float(np.log(unexplained / (total + unexplained)))
        if noise_variance is not None:
            reach = min(np.log(noise_variance / (total + noise_variance)), 0)
        logs = np.arange(min(anchors) + reach - np.log(freedom) - 15, max(anchors) + 25, 0.25)
        best = int(at(logs)[1].argmin())
        low, high = logs[max(best - 1, 0)], logs[min(best + 1, len(logs) - 1)]
        for _ in range(4):
            logs = np.linspace(low, high, 33)
            slope = at(logs)[2]
            best = int(np.clip(np.count_nonzero(slope < 0), 1, 32))
            low, high = logs[best - 1 : best + 1]
        before, after = slope[best - 1 : best + 1]
        logs = np.array([low + (high - low) * (before / (before - after) if before < 0 < after else 0)])
    noise, cost, _ = at(logs)
    log_evidence = -(cost[0] + path.intercept * np.log(training.weight)) / 2
    return Posterior(float(noise[0]), prior_variance or float(noise[0] / np.exp(logs[0])), float(log_evidence))

"""Kernel ridge as a Gaussian process: the posterior variance of the function at new rows.

With k the centred kernel between a new row and the training rows, it is (k(x, x) - k' G k) / alpha, plus that of the
level, in units of the noise variance. One penalty costs a Cholesky factor, and several an eigendecomposition.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from foldwise.linalg.arrays import Floats, row_squares
from foldwise.linalg.threads import for_scipy
from foldwise.solvers.bayes import Posterior
from foldwise.solvers.choice import ONE_FIT, WIDTH_SEARCH
from foldwise.solvers.dual import Dual, times_vector
from foldwise.solvers.expansion import ScaledKernel
from foldwise.solvers.path import Path


class ExactProcess:
    """The kernel matrix is factorised on first use, since a fit does not keep it."""

    def __init__(self, kernel: ScaledKernel, points: Floats, weight: Floats, intercept: bool, alphas: Floats) -> None:
        self.kernel, self.points, self.weight, self.intercept = kernel, points, weight, intercept
        self.alphas, self.places = np.unique(alphas, return_inverse=True)

    @cached_property
    def _factorised(self) -> tuple[Floats, Floats, Floats, Floats | None]:
        """Each row's share in a mean, the kernel's means, and a Cholesky factor or else eigenvectors and values."""
        count = len(self.points)
        (ONE_FIT if len(self.alphas) == 1 else WIDTH_SEARCH).require_memory(count)
        matrix = self.kernel.kernel(self.points, self.points)
        problem = Dual.of(matrix, np.zeros((count, 1)), self.weight, self.intercept)
        if len(self.alphas) == 1 and problem.suits_cholesky(self.alphas[0]):
            return problem.share, problem.kernel_means, problem.cholesky(self.alphas[0], np.float64), None
        path = problem.path()
        return problem.share, problem.kernel_means, path.vectors, path.values

    def variance(self, x: Floats) -> Floats:
        """(rows, targets)."""
        share, kernel_means, factor, values = self._factorised
        cross = self.kernel(x, self.points)
        means = times_vector(cross, share)
        shift = means - share @ kernel_means
        cross -= kernel_means
        cross -= shift[:, None]
        cross *= np.sqrt(self.weight)
        if values is None:
            with for_scipy(len(cross) * factor.size):
                along = linalg.solve_triangular(factor, cross.T, lower=True, overwrite_b=True, check_finite=False)
            known = row_squares(along.T)[:, None] / self.alphas
        else:
            known = np.square(cross @ factor) @ (1 / (values[:, None] + self.alphas))
        unknown = np.maximum((self.kernel.diagonal(x) - means - shift)[:, None] - known, 0) / self.alphas
        return np.asarray(unknown[:, self.places] + self.intercept / self.weight.sum())


@dataclass(frozen=True)
class FeatureProcess:
    """Bayesian ridge on the features, plus the prior variance of whatever part of the kernel they miss."""

    kernel: ScaledKernel
    features: Callable[[Floats], Floats]
    path: Path
    alphas: Floats

    def variance(self, x: Floats) -> Floats:
        """(rows, targets)."""
        z = self.features(x)
        missed = np.maximum(self.kernel.diagonal(x) - row_squares(z), 0)
        posteriors = (Posterior(1.0, 1 / alpha, np.nan).uncertainty(self.path) for alpha in self.alphas)
        return np.hstack([one.mean_variance(z) for one in posteriors]) + missed[:, None] / self.alphas

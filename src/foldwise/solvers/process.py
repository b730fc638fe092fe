"""Kernel ridge as a Gaussian process: the posterior variance of the function at new rows.

With k the centred kernel between a new row and the training rows, it is (k(x, x) - k' G k) / alpha, plus that of the
level, in units of the noise variance. One penalty costs a Cholesky factor, and several an eigendecomposition.
"""

import numpy as np
from scipy import linalg

from foldwise.linalg.arrays import Floats, row_squares
from foldwise.linalg.threads import for_scipy
from foldwise.solvers.dual import Dual, times_vector


class Process:
    def __init__(self, problem: Dual, alphas: Floats) -> None:
        self.root, self.share, self.kernel_means = problem.root, problem.share, problem.kernel_means
        self.alphas, self.places = np.unique(alphas, return_inverse=True)
        self.values: Floats | None = None
        if len(self.alphas) == 1 and problem.suits_cholesky(self.alphas[0]):
            self.factor = problem.cholesky(self.alphas[0], np.float64)
        else:
            path = problem.path()
            self.factor, self.values = path.vectors, path.values

    def variance(self, cross: Floats, own: Floats) -> Floats:
        """(rows, alphas). `cross`, which is used up, is the rows' kernel with the training rows, and `own` theirs."""
        means = times_vector(cross, self.share)
        shift = means - self.share @ self.kernel_means
        cross -= self.kernel_means
        cross -= shift[:, None]
        cross *= self.root
        if self.values is None:
            with for_scipy(len(cross) * self.factor.size):
                along = linalg.solve_triangular(self.factor, cross.T, lower=True, overwrite_b=True, check_finite=False)
            known = row_squares(along.T)[:, None] / self.alphas
        else:
            known = np.square(cross @ self.factor) @ (1 / (self.values[:, None] + self.alphas))
        unknown = np.maximum((own - means - shift)[:, None] - known, 0) / self.alphas
        return np.asarray(unknown[:, self.places] + self.share.any() / (self.root @ self.root))

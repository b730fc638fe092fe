"""Bayesian ridge regression."""

from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from foldwise.estimators.base import LinearRegressor
from foldwise.linalg.arrays import Floats
from foldwise.solvers.bayes import BayesianSolver
from foldwise.solvers.folded import FoldedRows
from foldwise.solvers.path import Specification


class BayesianRidge(LinearRegressor):
    """Gaussian noise, a Gaussian prior on the weights and a flat prior on the intercept.

    Parameters
    ----------
    noise_var, prior_var : the variances of the noise and of each weight. None is chosen by evidence.
    fit_intercept : whether to fit an intercept.

    Attributes
    ----------
    coef_, intercept_ : the posterior mean, which is ridge at noise_var_ / prior_var_.
    sigma_ : the posterior covariance of the weights.
    noise_var_, prior_var_ : the variances used. `alpha_` and `lambda_` are their reciprocals.
    log_evidence_ : the log marginal likelihood.
    """

    def __init__(
        self, *, noise_var: float | None = None, prior_var: float | None = None, fit_intercept: bool = True
    ) -> None:
        self.noise_var = noise_var
        self.prior_var = prior_var
        self.fit_intercept = fit_intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        data = FoldedRows.whole(self._training(X, y, sample_weight).rows)
        solver = BayesianSolver(data, Specification(self.fit_intercept), self.noise_var, self.prior_var)
        found = solver.posterior()
        solution = solver.solve(found.alpha)
        self._keep(solution.model, solution.intercept)
        self._uncertainty = found.uncertainty(solver.path)
        self.noise_var_, self.prior_var_ = found.noise_variance, found.prior_variance
        self.alpha_, self.lambda_ = 1 / found.noise_variance, 1 / found.prior_variance
        self.log_evidence_ = found.log_evidence
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The predictive mean and, if asked, the standard deviation of a new row about it."""
        mean = super().predict(X)
        if not return_std:
            return mean
        return mean, np.sqrt(self._uncertainty.mean_variance(self._features(X))[:, 0] + self.noise_var_)

    @property
    def sigma_(self) -> Floats:
        spread = self._spread()[1:]
        return spread @ spread.T

    def sample(self, count: int = 1, random_state: Any = None) -> Floats:
        """Draws from the posterior, (count, 1 + columns): the intercept, then the weights."""
        spread = self._spread()
        noise = check_random_state(random_state).standard_normal((count, spread.shape[1]))
        return np.asarray(np.append(self.intercept_, self.coef_) + noise @ spread.T)

    def _spread(self) -> Floats:
        check_is_fitted(self)
        return self._uncertainty.spread()

"""Quantile regression, which at the median is least absolute deviations."""

from typing import Any, Self

import numpy as np
from sklearn.utils import assert_all_finite

from foldwise.estimators.base import LinearRegressor
from foldwise.solvers.penalties import Penalties
from foldwise.solvers.quantile.fit import fit_quantile
from foldwise.solvers.quantile.inference import laplace_likelihood, quantile_inference, quantile_uncertainty
from foldwise.solvers.quantile.solver import fit_penalised_quantile


class QuantileRegressor(LinearRegressor):
    """Minimises the mean pinball loss plus alpha |w|_1, exactly.

    Parameters
    ----------
    quantile : between 0 and 1.
    alpha : the L1 penalty. Unlike scikit-learn's, it is zero by default.
    fit_intercept : whether to fit an intercept, which is never penalised.
    std_errors : whether to estimate standard errors, which doubles the time.

    Attributes
    ----------
    Without a penalty:
    std_errors_, intercept_std_error_ : from a sandwich estimate that allows for uneven noise.
    scale_, log_likelihood_ : of the (asymmetric) Laplace distribution of the noise.
    """

    _takes_sparse, _keeps_sparse = True, False

    def __init__(
        self,
        *,
        quantile: float = 0.5,
        alpha: float = 0.0,
        fit_intercept: bool = True,
        std_errors: bool = False,
    ) -> None:
        self.quantile = quantile
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.std_errors = std_errors

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        rows = self._training(X, y, sample_weight).rows
        assert_all_finite(rows.block.x, input_name="X")
        for name in ("std_errors_", "intercept_std_error_", "scale_", "log_likelihood_"):
            self.__dict__.pop(name, None)
        if alpha := Penalties.for_targets(self.alpha, 1)[0]:
            self._keep(fit_penalised_quantile(rows.block, self.quantile, alpha, self.fit_intercept))
            return self
        found = fit_quantile(rows, self.quantile, intercept=self.fit_intercept)
        self._keep(found.model)
        self.scale_, self.log_likelihood_ = laplace_likelihood(rows, found, self.quantile)
        if self.std_errors:
            inference = quantile_inference(rows, found, self.quantile, intercept=self.fit_intercept)
            uncertainty = quantile_uncertainty(rows, found, inference, self.fit_intercept)
            errors = np.sqrt(uncertainty.reported()[:, 0])
            self.intercept_std_error_, self.std_errors_ = errors[0], errors[1:]
        return self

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
    """Quantile regression, solved exactly. At the median it is least absolute deviations.

    The coefficients `w` and the intercept `b` minimise the mean pinball loss plus an L1 penalty. With `s` the sample
    weights and `r = y - X @ w - b`::

        sum(s * max(quantile * r, (quantile - 1) * r)) / sum(s) + alpha * sum(abs(w))

    Parameters
    ----------
    quantile : float, default=0.5
        The quantile of the target to predict, strictly between 0 and 1.
    alpha : float, default=0.0
        The L1 penalty, zero or more. The default differs from scikit-learn's, which is 1.
    fit_intercept : bool, default=True
        Whether to fit the intercept `b`, which is never penalised. If False, `b` is zero.
    std_errors : bool, default=False
        Whether to estimate standard errors, which about doubles the time. It has no effect unless `alpha` is zero.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients `w`.
    intercept_ : float
        The intercept `b`.
    std_errors_ : ndarray of shape (n_features,)
        The standard errors of the coefficients, from Powell's sandwich estimate, which allows for uneven noise. They
        are set only if `std_errors` is True and `alpha` is zero.
    intercept_std_error_ : float
        The standard error of the intercept, which is set in the same case.
    scale_ : float
        Twice the mean pinball loss. At the median, this is the mean absolute residual, which estimates the scale of
        Laplace noise. It is set only if `alpha` is zero.
    log_likelihood_ : float
        The log-likelihood under asymmetric Laplace noise. It is set only if `alpha` is zero.
    n_features_in_ : int
        The number of columns of the training rows.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those columns. It is set only if X was a data frame whose column names are all strings.

    Examples
    --------
    >>> from foldwise import QuantileRegressor
    >>> X, y = [[1], [2], [3], [4], [5]], [3, 5, 70, 9, 11]
    >>> model = QuantileRegressor().fit(X, y)  # the outlier, 70, does not move the line
    >>> print(model.coef_.round(2), model.intercept_.round(2))
    [2.] 1.0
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
        """Find the coefficients that minimise the loss.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The training rows. Missing and infinite values are refused. Sparse rows are made dense.
        y : array-like of shape (n_rows,)
            The target.
        sample_weight : float or array-like of shape (n_rows,), default=None
            The weight of each row, zero or more. None weights every row by one. A row of weight zero is left out.

        Returns
        -------
        self : QuantileRegressor
            The fitted estimator.

        Examples
        --------
        >>> import numpy as np
        >>> from foldwise import QuantileRegressor
        >>> random = np.random.default_rng(0)
        >>> X, y = random.normal(size=(1000, 2)), random.normal(size=1000)
        >>> model = QuantileRegressor(quantile=0.9).fit(X, y)
        >>> print(np.mean(y < model.predict(X)).round(1))
        0.9
        """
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

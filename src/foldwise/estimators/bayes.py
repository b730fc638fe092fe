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
    """Bayesian linear regression, with Gaussian noise and a Gaussian prior on the coefficients.

    The intercept `b` has a flat prior, and the rest of the model is::

        y = X @ w + b + noise,    noise ~ N(0, noise_var),    each w_j ~ N(0, prior_var)

    The posterior mean equals ridge regression at `alpha = noise_var / prior_var`. A variance that is not given is
    chosen to maximise the evidence, which is the marginal likelihood of y.

    Parameters
    ----------
    noise_var : float, default=None
        The variance of the noise in a row of weight one. It must be positive. None chooses it by evidence.
    prior_var : float, default=None
        The prior variance of each coefficient. It must be positive. None chooses it by evidence.
    fit_intercept : bool, default=True
        Whether to fit the intercept `b`. If False, `b` is zero.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The posterior mean of the coefficients `w`.
    intercept_ : float
        The posterior mean of the intercept `b`.
    noise_var_, prior_var_ : float
        The two variances, as given or as chosen.
    alpha_, lambda_ : float
        The precisions `1 / noise_var_` and `1 / prior_var_`, under scikit-learn's names. `alpha_` is not the ridge
        penalty, which is `lambda_ / alpha_`.
    log_evidence_ : float
        The logarithm of the marginal likelihood at those variances.
    n_features_in_ : int
        The number of columns of the training rows.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those columns. It is set only if X was a data frame whose column names are all strings.

    Examples
    --------
    >>> from foldwise import BayesianRidge
    >>> X, y = [[1], [2], [3], [4], [5]], [3.1, 4.9, 7.2, 8.8, 11.0]
    >>> model = BayesianRidge().fit(X, y)
    >>> print(model.coef_.round(2), round(model.noise_var_, 3), round(model.prior_var_, 2))
    [1.97] 0.03 3.88
    """

    def __init__(
        self, *, noise_var: float | None = None, prior_var: float | None = None, fit_intercept: bool = True
    ) -> None:
        self.noise_var = noise_var
        self.prior_var = prior_var
        self.fit_intercept = fit_intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Choose any variance that was not given, and compute the posterior.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The training rows. Missing and infinite values are refused.
        y : array-like of shape (n_rows,)
            The target.
        sample_weight : float or array-like of shape (n_rows,), default=None
            The weight of each row, zero or more. None weights every row by one. A row of weight zero is left out.
            A weight counts as that many repeats of the row. If the weights add up to less than the number of rows,
            the number of rows is used as the sample size.

        Returns
        -------
        self : BayesianRidge
            The fitted estimator.

        Examples
        --------
        >>> from foldwise import BayesianRidge
        >>> X, y = [[1], [2], [3], [4], [5]], [3.1, 4.9, 7.2, 8.8, 11.0]
        >>> BayesianRidge(noise_var=1.0, prior_var=0.1).fit(X, y).coef_.round(3)
        array([0.985])
        """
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
        """Predict the target for new rows, with its standard deviation if asked.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows to predict.
        return_std : bool, default=False
            Whether to return the standard deviations too.

        Returns
        -------
        mean : ndarray of shape (n_rows,)
            The mean of the predictive distribution.
        std : ndarray of shape (n_rows,)
            The standard deviation of a new row's target, returned only if `return_std` is True. It includes the noise
            and the uncertainty of both the coefficients and the intercept.

        Examples
        --------
        >>> from foldwise import BayesianRidge
        >>> X, y = [[1], [2], [3], [4], [5]], [3.1, 4.9, 7.2, 8.8, 11.0]
        >>> mean, std = BayesianRidge().fit(X, y).predict([[3], [30]], return_std=True)
        >>> print(mean.round(1), std.round(2))
        [ 7.  60.1] [0.19 1.5 ]
        """
        mean = super().predict(X)
        if not return_std:
            return mean
        return mean, np.sqrt(self._uncertainty.mean_variance(self._features(X))[:, 0] + self.noise_var_)

    @property
    def sigma_(self) -> Floats:
        """The posterior covariance matrix of the coefficients.

        Returns
        -------
        covariance : ndarray of shape (n_features, n_features)
            It does not include the intercept.

        Examples
        --------
        >>> from foldwise import BayesianRidge
        >>> X, y = [[1], [2], [3], [4], [5]], [3.1, 4.9, 7.2, 8.8, 11.0]
        >>> BayesianRidge(noise_var=1.0, prior_var=0.1).fit(X, y).sigma_.round(3)
        array([[0.05]])
        """
        spread = self._spread()[1:]
        return np.asarray(spread @ spread.T)

    def sample(self, count: int = 1, random_state: Any = None) -> Floats:
        """Draw the intercept and the coefficients from their joint posterior.

        Parameters
        ----------
        count : int, default=1
            The number of draws.
        random_state : int or numpy.random.RandomState, default=None
            The seed or generator. None uses NumPy's global generator.

        Returns
        -------
        draws : ndarray of shape (count, 1 + n_features)
            Each row holds the intercept and then the coefficients. The intercept is zero if none is fitted.

        Examples
        --------
        >>> from foldwise import BayesianRidge
        >>> X, y = [[1], [2], [3], [4], [5]], [3.1, 4.9, 7.2, 8.8, 11.0]
        >>> draws = BayesianRidge().fit(X, y).sample(10_000, random_state=0)
        >>> print(draws.shape, draws.mean(axis=0).round(1))
        (10000, 2) [1.1 2. ]
        """
        spread = self._spread()
        noise = check_random_state(random_state).standard_normal((count, spread.shape[1]))
        return np.asarray(np.append(self.intercept_, self.coef_) + noise @ spread.T)

    def _spread(self) -> Floats:
        check_is_fitted(self)
        return self._uncertainty.spread()

"""Least squares by gradient descent."""

import warnings
from typing import Any, Self

from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from foldwise.errors import FoldwiseError
from foldwise.estimators.base import LinearRegressor
from foldwise.solvers.descent import Schedule, descend


class GradientDescentRegressor(LinearRegressor):
    """Least squares by gradient descent, with the loss recorded after every pass over the rows.

    The intercept is treated as the coefficient of a column of ones. Starting from zero, the fit repeats::

        w <- w + 2 * step * X'(y - X @ w)

    This converges only if `step` is below one over the largest eigenvalue of `X'X`. `LinearRegression` solves the same
    problem directly, so use this class when the descent itself is of interest.

    Parameters
    ----------
    step : float, default=None
        The step size. None chooses a safe one, and with mini-batches shrinks it whenever a pass fails to lower the
        loss. A step that would diverge raises an error that names the largest safe step.
    scale : bool, default=None
        Whether to standardise the columns for the descent. None does so unless `step` is given. With an intercept,
        this also centres y, so the descent starts from its mean. The coefficients are reported in the original units.
    fit_intercept : bool, default=True
        Whether to fit the intercept `b`. If False, `b` is zero.
    batch_size : int, default=None
        The most rows in a mini-batch. The rows are shuffled for each pass. None uses all the rows in every step.
    max_iter : int, default=100000
        The most passes over the rows. Reaching it without converging gives a `ConvergenceWarning`.
    tol : float, default=1e-10
        The descent stops when the gradient has shrunk to this share of its first length. With mini-batches and an
        automatic step, it also stops when the step has shrunk by a factor of 10,000.
    random_state : int, numpy.random.RandomState or None, default=0
        The seed or generator that shuffles the mini-batches.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The coefficients `w`.
    intercept_ : float
        The intercept `b`.
    loss_history_ : ndarray of shape (n_iter_ + 1,)
        The weighted mean squared error at the start and after each pass.
    step_ : float
        The step size at the start.
    n_iter_ : int
        The number of passes that were made.
    n_features_in_ : int
        The number of columns of the training rows.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those columns. It is set only if X was a data frame whose column names are all strings.

    Examples
    --------
    >>> from foldwise import GradientDescentRegressor
    >>> X, y = [[1], [2], [3], [4], [5]], [3.1, 4.9, 7.2, 8.8, 11.0]
    >>> model = GradientDescentRegressor(step=0.01).fit(X, y)
    >>> print(model.coef_.round(2), model.intercept_.round(2))
    [1.97] 1.09
    >>> model.loss_history_[:3].round(2)
    array([56.78,  1.96,  0.13])
    """

    def __init__(
        self,
        step: float | None = None,
        *,
        scale: bool | None = None,
        fit_intercept: bool = True,
        batch_size: int | None = None,
        max_iter: int = 100_000,
        tol: float = 1e-10,
        random_state: Any = 0,
    ) -> None:
        self.step = step
        self.scale = scale
        self.fit_intercept = fit_intercept
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Descend from zero until the gradient is small enough or `max_iter` is reached.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The training rows. Missing and infinite values are refused.
        y : array-like of shape (n_rows,)
            The target.
        sample_weight : float or array-like of shape (n_rows,), default=None
            The weight of each row, zero or more. None weights every row by one. A row of weight zero is left out.

        Returns
        -------
        self : GradientDescentRegressor
            The fitted estimator.

        Examples
        --------
        >>> from foldwise import GradientDescentRegressor
        >>> X, y = [[1], [2], [3], [4], [5]], [3.1, 4.9, 7.2, 8.8, 11.0]
        >>> GradientDescentRegressor().fit(X, y).coef_.round(2)
        array([1.97])
        """
        for name in ("step", "batch_size", "max_iter"):
            if ((value := getattr(self, name)) is None and name == "max_iter") or (value is not None and not value > 0):
                raise FoldwiseError(f"{name} must be positive, but it is {value!r}.")
        rows = self._training(X, y, sample_weight).rows
        scale = self.step is None if self.scale is None else self.scale
        schedule = Schedule(self.step, scale, self.fit_intercept, self.batch_size, self.max_iter, self.tol)
        found = descend(rows, schedule, check_random_state(self.random_state))
        self._keep(found.model)
        self.loss_history_, self.step_, self.n_iter_ = found.losses, found.step, len(found.losses) - 1
        if not found.converged:
            message = f"Gradient descent has not converged after {self.max_iter} passes. Raise max_iter."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

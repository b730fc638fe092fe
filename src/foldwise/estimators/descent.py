"""Least squares by gradient descent."""

import warnings
from typing import Any, Self

from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from foldwise.errors import FoldwiseError
from foldwise.estimators.base import LinearRegressor
from foldwise.solvers.descent import Schedule, descend


class GradientDescentRegressor(LinearRegressor):
    """Repeats w <- w + 2 step X'(y - Xw), from zero.

    Parameters
    ----------
    step : None chooses a safe one. A step that diverges is an error that names the largest safe one.
    scale : whether to descend in standardised columns. None does so unless a step is given.
    batch_size : rows in each shuffled mini-batch, or None for all.
    max_iter : the most passes over the rows.
    tol : stop when the gradient has shrunk to this share of its first length.

    Attributes
    ----------
    loss_history_ : the mean squared error at the start and after each pass.
    step_, n_iter_ : the first step, and the number of passes.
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
        for name in ("step", "batch_size", "max_iter"):
            if (value := getattr(self, name)) is not None and not value > 0:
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

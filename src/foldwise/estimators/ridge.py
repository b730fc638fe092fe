"""Ridge regression at a given penalty."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.estimators.base import LinearRegressor
from foldwise.estimators.placement import on_host, on_its_device, same_place
from foldwise.linalg.arrays import Floats, Mask
from foldwise.linalg.moments import Factors, Moments
from foldwise.solvers.choice import solve_ridge
from foldwise.solvers.folded import FoldedRows
from foldwise.solvers.path import Specification, path_for
from foldwise.solvers.penalties import Penalties
from foldwise.solvers.refinement import Solution, solve
from foldwise.tables.blocks import ArrayRows
from foldwise.tables.summaries import summarise


class MomentRegressor(LinearRegressor):
    """A regressor whose fit depends only on the moments of the rows, so that more rows can be added exactly."""

    _many_targets = True
    _takes_sparse = True
    _solution: Solution

    def _model_for(self, targets: int) -> tuple[Specification, Floats]:
        """The specification, which says what is penalised, and the penalties."""
        raise NotImplementedError

    def _fit_rows(self, rows: ArrayRows) -> None:
        self._keep_solution(solve_ridge(rows, *self._model_for(rows.block.y.shape[1])))

    def _add_rows(self, x: Any, y: Any, sample_weight: Any) -> ArrayRows | None:
        """Merge rows into the summary, which is kept as accurate QR factors because earlier rows cannot be reread."""
        first = not hasattr(self, "coef_")
        if not first and sample_weight is not None and not np.any(on_host(sample_weight)):
            return None
        rows = self._training(x, y, sample_weight, reset=first).rows
        with FoldedRows.whole(rows).threads():
            moments: Moments = summarise(rows, Factors)
        if not first:
            if (earlier := self._solution.moments) is None:
                raise FoldwiseError("A fit this wide keeps no summary to add to. Use partial_fit for all the rows.")
            if len(moments.rest) != len(earlier.rest):
                raise FoldwiseError(f"y has {len(moments.rest)} targets, but earlier had {len(earlier.rest)}.")
            if not same_place(moments.x, earlier.x):
                raise FoldwiseError("X is of another array library or device than the earlier rows. Move it to theirs.")
            moments = Factors.like(earlier).merge(moments)
        specification, alphas = self._model_for(len(moments.rest))
        self._keep_solution(replace(solve(None, path_for(moments, specification, alphas), alphas), moments=moments))
        return rows

    def _keep_solution(self, solution: Solution) -> None:
        self._solution = solution
        self._keep(solution.model, solution.intercept)


class Ridge(MomentRegressor):
    """Ridge regression at a given penalty.

    The coefficients `w` and the intercept `b` minimise the following, with `s` the sample weights::

        sum(s * (y - X @ w - b)^2) + alpha * sum(w^2)

    The columns are penalised in their own units, so standardise them first if their scales differ. `RidgeCV` chooses
    the penalty by cross-validation.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default=1.0
        The penalty, or one penalty for each target. It is zero or more, and zero gives least squares.
    fit_intercept : bool, default=True
        Whether to fit the intercept `b`, which is never penalised. If False, `b` is zero.
    unpenalized : list of int or list of str, default=None
        The positions of the columns to leave out of the penalty, or their names if X is a data frame.
        It is not supported for sparse input with more than 2,000 columns.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficients `w`. They are one-dimensional if there is one target, even if y was a column.
    intercept_ : float or ndarray of shape (n_targets,)
        The intercept `b`. It is a float if y was one-dimensional.
    n_features_in_ : int
        The number of columns of the training rows.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those columns. It is set only if X was a data frame whose column names are all strings.

    Examples
    --------
    >>> from foldwise import Ridge
    >>> X, y = [[1], [2], [3], [4], [5]], [3.1, 4.9, 7.2, 8.8, 11.0]
    >>> model = Ridge(alpha=10.0).fit(X, y)
    >>> print(model.coef_.round(3), model.intercept_.round(3))
    [0.985] 4.045
    """

    _takes_devices = _squeezes = True

    def __init__(self, alpha: Any = 1.0, *, fit_intercept: bool = True, unpenalized: Any = None) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.unpenalized = unpenalized

    @on_its_device
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the coefficients at the given penalty.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The training rows. Missing and infinite values are refused. A torch or CuPy array stays on its device.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            The target, or a column for each target.
        sample_weight : float or array-like of shape (n_rows,), default=None
            The weight of each row, zero or more. None weights every row by one. A row of weight zero is left out.

        Returns
        -------
        self : Ridge
            The fitted estimator.

        Examples
        --------
        >>> from foldwise import Ridge
        >>> X, y = [[1], [2], [3], [4], [5]], [3.1, 4.9, 7.2, 8.8, 11.0]
        >>> Ridge().fit(X, y, sample_weight=[1, 1, 1, 2, 2]).coef_.round(2)
        array([1.84])
        """
        self._fit_rows(self._training(X, y, sample_weight).rows)
        return self

    @on_its_device
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows to the fit. The result is that of one fit to all the rows so far, up to rounding.

        Only a summary of the earlier rows is kept, so the data need not fit in memory. The first rows may come from
        `fit` instead, unless they were too wide for it to keep a summary. That can happen with more columns than rows,
        or with over 2,000 sparse columns.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows to add, with the same columns as the earlier rows.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            The target, or a column for each target.
        sample_weight : float or array-like of shape (n_rows,), default=None
            The weight of each row, zero or more. None weights every row by one. A row of weight zero is left out.

        Returns
        -------
        self : Ridge
            The fitted estimator.

        Examples
        --------
        >>> from foldwise import Ridge
        >>> X, y = [[1], [2], [3], [4], [5]], [3.1, 4.9, 7.2, 8.8, 11.0]
        >>> model = Ridge().partial_fit(X[:3], y[:3]).partial_fit(X[3:], y[3:])
        >>> print(model.coef_.round(3), Ridge().fit(X, y).coef_.round(3))
        [1.791] [1.791]
        """
        self._add_rows(X, y, sample_weight)
        return self

    def _model_for(self, targets: int) -> tuple[Specification, Floats]:
        alphas, specification = Penalties.for_targets(on_host(self.alpha), targets), specification_of(self)
        return specification if alphas.any() else specification.unpenalised(), alphas

    def _keep_solution(self, solution: Solution) -> None:
        # The path is dropped, because it is as large as the summary and ridge has no further use for it.
        super()._keep_solution(replace(solution, path=None))


def specification_of(estimator: Any) -> Specification:
    free: Mask | None = None
    if estimator.unpenalized is not None:
        free = np.zeros(estimator.n_features_in_, dtype=bool)
        places: dict[Any, Any] = {name: place for place, name in enumerate(getattr(estimator, "feature_names_in_", ()))}
        try:
            columns: list[Any] = [places.get(one, one) for one in np.atleast_1d(estimator.unpenalized)]
            free[columns] = True
        except IndexError:
            raise FoldwiseError(f"unpenalized={estimator.unpenalized!r} is not a list of X's columns.") from None
    return Specification(estimator.fit_intercept, free=free)

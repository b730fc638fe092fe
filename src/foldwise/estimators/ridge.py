"""Ridge regression, at a given penalty or at the one that cross-validates best."""

from typing import Any, Self

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.estimators.base import LinearRegressor
from foldwise.estimators.folds import folds_of
from foldwise.linalg.arrays import Floats, Mask
from foldwise.linalg.moments import Factors, Moments, with_enough_digits
from foldwise.linalg.spectrum import CONDITION_LIMIT
from foldwise.models.dual import Dual, DualPath, linear_kernel
from foldwise.models.path import Path, Specification, path_for
from foldwise.models.refinement import Solution, solve, solve_chosen
from foldwise.tables.blocks import ArrayRows
from foldwise.tables.summaries import summarise
from foldwise.validation.dual import KernelProblem
from foldwise.validation.penalties import Penalties
from foldwise.validation.ridge import Folds, validate_dual, validate_ridge

MOST_SPARSE_COLUMNS = 2000  # past this, iterating beats moments


class MomentRegressor(LinearRegressor):
    """A fit that follows from the moments, so that more rows can be merged in exactly."""

    _many_targets = True
    _takes_sparse = True
    _moments: Moments | None

    def _settle(self, moments: Moments, rows: ArrayRows | None) -> None:
        """Fit from the moments, refining on the rows if they are at hand."""
        raise NotImplementedError

    def _fit_rows(self, rows: ArrayRows, alphas: Floats, intercept: bool) -> None:
        if not isinstance(rows.block.x, np.ndarray) and rows.width > MOST_SPARSE_COLUMNS:
            from foldwise.models.sparse import solve_sparse

            self._moments = None
            self._keep(solve_sparse(rows.block, np.broadcast_to(alphas, rows.block.y.shape[1]), intercept))
        else:
            with_enough_digits(lambda kind: self._settle(summarise(rows, kind), rows), rows.count, rows.width)

    def _partial_fit(self, x: Any, y: Any, sample_weight: Any) -> ArrayRows | None:
        """Earlier rows cannot be read again, so the summary is kept in its accurate form."""
        first = not hasattr(self, "coef_")
        if not first and sample_weight is not None and not np.any(sample_weight):
            return None
        rows = self._training(x, y, sample_weight, reset=first).rows
        moments = summarise(rows, Factors)
        if not first:
            if self._moments is None:
                raise FoldwiseError("A fit this wide keeps no summary to add to. Use partial_fit for all the rows.")
            if len(moments.rest) != len(self._moments.rest):
                raise FoldwiseError(f"y has {len(moments.rest)} targets, but earlier had {len(self._moments.rest)}.")
            moments = Factors.like(self._moments).merge(moments)
        self._settle(moments, None)
        return rows

    def _keep_solution(self, moments: Moments, solution: Solution) -> None:
        self._moments = moments
        self._keep(solution.model, solution.intercept)


class Ridge(MomentRegressor):
    """Minimises |y - Xw - b|^2 + alpha |w|^2.

    Parameters
    ----------
    alpha : one penalty, or one for each target. Zero is least squares.
    fit_intercept : whether to fit b, which is never penalised.
    unpenalized : positions or names of columns to leave out of the penalty.
    """

    def __init__(self, alpha: Any = 1.0, *, fit_intercept: bool = True, unpenalized: Any = None) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.unpenalized = unpenalized

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        rows = self._training(X, y, sample_weight).rows
        alphas = Penalties.for_targets(self.alpha, rows.block.y.shape[1])
        if _suits_dual(self, rows, alphas) and len(alphas) == 1:
            centre, matrix = linear_kernel(rows.block.x, self.fit_intercept)
            problem = Dual.of(matrix, rows.block.y, rows.block.weight, self.fit_intercept)
            if alphas[0] * CONDITION_LIMIT > problem.matrix.trace():
                self._moments = None
                self._keep(problem.linear(problem.solve(alphas[0], problem.y), rows.block.x, centre))
                return self
        if (
            self.unpenalized is not None
            and not isinstance(rows.block.x, np.ndarray)
            and rows.width > MOST_SPARSE_COLUMNS
        ):
            raise FoldwiseError(f"unpenalized needs dense input, or at most {MOST_SPARSE_COLUMNS} sparse columns.")
        self._fit_rows(rows, alphas, self.fit_intercept)
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The result is that of one fit to all the rows so far."""
        self._partial_fit(X, y, sample_weight)
        return self

    def _settle(self, moments: Moments, rows: ArrayRows | None) -> None:
        alphas, specification = Penalties.for_targets(self.alpha, len(moments.rest)), _specification(self)
        path = path_for(moments, specification if alphas.any() else specification.unpenalised(), alphas)
        self._keep_solution(moments, solve(rows, path, alphas))


class RidgeCV(LinearRegressor):
    """Ridge at the penalty with the lowest pooled held-out squared error, for the price of about one fit.

    Parameters
    ----------
    alphas : the penalties. None follows the data's spectrum, and extends if the best is on the edge.
    cv : a number of folds (unshuffled), a splitter, or index pairs. None is leave-one-out.
    alpha_per_target : whether each target gets its own penalty.
    fit_intercept, unpenalized : as for `Ridge`.

    Attributes
    ----------
    alpha_, alphas_ : the chosen penalty, and all that were tried.
    cv_mse_ : the held-out mean squared error, (alphas[, targets]).
    degrees_of_freedom_ : the effective number of coefficients at each penalty.
    """

    _many_targets = True
    _takes_sparse = True

    def __init__(
        self,
        alphas: Any = None,
        *,
        fit_intercept: bool = True,
        cv: Any = None,
        alpha_per_target: bool = False,
        unpenalized: Any = None,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.alpha_per_target = alpha_per_target
        self.unpenalized = unpenalized

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        training = self._training(X, y, sample_weight)
        rows, folds = training.rows, folds_of(self.cv, training, X, y, groups)
        penalties = None if self.alphas is None else Penalties.given(self.alphas)
        wide = _suits_dual(self, rows, np.ones(1) if penalties is None else penalties.alphas)
        if not (wide and self._fit_dual(rows, folds, penalties)):
            if not isinstance(rows.block.x, np.ndarray) and rows.width > 5 * MOST_SPARSE_COLUMNS:
                raise FoldwiseError(
                    f"Exact cross-validation of {rows.count:,} by {rows.width:,} sparse values would need too "
                    "much memory. Use Ridge, which iterates, in a grid search."
                )
            found = validate_ridge(rows, folds, _specification(self), penalties)
            self._choose(found.path, found.penalties, found.mse)
            solution = solve_chosen(rows, found.path, _specification(self), self.alpha_)
            self._keep(solution.model, solution.intercept)
        return self

    def _fit_dual(self, rows: ArrayRows, folds: Folds | None, penalties: Penalties | None) -> bool:
        """False if the rows' products would leave too few digits."""
        block = rows.block
        centre, matrix = linear_kernel(block.x, self.fit_intercept)
        problem = KernelProblem(matrix, block.y, block.weight, self.fit_intercept)
        path, values = problem.path, problem.path.values
        penalties = penalties or Penalties.spanning(
            values[values > 0], 2 * values.max() / CONDITION_LIMIT * (not values.all())
        )
        if (values.min() + penalties.alphas.min()) * CONDITION_LIMIT < values.max():
            return False
        self._choose(path, penalties, validate_dual(problem, folds, penalties))
        solved = path.vectors @ (path.projection / (values[:, None] + self.alpha_))
        self._keep(path.problem.linear(solved, block.x, centre))
        return True

    def _choose(self, path: Path | DualPath, penalties: Penalties, mse: Floats) -> None:
        errors = mse if self.alpha_per_target and not self._flat else mse.mean(axis=1)
        reached = penalties.reached(errors)
        self.alphas_, self.cv_mse_ = penalties.alphas[reached], self._shaped(mse[reached])
        self.alpha_ = self.alphas_[errors[reached].argmin(axis=0)]
        self.degrees_of_freedom_ = path.degrees_of_freedom(self.alphas_)


def _suits_dual(estimator: Ridge | RidgeCV, rows: ArrayRows, alphas: Floats) -> bool:
    wide = rows.width > rows.count > 1 and (isinstance(rows.block.x, np.ndarray) or rows.count <= 5000)
    return wide and estimator.unpenalized is None and bool(alphas.all())


def _specification(estimator: Ridge | RidgeCV) -> Specification:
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

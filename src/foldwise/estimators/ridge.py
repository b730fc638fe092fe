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
    """A fit that follows from the moments, so that more rows can be merged in exactly."""

    _many_targets = True
    _takes_sparse = True
    _solution: Solution

    def _model_for(self, targets: int) -> tuple[Specification, Floats]:
        """What is penalised, and how heavily."""
        raise NotImplementedError

    def _fit_rows(self, rows: ArrayRows) -> None:
        self._keep_solution(solve_ridge(rows, *self._model_for(rows.block.y.shape[1])))

    def _add_rows(self, x: Any, y: Any, sample_weight: Any) -> ArrayRows | None:
        """Earlier rows cannot be read again, so the summary is kept in its accurate form."""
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
    """Minimises |y - Xw - b|^2 + alpha |w|^2.

    Parameters
    ----------
    alpha : one penalty, or one for each target. Zero is least squares.
    fit_intercept : whether to fit b, which is never penalised.
    unpenalized : positions or names of columns to leave out of the penalty.
    """

    _takes_devices = _squeezes = True

    def __init__(self, alpha: Any = 1.0, *, fit_intercept: bool = True, unpenalized: Any = None) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.unpenalized = unpenalized

    @on_its_device
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._fit_rows(self._training(X, y, sample_weight).rows)
        return self

    @on_its_device
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The result is that of one fit to all the rows so far."""
        self._add_rows(X, y, sample_weight)
        return self

    def _model_for(self, targets: int) -> tuple[Specification, Floats]:
        alphas, specification = Penalties.for_targets(on_host(self.alpha), targets), specification_of(self)
        return specification if alphas.any() else specification.unpenalised(), alphas

    def _keep_solution(self, solution: Solution) -> None:
        super()._keep_solution(replace(solution, path=None))  # it is as large as the summary, and has no more use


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

"""Ridge regression at a given penalty."""

from typing import Any, Self

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.estimators.base import LinearRegressor
from foldwise.estimators.placement import on_host, same_place, threads_for
from foldwise.linalg.arrays import Floats, Mask, is_sparse
from foldwise.linalg.devices import on_device
from foldwise.linalg.moments import Factors, Moments, with_enough_digits
from foldwise.linalg.spectrum import CONDITION_LIMIT
from foldwise.solvers.dual import Dual, linear_kernel
from foldwise.solvers.path import Specification, path_for
from foldwise.solvers.penalties import Penalties
from foldwise.solvers.refinement import Solution, solve
from foldwise.tables.blocks import ArrayRows
from foldwise.tables.summaries import summarise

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
        if _iterates(rows):
            if not self._iterated(rows, alphas, intercept, 20 * min(rows.count, rows.width) + 100):
                raise FoldwiseError("The sparse solver did not converge: columns are nearly dependent. Raise alpha.")
        else:
            with threads_for(rows):
                rank = rows.count + int(alphas.all())  # a penalty makes up for what centring takes from square rows
                with_enough_digits(lambda kind: self._settle(summarise(rows, kind), rows), rank, rows.width)

    def _iterated(self, rows: ArrayRows, alphas: Floats, intercept: bool, steps: int) -> bool:
        """Whether that many steps were enough."""
        from foldwise.solvers.sparse import solve_sparse

        if model := solve_sparse(rows.block, np.broadcast_to(alphas, rows.block.y.shape[1]), intercept, steps):
            self._moments = None
            self._keep(model)
        return bool(model)

    def _partial_fit(self, x: Any, y: Any, sample_weight: Any) -> ArrayRows | None:
        """Earlier rows cannot be read again, so the summary is kept in its accurate form."""
        first = not hasattr(self, "coef_")
        if not first and sample_weight is not None and not np.any(on_host(sample_weight)):
            return None
        rows = self._training(x, y, sample_weight, reset=first).rows
        with threads_for(rows):
            moments = summarise(rows, Factors)
        if not first:
            if self._moments is None:
                raise FoldwiseError("A fit this wide keeps no summary to add to. Use partial_fit for all the rows.")
            if len(moments.rest) != len(self._moments.rest):
                raise FoldwiseError(f"y has {len(moments.rest)} targets, but earlier had {len(self._moments.rest)}.")
            if not same_place(moments.x, self._moments.x):
                raise FoldwiseError("X is of another array library or device than the earlier rows. Move it to theirs.")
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

    _takes_devices = True

    def __init__(self, alpha: Any = 1.0, *, fit_intercept: bool = True, unpenalized: Any = None) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.unpenalized = unpenalized

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        rows = self._training(X, y, sample_weight).rows
        alphas = Penalties.for_targets(self.alpha, rows.block.y.shape[1])
        if suits_dual(self, rows, alphas) and len(alphas) == 1:
            # Sparse rows may first iterate, for about half as long as the direct solve would take.
            steps = 8 * rows.count**2 // ((rows.block.x.size + 4 * rows.width) * rows.block.y.shape[1] + 50_000)
            if _iterates(rows) and steps > 50 and self._iterated(rows, alphas, self.fit_intercept, min(steps, 300)):
                return self
            centre, matrix = linear_kernel(rows.block.x, self.fit_intercept)
            problem = Dual.of(matrix, rows.block.y, rows.block.weight, self.fit_intercept)
            if alphas[0] * CONDITION_LIMIT > problem.matrix.trace():
                self._moments = None
                self._keep(problem.linear(problem.solve(alphas[0], problem.y), rows.block.x, centre))
                return self
        if self.unpenalized is not None and _iterates(rows):
            raise FoldwiseError(f"unpenalized needs dense input, or at most {MOST_SPARSE_COLUMNS} sparse columns.")
        self._fit_rows(rows, alphas, self.fit_intercept)
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The result is that of one fit to all the rows so far."""
        self._partial_fit(X, y, sample_weight)
        return self

    def _settle(self, moments: Moments, rows: ArrayRows | None) -> None:
        alphas, specification = Penalties.for_targets(self.alpha, len(moments.rest)), specification_of(self)
        path = path_for(moments, specification if alphas.any() else specification.unpenalised(), alphas)
        self._keep_solution(moments, solve(rows, path, alphas))


def _iterates(rows: ArrayRows) -> bool:
    return is_sparse(rows.block.x) and rows.width > MOST_SPARSE_COLUMNS


def suits_dual(estimator: Any, rows: ArrayRows, alphas: Floats) -> bool:
    wide = rows.width > rows.count > 1 and not (is_sparse(rows.block.x) and rows.count > 5000)
    return wide and not on_device(rows.block.x) and estimator.unpenalized is None and bool(alphas.all())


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

"""Ridge regression at the penalty that cross-validates best."""

from typing import Any, Self

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.estimators.base import LinearRegressor
from foldwise.estimators.batches import in_batches
from foldwise.estimators.folds import folds_of
from foldwise.estimators.placement import threads_for
from foldwise.estimators.ridge import MOST_SPARSE_COLUMNS, specification_of, suits_dual
from foldwise.linalg.arrays import Floats, Mask, is_sparse
from foldwise.linalg.moments import Moments, with_enough_digits
from foldwise.linalg.spectrum import CONDITION_LIMIT
from foldwise.solvers.dual import DualPath, linear_kernel
from foldwise.solvers.kernel_matrix import KernelProblem
from foldwise.solvers.linear import Linear
from foldwise.solvers.path import Path, Specification, path_for
from foldwise.solvers.penalties import Penalties
from foldwise.solvers.refinement import Solution, solve, solve_chosen
from foldwise.solvers.ridge import Folds, Nested, validate_dual, validate_ridge
from foldwise.tables.blocks import ArrayRows
from foldwise.tables.summaries import summarise


class RidgeCV(LinearRegressor):
    """Ridge at the penalty with the lowest pooled held-out squared error, for the price of about one fit.

    Parameters
    ----------
    alphas : the penalties. None follows the data's spectrum, and extends if the best is on the edge.
    cv : a number of folds (unshuffled), a splitter, or index pairs. None is leave-one-out.
    alpha_per_target : whether each target gets its own penalty.
    nested : whether to choose again within each fold's training rows, to learn what the choice is worth.
    fit_intercept, unpenalized : as for `Ridge`.

    Attributes
    ----------
    alpha_, alphas_ : the chosen penalty, and all that were tried.
    cv_mse_ : the held-out mean squared error, (alphas[, targets]).
    nested_mse_ : if `nested`, the held-out mean squared error of each fold's own choice, for each target.
    degrees_of_freedom_ : the effective number of coefficients at each penalty.
    """

    _many_targets = True
    _takes_sparse = True
    _takes_devices = True

    def __init__(
        self,
        alphas: Any = None,
        *,
        fit_intercept: bool = True,
        cv: Any = None,
        alpha_per_target: bool = False,
        nested: bool = False,
        unpenalized: Any = None,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.alpha_per_target = alpha_per_target
        self.nested = nested
        self.unpenalized = unpenalized

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        training = self._training(X, y, sample_weight)
        rows, folds = training.rows, folds_of(self.cv, training, X, y, groups)
        penalties = None if self.alphas is None else Penalties.given(self.alphas)
        self.__dict__.pop("nested_mse_", None)
        if self.nested and not (folds and any(folds.inner())):
            raise FoldwiseError(
                "nested needs folds within each fold's training rows, which three or more folds give, as with cv=10. "
                "It does not support leave-one-out."
            )
        wide = not self.nested and suits_dual(self, rows, np.ones(1) if penalties is None else penalties.alphas)
        if not (wide and self._fit_dual(rows, folds, penalties)):
            if is_sparse(rows.block.x) and rows.width > 5 * MOST_SPARSE_COLUMNS:
                raise FoldwiseError(
                    f"Exact cross-validation of {rows.count:,} by {rows.width:,} sparse values would need too "
                    "much memory. Use Ridge, which iterates, in a grid search."
                )
            summaries = len(folds.subfolds) if folds else 1
            with threads_for(rows):
                in_batches(lambda batches: self._fit_batches(batches, folds, penalties), rows, summaries)
        return self

    def _fit_batches(self, batches: list[ArrayRows], folds: Folds | None, penalties: Penalties | None) -> None:
        """Each batch has some of the targets. Only the last one's path is still at hand once alpha is chosen."""
        specification, errors, nests = specification_of(self), [], []
        for batch in batches:
            found = validate_ridge(batch, folds, specification, penalties, self.nested)
            penalties = found.penalties
            errors.append(found.mse)
            nests += [found.nested] if found.nested else []
        self._choose(found.path, found.penalties, np.hstack(errors))
        if nests:
            self._nest(found.penalties, nests)
        alphas = [self.alpha_] * len(batches)
        if np.ndim(self.alpha_):
            alphas = np.split(self.alpha_, np.cumsum([mse.shape[1] for mse in errors[:-1]], dtype=int))
        solutions = [_solved(*pair, specification) for pair in zip(batches[:-1], alphas, strict=False)]
        solutions.append(solve_chosen(batches[-1], found.path, specification, alphas[-1]))
        self._keep(
            Linear.joined([one.model for one in solutions]), np.concatenate([one.intercept for one in solutions])
        )

    def _fit_dual(self, rows: ArrayRows, folds: Folds | None, penalties: Penalties | None) -> bool:
        """False if the rows' products would leave too few digits."""
        block = rows.block
        centre, matrix = linear_kernel(block.x, self.fit_intercept)
        problem = KernelProblem(matrix, block.y, block.weight, self.fit_intercept)
        path, values = problem.path, problem.path.values
        penalties = penalties or Penalties.spanning(
            values[values > 0], 2 * values.max() / CONDITION_LIMIT * (not values.all())
        )
        if path.too_coarse(penalties.alphas).any():
            return False
        self._choose(path, penalties, validate_dual(problem, folds, penalties))
        solved = path.vectors @ (path.projection / (values[:, None] + self.alpha_))
        self._keep(path.problem.linear(solved, block.x, centre))
        return True

    def _best(self, penalties: Penalties, errors: Floats) -> tuple[Mask, Any]:
        """Which penalties count, and the place of the best: one, or one for each target."""
        errors = errors if self.alpha_per_target and not self._flat else errors.mean(axis=1)
        reached = penalties.reached(errors)
        return reached, np.flatnonzero(reached)[errors[reached].argmin(axis=0)]

    def _nest(self, penalties: Penalties, batches: list[Nested]) -> None:
        inner, outer = np.dstack([one.inner for one in batches]), np.dstack([one.outer for one in batches])
        targets = np.arange(outer.shape[2])
        squares = [
            scored[self._best(penalties, choosing)[1], targets] for choosing, scored in zip(inner, outer, strict=True)
        ]
        self.nested_mse_ = self._shaped(np.sum(squares, axis=0) / batches[0].weight)

    def _choose(self, path: Path | DualPath, penalties: Penalties, mse: Floats) -> None:
        reached, best = self._best(penalties, mse)
        self.alphas_, self.cv_mse_ = penalties.alphas[reached], self._shaped(mse[reached])
        self.alpha_ = penalties.alphas[best]
        self.degrees_of_freedom_ = path.degrees_of_freedom(self.alphas_)


def _solved(rows: ArrayRows, alpha: Floats | float, specification: Specification) -> Solution:
    def work(kind: type[Moments]) -> Solution:
        return solve(rows, path_for(summarise(rows, kind), specification, np.atleast_1d(alpha)), alpha)

    return with_enough_digits(work, rows.count, rows.width)

"""Ridge regression at the penalty that cross-validates best."""

from typing import Any, Self

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.estimators.base import LinearRegressor
from foldwise.estimators.folds import Folds, ValidatedRegressor, folds_of
from foldwise.estimators.placement import on_host, on_its_device
from foldwise.estimators.ridge import specification_of
from foldwise.linalg.arrays import Floats, Mask
from foldwise.solvers.batches import in_batches
from foldwise.solvers.choice import ridge_solver, solve_ridge
from foldwise.solvers.linear import Linear
from foldwise.solvers.penalties import Penalties
from foldwise.solvers.ridge import RidgeProblem
from foldwise.solvers.scores import Scores
from foldwise.tables.blocks import ArrayRows


class RidgeCV(ValidatedRegressor, LinearRegressor):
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
    _takes_devices = _squeezes = True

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

    @on_its_device
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        training = self._training(X, y, sample_weight)
        folds = folds_of(self.cv, training, X, y, groups)
        self.__dict__.pop("nested_mse_", None)
        if self.nested and not folds.nested():
            raise FoldwiseError(
                "nested needs folds within each fold's training rows, which three or more folds give, as with cv=10. "
                "It does not support leave-one-out."
            )
        in_batches(lambda batches: self._fit_batches(batches, folds), training.rows, len(folds.subfolds))
        return self

    def _fit_batches(self, batches: list[ArrayRows], folds: Folds) -> None:
        """Each batch has some of the targets. Only the last one's solver is still at hand once alpha is chosen."""
        specification, inner = specification_of(self), folds.nested() if self.nested else {}
        penalties, by_batch = None if self.alphas is None else Penalties.given(on_host(self.alphas)), []
        for batch in batches:
            solver = ridge_solver(folds.of(batch), RidgeProblem(specification, penalties))
            by_batch.append(solver.validate([folds.selection, *inner.values()]))
            penalties = solver.penalties
        outer, *within = (Scores.joined(parts, axis=2) for parts in zip(*by_batch, strict=True))

        penalties, mse = solver.penalties, outer.mse
        reached, best = self._best(penalties, mse)
        self.alphas_, self.alpha_ = penalties.alphas[reached], penalties.alphas[best]
        self.cv_mse_, self.degrees_of_freedom_ = self._shaped(mse[reached]), solver.degrees_of_freedom(self.alphas_)
        if inner:
            chosen, targets = [self._best(penalties, scores.mse)[1] for scores in within], np.arange(mse.shape[1])
            squares = [outer.squared[split, own, targets] for split, own in zip(inner, chosen, strict=True)]
            self.nested_mse_ = self._shaped(np.sum(squares, axis=0) / outer.weight[list(inner)].sum())

        ends = np.cumsum([batch.block.y.shape[1] for batch in batches[:-1]], dtype=int)
        *earlier, last = np.split(self.alpha_, ends) if np.ndim(self.alpha_) else [self.alpha_] * len(batches)
        solutions = [
            solve_ridge(batch, specification, np.atleast_1d(a)) for batch, a in zip(batches, earlier, strict=False)
        ]
        solutions.append(solver.solve(last))
        intercept = np.concatenate([one.intercept for one in solutions])
        self._keep(Linear.joined([one.model for one in solutions]), intercept)

    def _best(self, penalties: Penalties, mse: Floats) -> tuple[Mask, Any]:
        """Which penalties count, and the place of the best: one place, or one for each target."""
        errors = mse if self.alpha_per_target and not self._flat else mse.mean(axis=1)
        reached = penalties.reached(errors)
        return reached, np.flatnonzero(reached)[errors[reached].argmin(axis=0)]

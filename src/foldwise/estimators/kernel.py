"""Kernel ridge regression, exact or through Nystrom features."""

from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.utils import assert_all_finite

from foldwise.errors import FoldwiseError
from foldwise.estimators.base import Regressor, Training
from foldwise.estimators.folds import ValidatedRegressor, folds_of
from foldwise.solvers.choice import ONE_FIT, WIDTH_SEARCH, KernelBudget
from foldwise.solvers.folded import FoldedRows
from foldwise.solvers.kernel_ridge import KernelFit, KernelProblem
from foldwise.solvers.kernel_search import search_widths, solvers_by_width
from foldwise.solvers.kernels import Kernel
from foldwise.solvers.penalties import Penalties
from foldwise.solvers.solver import SQUARED_ERROR
from foldwise.tables.blocks import ArrayRows


class KernelRegressor(Regressor):
    """What the two kernel estimators share."""

    _many_targets = True
    _takes_sparse, _keeps_sparse = True, False
    kernel: str
    degree: float
    coef0: float
    nu: float
    fit_intercept: bool
    landmarks: Any
    random_state: int

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    def _rows(self, training: Training) -> ArrayRows:
        """The training rows. A precomputed kernel loses the columns of the rows that have no weight."""
        block, precomputed = training.rows.block, self.kernel == "precomputed"
        assert_all_finite(block.x, input_name="X")
        if precomputed and block.x.shape[1] != training.given:
            raise FoldwiseError(f"A precomputed kernel must be square, not {training.given} by {block.x.shape[1]}.")
        self._columns = training.kept if precomputed and training.kept is not None else slice(None)
        return ArrayRows(replace(block, x=block.x[:, self._columns]))

    def _problem(self, data: FoldedRows, budget: KernelBudget) -> KernelProblem:
        name = "polynomial" if self.kernel == "poly" else self.kernel
        kernel = None if name == "precomputed" else Kernel(name, 1.0, self.degree, self.coef0, self.nu)
        if self.landmarks is None:
            budget = replace(budget, most_exact_rows=data.rows.count)
        elif isinstance(self.landmarks, Integral) and int(self.landmarks) > 0:
            budget = replace(budget, most_exact_rows=0, landmarks=int(self.landmarks))
        elif self.landmarks != "auto":
            raise FoldwiseError(
                f"landmarks is 'auto', a positive count, or None for the exact form, not {self.landmarks!r}."
            )
        problem = KernelProblem.of(data, self.fit_intercept, kernel, budget, self.random_state or 0)
        self.n_landmarks_ = None if problem.landmarks is None else len(problem.landmarks)
        return problem

    def _keep(self, fit: KernelFit, gamma: float) -> None:
        self._fit, self.gamma_ = fit, gamma
        self.dual_coef_, self.intercept_ = self._shaped(fit.dual), self._shaped(fit.level)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The prediction and, if asked, a new row's standard deviation under the Gaussian process."""
        x = self._features(X)[:, self._columns]
        assert_all_finite(x, input_name="X")
        mean = self._shaped(self._fit.function.predict(x))
        return (mean, self._shaped(self._fit.std(x))) if return_std else mean


class KernelRidge(KernelRegressor):
    """Minimises |y - f(X) - b|^2 + alpha |f|^2 over the functions f of a kernel.

    Parameters
    ----------
    alpha : one penalty, or one for each target.
    kernel : "linear", "polynomial", "rbf", "laplacian", "matern" or "precomputed".
    gamma : the kernel's inverse width. None takes it from the spread of the data.
    degree, coef0 : of the polynomial kernel.
    nu : the Matern kernel's smoothness: 0.5, 1.5 or 2.5.
    fit_intercept : whether to fit b, which is never penalised.
    landmarks : how many Nystrom landmarks, or None for the exact form. "auto" is exact to 15,000 rows.
    random_state : seeds the landmarks.

    Attributes
    ----------
    dual_coef_, intercept_, gamma_ : of the fitted function.
    n_landmarks_ : None if the fit is exact.
    """

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        kernel: str = "linear",
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1.0,
        nu: float = 1.5,
        fit_intercept: bool = True,
        landmarks: Any = "auto",
        random_state: int = 0,
    ) -> None:
        self.alpha, self.kernel, self.gamma = alpha, kernel, gamma
        self.degree, self.coef0, self.nu = degree, coef0, nu
        self.fit_intercept, self.landmarks, self.random_state = fit_intercept, landmarks, random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        rows = self._rows(self._training(X, y, sample_weight))
        problem, targets = self._problem(FoldedRows.whole(rows), ONE_FIT), rows.block.y.shape[1]
        gamma, alphas = problem.gamma if self.gamma is None else self.gamma, Penalties.for_targets(self.alpha, targets)
        self._keep(problem.fit(problem.solver(gamma, Penalties(alphas)), np.resize(alphas, targets)), gamma)
        return self


class KernelRidgeCV(ValidatedRegressor, KernelRegressor):
    """Kernel ridge at the width and penalty with the lowest pooled held-out squared error.

    Parameters
    ----------
    kernel : as for `KernelRidge`, like the parameters not listed here. "auto" is exact to 5,000 rows.
    gammas, alphas : the values to try. None follows the data, and extends if the best is on the edge.
    cv : a number of folds (unshuffled), a splitter, or index pairs. None is leave-one-out.

    Attributes
    ----------
    gamma_, alpha_ : the chosen values; `gammas_` and `alphas_` are all that were tried.
    cv_mse_ : the held-out mean squared error, (gammas, alphas), averaged over the targets.
    """

    def __init__(
        self,
        kernel: str = "rbf",
        gammas: Any = None,
        alphas: Any = None,
        cv: Any = None,
        *,
        degree: float = 3,
        coef0: float = 1.0,
        nu: float = 1.5,
        fit_intercept: bool = True,
        landmarks: Any = "auto",
        random_state: int = 0,
    ) -> None:
        self.kernel, self.gammas, self.alphas, self.cv = kernel, gammas, alphas, cv
        self.degree, self.coef0, self.nu = degree, coef0, nu
        self.fit_intercept, self.landmarks, self.random_state = fit_intercept, landmarks, random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        training = self._training(X, y, sample_weight)
        folds = folds_of(self.cv, training, X, y, groups)
        problem = self._problem(folds.of(self._rows(training)), WIDTH_SEARCH)
        penalties = problem.default_penalties() if self.alphas is None else Penalties.given(self.alphas, positive=True)
        gammas = [problem.gamma] if self.kernel in ("linear", "precomputed") else None
        if self.gammas is not None and not (gammas := np.array(self.gammas, dtype=np.float64).ravel().tolist()):
            raise FoldwiseError("gammas is empty. Give at least one, or None.")

        solver_at = solvers_by_width(partial(problem.solver, penalties=penalties))
        (found,) = search_widths(solver_at, problem.gamma, [folds.selection], SQUARED_ERROR, gammas)
        self.gammas_ = np.array(gammas or list(found))
        mse = np.stack([found[gamma].mse.mean(axis=1) for gamma in self.gammas_])
        reached = penalties.reached(mse.min(axis=0))
        self.alphas_, self.cv_mse_ = penalties.alphas[reached], mse[:, reached]
        row, column = np.unravel_index(self.cv_mse_.argmin(), self.cv_mse_.shape)
        gamma, self.alpha_ = float(self.gammas_[row]), float(self.alphas_[column])
        self._keep(problem.fit(solver_at(gamma), np.full(training.rows.block.y.shape[1], self.alpha_)), gamma)
        return self

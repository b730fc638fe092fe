"""Kernel ridge regression, exact or through Nystrom features."""

from dataclasses import replace
from functools import cache
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.utils import assert_all_finite

from foldwise.errors import FoldwiseError
from foldwise.estimators.base import Regressor, Training
from foldwise.estimators.folds import folds_of
from foldwise.linalg.arrays import Floats, runs
from foldwise.linalg.moments import with_enough_digits
from foldwise.solvers.bayes import Posterior
from foldwise.solvers.dual import Dual, check_memory
from foldwise.solvers.expansion import Expansion
from foldwise.solvers.kernel_matrix import WIDTH_FACTOR, KernelProblem, climb
from foldwise.solvers.kernels import Kernel
from foldwise.solvers.nystrom import DEFAULT_LANDMARKS, Nystrom, landmarks
from foldwise.solvers.path import Path, Specification, path_for, ridge_path
from foldwise.solvers.penalties import Penalties
from foldwise.solvers.process import Process
from foldwise.solvers.ridge import validate_dual, validate_ridge
from foldwise.tables.summaries import summarise


class KernelRegressor(Regressor):
    """What the two estimators share once the kernel and the penalty are known."""

    _many_targets = True
    _takes_sparse, _keeps_sparse = True, False
    _most_exact_rows: int
    _matrices: int  # of (rows, rows) that the exact form holds at once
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

    def _prepare(self, training: Training) -> Kernel:
        """Choose the form and the centre, and return the kernel with the data's own gamma."""
        block, count = training.rows.block, training.rows.count
        assert_all_finite(block.x, input_name="X")
        self._kept, self._block, self._points = training.kept, block, None
        self.n_landmarks_: int | None = None
        self._process: Process | None = None
        if self.kernel == "precomputed":
            if block.x.shape[1] != training.given:
                raise FoldwiseError(f"A precomputed kernel must be square, not {training.given} by {block.x.shape[1]}.")
            check_memory(count, self._matrices)
            return Kernel("linear")
        name = "polynomial" if self.kernel == "poly" else self.kernel
        kernel = Kernel(name, 1.0, self.degree, self.coef0, self.nu)
        mean = np.asarray(block.weights @ block.x / block.weights.sum())
        spread = training.rows.reduce(lambda part: part.weights @ np.square(part.x - mean), np.add)
        # Distances do not depend on the centre, nor does the linear kernel's fit if it has an intercept.
        self._centre = mean * (name != "polynomial" and (self.fit_intercept or name != "linear"))
        wanted = self.landmarks
        if wanted == "auto":
            wanted = DEFAULT_LANDMARKS if count > self._most_exact_rows else None
        if name == "linear" and len(mean) < count:
            # The columns are this kernel's exact features, and keep their digits whatever their sizes.
            self._points = np.eye(len(mean))
        elif wanted is None:
            check_memory(count, self._matrices)
        elif isinstance(wanted, Integral) and int(wanted) > 0:
            self._points = landmarks(block.x, block.weights, int(wanted), self.random_state or 0) - self._centre
            self.n_landmarks_ = len(self._points)
        else:
            raise FoldwiseError(f"landmarks is 'auto', a positive count, or None for the exact form, not {wanted!r}.")
        return kernel.suited_to(spread / block.weights.sum() + (mean - self._centre) ** 2)

    def _matrix(self, kernel: Kernel, x: Floats) -> Floats:
        """The kernel between these rows and the training rows."""
        if self.kernel == "precomputed":
            return np.array(x if self._kept is None else x[:, self._kept], dtype=np.float64)
        points = self._block.x - self._centre
        return kernel(points if x is self._block.x else x - self._centre, points)

    def _nystrom(self, kernel: Kernel) -> Nystrom:
        assert self._points is not None
        if self.n_landmarks_ is None:
            return Nystrom(kernel, self._centre, np.ones_like(self._centre), self._points, self._points)
        return Nystrom.of(kernel, self._centre, np.ones_like(self._centre), self._points)

    def _problem(self, kernel: Kernel) -> Dual:
        block = self._block
        return Dual.of(self._matrix(kernel, block.x), block.y, block.weight, self.fit_intercept)

    def _fit_exact(self, kernel: Kernel, alphas: Floats) -> None:
        problem, block = self._problem(kernel), self._block
        solved = np.empty_like(problem.y)
        for alpha in np.unique(alphas):
            solved[:, alphas == alpha] = problem.solve(alpha, problem.y[:, alphas == alpha])
        dual, level = problem.expansion(solved)
        self._block = replace(block, x=block.x.copy(), y=block.y.copy(), weight=block.weights.copy())
        points = block.x[:0] if self.kernel == "precomputed" else block.x - self._centre
        centre = getattr(self, "_centre", np.zeros(0))
        self._keep(Expansion(kernel, centre, np.ones_like(centre), points, dual, level), alphas)
        self._noise = alphas * (solved * problem.y).sum(axis=0) / max(len(solved) - self.fit_intercept, 1)

    def _fit_features(self, features: Nystrom, path: Path, alphas: Floats) -> None:
        kept = path.shrinkage(alphas).T
        penalised = path.training.target_spread() - (kept * path.projection**2).sum(axis=0)
        self._noise = np.maximum(penalised, 0) / max(path.training.count - self.fit_intercept, 1)
        block = self._block
        self._nystrom_fit, self._block = (features, path), block.take(np.arange(0))
        self._keep(features.expansion(path.model(alphas)), alphas)
        if self.n_landmarks_ is None:
            residuals = block.weights[:, None] * (block.y - self._model.predict(block.x))
            self.dual_coef_ = self._shaped(residuals / np.where(alphas > 0, alphas, np.nan))

    def _keep(self, model: Expansion, alphas: Floats) -> None:
        assert isinstance(model.kernel, Kernel)
        self._model, self._kernel, self._alphas, self.gamma_ = model, model.kernel, alphas, model.kernel.gamma
        self.dual_coef_, self.intercept_ = self._shaped(model.dual), self._shaped(model.level)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The prediction and, if asked, a new row's standard deviation under the Gaussian process."""
        x = self._features(X)
        assert_all_finite(x, input_name="X")
        model = self._model
        if self.kernel == "precomputed":
            if return_std:
                raise FoldwiseError("A variance needs k(x, x), which a precomputed kernel does not give.")
            return self._shaped(self._matrix(self._kernel, x) @ model.dual + model.level)
        mean = self._shaped(model.predict(x))
        return (mean, self._shaped(np.sqrt(self._noise * (1 + self._variance(x))))) if return_std else mean

    def _variance(self, x: Floats) -> Floats:
        """Of the fitted function, in units of the noise variance, (rows, targets)."""
        kernel, alphas = self._kernel, self._alphas
        if not alphas.all():
            raise FoldwiseError("A predictive variance needs a positive alpha.")
        pieces = [x[rows] for rows in runs(len(x), 2000)]
        found = []
        if self._points is not None:
            features, path = self._nystrom_fit
            posteriors = [Posterior(1.0, 1 / alpha, np.nan).uncertainty(path) for alpha in alphas]
            for piece in pieces:
                z = features(piece)
                missed = np.maximum(kernel.diagonal(piece - self._centre) - np.square(z).sum(axis=1), 0)
                found.append(np.hstack([one.mean_variance(z) for one in posteriors]) + missed[:, None] / alphas)
        else:
            if self._process is None:
                check_memory(len(self._block.y), KernelRidgeCV._matrices if np.ptp(alphas) else 3)
                self._process = Process(self._problem(kernel), alphas)
            variance = self._process.variance
            found = [variance(self._matrix(kernel, piece), kernel.diagonal(piece - self._centre)) for piece in pieces]
        return np.concatenate(found)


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

    _most_exact_rows, _matrices = 15_000, 2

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
        training = self._training(X, y, sample_weight)
        rows, kernel = training.rows, self._prepare(training)
        kernel = kernel if self.gamma is None else replace(kernel, gamma=self.gamma)
        alphas = Penalties.for_targets(self.alpha, rows.block.y.shape[1])
        each_target = np.broadcast_to(alphas, rows.block.y.shape[1]).copy()
        if self._points is None:
            self._fit_exact(kernel, each_target)
            return self
        features = self._nystrom(kernel)
        mapped, specification = features.rows(rows), Specification(self.fit_intercept)
        path = with_enough_digits(
            lambda kind: path_for(summarise(mapped, kind), specification, alphas), mapped.count, mapped.width
        )
        self._fit_features(features, path, each_target)
        return self


class KernelRidgeCV(KernelRegressor):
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

    _most_exact_rows, _matrices = 5_000, 8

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
        rows, block, folds = training.rows, training.rows.block, folds_of(self.cv, training, X, y, groups)
        kernel = self._prepare(training)
        if self.alphas is None and kernel.name == "linear" and self._points is not None:
            path = with_enough_digits(
                lambda kind: ridge_path(summarise(rows, kind), Specification()), rows.count, rows.width
            )
            penalties = Penalties.spanning(1 / path.softness)
        elif self.alphas is None:
            diagonal = self._matrix(kernel, block.x).diagonal() if self.kernel == "precomputed" else None
            diagonal = kernel.diagonal(block.x - self._centre) if diagonal is None else diagonal
            penalties = Penalties.for_kernel(float(block.weights @ diagonal), self._points is None)
        else:
            penalties = Penalties.given(self.alphas, positive=True)
        fits: dict[float, tuple[Nystrom, Path]] = {}

        @cache
        def errors(gamma: float) -> Floats:
            if self._points is None:
                matrix = self._matrix(replace(kernel, gamma=gamma), block.x)
                mse = validate_dual(KernelProblem(matrix, block.y, block.weight, self.fit_intercept), folds, penalties)
                return np.asarray(mse.mean(axis=1))
            features = self._nystrom(replace(kernel, gamma=gamma))
            found = validate_ridge(features.rows(rows), folds, Specification(self.fit_intercept), penalties)
            fits[gamma] = features, found.path
            return np.asarray(found.mse.mean(axis=1))

        if self.gammas is not None:
            self.gammas_ = np.array(self.gammas, dtype=np.float64).reshape(-1)
        elif kernel.name == "linear":
            self.gammas_ = np.array([kernel.gamma])
        else:
            steps = climb(lambda step: errors(kernel.gamma * WIDTH_FACTOR**step).min())
            self.gammas_ = np.array([kernel.gamma * WIDTH_FACTOR**step for step in steps])
        if not len(self.gammas_):
            raise FoldwiseError("gammas is empty. Give at least one, or None.")
        mse = np.stack([errors(gamma) for gamma in self.gammas_])
        reached = penalties.reached(mse.min(axis=0))
        self.alphas_, self.cv_mse_ = penalties.alphas[reached], mse[:, reached]
        row, column = np.unravel_index(self.cv_mse_.argmin(), self.cv_mse_.shape)
        gamma, self.alpha_ = float(self.gammas_[row]), float(self.alphas_[column])
        each_target = np.full(block.y.shape[1], self.alpha_)
        if self._points is None:
            self._fit_exact(replace(kernel, gamma=gamma), each_target)
        else:
            self._fit_features(*fits[gamma], each_target)
        return self

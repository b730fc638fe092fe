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
        """The training rows. In a precomputed kernel, the columns of the rows of weight zero are dropped too."""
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
        """Predict the target for new rows, with its standard deviation if asked.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows to predict. With `kernel="precomputed"`, this is the kernel between the new rows and the training
            rows, of shape (n_rows, n_training_rows).
        return_std : bool, default=False
            Whether to return the standard deviations too. That needs a positive penalty, and a kernel that is not
            precomputed.

        Returns
        -------
        mean : ndarray of shape (n_rows,) or (n_rows, n_targets)
            The predictions, which are one-dimensional if y was.
        std : ndarray of shape (n_rows,) or (n_rows, n_targets)
            The standard deviation of a new row's target, returned only if `return_std` is True. It comes from the
            Gaussian process whose mean is this fit, and includes the noise, estimated by maximum likelihood.

        Examples
        --------
        >>> import numpy as np
        >>> from foldwise import KernelRidge
        >>> X = np.linspace(0, 6, 40)[:, None]
        >>> y = np.sin(X[:, 0]) + np.random.default_rng(0).normal(scale=0.1, size=40)
        >>> model = KernelRidge(alpha=0.1, kernel="rbf").fit(X, y)
        >>> mean, std = model.predict([[1.5], [20.0]], return_std=True)
        >>> print(mean.round(2), std.round(2))
        [ 0.92 -0.01] [0.14 0.53]
        """
        x = self._features(X)[:, self._columns]
        assert_all_finite(x, input_name="X")
        mean = self._shaped(self._fit.function.predict(x))
        return (mean, self._shaped(self._fit.std(x))) if return_std else mean


class KernelRidge(KernelRegressor):
    """Kernel ridge regression at a given penalty and kernel width.

    The prediction at `x` is `f(x) + b`, where `f(x) = sum(a_i * k(x, x_i))` over the training rows `x_i`. With `s` the
    sample weights and `K` the kernel matrix of the training rows, the fit minimises::

        sum(s * (y - K @ a - b)^2) + alpha * a'Ka

    With `d` the Euclidean distance between two rows `u` and `v`, and `r = sqrt(2 * nu * gamma) * d`, the kernels are::

        linear      u.v
        polynomial  (gamma * u.v + coef0)^degree
        rbf         exp(-gamma * d^2)
        laplacian   exp(-gamma * sum(abs(u - v)))
        matern      exp(-r) times 1, 1 + r or 1 + r + r^2 / 3, for nu = 0.5, 1.5 or 2.5

    The columns are used in their own units, so standardise them first if their scales differ. The exact fit needs
    memory in proportion to `n_rows^2` and time in proportion to `n_rows^3`. On large data, the Nystrom approximation
    sums over a smaller set of points instead, which are called landmarks.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default=1.0
        The penalty, or one penalty for each target. It is zero or more.
    kernel : {"linear", "polynomial", "rbf", "laplacian", "matern", "precomputed"}, default="linear"
        The kernel. "poly" is another name for "polynomial". With "precomputed", X is the kernel matrix itself.
    gamma : float, default=None
        The kernel's inverse width, which must be positive. None takes it from the spread of the data: for "rbf" and
        "matern", it is one over twice the sum of the columns' variances. The linear kernel does not use it.
    degree : float, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=1.0
        The constant of the polynomial kernel.
    nu : {0.5, 1.5, 2.5}, default=1.5
        The smoothness of the Matern kernel.
    fit_intercept : bool, default=True
        Whether to fit the intercept `b`, which is never penalised. If False, `b` is zero.
    landmarks : "auto", int or None, default="auto"
        The most landmarks for the Nystrom approximation, or None for the exact fit. "auto" is exact up to 15,000 rows,
        and uses 1,000 landmarks beyond that. A precomputed kernel is always exact, and so is the linear kernel if
        there are more rows than columns.
    random_state : int, default=0
        The seed for the k-means clustering that places the landmarks.

    Attributes
    ----------
    dual_coef_ : ndarray of shape (n_points,) or (n_points, n_targets)
        The coefficients `a`. The points are the training rows of positive weight, or else the landmarks.
    intercept_ : float or ndarray of shape (n_targets,)
        The intercept `b`. The linear kernel centres the columns first, so there it is the prediction at their mean.
    gamma_ : float
        The inverse width, as given or as taken from the data.
    n_landmarks_ : int or None
        The number of landmarks, or None if the fit is exact.
    n_features_in_ : int
        The number of columns of the training rows.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those columns. It is set only if X was a data frame whose column names are all strings.

    Examples
    --------
    >>> import numpy as np
    >>> from foldwise import KernelRidge
    >>> X = np.linspace(0, 6, 40)[:, None]
    >>> model = KernelRidge(alpha=0.001, kernel="rbf", gamma=0.5).fit(X, np.sin(X[:, 0]))
    >>> print(model.predict([[1.0], [2.0]]).round(2), np.sin([1.0, 2.0]).round(2))
    [0.84 0.91] [0.84 0.91]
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
        """Fit the function at the given penalty and width.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The training rows. Missing and infinite values are refused. Sparse rows are made dense.
            With `kernel="precomputed"`, this is the kernel matrix, of shape (n_rows, n_rows).
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            The target, or a column for each target.
        sample_weight : float or array-like of shape (n_rows,), default=None
            The weight of each row, zero or more. None weights every row by one. A row of weight zero is left out.

        Returns
        -------
        self : KernelRidge
            The fitted estimator.

        Examples
        --------
        >>> import numpy as np
        >>> from foldwise import KernelRidge
        >>> X = np.linspace(0, 6, 200)[:, None]
        >>> model = KernelRidge(kernel="rbf", landmarks=10).fit(X, np.sin(X[:, 0]))
        >>> print(model.n_landmarks_, model.dual_coef_.shape)
        10 (10,)
        """
        rows = self._rows(self._training(X, y, sample_weight))
        problem, targets = self._problem(FoldedRows.whole(rows), ONE_FIT), rows.block.y.shape[1]
        gamma, alphas = problem.gamma if self.gamma is None else self.gamma, Penalties.for_targets(self.alpha, targets)
        self._keep(problem.fit(problem.solver(gamma, Penalties(alphas)), np.resize(alphas, targets)), gamma)
        return self


class KernelRidgeCV(ValidatedRegressor, KernelRegressor):
    """Kernel ridge regression at the kernel width and penalty that cross-validate best.

    The model and the kernels are those of `KernelRidge`. Each pair of width and penalty is scored by its squared
    error, pooled over the held-out rows of all the folds. With `s` the sample weights::

        cv_mse = sum(s * (y - held-out prediction)^2) / sum(s)

    The model is then fitted to all the rows at the best pair. All the targets share that pair.

    Parameters
    ----------
    kernel : {"linear", "polynomial", "rbf", "laplacian", "matern", "precomputed"}, default="rbf"
        The kernel. "poly" is another name for "polynomial". With "precomputed", X is the kernel matrix itself.
    gammas : array-like of shape (n_gammas,), default=None
        The inverse widths to try, each positive. None starts from the default of `KernelRidge`, and moves by factors
        of four for as long as the error falls. The linear and precomputed kernels have no width to search.
    alphas : array-like of shape (n_alphas,), default=None
        The penalties to try, each positive. None builds a grid from the scale of the kernel matrix, and extends it if
        the best penalty is at one end.
    cv : int, splitter or iterable of index pairs, default=None
        How to hold rows out. None is leave-one-out. A number gives that many folds of consecutive rows, without
        shuffling. A scikit-learn splitter, or pairs of training and held-out row numbers, can give any other folds.
    degree : float, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=1.0
        The constant of the polynomial kernel.
    nu : {0.5, 1.5, 2.5}, default=1.5
        The smoothness of the Matern kernel.
    fit_intercept : bool, default=True
        Whether to fit the intercept `b`, which is never penalised. If False, `b` is zero.
    landmarks : "auto", int or None, default="auto"
        The most landmarks for the Nystrom approximation, or None for the exact fit. "auto" is exact up to 5,000 rows,
        and uses 1,000 landmarks beyond that. A precomputed kernel is always exact, and so is the linear kernel if
        there are more rows than columns.
    random_state : int, default=0
        The seed for the k-means clustering that places the landmarks.

    Attributes
    ----------
    dual_coef_ : ndarray of shape (n_points,) or (n_points, n_targets)
        The coefficients `a`. The points are the training rows of positive weight, or else the landmarks.
    intercept_ : float or ndarray of shape (n_targets,)
        The intercept `b`. The linear kernel centres the columns first, so there it is the prediction at their mean.
    gamma_, alpha_ : float
        The chosen inverse width and penalty.
    gammas_ : ndarray of shape (n_gammas,)
        The inverse widths that were compared.
    alphas_ : ndarray of shape (n_alphas,)
        The penalties that were compared.
    cv_mse_ : ndarray of shape (n_gammas, n_alphas)
        The held-out mean squared error of each pair, averaged over the targets.
    n_landmarks_ : int or None
        The number of landmarks, or None if the fit is exact.
    n_features_in_ : int
        The number of columns of the training rows.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those columns. It is set only if X was a data frame whose column names are all strings.

    Examples
    --------
    >>> import numpy as np
    >>> from foldwise import KernelRidgeCV
    >>> X = np.linspace(0, 6, 40)[:, None]
    >>> y = np.sin(X[:, 0]) + np.random.default_rng(0).normal(scale=0.1, size=40)
    >>> model = KernelRidgeCV().fit(X, y)
    >>> print(round(model.gamma_, 2), model.cv_mse_.min().round(3))
    0.16 0.005
    >>> model.predict([[1.0], [2.0]]).round(2)
    array([0.87, 0.8 ])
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
        """Choose the width and the penalty by cross-validation, and then fit all the rows with them.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The training rows. Missing and infinite values are refused. Sparse rows are made dense.
            With `kernel="precomputed"`, this is the kernel matrix, of shape (n_rows, n_rows).
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            The target, or a column for each target.
        sample_weight : float or array-like of shape (n_rows,), default=None
            The weight of each row, zero or more. None weights every row by one. A row of weight zero is left out.
            The weights apply to the held-out error as well as to the fit.
        groups : array-like of shape (n_rows,), default=None
            The group of each row, which is passed to the splitter. It is an error unless `cv` is a splitter.

        Returns
        -------
        self : KernelRidgeCV
            The fitted estimator.

        Examples
        --------
        >>> import numpy as np
        >>> from foldwise import KernelRidgeCV
        >>> X = np.linspace(0, 6, 40)[:, None]
        >>> y = np.sin(X[:, 0]) + np.random.default_rng(0).normal(scale=0.1, size=40)
        >>> model = KernelRidgeCV(gammas=[0.01, 0.3, 10.0], alphas=[0.01, 1.0]).fit(X, y)
        >>> print(model.gamma_, model.alpha_, model.cv_mse_.shape)
        0.3 0.01 (3, 2)
        """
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

"""Ridge regression with a penalty for each band of columns and each target."""

from collections.abc import Mapping, Set
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from foldwise.errors import FoldwiseError
from foldwise.estimators.base import LinearRegressor
from foldwise.estimators.folds import ValidatedRegressor, folds_of
from foldwise.estimators.placement import moved_to, on_host, on_its_device
from foldwise.linalg.arrays import Integers
from foldwise.solvers.band_shares import split_r2
from foldwise.solvers.banded import BandedProblem, fit_banded
from foldwise.solvers.penalties import Penalties


class BandedRidgeCV(ValidatedRegressor, LinearRegressor):
    """Ridge regression with a penalty for each band of columns and each target, chosen by cross-validation.

    For each target, the coefficients `w` and the intercept `b` minimise the following, with `s` the sample weights::

        sum(s * (y - X @ w - b)^2) + sum over bands of alpha[band] * sum(w[band]^2)

    Penalties are scored as in `RidgeCV`, by their squared error pooled over the held-out rows. Each set of ratios
    between the bands' penalties costs one decomposition of each training set, which serves every overall size of the
    penalties and every target. The search starts from equal penalties, tries the ratios that the fits so far suggest,
    and draws nothing at random. It is a local search that the targets share, so a target's penalties depend a little
    on which other targets are fitted with it. `score_bands` gives each band's share of the explained variance.

    Parameters
    ----------
    bands : array-like of shape (n_features,), default=None
        The band of each column, as whole numbers or as strings. A band's columns need not be next to each other.
        None puts all the columns in one band, which is `RidgeCV` with a penalty for each target.
    cv : int, splitter or iterable of index pairs, default=5
        How to hold rows out. A number gives that many folds of consecutive rows, without shuffling, and None is
        leave-one-out. A scikit-learn splitter, or pairs of training and held-out row numbers, can give any other folds.
    alphas : array-like of shape (n_alphas,), default=None
        The penalties to try for the least penalised band, each above zero. None builds a grid from the eigenvalues
        for each set of ratios.
    fit_intercept : bool, default=True
        Whether to fit the intercept `b`, which is never penalised. If False, `b` is zero.
    tol : float, default=0.0003
        The search ends when further ratios would lower the held-out error by less than this share of it, on average
        over the targets. A smaller value takes longer, and serves unusual targets better.
    max_iter : int, default=1000
        The most sets of ratios to try. A search that needs more raises `FoldwiseError`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficients `w`. They are one-dimensional if there is one target, even if y was a column.
    intercept_ : float or ndarray of shape (n_targets,)
        The intercept `b`. It is a float if y was one-dimensional.
    bands_ : ndarray of shape (n_bands,)
        The distinct labels, sorted. This is the order of the bands in `alpha_` and `score_bands`.
    alpha_ : ndarray of shape (n_bands,) or (n_bands, n_targets)
        The chosen penalties. Infinity means that the band is left out, and its coefficients are zero.
    cv_mse_ : float or ndarray of shape (n_targets,)
        The held-out mean squared error at the chosen penalties. It is a little too good as an estimate of the error
        on new rows, because the same rows chose the penalties.
    n_iter_ : int
        The number of sets of ratios that were tried. If the targets were too many to fit in memory together, it is
        the most that any batch of them needed.
    n_features_in_ : int
        The number of columns of the training rows.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those columns. It is set only if X was a data frame whose column names are all strings.

    Examples
    --------
    >>> import numpy as np
    >>> from foldwise import BandedRidgeCV
    >>> random = np.random.default_rng(0)
    >>> X = random.normal(size=(300, 20))
    >>> Y = np.column_stack([X[:, :10].sum(axis=1), X[:, 10:].sum(axis=1)]) + 2 * random.normal(size=(300, 2))
    >>> model = BandedRidgeCV(bands=["sound"] * 10 + ["video"] * 10, cv=5).fit(X[:200], Y[:200])
    >>> print(model.bands_, model.alpha_.argmin(axis=0))
    ['sound' 'video'] [0 1]
    >>> print(model.score_bands(X[200:], Y[200:]).round(1) + 0)
    [[0.6 0. ]
     [0.  0.7]]
    """

    _many_targets = True
    _takes_sparse = True
    _takes_devices = _squeezes = True
    _columns: list[Integers]

    def __init__(
        self,
        bands: Any = None,
        cv: Any = 5,
        *,
        alphas: Any = None,
        fit_intercept: bool = True,
        tol: float = 3e-4,
        max_iter: int = 1000,
    ) -> None:
        self.bands = bands
        self.cv = cv
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter

    @on_its_device
    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose the penalties by cross-validation, and fit all the rows at those penalties.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The training rows. Missing and infinite values are refused. A torch or CuPy array stays on its device.
            Sparse rows are made dense if there are more columns than rows.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            The target, or a column for each target.
        sample_weight : float or array-like of shape (n_rows,), default=None
            The weight of each row, zero or more. None weights every row by one. A row of weight zero is left out.
            The weights apply to the held-out error as well as to the fit.
        groups : array-like of shape (n_rows,), default=None
            The group of each row, which is passed to the splitter. It is an error unless `cv` is a splitter.

        Returns
        -------
        self : BandedRidgeCV
            The fitted estimator.

        Examples
        --------
        >>> from sklearn.model_selection import LeaveOneGroupOut
        >>> from foldwise import BandedRidgeCV
        >>> X, y = [[1, 3], [2, 1], [3, 4], [4, 1], [5, 5], [6, 9]], [3.1, 4.9, 7.2, 8.8, 11.0, 13.1]
        >>> model = BandedRidgeCV(bands=[0, 1], cv=LeaveOneGroupOut())
        >>> print(model.fit(X, y, groups=["a", "a", "b", "b", "c", "c"]).coef_.round())
        [2. 0.]
        """
        if not (isinstance(self.tol, Real) and 0 < self.tol < np.inf):
            raise FoldwiseError(f"tol must be a finite number above zero, not {self.tol!r}.")
        if not (isinstance(self.max_iter, Integral) and self.max_iter >= 1):
            raise FoldwiseError(f"max_iter must be a whole number, one or more, not {self.max_iter!r}.")
        training = self._training(X, y, sample_weight)
        labels, band = _numbered(self.bands, training.rows.width)
        penalties = None if self.alphas is None else Penalties.given(on_host(self.alphas), positive=True)
        problem = BandedProblem(band, self.fit_intercept, penalties, self.tol, self.max_iter)
        folds = folds_of(self.cv, training, X, y, groups)
        found = fit_banded(training.rows, folds.of, folds.selection, problem)
        self.bands_, self._columns, self.n_iter_ = labels, problem.bands, found.trials
        self.alpha_, self.cv_mse_ = self._shaped(found.penalties), self._shaped(found.mse)
        self._keep(found.model)
        return self

    @on_its_device
    def score_bands(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """Split each target's R2 on these rows into a share for each band. The shares add up to that R2.

        Let `f[band]` be the band's part of the prediction, and `f` their sum. With those and `y` centred on these
        rows, and `s` the sample weights::

            share[band] = sum(s * f[band] * (2 * y - f)) / sum(s * y^2)

        That is the R2 of the band's part alone, less half of its overlap with the other parts. It is not what would
        be lost by refitting without the band, and it is negative if the band makes the predictions worse. If the
        predictions are too high or too low on average, the R2 that this costs is taken from the bands in proportion
        to the variances of their parts. Use rows that were not fitted, since training rows favour large bands.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows to predict.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            Their true targets.
        sample_weight : array-like of shape (n_rows,), default=None
            The weight of each row. None weights every row by one.

        Returns
        -------
        shares : ndarray of shape (n_bands,) or (n_bands, n_targets)
            The shares, in the order of `bands_`. They are zero for a target that is constant on these rows.

        Examples
        --------
        >>> from foldwise import BandedRidgeCV
        >>> X, y = [[1, 3], [2, 1], [3, 4], [4, 1], [5, 5], [6, 9]], [3.1, 4.9, 7.2, 8.8, 11.0, 13.1]
        >>> model = BandedRidgeCV(bands=[0, 1], cv=3).fit(X, y)
        >>> print(model.score_bands(X, y).round(1), round(model.score(X, y), 1))
        [1. 0.] 1.0
        """
        check_is_fitted(self)
        block = self._training(X, y, sample_weight, reset=False).rows.block
        if (given := block.y.shape[1]) != (fitted := len(self._model.level)):
            raise FoldwiseError(f"y has {given} targets, but the model was fitted to {fitted}.")
        model = replace(self._model, weights=moved_to(block.y, self._model.weights))
        return self._shaped(split_r2(model, self._columns, block))


def _numbered(bands: Any, columns: int) -> tuple[Any, Integers]:
    """The distinct labels, and the position of each column's label among them."""
    if isinstance(bands, str | Mapping | Set):
        raise FoldwiseError(f"bands is a list with a label for each column of X, not {bands!r}.")
    labels = np.asarray([0] * columns if bands is None else on_host(bands), dtype=object)
    if labels.shape != (columns,):
        raise FoldwiseError(
            f"bands has shape {labels.shape}, but needs one label for each of X's {columns} columns. "
            "For bands of 2 and 3 columns, pass [0, 0, 1, 1, 1]."
        )
    named = isinstance(labels[0], str)
    for column, label in enumerate(labels):
        if not (isinstance(label, str) if named else isinstance(label, Real) and float(label).is_integer()):
            raise FoldwiseError(
                f"bands gives column {column} the label {label!r}. Use only strings or only whole numbers, "
                "with none missing."
            )
    return np.unique(labels.tolist(), return_inverse=True)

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
    """Ridge regression at the penalty that cross-validates best.

    Each penalty is scored by its squared error, pooled over the held-out rows of all the folds. With `s` the sample
    weights::

        cv_mse = sum(s * (y - held-out prediction)^2) / sum(s)

    The model is then fitted to all the rows at the best penalty, as `Ridge` would fit it. One decomposition of each
    training set serves every penalty, so the whole search costs about as much as one fit.

    Parameters
    ----------
    alphas : array-like of shape (n_alphas,), default=None
        The penalties to try, each zero or more. None builds a grid from the eigenvalues of `X'X`, and extends it if
        the best penalty is at one end.
    fit_intercept : bool, default=True
        Whether to fit the intercept `b`, which is never penalised. If False, `b` is zero.
    cv : int, splitter or iterable of index pairs, default=None
        How to hold rows out. None is leave-one-out. A number gives that many folds of consecutive rows, without
        shuffling. A scikit-learn splitter, or pairs of training and held-out row numbers, can give any other folds.
    alpha_per_target : bool, default=False
        Whether each target gets its own penalty. If False, the penalty with the lowest mean over the targets is used.
    nested : bool, default=False
        Whether to compute `nested_mse_`. It needs folds that also split each other's training rows, as three or more
        ordinary folds do. Leave-one-out is not supported.
    unpenalized : list of int or list of str, default=None
        The positions of the columns to leave out of the penalty, or their names if X is a data frame.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficients `w`. They are one-dimensional if there is one target, even if y was a column.
    intercept_ : float or ndarray of shape (n_targets,)
        The intercept `b`. It is a float if y was one-dimensional.
    alpha_ : float or ndarray of shape (n_targets,)
        The chosen penalty. There is one for each target if `alpha_per_target` is set and y was two-dimensional.
    alphas_ : ndarray of shape (n_alphas,)
        The penalties that were compared.
    cv_mse_ : ndarray of shape (n_alphas,) or (n_alphas, n_targets)
        The held-out mean squared error at each penalty. Its minimum is a little too good as an estimate of the error
        on new rows, because the same rows chose the penalty.
    nested_mse_ : float or ndarray of shape (n_targets,)
        The held-out mean squared error when each fold chooses its penalty from its own training rows alone. This
        estimate does not have that bias. It is set only if `nested` is True.
    degrees_of_freedom_ : ndarray of shape (n_alphas,)
        The effective number of parameters at each penalty, counting the intercept.
    n_features_in_ : int
        The number of columns of the training rows.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those columns. It is set only if X was a data frame whose column names are all strings.

    Examples
    --------
    >>> import numpy as np
    >>> from foldwise import RidgeCV
    >>> random = np.random.default_rng(0)
    >>> X = random.normal(size=(40, 3))
    >>> y = X @ [2.0, -1.0, 0.5] + random.normal(size=40)
    >>> model = RidgeCV(alphas=[0.1, 10.0, 1000.0], cv=5, nested=True).fit(X, y)
    >>> print(model.alpha_, model.cv_mse_.round(2), model.nested_mse_.round(2))
    0.1 [1.07 1.46 8.06] 1.07
    >>> model.coef_.round(2)
    array([ 2.23, -1.22,  0.63])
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
        """Choose the penalty by cross-validation, and then fit all the rows at that penalty.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The training rows. Missing and infinite values are refused. A torch or CuPy array stays on its device.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            The target, or a column for each target.
        sample_weight : float or array-like of shape (n_rows,), default=None
            The weight of each row, zero or more. None weights every row by one. A row of weight zero is left out.
            The weights apply to the held-out error as well as to the fit.
        groups : array-like of shape (n_rows,), default=None
            The group of each row, which is passed to the splitter. It is an error unless `cv` is a splitter.

        Returns
        -------
        self : RidgeCV
            The fitted estimator.

        Examples
        --------
        >>> from sklearn.model_selection import LeaveOneGroupOut
        >>> from foldwise import RidgeCV
        >>> X, y = [[1], [2], [3], [4], [5]], [3.1, 4.9, 7.2, 8.8, 11.0]
        >>> model = RidgeCV(alphas=[0.1, 10.0], cv=LeaveOneGroupOut())
        >>> print(model.fit(X, y, groups=["a", "a", "b", "b", "c"]).alpha_)
        0.1
        """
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
        """Cross-validate each batch of targets, choose the penalty, and fit.

        To save memory only the last batch's solver is kept, so the earlier batches are solved again.
        """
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
        """A mask of the penalties that may be chosen, and the position of the best, overall or for each target."""
        errors = mse if self.alpha_per_target and not self._flat else mse.mean(axis=1)
        reached = penalties.reached(errors)
        return reached, np.flatnonzero(reached)[errors[reached].argmin(axis=0)]

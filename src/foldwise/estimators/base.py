"""What the estimators share: scikit-learn's conventions for input, and prediction."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import check_is_fitted, validate_data

from foldwise.errors import FoldwiseError
from foldwise.estimators.placement import (
    checked_features,
    checked_targets,
    moved_to,
    on_host,
    on_its_device,
    stays_on_device,
)
from foldwise.linalg.arrays import Floats, Integers, dense, is_sparse
from foldwise.linalg.devices import beside, namespace, on_device, take
from foldwise.solvers.linear import Linear
from foldwise.tables.blocks import ArrayRows

DTYPES = (np.float64, np.float32)
MOST_DENSIFIED = 250_000_000


@dataclass(frozen=True)
class Training:
    """Training data that has passed the checks. Rows of weight zero have been removed."""

    rows: ArrayRows
    given: int  # how many rows were passed
    kept: Integers | None  # the positions of those that remain, or None if they all do

    def grouped(self, groups: Any) -> ArrayRows:
        """The rows, with each group as one subfold."""
        if np.shape(groups) != (self.given,):
            raise FoldwiseError(f"groups has shape {np.shape(groups)}, but there are {self.given} rows.")
        number = np.unique(groups, return_inverse=True)[1][:, None]
        return ArrayRows(replace(self.rows.block, subfold=number if self.kept is None else number[self.kept]))


class Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    _many_targets = False
    _takes_sparse = False
    _keeps_sparse = True  # if False, sparse input is made dense
    _takes_devices = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self._many_targets
        tags.input_tags.sparse = self._takes_sparse
        return tags

    def _training(self, x: Any, y: Any, sample_weight: Any, *, reset: bool = True) -> Training:
        """Check the training data. Whether a dense x is finite is left to the solver, which finds out at no cost."""
        if self._takes_devices and stays_on_device(x):
            x = validate_data(self, checked_features(x), y, reset=reset, skip_check_array=True)[0]
            y = checked_targets(y, x)
        else:
            x, y = validate_data(
                self, x, on_host(y), reset=reset, multi_output=self._many_targets, y_numeric=True, **self._checks()
            )
            y = dense(y).astype(np.float64, copy=False)
        if reset:
            self._flat = y.ndim == 1
        if not _finite(y):
            raise FoldwiseError("The target contains NaN or infinity. Remove those rows.")
        if is_sparse(x):
            assert_all_finite(x)
            x = _canonical(x) if self._keeps_sparse else _densified(x)
        weight, kept, given = _weights(sample_weight, y.shape[0]), None, y.shape[0]
        if weight is not None and not weight.all():
            kept = np.flatnonzero(weight)
            x, y, weight = take(x, kept), take(y, kept), weight[kept]
        return Training(ArrayRows.of(x, y, weight), given, kept)

    def _features(self, x: Any) -> Any:
        check_is_fitted(self)
        if self._takes_devices and stays_on_device(x):
            return validate_data(self, checked_features(x), reset=False, skip_check_array=True)
        x = validate_data(self, x, reset=False, **self._checks())
        return _densified(x) if is_sparse(x) and not self._keeps_sparse else x

    def _checks(self) -> dict[str, Any]:
        return {"accept_sparse": self._takes_sparse and "csr", "dtype": DTYPES, "ensure_all_finite": False}

    def _shaped(self, values: Floats) -> Any:
        """Drop the last axis, which runs over the targets, if y was one-dimensional."""
        if not self._flat:
            return values
        return values[..., 0] if on_device(values) else values[..., 0][()]


class LinearRegressor(Regressor):
    _squeezes = False  # whether a target of shape (rows, 1) gets flat weights and predictions, as in scikit-learn

    def _keep(self, model: Linear, intercept: Floats | None = None) -> None:
        self._model, self._flat_output = model, self._flat or (self._squeezes and model.weights.shape[1] == 1)
        self.coef_ = model.weights[:, 0] if self._flat_output else model.weights.T
        self.intercept_ = self._shaped(beside(model.weights, model.intercept if intercept is None else intercept))

    @on_its_device
    def predict(self, X: Any) -> Any:
        """Predict the target for new rows, as `X @ coef_.T + intercept_`.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows to predict. They may be sparse if the estimator's `fit` accepts sparse rows.

        Returns
        -------
        prediction : ndarray of shape (n_rows,) or (n_rows, n_targets)
            The predictions, which are one-dimensional if `coef_` is. Given a torch or CuPy array, `Ridge` and
            `RidgeCV` return an array of the same library, on the same device.

        Examples
        --------
        >>> from foldwise import LinearRegression
        >>> X, y = [[1], [2], [3], [4], [5]], [3.1, 4.9, 7.2, 8.8, 11.0]
        >>> LinearRegression().fit(X, y).predict([[6], [7]]).round(2)
        array([12.91, 14.88])
        """
        x, model = self._features(X), self._model
        if on_device(x) or on_device(model.weights):
            model = replace(model, weights=moved_to(x, model.weights))
        with np.errstate(invalid="ignore"):
            fitted = x @ model.weights + model.intercept if is_sparse(x) else model.predict(x)
        if on_device(x):
            if not _finite(x):
                raise FoldwiseError("Input X contains NaN or infinity. Remove or fill those values.")
        elif not np.isfinite(fitted.sum()) or not model.weights.any(axis=1).all():
            assert_all_finite(x, input_name="X")
        return fitted[:, 0] if self._flat_output else fitted

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Measure R2, the share of the target's variance that the predictions explain.

        With `s` the sample weights, and the mean weighted by them::

            R2 = 1 - sum(s * (y - prediction)^2) / sum(s * (y - mean(y))^2)

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows to predict.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            Their true targets.
        sample_weight : array-like of shape (n_rows,), default=None
            The weight of each row. None weights every row by one.

        Returns
        -------
        r2 : float
            R2, averaged over the targets. It is 1 for perfect predictions, and negative for predictions that are
            worse than the mean of `y`.

        Examples
        --------
        >>> from foldwise import LinearRegression
        >>> X, y = [[1], [2], [3], [4], [5]], [3.1, 4.9, 7.2, 8.8, 11.0]
        >>> round(LinearRegression().fit(X, y).score([[6], [7], [8]], [13.5, 14.5, 17.0]), 2)
        0.92
        """
        return float(r2_score(on_host(y), on_host(self.predict(X)), sample_weight=on_host(sample_weight)))


def _finite(values: Floats) -> bool:
    xp = namespace(values)
    return bool(xp.all(xp.isfinite(values)))


def _densified(x: Any) -> Floats:
    if (entries := x.shape[0] * x.shape[1]) > MOST_DENSIFIED:
        raise FoldwiseError(
            f"This estimator works on dense rows, and these would have {entries:,} entries, past the limit of "
            f"{MOST_DENSIFIED:,}. Use Ridge, which keeps them sparse, or pass X.toarray() if there is room."
        )
    return dense(x)


def _canonical(x: Any) -> Any:
    from scipy.sparse import csr_array

    matrix = csr_array(x, dtype=np.float64, copy=not x.has_canonical_format)
    matrix.sum_duplicates()
    return matrix


def _weights(sample_weight: Any, rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    weight = np.asarray(on_host(sample_weight), dtype=np.float64)
    weight = np.full(rows, weight) if weight.ndim == 0 else weight
    if weight.shape != (rows,):
        raise FoldwiseError(f"sample_weight has shape {weight.shape}, but needs one entry for each of {rows} rows.")
    if not (np.isfinite(weight) & (weight >= 0)).all():
        raise FoldwiseError("sample_weight has a negative, missing or infinite entry. Weights are zero or more.")
    if not weight.any():
        raise FoldwiseError("Every sample weight is zero, which leaves no rows. Give some a positive weight.")
    return weight

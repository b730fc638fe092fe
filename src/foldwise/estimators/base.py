"""What the estimators share: scikit-learn's conventions for input, and prediction."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import assert_all_finite, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from foldwise.errors import FoldwiseError
from foldwise.estimators.placement import checked_features, checked_targets, moved_to, on_host, stays_on_device
from foldwise.linalg.arrays import Floats, Integers, dense, is_sparse
from foldwise.linalg.devices import beside, namespace, on_device, take
from foldwise.solvers.linear import Linear
from foldwise.tables.blocks import ArrayRows

DTYPES = (np.float64, np.float32)
MOST_DENSIFIED = 250_000_000


@dataclass(frozen=True)
class Training:
    """Checked input, less the rows of weight zero, which are absent rows."""

    rows: ArrayRows
    given: int  # how many rows were passed
    kept: Integers | None  # which of them remain; None is all

    def grouped(self, groups: Any) -> ArrayRows:
        """The rows, with their groups' numbers as cells."""
        if np.shape(groups) != (self.given,):
            raise FoldwiseError(f"groups has shape {np.shape(groups)}, but there are {self.given} rows.")
        cell = np.unique(groups, return_inverse=True)[1][:, None]
        return ArrayRows(replace(self.rows.block, subfold=cell if self.kept is None else cell[self.kept]))


class Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    _many_targets = False
    _takes_sparse = False
    _keeps_sparse = True  # or else makes it dense
    _takes_devices = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self._many_targets
        tags.input_tags.sparse = self._takes_sparse
        return tags

    def _training(self, x: Any, y: Any, sample_weight: Any, *, reset: bool = True) -> Training:
        """Whether x is finite is left to the pass over it, which finds that out for free."""
        cells, targets = _plain(x), _plain(y)
        shaped = cells is not None and targets is not None and cells.ndim == 2 and len(cells) == len(targets)
        if shaped and (targets.ndim == 1 or (self._many_targets and targets.ndim == 2)):
            self._check_columns(x, cells, reset)
            x, y = cells, targets.astype(np.float64, copy=False)
        elif self._takes_devices and stays_on_device(x):
            x = validate_data(self, checked_features(x), y, reset=reset, skip_check_array=True)[0]
            y = checked_targets(y, x)
        else:
            x, y = validate_data(
                self, x, on_host(y), reset=reset, multi_output=self._many_targets, y_numeric=True, **self._checks()
            )
            y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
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

    def _check_fitted(self) -> None:
        if not hasattr(self, "_model"):  # scikit-learn's check costs as much as a small prediction
            check_is_fitted(self)

    def _features(self, x: Any) -> Any:
        self._check_fitted()
        if (cells := _plain(x)) is not None and cells.ndim == 2:
            self._check_columns(x, cells, reset=False)
            return cells
        if self._takes_devices and stays_on_device(x):
            return validate_data(self, checked_features(x), reset=False, skip_check_array=True)
        x = validate_data(self, x, reset=False, **self._checks())
        return _densified(x) if is_sparse(x) and not self._keeps_sparse else x

    def _check_columns(self, x: Any, cells: Floats, reset: bool) -> None:
        unnamed = x is cells and not hasattr(self, "feature_names_in_")
        if unnamed and reset:
            self.n_features_in_ = cells.shape[1]
        elif not (unnamed and cells.shape[1] == self.n_features_in_):
            validate_data(self, x, reset=reset, skip_check_array=True)

    def _checks(self) -> dict[str, Any]:
        return {"accept_sparse": self._takes_sparse and "csr", "dtype": DTYPES, "ensure_all_finite": False}

    def _shaped(self, values: Floats) -> Any:
        """Without the last axis, which is the targets', if y was one-dimensional."""
        if not self._flat:
            return values
        return values[..., 0] if on_device(values) else values[..., 0][()]


class LinearRegressor(Regressor):
    def _keep(self, model: Linear, intercept: Floats | None = None) -> None:
        self._model = model
        self.coef_ = model.weights[:, 0] if self._flat else model.weights.T
        self.intercept_ = self._shaped(beside(model.weights, model.intercept if intercept is None else intercept))

    def predict(self, X: Any) -> Any:
        x, model = self._features(X), self._model
        if on_device(x) or on_device(model.weights):
            model = replace(model, weights=moved_to(x, model.weights))
        with np.errstate(invalid="ignore"):
            fitted = x @ model.weights + model.intercept if is_sparse(x) else model.predict(x)
        if on_device(x):
            if not _finite(x):
                raise FoldwiseError("Input X contains NaN or infinity. Remove or fill those cells.")
        elif not np.isfinite(fitted.sum()) or not model.weights.any(axis=1).all():
            assert_all_finite(x, input_name="X")
        return self._shaped(fitted)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R2, averaged over the targets."""
        return float(r2_score(on_host(y), on_host(self.predict(X)), sample_weight=on_host(sample_weight)))


def _finite(values: Floats) -> bool:
    xp = namespace(values)
    return bool(xp.all(xp.isfinite(values)))


def _plain(values: Any) -> Any:
    """The floats in a plain array or pandas frame of numbers, or None. Other checks cost more than a small fit."""
    if hasattr(values, "iloc"):
        dtypes = {values.dtype} if values.ndim == 1 else set(values.dtypes)
        if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes):
            values = values.to_numpy(np.float32 if dtypes == {np.dtype(np.float32)} else np.float64)
    return values if type(values) is np.ndarray and values.size > 0 and values.dtype in DTYPES else None


def _densified(x: Any) -> Floats:
    if (cells := x.shape[0] * x.shape[1]) > MOST_DENSIFIED:
        raise FoldwiseError(
            f"This estimator works on dense rows, and these would have {cells:,} cells, past the limit of "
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

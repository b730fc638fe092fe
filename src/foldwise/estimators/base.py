"""What the estimators share: scikit-learn's conventions for input, and prediction."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import assert_all_finite, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import Floats, Integers
from foldwise.models.linear import Linear
from foldwise.tables.blocks import ArrayRows

DTYPES = (np.float64, np.float32)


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
        return ArrayRows(replace(self.rows.block, cell=cell if self.kept is None else cell[self.kept]))


class Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    _many_targets = False
    _takes_sparse = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self._many_targets
        tags.input_tags.sparse = self._takes_sparse
        return tags

    def _training(self, x: Any, y: Any, sample_weight: Any, *, reset: bool = True) -> Training:
        """Whether x is finite is left to the pass over it, which finds that out for free."""
        plain = _is_plain(x) and type(y) is np.ndarray and y.dtype == np.float64 and y.shape == x.shape[:1]
        if plain and reset and not hasattr(self, "feature_names_in_"):
            self.n_features_in_ = x.shape[1]
        else:
            x, y = validate_data(
                self, x, y, reset=reset, multi_output=self._many_targets, y_numeric=True, **self._checks()
            )
            y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        if reset:
            self._flat = y.ndim == 1
        if not np.isfinite(y).all():
            raise FoldwiseError("The target contains NaN or infinity. Remove those rows.")
        if not isinstance(x, np.ndarray):
            assert_all_finite(x)
            x = _canonical(x)
        weight, kept, given = _weights(sample_weight, len(y)), None, len(y)
        if weight is not None and not weight.all():
            kept = np.flatnonzero(weight)
            x, y, weight = x[kept], y[kept], weight[kept]
        return Training(ArrayRows.of(x, y, weight), given, kept)

    def _features(self, x: Any) -> Any:
        if _is_plain(x) and x.shape[1] == getattr(self, "n_features_in_", 0) and not hasattr(self, "feature_names_in_"):
            return x
        check_is_fitted(self)
        return validate_data(self, x, reset=False, **self._checks())

    def _checks(self) -> dict[str, Any]:
        return {"accept_sparse": self._takes_sparse and "csr", "dtype": DTYPES, "ensure_all_finite": False}

    def _shaped(self, values: Floats) -> Any:
        """Without the last axis, which is the targets', if y was one-dimensional."""
        return values[..., 0][()] if self._flat else values


class LinearRegressor(Regressor):
    def _keep(self, model: Linear, intercept: Floats | None = None) -> None:
        self._model = model
        self.coef_ = self._shaped(model.weights).T
        self.intercept_ = self._shaped(model.intercept if intercept is None else intercept)

    def predict(self, X: Any) -> Any:
        x = self._features(X)
        if isinstance(x, np.ndarray):
            with np.errstate(invalid="ignore"):
                fitted = self._model.predict(x)
        else:
            fitted = x @ self._model.weights + self._model.intercept
        if not np.isfinite(fitted.sum()) or not self._model.weights.any(axis=1).all():
            assert_all_finite(x, input_name="X")
        return self._shaped(fitted)


def reported_terms(centre: Floats, step: int = 512) -> Iterator[Floats]:
    """The intercept and then each weight, as combinations of the coefficients, some at a time."""
    yield np.append(-centre, 1.0)[None]
    for start in range(0, len(centre), step):
        yield np.eye(min(step, len(centre) - start), len(centre) + 1, start)


def _is_plain(x: Any) -> bool:
    """Input that needs no conversion. Checking any other costs more than a small fit."""
    return type(x) is np.ndarray and x.ndim == 2 and x.size > 0 and x.dtype in DTYPES


def _canonical(x: Any) -> Any:
    from scipy.sparse import csr_array

    matrix = csr_array(x, dtype=np.float64, copy=not x.has_canonical_format)
    matrix.sum_duplicates()
    return matrix


def _weights(sample_weight: Any, rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    weight = np.asarray(sample_weight, dtype=np.float64)
    weight = np.full(rows, weight) if weight.ndim == 0 else weight
    if weight.shape != (rows,):
        raise FoldwiseError(f"sample_weight has shape {weight.shape}, but needs one entry for each of {rows} rows.")
    if not (np.isfinite(weight) & (weight >= 0)).all():
        raise FoldwiseError("sample_weight has a negative, missing or infinite entry. Weights are zero or more.")
    if not weight.any():
        raise FoldwiseError("Every sample weight is zero, which leaves no rows. Give some a positive weight.")
    return weight

"""The polynomial and spline bases as scikit-learn transformers."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from foldwise.errors import FoldwiseError
from foldwise.features.curves import Polynomial, Spline
from foldwise.linalg.arrays import Floats


class Basis(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Each column becomes itself, standardised, followed by the columns of its curve."""

    _suffix: str

    def _curve(self, values: Floats) -> Polynomial | Spline | None:
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None) -> Self:
        x = validate_data(self, X, dtype=np.float64)
        self.curves_ = [self._curve(values) for values in x.T]
        self.mean_, self.scale_ = x.mean(axis=0), np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), 1)
        return self

    def transform(self, X: Any) -> Floats:
        check_is_fitted(self)
        x = validate_data(self, X, dtype=np.float64, reset=False)
        columns = []
        for values, mean, scale, curve in zip(x.T, self.mean_, self.scale_, self.curves_, strict=True):
            columns += [(values - mean) / scale, *([curve.columns(values)] if curve else [])]
        return np.column_stack(columns)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        names = []
        for name, curve in zip(
            OneToOneFeatureMixin.get_feature_names_out(self, input_features), self.curves_, strict=True
        ):
            names += [name, *(f"{name}_{self._suffix}{k + 2}" for k in range(curve.width if curve else 0))]
        return np.array(names, dtype=object)


class PolynomialBasis(Basis):
    """Polynomials in each column up to `degree`, orthonormal on the training rows, without interactions."""

    _suffix = "degree"

    def __init__(self, degree: int = 2) -> None:
        self.degree = degree

    def _curve(self, values: Floats) -> Polynomial | None:
        return Polynomial.fit(values, np.ones(len(values)), _at_least("degree", self.degree, 1), intercept=True)


class SplineBasis(Basis):
    """A natural cubic spline in each column, with `n_knots` at quantiles. Ridge on it penalises curvature."""

    _suffix = "spline"

    def __init__(self, n_knots: int = 10) -> None:
        self.n_knots = n_knots

    def _curve(self, values: Floats) -> Spline | None:
        return Spline.fit(values, np.ones(len(values)), _at_least("n_knots", self.n_knots, 2))


def _at_least(name: str, value: int, least: int) -> int:
    if not isinstance(value, Integral) or value < least:
        raise FoldwiseError(f"{name} must be a whole number, at least {least}, but it is {value!r}.")
    return value

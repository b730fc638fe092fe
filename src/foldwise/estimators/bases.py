"""The polynomial and spline bases as scikit-learn transformers."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import Floats, runs
from foldwise.linalg.threads import each
from foldwise.terms.curves import Polynomial, Spline

MOST_SHAPING_ROWS = 10_000


class Basis(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Each column becomes itself, standardised, followed by the columns of its curve."""

    _suffix: str

    def _curve(self, values: Floats) -> Polynomial | Spline | None:
        raise NotImplementedError

    def _shape(self, values: Floats) -> tuple[Polynomial | Spline | None, float, float]:
        values = np.ascontiguousarray(values)
        return self._curve(values), float(values.mean()), float(values.std() if np.ptp(values) else 1)

    def fit(self, X: Any, y: Any = None) -> Self:
        x = validate_data(self, X, dtype=np.float64)
        self.curves_, means, scales = zip(*each(self._shape, list(x.T), 100 * x.size), strict=True)
        self.mean_, self.scale_ = np.array(means), np.array(scales)
        return self

    def transform(self, X: Any) -> Floats:
        check_is_fitted(self)
        x = validate_data(self, X, dtype=np.float64, reset=False)
        edges = np.cumsum([0, *(1 + (curve.width if curve else 0) for curve in self.curves_)])
        out = np.empty((len(x), edges[-1]), order="F")

        def fill(rows: slice) -> None:
            for j, (values, curve) in enumerate(zip(np.ascontiguousarray(x[rows].T), self.curves_, strict=True)):
                out[rows, edges[j]] = (values - self.mean_[j]) / self.scale_[j]
                if curve:
                    out[rows, edges[j] + 1 : edges[j + 1]] = curve.columns(values)

        list(each(fill, runs(len(x), 10_000), 20 * out.size))
        return out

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
        if len(values) > MOST_SHAPING_ROWS:  # this keeps their quantiles
            values = np.sort(values)[np.linspace(0, len(values) - 1, MOST_SHAPING_ROWS).astype(int)]
        return Spline.fit(values, np.ones(len(values)), _at_least("n_knots", self.n_knots, 2))


def _at_least(name: str, value: int, least: int) -> int:
    if not isinstance(value, Integral) or value < least:
        raise FoldwiseError(f"{name} must be a whole number, at least {least}, but it is {value!r}.")
    return value

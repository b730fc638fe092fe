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
    """Expands each column into the column itself, standardised, followed by its curved basis functions."""

    _suffix: str

    def _curve(self, values: Floats) -> Polynomial | Spline | None:
        raise NotImplementedError

    def _shape(self, values: Floats) -> tuple[Polynomial | Spline | None, float, float]:
        values = np.ascontiguousarray(values)
        return self._curve(values), float(values.mean()), float(values.std() if np.ptp(values) else 1)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's mean, scale and basis functions from the training rows.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The training rows. Missing and infinite values are refused.
        y : object, default=None
            It is ignored, and is accepted only so that the transformer works in a pipeline.

        Returns
        -------
        self : PolynomialBasis or SplineBasis
            The fitted transformer.

        Examples
        --------
        >>> from foldwise import PolynomialBasis
        >>> PolynomialBasis().fit([[1, 10], [2, 20], [3, 60]]).mean_
        array([ 2., 30.])
        """
        x = validate_data(self, X, dtype=np.float64)
        self.curves_, means, scales = zip(*each(self._shape, list(x.T), 100 * x.size), strict=True)
        self.mean_, self.scale_ = np.array(means), np.array(scales)
        return self

    def transform(self, X: Any) -> Floats:
        """Expand each column into its basis functions.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            The rows to transform.

        Returns
        -------
        columns : ndarray of shape (n_rows, n_outputs)
            For each column of X in turn: the column itself, standardised, and then its curved basis functions.

        Examples
        --------
        >>> from foldwise import PolynomialBasis
        >>> PolynomialBasis(degree=2).fit([[1], [2], [3]]).transform([[1], [4]]).round(2)
        array([[-1.22,  0.71],
               [ 2.45,  7.07]])
        """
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
        """Name the columns that `transform` returns.

        Parameters
        ----------
        input_features : array-like of str of shape (n_features,), default=None
            The names of the input columns. None uses the names seen by `fit`, or else "x0", "x1" and so on.

        Returns
        -------
        names : ndarray of str of shape (n_outputs,)
            Each input's own name, followed by that name with "_degree2", "_degree3" and so on for a polynomial, or
            with "_spline2", "_spline3" and so on for a spline.

        Examples
        --------
        >>> from foldwise import PolynomialBasis
        >>> PolynomialBasis(degree=3).fit([[1], [2], [3], [4]]).get_feature_names_out(["age"]).tolist()
        ['age', 'age_degree2', 'age_degree3']
        """
        names = []
        for name, curve in zip(
            OneToOneFeatureMixin.get_feature_names_out(self, input_features), self.curves_, strict=True
        ):
            names += [name, *(f"{name}_{self._suffix}{k + 2}" for k in range(curve.width if curve else 0))]
        return np.array(names, dtype=object)


class PolynomialBasis(Basis):
    """Expand each column into polynomials that are orthonormal on the training rows.

    A column `x` becomes `p_1(x), ..., p_degree(x)`, where `p_k` has degree `k` and `p_1(x)` is `x` standardised. On
    the training rows, each has mean zero, and::

        mean(p_j(x) * p_k(x)) = 1 if j == k, and 0 otherwise

    With an intercept, these span the same curves as the powers of `x`, but they stay well conditioned at high degrees.
    There are no products of different columns, and there is no constant column.

    Parameters
    ----------
    degree : int, default=2
        The highest degree, at least 1. A column with `m` distinct values stops at degree `m - 1`, but is never dropped.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
        The mean of each column.
    scale_ : ndarray of shape (n_features,)
        The standard deviation of each column, or 1 for a constant column.
    curves_ : tuple of length n_features
        Each column's fitted polynomials of degree two and above, or None if it has none.
    n_features_in_ : int
        The number of columns of the training rows.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those columns. It is set only if X was a data frame whose column names are all strings.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from foldwise import LinearRegression, PolynomialBasis
    >>> X, y = [[1], [2], [3], [4]], [1, 4, 9, 16]
    >>> model = make_pipeline(PolynomialBasis(degree=2), LinearRegression()).fit(X, y)
    >>> model.predict([[5]]).round(2)
    array([25.])
    """

    _suffix = "degree"

    def __init__(self, degree: int = 2) -> None:
        self.degree = degree

    def _curve(self, values: Floats) -> Polynomial | None:
        return Polynomial.fit(values, np.ones(len(values)), _at_least("degree", self.degree, 1), intercept=True)


class SplineBasis(Basis):
    """Expand each column into a natural cubic spline, with knots at its quantiles.

    A column with `k` knots becomes `k - 1` columns: the column itself, standardised, and `k - 2` curved ones. A natural
    spline is cubic between the knots and straight beyond the outer ones. The curved columns are chosen so that, for
    the curve `f` that their coefficients `w` give::

        sum(w^2) is proportional to the integral of f''(x)^2

    Ridge regression on them therefore penalises curvature, as a smoothing spline does. There are no products of
    different columns, and there is no constant column.

    Parameters
    ----------
    n_knots : int, default=10
        The number of knots, at least 2, counting those at the column's minimum and maximum. A column with few distinct
        values or many ties gets fewer. With fewer than three knots, the column is only standardised.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
        The mean of each column.
    scale_ : ndarray of shape (n_features,)
        The standard deviation of each column, or 1 for a constant column.
    curves_ : tuple of length n_features
        Each column's fitted spline, or None if it has fewer than three knots.
    n_features_in_ : int
        The number of columns of the training rows.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those columns. It is set only if X was a data frame whose column names are all strings.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.pipeline import make_pipeline
    >>> from foldwise import RidgeCV, SplineBasis
    >>> X = np.linspace(0, 6, 40)[:, None]
    >>> y = np.sin(X[:, 0]) + np.random.default_rng(0).normal(scale=0.1, size=40)
    >>> model = make_pipeline(SplineBasis(n_knots=6), RidgeCV()).fit(X, y)
    >>> model.predict([[1.0], [2.0]]).round(2)
    array([0.84, 0.84])
    >>> model[0].transform(X).shape
    (40, 5)
    """

    _suffix = "spline"

    def __init__(self, n_knots: int = 10) -> None:
        self.n_knots = n_knots

    def _curve(self, values: Floats) -> Spline | None:
        if len(values) > MOST_SHAPING_ROWS:  # evenly spaced sorted values have the same quantiles as all of them
            values = np.sort(values)[np.linspace(0, len(values) - 1, MOST_SHAPING_ROWS).astype(int)]
        return Spline.fit(values, np.ones(len(values)), _at_least("n_knots", self.n_knots, 2))


def _at_least(name: str, value: int, least: int) -> int:
    if not isinstance(value, Integral) or value < least:
        raise FoldwiseError(f"{name} must be a whole number, at least {least}, but it is {value!r}.")
    return value

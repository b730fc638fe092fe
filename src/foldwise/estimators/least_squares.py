"""Ordinary least squares, with inference."""

from typing import TYPE_CHECKING, Any, Literal, Self, get_args

import numpy as np
from sklearn.utils.validation import check_is_fitted

from foldwise.errors import FoldwiseError, suggestion
from foldwise.estimators.ridge import MomentRegressor
from foldwise.linalg.arrays import Floats
from foldwise.solvers import inference
from foldwise.solvers.leave_one_out import residuals_left_out
from foldwise.solvers.path import Path, Specification
from foldwise.solvers.uncertainty import Uncertainty
from foldwise.tables.blocks import ArrayRows

if TYPE_CHECKING:
    import polars as pl


class LinearRegression(MomentRegressor):
    """Ordinary least squares, with standard errors, tests and intervals.

    The coefficients `w` and the intercept `b` minimise the sum of squared errors, with `s` the sample weights::

        sum(s * (y - X @ w - b)^2)

    If the columns are linearly dependent, many `w` fit equally well. The fit takes the one that has the least norm
    once the columns are standardised.

    Sparse input with more than 2,000 columns is solved by iteration. Such a fit has coefficients and predictions, but
    no rank, standard errors, statistics or intervals.

    Parameters
    ----------
    fit_intercept : bool, default=True
        Whether to fit the intercept `b`. If False, `b` is zero.
    std_errors : {"classical", "hc3", "cluster", "hac"}, default="classical"
        What the standard errors assume about the noise. "classical" assumes that it is independent and of even
        variance. "hc3" allows uneven variance. "cluster" allows correlation within the `groups` passed to `fit`.
        "hac" (Newey-West) allows correlation between nearby rows, which must be in time order.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        The coefficients `w`. They are one-dimensional if y was.
    intercept_ : float or ndarray of shape (n_targets,)
        The intercept `b`.
    rank_ : int
        The rank of X, after its columns are centred if there is an intercept.
    n_features_in_ : int
        The number of columns of the training rows.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those columns. It is set only if X was a data frame whose column names are all strings.

    Examples
    --------
    >>> from foldwise import LinearRegression
    >>> X, y = [[1], [2], [3], [4], [5]], [3.1, 4.9, 7.2, 8.8, 11.0]
    >>> model = LinearRegression().fit(X, y)
    >>> print(model.coef_.round(2), model.intercept_.round(2))
    [1.97] 1.09
    >>> model.std_errors_.round(3)
    array([0.055])
    """

    _robust: Uncertainty | None

    def __init__(self, *, fit_intercept: bool = True, std_errors: inference.StdErrors = "classical") -> None:
        self.fit_intercept = fit_intercept
        self.std_errors = std_errors

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the coefficients by least squares.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The training rows. Missing and infinite values are refused.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            The target, or a column for each target.
        sample_weight : float or array-like of shape (n_rows,), default=None
            The weight of each row, zero or more. None weights every row by one. A row of weight zero is left out.
            The standard errors treat weights as precisions: a row of weight two has half the noise variance.
        groups : array-like of shape (n_rows,), default=None
            The cluster of each row. Pass it if, and only if, `std_errors="cluster"`.

        Returns
        -------
        self : LinearRegression
            The fitted estimator.

        Examples
        --------
        >>> from foldwise import LinearRegression
        >>> X, y = [[1], [2], [3], [4], [5]], [3.1, 4.9, 7.2, 8.8, 11.0]
        >>> model = LinearRegression(std_errors="cluster").fit(X, y, groups=["a", "a", "b", "b", "c"])
        >>> print(model.coef_.round(2), model.std_errors_.round(3))
        [1.97] [0.03]
        """
        if self.std_errors not in (kinds := get_args(inference.StdErrors)):
            raise FoldwiseError(f"There is no std_errors={self.std_errors!r}. {suggestion(self.std_errors, kinds)}")
        if (groups is None) == (self.std_errors == "cluster"):
            raise FoldwiseError('Pass groups to fit if, and only if, std_errors="cluster".')
        training = self._training(X, y, sample_weight)
        rows = training.rows if groups is None else training.grouped(groups)
        self._log_weights = _log_weights(rows)
        self._robust = None
        self.__dict__.pop("rank_", None)
        self._fit_rows(rows)
        if self._solution.path:
            self.rank_ = len(self._path.softness)
            if self.std_errors != "classical":
                self._robust = inference.robust(rows, self._path, self._model, self._uncertainty, self.std_errors)
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows to the fit. The result is that of one fit to all the rows so far, up to rounding.

        Only a summary of the earlier rows is kept, so the data need not fit in memory. The first rows may come from
        `fit` instead, unless they were sparse with more than 2,000 columns. This method needs
        `std_errors="classical"`, because the other kinds need every row's final residual.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows to add, with the same columns as the earlier rows.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            The target, or a column for each target.
        sample_weight : float or array-like of shape (n_rows,), default=None
            The weight of each row, zero or more. None weights every row by one. A row of weight zero is left out.

        Returns
        -------
        self : LinearRegression
            The fitted estimator.

        Examples
        --------
        >>> from foldwise import LinearRegression
        >>> X, y = [[1], [2], [3], [4], [5]], [3.1, 4.9, 7.2, 8.8, 11.0]
        >>> model = LinearRegression().partial_fit(X[:3], y[:3]).partial_fit(X[3:], y[3:])
        >>> model.coef_.round(2)
        array([1.97])
        """
        if self.std_errors != "classical":
            raise FoldwiseError("Robust standard errors need every row's final residual. Use fit.")
        self._log_weights = getattr(self, "_log_weights", 0.0) + _log_weights(self._add_rows(X, y, sample_weight))
        self.rank_, self._robust = len(self._path.softness), None
        return self

    def _model_for(self, targets: int) -> tuple[Specification, Floats]:
        return Specification(self.fit_intercept).unpenalised(), np.zeros(1)

    @property
    def _path(self) -> Path:
        check_is_fitted(self)
        if self._solution.path is None:
            raise AttributeError("A sparse fit this wide is solved by iteration, and has no inference.")
        return self._solution.path

    @property
    def _uncertainty(self) -> Uncertainty:
        path = self._path
        return self._robust or inference.classical(path, self._solution.squared_error)

    @property
    def _variances(self) -> Floats:
        return self._uncertainty.reported()

    @property
    def std_errors_(self) -> Any:
        """The standard errors of the coefficients, of the kind that `std_errors` names.

        Returns
        -------
        std_errors : ndarray of shape (n_features,) or (n_targets, n_features)
            One for each entry of `coef_`. It is NaN where the rows do not determine the coefficient, as for a column
            that depends linearly on others.

        Examples
        --------
        >>> from foldwise import LinearRegression
        >>> X, y = [[1], [2], [3], [4], [5]], [3.1, 4.9, 7.2, 8.8, 11.0]
        >>> LinearRegression(std_errors="hc3").fit(X, y).std_errors_.round(3)
        array([0.047])
        """
        return self._shaped(np.sqrt(self._variances[1:])).T

    @property
    def intercept_std_error_(self) -> Any:
        """The standard error of the intercept, of the kind that `std_errors` names.

        Returns
        -------
        std_error : float or ndarray of shape (n_targets,)
            One for each target. It is zero if no intercept is fitted.

        Examples
        --------
        >>> from foldwise import LinearRegression
        >>> X, y = [[1], [2], [3], [4], [5]], [3.1, 4.9, 7.2, 8.8, 11.0]
        >>> print(LinearRegression().fit(X, y).intercept_std_error_.round(3))
        0.183
        """
        return self._shaped(np.sqrt(self._variances[0]))

    @property
    def covariance_(self) -> Any:
        """The covariance matrix of the estimates, of the kind that `std_errors` names.

        Returns
        -------
        covariance : ndarray of shape (n_terms, n_terms) or (n_targets, n_terms, n_terms)
            The terms are the intercept, if one is fitted, and then the columns of X. The entries of a term that the
            rows do not determine are NaN.

        Examples
        --------
        >>> from foldwise import LinearRegression
        >>> X, y = [[1], [2], [3], [4], [5]], [3.1, 4.9, 7.2, 8.8, 11.0]
        >>> LinearRegression().fit(X, y).covariance_.round(4)
        array([[ 0.0334, -0.0091],
               [-0.0091,  0.003 ]])
        """
        uncertainty = self._uncertainty
        spreads = np.stack([*map(uncertainty.spread, range(len(uncertainty.scale)))])[:, int(not self.fit_intercept) :]
        return (spreads @ spreads.mT)[0 if self._flat else slice(None)]

    @property
    def statistics_(self) -> dict[str, Any]:
        """Summary statistics of the fit, by name. With `n` the number of rows, they are::

            r2, adjusted_r2      the share of variance explained; uncentred if there is no intercept
            squared_error        the weighted sum of squared residuals
            degrees_of_freedom   the number of independent terms, counting the intercept
            noise_variance       squared_error / (n - degrees_of_freedom)
            noise_variance_ml    squared_error / n, the maximum likelihood estimate
            residual_sd          the square root of noise_variance
            log_likelihood       under Gaussian noise
            aic, bic             the information criteria, with degrees_of_freedom parameters
            f, f_p_value         the classical F test that all the coefficients are zero
            weight_error         the sum of the coefficients' variances

        Returns
        -------
        statistics : dict
            Each value is a float, or an ndarray of shape (n_targets,) if y was two-dimensional.

        Examples
        --------
        >>> from foldwise import LinearRegression
        >>> X, y = [[1], [2], [3], [4], [5]], [3.1, 4.9, 7.2, 8.8, 11.0]
        >>> statistics = LinearRegression().fit(X, y).statistics_
        >>> print(statistics["r2"].round(3), statistics["residual_sd"].round(3))
        0.998 0.174
        """
        weight_error = self._variances[1:].sum(axis=0)
        found = inference.statistics(self._path, self._solution.squared_error, self._log_weights)
        return {name: self._shaped(values) for name, values in (found | {"weight_error": weight_error}).items()}

    def summary(self, level: float = 0.95) -> "pl.DataFrame":
        """Tabulate each estimate with its standard error, t test and confidence interval.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level of the intervals, between 0 and 1.

        Returns
        -------
        table : polars.DataFrame of shape (n_targets * n_terms, 8)
            A row for each target and term. The columns are `target` (its position), `term`, `estimate`, `std_error`,
            `t`, `p_value` (two-sided), and the interval's ends `low` and `high`. What cannot be estimated is null.

        Examples
        --------
        >>> from foldwise import LinearRegression
        >>> X, y = [[1], [2], [3], [4], [5]], [3.1, 4.9, 7.2, 8.8, 11.0]
        >>> table = LinearRegression().fit(X, y).summary(level=0.9)
        >>> for term, low, high in table.select("term", "low", "high").rows():
        ...     print(f"{term}: {low:.2f} to {high:.2f}")
        intercept: 0.66 to 1.52
        x0: 1.84 to 2.10
        """
        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", [f"x{place}" for place in range(self.n_features_in_)])
        estimates = np.vstack([np.reshape(self.intercept_, -1), self._model.weights])
        start = int(not self.fit_intercept)
        tests = self._uncertainty.tests(estimates[start:], self._variances[start:], level)
        return _table("term", ["intercept", *names][start:], tests)

    def predict_interval(self, X: Any, level: float = 0.95, of: Literal["row", "mean"] = "row") -> tuple[Any, Any]:
        """Give an interval around each prediction, from the t distribution.

        The interval reaches `t * sqrt(variance)` to each side. For the mean, the variance is that of the prediction.
        For a new row, the noise variance is added to it.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The rows to predict.
        level : float, default=0.95
            The probability that an interval should cover, between 0 and 1.
        of : {"row", "mean"}, default="row"
            Whether to cover the target of a new row of weight one, or the mean of the target at X.

        Returns
        -------
        low, high : ndarray of shape (n_rows,) or (n_rows, n_targets)
            The ends of the intervals. They are NaN where the training rows do not determine the prediction.

        Examples
        --------
        >>> from foldwise import LinearRegression
        >>> X, y = [[1], [2], [3], [4], [5]], [3.1, 4.9, 7.2, 8.8, 11.0]
        >>> low, high = LinearRegression().fit(X, y).predict_interval([[6]])
        >>> print(low.round(2), high.round(2))
        [12.11] [13.71]
        """
        if of not in ("row", "mean"):
            raise FoldwiseError(f"An interval is of a 'row' or of the 'mean', not of {of!r}.")
        fitted, uncertainty = self.predict(X), self._uncertainty
        variance = uncertainty.mean_variance(self._features(X)) + (of == "row") * uncertainty.noise_variance
        reach = self._shaped(uncertainty.quantile(level) * np.sqrt(variance))
        return fitted - reach, fitted + reach

    def influence(self, X: Any, y: Any, sample_weight: Any = None) -> "pl.DataFrame":
        """Measure how much each training row affects the fit.

        The estimator does not keep its training data, so pass the same data that it was fitted to.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_features)
            The training rows.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            The training targets.
        sample_weight : float or array-like of shape (n_rows,), default=None
            The training weights, if there were any.

        Returns
        -------
        table : polars.DataFrame of shape (n_targets * n_rows, 6)
            A row for each target and each training row of positive weight. The columns are `target` and `row` (their
            positions), `residual`, `leverage`, `cooks_distance` (null at leverage one) and `loo_residual`, the row's
            residual from a fit to all the other rows.

        Examples
        --------
        >>> from foldwise import LinearRegression
        >>> X, y = [[1], [2], [3], [4], [5]], [3.1, 4.9, 7.2, 8.8, 11.0]
        >>> table = LinearRegression().fit(X, y).influence(X, y)
        >>> table["leverage"].round(2).to_list()
        [0.6, 0.3, 0.2, 0.3, 0.6]
        """
        noise, training = self._uncertainty.noise_variance, self._training(X, y, sample_weight, reset=False)
        rows, specification = training.rows, Specification(self.fit_intercept).unpenalised()
        if rows.count != self._path.training.count:
            raise FoldwiseError(f"influence needs the {self._path.training.count} rows that were fitted.")
        columns = inference.influence(rows.block, self._path, self._model, noise)
        columns["loo_residual"] = residuals_left_out(rows, specification, 0.0)
        return _table("row", np.arange(rows.count) if training.kept is None else training.kept, columns)


def _log_weights(rows: ArrayRows | None) -> float:
    return 0.0 if rows is None or rows.block.weight is None else float(np.log(rows.block.weight).sum())


def _table(name: str, labels: Any, columns: dict[str, Floats]) -> "pl.DataFrame":
    import polars as pl

    count, targets = next(iter(columns.values())).shape
    keys = {"target": np.repeat(np.arange(targets), count), name: np.tile(labels, targets)}
    return pl.DataFrame(keys | {key: values.T.ravel() for key, values in columns.items()}, nan_to_null=True)

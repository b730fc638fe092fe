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
    """Minimises |y - Xw - b|^2. Among equally good weights it takes the least norm in standardised columns.

    Parameters
    ----------
    fit_intercept : whether to fit b.
    std_errors : "classical", "hc3", "cluster" (pass `groups` to `fit`) or "hac" (rows in time order).

    Attributes
    ----------
    std_errors_, intercept_std_error_ : shaped like `coef_` and `intercept_`; NaN for a dependent column.
    covariance_ : of the intercept, if there is one, and then the weights; ([targets,] terms, terms).
    statistics_ : R2, noise variance, log-likelihood, AIC, BIC, F and more, by name.
    rank_ : of the centred X.
    """

    _robust: Uncertainty | None

    def __init__(self, *, fit_intercept: bool = True, std_errors: inference.StdErrors = "classical") -> None:
        self.fit_intercept = fit_intercept
        self.std_errors = std_errors

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        if self.std_errors not in (kinds := get_args(inference.StdErrors)):
            raise FoldwiseError(f"There is no std_errors={self.std_errors!r}. {suggestion(self.std_errors, kinds)}")
        if (groups is None) == (self.std_errors == "cluster"):
            raise FoldwiseError('Pass groups to fit if, and only if, std_errors="cluster".')
        training = self._training(X, y, sample_weight)
        rows = training.rows if groups is None else training.grouped(groups)
        self._log_weights = _log_weights(rows)
        self._robust = None
        self._fit_rows(rows)
        if self._solution.path:
            self.rank_ = len(self._path.softness)
            if self.std_errors != "classical":
                self._robust = inference.robust(rows, self._path, self._model, self._uncertainty, self.std_errors)
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The result is that of one fit to all the rows so far."""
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
        return self._shaped(np.sqrt(self._variances[1:])).T

    @property
    def intercept_std_error_(self) -> Any:
        return self._shaped(np.sqrt(self._variances[0]))

    @property
    def covariance_(self) -> Any:
        uncertainty = self._uncertainty
        spreads = np.stack([*map(uncertainty.spread, range(len(uncertainty.scale)))])[:, int(not self.fit_intercept) :]
        return (spreads @ spreads.mT)[0 if self._flat else slice(None)]

    @property
    def statistics_(self) -> dict[str, Any]:
        weight_error = self._variances[1:].sum(axis=0)
        found = inference.statistics(self._path, self._solution.squared_error, self._log_weights)
        return {name: self._shaped(values) for name, values in (found | {"weight_error": weight_error}).items()}

    def summary(self, level: float = 0.95) -> "pl.DataFrame":
        """A row for each target and term: estimate, std_error, t, p_value, low and high."""
        names = getattr(self, "feature_names_in_", [f"x{place}" for place in range(self.n_features_in_)])
        estimates = np.vstack([np.reshape(self.intercept_, -1), self._model.weights])
        start = int(not self.fit_intercept)
        tests = self._uncertainty.tests(estimates[start:], self._variances[start:], level)
        return _table("term", ["intercept", *names][start:], tests)

    def predict_interval(self, X: Any, level: float = 0.95, of: Literal["row", "mean"] = "row") -> tuple[Any, Any]:
        """The low and high ends for a new row of weight one, or for the mean at X."""
        if of not in ("row", "mean"):
            raise FoldwiseError(f"An interval is of a 'row' or of the 'mean', not of {of!r}.")
        fitted, uncertainty = self.predict(X), self._uncertainty
        variance = uncertainty.mean_variance(self._features(X)) + (of == "row") * uncertainty.noise_variance
        reach = self._shaped(uncertainty.quantile(level) * np.sqrt(variance))
        return fitted - reach, fitted + reach

    def influence(self, X: Any, y: Any, sample_weight: Any = None) -> "pl.DataFrame":
        """Given the training data again: residual, leverage, loo_residual and cooks_distance for each row."""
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

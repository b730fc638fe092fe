"""The whole automatic search as a scikit-learn estimator."""

from numbers import Integral
from typing import Any, Self

import narwhals as nw
import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from foldwise.api.fitting import fit
from foldwise.linalg.arrays import Floats


class AutoRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """The default search of `fit`, for pipelines, `cross_val_score` and the like.

    It takes arrays, and frames with labels, dates and missing cells, so it needs no encoder, imputer or scaler.

    Parameters
    ----------
    effort : {"quick", "normal", "deep"}, default="normal"
        How hard to search.
    cv : int, float, "loo" or splitter, default=None
        The folds that choose the model, as for `fit`.
    time : str, default=None
        A column of the frame that holds dates or numbers. Each fold then trains only on earlier times.
    loss : {"squared", "absolute"}, default="squared"
        The loss that chooses.
    select : {"best", "simplest"}, default=None
        Take the lowest loss, or the simplest model within one standard error of it. None prefers a line that ties.
    random_state : int, RandomState or None, default=0
        Seeds the folds and every sample. None draws a new seed for each fit.

    Attributes
    ----------
    fit_ : Fit
        Everything that the search found. An array's columns are named x0, x1 and so on.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had any.

    Examples
    --------
    >>> import foldwise as fw, polars as pl
    >>> rows = pl.read_csv("examples/penguins.csv", null_values="NA").drop_nulls("body_mass_g")
    >>> model = fw.AutoRegressor(effort="quick").fit(rows.select("species", "sex"), rows["body_mass_g"])
    >>> round(model.fit_.error.rmse, -2)
    300.0
    """

    def __init__(
        self,
        effort: str = "normal",
        *,
        cv: Any = None,
        time: str | None = None,
        loss: str = "squared",
        select: str | None = None,
        random_state: Any = 0,
    ) -> None:
        self.effort, self.cv, self.time, self.loss = effort, cv, time, loss
        self.select, self.random_state = select, random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search for the best model of y, and fit it.

        Parameters
        ----------
        X : array or frame of shape (rows, columns)
            The features.
        y : array of shape (rows,)
            The target.
        sample_weight : array of shape (rows,), default=None
            Each row's weight.
        groups : array of shape (rows,), default=None
            Rows with the same value are held out together.

        Returns
        -------
        AutoRegressor
            This estimator.

        Examples
        --------
        >>> import foldwise as fw, numpy as np
        >>> x = np.arange(19.0)[:, None]
        >>> model = fw.AutoRegressor().fit(x, 2 * x[:, 0] + np.resize([1, -1], 19))
        >>> model.fit_.model
        'least squares'
        """
        columns = self._columns(X, reset=True)
        if y is None:
            raise ValueError("AutoRegressor requires y to be passed, but the target y is None.")
        y = column_or_1d(
            check_array(y, ensure_2d=False, dtype=np.float64, input_name="y", ensure_min_samples=2), warn=True
        )
        check_consistent_length(X, y, groups)
        weights = None if sample_weight is None else _check_sample_weight(sample_weight, y[:, None])
        codes = None if groups is None else np.unique(np.asarray(groups), return_inverse=True)[1]
        roles: dict[str, Any] = {}
        for role, values in (("target", y), ("weights", weights), ("group", codes)):
            if values is not None:
                roles[role] = role + "_" * max(
                    len(name) for name in ["", *columns] if name.lower().startswith(role) or not name
                )
                columns[roles[role]] = values
        settings = {name: getattr(self, name) for name in ("effort", "cv", "time", "loss", "select")}
        if not isinstance(seed := self.random_state, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        self.fit_ = fit(columns, **roles, **settings, seed=int(seed))
        return self

    def predict(self, X: Any) -> Floats:
        """Predict each row.

        Parameters
        ----------
        X : array or frame of shape (rows, columns)
            The features, as in `fit`.

        Returns
        -------
        ndarray of shape (rows,)
            The predictions.

        Examples
        --------
        >>> import foldwise as fw, numpy as np
        >>> x = np.arange(19.0)[:, None]
        >>> model = fw.AutoRegressor().fit(x, 2 * x[:, 0] + np.resize([1, -1], 19))
        >>> model.predict([[10]]).round().tolist()
        [20.0]
        """
        return self._predicted(X, 0.9)["prediction"].to_numpy(writable=True)

    def predict_interval(self, X: Any, level: float = 0.9) -> Floats:
        """Give each row an interval that is calibrated on held-out errors.

        Parameters
        ----------
        X : array or frame of shape (rows, columns)
            The features, as in `fit`.
        level : float, default=0.9
            The share of new rows that the intervals are to cover.

        Returns
        -------
        ndarray of shape (rows, 2)
            The low and high ends.

        Examples
        --------
        >>> import foldwise as fw, numpy as np
        >>> x = np.arange(19.0)[:, None]
        >>> model = fw.AutoRegressor().fit(x, 2 * x[:, 0] + np.resize([1, -1], 19))
        >>> model.predict_interval([[10]]).round().tolist()
        [[19.0, 21.0]]
        """
        return self._predicted(X, level).select("low", "high").to_numpy(writable=True)

    def _predicted(self, x: Any, level: float) -> pl.DataFrame:
        check_is_fitted(self)
        return self.fit_.predict(self._columns(x, reset=False), level)

    def _columns(self, x: Any, reset: bool) -> dict[str, Any]:
        """By the names that the first fit gave them."""
        if nw.dependencies.is_into_dataframe(x):
            validate_data(self, x, reset=reset, skip_check_array=True)
            cells = [column.to_native() for column in nw.from_native(x, eager_only=True).iter_columns()]
        else:
            cells = list(validate_data(self, x, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan").T)
        names = getattr(self, "feature_names_in_", [f"x{place}" for place in range(len(cells))])
        return dict(zip(map(str, names), cells, strict=True))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = True
        return tags

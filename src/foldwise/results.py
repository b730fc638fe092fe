"""What a fit found, as frozen records. Tables are polars frames."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import polars as pl

PREDICTION_LEVEL = 0.9  # of the intervals in `held_out` and `effects`


class Deferred[Value]:
    """A value that is worked out when it is first wanted."""

    def __init__(self, make: Callable[[], Value]) -> None:
        self._make = make

    @classmethod
    def of(cls, value: Value) -> Deferred[Value]:
        return cls(lambda: value)

    @property
    def value(self) -> Value:
        value = self._make()
        self._make = lambda: value  # which frees whatever making it needed
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return Deferred.of, (self.value,)


@dataclass(frozen=True)
class ErrorEstimate:
    """How wrong predictions are on rows that took no part in choosing or fitting the model."""

    rmse: float
    low: float  # an interval for the RMSE
    high: float
    level: float
    baseline_rmse: float  # of predicting the training rows' mean
    r2: float  # 1 - (rmse / baseline_rmse)^2
    mae: float
    method: str
    rows: int  # that were scored
    selection_rmse: float | None = None  # the winner's own score, which the choosing flatters
    last_value_rmse: float | None = None  # of each series' previous value, which the model is not told
    loss: float | None = None  # where absolute loss selects: twice the mean pinball loss
    baseline_loss: float | None = None  # that of the training rows' quantile
    # Forward in time. The naive forecasts know only what the model knew.
    horizon: int | None = None  # the figures are for forecasts up to this many steps ahead
    naive_rmse: float | None = None  # of each series' last known value
    season: int | None = None  # in steps, if repeating a season beats repeating the last value
    seasonal_naive_rmse: float | None = None  # of each series' last known season
    last_season_rmse: float | None = None  # of each series' value one season earlier, which the model may not be told
    heavy_tailed: bool = False  # whether a few huge errors rule the RMSE, so that only the MAE is well known


@dataclass(frozen=True)
class Finding:
    code: str
    message: str
    columns: tuple[str, ...] = ()
    rows: tuple[int, ...] = ()  # counted from zero, as in `held_out`


@dataclass(frozen=True)
class ColumnUse:
    name: str
    kind: Literal["number", "category", "date", "ignored"]
    role: Literal["target", "feature", "weights", "group", "time", "cluster", "folds", "unused"]
    note: str = ""  # how it was read, or why it was left out


@dataclass(frozen=True)
class WaldTest:
    """An F test of one or more linear hypotheses about the coefficients."""

    f: float
    df: int  # the number of hypotheses
    residual_df: float
    p_value: float
    # For one hypothesis: its left side minus its right, with a 95% interval.
    estimate: float | None = None
    std_error: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Estimation:
    """The coefficients of one linear model, and what goes with them."""

    model: str
    cv_rmse: float | None  # on the scale of the response; None without validation
    rows: int  # that it was fitted to
    selected: bool  # whether it was chosen among others on the same rows
    std_errors: str
    coefficients: pl.DataFrame
    statistics: dict[str, float | None]
    spectrum: pl.DataFrame
    ridge_path: pl.DataFrame
    influence: pl.DataFrame
    anova: pl.DataFrame
    dfbetas: pl.DataFrame  # row, the place of a coefficient, and its DFBETAS
    references: dict[str, str]  # the label that each category's coefficients are measured from
    absorbed: dict[str, int]  # how many labels each fixed effect has
    clusters: dict[str, int]  # how many clusters the standard errors have, by the column that names them


@dataclass(frozen=True)
class Additive:
    """The terms of an additive model: the winner, or the readable model beside one that is close to it."""

    model: str
    cv_rmse: float | None
    noise_variance: float
    terms: pl.DataFrame  # each curve's and set of labels' effective degrees of freedom; the variance between labels
    curves: pl.DataFrame  # their estimates, with 95% credible bands


@dataclass(frozen=True)
class Drivers:
    """What the chosen model does with its columns."""

    effects: Deferred[pl.DataFrame]
    slopes: Deferred[pl.DataFrame]
    leading_slopes: Deferred[pl.DataFrame]  # those of the few columns that a summary shows
    explained: Deferred[pl.DataFrame]  # a typical held-out row and the worst misses, a few contributions each


@dataclass(frozen=True)
class Member:
    """A chosen model apart from its rows, or one member of a blend."""

    model: str  # as in the leaderboard
    degree: int | None
    transform: str
    power: float  # of the target that it fits; zero is the logarithm
    alpha: float | None
    gamma: float | None
    setting: float  # a number of trees, or the weight of local solves
    weight: float


@dataclass(frozen=True)
class ModelRecipe:
    settings: str  # the keywords of `fit`, as JSON
    members: tuple[Member, ...]
    group: str | None  # the column whose groups were held out whole, whether it was named or found


@dataclass(frozen=True)
class Timeline:
    """What the `time` and `series` of a forecast's held-out rows are."""

    name: str
    dated: bool  # whether the times count days from 1970
    series: str | None


@dataclass(frozen=True)
class Drift:
    """How a column of new rows differs most from the training rows."""

    column: str
    what: str  # "mean", "spread", "missing" or the "share" of a label
    label: str | None  # in lower case
    before: float
    now: float


@dataclass(frozen=True)
class Score:
    """How a model did on labelled rows. Intervals are at 90%."""

    target: str
    rows: int  # that were scored
    skipped: int  # for lack of a target, a weight or a prediction
    rmse: float
    low: float
    high: float
    mae: float
    r2: float  # against predicting the training rows' mean
    bias: float  # the mean of prediction less actual
    bias_low: float
    bias_high: float
    below: float  # the share of the rows that are at or under their predictions
    quantile: float | None  # that the model predicts, unless it is the mean or the median
    coverage: float  # the share of the rows that lie inside their prediction intervals
    level: float  # of those intervals
    weights: str | None  # the column that weighed these rows
    claim_weights: str | None  # the one that weighed the rows of the claim
    claimed: ErrorEstimate | None
    judged_at: float | None  # the quantile of the first model that it was compared with, which may be itself
    pinball: float | None  # the loss at that quantile
    difference: float  # its RMSE less that of the first model or, where there is one, its pinball loss less that one's
    difference_low: float
    difference_high: float
    drifted: tuple[Drift, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    target: str  # in whose units the predictions and errors are
    response: str  # what the coefficients and the leaderboard are of: the target, or a formula's transform of it
    formula: str | None
    named: bool  # whether the user named the model or its terms, which are then fitted as asked
    target_mean: float
    rows: int  # with a target
    model: str  # the winner, in words
    error: ErrorEstimate | None  # None without validation
    test: ErrorEstimate | None
    new_groups: ErrorEstimate | None  # for rows of new subjects, if that is clearly worse; see the `groups` finding
    leaderboard: pl.DataFrame
    estimation: Estimation
    additive: Additive | None
    held_out: pl.DataFrame
    timeline: Timeline | None
    folds: pl.DataFrame
    importances: pl.DataFrame
    drivers: Drivers
    learning_curve: pl.DataFrame | None
    drop_costs: pl.DataFrame | None
    recipe: ModelRecipe | None  # release 0.1.0 saved none
    points: pl.DataFrame  # the data, if there is a single numeric feature
    findings: tuple[Finding, ...]
    columns: tuple[ColumnUse, ...]
    notes: tuple[str, ...]
    command: str
    seed: int
    version: str

    @property
    def effects(self) -> pl.DataFrame:
        return self.drivers.effects.value

    @property
    def slopes(self) -> pl.DataFrame:
        return self.drivers.slopes.value

    @property
    def coefficients(self) -> pl.DataFrame:
        return self.estimation.coefficients

    @property
    def statistics(self) -> Statistics:
        return Statistics(self.estimation.statistics)

    @property
    def spectrum(self) -> pl.DataFrame:
        return self.estimation.spectrum

    @property
    def ridge_path(self) -> pl.DataFrame:
        return self.estimation.ridge_path

    @property
    def influence(self) -> pl.DataFrame:
        return self.estimation.influence


class Statistics(dict[str, float | None]):
    """Figures by name, as keys or as attributes. Which there are depends on the model."""

    def __getattr__(self, name: str) -> float | None:
        if name not in self:
            raise AttributeError(f"This model has no statistic {name!r}. It has {', '.join(self)}.")
        return self[name]

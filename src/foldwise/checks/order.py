"""Whether the rows follow one another in time, so that shuffled folds would claim too small an error."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from foldwise.checks.residuals import Residuals
from foldwise.checks.subjects import find_series
from foldwise.checks.timelines import LEAST_TIMES, has_running_column, sorted_columns, timelines
from foldwise.linalg.arrays import Floats
from foldwise.results import Finding
from foldwise.terms.recipes import OVERVIEW
from foldwise.terms.survey import Survey
from foldwise.validation.units import time_keys

MOST_TIMELINES = 4
LEAST_CORRELATION = 0.25  # between neighbouring errors; knowing one then lowers the next by 3%
MOST_ROWS = 50_000


@dataclass(frozen=True)
class Order:
    columns: tuple[str, ...]  # a date, or a year and its parts; none is the order of the rows
    correlation: float  # zero if there is none to speak of
    is_time: bool = True  # whether the columns' type, names or values say so, and not just their order
    series: str | None = None
    drifts: bool = False  # whether errors would be correlated but for a line's own trend and seasons

    @property
    def name(self) -> str:
        return " and ".join(map(repr, self.columns)) or "the order of the rows"

    def extrapolation_finding(self, shuffled_rmse: float) -> Finding:
        return Finding(
            "time_order",
            f"The model that shuffled folds chose forecasts clearly worse than their RMSE of {shuffled_rmse:.4g}. So "
            f"the choice and the error above come from folds forward in {self.name}. If new rows will only fill in "
            "gaps among these, ask for shuffled folds with --cv 10.",
            self.columns,
        )

    def finding(self, shuffled_rmse: float | None) -> Finding:
        """`shuffled_rmse` is the error of shuffled folds, if forward ones took their place."""
        said = f"Errors resemble the ones just before them (correlation {self.correlation:.2f}), so shuffled folds "
        if shuffled_rmse is not None:
            said += (
                f"claim too little: an RMSE of {shuffled_rmse:.4g}. The error above comes from folds forward in "
                f"{self.name}. If new rows will only fill in gaps among these, ask for shuffled folds with --cv 10."
            )
        elif not self.columns:
            said += "claim too little if the rows are in time order or come in batches. If so, use --time or --group."
        else:
            said += (
                f"may claim too little for a forecast. To predict the future, use --time {','.join(self.columns)!r}."
            )
        return Finding("time_order", said, self.columns)


def along_a_timeline(survey: Survey) -> Order | None:
    """The first timeline along which errors are correlated, or else just the first.

    The errors are a straight line's, since a flexible model would hide their correlation by interpolating.
    """
    candidates = sorted(timelines(survey), key=lambda pair: not pair[1])[:MOST_TIMELINES]
    residuals = Residuals(survey, OVERVIEW)
    if not candidates or (errors := residuals.errors()) is None:
        return Order(candidates[0][0], 0.0) if candidates else None
    for columns, followed in candidates:
        series = find_series(survey, time_keys(survey.sample.frame, columns))
        # Rows that follow a date are likely a series to begin with, so less evidence will do.
        if correlation := _along(residuals.sample.frame, errors, columns, series, 1.5 if followed else 3.0):
            return Order(columns, correlation, series=series)
    columns, followed = candidates[0]
    if followed and len(columns) == 1 and (timeless := residuals.errors(*columns)) is not None:
        series = find_series(survey, time_keys(survey.sample.frame, columns))
        drifts = _along(residuals.sample.frame, timeless, columns, series, 3.0) > 0
        return Order(columns, 0.0, series=series, drifts=drifts)
    return Order(columns, 0.0)


def along_a_sorted_column(survey: Survey, smooth: Residuals) -> Order | None:
    """A number that sorts the rows, if errors follow one another along it even after a smooth curve in every column.

    A flexible model can interpolate along a number that only nearly sorts them, so then the order is that of the rows.
    """
    frame = survey.sample.frame
    if len(survey.columns) < 2 or _is_sorted_by(survey.sample.y, 1.0):
        return None
    names = sorted_columns(frame, survey.columns)
    if not (names or has_running_column(frame, survey.columns)) or (errors := smooth.errors()) is None:
        return None
    columns = (max(names, key=lambda one: frame[one].n_unique()),) if names else ()
    correlation = _along(smooth.sample.frame, errors, columns, None, 3.0) if names else _serial_correlation(errors)
    return Order(columns, correlation, is_time=False) if correlation else None


def along_the_rows(held_out: pl.DataFrame) -> Order | None:
    """Rows that are sorted by their target have errors in streaks too, but that says nothing of time."""
    first = held_out.head(MOST_ROWS).filter(repeat=0)
    errors = (actual := first["actual"].to_numpy()) - first["prediction"].to_numpy()
    if errors.std() <= 1e-9 * actual.std() or _is_sorted_by(actual, 0.97):
        return None
    return Order((), _serial_correlation(errors), is_time=False)


def _is_sorted_by(y: Floats, share: float) -> bool:
    """Whether that share of the target's steps go one way."""
    steps = np.diff(y)
    return bool(max((steps > 0).sum(), (steps < 0).sum()) >= share * np.count_nonzero(steps))


def _along(frame: pl.DataFrame, errors: Floats, columns: tuple[str, ...], series: str | None, doubt: float) -> float:
    """The correlation of the mean errors at neighbouring times or, if it is higher, of those within each series."""
    table = pl.DataFrame({"time": time_keys(frame, columns), "error": errors, "series": frame[series] if series else 0})
    table = table.drop_nulls("time").sort("series", "time")
    means = table.group_by("time").agg(pl.mean("error")).sort("time")["error"].to_numpy()
    # A short cycle, such as that of trading days in months, can hide the correlation of direct neighbours.
    by_time = _serial_correlation(means, doubt) or max(_serial_correlation(means, 3.0, lag) for lag in (2, 3))
    within = table.select(pl.col("error") - pl.mean("error").over("series")).to_series().to_numpy()
    return max(by_time, _serial_correlation(within) if series else 0.0)


def _serial_correlation(errors: Floats, doubt: float = 3.0, lag: int = 1) -> float:
    """The rank correlation of each error with an earlier one; zero if weak, or within `doubt` standard errors."""
    ranks = pl.Series(errors[:MOST_ROWS]).rank().to_numpy()
    ranks = ranks - ranks.mean()
    if len(ranks) < LEAST_TIMES or not ranks.any():
        return 0.0
    correlation = float(ranks[lag:] @ ranks[:-lag] / (ranks @ ranks))
    return correlation if correlation > max(LEAST_CORRELATION, doubt / np.sqrt(len(ranks))) else 0.0

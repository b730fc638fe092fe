"""Whether the rows follow one another in time, so that shuffled folds would flatter a model."""

import re
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from foldwise.features.building import OVERVIEW, Builder
from foldwise.features.design import Design
from foldwise.features.survey import Survey
from foldwise.linalg.arrays import Floats
from foldwise.linalg.moments import Products
from foldwise.models.path import Specification, ridge_point
from foldwise.results import Finding
from foldwise.tables.dataset import Chunk
from foldwise.tables.table import Column

# "Time" and "days" are not on the list, since they are as often a dose or a duration.
DATE_NAME = re.compile(r"(?i)(^|[^a-z])(year|yr|date|datetime|timestamp|month|week|quarter|period)($|[^a-z])")
RATE_NAME = re.compile(r"(?i)(^|[^a-z])per($|[^a-z])|/")
MOST_COLUMNS = 2000  # in the line whose residuals are checked


@dataclass(frozen=True)
class Order:
    column: str | None  # None is the order of the rows
    correlation: float  # zero if there is none to speak of

    def finding(self, shuffled_rmse: float | None) -> Finding:
        """The error of shuffled folds is given if it was replaced by that of forward ones."""
        said = (
            f"Each error resembles the last (correlation {self.correlation:.2f}), so shuffled folds flatter the model"
        )
        if self.column is None:
            said += " if the rows are in time order or come in batches. If so, use --time or --group."
        elif shuffled_rmse is None:
            said += f". To predict the future, use --time {self.column!r}."
        else:
            said += (
                f": their RMSE is {shuffled_rmse:.4g}. The error above comes from folds forward in {self.column!r}. "
                "If you will only fill in gaps between known dates, ask for shuffled folds with --cv 10."
            )
        return Finding("time_order", said, (self.column,) if self.column else ())


def along_a_column(survey: Survey, features: tuple[Column, ...]) -> Order | None:
    """By the first date that the rows follow, up or down, perhaps starting over for each site."""
    sample, names = survey.sample, {column.name for column in features}
    for column in features:
        if (
            _is_calendar(column, sample)
            and (cells := sample.frame.get_column(column.name).drop_nulls()).n_unique() >= 20
        ):
            steps = np.diff(cells.to_physical().to_numpy())
            if max((steps > 0).sum(), (steps < 0).sum()) > 0.9 * np.count_nonzero(steps):
                survey = replace(survey, sources=tuple(one for one in survey.sources if one.column in names))
                design = Builder(survey, len(sample.y)).design(OVERVIEW)
                if design.width > MOST_COLUMNS:
                    return None
                return Order(column.name, _correlation_by_date(design, design.affordable(sample), column.name))
    return None


def _is_calendar(column: Column, sample: Chunk) -> bool:
    """A number counts if it is named like a date, and most of its steps are alike."""
    if column.kind != "number" or not DATE_NAME.search(column.name) or RATE_NAME.search(column.name):
        return column.kind == "date"
    steps = np.diff(sample.frame.get_column(column.name).drop_nulls().unique().sort().to_numpy())
    return len(steps) > 0 and bool(np.isclose(steps, np.median(steps), rtol=0.05, atol=0).mean() > 0.6)


def along_the_rows(held_out: pl.DataFrame) -> Order | None:
    first = held_out.head(50_000).filter(repeat=0)
    errors = (first["actual"] - first["prediction"]).to_numpy()
    return Order(None, _serial_correlation(errors)) if errors.std() > 1e-9 * first["actual"].to_numpy().std() else None


def _correlation_by_date(design: Design, sample: Chunk, date: str) -> float:
    """Of a straight line's residuals. A flexible model would hide it, by interpolating between dates."""
    x, y = design.encode(sample.frame), sample.y[:, None]
    alpha = 1e-4 * sample.weights.sum() if design.width > len(y) / 4 else 1e-6 * sample.weights.sum()
    line = ridge_point(Products.of(x, y, sample.weight), Specification(standardised=True), alpha).model(alpha)
    errors = pl.DataFrame({"date": sample.frame.get_column(date), "error": (y - line.predict(x))[:, 0]})
    if np.std(errors["error"].to_numpy()) <= 1e-4 * y.std():
        return 0.0
    return _serial_correlation(errors.drop_nulls().group_by("date").mean().sort("date")["error"].to_numpy())


def _serial_correlation(errors: Floats) -> float:
    """The rank correlation of each error with the one before; zero if it is weak, or chance explains it."""
    ranks = pl.Series(errors[:50_000]).rank().to_numpy()
    ranks = ranks - ranks.mean()
    if len(ranks) < 20 or not ranks.any():
        return 0.0
    correlation = float(ranks[1:] @ ranks[:-1] / (ranks @ ranks))
    return correlation if correlation > max(0.25, 3 / np.sqrt(len(ranks))) else 0.0

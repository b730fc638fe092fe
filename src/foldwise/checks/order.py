"""Whether the rows follow one another in time, so that shuffled folds would flatter a model."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from foldwise.checks.timelines import LEAST_TIMES, timelines
from foldwise.linalg.arrays import Floats
from foldwise.linalg.moments import Products
from foldwise.results import Finding
from foldwise.solvers.path import Specification, ridge_point
from foldwise.tables.dataset import Chunk
from foldwise.terms.design import Design
from foldwise.terms.recipes import OVERVIEW
from foldwise.terms.survey import Survey
from foldwise.validation.units import time_keys

MOST_COLUMNS = 2000  # in the line whose residuals are checked
MOST_TIMELINES = 4


@dataclass(frozen=True)
class Order:
    columns: tuple[str, ...]  # a date, or a year and its parts; none is the order of the rows
    correlation: float  # zero if there is none to speak of

    def finding(self, shuffled_rmse: float | None) -> Finding:
        """`shuffled_rmse` is the error of shuffled folds, if forward ones took their place."""
        said = (
            f"Each error resembles the last (correlation {self.correlation:.2f}), so shuffled folds flatter the model"
        )
        if not self.columns:
            said += " if the rows are in time order or come in batches. If so, use --time or --group."
        elif shuffled_rmse is None:
            remedy = f"use --time {self.columns[0]!r}" if len(self.columns) == 1 else "leave out --cv and --repeats"
            said += f". To predict the future, {remedy}."
        else:
            said += (
                f": their RMSE is {shuffled_rmse:.4g}. The error above comes from folds forward in {self.name}. "
                "If you will only fill in gaps between known dates, ask for shuffled folds with --cv 10."
            )
        return Finding("time_order", said, self.columns)

    @property
    def name(self) -> str:
        return " and ".join(map(repr, self.columns))


def along_a_column(survey: Survey) -> Order | None:
    """The order of the first timeline along which errors are correlated, or else that of the first timeline."""
    sample = survey.sample
    candidates = sorted(timelines(sample.frame, survey.columns), key=lambda pair: not pair[1])[:MOST_TIMELINES]
    if not candidates:
        return None
    design = OVERVIEW.design(survey, len(sample.y))
    if design.width > MOST_COLUMNS:
        return None
    errors = _line_errors(design, sample := design.affordable(sample))
    for columns, followed in candidates if errors.std() > 1e-4 * sample.y.std() else ():
        table = pl.DataFrame({"time": time_keys(sample.frame, columns), "error": errors}).drop_nulls()
        in_order = table.group_by("time").mean().sort("time")["error"].to_numpy()
        # Rows that follow a date are likely a series to begin with, so less evidence will do.
        if correlation := _serial_correlation(in_order, 1.5 if followed else 3.0):
            return Order(columns, correlation)
    return Order(candidates[0][0], 0.0)


def along_the_rows(held_out: pl.DataFrame) -> Order | None:
    first = held_out.head(50_000).filter(repeat=0)
    errors = (first["actual"] - first["prediction"]).to_numpy()
    return Order((), _serial_correlation(errors)) if errors.std() > 1e-9 * first["actual"].to_numpy().std() else None


def _line_errors(design: Design, sample: Chunk) -> Floats:
    """The errors of a straight line. A flexible model would hide their correlation, by interpolating between dates."""
    x, y = design.encode(sample.frame), sample.y[:, None]
    alpha = 1e-4 * sample.weights.sum() if design.width > len(y) / 4 else 1e-6 * sample.weights.sum()
    line = ridge_point(Products.of(x, y, sample.weight), Specification(standardised=True), alpha).model(alpha)
    return (y - line.predict(x))[:, 0]


def _serial_correlation(errors: Floats, doubt: float = 3.0) -> float:
    """The rank correlation of each error with the one before; zero if weak, or within `doubt` standard errors."""
    ranks = pl.Series(errors[:50_000]).rank().to_numpy()
    ranks = ranks - ranks.mean()
    if len(ranks) < LEAST_TIMES or not ranks.any():
        return 0.0
    correlation = float(ranks[1:] @ ranks[:-1] / (ranks @ ranks))
    return correlation if correlation > max(0.25, doubt / np.sqrt(len(ranks))) else 0.0

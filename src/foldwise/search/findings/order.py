"""Whether the rows follow one another in time, so that shuffled folds would flatter a model."""

import numpy as np
import polars as pl

from foldwise.features.design import Design
from foldwise.linalg.arrays import Floats
from foldwise.linalg.moments import Products
from foldwise.models.path import Specification, ridge_point
from foldwise.tables.dataset import Chunk
from foldwise.tables.table import Column


def ordering_date(sample: Chunk, features: tuple[Column, ...]) -> str | None:
    """A date column that the rows follow, up or down, perhaps starting over for each site."""
    for column in features:
        if column.kind == "date" and (cells := sample.frame.get_column(column.name).drop_nulls()).n_unique() >= 20:
            steps = np.diff(cells.to_physical().to_numpy())
            if max((steps > 0).sum(), (steps < 0).sum()) > 0.9 * np.count_nonzero(steps):
                return column.name
    return None


def correlation_by_date(design: Design, sample: Chunk, date: str) -> float:
    """Of a straight line's residuals. A flexible model would hide it, by interpolating between dates."""
    x, y = design.encode(sample.frame), sample.y[:, None]
    alpha = 1e-4 * sample.weights.sum() if design.width > len(y) / 4 else 1e-6 * sample.weights.sum()
    line = ridge_point(Products.of(x, y, sample.weight), Specification(standardised=True), alpha).model(alpha)
    errors = pl.DataFrame({"date": sample.frame.get_column(date), "error": (y - line.predict(x))[:, 0]})
    if np.std(errors["error"].to_numpy()) <= 1e-4 * y.std():
        return 0.0
    return serial_correlation(errors.drop_nulls().group_by("date").mean().sort("date")["error"].to_numpy())


def serial_correlation(errors: Floats) -> float:
    """The rank correlation of each error with the one before; zero if it is weak, or chance explains it."""
    ranks = pl.Series(errors[:50_000]).rank().to_numpy()
    ranks = ranks - ranks.mean()
    if len(ranks) < 20 or not ranks.any():
        return 0.0
    correlation = float(ranks[1:] @ ranks[:-1] / (ranks @ ranks))
    return correlation if correlation > max(0.25, 3 / np.sqrt(len(ranks))) else 0.0

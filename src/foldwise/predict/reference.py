"""What a model keeps of its training rows, to explain new rows against."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats, Integers
from foldwise.predict.on_columns import OnColumns
from foldwise.predict.probe import Probe
from foldwise.tables.dataset import Chunk
from foldwise.tables.expressions import dense_codes

BACKGROUND_ROWS, CANDIDATE_ROWS, DRAWS = 64, 1000, 50


@dataclass(frozen=True)
class Reference:
    baseline: float  # the mean prediction
    centres: Floats  # for an additive model, the mean of each column's part
    background: pl.DataFrame  # for any other, rows that stand for the training rows

    @classmethod
    def of(cls, model: OnColumns, sample: Chunk, sizes: Mapping[str, float], seed: int) -> Reference:
        """`sizes` has the columns' importances."""
        if model.linear and model.is_additive:
            centres = np.average(model.parts(model.own(sample.frame)), axis=0, weights=sample.weights)
            return cls(model.linear.level + float(centres.sum()), centres, pl.DataFrame())
        probe = Probe.spread_over(model, sample, 6000)
        return cls(probe.mean, np.zeros(0), _background(probe.first(CANDIDATE_ROWS), sizes, seed))


def _background(probe: Probe, sizes: Mapping[str, float], seed: int) -> pl.DataFrame:
    """Of many seeded draws, the one whose columns and predictions have means most like those of all the rows.

    A kernel holds training rows already. For any other model, each row is mixed with its nearest neighbour, so that the
    model file holds no real one.
    """
    random, frame = np.random.default_rng(seed), probe.rows
    points = np.hstack([_points(frame.get_column(name)) * sizes.get(name, 1.0) for name in probe.model.columns])
    traits = np.column_stack([points, probe.usual])
    draws = [_systematic(probe, random) for _ in range(DRAWS)]
    rows = min(draws, key=lambda draw: float(np.square(traits[draw].mean(axis=0) - probe.shares @ traits).sum()))
    if probe.model.predictor.stored_entries:
        return frame[rows]
    distances = np.square(points).sum(axis=1) - 2 * points[rows] @ points.T
    distances[np.arange(len(rows)), rows] = np.inf
    others = distances.argmin(axis=1)

    def mixed(cells: pl.Series) -> pl.Series:
        either = cells.gather(np.where(random.random(len(rows)) < 0.5, rows, others))
        if not cells.dtype.is_float() or cells.n_unique() < 0.2 * len(cells):
            return either
        middle = (cells.to_numpy()[rows] + cells.to_numpy()[others]) / 2
        return pl.Series(cells.name, np.where(np.isnan(middle), either.to_numpy(), middle), nan_to_null=True)

    return pl.DataFrame([*map(mixed, frame)])


def _systematic(probe: Probe, random: np.random.Generator) -> Integers:
    """A row from each of some equal shares of the predictions."""
    order = np.argsort(probe.usual, kind="stable")
    marks = (np.arange(BACKGROUND_ROWS) + random.random(BACKGROUND_ROWS)) / BACKGROUND_ROWS
    return order[np.minimum(np.searchsorted(probe.shares[order].cumsum(), marks), len(order) - 1)]


def _points(cells: pl.Series) -> Floats:
    """The column as numbers of about unit variance: itself, or an indicator for each of its commonest labels."""
    cells = cells.alias("")
    if cells.dtype == pl.String:
        codes = dense_codes(cells)
        return np.asarray(codes[:, None] == np.argsort(-np.bincount(codes), kind="stable")[:10], dtype=float)
    values = cells.to_physical().cast(pl.Float64).fill_null(strategy="mean").fill_null(0).to_numpy()
    return np.asarray((values - values.mean()) / (values.std() or 1))[:, None]

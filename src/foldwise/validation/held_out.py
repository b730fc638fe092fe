"""The last pass: each fold's model predicts the rows that it never saw."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats, Integers
from foldwise.results import ErrorEstimate
from foldwise.tables.dataset import Chunk, Dataset
from foldwise.validation.error_interval import LEVEL, Refitting, forward_interval, is_heavy_tailed, rmse_interval

CLUSTERS = 4096  # the errors of more rows or groups than this are summed in batches, for their variance
MOST_ROWS_KEPT = 500_000
SUMS = ("rows", "weight", "squared", "absolute", "baseline")


@dataclass(frozen=True)
class HeldOut:
    """One repeat's predictions for the rows of a chunk."""

    fold: Integers  # -1 where no fold holds the row out
    prediction: Floats
    baseline: Floats
    label: Integers | None = None  # the fold to report, where each row is its own
    ahead: Integers | None = None  # in time: how many steps past its fold's training rows each row is
    naive: Floats | None = None  # (..., rows): the naive forecasts
    shown: Mapping[str, Floats | pl.Series] = field(default_factory=dict)  # further columns for the table of rows


@dataclass(frozen=True)
class HeldOutErrors:
    """Sums of the errors, and a sample of the rows."""

    folds: Floats  # (folds, SUMS)
    clusters: Floats  # (2, CLUSTERS): the weight and squared error of each cluster of rows
    rows: list[pl.DataFrame]
    naive: Floats  # the weighted squared errors of each naive forecast, in any shape
    furthest: int  # the most steps ahead that a row was forecast

    def __add__(self, other: HeldOutErrors) -> HeldOutErrors:
        folds, clusters = self.folds + other.folds, self.clusters + other.clusters
        furthest = max(self.furthest, other.furthest)
        return HeldOutErrors(folds, clusters, self.rows + other.rows, self.naive + other.naive, furthest)

    def mean(self, name: str) -> float:
        return float(self.folds[:, SUMS.index(name)].sum() / self.folds[:, 1].sum())

    def estimate(self, method: str, refitting: Refitting, repeats: int = 1, timed: bool = False) -> ErrorEstimate:
        squared, baseline = self.mean("squared"), self.mean("baseline")
        low, high = (forward_interval if timed and len(self.folds) > 1 else rmse_interval)(self.clusters, refitting)
        return ErrorEstimate(
            rmse=squared**0.5,
            low=min(low, squared**0.5),
            high=max(high, squared**0.5),
            level=LEVEL,
            baseline_rmse=baseline**0.5,
            r2=1 - squared / baseline if baseline else 0.0,
            mae=self.mean("absolute"),
            method=method,
            rows=round(self.folds[:, 0].sum() / repeats),
            heavy_tailed=squared > 1e-18 * baseline and is_heavy_tailed(self.clusters),
        )


@dataclass(frozen=True)
class HeldOutPass:
    """How each row is predicted, and which rows' errors are taken to be independent."""

    names: Sequence[str]  # the columns that the functions read
    folds: int
    predict: Callable[[Chunk], list[HeldOut]]
    cluster: Callable[[Chunk], Integers]

    def run(self, dataset: Dataset, seed: int, repeats: int = 1) -> HeldOutErrors:
        sampled = dataset.sample_positions(MOST_ROWS_KEPT // repeats, seed)

        def on_chunk(chunk: Chunk) -> HeldOutErrors:
            weight, cluster, kept = chunk.weights, self.cluster(chunk) % CLUSTERS, sampled(chunk)
            folds, clusters, rows = np.zeros((self.folds, len(SUMS))), np.zeros((2, CLUSTERS)), []
            naive, furthest = np.zeros(()), 0
            for repeat, held in enumerate(self.predict(chunk)):
                residual, scored = chunk.y - held.prediction, held.fold >= 0
                squared, baseline = weight * residual**2, weight * (chunk.y - held.baseline) ** 2
                sums = (None, weight, squared, weight * np.abs(residual), baseline)
                folds += np.stack([np.bincount(held.fold + 1, values, self.folds + 1)[1:] for values in sums], 1)
                clusters += [np.bincount(cluster, values * scored, CLUSTERS) for values in (weight, squared)]
                columns = {
                    "row": chunk.row,
                    "fold": held.fold if held.label is None else held.label,
                    "actual": chunk.y,
                    "prediction": held.prediction,
                }
                if held.naive is not None and held.ahead is not None:
                    naive = np.square(held.naive - chunk.y) @ (weight * scored)
                    furthest = int((held.ahead * scored).max())
                    columns["ahead"] = held.ahead
                cells: dict[str, Any] = {**columns, "weight": weight, **held.shown}
                table = pl.DataFrame({name: values[kept] for name, values in cells.items()})
                rows.append(table.filter(scored[kept]).with_columns(repeat=pl.lit(repeat, pl.Int64)))
            return HeldOutErrors(folds, clusters, rows, naive, furthest)

        return dataset.reduce(self.names, on_chunk, HeldOutErrors.__add__)

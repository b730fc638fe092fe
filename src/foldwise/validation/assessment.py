"""The last pass: each fold's model predicts the rows that it never saw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats, Integers
from foldwise.tables.dataset import Chunk, Dataset

CLUSTERS = 4096  # the errors of more rows or groups than this are summed in batches, for their variance
MOST_ROWS_KEPT = 500_000
SUMS = ("rows", "weight", "squared", "absolute", "baseline", "last_value")


@dataclass(frozen=True)
class HeldOut:
    """One repeat's predictions for the rows of a chunk."""

    fold: Integers  # -1 where no fold holds the row out
    prediction: Floats
    baseline: Floats
    label: Integers | None = None  # the fold to report, where each row is its own


@dataclass(frozen=True)
class Assessment:
    folds: Floats  # (folds, SUMS)
    clusters: Floats  # (2, CLUSTERS): the weight and squared error of independent pieces of the rows
    rows: list[pl.DataFrame]

    def __add__(self, other: "Assessment") -> "Assessment":
        return Assessment(self.folds + other.folds, self.clusters + other.clusters, self.rows + other.rows)

    def mean(self, name: str) -> float:
        return float(self.folds[:, SUMS.index(name)].sum() / self.folds[:, 1].sum())


@dataclass(frozen=True)
class Assessor:
    names: Sequence[str]  # the columns that the functions read
    folds: int
    predict: Callable[[Chunk], list[HeldOut]]
    cluster: Callable[[Chunk], Integers]
    last_value: Callable[[Chunk], Floats] | None = None

    def run(self, dataset: Dataset, seed: int, repeats: int = 1) -> Assessment:
        sampled = dataset.sample_positions(MOST_ROWS_KEPT // repeats, seed)

        def on_chunk(chunk: Chunk) -> Assessment:
            weight, cluster, kept = chunk.weights, self.cluster(chunk) % CLUSTERS, sampled(chunk)
            folds, clusters, rows = np.zeros((self.folds, len(SUMS))), np.zeros((2, CLUSTERS)), []
            last = weight * (chunk.y - self.last_value(chunk)) ** 2 if self.last_value else 0 * weight
            for repeat, held in enumerate(self.predict(chunk)):
                residual, scored = chunk.y - held.prediction, held.fold >= 0
                squared, baseline = weight * residual**2, weight * (chunk.y - held.baseline) ** 2
                sums = (None, weight, squared, weight * np.abs(residual), baseline, last)
                folds += np.stack([np.bincount(held.fold + 1, values, self.folds + 1)[1:] for values in sums], 1)
                clusters += [np.bincount(cluster, values * scored, CLUSTERS) for values in (weight, squared)]
                columns = {
                    "row": chunk.row,
                    "fold": held.fold if held.label is None else held.label,
                    "actual": chunk.y,
                    "prediction": held.prediction,
                }
                table = pl.DataFrame({name: values[kept] for name, values in (columns | {"weight": weight}).items()})
                rows.append(table.filter(scored[kept]).with_columns(repeat=pl.lit(repeat, pl.Int64)))
            return Assessment(folds, clusters, rows)

        return dataset.reduce(self.names, on_chunk, Assessment.__add__)

"""What drives any predictor: each input's importance and effect curve."""

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Integers
from foldwise.predict.predictor import Change, Predictor
from foldwise.tables.dataset import Chunk
from foldwise.validation.calibration import Calibration

PROBED_ROWS = (64, 256)  # the fewest and the most; there are fewer where predictions are costly
PROBING_WORK = 3e9
MOST_CURVES = 100
GRID_POINTS, LONE_GRID_POINTS = 21, 120  # the second is for the curve of a model with one input
EFFECT_COLUMNS = {"term": pl.String, "kind": pl.String, "x": pl.Float64, "label": pl.String}


def probed_rows(sample: Chunk, count: int, seed: int) -> Integers:
    random = np.random.default_rng(seed)
    rows = random.permutation(len(sample.y))[:count]
    return rows if sample.weight is None else random.choice(len(sample.y), count, p=sample.weight / sample.weight.sum())


class Probe:
    """A seeded sample of rows, on which the predictor is tried with one input changed at a time."""

    def __init__(self, predictor: Predictor, sample: Chunk, seed: int) -> None:
        self.predictor, self.sample, self.inputs = predictor, sample, predictor.design.inputs
        work = len(self.inputs) * max(predictor.stored_entries, 1)
        rows = probed_rows(sample, int(np.clip(PROBING_WORK / (work + 1), *PROBED_ROWS)), seed)
        self.x = predictor.design.encode(sample.frame[rows])
        self.usual = predictor.evaluate(self.x)[0]

    def importances(self) -> pl.DataFrame:
        """How far each input moves the prediction, in the target's units.

        It is the root mean squared change when the input is shuffled, over root two. For a sum of terms that is
        the standard deviation of the term's contribution, which is computed directly.
        """
        sample, count = self.sample.thinned(max(500_000 // (self.x.shape[1] + 1), 100)), len(self.x)
        if (parts := self.predictor.contributions(sample.frame)) is not None:
            parts -= np.average(parts, axis=0, weights=sample.weights)
            sizes = np.sqrt(np.average(np.square(parts), axis=0, weights=sample.weights))
        else:
            shuffled = np.roll(self.x, 1, axis=0)
            changed = self.predictor.changed(
                self.x, [Change(span, count, shuffled[:, span]) for *_, span in self.inputs]
            )
            sizes = np.sqrt(np.square(np.reshape(changed, (-1, count)) - self.usual).mean(axis=1) / 2)
        sources = [source for source, _, _ in self.inputs]
        names = {"term": [source.name for source in sources], "column": [source.column for source in sources]}
        table = pl.DataFrame(names | {"importance": sizes}, schema_overrides=dict.fromkeys(names, pl.String))
        return table.sort("importance", descending=True, maintain_order=True)

    def sizes(self, importances: pl.DataFrame) -> dict[str, float]:
        """The importance of each source."""
        return dict(importances.select("term", "importance").iter_rows())

    def effects(self, importances: pl.DataFrame, calibration: Calibration) -> pl.DataFrame:
        """The mean prediction as one input runs through its values and the others keep theirs."""
        spans = {source.name: (term, span) for source, term, span in self.inputs}
        alone = len(spans) == 1
        rows = 1 if alone else max(len(self.x) // 16, min(len(self.x), 4))
        changes, points = [], []
        for name in importances["term"][:MOST_CURVES]:
            term, span = spans[name]
            if grid := term.grid(self.x[:, span], LONE_GRID_POINTS if alone else GRID_POINTS):
                changes.append(Change(span, rows, np.repeat(grid.columns, rows, axis=0)))
                points += [(name, grid.kind, *value) for value in zip(grid.numbers, grid.labels, strict=True)]
        curves = np.concatenate([np.zeros(0), *self.predictor.changed(self.x, changes)]).reshape(-1, rows).mean(axis=1)
        if len(spans) > 1:
            curves += self.usual.mean() - self.usual[:rows].mean()  # a few rows give the shape, and all give the level
        table = pl.DataFrame([*pl.DataFrame(points, EFFECT_COLUMNS, orient="row"), pl.Series("prediction", curves)])
        low, high = map(calibration.bounded, calibration.interval(curves, 0.9))
        return table.with_columns(low=low, high=high) if alone else table

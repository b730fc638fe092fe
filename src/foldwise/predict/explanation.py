"""What drives any model's predictions: each column's importance and effect curve."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats
from foldwise.predict.predictor import Model
from foldwise.solvers.expansion import Expansion
from foldwise.solvers.linear import Linear
from foldwise.tables.dataset import Chunk
from foldwise.terms.terms import Category, Number
from foldwise.validation.calibration import Calibration

PROBED_ROWS = (64, 256)  # fewer where predictions are dear
PROBING_WORK = 3e9
MOST_CURVES = 100
MOST_LEVELS = 30
SETTINGS = {"term": pl.String, "kind": pl.String, "x": pl.Float64, "label": pl.String}


@dataclass(frozen=True)
class Change:
    """The probe's first rows, over and over, with other values in one term's columns."""

    span: slice
    rows: int
    values: Floats  # (a multiple of rows, the term's width)


class Probe:
    """A seeded sample of rows on which the model is tried with one column changed."""

    def __init__(self, model: Model, sample: Chunk, seed: int) -> None:
        self.model, self.sample, design, function = model, sample, model.design, model.function
        self.line = function if isinstance(function, Linear) and design.interactions is None else None
        work = len(design.terms) * (function.points.size if isinstance(function, Expansion) else 1)
        count, random = int(np.clip(PROBING_WORK / (work + 1), *PROBED_ROWS)), np.random.default_rng(seed)
        rows = random.permutation(len(sample.y))[:count]
        if sample.weight is not None:
            rows = random.choice(len(sample.y), count, p=sample.weight / sample.weight.sum())
        self.x = design.encode(sample.frame[rows])
        self.values = function.predict(self.x)[:, 0]
        self.usual = model.output(self.values)

    def importances(self) -> pl.DataFrame:
        """How far a column moves the prediction, in the target's units.

        It is the root mean squared change when the column is shuffled, over root two. For a sum of terms that is
        the standard deviation of the term's contribution, which is computed directly.
        """
        design, sample, count = self.model.design, self.sample, len(self.x)
        spans = [span for _, span in design.spans()]
        if self.line and self.model.output.power == 1:
            sample = sample.thinned(max(500_000 // (design.width + 1), 100))
            x = design.encode(sample.frame)
            x -= np.average(x, axis=0, weights=sample.weights)
            x *= self.line.weights[:, 0]
            parts = x if len(spans) == design.width else np.add.reduceat(x, [span.start for span in spans], axis=1)
            sizes = np.sqrt(np.average(np.square(parts), axis=0, weights=sample.weights))
        else:
            shuffled = np.roll(self.x, 1, axis=0)
            changed = self._predictions([Change(span, count, shuffled[:, span]) for span in spans])
            sizes = np.sqrt(np.square(np.reshape(changed, (-1, count)) - self.usual).mean(axis=1) / 2)
        sources = [term.source for term in design.terms]
        names = {"term": [source.name for source in sources], "column": [source.column for source in sources]}
        table = pl.DataFrame(names | {"importance": sizes}, schema_overrides=dict.fromkeys(names, pl.String))
        return table.sort("importance", descending=True, maintain_order=True)

    def effects(self, ranked: pl.DataFrame, calibration: Calibration) -> pl.DataFrame:
        """The mean prediction as one column runs through its values and the others keep theirs."""
        spans = {term.source.name: (term, span) for term, span in self.model.design.spans()}
        alone = len(spans) == 1
        rows = 1 if alone else max(len(self.x) // 16, min(len(self.x), 4))
        changes, settings = [], []
        for name in ranked["term"][:MOST_CURVES]:
            term, span = spans[name]
            places, labels, values = _settings(term, self.x[:, span], 120 if alone else 21)
            kind = {"number": "number", "days": "date"}.get(term.source.aspect, "category")
            changes.append(Change(span, rows, np.repeat(values, rows, axis=0)))
            settings += [(name, kind, place, label) for place, label in zip(places, labels, strict=True)]
        curves = np.concatenate([np.zeros(0), *self._predictions(changes)]).reshape(-1, rows).mean(axis=1)
        if len(spans) > 1:
            curves += self.usual.mean() - self.usual[:rows].mean()  # a few rows give the shape, and all the level
        table = pl.DataFrame(settings, SETTINGS, orient="row")
        table = pl.DataFrame([*table, pl.Series("prediction", curves)])
        low, high = calibration.interval(curves, 0.9)
        return table.with_columns(low=low, high=high) if alone else table

    def _predictions(self, changes: Sequence[Change]) -> list[Floats]:
        model, found = self.model, []
        if self.line:
            for change in changes:
                weights = self.line.weights[change.span, 0]
                rest = self.values[: change.rows] - self.x[: change.rows, change.span] @ weights
                found.append(model.output(np.resize(rest, len(change.values)) + change.values @ weights))
            return found
        for start in range(0, len(changes), 32):
            copies = []
            for change in changes[start : start + 32]:
                copies.append(np.tile(self.x[: change.rows], (len(change.values) // change.rows, 1)))
                copies[-1][:, change.span] = change.values
            x = np.concatenate(copies)
            if model.design.interactions:
                model.design.interactions.write(x)
            found += np.split(model.predict(x), np.cumsum([len(copy) for copy in copies])[:-1])
        return found


def _settings(term: Number | Category, seen: Floats, count: int) -> tuple[list[object], list[object], Floats]:
    """The values to try, as numbers or labels, and their columns of the design."""
    if isinstance(term, Category):
        common = np.sort(np.argsort(-seen.sum(axis=0), kind="stable")[:MOST_LEVELS])
        return [None] * len(common), [term.levels[level] for level in common], np.eye(term.width)[common]
    grid = np.linspace(term.low, term.high, count)
    if term.logarithm:
        shift = term.logarithm.shift
        grid = np.geomspace(term.low + shift, term.high + shift, count) - shift
    values = np.empty((count, term.width))
    term.write_values(term.straightened(grid), values)
    return grid.tolist(), [None] * count, values

"""What drives any model's predictions: each column's importance and effect curve."""

import numpy as np
import polars as pl

from foldwise.features.terms import Category, Number
from foldwise.linalg.arrays import Floats
from foldwise.models.fitted import Model
from foldwise.models.linear import Linear
from foldwise.tables.dataset import Chunk
from foldwise.validation.calibration import Calibration

ROWS = 256  # on which a model that is not a plain sum is probed
BACKGROUND = 12
MOST_CURVES = 100
MOST_LEVELS = 30
EFFECTS = {
    "term": pl.String,
    "kind": pl.String,
    "x": pl.Float64,
    "label": pl.String,
    "prediction": pl.Float64,
}


def importances(model: Model, sample: Chunk, seed: int) -> pl.DataFrame:
    """How far a column moves the prediction, in the target's units.

    It is the root mean squared change when the column is shuffled, over root two. For a sum of terms that is
    the standard deviation of the term's contribution, which is computed directly.
    """
    design, function = model.design, model.function
    if isinstance(function, Linear) and _is_sum(model):
        sample = sample.take(slice(None, None, len(sample.y) * design.width // 500_000 + 1))
        x = design.encode(sample.frame)
        x -= np.average(x, axis=0, weights=sample.weights)
        x *= function.weights[:, 0]
        starts = [span.start for _, span in design.spans()]
        parts = x if len(starts) == design.width else np.add.reduceat(x, starts, axis=1)
        sizes = np.sqrt(np.average(np.square(parts), axis=0, weights=sample.weights))
    else:
        x = _probe(model, sample, ROWS, seed)
        usual, shuffled = model.predict_encoded(x), np.roll(x, 1, axis=0)
        changes = [_varied(model, x, span, shuffled[:, span]) - usual for _, span in design.spans()]
        sizes = np.sqrt(np.square(changes).reshape(-1, len(x)).mean(axis=1) / 2)
    names = {
        "term": [term.source.name for term in design.terms],
        "column": [term.source.column for term in design.terms],
    }
    table = pl.DataFrame(names | {"importance": sizes}, schema_overrides=dict.fromkeys(names, pl.String))
    return table.sort("importance", descending=True, maintain_order=True)


def effects(model: Model, sample: Chunk, ranked: pl.DataFrame, calibration: Calibration, seed: int) -> pl.DataFrame:
    """The mean prediction as one column runs through its values and the others keep theirs."""
    design, function = model.design, model.function
    spans = {term.source.name: (term, span) for term, span in design.spans()}
    x = _probe(model, sample, ROWS, seed)
    usual = model.predict_encoded(x).mean()
    alone = len(spans) == 1
    columns: dict[str, list[object]] = {name: [] for name in EFFECTS}
    for name in ranked["term"][:MOST_CURVES]:
        term, span = spans[name]
        places, labels, values = _settings(term, x[:, span], 120 if alone else 21)
        if isinstance(function, Linear) and _is_sum(model):
            curve = usual + (values - x[:, span].mean(axis=0)) @ function.weights[span, 0]
        else:
            rows = x[: 1 if alone else BACKGROUND]
            varied = _varied(model, np.tile(rows, (len(values), 1)), span, np.repeat(values, len(rows), axis=0))
            curve = varied.reshape(len(values), -1).mean(axis=1)
            curve += 0 if alone else usual - model.predict_encoded(rows).mean()
        kind = {"number": "number", "days": "date"}.get(term.source.aspect, "category")
        for column, cells in zip(
            EFFECTS, ([name] * len(curve), [kind] * len(curve), places, labels, curve.tolist()), strict=True
        ):
            columns[column] += cells
    table = pl.DataFrame(columns, schema=EFFECTS)
    low, high = calibration.interval(table["prediction"].to_numpy(), 0.9)
    return table.with_columns(low=low, high=high) if alone else table


def _is_sum(model: Model) -> bool:
    return model.design.interactions is None and model.output.power == 1


def _probe(model: Model, sample: Chunk, count: int, seed: int) -> Floats:
    random, share = np.random.default_rng(seed), sample.weights / sample.weights.sum()
    rows = (
        random.permutation(len(share))[:count] if sample.weight is None else random.choice(len(share), count, p=share)
    )
    return model.design.encode(sample.frame[rows])


def _varied(model: Model, x: Floats, span: slice, values: Floats) -> Floats:
    x = x.copy(order="F")
    x[:, span] = values
    if model.design.interactions:
        model.design.interactions.write(x)
    return model.predict_encoded(x)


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

"""How far each column moves the prediction, in the target's units.

A column's importance is the standard deviation of a row's prediction as that column takes other rows' values, in root
mean square over the rows. Columns that overlap take another row's values together: one of them alone would make rows
that cannot occur, and a model may well give those absurd predictions.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from foldwise.errors import listing
from foldwise.linalg.arrays import Floats, runs
from foldwise.predict.on_columns import OnColumns, selected
from foldwise.predict.probe import Change, Probe
from foldwise.tables.dataset import Chunk

OVERLAP = 0.9  # the correlation at which two numbers are judged together
CORRELATED_ROWS, WINDOW = 1000, 150  # a column is compared with at least this many on either side
PROBED_ROWS = (128, 512)  # the fewest and the most; there are fewer where predictions are costly
PROBING_WORK = 1e9
LONG_GROUP = 8  # more overlapping columns than this are a curve, such as a spectrum, and not separate quantities

type Group = tuple[str, ...]


def overlapping(frame: pl.DataFrame, columns: Sequence[str]) -> list[Group]:
    """The columns in groups. Numbers are in one group if a chain of strong correlations links them."""
    types = dict(zip(frame.columns, frame.dtypes, strict=True))
    numbers = [name for name in columns if types[name].is_float()]
    label = np.arange(len(numbers))
    if len(numbers) > 1:
        rows, step = selected(frame, numbers), frame.height // CORRELATED_ROWS + 1
        x = (rows[::step] if step > 1 else rows).to_numpy(order="fortran")
        z = _scores(np.clip(_scores(x), -3, 3))  # so that a few wild values decide nothing
        for some in runs(len(numbers), WINDOW):
            near = slice(max(some.start - WINDOW, 0), some.stop)
            linked = np.abs(z[:, some].T @ z[:, near]) > OVERLAP * len(z)
            # Each round joins the groups of a column and its neighbours, until no link is left between two groups.
            while (apart := linked & (label[some, None] != label[near])).any():
                joined = np.append(label[near][linked[place := apart.any(axis=1).argmax()]], label[some][place])
                label[: some.stop][np.isin(label[: some.stop], joined)] = joined.min()
    first, groups = dict(zip(numbers, label.tolist(), strict=True)), dict[int | str, list[str]]()
    for name in columns:
        groups.setdefault(first.get(name, name), []).append(name)
    return [tuple(group) for group in groups.values()]


def _scores(x: Floats) -> Floats:
    """Standardised, with zero for a missing cell."""
    present = np.isfinite(x)
    x = np.where(present, x - np.where(present, x, 0).sum(axis=0) / np.maximum(present.sum(axis=0), 1), 0)
    spread = np.sqrt(np.square(x).mean(axis=0))
    return np.asarray(x / np.where(spread > 0, spread, np.inf))


def group_name(group: Group) -> str:
    return (
        listing(group, LONG_GROUP)
        if len(group) <= LONG_GROUP
        else f"{group[0]} to {group[-1]} ({len(group):,} columns)"
    )


def importances(model: OnColumns, sample: Chunk, groups: Sequence[Group], seed: int) -> Floats:
    """The importance of each group."""
    if model.is_additive:
        sample = sample.thinned(max(500_000 // (model.predictor.design.width + 1), 100))
        parts = _by_group(model.parts(model.own(sample.frame)), model, groups)
        parts -= np.average(parts, axis=0, weights=sample.weights)
        mean_square = np.average(np.square(parts), axis=0, weights=sample.weights)
        return np.asarray(np.sqrt(mean_square))
    count = int(np.clip(PROBING_WORK / (2 * len(groups) * model.predictor.stored_entries + 1), *PROBED_ROWS))
    random, rows = np.random.default_rng(seed), len(sample.y)
    chosen = np.concatenate([random.permutation(rows)[:count] for _ in range(max(count // rows, 1))])
    if sample.weight is not None:
        chosen = random.choice(rows, count, p=sample.weight / sample.weight.sum())
    probe = Probe(model, model.own(sample.frame)[chosen], np.ones(len(chosen)))
    # A row's own value is left out. A flexible model has learned some of that row's noise, which any change loses.
    first, second = (
        probe.moves([Change([*map(other.get_column, group)]) for group in groups])
        for other in (probe.rows[np.roll(np.arange(len(chosen)), shift)] for shift in (1, 2))
    )
    moves = np.ma.masked_invalid(first) - np.ma.masked_invalid(second)
    return np.asarray(np.sqrt(np.square(moves).mean(axis=1).filled(0) / 2))


def _by_group(parts: Floats, model: OnColumns, groups: Sequence[Group]) -> Floats:
    if len(groups) == len(model.columns):
        return parts
    places = {name: place for place, name in enumerate(model.columns)}
    order, starts = [places[name] for group in groups for name in group], np.cumsum([0, *map(len, groups)])[:-1]
    return np.add.reduceat(parts[:, order], starts, axis=1)


def importance_table(groups: Sequence[Group], sizes: Floats) -> pl.DataFrame:
    """A row for each column. Those of one group share its name and its importance."""
    counts = [*map(len, groups)]
    names = {
        "term": pl.Series([*map(group_name, groups)], dtype=pl.String).gather(
            np.repeat(np.arange(len(groups)), counts)
        ),
        "column": pl.Series([name for group in groups for name in group], dtype=pl.String),
    }
    table = pl.DataFrame(names | {"importance": np.repeat(sizes, counts)})
    return table.sort("importance", descending=True, maintain_order=True)

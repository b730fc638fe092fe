"""Each column's contribution to each prediction. With the baseline, they add up to it.

For an additive model they are exact. Otherwise they are Shapley values: what the column adds when a background row's
cells are replaced by the row's own, one column at a time, averaged over orders and background rows. Each background row
gets one seeded order and its reverse, which settles interactions of two columns exactly. Every row is explained with
the same orders, so its result does not depend on the rows around it.
"""

import numpy as np
import polars as pl

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import Floats, Integers, runs
from foldwise.predict.on_columns import OnColumns
from foldwise.predict.reference import Reference

MOST_COLUMNS = 300  # of a model that is not separable, whose cost for a row grows with their square
CELLS_AT_ONCE = 2_000_000


def refuse_to_explain(model: OnColumns, reference: Reference | None) -> None:
    if reference is None:
        raise FoldwiseError("Release 0.1.0 saved nothing to explain a model's predictions against. Fit it again.")
    if not model.is_separable and len(model.columns) > MOST_COLUMNS:
        raise FoldwiseError(
            f"This model mixes {len(model.columns):,} columns, and it can be explained for up to {MOST_COLUMNS}. "
            "Use fewer with --features, or use --model ridge."
        )


def contributions(model: OnColumns, reference: Reference, frame: pl.DataFrame, prediction: Floats) -> Floats:
    """(rows, columns). They are NaN for a row that has no prediction."""
    frame = model.own(frame)
    found = (
        model.parts(frame) - reference.centres if model.is_additive else _shapley(model, frame, reference.background)
    )
    # A cap on the prediction, or a background whose mean is not quite the baseline, leaves a little to share out.
    found = np.nan_to_num(found, posinf=0, neginf=0)
    sizes = np.abs(found) + ~found.any(axis=1, keepdims=True)
    left = (prediction - reference.baseline - found.sum(axis=1))[:, None]
    return np.asarray(found + left * sizes / np.maximum(sizes.sum(axis=1, keepdims=True), 1e-300))


def _shapley(model: OnColumns, frame: pl.DataFrame, background: pl.DataFrame) -> Floats:
    count, width, found = background.height, len(model.columns), []
    orders = np.random.default_rng(0).permuted(np.tile(np.arange(width), (count, 1)), axis=1)
    orders = np.vstack([orders, orders[:, ::-1]])
    turns, walk = np.argsort(orders, axis=1), _by_parts if model.is_separable else _by_predicting
    for rows in runs(frame.height, CELLS_AT_ONCE // (orders.size * (1 if model.is_separable else width)) + 1):
        with np.errstate(invalid="ignore"):  # a row with an infinite cell has no contributions
            gains = np.diff(walk(model, frame[rows], background, orders), axis=2)
        # A mix of two rows can leave a formula's expression undefined. Those orders do not count.
        gains = np.ma.masked_array(gains, np.broadcast_to(~np.isfinite(gains).all(axis=2, keepdims=True), gains.shape))
        found.append(gains[:, np.arange(len(turns))[:, None], turns].mean(axis=1).filled(0))
    return np.concatenate([np.zeros((0, width)), *found])


def _by_parts(model: OnColumns, frame: pl.DataFrame, background: pl.DataFrame, orders: Integers) -> Floats:
    """The predictions along each order, from the background row to the row itself: (rows, orders, columns + 1)."""
    assert model.linear
    start = np.tile(model.parts(background), (2, 1))
    steps = model.parts(frame)[:, orders] - np.take_along_axis(start, orders, axis=1)
    sums = np.pad(steps, ((0, 0), (0, 0), (1, 0))).cumsum(axis=2)
    with np.errstate(all="ignore"):
        return model.linear.link(model.linear.level + start.sum(axis=1)[:, None] + sums)


def _by_predicting(model: OnColumns, frame: pl.DataFrame, background: pl.DataFrame, orders: Integers) -> Floats:
    """As `_by_parts`. The two ends of every walk are predicted only once."""
    rows, (walks, width) = frame.height, orders.shape
    turns, donor = np.argsort(orders, axis=1), rows + np.arange(walks)[:, None] % background.height
    mixes = []
    for place, name in enumerate(model.columns):
        replaced = turns[:, place, None] < np.arange(1, width)
        sources = np.where(replaced, np.arange(rows)[:, None, None], donor)
        pool = pl.concat([frame.get_column(name), background.get_column(name)])
        mixes.append(pool.gather(np.append(np.arange(len(pool)), sources)))
    own, start, between = np.split(model.predict(pl.DataFrame(mixes)), [rows, rows + background.height])
    found = np.empty((rows, walks, width + 1))
    found[:, :, 0], found[:, :, -1] = np.tile(start, 2), own[:, None]
    found[:, :, 1:-1] = between.reshape(rows, walks, width - 1)
    return found

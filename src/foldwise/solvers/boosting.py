"""Boosted trees of a block of rows, as a `Forest`.

A column of labels enters as each label's mean target, shrunk towards the mean of all rows. A rare label's mean would
give away its own rows' targets, so in training those rows get the mean that the other folds give it.
"""

import numpy as np

from foldwise.linalg.arrays import Floats, Integers, Mask
from foldwise.solvers.forest import Forest, LabelMeans
from foldwise.solvers.tree_growers import Growth, flattened
from foldwise.tables.blocks import Block

COMMON_ROWS = 50  # a label with this many rows hardly depends on any one of them
PRIOR_ROWS = 10  # a label's mean is shrunk as if it also had this many average rows
FOLDS = 5  # for those means, where the rows have too few subfolds to serve


def boost(growth: Growth, block: Block, ordered: Mask, labelled: Mask, binned: bool) -> Forest:
    """The trees see the `ordered` columns as they are, and the `labelled` ones as the means of their labels."""
    y, weight = block.y[:, 0], block.weights / block.weights.mean()
    mean = float(np.average(y, weights=weight))
    # Gradients are kept in single precision, so the targets are scaled to about one.
    origin, unit = (0.0, mean) if growth.logarithmic else (mean, float(np.abs(y - mean).mean()) or 1.0)
    y, fold = (y - origin) / unit, _folds(block, growth.seed)
    centred = (scores := np.log(y) if growth.logarithmic else y) - np.average(scores, weights=weight)
    means = [_label_means(block.x[:, one], one, centred, weight, fold) for one in np.flatnonzero(labelled).tolist()]
    x = np.column_stack([block.x[:, ordered], *(column for _, column in means)])
    level, trees = (growth.by_histograms if binned else growth.by_sorting)(x, y, weight)
    places = np.append(np.flatnonzero(ordered), len(ordered) + np.arange(len(means)))
    splits, thresholds, leaves = flattened(trees, places, growth.leaves)
    leaves, level = (leaves, level + np.log(unit)) if growth.logarithmic else (leaves * unit, level * unit + origin)
    return Forest(tuple(label for label, _ in means), splits, thresholds, leaves, level)


def _folds(block: Block, seed: int) -> Integers:
    """The subfolds, which keep a group's rows together, unless they are too few."""
    assert block.subfold is not None
    if len(np.unique(subfold := block.subfold[:, 0])) > 2:
        return np.asarray(np.unique(subfold, return_inverse=True)[1] % FOLDS)
    return np.random.default_rng(seed).permutation(block.count) % FOLDS


def _label_means(cells: Floats, column: int, y: Floats, weight: Floats, fold: Integers) -> tuple[LabelMeans, Floats]:
    """The means for new rows, and each training row's. `y` is centred."""
    values, label, rows = np.unique(cells, return_inverse=True, return_counts=True)
    key, shape = label * FOLDS + fold, (len(values), FOLDS)
    sums, mass = (np.bincount(key, one, np.prod(shape)).reshape(shape) for one in (weight * y, weight))
    total, whole = sums.sum(axis=1, keepdims=True), mass.sum(axis=1, keepdims=True) + PRIOR_ROWS
    means, elsewhere = (total / whole)[:, 0], (total - sums) / (whole - mass)
    return LabelMeans(column, values, means), np.where(rows[label] >= COMMON_ROWS, means[label], elsewhere[label, fold])

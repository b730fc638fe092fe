"""Boosted trees, grown by scikit-learn's histogram boosting and then copied into a `Forest`.

A column of labels enters as each label's mean target, shrunk towards the mean of all rows. A rare label's mean would
give away its own rows' targets, so in training those rows get the mean that the other folds give it.
"""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from foldwise.linalg.arrays import Floats, Integers, Mask
from foldwise.solvers.forest import Forest, LabelMeans
from foldwise.tables.blocks import Block

COMMON_ROWS = 50  # a label with this many rows hardly depends on any one of them
PRIOR_ROWS = 10  # a label's mean is shrunk as if it also had this many average rows
FOLDS = 5  # for those means, where the rows have too few subfolds to serve


@dataclass(frozen=True)
class Boosting:
    trees: int
    leaves: int
    rate: float
    least_rows: int  # in a leaf
    column_share: float  # that each split may choose from
    logarithmic: bool  # whether the trees add up to the logarithm of the mean, which needs positive targets
    seed: int

    def fit(self, block: Block, ordered: Mask, labelled: Mask) -> Forest:
        """The trees see the `ordered` columns as they are, and the `labelled` ones as the means of their labels."""
        from sklearn.ensemble import HistGradientBoostingRegressor

        y, weight = block.y[:, 0], block.weights / block.weights.mean()
        mean = float(np.average(y, weights=weight))
        # The library keeps its gradients in single precision, so it is given targets of about one.
        origin, unit = (0.0, mean) if self.logarithmic else (mean, float(np.abs(y - mean).mean()) or 1.0)
        y, fold = (y - origin) / unit, _folds(block, self.seed)
        centred = (scores := np.log(y) if self.logarithmic else y) - np.average(scores, weights=weight)
        means = [_label_means(block.x[:, one], one, centred, weight, fold) for one in np.flatnonzero(labelled).tolist()]
        model = HistGradientBoostingRegressor(
            loss="poisson" if self.logarithmic else "squared_error",
            learning_rate=self.rate,
            max_iter=self.trees,
            max_leaf_nodes=self.leaves,
            min_samples_leaf=self.least_rows,
            l2_regularization=1.0,
            max_features=self.column_share,
            categorical_features=None,
            early_stopping=False,
            random_state=self.seed % 2**32,
        )
        with _one_thread():
            x = np.column_stack([block.x[:, ordered], *(column for _, column in means)])
            model.fit(x, y, None if block.weight is None else weight)
        places = np.append(np.flatnonzero(ordered), len(ordered) + np.arange(len(means)))
        splits, thresholds, leaves = copied_trees(model, places, self.leaves)
        level = float(model._baseline_prediction.item())
        leaves, level = (leaves, level + np.log(unit)) if self.logarithmic else (leaves * unit, level * unit + origin)
        return Forest(tuple(label for label, _ in means), splits, thresholds, leaves, level)


def copied_trees(model: Any, places: Integers, most_leaves: int) -> tuple[Integers, Floats, Floats]:
    """A fitted model's splits, thresholds and leaves, as `Forest` has them. `places` renumbers its inputs.

    The library lists a tree's nodes depth first and left before right, so its leaves come in their order.
    """
    splits, thresholds, leaves = [], [], np.zeros((len(model._predictors), most_leaves))
    for number, (tree,) in enumerate(model._predictors):
        nodes = tree.nodes
        is_leaf = nodes["is_leaf"].astype(bool)
        before, inner = np.cumsum(is_leaf) - is_leaf, nodes[~is_leaf]
        columns = (np.full(len(inner), number), places[inner["feature_idx"]], before[~is_leaf], before[inner["right"]])
        splits.append(np.column_stack(columns))
        thresholds.append(inner["num_threshold"])
        leaves[number, : is_leaf.sum()] = nodes["value"][is_leaf]
    return np.concatenate(splits).astype(np.int32), np.concatenate(thresholds), leaves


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


@cache
def _openmp() -> Any:
    return ThreadpoolController().select(user_api="openmp")


def _one_thread() -> AbstractContextManager[Any]:
    """Fits run side by side. On one thread each, their sums also come in the same order on every run."""
    limit: AbstractContextManager[Any] = _openmp().limit(limits=1)
    return limit

"""Gradient boosting on scikit-learn's trees, which are then copied into plain lists.

Its histogram boosting is the quickest on many rows, but it spends a fixed time in Python on each node. On few rows that
is nearly all of the cost, so there its compiled decision trees are boosted instead.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from foldwise.linalg.arrays import Floats, Integers

PENALTY = 1.0  # a leaf's value is shrunk as if it also had this many rows with no error
ROW_SHARE = 0.5  # of the rows that shape each decision tree; all of them set its leaves' values


@dataclass(frozen=True)
class Tree:
    """Each array has an entry for each node. The root is the first, and children come after their parent."""

    left: Integers  # not positive at a leaf
    right: Integers
    column: Integers
    threshold: Floats  # a row goes right if its column is above this
    value: Floats  # at a leaf


@dataclass(frozen=True)
class Growth:
    """Both methods take targets and weights of about one, and return a level and the trees that add to it."""

    trees: int
    leaves: int
    rate: float
    least_rows: int  # in a leaf
    column_share: float  # that each split may choose from
    logarithmic: bool  # whether the trees add up to the logarithm of the mean, which needs positive targets
    seed: int

    def by_histograms(self, x: Floats, y: Floats, weight: Floats) -> tuple[float, list[Tree]]:
        from sklearn.ensemble import HistGradientBoostingRegressor

        model = HistGradientBoostingRegressor(
            loss="poisson" if self.logarithmic else "squared_error",
            learning_rate=self.rate,
            max_iter=self.trees,
            max_leaf_nodes=self.leaves,
            min_samples_leaf=self.least_rows,
            l2_regularization=PENALTY,
            max_features=self.column_share,
            categorical_features=None,
            early_stopping=False,
            random_state=self.seed % 2**32,
        )
        # Fits run side by side. On one thread each, their sums also come in the same order on every run.
        with _openmp().limit(limits=1):
            model.fit(x, y, weight if np.ptp(weight) else None)
        fields = ("left", "right", "feature_idx", "num_threshold", "value")
        trees = [Tree(*(tree.nodes[name] for name in fields)) for (tree,) in model._predictors]
        return float(model._baseline_prediction.item()), trees

    def by_sorting(self, x: Floats, y: Floats, weight: Floats) -> tuple[float, list[Tree]]:
        from sklearn import config_context
        from sklearn.tree import DecisionTreeRegressor

        ranks, between, starts = _ranked(x)
        random, mean = np.random.RandomState(self.seed % 2**32), float(np.average(y, weights=weight))
        learner = DecisionTreeRegressor(
            max_leaf_nodes=self.leaves,
            min_samples_leaf=max(round(ROW_SHARE * self.least_rows), 1),
            max_features=self.column_share,
            random_state=random,
        )
        fitted, trees = np.full(len(y), mean), []
        for _ in range(self.trees):
            # This is Newton's method. Rounding its inputs keeps the target's unit from deciding between tied splits.
            step, curvature = (y / fitted - 1, weight * fitted) if self.logarithmic else (y - fitted, weight)
            drawn = curvature * (random.permutation(len(y)) < ROW_SHARE * len(y))
            with config_context(skip_parameter_validation=True):
                tree = learner.fit(ranks, np.float32(step), np.float32(drawn), check_input=False).tree_
            leaf = tree.apply(ranks)
            actual, expected, mass = (np.bincount(leaf, weight * one, tree.node_count) for one in (y, fitted, 1))
            if self.logarithmic:
                value = self.rate * np.log((actual + PENALTY) / (expected + PENALTY))
                fitted *= np.exp(value)[leaf]
            else:
                value = self.rate * (actual - expected) / (mass + PENALTY)
                fitted += value[leaf]
            threshold = between.take(starts.take(tree.feature, mode="clip") + tree.threshold.astype(int), mode="clip")
            trees.append(Tree(tree.children_left, tree.children_right, tree.feature, threshold, value))
        return np.log(mean) if self.logarithmic else mean, trees


def _ranked(x: Floats) -> tuple[Any, Floats, Integers]:
    """The library's trees read single precision, so they get each cell's rank among its column's distinct values.

    Also return the thresholds that part each rank from the next, column after column, and where each column's start.
    """
    values, ranks = zip(*(np.unique(column, return_inverse=True) for column in x.T), strict=True)
    middles = [np.minimum(one[:-1] / 2 + one[1:] / 2, np.nextafter(one[1:], -np.inf)) for one in values]
    return np.array(ranks, np.float32).T, np.concatenate([*middles, [0.0]]), np.cumsum([0, *map(len, middles)])


def flattened(trees: Sequence[Tree], places: Integers, most_leaves: int) -> tuple[Integers, Floats, Floats]:
    """The splits, thresholds and leaves, as `Forest` has them. `places` renumbers the columns."""
    splits, thresholds, leaves = [], [], np.zeros((len(trees), most_leaves))
    for number, tree in enumerate(trees):
        inner, first = np.flatnonzero(tree.left > 0), _first_leaves(tree)
        sides = first[inner], first[tree.right[inner]]
        splits.append(np.column_stack([np.full(len(inner), number), places[tree.column[inner]], *sides]))
        thresholds.append(tree.threshold[inner])
        leaves[number, first[tree.left <= 0]] = tree.value[tree.left <= 0]
    return np.concatenate(splits).astype(np.int32), np.concatenate(thresholds), leaves


def _first_leaves(tree: Tree) -> Integers:
    """How many leaves lie to the left of each node."""
    left, right, waiting, count = tree.left.tolist(), tree.right.tolist(), [0], 0
    first = [0] * len(left)
    while waiting:
        first[node := waiting.pop()] = count
        if left[node] > 0:
            waiting += right[node], left[node]
        else:
            count += 1
    return np.array(first)


@cache
def _openmp() -> Any:
    return ThreadpoolController().select(user_api="openmp")

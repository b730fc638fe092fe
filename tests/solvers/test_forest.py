import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor

from foldwise.solvers import tree_growers
from foldwise.solvers.boosting import boost
from foldwise.solvers.forest import Forest
from foldwise.solvers.tree_growers import Growth, flattened
from foldwise.tables.blocks import Block


@pytest.mark.parametrize("leaves", [2, 13, 64])
def test_copied_trees_predict_as_the_library_does_after_each_tree(leaves):
    random = np.random.default_rng(leaves)
    x, new = random.normal(size=(2, 1500, 4)).round(1)
    y = np.sin(3 * x[:, 0]) * x[:, 1] + random.normal(size=1500)
    model = HistGradientBoostingRegressor(max_iter=12, max_leaf_nodes=leaves, min_samples_leaf=2, l2_regularization=1)
    model.fit(x, y)
    level, trees = Growth(12, leaves, 0.1, 2, 1.0, False, 0).by_histograms(x, y, np.ones(1500))
    forest = Forest((), *flattened(trees, np.arange(4), leaves), level)
    new[:50, 0] = forest.thresholds[forest.splits[:, 1] == 0][0]
    staged = np.array(list(model.staged_predict(new)))
    assert_allclose(forest.after(new, np.array([1, 5, 12])), staged[[0, 4, 11]].T, atol=1e-12)
    assert_allclose(forest.first(5).predict(new)[:, 0], staged[4], atol=1e-12)
    assert forest.predict(new[:0]).shape == (0, 1)


def sorted_forest(x, y, weight=None, logarithmic=False, trees=10):
    block = Block(x, y[:, None], weight, np.arange(len(y)), np.arange(len(y))[:, None] % 5)
    every = np.ones(x.shape[1], dtype=bool)
    return boost(Growth(trees, 9, 0.3, 20, 1.0, logarithmic, 0), block, every, ~every, binned=False)


def test_sorted_trees_match_plain_boosting(monkeypatch):
    monkeypatch.setattr(tree_growers, "ROW_SHARE", 1.0)
    monkeypatch.setattr(tree_growers, "PENALTY", 1e-30)
    random = np.random.default_rng(0)
    x, weight = random.normal(size=(600, 4)).round(1), random.uniform(0.5, 2, 600)
    y = np.sin(3 * x[:, 0]) * x[:, 1] + random.normal(size=600)
    fitted = np.full(600, np.average(y, weights=weight))
    for _ in range(10):
        tree = DecisionTreeRegressor(max_leaf_nodes=9, min_samples_leaf=20, random_state=0)
        fitted += 0.3 * tree.fit(x, y - fitted, weight).predict(x)
    assert_allclose(sorted_forest(x, y, weight).predict(x)[:, 0], fitted, atol=1e-10)


@pytest.mark.parametrize("logarithmic", [False, True])
def test_sorted_trees_depend_on_no_unit_or_origin(logarithmic):
    random = np.random.default_rng(1)
    x, new = random.integers(30, size=(2, 300, 4)).astype(float)
    x[:, 2], x[:, 3] = -x[:, 0], 7  # one column ties with another at every split, and one is constant
    y = np.exp(x[:, 0] * x[:, 1] / 400 + random.normal(size=300) / 3)
    new += 0.25
    plain = sorted_forest(x, y, None, logarithmic).predict(new)
    moved = sorted_forest(1e12 + x, 1e-9 * y, None, logarithmic).predict(1e12 + new)
    assert_allclose(moved, plain + np.log(1e-9) if logarithmic else plain * 1e-9, rtol=1e-9)


def test_sorted_trees_of_the_logarithm_find_each_mean_despite_a_wild_target():
    x, y = np.arange(400.0)[:, None] // 200, np.ones(400)
    y[0] = 1e3
    found = np.exp(sorted_forest(x, y, logarithmic=True, trees=60).predict(x[[0, -1]])[:, 0])
    assert_allclose(found, [y[:200].mean(), 1], rtol=1e-6)


@pytest.mark.parametrize("binned", [False, True])
def test_rare_labels_do_not_give_their_own_targets_away(binned):
    random = np.random.default_rng(0)
    labels, y = np.arange(2000.0)[:, None] // 2, random.normal(size=(2000, 1))
    block = Block(labels, y, None, np.arange(2000), random.integers(5, size=(2000, 1)))
    forest = boost(Growth(30, 8, 0.2, 10, 1.0, False, 0), block, np.array([False]), np.array([True]), binned)
    assert forest.predict(labels).std() < 0.3  # with each label's own mean it would be 0.7

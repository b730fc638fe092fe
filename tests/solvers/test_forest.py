import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import HistGradientBoostingRegressor

from foldwise.solvers.boosting import Boosting, copied_trees
from foldwise.solvers.forest import Forest
from foldwise.tables.blocks import Block


@pytest.mark.parametrize("leaves", [2, 13, 64])
def test_copied_trees_predict_as_the_library_does_after_each_tree(leaves):
    random = np.random.default_rng(leaves)
    x, new = random.normal(size=(2, 1500, 4)).round(1)
    model = HistGradientBoostingRegressor(max_iter=12, max_leaf_nodes=leaves, min_samples_leaf=2, early_stopping=False)
    model.fit(x, np.sin(3 * x[:, 0]) * x[:, 1] + random.normal(size=1500))
    forest = Forest((), *copied_trees(model, np.arange(4), leaves), model._baseline_prediction.item())
    new[:50, 0] = forest.thresholds[forest.splits[:, 1] == 0][0]
    staged = np.array(list(model.staged_predict(new)))
    assert_allclose(forest.after(new, np.array([1, 5, 12])), staged[[0, 4, 11]].T, atol=1e-12)
    assert_allclose(forest.first(5).predict(new)[:, 0], staged[4], atol=1e-12)
    assert forest.predict(new[:0]).shape == (0, 1)


def test_rare_labels_do_not_give_their_own_targets_away():
    random = np.random.default_rng(0)
    labels, y = np.arange(2000.0)[:, None] // 2, random.normal(size=(2000, 1))
    block = Block(labels, y, None, np.arange(2000), random.integers(5, size=(2000, 1)))
    forest = Boosting(30, 8, 0.2, 10, 1.0, False, 0).fit(block, np.array([False]), np.array([True]))
    assert forest.predict(labels).std() < 0.3  # with each label's own mean it would be 0.7

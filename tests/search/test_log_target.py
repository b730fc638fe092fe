"""A ridge fit to the logarithm is corrected for its bias in one way, however it was solved."""

import numpy as np
import pytest

from foldwise.solvers.folded import FoldedRows
from foldwise.solvers.path import Specification
from foldwise.solvers.penalties import Penalties
from foldwise.solvers.ridge import PrimalRidge, RidgeProblem
from foldwise.tables.blocks import ArrayRows


@pytest.mark.parametrize("alphas", [[60.0], [60.0, 1.0]])
def test_the_bias_is_half_the_noise_variance_by_the_effective_degrees_of_freedom(alphas):
    random, alphas = np.random.default_rng(0), np.array(alphas)
    x, y = random.normal(size=(40, 15)), random.normal(size=40)
    data = FoldedRows.whole(ArrayRows.of(x, y))
    solver = PrimalRidge(data, RidgeProblem(Specification(), Penalties(alphas), log_target=True))
    centred = x - x.mean(axis=0)
    hat = centred @ np.linalg.solve(centred.T @ centred + 60 * np.eye(15), centred.T) + 1 / 40
    variance = np.square(y - hat @ y).sum() / (40 - hat.trace())
    assert solver.fit(data.everything, alphas).predict(x)[:, 0] == pytest.approx(hat @ y + variance / 2)

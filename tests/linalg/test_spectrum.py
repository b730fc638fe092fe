"""Decompositions keep the digits of columns of any size."""

import numpy as np
import pytest
from oracles import exact_ridge

from foldwise.linalg.devices import svd
from foldwise.linalg.moments import Factors
from foldwise.solvers.path import Specification, ridge_path


@pytest.mark.parametrize("rows", [10, 14])
@pytest.mark.parametrize("odd", [[1e-6], [1e-16], [1e-30], [1e12], [1e-9, 1e-16, 1e8]])
def test_wide_rows_with_columns_of_very_different_sizes(rows, odd):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(rows, 16)), random.normal(size=rows)
    x[:, : len(odd)] *= odd
    found = ridge_path(Factors.of(x, y[:, None], None), Specification()).model(1.0).predict(x)
    right = exact_ridge(x, y, 1.0)
    np.testing.assert_allclose(found.ravel(), right[0] + x @ right[1:], atol=1e-12)


def test_an_svd_that_does_not_converge_is_done_again_by_the_slower_method(monkeypatch):
    def failing(*_, **__):
        raise np.linalg.LinAlgError

    monkeypatch.setattr(np.linalg, "svd", failing)
    left, values, right = svd(matrix := np.random.default_rng(0).normal(size=(7, 4)))
    np.testing.assert_allclose(left * values @ right, matrix)

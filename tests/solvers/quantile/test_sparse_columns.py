import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from foldwise.solvers.quantile import sparse_columns
from foldwise.solvers.quantile.coordinates import find_coordinates
from foldwise.solvers.quantile.fit import fit_quantile
from foldwise.solvers.quantile.sparse_columns import SparseColumns, sparse_coordinates
from foldwise.tables.blocks import ArrayRows

KINDS = ["even", "rare", "crossed", "nested", "tied", "slopes", "far", "float32"]


def example(kind, random, count=900):
    x = random.normal(size=(count, 3)) + 1e7 * (kind == "far")
    label = random.zipf(1.2, count) % 130 if kind == "rare" else random.integers(100, size=count)
    columns = [x, np.eye(130)[label]]
    if kind in ("crossed", "nested", "tied"):
        columns.append(np.eye(20)[label // 5 if kind == "nested" else random.integers(20, size=count)])
    if kind == "slopes":
        columns.append(columns[1] * x[:, :1] * 1e4)
    x = np.hstack(columns[kind == "tied" :])
    y = (x - x.mean(axis=0)) @ (random.normal(size=x.shape[1]) / (1 + x.std(axis=0))) + random.standard_t(2, count)
    return x.astype(np.float32 if kind == "float32" else float), y.round() if kind == "tied" else y


@pytest.mark.parametrize("kind", KINDS)
def test_sparse_columns_give_the_fit_that_dense_ones_do(kind, monkeypatch):
    random, last = np.random.default_rng(0), None
    for quantile, weighted, intercept in [(0.5, False, True), (0.9, True, True), (0.25, False, kind == "far")]:
        x, y = example(kind, random)
        rows = ArrayRows.of(x, y, random.lognormal(size=len(y)) if weighted else None)
        assert sparse_coordinates(rows, find_coordinates(rows, intercept))
        found = fit_quantile(rows, quantile, intercept=intercept, start=last)
        with monkeypatch.context() as patch:
            patch.setattr(sparse_columns, "LEAST_COLUMNS", 10**9)
            last = fit_quantile(rows, quantile, intercept=intercept)
        assert (found.rank, found.loss) == (last.rank, pytest.approx(last.loss, rel=1e-11))
        assert_allclose(found.weights, last.weights, atol=1e-9)


def test_sparse_columns_act_as_their_array():
    random = np.random.default_rng(0)
    left, right = sparse.random_array((40, 9), density=0.2, format="csr", rng=random), random.normal(size=(40, 2))
    z, whole = SparseColumns(left, right), np.hstack([left.toarray(), right])
    weight, beta, rows = random.random(40), random.normal(size=11), random.integers(40, size=60)
    assert_allclose(z @ beta, whole @ beta)
    assert_allclose(weight @ z, weight @ whole)
    assert_allclose(z[rows], whole[rows])
    assert_allclose(z.products(weight), whole.T * weight @ whole)
    assert (z.leading_rows(weight) == ((whole[:, :9] != 0) * weight[:, None]).argmax(axis=0)).all()


def test_filled_columns_stay_dense():
    rows = ArrayRows.of(np.random.default_rng(0).normal(size=(300, 100)), np.zeros(300))
    assert sparse_coordinates(rows, find_coordinates(rows, True)) is None

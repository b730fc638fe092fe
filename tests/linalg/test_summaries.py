from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracles import problem

from foldwise.linalg.compensated import Double, SplitMatrix
from foldwise.linalg.moments import Factors, Products


@given(
    seed=st.integers(0, 99),
    cuts=st.sets(st.integers(1, 59), max_size=6),
    kind=st.sampled_from([Products, Factors]),
    offset=st.sampled_from([0, 1e8]),
)
def test_merged_blocks_equal_the_whole_at_any_offset(seed, cuts, kind, offset):
    x, y, weight = problem(seed, targets=2)
    x = np.round(x * 64) / 64
    x[:, 0] = 0.25
    first, *rest = (kind.of(x[rows] + offset, y[rows], weight[rows]) for rows in np.split(np.arange(60), sorted(cuts)))
    merged, scatter = first.merge(*rest), np.cov(np.c_[x, y].T, aweights=weight, ddof=0) * weight.sum()
    assert merged.count == 60 and merged.spread()[0] == 0
    assert_allclose(merged.cross(np.arange(5)), scatter[:5, :5], atol=1e-11)
    assert_allclose(merged.target_spread(), scatter.diagonal()[5:], rtol=1e-13)
    assert_allclose((merged.origin[:5] - offset) + merged.offset[:5], np.average(x, axis=0, weights=weight), atol=1e-14)


@pytest.mark.parametrize("transposed", [False, True])
def test_split_products_gain_six_digits(transposed):
    random = np.random.default_rng(0)
    matrix = random.normal(size=(40, 40)) * np.logspace(-8, 8, 40)
    vector = random.normal(size=(40, 1)) / (1 if transposed else np.logspace(-8, 8, 40)[:, None])
    split = SplitMatrix(Double.of(matrix))
    found = (split.transposed_times if transposed else split.times)(Double.of(vector))
    left, exact = matrix.T if transposed else matrix, np.vectorize(Fraction)
    error = exact(left) @ exact(vector) - exact(found.high) - exact(found.low)
    assert (np.abs(error.astype(float)) < 1e-22 * (np.abs(left) @ np.abs(vector))).all()

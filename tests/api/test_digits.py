"""The claim of thirteen digits, on generated problems as hard as NIST's, against arithmetic with a hundred."""

import mpmath
import numpy as np
import polars as pl
import pytest
from oracles import digits

import foldwise as fw


def exact(columns, y):
    """The coefficients and standard errors of least squares, for columns of exact numbers."""
    x, y = mpmath.matrix([[1, *row] for row in zip(*columns, strict=True)]), mpmath.matrix(y.tolist())
    inverse = (x.T * x) ** -1
    weights = inverse * x.T * y
    noise = mpmath.norm(y - x * weights) ** 2 / (x.rows - x.cols)
    return [float(value) for value in weights], [float(mpmath.sqrt(noise * inverse[j, j])) for j in range(x.cols)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("low", "high", "degree", "noise"),
    [(-9, -3, 10, 1e-3), (0, 20, 5, 1e-6), (0, 20, 5, 1e7), (1.5e5, 3e6, 2, 1e-4), (1990, 2020, 4, 1)],
)
def test_polynomials_keep_thirteen_digits(low, high, degree, noise, seed):
    random = np.random.default_rng(seed)
    x = random.uniform(low, high, 60)
    y = np.polyval(random.normal(size=degree + 1), (x - low) / (high - low)) + noise * random.normal(size=60)
    with mpmath.workdps(100):
        weights, errors = exact([[mpmath.mpf(value) ** power for value in x] for power in range(1, degree + 1)], y)
    found = fw.fit({"x": x, "y": y}, "y", model="ols", degree=degree).coefficients
    assert digits(found["estimate"].to_numpy(), weights) >= 13
    assert digits(found["std_error"].to_numpy(), errors) >= 11


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("overlap", [1e-2, 1e-4, 1e-6])
def test_nearly_dependent_columns_with_large_offsets_keep_thirteen_digits(overlap, seed):
    random = np.random.default_rng(seed)
    x = (random.normal(size=(40, 1)) + overlap * random.normal(size=(40, 6)) + 30) * np.logspace(-2, 5, 6)
    y = x @ (random.normal(size=6) / np.logspace(-2, 5, 6)) + 0.1 * random.normal(size=40)
    with mpmath.workdps(100):
        weights, _ = exact(x.T.tolist(), y)
    found = fw.fit(pl.DataFrame(x).with_columns(y=y), "y", model="ols").coefficients
    assert digits(found["estimate"].to_numpy(), weights) >= 13

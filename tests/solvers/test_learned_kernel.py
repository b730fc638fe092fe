"""The learned kernel's gradient and its local solves, against plain dense algebra."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from foldwise.linalg.spectrum import inverse_factor
from foldwise.solvers import mixture_learning
from foldwise.solvers.expansion import Expansion, ScaledKernel
from foldwise.solvers.local import LocalProblem
from foldwise.solvers.mixture import Mixture
from foldwise.solvers.partition import Partition, Surroundings
from foldwise.tables.blocks import Block
from foldwise.tables.runners import Threads
from foldwise.terms.category import Category
from foldwise.terms.curves import Ramps
from foldwise.terms.design import Design
from foldwise.terms.number import Number
from foldwise.terms.sources import Source


def mixture(logs, width=3):
    straight, *amplitudes = np.exp(logs[3 * width + 1 :])
    scales = np.exp(logs[: 3 * width]).reshape(3, width)
    return Mixture(np.zeros((width, 0)), scales[:2], np.array(amplitudes), scales[2] * straight**0.5)


@pytest.mark.parametrize("share", [0, 0.4, 1])
def test_the_gradient_is_that_of_the_likelihood_and_of_the_error_of_refits(share):
    random = np.random.default_rng(0)
    x, y, weight = random.normal(size=(30, 3)), random.normal(size=30), random.uniform(1, 2, 30)

    def aim(logs):
        matrix = mixture(logs)(x, x) + 1 + np.diag((np.exp(logs[9]) + mixture_learning.LEAST_NOISE) / weight)
        likelihood = -(30 * np.log(y @ np.linalg.solve(matrix, y)) + np.linalg.slogdet(matrix)[1]) / 2
        others = [np.arange(30) != row for row in range(30)]
        errors = [y[~k] - matrix[~k][:, k] @ np.linalg.solve(matrix[k][:, k], y[k]) for k in others]
        return (1 - share) * likelihood - share * 15 * np.log(weight @ np.square(errors)[:, 0])

    logs = random.normal(0, 0.3, 13)
    scaled = [x * np.exp(one) for one in logs[:9].reshape(3, 3)]
    *found, _ = mixture_learning.gradient(scaled, y, weight, np.exp(logs[9:]), share)
    expected = [(aim(logs + step) - aim(logs - step)) / 2e-5 for step in 1e-5 * np.eye(13)]
    assert_allclose(np.append(*found), expected, atol=1e-6)


def test_a_region_with_almost_no_error_does_not_set_the_scales():
    """Most rows follow only the third column, and faintly. The first two matter where the error is."""
    random = np.random.default_rng(0)
    x = random.uniform(-1.7, 1.7, (6000, 6))
    y = np.maximum(x[:, 0] - 0.5, 0) * (10 * np.sin(2 * x[:, 1]) + random.normal(size=6000)) + np.sin(3 * x[:, 2]) / 10
    given = mixture_learning.Inputs(x, np.zeros((6, 0)), np.arange(6), np.ones(6), np.ones(6))
    metric = mixture_learning.learn(given, y, np.ones(6000), 100, 0)[0].metric
    assert metric[1] > 3 * metric[2] > 15 * metric[3:].max()


def test_half_a_kernel_matrix_and_its_inverse_by_halves_are_the_whole_ones():
    x, kernel = np.random.default_rng(0).normal(size=(431, 3)), mixture(np.zeros(13))
    assert_allclose(matrix := kernel(x, x), kernel(x, x.copy()), atol=1e-12)
    root = inverse_factor(matrix + np.eye(431))
    assert_allclose(root.T @ root, np.linalg.inv(matrix + np.eye(431)), atol=1e-12)


def test_a_sum_of_kernels_is_the_kernel_matrix_times_its_weights():
    random = np.random.default_rng(0)
    (x, points), dual = random.normal(0, 3, (2, 431, 3)), random.normal(size=(431, 2))
    kernel = replace(mixture(random.normal(size=13)), embedding=random.normal(size=(3, 1)), scales=np.ones((2, 4)))
    assert_allclose(kernel.summed(points, dual)(x), kernel(x, points) @ dual, atol=1e-9)


def test_leaves_are_small_and_padded_with_the_nearest_rows():
    points = np.random.default_rng(0).uniform(size=(2000, 2))
    leaves = Partition.of(points, 50).leaves(points)
    assert sorted(np.concatenate(leaves)) == list(range(2000)) and {len(rows) for rows in leaves} == {50}
    members = Surroundings(points, leaves, 150)(7)
    assert list(members[:50]) == list(leaves[7]) and len(set(members)) == 150
    gaps = np.linalg.norm(points[:, None] - points[leaves[7][::5]], axis=2).min(axis=1)
    gaps[leaves[7]] = 0
    assert set(np.argsort(gaps)[:150]) == set(members)


@pytest.mark.parametrize("repeated", [False, True], ids=["distinct rows", "more copies than a leaf holds"])
def test_local_corrections_equal_refits_without_the_held_out_rows(repeated):
    random, rows = np.random.default_rng(1), 400
    number = np.where(repeated & (np.arange(rows) < 300), 0.5, random.normal(size=rows))
    frame = pl.DataFrame({"a": number, "g": random.choice(["p", "q"], rows)}).with_columns(
        a=pl.when(pl.int_range(rows) % 50 < 49).then("a")
    )
    ramps = Ramps(np.array([-1.0, 0, 1]), 1.0)
    curved = Number(Source("a", "number"), -3, 3, np.array([0.1, 0.5, 0.2]), True, curve=ramps)
    design = Design((curved, Category(Source("g", "category"), ("p", "q"), 0, False, "exact")))
    x, y, weight = design.encode(frame), random.normal(size=(rows, 1)), random.uniform(1, 2, rows)
    assert_allclose(design.unpacked(design.packed(x)), x)

    kernel = ScaledKernel(mixture(np.zeros(22), 6), np.zeros(6), np.ones(6))
    overall = Expansion(kernel, x[:5], random.normal(size=(5, 2)), np.zeros(2))
    subfold, train = np.arange(rows)[:, None] % 4, np.array([True, True, False, True])
    block = Block(design.packed(x), y, weight, np.arange(rows), subfold)
    fit = LocalProblem(overall, design, block, [train], 0.3).solve(100, Threads())

    residuals, function = y - overall.predict(x), fit.function
    places = kernel.kernel.coordinates(x) @ function.axes

    def correction(own, used, column):
        matrix = kernel(x[used], x[used]) + np.diag(0.3 / weight[used])
        return kernel(x[own], x[used]) @ np.linalg.solve(matrix, residuals[used, column])

    for own, members in zip(function.partition.leaves(places), function.members, strict=True):
        assert_allclose(fit.corrections[own, 0], correction(own, members[train[subfold[members, 0]]], 0), atol=1e-8)
        assert_allclose(function.correction(x[own]), correction(own, members, 1), atol=1e-8)
        assert_allclose(fit.left_out[own[:1]], correction(own[:1], members[1:], 1), atol=1e-8)


def test_the_penalty_stays_above_the_rounding_of_a_huge_linear_part():
    x = np.random.default_rng(0).normal(size=(150, 3))
    given = mixture_learning.Inputs(x, np.zeros((3, 0)), np.arange(3), np.ones(3), np.ones(3))
    kernel, alpha = mixture_learning.learn(given, x.sum(axis=1), np.ones(150), 60, 0)
    trace = kernel(x, x).trace()
    assert trace > 2e7 and alpha > 0.99e-13 * trace

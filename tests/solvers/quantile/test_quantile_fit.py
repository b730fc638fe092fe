import json
import tracemalloc
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

from foldwise.errors import FoldwiseError
from foldwise.solvers.quantile.fit import fit_quantile
from foldwise.tables.blocks import ArrayRows, Block


def fit(x, y, quantile=0.5, weight=None, **options):
    return fit_quantile(ArrayRows.of(x, y, weight), quantile, **options)


def pinball(residual, quantile, weight=None):
    return np.sum((1 if weight is None else weight) * residual * (quantile - (residual < 0)))


def least_loss(x, y, quantile, weight=None, intercept=True):
    """The loss of the plane that linprog finds, from the multipliers of the dual programme."""
    design = np.column_stack([np.ones((len(y), int(intercept))), x]).astype(float)
    w = np.ones(len(y)) if weight is None else weight
    bounds = np.column_stack([(quantile - 1) * w, quantile * w])
    tight = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10, "presolve": False}
    zeros = np.zeros(design.shape[1])
    result = linprog(-y, A_eq=sparse.csr_array(design.T), b_eq=zeros, bounds=bounds, options=tight)
    return pinball(y + design @ result.eqlin.marginals, quantile, weight)


def one_hot(rng, count, levels):
    chance = 1 / np.arange(1, levels + 1) ** 2
    return np.eye(levels)[rng.choice(levels, count, p=chance / chance.sum())]


KINDS = ["normal", "cauchy", "uneven", "ties", "zeros", "categories", "tied categories"]
KINDS += ["dependent", "sorted", "outliers", "leverage", "float32", "fortran"]


def example(kind, count, seed=0, width=4):
    rng = np.random.default_rng(seed)
    x, noise = rng.normal(size=(count, width)), rng.normal(size=count)
    if kind == "cauchy":
        noise = rng.standard_cauchy(count)
    elif kind == "uneven":
        noise *= np.exp(x[:, 0])
    elif kind == "ties":
        return rng.integers(0, 3, x.shape).astype(float), rng.integers(0, 4, count).astype(float)
    elif kind == "zeros":
        return x, np.maximum(noise - 0.5, 0)
    elif kind == "categories":
        x = np.column_stack([x[:, 0], one_hot(rng, count, 3 * width), np.eye(count, 2), np.full(count, 0.1)])
    elif kind == "tied categories":
        x = np.column_stack([one_hot(rng, count, width), one_hot(rng, count, 2 * width)])
        return x, np.round(x @ rng.normal(size=3 * width) + noise)
    elif kind == "dependent":
        x = np.column_stack([x, x[:, 0] - 2 * x[:, 1], x[:, 2]])
    elif kind == "outliers":
        noise[::9] *= 1e6
    elif kind == "leverage":
        x = rng.standard_cauchy(x.shape)
    y = x @ rng.normal(size=x.shape[1]) + noise
    if kind == "sorted":
        return x[np.argsort(y)], np.sort(y)
    return x.astype(np.float32 if kind == "float32" else float, order="F" if kind == "fortran" else "C"), y


@dataclass(frozen=True)
class Streamed:
    """Rows in small blocks, some empty, with gaps in their numbers, that refuse to be gathered."""

    block: Block
    step: int

    count = property(lambda self: len(self.block.y))
    width = property(lambda self: self.block.x.shape[1])

    def reduce(self, summarise, merge):
        block = replace(self.block, number=3 * self.block.number + 7)
        cuts = [slice(at, at + size) for at in range(0, self.count, self.step) for size in (0, self.step)]
        return reduce(merge, (summarise(block.take(cut)) for cut in cuts))

    def gather(self):
        raise AssertionError("tall rows were gathered")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("count", [12, 60, 400, 5000])
def test_the_loss_is_that_of_a_linear_programme(kind, count):
    for seed, quantile in enumerate([0.5, 0.9, 0.25, 0.01]):
        x, y = example(kind, count, seed)
        weight = np.random.default_rng(seed).lognormal(size=count) if seed % 2 else None
        intercept = seed != 2
        result = fit(x, y, quantile, weight, intercept=intercept)
        least = pytest.approx(least_loss(x, y, quantile, weight, intercept), rel=1e-10, abs=1e-11)
        assert result.loss == least
        assert pinball(y - result.predict(x), quantile, weight) == least
        assert np.count_nonzero(np.abs(y - result.predict(x)) < 1e-9) >= result.rank


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("count", [30, 200, 6000])
def test_the_answer_ignores_start_order_units_and_repetition(kind, count):
    x, y = example(kind, count)
    rng = np.random.default_rng(1)
    weight, order = rng.integers(1, 3, count), rng.permutation(count)
    units = 10.0 ** rng.integers(-6, 7, x.shape[1])
    expected = fit(x, y, 0.5, weight.astype(float)).weights
    start = fit(x[: count // 2], y[: count // 2])
    for weights in [
        fit(x, y, 0.5, weight.astype(float), start=start).weights,
        fit(x[order], y[order], 0.5, weight[order] * 1e-3).weights,
        fit(x * units, y * 1e-8, 0.5, weight.astype(float)).weights * units * 1e8,
        fit(x.repeat(weight, axis=0), y.repeat(weight)).weights,
    ]:
        np.testing.assert_allclose(weights, expected, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("count", [50, 20_000])
def test_a_misleading_start_changes_nothing(count):
    x, y = example("normal", count)
    cold = fit(x, y)
    misled = fit(x, y, start=replace(cold, weights=-1e6 * cold.weights, level=1e9))
    np.testing.assert_allclose(misled.weights, cold.weights, rtol=1e-10)


@pytest.mark.parametrize("count", [50, 6000])
def test_offsets_change_nothing(count):
    x, y = (np.round(values * 1024) / 1024 for values in example("cauchy", count))
    plain, moved = fit(x, y, 0.9), fit(x + np.array([1e8, 0, 1.7e9, 0]), y + 1e9, 0.9)
    np.testing.assert_allclose(moved.weights, plain.weights, rtol=1e-10)
    assert moved.loss == pytest.approx(plain.loss, rel=1e-10)


@pytest.mark.parametrize("count", [50, 6000])
def test_how_wild_an_outlier_is_does_not_matter(count):
    x, y = example("normal", count)
    wild = np.arange(count) % 10 == 0
    mild, gross = fit(x, y + 1e3 * wild), fit(x, y + 1e30 * wild)
    np.testing.assert_allclose(gross.weights, mild.weights, rtol=1e-10)


@pytest.mark.parametrize("count", [5, 300, 20_000])
@pytest.mark.parametrize("weights", [[0.0, 0.0, 0.0], [3.0, -0.1, 0.0]])
def test_perfect_fits_and_constant_targets_are_recovered(count, weights):
    x = np.random.default_rng(0).normal(size=(count, 3))
    result = fit(x, x @ weights + 0.7, 0.3)
    np.testing.assert_allclose(result.weights, weights, atol=1e-12)
    assert result.loss < 1e-14 * count


@pytest.mark.parametrize("count", [1, 2, 101, 10_000])
def test_without_columns_the_fit_is_the_lower_sample_quantile(count):
    x, y = np.zeros((count, 0)), np.random.default_rng(0).normal(size=count)
    assert fit(x, y).level == pytest.approx(np.quantile(y, 0.5, method="inverted_cdf"), abs=1e-15)
    nothing = fit(x, y, intercept=False)
    assert (nothing.level, nothing.rank, nothing.loss) == (0, 0, pytest.approx(np.abs(y).sum() / 2))


def test_one_row_gives_a_constant():
    result = fit(np.array([[1.0, 2.0]]), np.array([5.0]))
    assert (result.level, list(result.weights), result.rank, result.loss) == (5, [0, 0], 1, 0)


@pytest.mark.parametrize(("count", "kind", "width"), [(8, "normal", 30), (80, "dependent", 4)])
def test_weights_have_least_norm_in_standardised_columns(count, kind, width):
    x, y = example(kind, count, width=width)
    rng = np.random.default_rng(2)
    x, weight = x * rng.lognormal(0, 3, x.shape[1]), rng.uniform(0.5, 3, count)
    result = fit(x, y, 0.4, weight)
    centred = x - np.average(x, axis=0, weights=weight)
    spread = np.sqrt(np.average(centred**2, axis=0, weights=weight))
    least = np.linalg.pinv(centred / spread, rcond=1e-10) @ (result.predict(x) - result.level)
    np.testing.assert_allclose(result.weights * spread, least, atol=1e-10)
    assert result.rank == min(count, width + 1)


def test_nearly_dependent_powers_are_all_kept():
    t = np.linspace(1, 2, 200)
    y = np.sin(9 * t) + np.random.default_rng(0).laplace(size=200)
    result = fit(t[:, None] ** np.arange(1, 7), y)
    assert result.rank == 7
    orthogonal = np.polynomial.chebyshev.chebvander(2 * t - 3, 6)[:, 1:]
    assert result.loss == pytest.approx(least_loss(orthogonal, y, 0.5), rel=1e-10)


@pytest.mark.parametrize("kind", KINDS)
def test_tall_rows_are_streamed_and_block_boundaries_do_not_matter(kind):
    x, y = example(kind, 30_000)
    rows = ArrayRows.of(x, y)
    streamed = fit_quantile(Streamed(rows.block, 3500), 0.6)
    np.testing.assert_allclose(streamed.weights, fit_quantile(rows, 0.6).weights, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["ties", "tied categories"])
def test_ties_that_mislead_the_sample_are_solved_without_gathering(kind, seed):
    x, y = example(kind, 20_000, seed)
    result = fit_quantile(Streamed(ArrayRows.of(x, y).block, 6000))
    distinct, repeats = np.unique(np.column_stack([x, y]), axis=0, return_counts=True)
    least = least_loss(distinct[:, :-1], distinct[:, -1], 0.5, repeats)
    assert result.loss == pytest.approx(least, rel=1e-10)


def test_a_tall_fit_needs_a_fraction_of_the_memory_of_its_input():
    x, y = example("normal", 400_000, width=20)
    rows = Streamed(ArrayRows.of(x, y).block, 5000)
    tracemalloc.start()
    fit_quantile(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 5


@pytest.mark.parametrize("quantile", [0, 1, -0.1, float("nan")])
def test_a_quantile_outside_the_unit_interval_is_refused(quantile):
    with pytest.raises(FoldwiseError, match="between 0 and 1"):
        fit(*example("normal", 10), quantile)


def published(reference, name):
    entry = json.loads((reference / "published" / "expected.json").read_text())[name]
    table = np.loadtxt(reference / "published" / entry["file"], delimiter=",", skiprows=1)
    return table[:, :-1], table[:, -1], {figure["name"]: figure for figure in entry["figures"]}


def coefficients(result):
    return [result.level - result.centre @ result.weights, *result.weights]


def test_engel_matches_the_published_fits(reference):
    x, y, figures = published(reference, "engel")
    np.testing.assert_allclose(coefficients(fit(x, y)), figures["median_coefficients"]["computed"], 1e-11)
    slopes, losses = figures["slopes"], figures["minimum_summed_pinball_loss"]
    np.testing.assert_allclose([fit(x, y, q).weights[0] for q in slopes["tau"]], slopes["computed"], 1e-11)
    np.testing.assert_allclose([fit(x, y, q).loss for q in losses["tau"]], losses["computed"], 1e-11)


def test_stackloss_matches_the_published_fit(reference):
    x, y, figures = published(reference, "stackloss")
    result = fit(x, y)
    np.testing.assert_allclose(coefficients(result), figures["lad_coefficients"]["computed"], 1e-11)
    assert 2 * result.loss == pytest.approx(figures["sum_absolute_residuals"]["computed"], rel=1e-11)

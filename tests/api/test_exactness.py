"""Scores from summaries equal scores from explicit refits, and obey the laws that refits do."""

from functools import partial
from itertools import pairwise

import numpy as np
import oracles
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracles import complete_table, mixed_table, pairs_of, pooled_mse, table_refit

import foldwise as fw
from foldwise.solvers.choice import KernelBudget
from foldwise.solvers.ridge import PrimalRidge

ALPHAS = [0.01, 1.0, 3.0, 10.0, 100.0]
MODELS = ["ols", "ridge", "bayes", "lad", "kernel", "auto"]


@settings(max_examples=12)
@given(seed=st.integers(0, 99), folds=st.integers(3, 10), model=st.sampled_from(["ridge", "ols"]))
def test_plain_and_nested_scores_equal_refits(seed, folds, model):
    table = (mixed_table if model == "ridge" else complete_table)(seed)
    y, weight = table["y"].to_numpy(), table["w"].to_numpy()
    options = {"alpha": ALPHAS} if model == "ridge" else {"degree": [1, 2, 3]}
    fit = fw.fit(table, "y", model=model, weights="w", cv=folds, seed=seed, **options)
    refits = [table_refit(table, alpha or 0, degree) for alpha, degree in fit.leaderboard["alpha", "degree"].rows()]
    fold, every = fit.held_out["fold"].to_numpy(), np.arange(len(y))

    assert_allclose(fit.leaderboard["cv_mse"], [pooled_mse(one, y, pairs_of(fold), weight) for one in refits], 1e-9)
    assert_allclose(
        fit.leaderboard["train_mse"], [pooled_mse(one, y, [(every, every)], weight) for one in refits], 1e-9
    )

    def nested(train, test):
        return min(refits, key=lambda one: pooled_mse(one, y, pairs_of(fold, train), weight))(train, test)

    assert fit.error.rmse**2 == pytest.approx(pooled_mse(nested, y, pairs_of(fold), weight), rel=1e-9)
    assert_allclose(fit.predict(table)["prediction"], nested(every, every), atol=1e-9)
    mean = pooled_mse(lambda train, _: np.average(y[train], weights=weight[train]), y, pairs_of(fold), weight)
    assert fit.error.baseline_rmse**2 == pytest.approx(mean, rel=1e-12)


def test_leave_one_out_equals_refits_even_at_leverage_one():
    table = mixed_table(0)
    y, weight, rows = table["y"].to_numpy(), table["w"].to_numpy(), np.arange(70)
    refit = table_refit(table, 0)
    fit = fw.fit(table, "y", model="ridge", alpha=0, weights="w", cv="loo")
    expected = np.concatenate([refit(*pair) for pair in pairs_of(rows)])
    assert_allclose(fit.held_out["prediction"], expected, atol=1e-9)
    assert_allclose(fit.influence["loo_residual"], y - expected, atol=1e-9)
    assert fit.influence["leverage"][5] == 1

    table = complete_table(0)
    nested = fw.fit(table, "y", model="ols", degree=[1, 2], weights="w", cv="loo")
    refits = [table_refit(table, 0), table_refit(table, 0, 2)]

    def choose(train, test):
        return min(refits, key=lambda one: pooled_mse(one, y, pairs_of(rows, train), weight))(train, test)

    outer = pairs_of(nested.held_out["fold"].to_numpy())
    assert nested.error.rmse**2 == pytest.approx(pooled_mse(choose, y, outer, weight), rel=1e-9)


@pytest.mark.parametrize("cv", [5, "loo"])
@pytest.mark.parametrize("column", ["a", "b"])
def test_one_huge_cell_never_scales_or_fills_its_own_training_set(cv, column):
    table = mixed_table(1)
    table[0, column] = 1e9
    fit = fw.fit(table, "y", model="ridge", alpha=5, weights="w", cv=cv)
    pairs = pairs_of(fit.held_out["fold"].to_numpy())
    expected = pooled_mse(table_refit(table, 5), table["y"].to_numpy(), pairs, table["w"].to_numpy())
    assert fit.leaderboard["cv_mse"][0] == pytest.approx(expected, rel=1e-7)
    assert fit.error.rmse**2 == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(
    "options", [{"model": "bayes"}, {"model": "lad", "quantile": 0.3}, {"model": "ridge", "alpha": 2}]
)
@pytest.mark.parametrize("scheme", [{"cv": 4}, {"cv": 0.3}, {"group": "site"}, {"time": "day", "cv": 3}])
def test_held_out_predictions_are_those_of_a_fit_to_the_training_rows(options, scheme):
    table = mixed_table(2).with_columns(site=pl.int_range(70) % 6, day=pl.int_range(70) // 2)
    options = options | {"weights": "w", "features": "a,b,c,kind"}
    fit = fw.fit(table, "y", **options, **scheme)
    for held in fit.held_out.partition_by("fold"):
        rows = held["row"].to_numpy()
        train = table[: rows.min()] if "time" in scheme else table[np.setdiff1d(np.arange(70), rows)]
        own = (past := fw.fit(train, "y", **options)).predict(table[rows])["prediction"]
        # Row 5 has the only missing c. A shuffled fold fills it with the mean, and a user's fit from the other numbers.
        exact = (rows != 5) | ("time" in scheme)
        assert_allclose(own.filter(exact), held["prediction"].filter(exact), atol=1e-8)
        # A quantile then moves outwards too, which the predictor itself leaves out.
        assert_allclose(past.fitted.predictor.predict(table[rows]), held["prediction"], atol=0.1 * fit.error.rmse)


@pytest.mark.parametrize("cv", [4, "loo"])
def test_kernel_scores_equal_refits_plain_and_nested(cv, monkeypatch):
    monkeypatch.setattr("foldwise.solvers.kernel_search.climb", lambda _: [0])
    x, y, weight = oracles.problem(3, 30, 2)
    table = pl.DataFrame(x).with_columns(y=np.sin(y), w=weight)
    fit = fw.fit(table, "y", model="kernel", alpha=ALPHAS, weights="w", cv=cv)
    z = x / np.sqrt(np.cov(x.T, aweights=weight, ddof=0).diagonal())
    y, fold = np.sin(y), fit.held_out["fold"].to_numpy()
    inner = np.arange(30) if cv == "loo" else fold
    k = np.exp(-np.square(z[:, None] - z).sum(axis=2) / 4)
    refits = [
        lambda a, b, alpha=alpha: oracles.kernel_ridge(k[a][:, a], y[a], alpha, weight[a])(k[b][:, a])
        for alpha in ALPHAS
    ]
    assert_allclose(fit.leaderboard["cv_mse"], [pooled_mse(one, y, pairs_of(inner), weight) for one in refits], 1e-9)

    def nested(train, test):
        return min(refits, key=lambda one: pooled_mse(one, y, pairs_of(inner, train), weight))(train, test)

    assert fit.error.rmse**2 == pytest.approx(pooled_mse(nested, y, pairs_of(fold), weight), rel=1e-9)


def test_nystrom_features_come_close_to_the_exact_kernel(monkeypatch):
    x = np.random.default_rng(0).uniform(-2, 2, (400, 3))
    table = pl.DataFrame(x[:, :2]).with_columns(y=np.sin(2 * x[:, 0]) * x[:, 1] + 0.1 * x[:, 2])
    exact = fw.fit(table, "y", model="kernel", cv=4)
    monkeypatch.setattr("foldwise.search.families.kernel.NESTED_WIDTH_SEARCH", KernelBudget(100, 80, 8))
    approximate = fw.fit(table, "y", model="kernel", cv=4)
    assert approximate.error.rmse == pytest.approx(exact.error.rmse, rel=0.03)
    assert_allclose(approximate.predict(table)["prediction"], exact.predict(table)["prediction"], atol=0.1)
    assert any("Nystrom" in note for note in approximate.notes)


def test_more_columns_than_rows_equal_refits():
    x, y, _ = oracles.problem(4, 24, 70)
    fit = fw.fit(pl.DataFrame(x).with_columns(y=y), "y", model="ridge", alpha=[0, *ALPHAS], cv=4)
    pairs = pairs_of(fit.held_out["fold"].to_numpy())
    for alpha, mse in fit.leaderboard["alpha", "cv_mse"].rows():

        def refit(a, b, alpha=alpha):
            return oracles.ridge(x[a], y[a], alpha, standardised=True)(x[b])

        assert mse == pytest.approx(pooled_mse(refit, y, pairs), rel=1e-9)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("copies", "gaps"), [(0, 0), (3, 0), (0, 5), (0, 40), (3, 40)])
def test_wide_rows_in_their_dual_form_equal_nested_refits(monkeypatch, intercept, copies, gaps):
    """Nearly equal rows and a tiny penalty need the general form."""
    x, y, weight = oracles.problem(4, 24, 70)
    x[:, 0], x[:copies] = np.arange(24) == 5, x[24 - copies :] + 1e-4 * x[:copies]
    x[3, 1], kind, alphas = 1e5, np.arange(24) % 3, [1e-6, 30, 300]
    x[np.arange(gaps) % 24, np.arange(gaps)] = np.nan
    monkeypatch.setattr("foldwise.solvers.path.MANY_MARKERS", 10)
    table = pl.DataFrame(x).with_columns(y=y, w=weight, kind=pl.Series(kind).cast(pl.String).cast(pl.Categorical))
    fit = fw.fit(table, "y", model="ridge", alpha=alphas, cv=4, weights="w", intercept=intercept)
    x, fold = np.hstack([x, np.eye(3)[kind], np.isnan(x[:, :gaps])]), fit.held_out["fold"].to_numpy()

    def refit(alpha, train, test):
        means = np.ma.average(np.ma.masked_invalid(x[train]), axis=0, weights=weight[train]).data
        filled, scaled = np.where(np.isnan(x), means, x), np.arange(x.shape[1]) < 70
        return oracles.ridge(filled[train], y[train], alpha, weight[train], intercept, scaled)(filled[test])

    refits = [partial(refit, alpha) for alpha in alphas]
    assert_allclose(fit.leaderboard["cv_mse"], [pooled_mse(one, y, pairs_of(fold), weight) for one in refits], 1e-8)

    def nested(train, test):
        return min(refits, key=lambda one: pooled_mse(one, y, pairs_of(fold, train), weight))(train, test)

    assert fit.error.rmse**2 == pytest.approx(pooled_mse(nested, y, pairs_of(fold), weight), rel=1e-8)


@pytest.mark.parametrize(("signal", "tiny"), [(0, False), (30, True)])
def test_smooth_spectra_get_exact_scores_and_the_choice_of_the_general_form(monkeypatch, signal, tiny):
    """The target follows one principal component. A weak one needs a penalty too small for products of rows."""
    random = np.random.default_rng(0)
    scores = random.normal(size=(60, 80))
    x = scores * np.append(np.logspace(0, -5, 31), [2e-6] * 49) @ np.linalg.qr(random.normal(size=(120, 80)))[0].T
    table = pl.DataFrame(x).with_columns(y=(y := scores[:, signal] + 0.05 * random.normal(size=60)))
    fit = fw.fit(table, "y", model="ridge", cv=6)
    alphas, pairs = fit.leaderboard["alpha"].to_numpy(), pairs_of(fit.held_out["fold"].to_numpy())

    def refit(alpha, train, test):
        return oracles.ridge(x[train], y[train], alpha, standardised=True)(x[test])

    assert (alphas.min() < 1e-10 * x.size) == tiny
    assert_allclose(fit.leaderboard["cv_mse"], [pooled_mse(partial(refit, one), y, pairs) for one in alphas], 1e-7)
    monkeypatch.setattr("foldwise.solvers.choice.StandardisedWideRidge", PrimalRidge)
    general = fw.fit(table, "y", model="ridge", cv=6)
    assert fit.folds["model"].to_list() == general.folds["model"].to_list()
    assert_allclose(fit.held_out["prediction"], general.held_out["prediction"], atol=1e-7)


def test_standardisation_can_be_turned_off():
    x, y, _ = oracles.problem(5)
    fit = fw.fit(pl.DataFrame(x * 9).with_columns(y=y), "y", model="ridge", alpha=300, standardize=False)
    assert_allclose(fit.coefficients["estimate"][1:], fw.Ridge(300).fit(x * 9, y).coef_)


@pytest.mark.parametrize("model", MODELS)
def test_scores_do_not_depend_on_units_offsets_or_column_order(model):
    table = mixed_table(6)
    before = fw.fit(table, "y", model=model, weights="w", cv=4)
    for changed, factor in (
        (table.with_columns(pl.col("a") * 1e7, pl.col("b") * 3e-5, pl.col("y") * 1e-8), 1e-8),
        (table.with_columns(pl.col("a", "b") + 1e8)[table.columns[::-1]], 1),
    ):
        after = fw.fit(changed, "y", model=model, weights="w", cv=4)
        assert_allclose(after.leaderboard["cv_mse"] / factor**2, before.leaderboard["cv_mse"], rtol=1e-9)
        assert after.error.rmse / factor == pytest.approx(before.error.rmse, rel=1e-9)


@pytest.mark.parametrize(
    "options",
    [{"model": "ols", "degree": 3}, {"model": "ridge", "alpha": 4, "degree": 2}, {"model": "bayes"}, {"model": "lad"}],
)
def test_integer_weights_fit_as_repeated_rows_do(options):
    table = (complete_table if options["model"] == "ols" else mixed_table)(7)
    table[np.arange(0, 70, 9), "w"] = 0.0
    repeated = table[np.repeat(np.arange(70), table["w"].to_numpy().astype(int))]
    weighted, plain = fw.fit(table, "y", weights="w", **options), fw.fit(repeated, "y", drop="w", **options)
    assert_allclose(weighted.predict(table)["prediction"], plain.predict(table)["prediction"], atol=1e-8)
    assert weighted.error == fw.fit(table.filter(pl.col("w") > 0), "y", weights="w", **options).error


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("scheme", [{"group": "site", "test": 0.2, "cv": 3}, {"time": "a", "cv": 2}, {"cv": "loo"}])
def test_cutting_the_table_into_parts_changes_nothing(monkeypatch, tmp_path, model, scheme):
    table = mixed_table(8, 60).with_columns(site=pl.int_range(60) % 9)
    table[np.arange(20, 31), "y"] = None
    scheme = scheme | ({"effort": "quick"} if model == "auto" else {})
    whole = fw.fit(table, "y", model=model, weights="w", **scheme)
    for start, stop in pairwise([0, 20, 30, 31, 60]):
        table[start:stop].write_parquet(tmp_path / f"part{start:02}.parquet")
    monkeypatch.setattr("foldwise.terms.rows.KEPT_ENTRIES", 0)
    parts = fw.fit(tmp_path / "*.parquet", "y", model=model, weights="w", **scheme)
    assert parts.model == whole.model
    assert_allclose(parts.leaderboard["cv_mse"], whole.leaderboard["cv_mse"], rtol=1e-10)
    assert_allclose(parts.held_out, whole.held_out, rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("wild", [False, True])
def test_a_wide_table_selects_by_leave_one_out_within_each_fold(wild):
    """The shortcut keeps a training set's scales, unless one row has much say in them."""
    x, y, _ = oracles.problem(5, 30, 60)
    x, alphas = np.vstack([x[:1] * (50 if wild else 1), x[1:]]), [3, 30, 300]
    fit = fw.fit(pl.DataFrame(x).with_columns(y=y), "y", model="ridge", alpha=alphas)
    assert fit.error.method == "nested: 10 outer folds, choosing by leave-one-out"

    def left_out(alpha, row):
        train = np.arange(30) != row
        scaled = x / x[train if wild and row == 0 else slice(None)].std(axis=0)
        return (y[row] - oracles.ridge(scaled[train], y[train], alpha)(scaled[[row]])[0]) ** 2

    by_refits = [np.mean([left_out(alpha, row) for row in range(30)]) for alpha in alphas]
    assert_allclose(fit.leaderboard["cv_mse"], by_refits, rtol=1e-8)
    for fold, name in fit.folds["fold", "model"].rows():
        held, alpha = fit.held_out["fold"].to_numpy() == fold, float(name[13:-1])
        expected = oracles.ridge(x[~held], y[~held], alpha, standardised=True)(x[held])
        assert_allclose(fit.held_out["prediction"].filter(held), expected, rtol=1e-8)

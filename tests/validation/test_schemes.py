import dataclasses
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracles import mixed_table, pairs_of, pooled_mse, table_refit

import foldwise as fw
from foldwise.search.options import Options
from foldwise.search.planning import Dependence, plan_folds
from foldwise.tables.dataset import Dataset
from foldwise.tables.reading.sources import open_table
from foldwise.terms.survey import survey

pytestmark = pytest.mark.usefixtures("one_blas_thread")

ALPHAS = [0.1, 2.0, 6.0, 10.0, 15.0, 22.0, 40.0]


def timed_table(seed, rows=70):
    random = np.random.default_rng(seed)
    return mixed_table(seed, rows).with_columns(site=random.integers(12, size=rows), day=random.integers(30, size=rows))


@given(
    seed=st.integers(0, 99),
    cv=st.sampled_from([None, 2, 3, 11, 0.3, "loo"]),
    grouped=st.booleans(),
    timed=st.booleans(),
    gap=st.integers(0, 3),
    repeats=st.integers(1, 3),
)
def test_groups_and_time_hold_at_both_levels(seed, cv, grouped, timed, gap, repeats):
    table = timed_table(seed, 150)
    dataset = Dataset.of(open_table(table), "y", None)
    repeats = 1 if timed or cv == "loo" else repeats
    options = Options.of(
        target="y", model="ols", cv=cv, time="day" if timed else None, gap=gap * timed, repeats=repeats, seed=seed
    )
    plan = plan_folds(
        dataset, survey(dataset, (), 0), options, Dependence(("site",) * grouped, ("day",) if timed else None)
    )
    cells = dataset.reduce(plan.assignment.names, plan.assignment, np.append)
    site, day = table["site"].to_numpy(), table["day"].rank("dense").to_numpy().astype(int)

    def inner(fold):
        return fold.selection.splits or () if fold.selection else ()

    def rows(mask):
        return mask[cells].any(axis=1)

    for split in [
        *(plan.selection.splits or ()),
        *(s for f in plan.outer for s in (f.split, *inner(f))),
    ]:
        train, test = rows(split.train), rows(split.test)
        assert not (train & test).any()
        assert not (grouped and set(site[train]) & set(site[test]))
        assert not (timed and train.any() and test.any()) or day[train].max() + gap < day[test].min()
    for fold in plan.outer:
        for split in inner(fold):
            assert not (rows(split.train | split.test) & ~rows(fold.split.train)).any()
    held = sum(rows(fold.split.test).astype(int) for fold in plan.outer)
    assert len(plan.outer) <= 10 * repeats
    assert held.max() == repeats
    assert timed or held.min() == repeats


def test_folds_are_balanced_and_follow_the_seed():
    first, again, other = (fw.fit(mixed_table(0), "y", model="bayes", cv=8, seed=seed) for seed in (1, 1, 2))
    assert set(first.folds["held_out_rows"]) == {8, 9}
    assert first.held_out.equals(again.held_out)
    assert not first.held_out["fold"].equals(other.held_out["fold"])
    by_fold = first.held_out.group_by("fold").agg(((pl.col("actual") - pl.col("prediction")) ** 2).mean().sqrt())
    assert_allclose(by_fold.sort("fold")["actual"], first.folds["rmse"])


def test_repeats_pool_their_folds():
    table = mixed_table(1)
    fit = fw.fit(table, "y", model="ridge", alpha=2, cv=4, repeats=3, weights="w")
    pairs = [pair for one in fit.held_out.partition_by("repeat") for pair in pairs_of(one["fold"].to_numpy())]
    expected = pooled_mse(table_refit(table, 2), table["y"].to_numpy(), pairs, table["w"].to_numpy())
    assert len({tuple(test) for _, test in pairs}) == 12
    assert_allclose([fit.error.rmse**2, fit.leaderboard["cv_mse"][0]], expected)


def nested_by_refits(table, outer, inner_of):
    """The pooled error, and each outer fold's penalty. `inner_of(train)` splits an outer fold's training rows."""
    y, weight = table["y"].to_numpy(), table["w"].to_numpy()
    refits, chosen = {alpha: table_refit(table, alpha) for alpha in ALPHAS}, []

    def choose(train, test):
        chosen.append(min(ALPHAS, key=lambda alpha: pooled_mse(refits[alpha], y, inner_of(train), weight)))
        return refits[chosen[-1]](train, test)

    return pooled_mse(choose, y, outer, weight) ** 0.5, chosen


@pytest.mark.parametrize("cv", [5, "loo"])
def test_the_nested_error_of_groups_equals_a_nested_loop_of_refits(cv):
    """Twelve groups, left out in turn, are bundled into ten outer folds but stay single within them."""
    table = timed_table(5)
    fit = fw.fit(table, "y", model="ridge", alpha=ALPHAS, weights="w", group="site", drop="day", cv=cv)
    fold, site = fit.held_out["fold"].to_numpy(), table["site"].to_numpy()
    assert len(set(zip(site, fold, strict=True))) == len(set(site)) == 12

    rmse, chosen = nested_by_refits(table, pairs_of(fold), lambda train: pairs_of(site if cv == "loo" else fold, train))
    assert len(set(chosen)) > 1
    assert fit.error.rmse == pytest.approx(rmse, rel=1e-9)


def test_the_nested_error_in_time_equals_a_nested_loop_of_refits():
    """Six folds of six days each follow the first six days and the gap. Each day has three rows."""
    gap = 2
    day = np.random.default_rng(0).permutation(3 * (42 + gap)) // 3
    table = mixed_table(4, len(day)).with_columns(pl.col("b", "c").fill_null(0), day=day)
    fit = fw.fit(table, "y", model="ridge", alpha=ALPHAS, weights="w", time="day", drop="day", cv=6, gap=gap)

    def forward(edges):
        return [(np.flatnonzero(day < a - gap), np.flatnonzero((a <= day) & (day < b))) for a, b in pairwise(edges)]

    def inner_of(train):
        """The folds that a user's own run on these rows has."""
        own = fw.fit(
            table[train],
            "y",
            model="bayes",
            weights="w",
            time="day",
            drop="day",
            cv=6 if len(train) > 30 else None,
            gap=gap,
        )
        held = [train[fold["row"].to_numpy()] for fold in own.held_out.partition_by("fold")]
        return [(np.flatnonzero(day < day[rows].min() - gap), rows) for rows in held]

    outer = forward(range(6 + gap, 43 + gap, 6))
    rmse, chosen = nested_by_refits(table, outer, inner_of)
    assert [fold["row"].to_list() for fold in fit.held_out.sort("fold", "row").partition_by("fold")] == [
        test.tolist() for _, test in outer
    ]
    assert len(set(chosen)) > 1
    assert fit.error.rmse == pytest.approx(rmse, rel=1e-9)


@pytest.mark.parametrize("model", ["ridge", "kernel", "auto"])
@pytest.mark.parametrize(
    "scheme", [{"cv": 4}, {"cv": 0.25}, {"cv": "loo"}, {"group": "site", "cv": "loo"}, {"time": "day", "cv": 2}]
)
def test_a_folds_own_targets_never_reach_its_predictions(model, scheme):
    table, scheme = timed_table(2), scheme | ({"effort": "quick"} if model == "auto" else {})
    before = fw.fit(table, "y", model=model, **scheme).held_out
    last = before.filter(pl.col("fold") == pl.col("fold").max())
    # Much wilder targets would make the mean win, which is scored on its own.
    table[last["row"].to_numpy(), "y"] = np.random.default_rng(0).normal(size=last.height) * 3
    after = fw.fit(table, "y", model=model, **scheme).held_out.filter(pl.col("row").is_in(last["row"].to_list()))
    assert_allclose(after["prediction"], last["prediction"], rtol=1e-9)


@pytest.mark.parametrize("model", ["ols", "kernel", "auto"])
@pytest.mark.parametrize("scheme", [{"cv": 3}, {"group": "site", "cv": 3}, {"time": "day", "cv": 2}])
def test_changing_the_test_rows_changes_nothing_but_the_test_score(tmp_path, model, scheme):
    table = timed_table(3, 100)
    table = table.fill_null(0).fill_null("none") if model == "ols" else table
    search = {"effort": "quick"} if model == "auto" else {"model": model}
    before = fw.fit(table, "y", test=0.2, **search, **scheme)
    used = fw.fit(table, "y", model="bayes", test=0.2, **scheme).influence["row"].to_numpy()
    aside = np.setdiff1d(np.arange(100), used)
    assert len(aside) == before.test.rows
    assert "group" not in scheme or not set(table["site"][aside]) & set(table["site"][used])
    assert "time" not in scheme or table["day"][aside].min() > table["day"][used].max()
    for name, value in {"y": 1e4, "a": -500.0, "kind": "new"}.items():
        table[aside, name] = value
    after = fw.fit(table, "y", test=0.2, **search, **scheme)
    assert after.test.rmse > 10 * before.test.rmse
    before.save(tmp_path / "before.fw")
    dataclasses.replace(after, test=before.test).save(tmp_path / "after.fw")
    assert (tmp_path / "before.fw").read_bytes() == (tmp_path / "after.fw").read_bytes()


def test_on_pure_noise_the_winner_flatters_itself_but_the_nested_error_does_not():
    own, nested = [], []
    for seed in range(40):
        table = pl.DataFrame(np.random.default_rng(seed).normal(size=(40, 4)))
        error = fw.fit(table, "column_0", model="ridge", degree=range(5), cv=5, seed=seed).error
        own.append((error.selection_rmse or error.rmse) / error.baseline_rmse)
        nested.append(error.rmse / error.baseline_rmse)
    assert np.mean(own) < 1 < np.mean(nested)


def test_the_last_value_baseline_respects_the_gap():
    y = np.random.default_rng(0).normal(size=80).cumsum()
    fit = fw.fit({"t": np.arange(80), "y": y}, "y", model="ols", time="t", gap=2)
    rows = fit.held_out["row"].to_numpy()
    assert fit.error.last_value_rmse == pytest.approx(np.sqrt(np.mean((y[rows] - y[rows - 3]) ** 2)))


def test_absolute_loss_selects_by_absolute_error():
    table = mixed_table(4)
    fit = fw.fit(table, "y", model="ridge", alpha=[0.1, 10, 1000], loss="absolute", weights="w", cv=5)
    y, weight = table["y"].to_numpy(), table["w"].to_numpy()
    for alpha, loss in fit.leaderboard["alpha", "cv_loss"].rows():
        pairs, refit = pairs_of(fit.held_out["fold"].to_numpy()), table_refit(table, alpha)
        assert loss == pytest.approx(sum(weight[b] @ np.abs(y[b] - refit(a, b)) for a, b in pairs) / weight.sum())
    assert fit.leaderboard["chosen"].arg_max() == fit.leaderboard["cv_loss"].arg_min()


def test_the_simplest_rule_takes_the_heaviest_penalty_within_one_standard_error():
    board = fw.fit(mixed_table(5), "y", model="ridge", select="simplest").leaderboard
    best = board.sort("cv_mse").row(0, named=True)
    assert (
        board.filter("chosen")["alpha"][0]
        == board.filter(pl.col("cv_mse") <= best["cv_mse"] + best["cv_se"])["alpha"].max()
    )
    assert best["tied"] and not board["tied"][-1]


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        ({"site": 1}, {"group": "site"}, "only one group"),
        ({"site": pl.int_range(70) % 2}, {"group": "site"}, "too few rows, groups or times"),
        ({}, {"group": "site", "cv": 30}, "30 folds need at least as many groups"),
        ({}, {"cv": 71}, "71 folds need at least as many rows"),
        ({}, {"cv": 0.999}, "leaves no training rows"),
        ({}, {"test": 0.999}, "leaves no training rows"),
        ({}, {"time": "day", "gap": 40}, "leaves no training rows"),
        ({}, {"time": "b"}, "'b' is empty in data row"),
        ({}, {"group": "kind"}, "'kind' is empty in data row"),
        ({}, {"time": "side"}, "holds text"),
        ({"w": 1e18 ** (pl.int_range(70) == 0).cast(pl.Float64)}, {"weights": "w"}, "One row's weight"),
        ({}, {"gap": 1}, "needs --time"),
    ],
)
def test_impossible_requests_name_their_cause(change, options, cause):
    with pytest.raises(fw.FoldwiseError, match=cause):
        fw.fit(timed_table(0).with_columns(**change), "y", **options)

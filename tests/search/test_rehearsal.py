"""A fold does to its training rows what a user's own fit to them would do."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import foldwise as fw
from foldwise.search.options import Options
from foldwise.search.planning import Dependence, plan_folds
from foldwise.search.rehearsal import rehearsed
from foldwise.search.training import TrainingSet
from foldwise.tables.dataset import Dataset
from foldwise.tables.reading.sources import open_table
from foldwise.terms.survey import survey

pytestmark = pytest.mark.usefixtures("one_blas_thread")


def sales(rows=150):
    """A bending trend, a season, a price that drifts out of its range, and shops that open and close."""
    random, step = np.random.default_rng(0), np.arange(rows)
    price, shop = np.exp(step / 60 + 0.3 * random.normal(size=rows)), random.integers(3, size=rows) + step // 50
    y = 5 + (step / 40) ** 2 + np.sin(step / 4) + 3 / price + shop % 3 + 0.3 * random.normal(size=rows)
    day = np.datetime64("2020-01-06") + step * np.timedelta64(9, "D")
    table = pl.DataFrame({"day": day, "price": price, "shop": [f"shop {k}" for k in shop], "y": y})
    return table.with_columns(pl.when(pl.int_range(rows) % 11 > 0).then("price"), region=pl.int_range(rows) % 4)


MODELS = [
    {"gap": 3, "cv": 2, "effort": "quick"},
    {"model": "ols", "cv": 5},
    {"model": "ols", "degree": 3, "cv": 4},
    {"model": "ridge", "degree": "1-3", "cv": 3},
    {"model": "bayes", "intercept": False, "cv": 4},
    {"model": "lad", "cv": 4},
    {"model": "kernel", "cv": 3},
    {"model": "ridge", "group": "region", "cv": 3},
]


@pytest.mark.parametrize("options", MODELS[:-1], ids=str)
def test_each_fold_equals_a_users_own_fit_to_its_past(options):
    table = sales()
    fit = fw.fit(table, "y", time="day", **options)
    for held, name in zip(fit.held_out.partition_by("fold"), fit.folds["model"], strict=True):
        rows = held["row"].to_numpy()
        own = fw.fit(table[: rows.min() - options.get("gap", 0)], "y", time="day", **options)
        assert own.model == name or options["model"] == "bayes"  # its folds are named for the penalty of all the rows
        assert_allclose(held["prediction"], own.predict(table[rows])["prediction"], rtol=1e-7)


@pytest.mark.parametrize(
    ("options", "shops", "selecting"),
    [({}, 50, 5), ({}, 49, 10), ({"cv": 10}, 50, 10), ({"model": "ridge"}, 50, 10)],
    ids=str,
)
def test_the_search_selects_on_every_other_forecast_where_those_hold_enough_rows(options, shops, selecting):
    random = np.random.default_rng(0)
    table = open_table(pl.DataFrame({"day": np.arange(30 * shops) % 30, "y": random.normal(size=30 * shops)}))
    dataset = Dataset.of(table, "y", None)
    surveyed = survey(dataset, table.find(["day"]), 0)
    plan = plan_folds(
        dataset, surveyed, Options.of(target="y", time="day", horizon=2, **options), Dependence(time=("day",))
    )
    outer, step = [one.split.key for one in plan.outer], 10 // selecting
    assert len(outer) == 10 and [one.key for one in plan.selection.splits] == outer[step - 1 :: step]


@pytest.mark.parametrize("options", MODELS, ids=str)
def test_changing_every_later_row_leaves_a_fold_alone(options):
    table = sales()
    before = fw.fit(table, "y", time="day", **options).held_out
    early = before.filter(pl.col("fold") < pl.col("fold").max() // 2 + 1 - 2 * ("group" in options))
    later = pl.int_range(pl.len()) > early["row"].max()
    changed = table.with_columns(
        price=pl.when(later).then(pl.col("price") * -300).otherwise("price"),
        shop=pl.when(later).then(pl.format("new {}", pl.int_range(pl.len()))).otherwise("shop"),
        y=pl.when(later).then(-50 * pl.col("y")).otherwise("y"),
    )
    after = fw.fit(changed, "y", time="day", **options).held_out.filter(pl.col("row").is_in(early["row"].to_list()))
    assert_allclose(after["prediction"], early["prediction"], rtol=1e-9)


@pytest.mark.parametrize("options", [{"model": "ridge", "degree": 3}, {"model": "ridge", "intercept": False}], ids=str)
def test_the_scores_that_select_are_those_of_fits_to_each_past(options):
    table = sales()
    fit = fw.fit(table, "y", time="day", cv=4, alpha=[0.1, 30], **options)
    folds = [held["row"].to_numpy() for held in fit.held_out.partition_by("fold")]
    for alpha, mse in fit.leaderboard["alpha", "cv_mse"].rows():
        fits = [fw.fit(table[: rows.min()], "y", alpha=alpha, cv=2, **options) for rows in folds]
        misses = [
            one.predict(table[rows])["prediction"] - table["y"][rows] for one, rows in zip(fits, folds, strict=True)
        ]
        assert mse == pytest.approx((pl.concat(misses) ** 2).mean(), rel=1e-8)


def test_a_horizon_does_not_push_the_folds_back_before_the_seasons():
    month = np.arange(48)
    y = 10 * np.sin(np.pi * month / 6) + np.random.default_rng(0).normal(size=48)
    table = pl.DataFrame({"date": month.astype("datetime64[M]").astype("datetime64[D]"), "y": y})
    fit = fw.fit(table, "y", time="date", horizon=12, effort="quick")
    assert fit.folds["train_rows"].to_list() == [24, 36] and fit.score(table).rmse < 1.5


def rare_labels(rows=90):
    random = np.random.default_rng(0)
    label, year = np.append(random.integers(6, size=rows - 8), 6 + np.arange(8) // 2), random.integers(20, size=rows)
    y = 100 + 3 * random.normal(size=10)[label] + 0.3 * year + random.normal(size=rows)
    return pl.DataFrame({"g": [f"g{one}" for one in label], "year": 2000 + year, "other": label % 2 + year % 3, "y": y})


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "y ~ 0 + year + g"},
        {"formula": "log(y) ~ year*g", "group": "g"},
        {"formula": "y ~ year*C(g, ref='g7')", "group": "g"},
        {"formula": "y ~ year*g", "model": "lad", "group": "g"},
        {"formula": "y ~ s(year, k=4) + g", "group": "g"},
        {"target": "y", "model": "ridge", "alpha": 0.1, "intercept": False},
    ],
    ids=str,
)
def test_a_fold_that_lacks_a_label_predicts_it_as_a_users_own_fit_would(options):
    table = rare_labels()
    fit = fw.fit(table, cv=2, **options)
    plain = {name: value for name, value in options.items() if name != "group"}
    for held in fit.held_out.partition_by("fold"):
        others = table[np.setdiff1d(np.arange(len(table)), held["row"])]
        if "g7" not in others["g"] and "formula" in plain:
            own = fw.fit(others, cv="none", **plain | {"formula": plain["formula"].replace(", ref='g7'", "")})
        else:
            own = fw.fit(others, cv="none", **plain)
        rows = table[held["row"].to_numpy()]
        expected = own.fitted.predictor.predict(own.fitted.on_columns.own(rows.cast({"year": float, "other": float})))
        assert_allclose(held["prediction"], expected, rtol=1e-7)
    if fit.response == "y":
        assert fit.leaderboard["cv_mse"].item() == pytest.approx(fit.error.rmse**2, rel=1e-7)


@pytest.mark.parametrize("formula", ["y ~ 0 + year + other + g", "y ~ year*g", "log(y) ~ 0 + other + g"])
def test_leave_one_out_predicts_the_only_row_of_a_label_as_a_users_own_fit_would(formula):
    table = rare_labels()[:-1]
    held_out = fw.fit(table, formula=formula, cv="loo").held_out
    lone = np.flatnonzero(table["g"].is_unique())
    assert len(lone)
    for row in [0, *lone.tolist()]:
        own = fw.fit(table[np.arange(len(table))[np.arange(len(table)) != row]], formula=formula, cv="none")
        assert held_out["prediction"][row] == pytest.approx(own.predict(table[row])["prediction"].item(), rel=1e-3)


@pytest.mark.parametrize("model", ["ols", "lad"])
def test_a_new_label_gets_the_mean_of_the_labels_lines_wherever_the_years_start(model):
    table = rare_labels()[:-8]
    fit = fw.fit(table, formula="y ~ year*g", model=model, cv="none")
    *known, new = fit.predict({"g": [*table["g"].unique(), "new"], "year": [2010] * 7})["prediction"]
    assert new == pytest.approx(np.mean(known), rel=1e-9)


@pytest.mark.parametrize("model", ["ols", "ridge"])
def test_a_formula_is_not_refused_for_what_an_early_fold_lacks(model):
    table = sales().with_columns(step=pl.int_range(150) // 20)
    fit = fw.fit(table, formula="y ~ poly(step, 3) + region*C(shop, ref='shop 4')", model=model, time="day", cv=4)
    assert fit.estimation.references == {"shop": "shop 4"} and np.isfinite(fit.error.rmse)


def test_drop_costs_average_over_the_labels_that_each_fold_knows():
    fit = fw.fit(rare_labels(), formula="y ~ 0 + year + other + g", cv=2, drop_costs=True)
    without = fw.fit(rare_labels(), formula="y ~ 0 + other + g", cv=2)
    assert fit.drop_costs.filter(term="year")["rmse"].item() == pytest.approx(without.error.rmse)


def test_a_kernel_that_was_scored_on_later_rows_is_not_called_optimistic():
    kernels = fw.fit(sales(55), "y", time="day", cv=2).leaderboard.filter(model="kernel")
    assert kernels.height and not kernels["optimistic"].any()
    assert fw.fit(sales(55), "y", cv="loo").leaderboard["optimistic"].any()


@pytest.mark.parametrize("model", ["auto", "kernel"])
@pytest.mark.parametrize("group", [(), ("island",)])
def test_shuffled_and_grouped_folds_lose_little_by_sharing_their_terms(penguins, model, group):
    """Their knots, scales and labels come from all the training rows, without the targets.

    That moves a score by under 1%, where the standard error of an RMSE from these rows is 4%.
    """
    birds = pl.read_csv(penguins, null_values="NA").with_columns(island=pl.int_range(pl.len()) // 10)
    table, options = open_table(birds), Options.of(target="body_mass_g", model=model, cv=5)
    dataset, features = Dataset.of(table, "body_mass_g", None), table.find(birds.drop("body_mass_g", "island").columns)
    surveyed = survey(dataset, features, 0, group)
    training = TrainingSet.of(dataset, surveyed, plan := plan_folds(dataset, surveyed, options, Dependence(group)))
    shared = [family.compare([plan.selection])[0] for family in options.choice.lineup(training, options).families]
    for quick, slow in zip(shared, rehearsed(training, options, shared), strict=True):
        if not quick.candidates[0].optimism:  # that kernel does see the targets, and is handicapped for it
            assert quick.scores.mse.min() ** 0.5 == pytest.approx(slow.scores.mse.min() ** 0.5, rel=0.01)


def test_many_folds_say_that_the_leaderboard_shares_its_terms():
    fit = fw.fit(sales(40), "y", time="day", model="ridge", degree=2, cv="loo")
    assert any("share knots" in note for note in fit.notes)


def test_a_forecast_is_flagged_by_the_validated_horizon_and_not_by_the_range_of_its_times():
    day = np.datetime64("2024-01-01") + np.arange(-30, 100) * np.timedelta64(1, "D")
    table = pl.DataFrame({"day": day, "y": np.arange(130) + np.random.default_rng(0).normal(size=130)})
    fit = fw.fit(table[30:90], "y", time="day", horizon=15, model="ols")
    early, *within, past = fit.predict(table[[0, 60, 90, 104, 108]])["flags"]
    assert "outside the training range" in early and within == ["", "", ""]
    assert past == "day is further ahead than was validated"


@pytest.mark.parametrize(("days", "first"), [(1200, 691), (780, 541), (570, 52), (9000, 818)])
def test_forward_folds_begin_once_the_past_has_the_final_models_seasons_if_that_leaves_enough(days, first):
    day = np.arange(days)
    y = 5 * np.sin(2 * np.pi * day / 365.25) + np.random.default_rng(0).normal(size=days)
    fit = fw.fit(pl.DataFrame({"date": day.astype("datetime64[D]"), "y": y}), "y", time="date", model="ols")
    assert fit.folds["train_rows"][0] == pytest.approx(first, abs=1)
    assert fit.folds["held_out_rows"].sum() == days - fit.folds["train_rows"][0]
    assert (fit.error.rmse < 1.3) == (first >= 540)

"""Scoring, comparing and refitting saved models, and the user's own folds."""

import json
import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from sklearn import model_selection as splitters
from sklearn.metrics import mean_pinball_loss
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, estimator_checks_generator

import foldwise as fw
from foldwise.api.scoring import scores
from foldwise.cli import commands
from foldwise.present.scores import score_lines
from foldwise.tables.reading.options import Reading

pytestmark = pytest.mark.usefixtures("one_blas_thread")


def sales(rows, seed=0):
    random = np.random.default_rng(seed)
    a, b, noise = random.normal(size=(3, rows))
    shop = random.choice(["north", "south", "east"], rows)
    return pl.DataFrame({"a": a, "b": b, "shop": shop, "y": 2 * a + 0.3 * b + (shop == "east") + noise})


@pytest.fixture(scope="module")
def fits():
    return {"old": fw.fit(sales(300), formula="y ~ a"), "new": fw.fit(sales(300), "y", model="ridge")}


def test_a_paired_interval_tells_apart_models_whose_own_intervals_overlap(fits):
    old, new = fw.compare(fits, rows := sales(600, 1)).to_dicts()
    assert (old["model"], old["difference"], new["rmse"]) == ("old", 0, fits["new"].score(rows).rmse)
    assert new["difference"] == pytest.approx(new["rmse"] - old["rmse"])
    assert new["difference_low"] < new["difference"] < new["difference_high"] < 0


def test_paired_intervals_cover(fits):
    truth = fw.compare(fits, sales(200_000, 1))["difference"][1]
    found = [fw.compare(fits, sales(200, seed)).row(1, named=True) for seed in range(2, 82)]
    assert 0.8 <= np.mean([one["difference_low"] < truth < one["difference_high"] for one in found]) <= 0.98


def test_drift_is_named_and_chance_is_not(fits):
    assert not any(fits["new"].score(sales(rows, rows)).drifted for rows in (1, 2, 5, 30, 100, 5000))
    moved = sales(400, 1).with_columns(pl.col("a") + 1, pl.col("b") * 4, pl.col("shop").replace("east", "west"))
    drifted = {one.column: (one.what, one.label) for one in fits["new"].score(moved).drifted}
    assert drifted == {"a": ("mean", None), "b": ("spread", None), "shop": ("share", "east")}
    assert fits["new"].score(sales(400).with_columns(a=pl.when(pl.col("b") > 0).then("a"))).drifted[0].what == "missing"


def test_weights_a_computed_target_and_rows_without_one_are_respected():
    table = sales(200).with_columns(w=pl.col("b").abs() + 0.5, size=pl.col("a").abs() + 1)
    fit = fw.fit(table, formula="I(y / size) ~ a", weights="w")
    errors = fit.predict(table)["prediction"] - table["y"] / table["size"]
    score = fit.score(table.with_columns(y=pl.when(pl.int_range(200) >= 10).then("y")))
    assert (score.rows, score.skipped) == (190, 10)
    assert score.rmse == pytest.approx(np.average(errors[10:] ** 2, weights=table["w"][10:]) ** 0.5)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (sales(9).drop("y"), "needs the true values, in a column 'y'"),
        (sales(9)[:0], "no rows to score"),
        (sales(9).with_columns(y=None), "No row has both a value of 'y'"),
        (sales(9).with_columns(y=pl.lit("high")), "'y' should hold numbers"),
        (sales(9).drop("b"), "no column 'b'"),
    ],
)
def test_rows_that_cannot_be_scored_get_a_message(fits, rows, message):
    with pytest.raises(fw.FoldwiseError, match=message):
        fits["new"].score(rows)


def test_a_model_of_another_target_is_refused(fits):
    other = fw.fit(sales(50), "a", model="ols")
    with pytest.raises(fw.FoldwiseError, match="predicts 'a', but the first predicts 'y'"):
        fw.compare([fits["old"], other], sales(9))
    with pytest.raises(fw.FoldwiseError, match="That model predicts 'a', not 'y'"):
        fw.fit(sales(50), "y", like=other)
    with pytest.raises(fw.FoldwiseError, match="--like settles the model, so --degree"):
        fw.fit(sales(50), like=other, degree=2)


@pytest.mark.parametrize("folds", [{}, {"cv": "loo"}, {"cv": "none"}, {"time": "b"}, {"test": 0.2}], ids=str)
def test_like_keeps_the_penalty_and_the_features_and_makes_no_search(fits, folds):
    rows, alpha = sales(120, 5), fits["new"].recipe.members[0].alpha
    found = fw.fit(rows.with_columns(leak=pl.col("y")), like=fits["new"], **folds)
    expected = fw.fit(rows, "y", model="ridge", alpha=alpha, **folds)
    assert_allclose(found.coefficients["estimate"], expected.coefficients["estimate"])
    assert folds.get("cv") == "none" or found.error.rmse == pytest.approx(expected.error.rmse)


@pytest.mark.parametrize("name", ["zip", "store_id", "typed"])
def test_like_keeps_numbers_that_were_read_as_labels(name):
    random = np.random.default_rng(0)
    code, x = random.integers(6, size=120), random.normal(size=120)
    rows = pd.DataFrame({name: 10_000 + code, "x": x, "y": 3 * (code % 2) + x + random.normal(size=120)})
    first = fw.fit(rows.astype({name: "category"}) if name == "typed" else rows, "y", degree=1)
    again = fw.fit(rows, like=first)
    assert {use.name: use.kind for use in again.columns}[name] == "category"
    assert_allclose(again.predict(rows)["prediction"], first.predict(rows)["prediction"])


def test_a_quantile_is_scored_by_the_share_of_rows_under_it():
    fit, rows = fw.fit(sales(300), "y", model="lad", quantile=0.9), sales(500, 1)
    score = fit.score(rows)
    assert score.below == pytest.approx((rows["y"] <= fit.predict(rows)["prediction"]).mean())
    assert "for an aim of 90%" in (words := str(score_lines(score))) and "run high" not in words


def test_the_commands_score_explain_and_refit(fits, tmp_path, monkeypatch):
    def run(line):
        return CliRunner().invoke(commands, line.split(), catch_exceptions=False).stdout

    monkeypatch.chdir(tmp_path)
    sales(600, 1).with_columns(pl.col("y") + 1).write_csv("july.csv")
    for name, fit in fits.items():
        fit.save(f"{name}.fw")
    words = " ".join(run("score old.fw new.fw --data july.csv").split())
    assert all(
        one in words for one in ("clearly worse on these rows", "run low", "too narrow", "new is better than old")
    )
    assert json.loads(run("score new.fw --data july.csv --json"))[0]["rmse"] == fits["new"].score("july.csv").rmse
    run("predict new.fw july.csv --explain --out why.csv")
    assert pl.read_csv("why.csv").columns == ["prediction", "low", "high", "flags", "baseline", "a", "b", "shop"]
    refit = json.loads(run("fit july.csv --like new.fw --learning-curve --drop-costs --json"))
    assert refit["model"] == fits["new"].model and refit["drop_costs"][0]["term"] == "a"
    assert json.loads(run(refit["command"].removeprefix("foldwise") + " --json"))["error"] == refit["error"]


SPLITTERS = [
    splitters.KFold(2),
    splitters.KFold(4, shuffle=True, random_state=0),
    splitters.RepeatedKFold(n_splits=3, n_repeats=2, random_state=0),
    splitters.ShuffleSplit(3, test_size=0.2, train_size=0.6, random_state=0),
    splitters.TimeSeriesSplit(3, gap=5),
    splitters.GroupKFold(3),
]


@pytest.mark.parametrize("splitter", SPLITTERS, ids=lambda one: type(one).__name__)
def test_a_splitters_folds_are_the_ones_that_scikit_learn_scores(splitter):
    table = sales(120).drop("shop").with_columns(site=pl.int_range(120) % 12)
    grouped = isinstance(splitter, splitters.GroupKFold)
    options, groups = (
        {"features": "a,b", "cv": splitter, "group": "site" if grouped else None},
        table["site"] if grouped else None,
    )
    scores = splitters.cross_val_score(
        fw.LinearRegression(),
        table["a", "b"],
        table["y"],
        groups=groups,
        cv=splitter,
        scoring="neg_root_mean_squared_error",
    )
    assert_allclose(fw.fit(table, "y", model="ols", **options).folds["rmse"], -scores)
    searched = fw.fit(table, "y", effort="quick", **options).folds
    lines = (searched["model"] == "least squares").to_numpy()
    assert lines.any()
    assert_allclose(searched["rmse"].filter(lines), -scores[lines])


def test_a_column_of_folds_is_no_feature_and_numbers_the_held_out_rows():
    table = sales(120).with_columns(part=pl.int_range(120) % 12 + 1, y=pl.when(pl.int_range(120) > 2).then("y"))
    fit = fw.fit(table, "y", model="ridge", folds="part")
    assert (fit.held_out["fold"] == fit.held_out["row"] % 12).all() and "part" not in fit.importances["column"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": [([0, 1, 2], [2, 3])]}, "also trains on"),
        ({"cv": [([0, 0, 1], [3])]}, "a row twice"),
        ({"cv": [([0, 1], [999])]}, "row numbers below 120"),
        ({"cv": iter([])}, "no splits"),
        ({"cv": splitters.LeaveOneOut()}, "cv='loo'"),
        ({"cv": splitters.GroupKFold(3)}, "group="),
        ({"folds": "a"}, "use --group"),
        ({"folds": "shop", "cv": 3}, "--cv does not apply"),
        ({"folds": "shop", "time": "a"}, "--time and --repeats do not apply"),
        ({"cv": "none", "drop_costs": True}, "--drop-costs is measured on held-out rows"),
    ],
)
def test_folds_that_cannot_work_get_a_message(options, message):
    with pytest.raises(fw.FoldwiseError, match=message):
        fw.fit(sales(120), "y", model="ols", **options)


def test_the_estimator_is_the_search_for_frames_and_for_arrays():
    table = sales(150).with_columns(a=pl.when(pl.int_range(150) % 20 > 0).then("a")).rename({"b": "target"})
    x = table.drop("y").to_pandas().astype({"shop": "category"}).set_index(pd.RangeIndex(150)[::-1])
    model = pickle.loads(pickle.dumps(fw.AutoRegressor("quick").fit(x, table["y"])))
    expected = fw.fit(table, "y", effort="quick").predict(table)
    assert_allclose(model.predict(x), expected["prediction"])
    assert_allclose(model.predict_interval(x), expected["low", "high"])
    array, groups = table["a", "target"].to_numpy(), np.arange(150) % 10
    model = fw.AutoRegressor("quick", cv=3).fit(array, table["y"], np.ones(150), groups)
    assert model.score(array, table["y"]) > 0.6 and "whole groups" in model.fit_.error.method


def test_the_estimator_follows_scikit_learns_conventions():
    """Its folds are shuffled rows, so a weight is not quite the same as a repeated row. Each check makes a search."""
    model, skipped = fw.AutoRegressor("quick", cv=3), ("equivalence", "regressors_train")
    for estimator, check in estimator_checks_generator(model):
        if not any(word in str(check) for word in (*skipped, "array_api")):
            check(estimator)
    check_dataframe_column_names_consistency("AutoRegressor", model)


@pytest.mark.parametrize("response", ["I(y - pre)", "I(y + pre)", "I(y > 1)", 'I(side == "left")', "log(y / pre)"])
def test_any_target_that_a_formula_makes_can_be_scored(response):
    random = np.random.default_rng(0)
    x, y, pre = random.lognormal(size=(3, 200))
    side = random.choice(["left", "right"], 200)
    table = pl.DataFrame({"x": x, "y": y, "pre": pre, "side": side})
    made = {"I(y - pre)": y - pre, "I(y + pre)": y + pre, "I(y > 1)": y > 1, "log(y / pre)": y / pre}
    fit = fw.fit(table, formula=f"{response} ~ x")
    errors = made.get(response, side == "left") - fit.predict(table)["prediction"].to_numpy()
    assert fit.score(table).rmse == pytest.approx(np.sqrt(np.mean(errors**2)))


@pytest.mark.parametrize(
    "options",
    [
        {"time": "day", "horizon": 3, "gap": 2, "series": "shop"},
        {"time": "day", "cv": 0.3, "weights": "size"},
        {"group": "shop", "cv": 3, "repeats": 2, "seed": 5},
        {"folds": "shop", "cluster": "day", "std_errors": "cr2"},
        {"cv": "loo", "std_errors": "hc3"},
    ],
)
def test_like_on_the_same_rows_repeats_the_fit_and_its_validation(options):
    x, noise, size = np.random.default_rng(0).normal(size=(3, 200))
    rows = {"day": np.arange(200) // 5, "shop": np.arange(200) % 5, "x": x, "y": x + noise, "size": np.exp(size)}
    first = fw.fit(rows, "y", features=["x"], model="ols", **options)
    again = fw.fit(rows, like=first)
    assert again.recipe == first.recipe
    assert again.error == first.error
    assert again.coefficients.equals(first.coefficients)


def test_the_estimator_draws_its_seed_from_a_random_state():
    x = np.arange(15.0)[:, None]
    seeds = [
        fw.AutoRegressor(cv=2, random_state=np.random.RandomState(seed)).fit(x, x[:, 0] % 4).fit_.seed
        for seed in (1, 1, 2)
    ]
    assert seeds[0] == seeds[1] != seeds[2]


def test_a_claim_is_checked_only_on_rows_that_are_weighted_as_its_own_were():
    rows, later = (sales(80, seed).with_columns(w=pl.col("b").exp()) for seed in (0, 1))
    both = {name: fw.fit(rows, formula="y ~ a", weights=weights) for name, weights in (("w", "w"), ("plain", None))}
    weighted, plain = (dict(score_lines(one)) for one in scores(both, later, Reading(), 0.9).values())
    assert plain["Rows scored"] == "80, weighted by w" and "count equally" in plain["Claimed"]
    assert "cannot check" not in weighted["Claimed"]
    assert re.search(r"Weights +w +none", fw.table(both))


def test_models_of_a_quantile_are_compared_by_its_pinball_loss():
    rows, later = sales(200), sales(200, 1)
    both = [fw.fit(rows, formula="y ~ a", cv=2, **options) for options in ({"model": "lad", "quantile": 0.9}, {})]
    losses = [mean_pinball_loss(later["y"], one.predict(later)["prediction"], alpha=0.9) for one in both]
    found = fw.compare(both, later)
    assert found["difference"][1] == pytest.approx(losses[1] - losses[0]) and found["difference_low"][1] > 0
    assert both[0].score(later).pinball == pytest.approx(losses[0]) and both[1].score(later).pinball is None

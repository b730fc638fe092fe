"""Certified, published and textbook results."""

import json

import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from oracles import digits, mixed_table

import foldwise as fw

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{k}" for k in range(1, 6))]


@pytest.fixture(scope="module")
def published(reference):
    return json.loads((reference / "published/expected.json").read_text())


@pytest.mark.parametrize("name", NIST)
def test_every_digit_of_the_nist_sets(reference, name):
    right = json.loads((reference / "nist/certified.json").read_text())[name]
    fit = fw.fit(reference / "nist" / right["file"], "y", model="ols", **right["model"])
    assert digits(fit.coefficients["estimate"], right["coefficients"]) >= 13
    assert digits(fit.coefficients["std_error"], right["coefficient_sd"]) >= 10
    assert digits(fit.statistics.residual_sd, right["residual_sd"]) >= 10
    assert digits(fit.statistics.r2, right["r_squared"]) >= 13


def test_auto_by_leave_one_out(reference, published):
    options = {"features": ["horsepower"], "model": "ols", "degree": range(1, 11), "cv": "loo"}
    fit = fw.fit(reference / "published/auto.csv", "mpg", **options)
    figure = published["auto"]["figures"][0]
    assert_allclose(fit.leaderboard["cv_mse"], figure["computed"], rtol=1e-11)
    assert all(f"{float(printed) ** 0.5:.4f}" in repr(fit) for printed in figure["published"])
    assert fit.model == "least squares (degree 7)"
    assert fw.fit(reference / "published/auto.csv", "mpg", select="simplest", **options).model.endswith("(degree 2)")


def test_prostate_on_its_test_rows(reference, published):
    table, expected = pl.read_csv(reference / "published/prostate.csv"), published["prostate"]
    figures = {figure["name"]: figure["computed"] for figure in expected["figures"]}
    fit = fw.fit(
        table.filter(train="T"), "lpsa", features=expected["predictors"], model="ols", test=table.filter(train="F")
    )
    assert_allclose(fit.coefficients["t"][1:], figures["ls_z_scores"][1:], rtol=1e-11)
    assert fit.test.rmse**2 == pytest.approx(figures["ls_test_mse"], rel=1e-11)
    assert fit.test.baseline_rmse**2 == pytest.approx(figures["training_mean_test_mse"], rel=1e-11)


def test_engel_and_stackloss(reference, published):
    for figure in published["engel"]["figures"]:
        if "coefficients" in figure["name"]:
            fit = fw.fit(reference / "published/engel.csv", "foodexp", model="lad", quantile=figure["tau"])
            assert_allclose(fit.coefficients["estimate"], figure["computed"], rtol=1e-10)
    fit = fw.fit(reference / "published/stackloss.csv", "stack.loss", model="lad")
    assert_allclose(fit.coefficients["estimate"], published["stackloss"]["figures"][0]["computed"], rtol=1e-10)
    assert fit.statistics.laplace_scale * 21 == pytest.approx(published["stackloss"]["figures"][1]["computed"])


def test_a_line_through_three_points():
    fit = fw.fit({"x": [0, 1, 2], "y": [1, 2, 2]}, "y", model="ols")
    assert_allclose(fit.coefficients["estimate"], [7 / 6, 1 / 2], rtol=1e-15)
    assert fit.predict({"x": [3]})["prediction"][0] == pytest.approx(8 / 3)
    assert fit.leaderboard["train_mse"][0] == pytest.approx(1 / 18)
    assert fit.statistics.r2 == pytest.approx(1 - (1 / 6) / (2 / 3))
    assert fit.statistics.log_likelihood == pytest.approx(-1.5 * np.log(2 * np.pi / 18) - 1.5)


def test_a_line_through_the_origin():
    fit = fw.fit({"x": [1, 2, 3], "y": [2, 3, 5]}, "y", model="ols", intercept=False)
    assert fit.coefficients["term", "estimate"].rows() == [("x", 23 / 14)]
    assert fit.statistics.squared_error == pytest.approx(3 / 14)


@pytest.mark.parametrize(("y", "left_out", "mse"), [([1, 2, 6], [4, 3.5, 1.5], 10.5), ([2, 4, 9], [6.5, 5.5, 3], 19.5)])
@pytest.mark.parametrize("cv", ["loo", 3])
def test_the_mean_by_leave_one_out(y, left_out, mse, cv):
    fit = fw.fit({"y": y}, "y", model="ols", degree=0, cv=cv)
    assert_allclose(fit.held_out["prediction"], left_out)
    assert_allclose([fit.error.rmse**2, fit.leaderboard["cv_mse"][0]], mse)


def test_rising_degrees_never_train_worse_and_the_ninth_passes_through_ten_years():
    table = {"year": np.arange(2001, 2011), "y": np.random.default_rng(0).normal(size=10)}
    trained = fw.fit(table, "y", model="ols", degree=range(10)).leaderboard["train_mse"].to_numpy()
    assert (np.diff(trained) <= 0).all()
    assert trained[-1] < 1e-25
    assert_allclose(fw.fit(table, "y", model="ols", degree=9).predict(table)["prediction"], table["y"], atol=1e-12)


@pytest.mark.parametrize("intercept", [True, False])
def test_terms_and_intervals_match_a_formula(intercept):
    table = mixed_table(0).drop_nulls().filter(pl.col("kind") != "lone")
    fit = fw.fit(table, "y", features="kind,side,a", model="ols", degree=2, weights="w", intercept=intercept)
    kind, side = (table.group_by(name).agg(pl.sum("w")).sort("w")[name][-1] for name in ("kind", "side"))
    formula = f"y ~ {int(intercept)} + C(kind, Treatment('{kind}')) + C(side, Treatment('{side}')) + a + I(a**2)"
    right = smf.wls(formula, table.to_pandas(), weights=table["w"].to_numpy()).fit()
    assert_allclose(fit.coefficients["estimate", "std_error", "p_value"], np.c_[right.params, right.bse, right.pvalues])
    frame = right.get_prediction(table.to_pandas(), weights=table["w"].to_numpy()).summary_frame(0.2)
    assert_allclose(fit.predict(table, 0.8, interval="mean")["low"], frame["mean_ci_lower"])
    assert_allclose(fit.predict(table, 0.8, interval="row")["high"], frame["obs_ci_upper"])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"std_errors": "hc3"}, {"cov_type": "HC3"}),
        (
            {"group": "site", "std_errors": "cluster"},
            {"cov_type": "cluster", "cov_kwds": {"groups": np.arange(70) % 9}},
        ),
        ({"time": "day", "std_errors": "hac"}, {"cov_type": "HAC", "cov_kwds": {"maxlags": 3}}),
    ],
)
def test_robust_errors_follow_groups_and_time(ours, theirs):
    table = mixed_table(1).with_columns(site=pl.int_range(70) % 9, day=pl.int_range(70))
    fit = fw.fit(table.sample(fraction=1, shuffle=True, seed=0), "y", features="a", model="ols", **ours)
    assert_allclose(fit.coefficients["std_error"], smf.ols("y ~ a", table.to_pandas()).fit(**theirs).bse)


def test_height_in_two_units_is_named_and_ridge_steadies_it():
    random = np.random.default_rng(3)
    height = random.normal(170, 10, 60)
    table = {"height_cm": height, "height_in": np.round(height / 2.54), "y": height + random.normal(0, 30, 60)}
    ols, ridge = fw.fit(table, "y", model="ols"), fw.fit(table, "y", model="ridge", alpha=5)
    assert "height_cm and height_in carry nearly the same information" in ols.findings[-1].message
    correlation = np.corrcoef(table["height_cm"], table["height_in"])[0, 1]
    assert_allclose(ols.spectrum["eigenvalue"], [1 + correlation, 1 - correlation])
    assert ols.coefficients["vif"][1] == pytest.approx(1 / (1 - correlation**2))
    assert (
        ols.coefficients["estimate"][1] * ols.coefficients["estimate"][2] < 0 < ridge.coefficients["estimate"][1:].min()
    )
    path = ridge.ridge_path.filter(term="height_cm")
    assert path["variance"][0] == pytest.approx(ols.coefficients["std_error"][1] ** 2, rel=0.05)
    assert (path["degrees_of_freedom"].diff().drop_nulls() < 0).all()
    assert path["variance"][-1] < 1e-4 * path["variance"][0]

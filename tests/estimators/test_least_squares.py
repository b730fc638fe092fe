import json

import numpy as np
import oracles
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from oracles import digits, exact_ridge, problem

import foldwise as fw


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("kind", "theirs"),
    [
        ("classical", {}),
        ("hc3", {"cov_type": "HC3"}),
        ("cluster", {"cov_type": "cluster", "cov_kwds": {"groups": np.arange(60) % 9}}),
        ("hac", {"cov_type": "HAC", "cov_kwds": {"maxlags": 3}}),
    ],
)
def test_inference_matches_statsmodels_for_many_weighted_targets(kind, theirs, intercept):
    x, y, weight = problem(0, targets=2)
    groups = np.arange(60) % 9 if kind == "cluster" else None
    ours = fw.LinearRegression(std_errors=kind, fit_intercept=intercept).fit(x, y, weight, groups)
    design = sm.add_constant(x) if intercept else x
    for target in range(2):
        right = sm.WLS(y[:, target], design, weight).fit(use_t=True, **theirs)
        table = ours.summary(0.9).filter(target=target)
        assert_allclose(ours.covariance_[target], right.cov_params(), rtol=1e-9)
        assert_allclose(ours.std_errors_[target], right.bse[-5:], rtol=1e-10)
        assert_allclose(table.select("estimate", "t", "p_value"), np.c_[right.params, right.tvalues, right.pvalues])
        assert_allclose(table.select("low", "high"), right.conf_int(0.1))


def test_statistics_intervals_and_influence_match_statsmodels():
    x, y, weight = problem(1)
    ours, right = fw.LinearRegression().fit(x, y, weight), sm.WLS(y, sm.add_constant(x), weight).fit()
    names = {
        "r2": "rsquared",
        "adjusted_r2": "rsquared_adj",
        "log_likelihood": "llf",
        "aic": "aic",
        "bic": "bic",
    }
    for name, theirs in (names | {"f": "fvalue", "f_p_value": "f_pvalue", "noise_variance": "scale"}).items():
        assert ours.statistics_[name] == pytest.approx(getattr(right, theirs), rel=1e-9)
    frame = right.get_prediction(sm.add_constant(x), weights=1).summary_frame(0.1)
    assert_allclose(np.transpose(ours.predict_interval(x, 0.9, "mean")), frame[["mean_ci_lower", "mean_ci_upper"]])
    assert_allclose(np.transpose(ours.predict_interval(x, 0.9)), frame[["obs_ci_lower", "obs_ci_upper"]])
    root = np.sqrt(weight)
    influence = sm.OLS(y * root, sm.add_constant(x) * root[:, None]).fit().get_influence()
    table = ours.influence(x, y, weight)
    assert_allclose(table["leverage"], influence.hat_matrix_diag)
    assert_allclose(table["cooks_distance"], influence.cooks_distance[0])
    assert_allclose(table["loo_residual"], influence.resid_press / root)


def test_residuals_are_orthogonal_to_every_column():
    x, y, _ = problem(2)
    assert_allclose((y - fw.LinearRegression().fit(x, y).predict(x)) @ np.c_[x, np.ones(60)], 0, atol=1e-11)


def test_weights_scatter_about_the_truth_as_the_covariance_says():
    x, _, _ = problem(3, 25, 3)
    truth = np.array([1.0, -2.0, 0.5])
    y = (x @ truth)[:, None] + 2 * np.random.default_rng(0).normal(size=(25, 20_000))
    fitted = fw.LinearRegression(fit_intercept=False).fit(x, y)
    expected = 4 * np.linalg.inv(x.T @ x)
    assert_allclose(fitted.coef_.mean(axis=0), truth, atol=0.02)
    assert_allclose(np.cov(fitted.coef_.T), expected, atol=0.03 * expected.max())
    assert np.square(fitted.coef_ - truth).sum(axis=1).mean() == pytest.approx(expected.trace(), rel=0.03)
    assert fitted.statistics_["weight_error"].mean() == pytest.approx(expected.trace(), rel=0.01)


def test_units_offsets_and_integer_powers_cost_nothing():
    random = np.random.default_rng(0)
    x = np.c_[random.uniform(1e6, 5e7, 100), random.integers(2, size=100)]
    assert_allclose(fw.LinearRegression().fit(x, x @ [1e-7, 5]).coef_, [1e-7, 5], rtol=1e-13)
    seconds = 1.7e9 + np.arange(30.0)
    assert fw.LinearRegression().fit(seconds[:, None], 2 * seconds + 1).coef_ == pytest.approx(2, rel=1e-15)
    years = np.arange(2000, 2021)
    assert_allclose(
        fw.LinearRegression().fit(np.c_[years, years**2], (years - 2010) ** 2).coef_, [-4020, 1], rtol=1e-14
    )


@pytest.mark.parametrize("gap", [1e-3, 1e-6, 1e-10])
def test_nearly_dependent_columns_get_every_digit(gap):
    x, y, _ = problem(4)
    x[:, 1] = x[:, 0] + gap * x[:, 1]
    fitted = fw.LinearRegression().fit(x, y)
    assert digits(np.append(fitted.intercept_, fitted.coef_), exact_ridge(x, y)) > (12 if gap > 1e-8 else 9)


def test_dependent_columns_get_the_least_norm_and_no_standard_error():
    x, y, _ = problem(5)
    flag = np.arange(60) % 3 == 0
    x = np.c_[x, flag, ~flag, 100 * x[:, 0] + x[:, 1], np.full(60, 0.1)]
    fitted = fw.LinearRegression().fit(x, y)
    assert np.isnan(fitted.std_errors_).tolist() == [1, 1, 0, 0, 0, 1, 1, 1, 1]
    assert fitted.rank_ == 6
    assert_allclose(fitted.std_errors_[2:5], fw.LinearRegression().fit(x[:, :6], y).std_errors_[2:5])
    assert_allclose(fitted.predict(x[::-1] + 1), oracles.ridge(x, y, 0)(x[::-1] + 1))


def test_more_columns_than_rows_interpolate():
    x, y, _ = problem(6, 10, 40)
    fitted = fw.LinearRegression().fit(x, y)
    assert_allclose(fitted.predict(x + 1), oracles.ridge(x, y, 0)(x + 1))
    assert_allclose(fitted.predict(x), y)
    assert np.isnan(fitted.std_errors_).all()


def test_prostate_matches_the_published_figures(reference):
    expected = json.loads((reference / "published/expected.json").read_text())["prostate"]
    figures = {figure["name"]: figure for figure in expected["figures"]}
    table = pl.read_csv(reference / "published/prostate.csv")
    x, y, train = (
        table[expected["predictors"]].to_numpy(),
        table["lpsa"].to_numpy(),
        (table["train"] == "T").to_numpy(),
    )
    x = (x - x.mean(axis=0)) / x.std(axis=0, ddof=1)
    fitted = fw.LinearRegression().fit(x[train], y[train])
    for column, name in {
        "estimate": "ls_coefficients",
        "std_error": "ls_standard_errors",
        "t": "ls_z_scores",
    }.items():
        assert_allclose(fitted.summary()[column], figures[name]["computed"], rtol=1e-11)
    assert_allclose(np.mean((y - fitted.predict(x))[~train] ** 2), figures["ls_test_mse"]["computed"], rtol=1e-11)
    ridge = fw.RidgeCV([figures["ridge_df5_coefficients"]["alpha"]]).fit(x[train], y[train])
    assert_allclose(ridge.coef_, figures["ridge_df5_coefficients"]["computed"][1:], atol=1e-11)
    assert ridge.degrees_of_freedom_[0] == pytest.approx(5 + 1)

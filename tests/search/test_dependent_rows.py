"""Standard errors and baselines where the rows repeat groups or series."""

import numpy as np
import polars as pl
import pytest
import scipy.signal
import scipy.stats
from numpy.testing import assert_allclose

import foldwise as fw

pytestmark = pytest.mark.usefixtures("one_blas_thread")


def panel(units=20, times=12):
    """Each unit has a level of its own, and a trait that has no effect."""
    random, (time, unit) = np.random.default_rng(0), np.divmod(np.arange(units * times), units)
    (trait, level), (x, noise) = random.normal(size=(2, units)), random.normal(size=(2, len(unit)))
    table = pl.DataFrame({"unit": unit, "time": time, "trait": trait[unit], "x": x, "y": x + 5 * level[unit] + noise})
    return table.with_columns(unit=pl.format("u{}", "unit"))


def error_of(fit):
    return fit.coefficients.filter(term="trait")["std_error"].item()


@pytest.mark.parametrize(
    "options",
    [{"model": "lad"}, {"model": "bayes", "noise_var": 1, "prior_var": 9, "standardize": False}],
    ids=str,
)
def test_the_jackknife_over_groups_equals_a_loop_of_refits(options):
    table, options = panel(12, 5), options | {"formula": "y ~ x + trait", "cv": "none"}
    fit = fw.fit(table, group="unit", **options)
    refits = [fw.fit(table.filter(pl.col("unit") != one), **options) for one in table["unit"].unique()]
    estimates = np.array([one.coefficients["estimate"] for one in refits])
    assert_allclose(fit.coefficients["std_error"], np.sqrt(11 * estimates.var(axis=0)), rtol=1e-6)
    assert "jackknife over unit (12)" in " ".join(str(fit).split())


def test_an_additive_model_allows_for_groups_once(tmp_path):
    clustered = error_of(fw.fit(panel(), formula="y ~ x + trait", cluster="unit", cv="none"))
    for formula, kind in (("y ~ s(x) + trait", "jackknife"), ("y ~ s(x) + trait + re(unit)", "posterior")):
        fw.fit(panel(), formula=formula, group="unit", cv=2).save(tmp_path / "m.fw")
        fit = fw.load(tmp_path / "m.fw")
        assert fit.estimation.std_errors == kind and 0.7 < error_of(fit) / clustered < 1.5


def test_least_squares_in_time_also_clusters_by_series_that_have_no_level():
    options = {"time": "time", "series": "unit", "cv": 2}
    fit = fw.fit(panel(), formula="y ~ x + trait", **options)
    assert fit.estimation.clusters == {"stretches of time": 4, "unit": 20}
    assert 0.8 < error_of(fit) / error_of(fw.fit(panel(), formula="y ~ x + trait", cluster="unit", cv="none")) < 1.2
    assert fw.fit(panel(), formula="y ~ x + unit", **options).estimation.clusters == {"stretches of time": 4}


def test_a_baseline_of_several_series_together_says_so():
    assert "--series" in " ".join(fw.fit(panel(), formula="y ~ x", time="time", cv=2).notes)
    assert "--series" not in " ".join(fw.fit(panel(1, 40), formula="y ~ x", time="time", cv=2).notes)


def test_a_column_that_all_but_sorts_the_rows_brings_forward_folds_and_like_keeps_them():
    random, step = np.random.default_rng(0), np.arange(200)
    columns = {"total": step + random.normal(size=200), "x": random.normal(size=200)}
    rows = pl.DataFrame(columns | {"y": 10 * np.sin(step / 5) + random.normal(size=200)})
    fit = fw.fit(rows, "y", effort="quick")
    again = fw.fit(rows, like=fit)
    assert all("forward" in one.error.method for one in (fit, again, fw.fit(rows, like=again)))
    assert f"the saved model's RMSE was {fit.error.rmse:.4g}" in " ".join(again.notes)
    assert fw.fit(rows, like=fit, cv=2).error.method == "2 folds"


def test_like_keeps_the_name_of_a_quantile():
    fit = fw.fit(panel(), formula="y ~ x", model="lad", quantile=0.9, cv=2)
    assert fw.fit(panel(), like=fit).model == fit.model


def persistent(rows=120):
    """Both the feature and the noise follow their last values."""
    x, noise = scipy.signal.lfilter([1], [1, -0.6], np.random.default_rng(1).normal(size=(2, rows)))
    return pl.DataFrame({"date": np.datetime64("2024-01-01") + np.arange(rows).astype("m8[D]"), "x": x, "y": x + noise})


def test_the_jackknife_over_time_equals_a_loop_of_refits():
    table, options = persistent(), {"formula": "y ~ x", "model": "lad", "cv": "none"}
    fit = fw.fit(table, time="date", **options)
    assert fit.estimation.clusters == {"stretches of time": 10}
    refits = [fw.fit(table.filter(np.arange(120) // 12 != k), **options) for k in range(10)]
    estimates = np.array([one.coefficients["estimate"] for one in refits])
    assert_allclose(fit.coefficients["std_error"], np.sqrt(9 * estimates.var(axis=0)), rtol=1e-6)


def test_the_jackknife_in_time_also_leaves_out_whole_series():
    fit = fw.fit(panel(), formula="y ~ x + trait", model="bayes", time="time", series="unit", cv=2)
    assert fit.estimation.clusters == {"stretches of time": 4, "unit": 20}
    assert 0.8 < error_of(fit) / error_of(fw.fit(panel(), formula="y ~ x + trait", cluster="unit", cv="none")) < 1.5


def test_standard_errors_allow_for_a_time_order_even_if_the_folds_stay_shuffled():
    told = fw.fit(persistent(600), formula="y ~ x + date", time="date", cv="none")
    for found in (fw.fit(persistent(600), formula="y ~ x + date", cv=cv) for cv in (None, 10)):
        assert (found.error.method, found.estimation.std_errors) == ("10 folds", "hac")
        assert_allclose(found.coefficients["std_error"], told.coefficients["std_error"])


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"formula": "y ~ x + trait"}, "group"),
        ({"formula": "y ~ x + trait", "time": "time"}, "series"),
        ({"target": "y", "model": "ridge", "drop": "unit,time"}, "group"),
    ],
    ids=str,
)
def test_subjects_in_an_unused_column_are_found_and_the_advice_works(options, remedy, tmp_path):
    panel().write_csv(path := tmp_path / "panel.csv")
    for data in (panel(), path):
        (finding,) = (one for one in fw.fit(data, cv=2, **options).findings if one.code == "groups")
        assert finding.message.endswith(f"Add --{remedy} 'unit'.")
    assert "groups" not in [one.code for one in fw.fit(path, cv=2, **options, **{remedy: "unit"}).findings]


def test_unused_subjects_do_no_harm_where_no_used_column_follows_them():
    table = panel().with_columns(odd=pl.concat_list("x"))
    assert "groups" not in [one.code for one in fw.fit(table, formula="y ~ x", cv=2).findings]


def test_absorbed_effects_give_a_logged_targets_slope_the_interval_that_labels_do():
    """They differ only by the doubt in each label's own level, which absorbed effects do not keep."""
    table = panel().with_columns(y=(pl.col("y") / 5).exp(), x=pl.col("x") + 3 * pl.col("trait"))
    absorbed, labels = (fw.fit(table, formula=f"log(y) ~ x {sign} unit", cv="none").slopes for sign in "|+")
    assert_allclose(*(one.filter(column="x")["low", "high"].row(0) for one in (absorbed, labels)), rtol=0.01)


def test_a_test_file_is_scored_on_the_predictions_that_the_user_gets(tmp_path):
    table = panel().with_columns(y=(pl.col("y") / 5).exp())
    (new := table.filter(pl.col("unit") >= "u6")).write_csv(path := tmp_path / "new.csv")
    fit = fw.fit(table.filter(pl.col("unit") < "u6"), formula="log(y) ~ x | unit", test=path, cv=2)
    assert fit.test.rmse == pytest.approx(((fit.predict(new)["prediction"] - new["y"]) ** 2).mean() ** 0.5)


def test_the_jackknife_in_time_keeps_the_variance_between_shrunken_labels():
    plain, timed = (fw.fit(panel(), formula="y ~ trait + re(unit)", cv=2, **time) for time in ({}, {"time": "time"}))
    assert timed.estimation.std_errors == "jackknife" and 1 <= error_of(timed) / error_of(plain) < 1.05
    assert timed.wald("trait = 0").p_value == pytest.approx(plain.coefficients["p_value"][1], rel=0.1)


def test_a_term_within_one_stretch_keeps_its_own_standard_error():
    strike = np.arange(120) // 4 == 7
    table = persistent().with_columns(trait=strike * 1.0, y=pl.col("y") + 500 * strike)
    options = {"formula": "y ~ x + trait", "model": "bayes", "cv": "none"}
    assert error_of(fw.fit(table, time="date", **options)) == pytest.approx(error_of(fw.fit(table, **options)), rel=0.1)


def test_a_joint_test_under_the_jackknife_is_hotellings():
    fit = fw.fit(persistent().with_columns(z=pl.col("x").shuffle(0)), formula="y ~ x + z", model="lad", time="date")
    estimate, covariance = fit.coefficients["estimate"][1:].to_numpy(), fit.covariance[1:, 2:].to_numpy()
    gap, test = estimate - [1, 0], fit.wald("x = 1, z = 0")
    assert (test.f, test.residual_df) == pytest.approx((gap @ np.linalg.solve(covariance, gap) * 8 / 9 / 2, 8))


def test_the_bands_of_curves_follow_the_jackknife():
    fit = fw.fit(persistent(), formula="y ~ s(x)", time="date", cv="none")
    curve = fit.additive.curves
    assert_allclose((curve["high"] - curve["estimate"]) / curve["std_error"], scipy.stats.t.isf(0.025, 9))
    plain = fw.fit(persistent(), formula="y ~ s(x)", cv="none").additive.curves
    assert not np.allclose(curve["std_error"], plain["std_error"])


def test_ridge_allows_for_series_and_a_numbered_series_is_no_level():
    table = panel().with_columns(pl.col("unit").str.strip_prefix("u").cast(int))
    for model in ("ridge", "ols"):
        fit = fw.fit(table, formula="y ~ trait + unit", model=model, time="time", series="unit", cv=2)
        assert fit.estimation.clusters == {"stretches of time": 4, "unit": 20}
        assert (fit.coefficients["low"].null_count() > 0) == (model == "ridge")


def test_unused_subjects_are_found_beside_a_few_fixed_effects_and_with_a_missing_id():
    unit = pl.when(pl.int_range(pl.len()) > 0).then(pl.col("unit").str.strip_prefix("u").cast(float)).otherwise(np.nan)
    fit = fw.fit(panel().with_columns(unit=unit), formula="y ~ trait | time", cv=2)
    assert [one.columns for one in fit.findings if one.code == "groups"] == [("unit",)]

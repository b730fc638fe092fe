"""Standard errors and baselines where the rows repeat groups or series."""

import numpy as np
import polars as pl
import pytest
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

"""Options that meet either work together or are refused with the reason."""

import shlex

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from sklearn.model_selection import GroupKFold, KFold

import foldwise as fw
from foldwise.cli import commands

LINE = "y ~ a + b"


def panel(seed=0):
    random, (day, site) = np.random.default_rng(seed), np.divmod(np.arange(120), 8)
    a, b, noise = random.normal(size=(3, 120))
    y = 20 + np.sin(a) + b + 3 * np.random.default_rng(9).normal(size=8)[site] + 0.3 * noise
    columns = {"y": y, "a": a, "b": b, "day": day, "k": day % 3, "w": 1 + random.random(120)}
    return pl.DataFrame(columns).with_columns(site=pl.Series([f"s{one}" for one in site]))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"group": "site", "folds": "k"}, "one 'site' on both sides"),
        ({"group": "site", "cv": KFold(3)}, "one 'site' on both sides"),
        ({"group": "day", "time": "day"}, "both the time and the group"),
        ({"series": "day", "time": "day"}, "both the time and the series"),
        ({"time": "day", "gap": 1, "cv": "none"}, "--gap and --series describe held-out rows"),
        ({"alpha": 1}, "or use --model ridge"),
        ({"formula": "y ~ s(a)", "cluster": "site"}, r"additive\. Leave it out\.$"),
        ({"formula": "y ~ s(a)", "standardize": False}, "--no-standardize does not apply"),
        ({"formula": None, "target": "y", "model": "ridge", "degree": 2, "cv": "none"}, "Give one --alpha,"),
        ({"formula": None, "target": "y", "model": "ols", "degree": "1-3", "cv": "none"}, "Give one --degree,"),
        ({"weights": "w", "test": panel(1).drop("w")}, "The test file cannot be used. .* no column 'w'"),
        ({"formula": "log(y) ~ a", "test": panel(1).with_columns(y=-1)}, "The test file cannot be used. log"),
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_a_clash_is_refused_with_its_reason(options, reason):
    with pytest.raises(fw.FoldwiseError, match=reason):
        fw.fit(panel(), **{"formula": LINE} | options)


def test_folds_that_keep_groups_whole_are_taken():
    assert fw.fit(panel(), formula=LINE, group="site", cv=GroupKFold(4)).folds.height == 4


def test_the_search_makes_no_cluster_of_the_rows_that_lack_one():
    table = panel().with_columns(site=pl.when(pl.col("day") > 0).then("site"))
    with pytest.raises(fw.FoldwiseError, match="8 rows have no 'site'"):
        fw.fit(table, "y", cluster="site")


def test_an_additive_fold_predicts_a_label_that_it_lacks_as_a_fit_without_that_label_does():
    table, formula = panel(), "y ~ s(a) + b + site"
    held_out = fw.fit(table, formula=formula, group="site", cv="loo").held_out["prediction"].to_numpy()
    for site in ("s0", "s5"):  # the first is the reference
        own = (table["site"] == site).to_numpy()
        alone = fw.fit(table.filter(~own), formula=formula, cv="none").predict(table.filter(own))
        assert_allclose(held_out[own].mean(), alone["prediction"].mean(), atol=0.02)  # its knots differ a little


def test_the_mean_can_be_scored():
    assert fw.fit(panel(), formula="y ~ 1").score(panel(1)).r2 == pytest.approx(0, abs=1e-12)


def test_a_score_says_when_it_lacks_the_weights_and_refuses_negative_ones():
    fit = fw.fit(panel(), formula=LINE, weights="w")
    assert (fit.score(panel(1)).weights, fit.score(panel(1).drop("w")).weights) == ("w", None)
    with pytest.raises(fw.FoldwiseError, match="'w' is negative"):
        fit.score(panel(1).with_columns(w=pl.col("a")))


def test_a_formula_with_no_intercept_can_be_repeated(tmp_path):
    panel().write_csv(path := tmp_path / "panel.csv")
    fit = fw.fit(path, formula="y ~ 0 + a")
    assert fw.fit(path, like=fit).coefficients.equals(fit.coefficients)
    assert CliRunner().invoke(commands, shlex.split(fit.command)[1:]).exit_code == 0


def test_like_keeps_a_dot_to_the_columns_that_it_stood_for():
    fit = fw.fit(panel()["y", "a", "b", "w"], formula="y ~ .", drop="w")
    for table in (panel(), panel()["y", "a", "b"]):
        assert fw.fit(table, like=fit).coefficients.equals(fit.coefficients)


@pytest.mark.parametrize(
    ("saved", "new"),
    [
        ({"seed": 5}, {"seed": 0}),
        ({"repeats": 2}, {"time": "day"}),
        ({"folds": "k"}, {"time": "day"}),
        ({"time": "day"}, {"folds": "k"}),
        ({"time": "day", "gap": 2}, {"time": "day", "gap": 0}),
        ({"time": "day", "horizon": 2}, {"time": "day", "cv": 0.2}),
        ({"cluster": "site"}, {"std_errors": "hc3"}),
        ({"cv": KFold(3)}, {"cv": 4}),
    ],
)
def test_under_like_a_new_option_displaces_those_that_clash_with_it(saved, new):
    again, afresh = (
        fw.fit(panel(), like=fw.fit(panel(), formula=LINE, **saved), **new),
        fw.fit(panel(), formula=LINE, **new),
    )
    assert again.error.rmse == pytest.approx(afresh.error.rmse)
    assert_allclose(again.coefficients["std_error"], afresh.coefficients["std_error"])


@pytest.mark.parametrize(
    ("saved", "new", "reason"),
    [({"cv": KFold(3)}, {}, "came from a splitter"), ({"model": "kernel", "cv": 3}, {"cv": "none"}, "needs held-out")],
)
def test_like_refuses_what_it_cannot_repeat(saved, new, reason):
    fit = fw.fit(panel(), formula=LINE, **saved)
    with pytest.raises(fw.FoldwiseError, match=reason):
        fw.fit(panel(), like=fit, **new)


def test_a_kernels_summary_has_no_tests_of_another_model():
    table = panel().with_columns(y=(2 * pl.col("a")).sin() * pl.col("b") + 0.01 * pl.col("y"))
    fit = fw.fit(table, formula="y ~ a + b + C(k)", model="auto", cv=3)
    assert fit.model.startswith("kernel")
    assert "Joint test" not in repr(fit)


def test_two_test_groups_get_no_interval():
    fit = fw.fit(panel(), formula=LINE, group="site", test=0.25)
    assert "too few rows or groups for an interval" in " ".join(repr(fit).split())


def test_losing_a_column_leaves_the_columns_that_were_nested_in_it():
    costs = fw.fit(panel(), formula="y ~ site/b", drop_costs=True).drop_costs
    assert costs.filter(term="site")["rmse"].item() == pytest.approx(fw.fit(panel(), formula="y ~ b").error.rmse)

"""Effects, slopes, contributions, scores and drop costs, each against the obvious computation from `predict`."""

from datetime import datetime, timedelta
from functools import cache
from itertools import combinations
from math import comb

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import foldwise as fw
from foldwise.present.steps import leading_steps

FEATURES = ["a", "b", "c", "g"]
MODELS = {
    "line": {"target": "y", "model": "ols"},
    "additive": {"target": "y", "model": "additive"},
    "log formula": {"formula": "log(y) ~ a + poly(b, 2) + c + g"},
    "interactions": {"formula": "y ~ a * b + c * g"},
    "kernel": {"target": "y", "model": "kernel", "alpha": 0.1},
    "blend": {"target": "y", "effort": "quick"},
}


def houses(rows, seed=0):
    random = np.random.default_rng(seed)
    a, b = random.uniform(-2, 2, (2, rows))
    c, g = random.integers(1, 6, rows), random.choice(["p", "q", "r"], rows, p=[0.5, 0.3, 0.2])
    y = 10 + np.sin(a + b) + 0.5 * a + 2.0 * (b > 0.3) * (a > -0.5) + 0.3 * c + (g == "q")
    table = pl.DataFrame({"a": a, "b": b, "c": c, "g": g, "y": y + 0.1 * random.normal(size=rows)})
    return table.with_columns(fold=pl.int_range(rows) % 3)


TABLE = houses(780)


def trained_on(name):
    """With little noise, a kernel alone does as well as a blend."""
    noise = 0.5 * np.random.default_rng(1).normal(size=TABLE.height) * (name == "blend")
    return TABLE.with_columns(pl.col("y") + noise)


@pytest.fixture(scope="module")
def fitted(one_blas_thread):
    studies = {"learning_curve": True, "drop_costs": True}
    return cache(lambda name: fw.fit(trained_on(name), **MODELS[name], folds="fold", **studies))


def predicted(fit, rows):
    return fit.predict(rows)["prediction"].to_numpy()


@pytest.mark.parametrize("name", MODELS)
class TestEachKindOfModel:
    def test_effects_are_the_mean_prediction_and_show_where_the_rows_are(self, fitted, name):
        fit = fitted(name)
        assert fit.model.startswith("a blend") == (name == "blend")
        assert_allclose(fit.effects.group_by("term").agg(pl.sum("share"))["share"], [1] * 4)
        for point in fit.effects[::3].to_dicts():
            value = point["x"] if point["label"] is None else point["label"]
            expected = predicted(fit, TABLE.with_columns(pl.lit(value).alias(point["column"]))).mean()
            assert point["prediction"] == pytest.approx(expected, abs=0.01 * TABLE["y"].std())
            assert point["band_low"] <= point["prediction"] <= point["band_high"]

    def test_slopes_are_the_mean_change_for_a_step(self, fitted, name):
        fit = fitted(name)
        assert dict(fit.slopes.drop_nulls("step")["column", "step"].rows()) == {"a": 1, "b": 1, "c": 1}
        for row in fit.slopes.to_dicts():
            column = pl.col(row["column"])
            if row["step"]:
                before = TABLE.with_columns(column - (column + 1 > column.max()))
                after = before.with_columns(column + 1)
            else:
                before, after = (TABLE.with_columns(g=pl.lit(row[key])) for key in ("against", "label"))
            expected = (predicted(fit, after) - predicted(fit, before)).mean()
            assert row["slope"] == pytest.approx(expected, abs=0.005 * TABLE["y"].std())
            assert row["low"] < row["slope"] < row["high"]

    def test_importance_is_the_deviation_as_a_column_takes_other_rows_values(self, fitted, name):
        fit = fitted(name)
        for _, column, size in fit.importances.rows():
            shuffled = [predicted(fit, TABLE.with_columns(pl.col(column).shuffle(seed))) for seed in range(4)]
            assert size == pytest.approx(np.sqrt(np.var(shuffled, axis=0, ddof=1).mean()), rel=0.1)

    def test_contributions_add_up_and_are_shapley_values(self, fitted, name):
        fit, rows = fitted(name), houses(3, seed=5)
        found = fit.explain(rows)
        assert found.columns == ["prediction", "baseline", *FEATURES]
        assert_allclose(found["prediction"], predicted(fit, rows))
        assert_allclose(found.drop("prediction").sum_horizontal(), found["prediction"])
        assert_allclose(fit.explain(rows[1]).row(0), found.row(1), rtol=1e-9)

        @cache
        def worth(*known):
            return predicted(fit, TABLE.with_columns(pl.lit(rows[one][0]).alias(one) for one in known)).mean()

        tolerance = 1e-9 if name in ("line", "additive") else 0.06 * TABLE["y"].std()
        assert found["baseline"][0] == pytest.approx(worth())
        for column in FEATURES:
            others = [one for one in FEATURES if one != column]
            subsets = [subset for size in range(4) for subset in combinations(others, size)]
            gains = [(worth(*sorted([*known, column])) - worth(*known)) / comb(3, len(known)) for known in subsets]
            assert found[column][0] == pytest.approx(sum(gains) / 4, abs=tolerance)

    def test_a_score_is_that_of_the_predictions(self, fitted, name):
        fit, new = fitted(name), houses(300, seed=1)
        score, found, y = fit.score(new, level=0.8), fit.predict(new, level=0.8), new["y"].to_numpy()
        errors = found["prediction"].to_numpy() - y
        r2 = 1 - np.mean(errors**2) / np.mean((y - trained_on(name)["y"].mean()) ** 2)
        expected = [np.mean(errors**2) ** 0.5, np.abs(errors).mean(), r2, errors.mean()]
        assert_allclose([score.rmse, score.mae, score.r2, score.bias], expected)
        assert score.coverage == ((found["low"] <= new["y"]) & (new["y"] <= found["high"])).mean()
        assert_allclose([score.bias_low, score.bias_high], stats.ttest_1samp(errors, 0).confidence_interval(0.9))
        assert score.claimed == fit.error and score.drifted == ()

    def test_the_learning_curve_and_like_are_refits_of_the_recipe(self, fitted, name):
        fit = fitted(name)
        assert fit.learning_curve["rows"].to_list() == [260, 520]
        for place, trains in enumerate([[[1], [2], [0]], [[1, 2], [0, 2], [0, 1]]]):
            refits = [fw.fit(trained_on(name).filter(pl.col("fold").is_in(one)), like=fit, cv=2) for one in trains]
            squared = [refit.score(trained_on(name).filter(fold=k)).rmse ** 2 for k, refit in enumerate(refits)]
            # A fold shares the knots, scales and size of trees that all the rows set.
            close = {"additive": 0.03, "kernel": 0.03, "blend": 0.15}.get(name, 1e-9)
            assert fit.learning_curve["rmse"][place] == pytest.approx(np.mean(squared) ** 0.5, rel=close)
            assert all(refit.leaderboard.height == 1 for refit in refits)

    def test_a_saved_model_gives_the_same_answers(self, fitted, name, tmp_path):
        (fit := fitted(name)).save(tmp_path / "m.fw")
        again, rows = fw.load(tmp_path / "m.fw"), houses(40, seed=2)
        assert again.explain(rows[:2]).equals(fit.explain(rows[:2])) and again.score(rows) == fit.score(rows)
        assert all(getattr(again, one).equals(getattr(fit, one)) for one in ("slopes", "effects", "drop_costs"))


@pytest.mark.parametrize(
    ("name", "without"),
    [
        ("line", {"target": "y", "model": "ols", "drop": "b"}),
        ("additive", {"target": "y", "model": "additive", "drop": "b"}),
        ("log formula", {"formula": "log(y) ~ a + c + g"}),
        ("interactions", {"formula": "y ~ a + c * g"}),
    ],
)
def test_a_drop_cost_is_the_paired_rise_in_the_error_of_a_fit_without_the_column(fitted, name, without):
    whole, less = fitted(name), fw.fit(TABLE, **without, folds="fold")
    row = whole.drop_costs.filter(term="b").row(0, named=True)
    assert_allclose([row["rmse"], row["cost"]], [less.error.rmse, less.error.rmse - whole.error.rmse], rtol=1e-6)
    errors = [fit.held_out.select(pl.col("actual") - pl.col("prediction")).to_numpy()[:, 0] for fit in (less, whole)]
    draws = np.random.default_rng(0).integers(780, size=(2000, 780))
    ends = np.quantile(np.subtract(*(np.sqrt(np.mean(one[draws] ** 2, axis=1)) for one in errors)), [0.05, 0.95])
    assert_allclose([row["low"], row["high"]], ends, atol=0.1 * np.ptp(ends))


@pytest.mark.parametrize("name", ["kernel", "blend"])
def test_a_curved_models_drop_cost_is_near_that_of_a_new_search_without_the_column(fitted, name):
    less = fw.fit(TABLE, **MODELS[name], folds="fold", drop="b")
    assert fitted(name).drop_costs.filter(term="b")["rmse"].item() == pytest.approx(less.error.rmse, rel=0.12)


@pytest.mark.parametrize("model", ["ridge", "additive"])
def test_drop_costs_of_a_linear_model_take_no_pass_for_each_column(model, monkeypatch):
    from foldwise.tables.dataset import Dataset

    passes, reduce = [], Dataset.reduce
    monkeypatch.setattr(Dataset, "reduce", lambda *given, **named: (passes.append(1), reduce(*given, **named))[1])
    monkeypatch.setattr("foldwise.terms.rows.KEPT_ENTRIES", 0)
    counts = []
    for asked in (False, True):
        passes.clear()
        fw.fit(TABLE, "y", model=model, folds="fold", drop_costs=asked, learning_curve=asked)
        counts.append(len(passes))
    assert counts[1] - counts[0] == 2


@pytest.mark.parametrize("errors", [{}, {"std_errors": "hc3"}, {"cluster": "c"}], ids=str)
def test_a_lines_slope_is_its_coefficient_with_its_interval(errors):
    fit = fw.fit(TABLE, formula="y ~ a + b + g", cv="none", **errors)
    expected = fit.coefficients.filter(term="a")["estimate", "low", "high"].row(0)
    assert_allclose(fit.slopes.filter(column="a")["slope", "low", "high"].row(0), expected)


def test_columns_that_overlap_are_judged_together():
    random = np.random.default_rng(0)
    size, other, *noise = random.normal(size=(6, 400))
    columns = {f"size {k}": size + 0.01 * noise[k] for k in range(3)}
    table = pl.DataFrame(columns | {"other": other, "y": size + 2 * other + 0.5 * (noise[0] - noise[1]) + noise[3]})
    fit = fw.fit(table, "y", model="ols", drop_costs=True)
    sizes = dict(fit.importances["term", "importance"].rows())
    assert list(sizes) == ["other", "size 0, size 1 and size 2"] and max(sizes.values()) < table["y"].std()
    costs = dict(fit.drop_costs["term", "cost"].rows())
    assert abs(costs["size 2"]) < 0.02 < 0.3 < costs["size 0, size 1 and size 2"]


def test_a_date_has_a_curve_and_its_weekday_another():
    days = [datetime(2024, 1, 1) + timedelta(day) for day in range(280)]
    y = 0.1 * np.arange(280) + 5 * (np.arange(280) % 7 == 5) + np.random.default_rng(0).normal(0, 0.01, 280)
    fit = fw.fit({"day": days, "y": y}, "y", model="ols", cv=3)
    weekdays = dict(fit.effects.filter(term="day (weekday)")["label", "prediction"].rows())
    assert weekdays["Sat"] - weekdays["Fri"] == pytest.approx(5.1, abs=0.02)
    assert fit.slopes["step", "slope"].row(0) == (7, pytest.approx(0.7, abs=0.01))


def test_a_model_that_needs_no_rows_keeps_none_to_explain_against(fitted):
    background = fitted("interactions").fitted.reference.value.background
    assert background.height and background.join(TABLE, ["a", "b"]).is_empty()
    assert fitted("line").fitted.reference.value.background.is_empty()


def test_changing_an_array_after_the_fit_changes_no_answer():
    x, noise = np.random.default_rng(0).normal(size=(2, 50))
    y = 2 * x + noise
    expected, fit = fw.fit({"x": x, "y": y}, "y", model="ols").effects, fw.fit({"x": x, "y": y}, "y", model="ols")
    x[:], y[:] = 100 + x, 0
    assert fit.effects.equals(expected)


def test_odd_rows_and_names_are_explained():
    fit = fw.fit(TABLE.rename({"a": "baseline", "b": "low"}), formula="log(y) ~ baseline * low + sqrt(c) + g")
    rows = {"baseline": [0, None, np.inf, 0], "low": [0, 0, 0, 0], "c": [1, 1, 1, -1], "g": ["new", "p", "p", "p"]}
    found = fit.explain(rows, keep="g")
    assert found.columns == ["g", "prediction", "baseline", "`baseline`", "`low`", "c", "`g`"]
    assert_allclose(found[:2, 2:].sum_horizontal(), found["prediction"][:2])
    assert found[2:, 1:].null_count().row(0) == (2,) * 6
    assert fit.explain(pl.DataFrame(rows, strict=False)[:0]).height == 0


def test_noise_that_a_kernel_has_memorised_does_not_make_a_column_important():
    """Every row comes twice, so the kernel learns to pass through each of them."""
    a, b, c, noise = np.random.default_rng(0).normal(size=(4, 150))
    table = pl.DataFrame({"a": a, "b": b, "c": c, "y": 2 * np.sin(2 * a) + 0.7 * noise})
    fit = fw.fit(pl.concat([table, table]), "y", effort="quick", cv=3)
    sizes = dict(fit.importances["term", "importance"].rows())
    assert fit.holds_training_rows and max(sizes["b"], sizes["c"]) < 0.15 * sizes["a"]


def test_the_strongest_of_overlapping_columns_stands_for_them_and_a_rare_label_gets_no_jackknife():
    random = np.random.default_rng(0)
    (a, gap, noise), kind = random.normal(size=(3, 100)), np.repeat([*"xyz"], [60, 36, 4])
    table = {"a": a, "b": a + 0.2 * gap, "kind": kind, "y": 5 * (a + 0.2 * gap) + (kind == "y") + 0.1 * noise}
    fit = fw.fit(table, "y", model="ridge", cv=5)
    assert "in b alone" in str(leading_steps(fit, 1)[0].change)
    assert fit.slopes.filter(column="kind").select("label", pl.col("low").is_null()).rows() == [
        ("y", False),
        ("z", True),
    ]

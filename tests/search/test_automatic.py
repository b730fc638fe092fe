import numpy as np
import polars as pl
import pytest

import foldwise as fw
from foldwise.solvers.choice import LEARNED, KernelBudget


def table(rows, truth, noise=0.1, seed=0):
    random = np.random.default_rng(seed)
    a, b, c, d = random.uniform(-2, 2, (4, rows))
    return pl.DataFrame({"a": a, "b": b, "c": c, "d": d, "y": truth(a, b) + noise * random.normal(size=rows)})


def wave(a, b):
    return np.sin(2 * a * b)


def test_a_straight_line_gets_a_straight_model():
    assert fw.fit(table(300, lambda a, b: 2 * a - b, 1), "y").model == "least squares"


def test_a_kernel_wins_on_a_wave_and_still_explains_itself():
    fit, new = fw.fit(table(500, wave), "y"), table(2000, wave, seed=1)
    assert fit.model.startswith("kernel")
    assert (fit.predict(new)["prediction"] - new["y"]).std() < fit.error.high < 0.3
    assert set(fit.importances["term"][:2]) == {"a", "b"}
    assert fit.importances["importance"][2] < 0.1 * fit.importances["importance"][1]
    assert fit.coefficients["term"].to_list() == ["intercept", "a", "b", "c", "d"]
    assert fit.estimation.cv_rmse > 0.5 and "Coefficient" not in repr(fit)


def test_landmarks_come_close_to_the_exact_kernel_and_runs_repeat(monkeypatch):
    exact = fw.fit(table(1200, wave), "y", effort="deep", drop="c,d", cv=3)
    monkeypatch.setitem(LEARNED, "normal", KernelBudget(100, 100, 4, 200))
    first, again = (fw.fit(table(1200, wave), "y", drop="c,d", cv=3) for _ in range(2))
    assert first.error == again.error
    assert first.error.rmse == pytest.approx(exact.error.rmse, rel=0.1)
    assert any("landmarks" in note for note in first.notes)


def test_a_log_target_is_scored_and_predicted_in_its_own_units_without_bias():
    random = np.random.default_rng(0)
    size, other = random.lognormal(0, 0.6, (2, 3000))
    prices = pl.DataFrame({"size": size, "other": other, "y": size**1.5 * other * random.lognormal(0, 0.5, 3000)})
    fit = fw.fit(prices, "y", effort="quick")
    assert "log" in fit.model
    assert fit.predict({"size": [1], "other": [1]})["prediction"][0] == pytest.approx(np.exp(0.125), rel=0.05)
    assert fit.held_out["actual"].equals(prices["y"], check_names=False)


@pytest.mark.parametrize("model", ["ols", "kernel"])
def test_importances_and_effects_recover_a_sum(model):
    fit = fw.fit(table(400, lambda a, b: 3 * a - b), "y", model=model, cv=3)
    np.testing.assert_allclose(fit.importances["importance"], np.array([3, 1, 0, 0]) * (4 / 3) ** 0.5, atol=0.2)
    curve = fit.effects.filter(term="a")
    assert np.polyfit(curve["x"], curve["prediction"], 1)[0] == pytest.approx(3, rel=0.02)


def test_hundreds_of_postcodes_are_read_as_labels_and_all_kept():
    random = np.random.default_rng(0)
    place, x, noise = random.integers(200, size=2500), *random.normal(size=(2, 2500))
    table = pl.DataFrame({"post_code": 10_000 + place, "x": x, "y": 10 * random.normal(size=200)[place] + x + noise})
    fit = fw.fit(table, "y", effort="quick", cv=3)
    assert fit.error.rmse < 1.3
    assert any("as labels, by its name" in note for note in fit.notes)
    as_given = fw.fit(table[:200], "y", degree=1, features="post_code,x")
    assert as_given.columns[0].kind == "number"


def test_new_rows_find_their_level_among_hundreds_of_numbered_ids():
    random, shop = np.random.default_rng(0), np.repeat(np.arange(150) * 7, 4)
    x, y = random.normal(size=600), np.repeat(random.normal(size=150), 4) + 0.1 * random.normal(size=600)
    table = pl.DataFrame({"shop_id": shop, "x": x, "y": y + np.sin(2 * x)})
    fit = fw.fit(table, "y", effort="quick")
    assert "additive" in [member.model for member in fit.recipe.members]
    assert fit.score(table).rmse < 0.3  # the levels have a deviation of one
    assert fit.explain(table[:2])["shop_id"].abs().min() > 0


def test_the_mean_is_given_its_own_error_and_no_advice_about_weights():
    random = np.random.default_rng(1)
    fit = fw.fit({f"x{place}": random.normal(size=24) for place in range(31)}, "x0", effort="quick")
    assert fit.model == "the mean" and fit.error.rmse == pytest.approx(fit.error.baseline_rmse)
    assert [finding.code for finding in fit.findings] == ["no_gain"]

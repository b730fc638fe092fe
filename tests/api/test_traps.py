"""Small inputs on which regression tools go wrong without a word, and textbook results, for every model.

Three traps are laws of their own elsewhere: an offset column in test_exactness.py, groups at both levels of nesting
in test_combinations.py and validation/test_schemes.py, and unseen labels in test_prediction.py.
"""

import numpy as np
import oracles
import polars as pl
import pytest
from numpy.testing import assert_allclose
from oracles import mixed_table, pairs_of, pooled_mse, prices

import foldwise as fw

pytestmark = pytest.mark.usefixtures("one_blas_thread")

MODELS = ["ols", "ridge", "bayes", "lad", "kernel", "auto"]
# How nearly each model's defaults follow a plane without noise. Penalties stop short of zero, and a kernel is curved.
NEARLY = {"ols": 1e-10, "lad": 1e-10, "auto": 1e-10, "ridge": 1e-6, "bayes": 1e-6, "kernel": 1e-3}
every_model = pytest.mark.parametrize("model", MODELS)


def fitted(table, model, **options):
    return fw.fit(table, "y", model=model, **{"cv": 3} | options)


def predicted(fit, table):
    return fit.predict(table)["prediction"].to_numpy()


@every_model
def test_a_flag_keeps_its_effect_beside_a_revenue(model):
    random = np.random.default_rng(0)
    revenue, flag = random.uniform(1e6, 5e7, 100), random.integers(2, size=100)
    fit = fitted({"revenue": revenue, "flag": flag, "y": 1e-7 * revenue + 5 * flag}, model)
    assert_allclose(predicted(fit, {"revenue": [2e7, 2e7], "flag": [0, 1]}), [2, 7], rtol=NEARLY[model])
    assert fit.error.r2 == pytest.approx(1, abs=NEARLY[model])


@every_model
def test_a_tiny_target_with_heavy_tails_gets_the_same_fit_rescaled(model):
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, 80))
    table = pl.DataFrame({"a": a, "b": b, "y": 2 * a - b + random.standard_t(1.5, 80)})
    options = {"quantile": 0.9} if model == "lad" else {}
    plain, tiny = (fitted(table.with_columns(pl.col("y") * unit), model, **options) for unit in (1, 1e-8))
    columns = ["prediction", "low", "high"]
    assert_allclose(tiny.predict(table)[columns] * 1e8, plain.predict(table)[columns], rtol=1e-8)


@every_model
@pytest.mark.parametrize("kind", [int, float])
def test_consecutive_seconds_keep_their_slope(model, kind):
    seconds = 1_700_000_000 + np.arange(30, dtype=kind)
    fit = fitted({"x": seconds, "y": 2 * np.arange(30.0) + 1}, model)
    assert np.diff(predicted(fit, {"x": seconds[[5, 25]]}))[0] / 20 == pytest.approx(2, rel=NEARLY[model])
    assert fit.leaderboard["cv_mse"].min() >= 0


@every_model
def test_a_parabola_in_years_is_fitted(model):
    years = np.arange(2000, 2021)
    table = {"year": years, "y": (years - 2010) ** 2}
    fit = fitted(table, model, **{"kernel": "polynomial"} if model == "kernel" else {"degree": 2})
    assert_allclose(predicted(fit, table), table["y"], atol=100 * NEARLY[model])
    assert fit.error.r2 == pytest.approx(1, abs=NEARLY[model])
    assert model != "ols" or fit.coefficients["estimate"].to_list() == [2010**2, -4020, 1]


@every_model
def test_a_thousand_added_to_a_sine_changes_nothing(model):
    random = np.random.default_rng(0)
    x = random.uniform(0, 6, 60)
    y, options = np.sin(x) + 0.05 * random.normal(size=60), {} if model in ("kernel", "auto") else {"degree": 5}
    plain, raised = (fitted({"x": x, "y": y + offset}, model, **options) for offset in (0, 1000))
    assert plain.error.r2 > 0.97
    assert raised.error.r2 == pytest.approx(plain.error.r2, abs=1e-9)
    assert_allclose(predicted(raised, {"x": x}) - 1000, predicted(plain, {"x": x}), atol=1e-8)


@pytest.mark.parametrize("model", [model for model in MODELS if model != "kernel"])
def test_the_fifth_power_of_integers_does_not_overflow(model):
    x = np.arange(1000, 20001, 1000, dtype=np.int32)
    table = {"x": x, "y": x.astype(float) ** 5}
    fit = fitted(table, model, degree=5)
    assert_allclose(predicted(fit, table), table["y"], rtol=0, atol=NEARLY[model] * 20000.0**5)
    assert model != "ols" or fit.coefficients["estimate"][-1] == pytest.approx(1, rel=1e-14)


@every_model
def test_float32_columns_that_nearly_agree_get_the_float64_answer(model):
    x, y, _ = oracles.problem(6, 60, 2)
    narrow = pl.DataFrame({"a": x[:, 0], "b": x[:, 0] + 1e-3 * x[:, 1], "y": y}).cast(pl.Float32)
    wide, raw = narrow.cast(pl.Float64), {"alpha": 1e-8, "standardize": False}
    options = {
        "ridge": raw,
        "bayes": {"noise_var": 1.0, "prior_var": 1e8, "standardize": False},
        "kernel": raw | {"kernel": "linear"},
    }.get(model, {})
    found = predicted(fitted(narrow, model, **options), narrow)
    assert_allclose(found, predicted(fitted(wide, model, **options), wide), rtol=1e-12)
    if model not in ("lad", "auto"):
        x = wide["a", "b"].to_numpy()
        level, *weights = oracles.exact_ridge(x, wide["y"].to_numpy(), 0 if model == "ols" else 1e-8)
        assert_allclose(found, level + x @ weights, atol=1e-6)


@every_model
def test_both_dummies_of_a_category_are_named_and_get_no_p_value(model):
    table = mixed_table(2).select("a", "y", left=(pl.col("side") == "l") * 1.0, right=(pl.col("side") == "r") * 1.0)
    fit = fitted(table, model)
    assert fit.coefficients.filter(pl.col("term") != "a")["p_value"].is_null().all()
    assert model not in ("ols", "lad") or fit.coefficients["p_value"][1] < 1e-3
    named = [finding.columns for finding in fit.findings if finding.code == "collinear"]
    assert named == ([] if model == "kernel" else [("left", "right")])  # a kernel has no weights to misread


def lone_label():
    random = np.random.default_rng(0)
    x, kind = random.normal(size=24), np.array(["lone", *["p"] * 12, *["q"] * 11])
    weight = random.uniform(1, 2, 24)  # so that the median plane is unique
    return pl.DataFrame({"x": x, "kind": kind, "w": weight, "y": x + (kind == "q") + random.normal(0, 0.3, 24)})


@pytest.mark.parametrize(
    ("options", "alpha"),
    [
        ({"model": "ols"}, 0),
        ({"model": "ridge", "alpha": 1e-7}, 1e-7),
        ({"model": "bayes", "noise_var": 0.1, "prior_var": 1e6}, 1e-7),
        ({"model": "kernel", "kernel": "linear", "alpha": 1e-4}, 1e-4),
    ],
    ids=["ols", "ridge", "bayes", "kernel"],
)
def test_leaving_out_the_only_row_of_a_label_gives_what_refitting_gives(options, alpha):
    table = lone_label()
    x, y, weight = np.c_[table["x"], table["kind"].to_dummies()], table["y"].to_numpy(), table["w"].to_numpy()
    fit = fitted(table, weights="w", cv="loo", standardize=False, **options)
    right = pooled_mse(
        lambda a, b: oracles.ridge(x[a], y[a], alpha, weight[a])(x[b]), y, pairs_of(np.arange(24)), weight
    )
    assert fit.leaderboard["cv_mse"][0] == pytest.approx(right, rel=1e-9)


def test_absolute_loss_predicts_the_only_row_of_a_label_as_a_refit_does():
    table = lone_label()
    held, refit = fitted(table, "lad", weights="w", cv="loo").held_out, fitted(table[1:], "lad", weights="w")
    assert held["prediction"][0] == pytest.approx(predicted(refit, table[:1])[0], rel=1e-9)


def test_the_only_row_of_a_label_leaves_every_score_of_the_search_sane():
    fit = fitted(lone_label(), "auto", cv="loo")
    assert fit.leaderboard["cv_mse"].is_finite().all()
    assert fit.error.rmse < 0.5


@every_model
def test_the_defaults_do_not_shrink_a_plain_slope(model):
    random = np.random.default_rng(0)
    x = random.uniform(size=150)
    fit = fitted({"x": x, "y": 3 * x + 0.1 * random.laplace(size=150)}, model)
    assert np.diff(predicted(fit, {"x": [0.1, 0.9]}))[0] / 0.8 == pytest.approx(3, abs=0.15)


@pytest.mark.parametrize("model", ["ridge", "bayes", "kernel", "auto"])
def test_default_penalties_follow_the_size_of_raw_columns(model):
    x, y, _ = oracles.problem(7, 60, 12, noise=3)
    options = {"standardize": False} | ({"kernel": "linear"} if model == "kernel" else {})
    small, large = (fitted(pl.DataFrame(x * unit).with_columns(y=y), model, **options) for unit in (1e-4, 1e4))
    assert small.error.rmse == pytest.approx(large.error.rmse, rel=1e-6)
    if model != "bayes":
        board = large.leaderboard.filter(pl.col("model").is_in(["ridge", "kernel"]), pl.col("degree").fill_null(1) == 1)
        assert max(board["alpha"].min(), 1e6) < board["alpha"][board["cv_mse"].arg_min()] < board["alpha"].max()


@pytest.mark.parametrize("options", [{"model": "ridge"}, {"model": "kernel", "kernel": "linear"}, {"model": "auto"}])
def test_leave_one_out_takes_the_best_penalty_and_not_the_first(options):
    x, y, _ = oracles.problem(7, 30, 12, noise=3)
    alphas, pairs = [1e4, 1e-3, 8.0, 500.0], pairs_of(np.arange(30))
    options = options | ({"degree": 1} if options["model"] == "auto" else {})
    fit = fitted(pl.DataFrame(x).with_columns(y=y), cv="loo", alpha=alphas, standardize=False, **options)
    errors = [pooled_mse(lambda a, b, k=k: oracles.ridge(x[a], y[a], k)(x[b]), y, pairs) for k in alphas]
    assert np.argmin(errors) == 2
    assert fit.leaderboard.filter("chosen")["alpha", "cv_mse"].row(0) == pytest.approx((8.0, min(errors)), rel=1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {"model": "ols"},
        {"model": "ridge", "alpha": 5},
        {"model": "bayes"},
        {"model": "lad"},
        {"model": "kernel", "kernel": "linear", "alpha": 5},
        {"model": "kernel", "alpha": 0.1},
        {"model": "auto"},
    ],
    ids=lambda options: " ".join(map(str, options.values())),
)
def test_one_huge_cell_is_held_out_as_a_fit_to_the_other_folds_would_meet_it(options):
    x, y, _ = oracles.problem(1, 90, 2, noise=0.3)
    x[0, 0] = 1e6
    table = pl.DataFrame(x).with_columns(y=y)
    fit = fitted(table, **options)
    fold = fit.held_out["fold"].to_numpy()
    train, test = table.filter(fold != fold[0]), table.filter(fold == fold[0])
    truth = np.sqrt(np.mean((predicted(fitted(train, **options), test) - test["y"].to_numpy()) ** 2))
    # A refit that chooses among candidates draws inner folds of its own, so it agrees only roughly.
    assert fit.folds["rmse"][int(fold[0])] == pytest.approx(truth, rel=1e-7 if fit.leaderboard.height == 1 else 0.5)


@every_model
def test_far_off_rows_of_weight_zero_are_not_scored(model):
    x, weight = np.random.default_rng(0).uniform(size=60), (np.arange(60) % 4 > 0) * 1.0
    fit = fitted({"x": x, "w": weight, "y": 2 * x + 100 * (1 - weight)}, model, weights="w")
    assert fit.error.rmse < NEARLY[model]
    assert fit.error.rows == 45


@every_model
def test_rescans_of_a_sample_share_a_fold(model):
    random = np.random.default_rng(0)
    x, y = np.repeat(random.normal(size=(20, 30)), 3, axis=0), np.repeat(3 * random.normal(size=20), 3)
    table = pl.DataFrame(x + 0.01 * random.normal(size=x.shape)).with_columns(y=y, sample=np.arange(60) // 3)
    fit = fitted(table, model, group="sample")
    assert (np.ptp(fit.held_out["fold"].to_numpy().reshape(20, 3), axis=1) == 0).all()
    assert fit.error.rmse > 0.8 * y.std()
    assert model != "ridge" or fitted(table, model, drop="sample", cv=10).error.rmse < 0.3 * y.std()


@every_model
def test_a_curve_just_outside_its_range_and_an_unseen_label_get_sane_flagged_predictions(model):
    random = np.random.default_rng(0)
    x, kind = np.linspace(0, 4, 80)[random.permutation(80)], np.array(["p", "q"] * 40)
    table = {"x": x, "kind": kind, "y": np.sqrt(1 + x) + (kind == "q") + 0.01 * random.normal(size=80)}
    fit = fitted(table, model, **{} if model in ("kernel", "auto") else {"degree": 3})
    found = fit.predict({"x": [4.5, 3, 3], "kind": ["p", "never seen", "q"]})
    assert found["flags"].to_list() == ["x is outside the training range", "kind is an unseen category", ""]
    assert_allclose(found["prediction"], [5.5**0.5, 2.5, 3], atol=0.15)


@pytest.mark.parametrize("shape", ["log target", "squares"])
def test_one_far_row_gets_a_bounded_flagged_prediction_and_cannot_ruin_the_search(shape):
    table = prices(0, 300)
    if shape == "squares":
        table = table.with_columns(y=(pl.col("size") - 1) ** 2 + pl.col("age") - 1)
    table[0, "size"] = 1e5
    fit, low, high = fw.fit(table, "y"), table["y"].min(), table["y"].max()
    prediction, _, _, flags = fitted(table[1:], "auto").predict(table[:1]).row(0)
    for one in (prediction, fit.held_out["prediction"][0]):
        assert one == pytest.approx(np.clip(one, 2 * low - high, 2 * high - low), rel=1e-12)
    assert shape == "squares" or fit.error.rmse < 1.5 * table["y"].std()
    assert flags == "size is outside the training range; the prediction is capped"


@every_model
def test_intervals_cover_cheap_and_dear_alike(model):
    options = {"lad": {"quantile": 0.8}, "kernel": {"cv": 3}}.get(model, {})
    fit = fw.fit(prices(0, 700 if model == "kernel" else 1500), "y", model=model, **options)
    found = fit.predict(prices(1, 20_000), keep="y").sort("prediction")
    covered = found["y"].is_between(found["low"], found["high"]).to_numpy()
    assert 0.88 <= covered.mean() <= 0.93
    assert covered.reshape(5, -1).mean(axis=1).min() >= 0.83


def test_least_squares_leaves_orthogonal_residuals_and_maximises_the_gaussian_likelihood():
    x, y, _ = oracles.problem(0)
    fit, design = fitted(pl.DataFrame(x).with_columns(y=y), "ols"), np.c_[np.ones(60), x]
    best = np.append(fit.coefficients["estimate"], fit.statistics.noise_variance_ml)

    def likelihood(point):
        return -30 * np.log(2 * np.pi * point[-1]) - np.sum((y - design @ point[:-1]) ** 2) / (2 * point[-1])

    assert_allclose((y - design @ best[:-1]) @ design, 0, atol=1e-11)
    assert fit.statistics.log_likelihood == pytest.approx(likelihood(best), rel=1e-12)
    assert all(likelihood(best + step) < likelihood(best) for step in 1e-4 * np.r_[np.eye(7), -np.eye(7)])


@pytest.mark.parametrize("model", ["ols", "lad"])
def test_a_dependent_column_changes_the_weights_but_not_the_fitted_values(model):
    table = mixed_table(3).drop_nulls().select("a", "b", "y")
    wider = table.with_columns(both=pl.col("a") + 2 * pl.col("b"))
    plain, dependent = fitted(table, model), fitted(wider, model)
    assert_allclose(predicted(dependent, wider), predicted(plain, table), atol=1e-10)
    assert dependent.coefficients["std_error"][1:].is_null().all()


def test_absolute_loss_is_least_and_one_wild_target_barely_moves_it():
    random = np.random.default_rng(0)
    x = random.normal(size=41)
    y = 3 * x + random.laplace(size=41)
    fit = fitted({"x": x, "y": y}, "lad")
    a, b = np.triu_indices(41, 1)  # some best line passes through two of the points
    lines = y[a, None] + ((y[b] - y[a]) / (x[b] - x[a]))[:, None] * (x - x[a, None])
    assert_allclose(predicted(fit, {"x": x}), lines[np.abs(y - lines).sum(axis=1).argmin()], atol=1e-12)
    y[np.argmax(y - predicted(fit, {"x": x}))] = 1e9
    assert_allclose(fitted({"x": x, "y": y}, "lad").coefficients["estimate"], fit.coefficients["estimate"], atol=1e-6)


def test_the_posterior_mode_and_the_linear_kernel_are_ridge_and_a_wide_prior_is_least_squares():
    table = mixed_table(4)
    ridge, ols = predicted(fitted(table, "ridge", alpha=3), table), predicted(fitted(table, "ridge", alpha=0), table)
    assert_allclose(predicted(fitted(table, "bayes", noise_var=6, prior_var=2), table), ridge, atol=1e-10)
    assert_allclose(predicted(fitted(table, "bayes", noise_var=6, prior_var=1e12), table), ols, atol=1e-9)
    whole = table.drop("b", "c")
    kernel = fitted(whole, "kernel", kernel="linear", alpha=3)
    assert_allclose(predicted(kernel, whole), predicted(fitted(whole, "ridge", alpha=3), whole), atol=1e-10)


@pytest.mark.parametrize("model", ["ols", "lad"])
def test_as_many_folds_as_rows_is_leave_one_out(model):
    table = lone_label().drop("kind")
    folds, left_out = (fitted(table, model, weights="w", cv=cv) for cv in (24, "loo"))
    assert_allclose(folds.held_out["prediction"], left_out.held_out["prediction"], atol=1e-10)
    assert folds.folds["train_rows", "held_out_rows"].rows() == [(23, 1)] * 24


def test_absolute_loss_fits_columns_that_early_folds_saw_only_once():
    """Once such a column is filled with its training mean, it varies only by rounding."""
    random, time = np.random.default_rng(0), np.arange(120)
    late = {f"late{k}": np.where(time < 14 + 5 * k, np.nan, 1e4 * random.random(120)) for k in range(20)}
    table = pl.DataFrame(late | {"t": time, "y": random.normal(size=120)}, nan_to_null=True)
    fit = fw.fit(table, "y", model="lad", time="t", cv=119)
    assert fit.leaderboard["cv_loss"][0] == pytest.approx(fit.error.mae)

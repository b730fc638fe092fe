"""Additive models choose each penalty by REML, as a search over the whole covariance of the rows does."""

import numpy as np
import polars as pl
import pytest
import scipy.optimize
from numpy.testing import assert_allclose
from statsmodels.regression.mixed_linear_model import MixedLM

import foldwise as fw
from foldwise.solvers.reml import FREE, Equations, Penalised, reml


def sites(seed=0, rows=240, labels=12):
    random = np.random.default_rng(seed)
    (a, b, c), site = random.uniform(size=(3, rows)), random.integers(labels, size=rows)
    y = np.sin(6 * a) + 2 * b + 0.7 * random.normal(size=labels)[site] + 0.3 * random.normal(size=rows)
    columns = {"a": a, "b": b, "c": c, "site": [f"s{one}" for one in site], "side": random.choice(["l", "r"], rows)}
    return pl.DataFrame(columns | {"w": random.uniform(1, 2, rows), "y": y})


def problem(eliminated):
    """Two free columns, two bands and labels, as dense columns and as the solver's equations."""
    random = np.random.default_rng(0)
    x, labels = np.column_stack([np.ones(60), random.normal(size=(60, 8))]), np.eye(9)[np.arange(60) % 9]
    y = x @ random.normal(size=9) + labels @ random.normal(size=9) + random.normal(size=60)
    band, whole = np.repeat([FREE, 0, 1, 2], [2, 3, 4, 9]), np.column_stack([x, labels])
    columns = np.column_stack([x if eliminated else whole, y])
    by_label = columns.T @ labels if eliminated else None
    return whole, y, band, Equations(columns.T @ columns, 60, band[: columns.shape[1] - 1], by_label)


@pytest.mark.parametrize("eliminated", [False, True])
def test_reml_equals_a_search_of_the_likelihood_of_the_contrasts(eliminated):
    x, y, band, equations = problem(eliminated)
    contrasts = np.linalg.svd(x[:, :2])[0][:, 2:]
    z, residual = contrasts.T @ x[:, 2:], contrasts.T @ y

    def cost(logs):
        covariance = np.eye(58) + z * np.exp(-logs)[band[2:]] @ z.T
        return 58 * np.log(residual @ np.linalg.solve(covariance, residual)) + np.linalg.slogdet(covariance)[1]

    fit, converged = reml(equations)
    assert converged
    assert_allclose(fit.logs, scipy.optimize.minimize(cost, np.zeros(3), jac="3-point", tol=1e-10).x, atol=1e-5)
    inverse = np.linalg.inv(x.T @ x + np.diag(np.append(fit.penalties, 0)[band]))
    assert_allclose(np.append(fit.weights, fit.effects), inverse @ x.T @ y)
    assert_allclose(np.append(np.square(fit.root).sum(axis=1), fit.effect_variances), inverse.diagonal())
    assert fit.column_freedom.sum() + fit.label_freedom == pytest.approx(np.trace(x @ inverse @ x.T))


@pytest.mark.parametrize("eliminated", [False, True])
def test_the_derivatives_are_those_of_the_criterion(eliminated):
    equations, logs, steps = problem(eliminated)[3], np.array([1.0, -2, 3]), 1e-5 * np.eye(3)
    gradient, hessian, _ = Penalised(equations, logs).derivatives()
    pairs = [(Penalised(equations, logs + step), Penalised(equations, logs - step)) for step in steps]
    assert_allclose(gradient, [(up.cost - down.cost) / 2e-5 for up, down in pairs], atol=1e-6)
    assert_allclose(hessian, [(up.derivatives()[0] - down.derivatives()[0]) / 2e-5 for up, down in pairs], atol=1e-6)


@pytest.mark.parametrize("labels", [12, 150])
def test_shrunken_labels_equal_a_mixed_model(labels):
    table = sites(rows=600, labels=labels)
    fit = fw.fit(table, formula="y ~ a + b + re(site)", cv="none")
    other = MixedLM.from_formula("y ~ a + b", table.to_pandas(), groups="site").fit(gtol=1e-10)
    assert_allclose(fit.coefficients["estimate"], other.fe_params, rtol=1e-5)
    variances = [fit.additive.terms["variance"][0], fit.additive.noise_variance]
    assert_allclose(variances, [other.cov_re.iloc[0, 0], other.scale], rtol=1e-4)
    effects = [other.random_effects[label].iloc[0] for label in fit.additive.curves["label"]]
    assert_allclose(fit.additive.curves["estimate"], effects, atol=1e-4)


def test_eliminating_labels_changes_nothing(monkeypatch):
    table, options = sites(), {"formula": "y ~ s(a) + side + re(site)", "weights": "w", "cv": 3, "repeats": 2}
    dense = fw.fit(table, **options)
    monkeypatch.setattr("foldwise.search.policy.MOST_DENSE_LABELS", 0)
    fit = fw.fit(table, **options)
    assert_allclose(fit.leaderboard["train_mse", "cv_mse"], [[dense.leaderboard["train_mse"][0], fit.error.rmse**2]])
    assert fit.error.rmse == pytest.approx(dense.error.rmse, rel=1e-7) and not fit.estimation.absorbed
    assert_allclose(*(one.coefficients["estimate", "std_error"] for one in (fit, dense)), rtol=1e-6)
    assert_allclose(*(one.additive.curves["estimate", "std_error"] for one in (fit, dense)), atol=1e-6)


def test_a_curve_with_no_evidence_for_a_bend_is_a_line():
    table = sites(1, 2000)
    fit = fw.fit(table, "y", model="additive", features="a,b,site", cv="none")
    edf = dict(fit.additive.terms["term", "edf"].rows())
    assert edf["s(b)"] == 1 and edf["s(a)"] > 5 and "a line" in repr(fit)
    curve = fit.additive.curves.filter(term="s(a)")
    truth = np.sin(6 * curve["x"].to_numpy()) - np.sin(6 * table["a"].to_numpy()).mean()
    assert ((curve["low"].to_numpy() < truth) & (truth < curve["high"].to_numpy())).mean() > 0.8


@pytest.mark.parametrize("labels", [40, 300])
def test_an_unseen_label_gets_the_mean_and_the_variance_between_labels(labels):
    table = sites(rows=3000, labels=labels)
    fit = fw.fit(table, formula="y ~ s(a) + b + re(site)", cv=3)
    known, new = fit.predict(table), fit.predict(table.with_columns(site=pl.lit("new")))
    effects = dict(fit.additive.curves.filter(term="re(site)")["label", "estimate"].rows())
    assert_allclose(known["prediction"] - new["prediction"], [effects[one] for one in table["site"]], atol=1e-10)
    added = (new["high"] - new["prediction"]) ** 2 - (known["high"] - known["prediction"]) ** 2
    assert added.mean() == pytest.approx(1.645**2 * fit.additive.terms["variance"][-1], rel=0.02)
    assert set(new["flags"]) == {"site is an unseen category"}


def test_curves_by_label_cycles_and_surfaces_find_their_shapes(tmp_path):
    table = sites(rows=1500).with_columns(
        hour=24 * pl.col("c"), noise=pl.Series(np.random.default_rng(5).normal(0, 0.1, 1500))
    )
    for terms, truth in {
        "s(a, by=side)": pl.when(pl.col("side") == "l").then((6 * pl.col("a")).sin()).otherwise(3 + pl.col("a")),
        "s(hour, period=24)": (pl.col("hour") * np.pi / 12).cos().exp(),
        "s(a, b)": (3 * pl.col("a") * pl.col("b")).sin(),
    }.items():
        fw.fit(table.with_columns(y=truth + pl.col("noise")), formula=f"y ~ {terms}", cv=3).save(tmp_path / "m.fw")
        fit = fw.load(tmp_path / "m.fw")
        assert (fit.predict(table)["prediction"] - table.select(truth).to_series()).std() < 0.02
        assert "curves" in fit.charts()
        if "by" in terms:
            assert fit.additive.terms["term"].to_list() == ["s(a):side=l", "s(a):side=r"]
            assert fit.additive.terms["edf"][0] > 6 and fit.additive.terms["edf"][1] < 3
        if "period" in terms:
            assert np.ptp(fit.predict({"hour": [1, 25, 49]})["prediction"].to_numpy()) < 1e-12


@pytest.mark.parametrize("trend", ["day", "s(day, k=5)"])
def test_a_date_can_have_a_trend_and_a_cycle(trend):
    step = np.arange(240)
    y = 0.05 * step + np.sin(step * np.pi / 6) + np.random.default_rng(0).normal(0, 0.2, 240)
    fit = fw.fit(
        {"day": np.datetime64("2020-01-01") + step * np.timedelta64(1, "D"), "y": y},
        formula=f"y ~ {trend} + s(day, period=12)",
        cv=3,
    )
    assert fit.error.rmse < 0.23


def slopes(seed, labels):
    random, site = np.random.default_rng(seed), np.repeat(np.arange(labels), 8)
    x, noise = random.normal(size=(2, len(site)))
    level, slope = random.normal(size=(2, labels))[:, site]
    return pl.DataFrame({"site": site + 1000 * seed, "x": x, "y": 0.5 * level + 3 * slope * x + 0.3 * noise})


def test_an_unseen_label_also_gets_the_variance_of_its_slope():
    fit, new = fw.fit(slopes(0, 80), formula="y ~ x + re(site) + re(site):x", cv=3), slopes(1, 500)
    found = fit.predict(new)
    new = new.with_columns(covered=new["y"].is_between(found["low"], found["high"]))
    assert new.group_by(pl.col("x").abs() > 1).agg(pl.mean("covered"))["covered"].is_between(0.85, 0.97).all()


def test_an_unseen_label_of_a_log_target_gets_the_mean_and_not_the_median():
    fit = fw.fit(sites(rows=900, labels=90).with_columns(pl.col("y").exp()), formula="log(y) ~ re(site)", cv="none")
    variance = fit.additive.terms["variance"][0] + fit.additive.noise_variance
    expected = np.exp(fit.coefficients["estimate"][0] + variance / 2)
    assert fit.predict({"site": ["new"]})["prediction"][0] == pytest.approx(expected, rel=0.05)


def test_each_fold_chooses_its_own_penalties():
    table, options = sites(), {"formula": "y ~ s(a) + s(c) + re(site)", "weights": "w"}
    table = table.with_columns(pl.col("a", "c").mul(8).floor())  # so that every training set has the same knots
    for held in fw.fit(table, cv=3, **options).held_out.partition_by("fold"):
        own = fw.fit(table[np.setdiff1d(np.arange(table.height), held["row"])], cv="none", **options)
        assert_allclose(own.predict(table[held["row"]])["prediction"], held["prediction"], atol=1e-4)


@pytest.mark.parametrize(
    "scheme", [{"group": "side", "cv": 2}, {"time": "c", "cv": 3}, {"cv": "loo"}, {"cv": 0.3, "test": 0.2}], ids=str
)
def test_every_split_works(scheme):
    assert fw.fit(sites(rows=100, labels=4), "y", model="additive", features="a,b,site", **scheme).error.r2 > 0.6


def test_the_search_shows_an_additive_model_that_wins_or_is_close():
    for cv in (3, "loo"):
        fit = fw.fit(sites(rows=400), "y", drop="w", cv=cv, effort="quick")
        assert fit.additive.cv_rmse < 0.35 < fit.estimation.cv_rmse
        assert "s(a)" in repr(fit) and "Coefficient" not in repr(fit) and "re(site)" in fit._repr_html_()


def test_too_few_values_give_a_stated_line_and_a_perfect_fit_is_no_trouble():
    table = sites().with_columns(b=pl.col("b").round(), y=3 * pl.col("a") + pl.col("b").round())
    fit = fw.fit(table, formula="y ~ s(a) + s(b)")
    assert "'b' got a line" in fit.notes[0] and fit.error.rmse < 1e-6


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("y ~ s(a)", {"model": "ols"}, "need --model additive"),
        ("y ~ s(a, b, c)", {}, "Write s"),
        ("y ~ s(a, k=2)", {}, "number of knots"),
        ("y ~ s(site)", {}, "holds labels"),
        ("y ~ s(a) + poly(a, 2)", {}, "Keep one"),
        ("y ~ a + (1 | site)", {}, r"write re\(g\)"),
        ("y ~ 0 + s(a)", {}, "needs its intercept"),
        ("y ~ s(a) + re(b)", {}, "Each label of 'b' has one row"),
        ("y ~ s(a) + C(b)", {}, "passes through all 240 rows"),
    ],
)
def test_what_cannot_be_fitted_is_refused(formula, options, cause):
    with pytest.raises(fw.FoldwiseError, match=cause):
        fw.fit(sites(), formula=formula, cv="none", **options)


def test_a_search_that_does_not_converge_is_refused(monkeypatch):
    monkeypatch.setattr("foldwise.solvers.reml.MOST_STEPS", 1)
    with pytest.raises(fw.FoldwiseError, match="did not converge"):
        fw.fit(sites(), formula="y ~ s(a)")


@pytest.mark.parametrize("labels", [4, 9])
def test_a_trait_of_the_labels_is_tested_as_in_a_regression_of_their_means(labels, tmp_path):
    random, site = np.random.default_rng(labels), np.repeat(np.arange(labels), 15)
    trait, effect = random.normal(size=(2, labels))
    y = 3 * effect[site] + random.normal(size=len(site))
    fit = fw.fit({"site": site, "trait": trait[site], "y": y}, formula="y ~ trait + re(site)", cv="none")
    of_means = fw.fit({"trait": trait, "y": y.reshape(labels, -1).mean(axis=1)}, formula="y ~ trait", cv="none")
    figures = ["estimate", "std_error", "p_value", "low", "high"]
    assert_allclose(fit.coefficients[figures], of_means.coefficients[figures], rtol=1e-3)
    fit.save(tmp_path / "model.fw")
    assert fw.load(tmp_path / "model.fw").wald("trait = 0").residual_df == pytest.approx(labels - 2, rel=1e-3)
    assert fit.anova["p_value"][0] == pytest.approx(fit.coefficients["p_value"][1])


@pytest.mark.filterwarnings("error")
def test_a_huge_target_only_scales_the_error():
    errors = [
        fw.fit(sites().with_columns(pl.col("y") * unit), "y", model="additive").error.rmse / unit for unit in (1, 1e120)
    ]
    assert errors[0] == pytest.approx(errors[1], rel=1e-6)

"""Absorbed effects give the fit of a design with an indicator for every label, and clustered errors their twins'."""

import numpy as np
import polars as pl
import pytest
import scipy.stats
import statsmodels.api as sm
from numpy.testing import assert_allclose
from oracles import few_clusters
from statsmodels.stats.sandwich_covariance import cov_cluster

import foldwise as fw


def panel(seed=0, people=40, firms=12):
    """Unbalanced, in no order, and in two halves that share no firm."""
    random = np.random.default_rng(seed)
    person = random.integers(people, size=6 * people)
    firm = random.integers(firms // 2, size=len(person)) * 2 + person % 2
    year, (a, b, noise) = random.integers(5, size=len(person)), random.normal(size=(3, len(person)))
    a += 1e3 + person % 7 + firm % 3
    columns = {"person": 1000 + person, "firm": [f"f{one}" for one in firm], "year": year, "town": person // 5}
    columns |= {"half": person % 2 * 5 + year, "a": a, "b": b, "w": random.uniform(1, 3, len(person))}
    return pl.DataFrame(columns | {"y": 2 * a - b + 3 * np.sin(person) + np.cos(firm) + year / 2 + noise})


def with_indicators(table, factors):
    """Indicators that repeat others are left out, since a pseudo-inverse may mistake their rounding for rank."""
    indicators = table.select(factors).to_dummies().to_numpy().astype(float)
    kept = scipy.linalg.qr(indicators, mode="r", pivoting=True)[1][: np.linalg.matrix_rank(indicators)]
    return np.hstack([table["a", "b"].to_numpy() - [1e3, 0], indicators[:, kept]])


@pytest.fixture(params=["decomposed", "iterated", "iterated without forming"])
def method(request, monkeypatch):
    if request.param != "decomposed":
        monkeypatch.setattr("foldwise.solvers.absorption.MOST_DECOMPOSED", 0)
        monkeypatch.setattr("foldwise.solvers.absorption.MOST_FILL", 0 if "without" in request.param else 1000)
        monkeypatch.setattr("foldwise.solvers.fixed_effects.LEAST_BLOCK", 7)
    return request.param


@pytest.mark.parametrize("factors", ["person", "person firm", "year firm person", "person firm half year town"])
def test_absorbing_equals_indicators_with_the_same_degrees_of_freedom(factors, method):
    table = panel()
    fit = fw.fit(table, formula=f"y ~ a + b | {' + '.join(factors.split())}", weights="w", cv="none")
    x, y, weight = with_indicators(table, factors.split()), table["y"].to_numpy(), table["w"].to_numpy()
    other, bare = sm.WLS(y, x, weight, hasconst=True).fit(), sm.WLS(y, x[:, 2:], weight).fit()
    assert_allclose(
        fit.coefficients["estimate", "std_error"], np.column_stack([other.params, other.bse])[:2], rtol=1e-9
    )
    assert fit.statistics.degrees_of_freedom == np.linalg.matrix_rank(x)
    found = [fit.statistics[name] for name in ("r2", "adjusted_r2", "within_r2", "log_likelihood")]
    assert_allclose(found, [other.rsquared, other.rsquared_adj, 1 - other.ssr / bare.ssr, other.llf], rtol=1e-9)
    assert_allclose(fit.predict(table)["prediction"], other.fittedvalues, rtol=1e-10)


def test_a_long_chain_of_firms_converges(monkeypatch):
    monkeypatch.setattr("foldwise.solvers.absorption.MOST_DECOMPOSED", 0)
    random, person = np.random.default_rng(0), np.repeat(np.arange(200), 4)
    table = pl.DataFrame({"person": person, "firm": person + np.arange(800) % 2})
    table = table.with_columns(a=1e3 + person + random.normal(size=800), b=random.normal(size=800))
    table = table.with_columns(y=pl.col("a") + pl.col("firm") ** 2 + random.normal(size=800))
    other = sm.OLS(table["y"].to_numpy(), with_indicators(table, ["person", "firm"])).fit()
    found = fw.fit(table, formula="y ~ a + b | person + firm", cv="none").coefficients
    assert_allclose(found["estimate", "std_error"], np.column_stack([other.params, other.bse])[:2], rtol=1e-8)


def test_leverage_hc3_and_dfbetas_count_the_effects():
    table = panel().filter(pl.len().over("person") > 1)
    fit, dense = (
        fw.fit(table, formula=f"y ~ a + b {more}", std_errors="hc3")
        for more in ("| person + year", "+ C(person) + C(year)")
    )
    assert_allclose(fit.coefficients["std_error"], dense.coefficients["std_error"][1:3], rtol=1e-8)
    assert_allclose(fit.influence, dense.influence, atol=1e-8)
    assert_allclose(fit.dfbetas["a", "b"], dense.dfbetas["a", "b"], atol=1e-8)


def test_columns_that_the_effects_account_for_are_named(method):
    table = panel().with_columns(born=pl.col("person") % 9 / 7, g=pl.format("g{}", pl.col("person") % 3))
    table = table.with_columns(age=pl.col("year") - pl.col("born"), twin=pl.col("b") + pl.col("born"))
    fit = fw.fit(table, formula="y ~ born + a + age + b + twin + g | person + year", cv="none")
    bare = fw.fit(table, formula="y ~ a + b | person + year", cv="none")
    assert [(one.code, one.columns) for one in fit.findings] == [("absorbed", ("born", "age", "twin", "g"))]
    assert_allclose(*(one.coefficients.drop_nulls("estimate")["estimate", "std_error"] for one in (fit, bare)))
    assert "absorbed" in fw.table(fit) and fit.anova["df"].to_list() == [0, 1, 0, 1, 0, 0]
    with pytest.raises(fw.FoldwiseError, match="'age' has no standard error"):
        fit.wald("age = a")


def test_an_unseen_label_gets_the_average_effect_a_flag_and_a_wider_interval():
    table = panel()
    fit = fw.fit(table, formula="y ~ a + b | person")
    known, new = fit.predict(table), fit.predict(table.with_columns(person=5))
    assert new["prediction"].mean() == pytest.approx(known["prediction"].mean())
    assert set(new["flags"]) == {"person is an unseen category"} and set(known["flags"]) == {""}
    assert table["y"].is_between(new["low"], new["high"]).mean() > 0.85
    logged = fw.fit(table.with_columns(y=(pl.col("y") / 3 - 600).exp()), formula="log(y) ~ a + b | person")
    ends = logged.predict(table.with_columns(person=5))["low", "high"].to_numpy()
    assert_allclose(3 * (np.log(ends) + 600), new["low", "high"], atol=0.5)


@pytest.mark.parametrize("options", [{}, {"model": "ridge", "alpha": 30}], ids=str)
def test_each_fold_absorbs_its_own_rows(options):
    table, options = panel(), options | {"formula": "y ~ a + b | person + town:year", "weights": "w"}
    for held in fw.fit(table, cv=3, **options).held_out.partition_by("fold"):
        own = fw.fit(table[np.setdiff1d(np.arange(table.height), held["row"])], cv="none", **options)
        assert_allclose(own.predict(table[held["row"]])["prediction"], held["prediction"])


def test_ridge_leaves_the_effects_unpenalised():
    table = panel()
    x, y = with_indicators(table, ["person"]), table["y"].to_numpy()
    expected = np.linalg.solve(x.T @ x + np.diag([30, 30] + [0] * (x.shape[1] - 2)), x.T @ y)
    fit = fw.fit(table, formula="y ~ a + b | person", model="ridge", alpha=30, standardize=False)
    assert_allclose(fit.coefficients["estimate"], expected[:2])


def test_least_squares_absorbs_many_labels_and_other_models_keep_them_all():
    table = panel(people=600).select("a", "b", "y", person=pl.format("p{}", "person"))
    expected = np.linalg.lstsq(with_indicators(table, ["person"]), table["y"].to_numpy())[0][:2]
    for options in ({"target": "y", "model": "ols"}, {"formula": "y ~ a + b + person"}):
        fit = fw.fit(table, cv=2, **options)
        assert_allclose(fit.coefficients["estimate"], expected)
        assert fit.estimation.absorbed == {"person": table["person"].n_unique()}
    ridge = fw.fit(table, "y", model="ridge", alpha=1, cv=2)
    assert ridge.coefficients.height == 2 + table["person"].n_unique()
    assert {"a", "b"} <= {line.split()[0] for line in repr(ridge).splitlines() if line}
    with pytest.raises(fw.FoldwiseError, match="a level of its own"):
        fw.fit(table.with_columns(person=pl.format("p{}", pl.int_range(pl.len()))), "y", model="ols")


def test_clusters_leave_the_folds_alone_and_one_or_two_ways_equal_statsmodels():
    table = panel()
    other = sm.OLS(table["y"].to_numpy(), sm.add_constant(table["a", "b"].to_numpy())).fit()
    person, town, year = (table[name].to_numpy() for name in ("person", "town", "half"))
    fit = fw.fit(table, formula="y ~ a + b", cluster="town", std_errors="cluster")
    assert fit.held_out.equals(fw.fit(table, formula="y ~ a + b").held_out)
    assert_allclose(fit.covariance.drop("term"), cov_cluster(other, town), rtol=1e-8)
    both = fw.fit(table, formula="y ~ a + b", cluster=["person", "half"], std_errors="cluster")
    ways = (cov_cluster(other, one, use_correction=False) for one in (person, year, person * 100 + year))
    expected = np.tensordot([1, 1, -1], list(ways), 1) * 10 / 9 * 239 / 237
    assert_allclose(both.coefficients["std_error"] ** 2, np.diag(expected), rtol=1e-8)


def test_effects_within_the_clusters_cost_no_degrees_of_freedom():
    table = panel()
    fit = fw.fit(table, formula="y ~ a + b | person + year", cluster="town", std_errors="cluster")
    other = sm.OLS(table["y"].to_numpy(), with_indicators(table, ["person", "year"])).fit()
    expected = cov_cluster(other, table["town"].to_numpy(), use_correction=False)[:2, :2] * 8 / 7 * 239 / (240 - 2 - 5)
    assert_allclose(fit.covariance.drop("term"), expected, rtol=1e-8)


@pytest.mark.parametrize("factors", [[], ["person"], ["year"], ["person", "year", "firm"]], ids=str)
def test_few_clusters_get_cr2_as_whole_matrices_give_it(factors, tmp_path):
    table, root = panel(), np.sqrt(panel()["w"].to_numpy())
    fw.fit(table, formula="y ~ a + b" + " | " * bool(factors) + "+".join(factors), cluster="town", weights="w").save(
        tmp_path / "m.fw"
    )
    fit, x = fw.load(tmp_path / "m.fw"), with_indicators(table.with_columns(one=1), ["one", *factors]) * root[:, None]
    slopes, problem = (
        fit.coefficients.filter(pl.col("term") != "intercept"),
        (x, root * table["y"].to_numpy(), table["town"].to_numpy()),
    )
    for place, row in enumerate(slopes.iter_rows(named=True)):
        variance, freedom = few_clusters(*problem, np.eye(x.shape[1])[[place]])
        assert row["high"] - row["estimate"] == pytest.approx(
            scipy.stats.t.isf(0.025, freedom) * variance.item() ** 0.5, rel=1e-7
        )
    covariance, freedom = few_clusters(*problem, np.eye(x.shape[1])[:2])
    gap, joint = slopes["estimate"].to_numpy() - [2, -1], fit.wald("a = 2, b = -1")
    expected = gap @ np.linalg.solve(covariance, gap) * (freedom - 1) / freedom / 2
    assert (joint.f, joint.residual_df) == pytest.approx((expected, freedom - 1), rel=1e-7)


@pytest.mark.parametrize("spelling", ["long", "text"])
@pytest.mark.parametrize("saved", [False, True])
def test_ids_that_would_merge_as_numbers_stay_apart(spelling, saved, tmp_path):
    table, person = panel(), pl.col("person")
    ids = (
        person + 10**17
        if spelling == "long"
        else pl.format("{}{}", pl.when(person % 2 == 0).then(pl.lit("0")).otherwise(pl.lit("")), person // 2)
    )
    table.with_columns(person=ids).write_csv(tmp_path / "t.csv")
    data = tmp_path / "t.csv" if saved else table.with_columns(person=ids)
    for formula in ("y ~ b | person", "y ~ b + C(person)", "y ~ b"):
        fit, expected = (fw.fit(one, formula=formula, cluster="person", cv="none") for one in (data, table))
        assert_allclose(*(one.coefficients.filter(term="b")["estimate", "std_error"] for one in (fit, expected)))
        assert_allclose(fit.predict(data)["prediction"], expected.predict(table)["prediction"])


def test_a_term_that_rests_on_one_cluster_gets_no_standard_error():
    table = panel().with_columns(treated=(pl.col("town") == 0) & (pl.col("year") > 2))
    fit = fw.fit(table, formula="y ~ treated + b | town + year", cluster="town", cv="none")
    assert fit.coefficients["term"][0] == "treated=true"
    assert fit.coefficients["p_value"].is_null().to_list() == [True, False] and "one cluster" in fit.notes[-1]


def test_clusters_within_other_clusters_change_nothing():
    both, one = (fw.fit(panel(), formula="y ~ b", cluster=ways, cv="none") for ways in ("person,town", "town"))
    assert_allclose(both.coefficients["std_error"], one.coefficients["std_error"])


def test_many_even_clusters_get_the_common_convention():
    assert fw.fit(panel(people=300), formula="y ~ b | year", cluster="person").estimation.std_errors == "cluster"


def test_a_group_that_is_also_an_effect_raises_no_alarm():
    table = panel().with_columns(a=pl.col("person") % 7 + pl.col("a") / 20, y=9 * pl.col("person").sin() + pl.col("b"))
    fit = fw.fit(table, "y", features="a,person", categorical="person", model="ols", group="person")
    assert not fit.findings and "--cluster 'person'" in "".join(fit.notes)


def test_slopes_in_a_short_panel_are_covered():
    random, covered, time = np.random.default_rng(0), 0, np.repeat(np.arange(12), 10)
    for _ in range(60):
        common = random.normal(size=(2, 13))
        x, y = (common[:, 1:] + 0.7 * common[:, :-1])[:, time] + random.normal(size=(2, 120))
        fit = fw.fit({"t": time, "x": x, "y": y}, formula="y ~ x", time="t", cv="none")
        covered += fit.coefficients["low"][1] < 0 < fit.coefficients["high"][1]
    assert covered >= 53


@pytest.mark.parametrize("between", [1, 30, 1e6])
@pytest.mark.parametrize("offset", [0, 1e8])
def test_columns_that_vary_mostly_between_labels_keep_their_digits(between, offset):
    random, person = np.random.default_rng(0), np.repeat(np.arange(3000), 60)
    effect, (x, noise) = between * random.normal(size=3000)[person], random.normal(size=(2, len(person)))
    x, y = x + effect, x + noise + effect + offset
    fit = fw.fit({"person": person, "x": x, "y": y}, formula="y ~ x | person", cv="none")
    x, y = ((rows := one.reshape(3000, -1).astype(np.longdouble)) - rows.mean(1, keepdims=True) for one in (x, y))
    slope = (x * y).sum() / (x * x).sum()
    error = np.sqrt(np.square(y - slope * x).sum() / (len(person) - 3001) / (x * x).sum())
    assert_allclose(fit.coefficients["estimate", "std_error"].row(0), np.array([slope, error], float), rtol=1e-10)

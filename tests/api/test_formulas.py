"""A formula is fitted as it is written, and equals statsmodels or a design that is built by hand."""

import re

import numpy as np
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import foldwise as fw


def workers(seed=0, rows=150):
    random = np.random.default_rng(seed)
    a, b = random.uniform(1, 5, (2, rows))
    g, h = random.choice(["p", "q", "r"], rows, p=[0.5, 0.3, 0.2]), random.choice(["l", "m"], rows, p=[0.7, 0.3])
    y = np.exp(0.3 * a - 0.2 * b + 0.2 * (g == "q") * a + 0.3 * random.normal(size=rows))
    columns = {"a": a, "b": b, "g": g, "h": h, "k": random.choice([2, 10, 2.5], rows, p=[0.5, 0.3, 0.2]), "y": y}
    return pl.DataFrame(columns | {"w": random.uniform(1, 3, rows), "day": np.arange(rows) // 3})


def names(theirs):
    """statsmodels' names for terms, as ours."""
    ours = (re.sub(r"(?:C\((\w)[^\[]*\)|(\w))\[(?:T\.)?(.*?)(?:\.0)?\]", r"\1\2=\3", name) for name in theirs)
    return [
        name.replace("Intercept", "intercept").replace("np.", "").replace("I(a ** ", "a^(").replace(" ", "")
        for name in ours
    ]


def by_factors(terms):
    return [frozenset(re.sub(r"\^\((\d)\)", r"^\1", term.replace(" ", "")).split(":")) for term in terms]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("y ~ a + b", None),
        ("y ~ a*g + b", None),
        ("y ~ g*h*a", None),
        ("y ~ (a + b + h)^2", "y ~ (a + b + h)**2"),
        ("y ~ g/a", None),
        ("y ~ a:g + b", None),
        ("y ~ 0 + g + h + a", None),
        ("y ~ a*b - a - 1", None),
        ("y ~ g*h - g:h + C(k)", None),
        ('y ~ C(g, ref="r")*a', 'y ~ C(g, Treatment("r"))*a'),
        ("y ~ C(k, ref=10) + a", "y ~ C(k, Treatment(10.0)) + a"),
        ("log(y) ~ log(a) + sqrt(b):h + I(a / b)", "np.log(y) ~ np.log(a) + np.sqrt(b):h + I(a / b)"),
        ("y ~ poly(a, 3)*h + a", "y ~ (a + I(a**2) + I(a**3))*h"),
        ("Y ~ . - day - k", "y ~ a + b + g + h"),
    ],
)
def test_coefficients_and_their_covariance_equal_statsmodels(ours, theirs):
    table = workers()
    fit, other = (
        fw.fit(table, formula=ours, weights="w"),
        smf.wls(theirs or ours, table.to_pandas(), weights=table["w"].to_numpy()).fit(),
    )
    order = [by_factors(names(other.params.index)).index(one) for one in by_factors(fit.coefficients["term"])]
    assert sorted(order) == list(range(len(other.params)))
    expected = np.column_stack([other.params, other.bse, other.pvalues])[order]
    assert_allclose(fit.coefficients["estimate", "std_error", "p_value"], expected, rtol=1e-8)
    assert_allclose(
        fit.covariance.drop("term"), other.cov_params().to_numpy()[np.ix_(order, order)], rtol=1e-8, atol=1e-14
    )
    assert fit.statistics.log_likelihood == pytest.approx(other.llf, rel=1e-10)


def test_cells_of_two_labels_are_measured_from_the_reference_cell():
    table = workers()
    fit, means = (
        fw.fit(table, formula="y ~ g:h"),
        {(g, h): y for g, h, y in table.group_by("g", "h").agg(pl.mean("y")).rows()},
    )
    found = dict(fit.coefficients["term", "estimate"].rows())
    assert found["intercept"] == pytest.approx(means["p", "l"]) and len(found) == 6
    assert found["g=r:h=m"] == pytest.approx(means["r", "m"] - means["p", "l"])
    assert fit.estimation.references == {"g": "p", "h": "l"} and "g=p and h=l" in repr(fit)


@pytest.mark.parametrize("model", ["ols", "ridge", "bayes", "lad", "auto"])
def test_the_intercept_alone_is_a_formula(model):
    fit = fw.fit(workers(), formula="y ~ 1", model=model)
    assert fit.predict(workers())["prediction"].n_unique() == 1 and "intercept" in repr(fit)


def test_an_empty_cell_of_two_labels_has_no_estimate():
    fit = fw.fit(workers().filter((pl.col("g") != "r") | (pl.col("h") != "m")), formula="y ~ g*h")
    assert fit.coefficients.filter(pl.col("estimate").is_null())["term"].to_list() == ["g=r:h=m"]
    with pytest.raises(fw.FoldwiseError, match="is the reference"):
        fit.wald("g=p = g=q")


def test_a_column_can_be_a_number_and_labels_at_once_and_a_comparison_is_an_indicator():
    table = workers()
    fit = fw.fit(table, formula='y ~ C(k) + k:a + I(b > 3) + I(g == "q")')
    other = smf.ols('y ~ C(k) + k:a + I(b > 3) + I(g == "q")', table.to_pandas()).fit()
    assert_allclose(fit.predict(table)["prediction"], other.fittedvalues)


@pytest.mark.parametrize("errors", [("classical", {}), ("hc3", {"cov_type": "HC3"})], ids=lambda pair: pair[0])
def test_joint_tests_equal_statsmodels(errors):
    table = workers()
    fit = fw.fit(table, formula="y ~ g*a + poly(b, 2)", std_errors=errors[0])
    other = smf.ols("y ~ g*a + b + bb", table.with_columns(bb=pl.col("b") ** 2).to_pandas()).fit(
        use_t=True, **errors[1]
    )
    tests = {"g": "g[T.q], g[T.r]", "a": "a", "poly(b, 2)": "b, bb", "g:a": "g[T.q]:a, g[T.r]:a"}
    assert fit.anova["term"].to_list() == list(tests)
    expected = [(test.df_num, test.fvalue, test.pvalue) for test in map(other.f_test, tests.values())]
    assert_allclose(fit.anova["df", "f", "p_value"], expected, rtol=1e-8)
    joint, theirs = (
        fit.wald(["g=q = 2*g=r + 1", "b^2 - `g=q:a`/2"]),
        other.f_test("g[T.q] = 2*g[T.r] + 1, bb - g[T.q]:a/2"),
    )
    assert (joint.f, joint.p_value) == pytest.approx((theirs.fvalue, theirs.pvalue), rel=1e-8)
    one, theirs = fit.wald("a + g=q:a = 1"), other.t_test("a + g[T.q]:a = 1")
    assert_allclose([one.low + 1, one.high + 1, one.p_value], [*theirs.conf_int()[0], theirs.pvalue], rtol=1e-8)


@pytest.mark.parametrize(
    ("hypothesis", "cause"),
    [
        ("a = z", "no term 'z' at character 5"),
        ("a*b", "not linear"),
        ("a, 2*a", "follows from"),
        ("a =", "too soon"),
        (3, "is text"),
    ],
)
def test_a_mistaken_hypothesis_is_explained(hypothesis, cause):
    with pytest.raises(fw.FoldwiseError, match=cause):
        fw.fit(workers(), formula="y ~ a + b").wald(hypothesis)


def test_shrunken_coefficients_have_a_covariance_but_no_tests():
    fit = fw.fit(workers(), formula="y ~ a + g", model="ridge", alpha=3)
    assert_allclose(np.diag(fit.covariance.drop("term")), fit.coefficients["std_error"] ** 2)
    for ask in (lambda: fit.anova, lambda: fit.wald("a")):
        with pytest.raises(fw.FoldwiseError, match="shrunk"):
            ask()


def test_dfbetas_equal_statsmodels():
    table = workers()
    found, other = fw.fit(table, formula="y ~ g + a").dfbetas, smf.ols("y ~ g + a", table.to_pandas()).fit()
    assert_allclose(found.drop("row"), other.get_influence().dfbetas, atol=1e-10)


@pytest.mark.parametrize(
    ("response", "forward", "back", "tolerance"),
    [
        ("log(y)", np.log, np.exp, 1e-10),
        ("log10(y + 2)", lambda y: np.log10(y + 2), lambda z: 10**z - 2, 1e-10),
        ("sqrt(y + 9)", lambda y: np.sqrt(y + 9), lambda z: z**2 - 9, 1e-10),
        ("I(3 - y/100)", lambda y: 3 - y / 100, lambda z: 100 * (3 - z), 1e-10),
        ("I(1/(y + 50))", lambda y: 1 / (y + 50), lambda z: 1 / z - 50, 0.15),
    ],
)
def test_a_transformed_target_is_predicted_by_smearing(response, forward, back, tolerance):
    table = workers()
    fit, plain = (
        fw.fit(table, formula=f"{response} ~ g*a"),
        fw.fit(table.with_columns(y=forward(table["y"])), formula="y ~ g*a"),
    )
    assert_frame_equal(fit.coefficients, plain.coefficients)
    values, found = plain.predict(table, interval="row"), fit.predict(table, interval="row")
    residual = plain.influence["residual"].to_numpy()
    smeared = back(values["prediction"].to_numpy()[:, None] + residual).mean(axis=1)
    assert np.abs(found["prediction"] - smeared).mean() < tolerance * table["y"].mean()
    assert_allclose(found["low", "high"], np.sort(back(values["low", "high"].to_numpy()), axis=1))
    assert (fit.target, fit.response) == ("y", response) and fit.held_out["actual"].equals(table["y"])
    assert fit.error.rmse == pytest.approx(((fit.held_out["prediction"] - table["y"]) ** 2).mean() ** 0.5)


def test_intervals_of_a_log_target_hold_and_are_positive():
    fit, new = fw.fit(workers(0, 600), formula="log(y) ~ g*a + b"), workers(1, 5000)
    found = fit.predict(new)
    assert 0.87 < new["y"].is_between(found["low"], found["high"]).mean() < 0.93 and found["low"].min() > 0
    assert found["prediction"].sum() == pytest.approx(new["y"].sum(), rel=0.03)


def test_what_cannot_be_undone_is_the_target():
    table = workers()
    fit = fw.fit(table, formula="log(y / b) ~ a")
    assert fit.target == "y / b" and fit.target_mean == pytest.approx((table["y"] / table["b"]).mean())


@pytest.mark.parametrize("model", ["ols", "ridge", "bayes", "lad", "kernel", "auto"])
@pytest.mark.parametrize(
    "scheme", [{"cv": 3}, {"group": "k", "cv": 3}, {"time": "day", "cv": 2}, {"cv": 3, "test": 0.2}], ids=str
)
def test_every_model_and_split_takes_a_formula_and_saves_it(model, scheme, tmp_path, one_blas_thread):
    table, options = (
        workers(rows=90),
        {"formula": "log(y) ~ poly(a, 2) + log(b)*g | h", "model": model, "weights": "1/b^2"},
    )
    fit = fw.fit(table, **options, **scheme)
    fit.save(tmp_path / "m.fw")
    loaded = fw.load(tmp_path / "m.fw")
    assert loaded.predict(table.select("a", "b", "g", "h")).equals(fit.predict(table)) and repr(loaded) == repr(fit)
    assert fit.error.r2 > 0.2 and set(fit.importances["column"]) == {"a", "b", "g", "h"}
    assert "poly(a, 2)" in loaded._repr_html_()
    if model in ("ols", "lad") and "test" not in scheme:
        rows = fit.held_out.filter(fold=1)["row"].to_numpy()
        train = table[: rows.min()] if "time" in scheme else table[np.setdiff1d(np.arange(90), rows)]
        own = fw.fit(train, **options, cv="none").predict(table[rows])
        assert_allclose(own["prediction"], fit.held_out.filter(fold=1)["prediction"], rtol=1e-7)


def test_leaving_one_out_of_a_log_target_is_scored_in_the_original_units():
    table = workers()
    fit, plain = (
        fw.fit(table.with_columns(z=np.log(table["y"])), formula=f"{y} ~ a + b", cv="loo") for y in ("log(y)", "z")
    )
    factor = np.exp(plain.influence["residual"]).mean()
    assert_allclose(fit.held_out["prediction"], factor * np.exp(plain.held_out["prediction"]))


def test_an_effect_moves_every_term_of_its_column():
    fit = fw.fit(workers(), formula="y ~ a + I(a^2) + log(a)")
    curve = fit.effects
    assert_allclose(curve["prediction"], fit.predict({"a": curve["x"]})["prediction"])
    assert fit.points.height == 150


def test_new_rows_are_flagged_where_a_term_is_undefined_unseen_or_missing():
    fit = fw.fit(workers(), formula="y ~ log(a):g")
    found = fit.predict({"a": [2, -1, 2, None], "g": ["p", "p", "new", "p"]})
    assert found["flags"].to_list() == ["", "log(a) is undefined", "g is an unseen category", "log(a) is missing"]
    widths = (found["high"] - found["low"]).to_list()
    assert widths[1] is None and widths[2] > widths[0]


def test_names_with_spaces_go_in_backticks_and_long_formulas_are_no_trouble():
    table = workers().rename({"a": "a + (b)", "y": "größe"})
    assert fw.fit(table, formula="größe ~ `a + (b)`").coefficients["term"][1] == "a + (b)"
    wide = pl.DataFrame(np.random.default_rng(0).normal(size=(20, 1200)))
    fit = fw.fit(wide, formula="column_0 ~ " + " + ".join(wide.columns[1:]), model="ridge", alpha=1, cv="none")
    assert fit.coefficients.height == 1200


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y a", "has no '~'"),
        ("y ~ a + * b", r"unexpected '\*' at character 9, after 'y ~ a \+'"),
        ("y ~ log(a", "ends too soon"),
        ("y ~ a + bb", "'bb', which is not in the table, at character 9.*Did you mean 'b'"),
        ("y ~ lg(a)", "unknown function 'lg'.*Did you mean 'log'"),
        ("y ~ __import__('os')", "unknown function"),
        ("y ~ a^2", r"write I\(a\^2\) or poly\(a, N\)"),
        ("y ~ log(g)", "'g' holds labels"),
        ("y ~ poly(a)", "needs a degree"),
        ("y ~ poly(k, 3)", "needs more distinct values"),
        ("y ~ C(g, ref='z')", "reference 'z'"),
        ("y ~ C(g, base='p')", "unknown argument"),
        ("y ~ a + log(y)", "uses its target"),
        ("y ~ a + 2", "constant '2'"),
        ("y ~ a | g*h", "among its fixed effects"),
        ("y ~ 0", "neither a term nor an intercept"),
        (
            "y ~ abs(log(a - 2))",
            r"log\(a - 2\) at character 9 of the formula is undefined in data row 3, where a is 1\.16",
        ),
        ("I((y - 2)^2) ~ a", "cannot be undone"),
        ("y ~ " + "log(" * 90 + "a" + ")" * 90, "nested"),
    ],
)
def test_a_mistake_in_a_formula_is_pointed_to(formula, cause):
    with pytest.raises(fw.FoldwiseError, match=cause):
        fw.fit(workers(), formula=formula)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"features": "a"}, "--features does not apply"),
        ({"target": "a"}, "target is 'y'"),
        ({"intercept": False}, r"0 \+"),
        ({"cv": "none", "model": "ridge"}, "Give one --alpha"),
        ({"cluster": "g", "model": "lad"}, "--cluster does not apply"),
        ({"cluster": "g,h,k"}, "one column or two"),
        ({"cluster": "g", "std_errors": "hc3"}, "has no clusters"),
        ({"weights": "1/day"}, "1/day at character 1 of --weights is undefined in data row 1, where day is 0"),
        ({"drop": "a"}, "both in the formula and in --drop"),
        ({"weights": "1/z^2"}, "--weights names 'z'"),
    ],
)
def test_options_that_cannot_apply_are_refused(options, cause):
    with pytest.raises(fw.FoldwiseError, match=cause):
        fw.fit(workers(), formula="y ~ a", **options)


@pytest.mark.parametrize(
    "options", [{"formula": "y ~ a + b + g"}, {"target": "y", "model": "ols", "features": "a,b,g"}], ids=str
)
def test_least_squares_uses_complete_rows_and_says_how_many(options):
    table = workers().with_columns(b=pl.when(pl.col("a") > 2).then("b"), g=pl.when(pl.col("w") > 1.2).then("g"))
    fit, other = fw.fit(table, **options), smf.ols("y ~ a + b + g", table.to_pandas()).fit()
    assert fit.rows == other.nobs and f"Used the {fit.rows} complete rows of 150" in fit.notes[0]
    assert_allclose(fit.coefficients.filter(term="a")["estimate", "std_error"], [[other.params["a"], other.bse["a"]]])
    assert fit.predict(table)["prediction"].is_not_null().all()
    with pytest.raises(fw.FoldwiseError, match="only 0 of 150"):
        fw.fit(table.with_columns(a=pl.when(pl.col("b").is_null()).then("a")), **options)


def test_labels_that_are_mostly_empty_cost_no_rows_without_a_formula():
    table = workers().with_columns(pool=pl.when(pl.col("w") > 2.6).then("g"))
    assert fw.fit(table, "y", model="ols").rows == 150


def test_a_fit_without_validation_claims_no_error(tmp_path):
    table, new = workers(0, 400), workers(1, 4000)
    fw.fit(table, formula="log(y) ~ g*a + b", cv="none", test=new).save(tmp_path / "m.fw")
    fit = fw.load(tmp_path / "m.fw")
    assert fit.error is None and fit.to_dict()["error"] is None and fit.held_out.is_empty() and fit.test.rows == 4000
    assert_frame_equal(fit.coefficients, fw.fit(table, formula="log(y) ~ g*a + b").coefficients)
    assert "not measured" in repr(fit) and "is not known" in fit._repr_html_() and "influence" in fit.charts()
    found = fit.predict(new)
    assert 0.86 < new["y"].is_between(found["low"], found["high"]).mean() < 0.94


@pytest.mark.parametrize(
    ("response", "target", "scale"),
    [("I(a / b * 1000)", "a/b*1000", 1000), ("log(a / b * 1000)", "a/b*1000", 1000), ("2 * log(a / b)", "a/b", 1)],
)
def test_a_rate_keeps_the_units_that_it_was_given(response, target, scale):
    a, b, x = np.random.default_rng(0).uniform(1, 2, size=(3, 60))
    fit = fw.fit({"a": a, "b": b, "x": x}, formula=f"{response} ~ x")
    assert fit.target.replace(" ", "") == target
    assert_allclose(fit.held_out.sort("row")["actual"], a / b * scale)
    assert f"In the units of    {fit.target}" in str(fit)

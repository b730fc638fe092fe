import datetime as dt

import numpy as np
import polars as pl
import pytest
from oracles import mixed_table, prices

import foldwise as fw

MODELS = ["ols", "ridge", "bayes", "lad", "kernel", "auto"]


def test_intervals_widen_with_the_level_even_past_what_few_rows_show():
    fit = fw.fit(prices(0, 12), "y", model="ols")
    widths = [
        fit.predict(prices(1, 1), level).select(pl.col("high") - pl.col("low")).item()
        for level in (0.5, 0.9, 0.99, 0.999)
    ]
    assert (np.diff(widths) > 0).all()


@pytest.mark.parametrize("model", MODELS)
def test_odd_rows_are_flagged_one_by_one_and_never_fail_the_batch(model):
    fit = fw.fit(mixed_table(0), "y", model=model, drop="w")
    new = {
        " KIND": ["p", " P ", "never seen", "p", "p", "p"],
        "A": [0.0, 0.0, 0.0, 40.0, None, np.inf],
        "b": [0.0] * 6,
        "c": [0.0] * 6,
        "side": ["l"] * 6,
    }
    found = fit.predict(new)
    flags = ["", "", "kind is an unseen category", "a is outside the training range", "a is missing", "a is infinite"]
    assert found["flags"].str.strip_suffix("; the prediction is capped").to_list() == flags
    assert found.row(0) == pytest.approx(found.row(1))
    assert found["prediction"][:5].is_finite().all() and found["prediction"][5] is None


@pytest.mark.parametrize("options", [{"model": "ols"}, {"model": "lad"}])
def test_without_an_intercept_an_unseen_label_gets_the_average_label(options):
    fit = fw.fit({"kind": ["a", "b"] * 6, "y": [100, 102] * 6}, "y", intercept=False, **options)
    assert fit.predict({"kind": ["z"]})["prediction"][0] == pytest.approx(101)


@pytest.mark.parametrize("options", [{"model": "ridge"}, {"model": "kernel", "kernel": "linear"}])
def test_without_an_intercept_the_line_passes_through_zero(options):
    x = np.linspace(100, 190, 30)
    assert fw.fit({"x": x, "y": 2 * x}, "y", intercept=False, **options).error.rmse < 1e-3


def test_spellings_of_a_label_are_one_label():
    fit = fw.fit(
        {"city": ["Rome", "Oslo", "Oslo.", "\uff2f\uff53\uff4c\uff4f"] * 3, "y": [1, 5, 5, 5] * 3}, "y", model="ols"
    )
    assert fit.coefficients.height == 2
    assert fit.predict({"city": ["ROME.", "oslo"]})["prediction"].to_list() == pytest.approx([1, 5])


def test_an_unusual_combination_of_usual_values_is_flagged():
    random = np.random.default_rng(0)
    a = random.normal(size=200)
    fit = fw.fit({"a": a, "b": a + 0.1 * random.normal(size=200), "y": random.normal(size=200)}, "y", model="ols")
    assert fit.predict({"a": [1, 1], "b": [1, -1]})["flags"].to_list() == ["", "these values are unusual together"]


def test_a_named_model_extrapolates_exactly_and_the_search_tamely():
    table, far = prices(0, 300), {"size": [1e4, -1e4], "age": [0.5, 0.5]}
    exact = fw.fit(table.with_columns(y=pl.col("size") ** 2), "y", model="ols", degree=2)
    np.testing.assert_allclose(exact.predict(far)["prediction"], 1e8)
    tame = fw.fit(table, "y").predict(far)
    assert tame["prediction"].abs().max() <= 2 * table["y"].max()
    assert tame["flags"][0] == "size is outside the training range; the prediction is capped"


def test_a_missing_column_is_named_and_a_model_of_no_columns_predicts_every_row():
    with pytest.raises(fw.FoldwiseError, match=r"no column 'size'\. Did you mean 'sise'"):
        fw.fit(prices(0, 30), "y", model="ols").predict({"sise": [1], "age": [1]})
    with pytest.raises(fw.FoldwiseError, match=r"no column 'area1'\. Add it"):
        fw.fit({"area1": [1, 2, 4], "area2": [3, 1, 0], "y": [1, 2, 3]}, "y", model="ols").predict({"area2": [1]})
    assert fw.fit({"y": [1, 2, 6]}, "y").predict({"other": [1, 2]})["prediction"].to_list() == [3, 3]


def test_dates_become_a_trend_and_calendar_terms():
    days = pl.date_range(dt.date(2020, 1, 1), dt.date(2022, 6, 1), eager=True)
    y = 0.01 * np.arange(len(days)) + 5 * (days.dt.weekday() == 6).to_numpy() + 2 * (days.dt.month() == 12).to_numpy()
    fit = fw.fit({"day": days, "y": y}, "y", model="ols", cv=5)
    estimates = dict(fit.coefficients["term", "estimate"].rows())
    assert [estimates[term] for term in ("day (days)", "day (weekday)=Sat", "day (month)=Dec")] == pytest.approx(
        [0.01, 5, 2]
    )
    assert fit.predict({"day": ["2022-06-04"]})["prediction"][0] == pytest.approx(0.01 * (len(days) + 2) + 5)


def test_a_hundred_thousand_labels_are_pooled_by_the_search_and_refused_by_ridge():
    random = np.random.default_rng(0)
    label = np.where(random.random(200_000) < 0.3, random.integers(3, size=200_000), np.arange(200_000))
    table = pl.DataFrame({"label": label, "y": (label == 1) + 0.1 * random.normal(size=200_000)})
    with pytest.raises(fw.FoldwiseError, match=r"140,045 labels.*--model ols"):
        fw.fit(table, "y", model="ridge", categorical="label")
    fit = fw.fit(table, "y", features="label", categorical="label", degree=1)
    assert fit.coefficients.height == 4
    assert fit.error.rmse == pytest.approx(0.1, rel=0.02)


def test_a_marker_of_missing_cells_is_remembered():
    table = prices(0, 30).with_columns(age=pl.when(pl.col("age") < 0.2).then(-999).otherwise("age"))
    fit = fw.fit(table, "y", model="ols", missing="-999")
    assert fit.predict({"size": [1, 1], "age": [-999, None]})["prediction"].n_unique() == 1


@pytest.mark.parametrize(
    "options",
    [{"intercept": "no"}, {"model": "bayes", "noise_var": "1"}, {"progress": True}, {"alpha": 1e308}, {"degree": 1.5}],
)
def test_odd_keywords_are_mistakes_and_no_tracebacks(options):
    with pytest.raises(fw.FoldwiseError):
        fw.fit(prices(0, 30), "y", **options)


@pytest.mark.parametrize("options", [{"level": None}, {"level": 90}, {"levle": 0.5}, {"interval": "mean"}])
def test_odd_keywords_of_predict_are_mistakes(options):
    with pytest.raises(fw.FoldwiseError):
        fw.fit(prices(0, 30), "y", model="ridge", drop=np.array(["age"])).predict(prices(1, 2), **options)


@pytest.mark.parametrize("gaps", [0, 3])
@pytest.mark.parametrize("lost", [{"a": None}, {"kind": pl.lit("new")}])
def test_an_interval_widens_for_a_cell_that_held_out_rows_seldom_lacked(gaps, lost):
    random = np.random.default_rng(0)
    (a, b, noise), kind = random.normal(size=(3, 3000)), random.integers(20, size=3000)
    y = 8 * a + b + 8 * random.normal(size=20)[kind] + noise
    table = pl.DataFrame({"a": a, "b": b, "kind": [f"k{one}" for one in kind], "y": y})
    fit = fw.fit(table[:500].with_columns(table["a"][:500].scatter(range(gaps), None)), "y", model="ridge")
    found = fit.predict(table[500:].with_columns(**lost), keep="y")
    assert 0.84 < found["y"].is_between(found["low"], found["high"]).mean() < 0.96
    assert found["flags"].str.contains("is missing|is an unseen").all()
    assert (fit.predict(table[500:]).select(pl.col("high") - pl.col("low")).to_series() < 5).all()


def test_columns_to_keep_or_drop_may_differ_in_case_or_be_empty():
    table = pl.DataFrame({"x": [1.0, 2, 4, 7], "pad": list("abcd"), "y": [1.0, 3, 4, 8], "e": [None] * 4})
    fit = fw.fit(table, "y", model="ols", drop="pad,e")
    assert fit.predict(table, keep="PAD,X")["pad", "x"].equals(table["pad", "x"])


@pytest.mark.parametrize("labels", [1, 2])
def test_intervals_cover_where_predictions_tie_and_the_rows_are_sorted_by_their_target(labels):
    y = np.linspace(0, 1, 3000)
    table = pl.DataFrame({"kind": np.array(["a", "b"])[np.arange(3000) % labels], "y": y})
    predicted = fw.fit(table, "y", model="ridge").predict(table)
    assert ((predicted["low"] <= table["y"]) & (table["y"] <= predicted["high"])).mean() == pytest.approx(0.9, abs=0.03)

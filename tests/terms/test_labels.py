"""Which labels are one, and ridge on very many labels."""

import tracemalloc

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import foldwise as fw
from foldwise.linalg import memory


def labelled(labels, rows=240):
    random = np.random.default_rng(0)
    which = np.arange(rows) % len(labels)
    return pl.DataFrame({"label": np.array(labels)[which], "y": 10.0 * which + random.normal(size=rows)})


@pytest.mark.parametrize(
    "labels",
    [["AA", "Aa", "aa"], ["m", "M"], ["mW", "MW", "kW"], ["AaBbCc", "AABBCC", "aabbcc"], ["Co", "CO"]],
    ids=str,
)
def test_labels_whose_case_may_carry_meaning_stay_apart(labels):
    fit = fw.fit(labelled(labels), "y", degree=1)
    assert fit.error.rmse < 1.2
    assert_allclose(fit.predict({"label": labels})["prediction"], 10 * np.arange(len(labels)), atol=0.5)


@pytest.mark.parametrize(
    "labels", [["Male", "male", "MALE"], ["no", "No"], ["New York", "new  york"], ["Dr.", "Dr"]], ids=str
)
def test_spellings_of_one_word_merge_and_are_listed_unless_they_are_taken_literally(labels):
    table = labelled([*labels, "other"])
    merged = fw.fit(table, "y", model="ols")
    assert merged.coefficients.height == 2
    assert any("--categorical" in note and all(repr(one) in note for one in labels) for note in merged.notes)
    for literal in (
        fw.fit(table, "y", model="ols", categorical="label"),
        fw.fit(table.cast({"label": pl.Categorical}), "y", degree=1),
    ):
        assert literal.error.rmse < 1.2


def test_groups_that_differ_by_case_are_different_groups():
    table = labelled(["abc", "ABC", "Abc", "xyz"]).with_columns(x=pl.int_range(240))
    assert fw.fit(table, "y", model="ols", group="label", cv="loo").folds.height == 4


def test_a_column_named_by_a_number_can_be_the_target():
    assert fw.fit({"0": [1, 2, 3, 5], "1": [2, 4, 6, 10]}, 1, model="ols").target == "1"


def test_a_time_of_day_goes_round():
    random = np.random.default_rng(0)
    minute = random.integers(1440, size=300)
    table = {
        "at": [f"{m // 60}:{m % 60:02}" for m in minute],
        "y": np.cos(minute / 720 * np.pi) + 0.01 * random.normal(size=300),
    }
    fit = fw.fit(table, "y", model="ols")
    assert_allclose(fit.predict({"at": ["23:59", "0:01", "12:00"]})["prediction"], [1, 1, -1], atol=0.01)


def many_labels(rows, columns, labels):
    random = np.random.default_rng(0)
    codes = random.integers(labels, size=(columns, rows))
    table = pl.DataFrame({f"c{k}": [f"v{code}" for code in one] for k, one in enumerate(codes)})
    x = np.where(random.random(rows) < 0.1, np.nan, random.normal(size=rows))
    y = random.normal(size=labels)[codes[0]] + np.nan_to_num(x) + 0.3 * random.normal(size=rows)
    return table.insert_column(2, pl.Series("x", x + 50, nan_to_null=True)).with_columns(
        y=y, w=random.uniform(1, 2, rows)
    )


@pytest.mark.parametrize(
    "options", [{}, {"intercept": False}, {"degree": "1-2", "weights": "w"}, {"time": "w", "cv": 3}], ids=str
)
def test_counted_labels_give_the_fit_of_their_indicators(monkeypatch, options):
    table = many_labels(50, 14, 12)
    table = pl.concat([table, table[:3].with_columns(pl.col("y") + 1)])  # rows that add nothing to the span
    dense = fw.fit(table, "y", model="ridge", alpha=[0.3, 3, 30], **options)
    monkeypatch.setattr("foldwise.search.policy.MOST_INDICATOR_ENTRIES", 0)
    counted = fw.fit(table, "y", model="ridge", alpha=[0.3, 3, 30], **options)
    assert counted.ridge_path.height < dense.ridge_path.height
    assert counted.coefficients["term"].equals(dense.coefficients["term"])
    assert_allclose(
        counted.coefficients["estimate", "std_error"], dense.coefficients["estimate", "std_error"], 1e-7, 1e-9
    )
    assert_allclose(counted.leaderboard["cv_mse"], dense.leaderboard["cv_mse"], rtol=1e-9)
    assert_allclose(counted.held_out, dense.held_out, rtol=1e-7)
    assert_allclose(counted.influence, dense.influence, rtol=1e-7)
    new = many_labels(20, 14, 15)
    assert_allclose(counted.predict(new)["prediction"], dense.predict(new)["prediction"], rtol=1e-8)


def test_work_past_a_containers_limit_is_refused_with_its_need(monkeypatch, tmp_path):
    (tmp_path / "memory.max").write_text(str(2**27))
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "memory_limit", memory.memory_limit.__wrapped__)
    table = pl.DataFrame(np.random.default_rng(0).normal(size=(1000, 900)))
    tracemalloc.start()
    with pytest.raises(fw.FoldwiseError, match=r"needs about 0\.2 GiB .* --features"):
        fw.fit(table, "column_0", model="ridge")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**25
    with pytest.raises(fw.FoldwiseError, match="GiB"):
        fw.KernelRidge(kernel="rbf").fit(np.ones((4000, 1)), np.ones(4000))


@pytest.mark.parametrize("model", ["ols", "ridge", "additive", "kernel", "auto"])
def test_a_missing_label_counts_as_the_known_ones_do_among_the_training_rows(model, tmp_path):
    table = labelled(["common"] * 19 + ["rare"]).with_columns(y=pl.col("y") / 100 + 100 * (pl.col("label") == "rare"))
    fw.fit(table, "y", model=model).save(tmp_path / "model.fw")
    found = fw.load(tmp_path / "model.fw").predict({"label": ["common", "rare", None]})
    common, rare, missing = found["prediction"]
    assert missing == pytest.approx(0.95 * common + 0.05 * rare, abs=5 if model == "kernel" else 1e-6)
    assert found["flags"].to_list() == ["", "", "label is missing"]


@pytest.mark.parametrize("formula", ["y ~ x * label", "y ~ x:label", "y ~ label * side", "y ~ 0 + label * x"])
def test_a_missing_label_counts_so_in_an_interaction_too(formula):
    table = labelled(["common"] * 9 + ["rare"])
    table = table.with_columns(x=np.linspace(1, 5, 240), side=np.array(["p", "q", "r"] * 80))
    table = table.with_columns(y=pl.col("y") * pl.col("x") * (1 + (pl.col("side") == "q")))
    new = {"label": ["common", "rare", None], "x": [4.0] * 3, "side": ["q"] * 3}
    common, rare, missing = fw.fit(table, formula=formula).predict(new)["prediction"]
    assert missing == pytest.approx(0.9 * common + 0.1 * rare)

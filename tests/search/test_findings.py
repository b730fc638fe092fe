import datetime as dt

import numpy as np
import polars as pl
import pytest

import foldwise as fw


def clean(seed=0, rows=300, noise=1.0):
    random = np.random.default_rng(seed)
    a, b, c = random.normal(size=(3, rows))
    kind = random.choice(["p", "q", "r"], rows)
    y = 2 * a - b + (kind == "q") + noise * random.normal(size=rows)
    return pl.DataFrame({"a": a, "b": b, "c": c, "kind": kind, "y": y})


def found(table, **options):
    return {finding.code: finding for finding in fw.fit(table, "y", **{"model": "ols"} | options).findings}


@pytest.mark.parametrize("rows", [30, 100, 1000])
@pytest.mark.parametrize("noise", [0.01, 1])
def test_a_clean_table_gets_none(rows, noise):
    assert [found(clean(seed, rows, noise)) for seed in range(10)] == [{}] * 10


def test_the_example_gets_none(penguins):
    assert fw.fit(penguins, "body_mass_g").findings == ()


@pytest.mark.parametrize(
    ("leak", "columns"),
    [
        ({"cents": (pl.col("y") * 100).round()}, ("cents",)),
        ({"grown": pl.col("y").exp()}, ("grown",)),
        ({"rest": (pl.col("y") - 3 * pl.col("c")).round(2), "c": (3 * pl.col("c")).round(2)}, ("c", "rest")),
        ({"rest": pl.col("y") * 2 - 5 * pl.col("c")}, ("c", "rest")),
    ],
)
def test_a_column_or_a_sum_that_gives_the_target_away(leak, columns):
    assert found(clean().with_columns(**leak))["leak"].columns == columns


def test_the_search_leaves_identifiers_out_and_a_named_model_only_warns():
    table = clean(rows=100).with_columns(Id=pl.int_range(100), code=pl.format("x{}", pl.int_range(100)))
    fit = fw.fit(table, "y")
    assert [use.name for use in fit.columns if use.kind == "ignored"] == ["Id", "code"]
    assert fit.error == fw.fit(clean(rows=100), "y").error
    named = fw.fit(table.drop("code"), "y", model="ols")
    assert "Id" in named.coefficients["term"] and named.findings[0].code == "identifier"
    assert found(clean(rows=100).with_columns(year=pl.int_range(100) + 1900)) == {}


def test_copies_of_a_row_share_a_fold_but_coarse_columns_are_no_copies():
    fit = fw.fit(pl.concat([clean(rows=60)] * 2), "y", model="ols")
    assert fit.findings[0].code == "duplicates"
    assert fit.held_out["fold"][:60].equals(fit.held_out["fold"][60:])
    assert "duplicates" not in found(clean(rows=2000).select(pl.col("a", "b", "y").round(), "kind"))


def test_a_date_that_orders_correlated_errors_brings_forward_folds():
    days = pl.date_range(dt.date(2020, 1, 1), dt.date(2020, 10, 26), eager=True)
    table = clean().with_columns(day=days)
    assert "forward" not in fw.fit(table, "y", model="ols").error.method
    drifting = table.with_columns(pl.col("y") + np.random.default_rng(1).normal(size=300).cumsum())
    fit, shuffled = (fw.fit(drifting, "y", model="ols", degree=3, cv=cv) for cv in (None, 10))
    assert "forward" in fit.error.method
    assert fit.error.rmse > 1.3 * shuffled.error.rmse
    assert [one.columns for f in (fit, shuffled) for one in f.findings if one.code == "time_order"] == [("day",)] * 2


def test_what_the_errors_reveal():
    random, table = np.random.default_rng(1), clean(rows=1000)
    wild = table.clone()
    wild[17, "y"] = 200.0
    assert found(wild)["outliers"].rows == (17,)
    assert "uneven_variance" in found(table.with_columns(pl.col("y") + pl.col("a").exp() * random.normal(size=1000)))
    assert list(found(table.with_columns(pl.col("y") + 3 * random.laplace(size=1000)))) == ["laplace"]
    assert list(found(table.with_columns(y=random.normal(size=1000)))) == ["no_gain"]

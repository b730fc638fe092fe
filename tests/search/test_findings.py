import datetime as dt

import numpy as np
import polars as pl
import pytest

import foldwise as fw

pytestmark = pytest.mark.usefixtures("one_blas_thread")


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
        ({"rest": pl.col("y") - 5 * (pl.col("kind") == "p")}, ("kind", "rest")),
        ({"copy": pl.when(pl.col("c") > 0.3).then("y")}, ("copy",)),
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


def test_copies_do_not_straddle_the_test_split():
    random = np.random.default_rng(0)
    table = pl.concat([pl.DataFrame(random.normal(size=(80, 50)))] * 4)
    fit = fw.fit(table, "column_0", model="ols", test=0.2)
    assert len(set(fit.held_out["row"] % 80)) * 4 == fit.held_out.height == 320 - fit.test.rows
    assert fit.test.rmse > 1


def test_a_date_that_orders_correlated_errors_brings_forward_folds():
    days = pl.date_range(dt.date(2020, 1, 1), dt.date(2020, 10, 26), eager=True)
    table = clean().with_columns(day=days)
    assert "forward" not in fw.fit(table, "y", model="ols").error.method
    drifting = table.with_columns(pl.col("y") + np.random.default_rng(1).normal(size=300).cumsum())
    fit, shuffled = (fw.fit(drifting, "y", model="ols", degree=3, cv=cv) for cv in (None, 10))
    assert "forward" in fit.error.method
    assert fit.error.rmse > 1.3 * shuffled.error.rmse
    assert [one.columns for f in (fit, shuffled) for one in f.findings if one.code == "time_order"] == [("day",)] * 2


def test_a_flexible_winner_or_a_missing_date_does_not_hide_time_order():
    days = pl.date_range(dt.date(2020, 1, 1), dt.date(2020, 7, 18), eager=True)
    walk = pl.DataFrame({"day": days.scatter(50, None), "y": np.random.default_rng(0).normal(size=200).cumsum()})
    assert "forward" in fw.fit(walk, "y").error.method


def shops(weeks=104):
    """Four shops by week, whose sales wander together."""
    random, week = np.random.default_rng(0), np.repeat(np.arange(weeks), 4)
    y = random.normal(size=weeks).cumsum()[week] + 0.3 * random.normal(size=len(week))
    day = pl.Series(np.datetime64("2022-01-03") + week * np.timedelta64(7, "D"))
    return pl.DataFrame({"shop": list("pqrs") * weeks, "y": y}), week, day


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("spelling", ["date", "digits", "parts"])
def test_forward_folds_never_train_on_the_future_however_time_is_given(spelling, shuffled):
    table, week, day = shops()
    columns = {
        "date": {"sold": day},
        "digits": {"sold": day.dt.strftime("%Y%m%d").cast(pl.Int64)},
        "parts": {"week": week % 52 + 1, "year": 2022 + week // 52},
    }
    order = np.random.default_rng(1).permutation(len(week)) if shuffled else np.arange(len(week))
    fit = fw.fit(table.with_columns(**columns[spelling])[order], "y", model="ols")
    assert "forward" in fit.error.method
    held = fit.held_out.with_columns(week=week[order][fit.held_out["row"]]).sort("week")
    assert held["fold"].is_sorted()


def test_a_date_of_birth_is_no_timeline_and_shuffling_across_dates_is_noted():
    table, _, day = shops()
    born = fw.fit(table.with_columns(birth_date=day).sample(fraction=1, shuffle=True, seed=0), "y", model="ols")
    assert "forward" not in born.error.method
    steady = fw.fit(clean(rows=416).with_columns(sold=day), "y", model="ols")
    assert any("not that of a forecast" in note for note in steady.notes)


def test_two_years_of_months_are_mostly_seen_to_be_a_series():
    months, random = [f"{month % 12 + 1:02}/{2020 + month // 12}" for month in range(24)], np.random.default_rng(0)
    fits = [fw.fit({"month": months, "y": random.normal(size=24).cumsum()}, "y", model="ols") for _ in range(20)]
    assert sum("forward" in fit.error.method + "".join(fit.notes) for fit in fits) >= 16


def test_a_dependence_across_many_columns_is_one_finding_and_not_blamed_on_a_few():
    random = np.random.default_rng(0)
    x = random.normal(size=(200, 6)) @ np.cos(np.outer(np.arange(6), np.linspace(0, 3, 12)))
    (finding,) = fw.fit(pl.DataFrame(x).with_columns(y=random.normal(size=200) + x[:, 0]), "y", model="ridge").findings
    assert (finding.code, len(finding.columns)) == ("collinear", 12)


def test_the_search_follows_a_straight_trend_into_the_future():
    y = np.arange(200) + np.random.default_rng(0).normal(size=200)
    fit = fw.fit({"t": np.arange(200), "y": y}, "y", time="t")
    assert fit.error.rmse < 1.4
    assert fit.predict({"t": [1000]})["prediction"][0] == pytest.approx(1000, rel=0.01)


def test_a_quantity_named_index_is_no_identifier():
    table = clean(rows=100).with_columns(price_index=np.random.default_rng(0).permutation(2000)[:100])
    assert found(table) == {}
    assert "identifier" in found(table.with_columns(index=pl.int_range(100)))


def test_repeated_measurements_of_a_subject_share_a_fold():
    table = pl.concat(
        [clean(rows=40).with_columns(pl.col("a") + shift, sample_id=pl.int_range(40)) for shift in (0, 0.01)]
    )
    fit = fw.fit(table, "y")
    assert [finding.code for finding in fit.findings] == ["groups"]
    assert fit.error.rmse == fw.fit(table, "y", group="sample_id").error.rmse


def test_a_quantile_is_judged_by_its_own_loss():
    fit = fw.fit(clean(noise=3), "y", model="lad", quantile=0.9)
    residual = (fit.held_out["actual"] - fit.held_out["prediction"]).to_numpy()
    assert fit.error.loss == pytest.approx(2 * np.maximum(0.9 * residual, -0.1 * residual).mean())
    assert fit.error.r2 < 0 and fit.error.loss < fit.error.baseline_loss and fit.findings == ()


def test_a_constant_target_is_named():
    assert "same in every row" in found(clean(rows=20).with_columns(y=5.0))["no_gain"].message


def test_what_the_errors_reveal():
    random, table = np.random.default_rng(1), clean(rows=1000)
    wild = table.clone()
    wild[17, "y"] = 200.0
    assert found(wild)["outliers"].rows == (17,)
    assert "uneven_variance" in found(table.with_columns(pl.col("y") + pl.col("a").exp() * random.normal(size=1000)))
    assert list(found(table.with_columns(pl.col("y") + 3 * random.laplace(size=1000)))) == ["laplace"]
    assert list(found(table.with_columns(y=random.normal(size=1000)))) == ["no_gain"]


@pytest.mark.parametrize("name", ["Year", "sale date"])
def test_a_number_named_like_a_date_orders_the_folds_and_the_test_rows(name):
    walk = pl.DataFrame({name: np.arange(1880, 2000), "y": np.random.default_rng(0).normal(size=120).cumsum()})
    fit, told = (fw.fit(walk, "y", test=0.2, time=time, degree=1) for time in (None, name))
    assert fit.error == told.error and fit.test == told.test
    assert "forward" not in fw.fit(walk.select("y", dose=pl.col(name) - 1800), "y", model="ols").error.method


@pytest.mark.parametrize(("name", "even"), [("hours_per_week", True), ("km/year", True), ("income year", False)])
def test_a_rate_or_an_amount_is_no_date(name, even):
    x = np.arange(300) / 4 if even else np.sort(np.random.default_rng(0).uniform(0, 75, 300))
    assert "forward" not in fw.fit({name: x, "y": np.sin(x / 20)}, "y", model="ols").error.method


def test_labels_that_coincide_are_named_and_not_their_whole_columns():
    rare = pl.int_range(300) < 3
    table = clean().with_columns(
        pl.when(rare).then(pl.lit("s")).otherwise("kind").alias("kind"),
        zone=pl.when(rare).then(pl.lit("far")).otherwise(pl.format("z{}", pl.int_range(300) % 3)),
    )
    message = found(table)["collinear"].message
    assert message.startswith("kind=s and zone=far carry exactly") and "--drop" not in message


def test_a_group_can_be_a_numeric_feature_too():
    level = np.repeat([0.0, 1, 2, 5, 10, 20], 3)
    table = {"level": level, "y": 1 + level - 0.01 * level**2}
    fit = fw.fit(table, "y", features="Level", group="level", cv="loo", model="ols", degree=2)
    assert fit.coefficients["estimate"].to_list() == pytest.approx([1, 1, -0.01])
    assert fit.folds.height == 6 and fit.error.rmse < 1e-12
    with pytest.raises(fw.FoldwiseError, match="name it in --features"):
        fw.fit(table, "y", group="level")


@pytest.mark.parametrize("formula", ["product", "ratio", "difference in most rows", "rounded product"])
def test_products_ratios_and_formulas_that_hold_in_nearly_all_rows_are_leaks(formula):
    area, rate, other = np.random.default_rng(0).lognormal(4, 0.4, (3, 400))
    y = {
        "product": area * rate,
        "ratio": 3 * area / rate,
        "difference in most rows": area - rate + 40 * (np.arange(400) % 70 == 0),
        "rounded product": (area * rate).round(-1),
    }[formula]
    assert found({"area": area, "other": other, "rate": rate, "y": y})["leak"].columns == ("area", "rate")


def test_a_shared_trend_or_one_huge_row_is_no_leak():
    random, step = np.random.default_rng(0), np.arange(300)
    wage, price = step + random.normal(size=(2, 300)) * 2
    assert "leak" not in found({"wage": wage, "other": random.normal(size=300), "y": price})
    table = clean(rows=60)
    table[5, "a"], table[5, "y"] = 1e4, 2e4
    assert "leak" not in found(table)


@pytest.mark.parametrize(
    ("noise", "code", "advice"),
    [
        (lambda table, random: table["a"].exp() * random.normal(size=1000), "uneven_variance", {"std_errors": "hc3"}),
        (lambda table, random: 3 * random.laplace(size=1000), "laplace", {"model": "lad"}),
    ],
)
def test_following_advice_does_no_harm_and_ends_it(noise, code, advice):
    table = clean(rows=1000)
    table = table.with_columns(pl.col("y") + noise(table, np.random.default_rng(1)))
    before, after = (fw.fit(table, "y", **{"model": "ols"} | more) for more in ({}, advice))
    ((name, value),) = advice.items()
    assert f"--{name.replace('_', '-')} {value}" in {one.code: one for one in before.findings}[code].message
    assert code not in [one.code for one in after.findings] and after.error.rmse < 1.005 * before.error.rmse


def test_advice_that_would_harm_or_does_not_concern_the_model_is_left_out():
    table, random = clean(rows=1000), np.random.default_rng(1)
    uneven = table.with_columns(
        pl.col("y") + pl.col("a").exp() * random.normal(size=1000), site=pl.int_range(1000) % 50
    )
    assert "uneven_variance" not in found(uneven, group="site") | found(uneven, model="ridge")
    assert "laplace" not in found(table.with_columns(pl.col("y") + random.lognormal(1, 1, 1000)))
    assert "collinear" not in found(table[:200].with_columns(twin="a"), model="kernel")


def test_rows_that_share_only_the_commonest_values_are_no_copies():
    random = np.random.default_rng(0)
    earnings = random.lognormal(size=(4, 400)) * (random.random(400) < 0.75)
    table = pl.DataFrame(dict(zip("abcy", earnings, strict=True))).with_columns(age=random.integers(20, 40, 400))
    assert "duplicates" not in found(table)
    assert "duplicates" in found(pl.concat([table, table[:150]]))


def test_a_column_that_groups_the_folds_is_not_called_an_identifier():
    table = clean(rows=60).with_columns(sample=pl.format("s{}", pl.int_range(60)))
    fit = fw.fit(pl.concat([table, table.with_columns(pl.col("a") + 0.1)]), "y", effort="quick")
    assert "sample (keeps rows together in folds)" in " ".join(repr(fit).split())


def test_a_forecast_that_only_starts_badly_is_not_told_to_give_way_to_the_last_value():
    random = np.random.default_rng(1)
    x = random.normal(size=(220, 18)).cumsum(axis=0)
    table = pl.DataFrame(x).with_columns(y=x[:, 0] + 0.5 * random.normal(size=220), day=np.arange(220))
    fit = fw.fit(table, "y", model="ols", time="day", drop="day")
    assert fit.folds["rmse"][3:].max() < fit.error.naive_rmse < fit.error.rmse
    assert "no_gain" not in [finding.code for finding in fit.findings]


def test_a_sum_is_found_among_many_labels_and_missing_cells():
    random = np.random.default_rng(0)
    a, b, c = random.normal(size=(3, 60))
    table = {"a": np.where(np.arange(60) % 6, a, np.nan), "b": b, "c": c, "kind": [f"k{k % 35}" for k in range(60)]}
    fit = fw.fit(table | {"y": a - b}, "y", model="ridge", cv=2)
    assert [one.columns for one in fit.findings if one.code == "leak"] == [("a", "b")]


def test_a_numbered_id_that_seldom_repeats_is_an_identifier():
    random = np.random.default_rng(0)
    fit = fw.fit({"id": np.arange(76) % 56, "x": random.normal(size=76), "y": random.normal(size=76)}, "y", model="ols")
    assert [one.columns for one in fit.findings if one.code == "identifier"] == [("id",)]

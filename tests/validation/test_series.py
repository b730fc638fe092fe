"""Forecasts of series that start late, end early or have gaps, and what a date's slope and curve say."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import foldwise as fw

pytestmark = pytest.mark.usefixtures("one_blas_thread")

OPTIONS = {"target": "y", "model": "ols", "time": "date", "series": "shop", "horizon": 12}


def shops(every="1mo"):
    """Each shop has its own level. They share a season, and a rise of 6 a year."""
    dates = pl.date_range(date(2015, 1, 1), date(2021, 12, 1), every, eager=True).alias("date")
    table = pl.DataFrame({"shop": [*"abc"], "level": [0, 400, 200]}).join(dates.to_frame(), how="cross")
    when, noise = pl.col("date").dt, np.random.default_rng(0).normal(size=table.height)
    season = 30 * (when.month() * np.pi / 6).sin()
    return table.select("shop", "date", y=pl.col("level") + season + 6 * when.epoch("d") / 365.25 + noise)


LATE = (pl.col("shop") == "c") & (pl.col("date") < date(2019, 6, 1))
OWN_GAP = (pl.col("shop") == "a") & (pl.col("date").dt.year() == 2019)
SHARED_GAP = pl.col("date").is_between(date(2019, 3, 1), date(2019, 7, 1))


@pytest.mark.parametrize("absent", [LATE, OWN_GAP, SHARED_GAP], ids=["late", "own gap", "shared gap"])
def test_the_last_season_is_the_same_month_of_the_same_series(absent):
    table = shops().filter(~absent)
    fit = fw.fit(table, **OPTIONS)
    held = fit.held_out.with_columns(date=table["date"][fit.held_out["row"]])
    held = held.with_columns(start=pl.min("date").over("fold"))
    assert fit.error.season == 12
    for row in held.iter_rows(named=True):
        past = table.filter(pl.col("shop") == row["series"], pl.col("date") < row["start"])
        same = past.filter(pl.col("date").dt.month() == row["date"].month)
        if past.height:
            assert row["seasonal_naive"] == pytest.approx((same if same.height else past)["y"][-1])


def test_steps_ahead_count_from_the_end_of_each_series(tmp_path):
    table = shops().filter((pl.col("shop") != "b") | (pl.col("date").dt.year() < 2018))
    fw.fit(table, **OPTIONS).save(tmp_path / "m.fw")
    found = fw.load(tmp_path / "m.fw").predict({"shop": ["a", "b"], "date": [date(2022, 1, 1)] * 2})
    width = found["high"] - found["low"]
    assert found["flags"].to_list() == ["", "date is further ahead than was validated"] and width[1] > 1.5 * width[0]


@pytest.mark.parametrize("every", ["3mo", "1mo", "3d"])
def test_a_dates_slope_and_curve_show_the_trend_without_the_season(every):
    fit = fw.fit(shops(every), "y", model="ols", cv="none")
    daily = fit.coefficients.filter(term="date (days)")["estimate"].item()
    assert fit.slopes.filter(column="date")["step", "slope"].row(0) == pytest.approx((365.25, 365.25 * daily), rel=5e-3)
    curve = fit.effects.filter(term="date (days)")
    assert curve.height > 10
    assert_allclose(np.diff(curve["prediction"]), daily * np.diff(curve["x"]), atol=1e-6)


def test_short_months_are_no_gaps_in_a_time_that_is_written_in_parts():
    when, table = pl.col("date").dt, shops("1d").filter(shop="a")[:400]
    table = table.select(
        "date", y=when.weekday() * 50 + pl.col("y"), year=when.year(), month=when.month(), day=when.day()
    )
    whole, parts = (fw.fit(table, formula="y ~ 1", time=time, cv=2).error for time in ("date", "year,month,day"))
    assert (parts.season, parts.last_season_rmse) == (7, pytest.approx(whole.last_season_rmse))


def test_folds_along_a_year_and_its_months_begin_where_those_of_a_date_do():
    table = shops().with_columns(year=pl.col("date").dt.year(), month=pl.col("date").dt.month())
    whole, parts = (
        fw.fit(table, formula=f"y ~ {time}", time=time.replace("+", ",")) for time in ("date", "year+month")
    )
    assert whole.folds["train_rows"].to_list() == parts.folds["train_rows"].to_list()
    assert parts.folds["train_rows"][0] == 3 * 24

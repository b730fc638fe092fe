import calendar

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import foldwise as fw

pytestmark = pytest.mark.usefixtures("one_blas_thread")

STEP = np.arange(120)
YEAR, MONTH = 2000 + STEP // 12, STEP % 12 + 1
DIGITS = {"months": YEAR * 100 + MONTH, "days": YEAR * 10_000 + MONTH * 100 + 1}
SPELLINGS = {
    "year,month": {"year": YEAR, "month": MONTH},
    "year,month,day": {"year": YEAR, "month": MONTH, "day": np.full(120, 15)},
    "year,Month": {"year": YEAR, "Month": [calendar.month_name[one].upper() for one in MONTH]},
    "quarter": {"quarter": (2000 + STEP // 4) * 100 + STEP % 4 + 1},
    "year,quarter": {"year": 2000 + STEP // 4, "quarter": STEP % 4 + 1},
    "the year, and a bit": {"the year, and a bit": 2000 + STEP / 12},
}


def walk(**columns):
    random = np.random.default_rng(0)
    x = random.normal(size=120)
    return pl.DataFrame({"x": x, "y": 50 + 2 * x + random.normal(size=120).cumsum(), **columns})


def forecast(rows, time, known):
    fit = fw.fit(rows[:known].reverse(), "y", features=["x"], model="ols", time=time, horizon=6)
    return fit, fit.predict(rows[known:])


@pytest.mark.parametrize("known", [96, 99])
@pytest.mark.parametrize("time", SPELLINGS)
def test_a_new_year_is_one_step_ahead_however_the_time_is_written(time, known):
    fit, found = forecast(walk(**SPELLINGS[time]), time, known)
    plain, expected = forecast(walk(step=STEP), "step", known)
    assert_allclose(fit.error.rmse, plain.error.rmse)
    assert_allclose(found["low", "high"], expected["low", "high"])
    late = [table["flags"].str.contains("further ahead").fill_null(False).to_list() for table in (found, expected)]
    assert late[0][:8] == late[1][:8] == [False] * 8
    assert all(late[0][9:])


def test_a_list_of_time_columns_is_saved_and_repeated(tmp_path):
    rows = walk(**SPELLINGS["year,month"])
    fit, found = forecast(rows, ["year", "month"], 96)
    fit.save(tmp_path / "model.fw")
    assert "--time year,month" in fit.command
    assert fw.load(tmp_path / "model.fw").predict(rows[96:]).equals(found)
    assert fw.fit(rows[:96], like=fit).error.rmse == pytest.approx(fit.error.rmse)


@pytest.mark.parametrize(
    ("time", "message"),
    [
        ("month,year", "largest unit first"),
        ("year,x", "nor a whole number from 0 to 99"),
        ("year,date", "a date and then its time of day"),
        ("year,y", "is the target"),
        ("year,mnth", "no column 'mnth'"),
    ],
)
def test_time_columns_that_make_no_calendar_are_refused(time, message):
    rows = walk(**SPELLINGS["year,month"]).with_columns(date=pl.date("year", "month", 1))
    with pytest.raises(fw.FoldwiseError, match=message):
        fw.fit(rows, "y", model="ols", time=time)


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize(("name", "time"), [("t", "t"), ("date", None)])
@pytest.mark.parametrize("spelling", DIGITS)
def test_dates_written_as_digits_give_the_fit_of_dates(spelling, name, time, saved, tmp_path):
    dates = walk(year=YEAR, month=MONTH).select("y", pl.date("year", "month", 1).alias(name))
    digits = source = dates.with_columns(pl.Series(name, DIGITS[spelling]))
    if saved:
        digits.write_csv(source := tmp_path / "rows.csv")
    found, expected = (fw.fit(one, "y", model="ols", time=time, cv=2) for one in (source, dates))
    assert found.error == expected.error
    assert found.predict(dates).equals(expected.predict(source))


def test_digits_stay_numbers_if_one_of_them_is_no_date():
    rows = walk(date=np.append(DIGITS["days"][:-1], 20050231))
    assert {use.name: use.kind for use in fw.fit(rows, "y", model="ols", cv=2).columns}["date"] == "number"


def test_a_year_and_named_months_are_found_to_be_one_series():
    fit = fw.fit(walk(year=YEAR, month=[calendar.month_abbr[one] for one in MONTH]), "y", model="ols")
    assert "forward in 'year' and 'month'" in " ".join([*fit.notes, *(one.message for one in fit.findings)])

"""Units, multipliers, footnotes, times and codes for a missing value."""

import re
import shlex
from datetime import time, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from opened import cells, problem

import foldwise as fw
from foldwise.tables.reading.needs import Needs
from foldwise.tables.reading.options import Reading
from foldwise.tables.reading.sources import open_table
from foldwise.tables.table import check_usable


@pytest.mark.parametrize(
    ("written", "values", "unit", "words"),
    [
        (["29.65K", "1.2M", "850", "3.1B"], [29_650, 1.2e6, 850, 3.1e9], "", "K as thousands"),
        (["$1.5m", "$20k", "$2bn"], [1.5e6, 2e4, 2e9], "$", "m as millions"),
        (["1,5 Mio. €", "2,25 Mio. €"], [1.5e6, 2.25e6], "€", "as millions"),
        (["74 bhp", "103.52 bhp", "90 BHP"], [74, 103.52, 90], "bhp", "in bhp"),
        (["1,200 sq ft", "950 sq. ft.", "80.5 sq ft"], [1200, 950, 80.5], "sq ft", "in sq ft"),
        (["54m²", "71.5 m2", "-0 m²"], [54, 71.5, 0], "m²", "in m²"),
        (["1 year", "2 years", "5 years"], [1, 2, 5], "years", "in years"),
        (["300 K", "273.15 K", "4 K"], [300, 273.15, 4], "K", "in K"),
        (["1.5 m", "2 m", "30 m"], [1.5, 2, 30], "m", "in m"),
        (["$5/hr", "$7.25/hr"], [5, 7.25], "$ /hr", "in $ /hr"),
        (["44.6#", "12.1*", "3", "---", "7 (p)", "8[1]"], [44.6, 12.1, 3, None, 7, 8], "", "4 footnote marks"),
        (["78115 b", "80211", ":", ": c", "79000 ep"], [78115, 80211, None, None, 79000], "", "2 footnote marks"),
        (["23:55:26", "6:05", "0:00"], [23 + 55 / 60 + 26 / 3600, 6 + 5 / 60, 0], "hours", "times of day"),
        (["12:30 AM", "6 pm", "12:00 p.m."], [0.5, 18, 12], "hours", "times of day"),
        (["36:30:00", "-1:15:00"], [36.5, -1.25], "hours", "durations"),
        (["58:12", "1:03:00"], [0.97, 1.05], "hours", "six minutes"),
        (["1h 30m", "45m", "2h", "1 day, 2:00:00", "PT1H15M"], [1.5, 0.75, 2, 26, 1.25], "hours", "durations"),
        (["-1 days +22:30:00", "0 days 06:00:00"], [-1.5, 6], "hours", "durations"),
    ],
)
def test_quantities_read_as_numbers_and_say_how(read, written, values, unit, words):
    frame = pl.DataFrame({"x": written, "y": 1})
    for table in (open_table(frame), read(frame.write_csv())):
        assert cells(table) == pytest.approx(values, abs=1e-14)
        assert (table.columns[0].unit, table.columns[0].time_of_day) == (unit, words == "times of day")
        assert words in table.columns[0].reading


@pytest.mark.parametrize(
    "written",
    [
        ["2WD", "4WD"] * 20,
        ["1 Yes"] * 39 + ["2 No"],
        ["1 poor", "2 fair", "3 good"],
        ["1", "2", "2*"] * 20,
        ["10 mg", "20 mg", "40 mg"] * 10 + ["placebo"],
        [f"{row}{seat}" for row in range(1, 30) for seat in "ABK"],
        [f"{rank}th" for rank in range(4, 21)],
        [f"{k * 2654435761 % 16**6:x}" for k in range(400)],
        [f"{k} {street}" for k in range(9) for street in ("Elm", "Oak", "Ash", "Fir", "Yew", "Bay", "Main St")],
    ],
)
def test_labels_that_start_with_digits_stay_labels(written):
    assert cells(open_table({"x": written})) == written


@pytest.mark.parametrize(
    ("written", "words"),
    [
        (["18.5 kmpl", "21 kmpl", "17.3 km/kg", "20 kmpl"], "'kmpl' with 'km/kg' as in '17.3 km/kg' (row 3)"),
        (["5 mW", "6 mW", "7 MW"], "'mW' with 'MW'"),
        (["90 min", "45 min", "2 h"], "'min' with 'h'"),
        (["5 m", "6 m", "3 km"], "'m' with 'km'"),
        (["5 kg", "6 kg", "7"], "'kg' with no unit"),
    ],
)
def test_mixed_units_are_refused_by_name(written, words):
    assert words in problem(open_table({"x": written}))


def test_typed_times_are_hours_as_features_or_target():
    lags = [timedelta(minutes=90 * k) for k in range(12)]
    clock = [time(k * k % 24, 30) for k in range(12)]
    for table in ({"lag": lags, "at": clock}, pd.DataFrame({"lag": lags, "at": clock})):
        opened = open_table(table)
        assert cells(opened, "lag") == [1.5 * k for k in range(12)]
        assert cells(opened, "at") == [k * k % 24 + 0.5 for k in range(12)]
        assert [column.time_of_day for column in opened.columns] == [False, True]
        assert fw.fit(table, "lag", model="ols").target_mean == 8.25


def test_the_solar_log_keeps_its_times(reference):
    table = open_table(reference / "faults/solar_train.csv")
    assert [c.name for c in table.columns if c.time_of_day] == ["Time", "TimeSunRise", "TimeSunSet"]
    assert cells(table, "Time")[1] == pytest.approx(2 + 15 / 60 + 3 / 3600)


def test_true_and_false_are_numbers_only_where_numbers_are_needed():
    table = open_table({"x": [True, False, None], "y": ["TRUE", "FALSE", "NA"]}, needs=Needs(numbers=["y"]))
    assert (cells(table), cells(table, "y")) == (["true", "false", None], [1, 0, None])
    assert fw.fit({"x": range(8), "y": [False] * 6 + [True] * 2}, "y", model="ols").target_mean == 0.25


@pytest.fixture(scope="module")
def coded():
    random = np.random.default_rng(0)
    x = random.normal(size=400)
    y = 2 * x + random.normal(size=400)
    return pl.DataFrame({"x": np.where(np.arange(400) % 12 == 5, -999, x), "y": np.where(np.arange(400) % 20, y, -999)})


@pytest.mark.parametrize("form", ["frame", "pandas", "csv", "german", "parquet"])
def test_a_code_is_read_as_missing_and_named(coded, tmp_path, form):
    path = tmp_path / "rows"
    if form == "parquet":
        coded.write_parquet(path)
    else:
        coded.write_csv(path, separator=";" if form == "german" else ",", decimal_comma=form == "german")
    fit = fw.fit({"frame": coded, "pandas": coded.to_pandas()}.get(form, path), "y", model="ols")
    blank = coded.select(pl.all().replace(-999, None))
    assert fit.error.rmse == pytest.approx(fw.fit(blank, "y", model="ols").error.rmse, rel=1e-12)
    assert all(f"Read -999 in {name!r} as missing" in " ".join(fit.notes) for name in "xy")
    assert fit.predict(coded).equals(fit.predict(blank))


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([1, 2, 3, 4, 5, 99, 99], [99]),
        ([0, 5000, -999, -999], [-999]),
        ([1, 7, 998, 998, 999], [998, 999]),
        (np.array([-3.5, 20, -999.9, -999.9], np.float32), [np.float32(-999.9)]),
        ([18, 45, 70, 99, 99], []),
        ([9.99, 14.99, 99.99, 99.99], []),
        ([0, 0, 999, 999], []),
        ([-800, 900, -999, -999], []),
        ([1, 2, 3, 9999], []),
        ([0, 10, 1e6, 1e6], []),
    ],
)
def test_only_a_repeated_code_far_from_the_other_values_is_missing(values, codes):
    table = open_table({"x": values})
    assert list(table.columns[0].missing_codes) == codes
    assert cells(table) == [None if value in codes else value for value in values]
    if codes:
        real = table.notes[0].removesuffix(".").split("--not-missing ")[1]
        assert cells(open_table({"x": values}, Reading.of(not_missing=real))) == list(values)


def test_a_code_that_only_a_test_file_has_is_not_scored(coded):
    sound, test = coded.filter(pl.min_horizontal(pl.all()) > -999), coded.filter(pl.col("x") > -999)
    fit = fw.fit(sound, "y", model="ols", test=test)
    assert fit.test.rmse == pytest.approx(fw.fit(sound, "y", model="ols", test=sound).test.rmse)


def test_one_time_among_many_numbers_is_the_damaged_cell():
    assert "1 cell is not one: '6:05'" in problem(open_table({"x": [*(f"{k}.5" for k in range(3000)), "6:05"]}))


def test_a_code_in_one_column_spares_the_same_value_in_another():
    table = open_table({"x": [1, 2, 999, 999], "price": [400, 999, 999, 1200]})
    assert (cells(table), cells(table, "price")) == ([1, 2, None, None], [400, 999, 999, 1200])


def test_one_refusal_names_every_faulty_column_and_its_remedy_works():
    sound = [str(k + 0.5) for k in range(60)]
    odd = {"a": ["n.d.", "<0.1"], "b": ["see note, p. 2", "it's lost"], "c": [f"?{k}" for k in range(5)], "d": ["3 kg"]}
    table = {name: words + sound[len(words) :] for name, words in odd.items()}
    with pytest.raises(fw.FoldwiseError) as refusal:
        fw.fit(table, "a")
    assert all(f"Column {name!r}" in str(refusal.value) for name in odd)
    [missing] = shlex.split(re.search(r"pass --missing (.*')\.", str(refusal.value))[1])
    mended = open_table(table, Reading.of(missing=missing))
    check_usable(mended.columns)
    assert [cells(mended, name).count(None) for name in odd] == [2, 2, 5, 1]


def test_a_column_with_two_faults_has_both_named(read):
    words = problem(read("x;y\n" + "25.461;1\n" * 10 + "oops;1\n"))
    assert "--decimal" in words and "--missing 'oops'" in words


def test_every_absent_column_is_named():
    with pytest.raises(fw.FoldwiseError, match="no columns 'a' and 'c'"):
        open_table({"b": [1]}).find("abc")


@pytest.mark.parametrize("values", [np.linspace(-3, 3, 300), np.arange(300)], ids=["floats", "counts"])
def test_a_code_late_in_a_long_parquet_file_is_found(tmp_path, monkeypatch, values):
    monkeypatch.setattr("foldwise.tables.reading.frames.FIRST_ROWS", 100)
    pl.DataFrame({"x": np.append(values, [-999, -999])}).write_parquet(tmp_path / "t.parquet", row_group_size=50)
    assert cells(open_table(tmp_path / "t.parquet"))[-3:] == [values[-1], None, None]

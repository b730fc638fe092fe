"""Centuries, periods, day numbers and time zones."""

from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from opened import cells, problem

from foldwise.tables.reading.options import Reading
from foldwise.tables.reading.sources import open_table

MONTHS = [datetime(year, month, 1) for year in range(1950, 2001) for month in range(1, 13)]
NEW_YORK = ZoneInfo("America/New_York")


def serial(day):
    return (day - datetime(1899, 12, 30)).days


@pytest.mark.parametrize("spell", [lambda d: f"{d.month}/1/{d:%y}", "{:%b-%y}".format, "{:%Y %b}".format, serial])
@pytest.mark.parametrize("months", [MONTHS, MONTHS[:144]])
def test_months_read_as_their_iso_dates_do(spell, months):
    written, reading = {"date": list(map(spell, months))}, Reading(date_order="mdy")
    table, iso = open_table(written, reading), open_table({"date": months})
    assert cells(table, "date") == months and table.columns[0].first_year == iso.columns[0].first_year
    assert cells(open_table({"date": [spell(months[13])]}, reading, like=iso.columns), "date") == [months[13]]


def test_two_digit_years_are_named_or_refused():
    assert "1949 to 1960" in open_table({"x": ["Jan-49", "Dec-60"]}).columns[0].reading
    assert "in full" in problem(open_table({"x": [f"Jan-{year:02}" for year in range(100)]}))


def test_numbers_are_days_only_by_name_and_size():
    table = open_table({"salary": [45000, 46000], "date": [2020, 2021], "saleDate": [45376.5, 45377]})
    assert [column.kind for column in table.columns] == ["number", "number", "date"]
    assert cells(table, "saleDate")[0] == datetime(2024, 3, 25, 12)
    assert "should hold dates" in problem(open_table({"saleDate": [2024]}, like=table.columns), "saleDate")


@pytest.mark.parametrize("frequency", ["M", "Q", "D"])
def test_periods_are_their_first_days_in_any_format(tmp_path, read, frequency):
    frame = pd.DataFrame({"x": pd.period_range("2019-10", periods=4, freq=frequency), "y": 1})
    frame.to_parquet(path := tmp_path / "periods.parquet")
    for table in (open_table(frame), open_table(path), read(frame.to_csv(index=False))):
        assert cells(table) == frame["x"].dt.to_timestamp().tolist()


def test_weeks_are_their_mondays():
    assert cells(open_table({"x": ["2020-W01", "2020 W53"]})) == [datetime(2019, 12, 30), datetime(2020, 12, 28)]


def test_a_zone_is_remembered_and_times_are_local():
    local = [datetime(2023, 2, 10, 6), datetime(2023, 7, 10, 6)]
    zoned = [moment.replace(tzinfo=NEW_YORK) for moment in local]
    utc = [moment.astimezone(UTC) for moment in zoned]
    for frame in ({"x": zoned}, pd.DataFrame({"x": zoned})):
        training = open_table(frame)
        assert (cells(training), training.columns[0].time_zone) == (local, "America/New_York")
    for later in (local, zoned, utc, *(list(map(str, moments)) for moments in (local, zoned, utc))):
        assert cells(open_table({"x": later}, like=training.columns)) == local


def test_offsets_are_remembered_where_no_zone_is_named():
    def later(trained, cell):
        return open_table({"x": [cell]}, like=open_table({"x": trained}).columns)

    winter, summer = "2023-02-10 06:00-05:00", "2023-07-10 06:00-04:00"
    assert cells(later([winter], "2023-02-11 11:00Z")) == [datetime(2023, 2, 11, 6)]
    assert cells(later([winter], summer)) == [datetime(2023, 7, 10, 6)]
    assert "Give the local times" in problem(later([winter, summer], "2023-02-11 11:00Z"))
    assert cells(open_table({"x": [winter, "2023-02-10 20:00+09:00"]})) == [datetime(2023, 2, 10, 11)] * 2


def test_a_zone_of_half_an_hour_is_read_from_any_table(tmp_path, capfd):
    moment = datetime(2024, 1, 2, 6, tzinfo=timezone(timedelta(hours=5, minutes=30)))
    frame = pd.DataFrame({"x": [moment, None], "day": date(2024, 1, 2)})
    frame.to_parquet(path := tmp_path / "rows.parquet")
    for data in (frame, path, pa.table(frame), {"x": [moment, None]}):
        assert cells(open_table(data)) == [datetime(2024, 1, 2, 6), None]
    assert capfd.readouterr().err == ""
    with pytest.raises(pl.exceptions.ComputeError):  # polars is left as strict as it was
        pl.DataFrame(pa.table(frame))

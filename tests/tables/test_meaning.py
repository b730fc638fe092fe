"""A model remembers what its columns meant, so that the same rows predict the same from any format."""

from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from opened import cells, problem

import foldwise as fw
from foldwise.tables.reading.sources import open_table
from foldwise.tables.table import Column

pytestmark = pytest.mark.usefixtures("one_blas_thread")

FORMS = ("csv", "german csv", "xlsx", "parquet", "polars", "pandas")
STYLES = {"rate": "0.0%", "power": '0.0" bhp"', "when": "yyyy-mm-dd hh:mm", "at": "h:mm", "lag": "[h]:mm"}


def rows(seed, count):
    random = np.random.default_rng(seed)
    start = datetime(2023, 1, 1, tzinfo=ZoneInfo("America/New_York"))
    columns = {
        "rate": random.integers(20, 600, count) / 1000,
        "power": random.integers(500, 2000, count) / 10,
        "flag": random.permutation(count) % 2 == 0,
        "when": [start + timedelta(days=int(d), hours=int(h)) for d, h in random.integers(4, [300, 8], (count, 2))],
        "at": [time(*map(int, pair)) for pair in random.integers(0, [24, 60], (count, 2))],
        "lag": [timedelta(minutes=int(minutes)) for minutes in random.integers(1, 3000, count)],
        "zip": [f"{code:05}" for code in random.choice([501, 2134, 90210], count)],
        "y": random.normal(size=count),
    }
    return pl.DataFrame(columns)


def saved(frame, form, path):
    """The rows as each format's users would have them."""
    if form in ("polars", "pandas"):
        return frame if form == "polars" else frame.to_pandas()
    if form == "parquet":
        frame.with_columns(pl.col("flag").cast(pl.Int8)).write_parquet(path)
    elif form == "xlsx":
        frame = frame.with_columns(pl.col("when").dt.replace_time_zone(None), pl.col("zip").cast(pl.Int64))
        with xlsxwriter.Workbook(path) as book:
            sheet = book.add_worksheet()
            for j, column in enumerate(frame):
                sheet.write(0, j, column.name)
                sheet.write_column(1, j, column, book.add_format({"num_format": STYLES.get(column.name, "General")}))
    else:
        mark = "," if form == "german csv" else "."
        text = frame.with_columns(
            rate=pl.Series([f"{100 * rate:.1f}%".replace(".", mark) for rate in frame["rate"]]),
            power=pl.Series([f"{power} bhp".replace(".", mark) for power in frame["power"]]),
            flag=pl.Series([["False", "True", "FALSCH", "WAHR"][flag + 2 * (mark == ",")] for flag in frame["flag"]]),
            at=pl.col("at").dt.strftime("%H:%M"),
            lag=pl.Series(map(str, frame["lag"])),
        )
        text.write_csv(path, separator=";" if mark == "," else ",", decimal_comma=mark == ",")
    return path


@pytest.mark.parametrize(("seed", "trained_on"), list(enumerate(FORMS)))
def test_the_same_rows_predict_the_same_from_any_format(tmp_path, seed, trained_on):
    folder, training, new = tmp_path, rows(seed, 80), rows(seed + 1, 3 + 3 * seed)
    options = {"model": "ols", "categorical": "zip", "cv": 2}
    expected = fw.fit(training, "y", **options).predict(new)["prediction"].to_numpy()
    fw.fit(saved(training, trained_on, folder / "training"), "y", **options).save(folder / "model")
    model = fw.load(folder / "model")
    for form in FORMS:
        found = model.predict(saved(new, form, folder / form))["prediction"].to_numpy()
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9, err_msg=form)


def later(trained, new):
    return open_table({"x": new}, like=open_table({"x": trained}).columns)


@pytest.mark.parametrize(
    ("trained", "new", "values"),
    [
        (["5%", "12.5%", "30%"], [0.125, 0.07], [12.5, 7]),
        (["5%", "12.5%", "30%"], [12.5, 0.5], [12.5, 0.5]),
        ([0.05, 0.3], ["12.5%"], [0.125]),
        ([5, 30], ["12.5%"], [12.5]),
        (["$5", "$7"], ["6", "$8"], [6, 8]),
        (["74 bhp", "90 bhp", "99 bhp"], ["80", "1.2K bhp"], [80, 1200]),
        (["90 min", "45 min", "5 min"], [timedelta(hours=2)], [120]),
        (["58:12", "1:03:00"], ["12:00"], [0.2]),
        ([0, 1], ["TRUE", "false"], [1, 0]),
        ([10, 2000], ["1.2K", "5 b", "7#"], [1200, 5, 7]),
    ],
)
def test_later_numbers_are_put_in_the_training_unit(trained, new, values):
    assert cells(later(trained, new)) == values


def test_a_conversion_is_noted():
    assert "0.125 as 12.5%" in later(["5%", "30%"], [0.125]).notes[0]


@pytest.mark.parametrize(
    ("trained", "new", "words"),
    [
        (["74 bhp", "90 bhp", "99 bhp"], ["55 kW"], "had 'bhp' in training, but has 'kW'"),
        (["$5", "$7"], ["€6"], "had '$' in training, but has '€'"),
        ([5, 7], ["600 kg"], "had no unit in training, but has 'kg'"),
        (["0.1%", "12.5%", "30%"], [0.2], "with a percent sign"),
        (["0.1%", "0.3%", "0.5%", "900%"], [0.2, 0.3, 0.4], "with a percent sign"),
        ([0.1, 0.9], ["0.5%"], "percentages or fractions"),
    ],
)
def test_another_unit_or_a_doubtful_one_is_refused(trained, new, words):
    assert words in problem(later(trained, new))


def from_release_0_1(kind, **spelling):
    """A column of a model that release 0.1.0 saved."""
    return [Column("x", kind, "", spelling, unit=None, time_zone="UTC", first_year=1970, merge_numbers=True)]


@pytest.mark.parametrize(
    ("kind", "spelling", "new", "values"),
    [
        ("number", {}, ["12.5%", "7 %"], [12.5, 7]),
        ("number", {}, ["€5", "6"], [5, 6]),
        ("number", {}, [0.125, -999, -999, 0.5], [0.125, -999, -999, 0.5]),
        ("number", {"thousands": "."}, ["1.500"], [1500]),
        (
            "category",
            {},
            ["3.10", "0100", "1.0", "2,5", "NA", "Na", "", "a"],
            ["3.1", "100", "1", "2.5", *[None] * 3, "a"],
        ),
        ("category", {"digits": "3"}, [7.0, 1234.0], ["007", "1234"]),
        ("category", {}, [True, False], ["true", "false"]),
        (
            "date",
            {},
            ["2023-02-10 06:00-05:00", "2023-02-10 06:00"],
            [datetime(2023, 2, 10, 11), datetime(2023, 2, 10, 6)],
        ),
        ("date", {}, [datetime(2023, 2, 10, 6, tzinfo=ZoneInfo("America/New_York"))], [datetime(2023, 2, 10, 11)]),
        ("date", {"date_order": "mdy"}, ["1/2/69", "1/2/70"], [datetime(2069, 1, 2), datetime(1970, 1, 2)]),
    ],
)
def test_a_model_of_release_0_1_reads_new_rows_as_that_release_does(kind, spelling, new, values):
    assert cells(open_table({"x": new}, like=from_release_0_1(kind, **spelling))) == values


def test_a_model_of_release_0_1_takes_a_sheets_percentages_as_stored(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["x", 0.125], book.add_format({"num_format": "0.0%"}))
    assert cells(open_table(path, like=from_release_0_1("number"))) == [0.125]

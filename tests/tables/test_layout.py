"""Where the table is in a text file, and which lines are not data."""

import gzip

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opened import cells, whole
from polars.testing import assert_frame_equal

from foldwise.errors import FoldwiseError
from foldwise.tables.reading.sources import open_table


@pytest.mark.parametrize("last", ["Average,9", "Average,9\nTotal,11", "Total,3", "SD,9", "e,0", ",2", ",90"])
def test_a_last_row_that_only_resembles_a_summary_is_data(read, last):
    assert read("kind,x\na,1\nb,-1\nc,3\nd,-1\n" + last).rows == 5


def test_an_average_row_must_agree_in_every_column(read):
    assert read("grade,built,x\nGood,2000,1\nPoor,2002,2\nGood,2004,3\nAverage,2002,999").rows == 4


@pytest.mark.parametrize("parsed_again", [False, True])
def test_unlabelled_sums_under_many_parts_are_left_out(read, monkeypatch, parsed_again):
    monkeypatch.setattr("foldwise.tables.reading.delimited.RANGE_BYTES", 300)
    if parsed_again:
        monkeypatch.setattr("foldwise.tables.reading.store.Store.get", lambda *_: None)
    frame = pl.DataFrame({"x": np.arange(200.0), "y": np.arange(200.0) % 7})
    table = read(pl.concat([frame, frame.sum()]).write_csv())
    assert len(table.parts) > 3
    assert_frame_equal(whole(table), frame)


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("1,2.5\n3,4.5\n", ["column_1", "column_2"], 2),
        (" a ,a,,a_2\n1,2,3,4\n", ["a", "a_3", "column_3", "a_2"], 1),
        ("land,2019,2020\nPeru,1.5,2.5\nChad,3.5,1\n", ["land", "2019", "2020"], 2),
        ("t,v\n(s),(m/s)\n1,2\n3,4\n", ["t", "v"], 2),
        (",Size,\nname,w,h\na,1,2\nb,3,4\n", ["name", "w", "h"], 2),
        ('"u" "v"\n"1" 0.5 7\n"2" 0.6 8\n', ["column_1", "u", "v"], 2),
        ('part,y\n5" pipe,1\nbolt,2\n6" pipe,3\n', ["part", "y"], 3),
        ("a,b\nx,y\n", ["a", "b"], 1),
        ("from, a;to, b\nNew York;Los Angeles\n", ["from, a", "to, b"], 1),
        ("a,b,c\n1,,\n2,,x\n", ["a", "c"], 2),
    ],
)
def test_header_and_rows_are_found(read, text, names, rows):
    frame = whole(read(text))
    assert (frame.columns, frame.height) == (names, rows)


STATION = """Hilltop (north mast)
Location 451200E 206300N, Lat 51.753 Lon -1.259, 63m amsl
A star after a value marks an estimate.
Dashes mark a month with missing days.
Sun from the new sensor is marked with a #, and all the other figures are from the old glass one on top of the roof.
   yyyy  mm   tmax    tmin      af    rain     sun
              degC    degC    days      mm   hours
"""


def test_a_weather_stations_file_has_its_seven_columns(read):
    lines = [f"   {1990 + k // 12}  {k % 12 + 1:2}   {k % 17}.5    {k % 7}.1      {k % 4}   {k}.2" for k in range(60)]
    ends = ["     ---"] * 20 + [f"    {k}.6" for k in range(30)] + ["    44.6#"] * 8 + ["    50.1*  Provisional"] * 2
    table = read(STATION + "".join(line + end + "\n" for line, end in zip(lines, ends, strict=True)) + "Site closed\n")
    assert whole(table).columns == ["yyyy", "mm", "tmax", "tmin", "af", "rain", "sun"]
    assert table.rows == 60 and cells(table, "sun")[-3:] == [44.6, 50.1, 50.1]
    assert all(words in " ".join(table.notes) for words in ("Hilltop", "degC", "end of lines 66 and 67", "Site closed"))


@pytest.mark.parametrize("cell", ['say "hi" , ok', 'a" ,\n" ,b', "x" * 200_000, "x, y " * 40_000 + "z"], ids=range(4))
@pytest.mark.parametrize("note", ["", "# a note\n"])
def test_quoted_and_long_cells_are_read_as_rfc_4180_says(read, cell, note):
    text = pl.DataFrame({"x": ["a", cell, "b"], "y": [1, 2, 3]}).write_csv()
    assert cells(read(text + note)) == ["a", cell, "b"]


def test_options_override_the_header_and_separator(read):
    assert whole(read("1:2\n3:4\n", header=True, separator=":")).to_dicts() == [{"1": 3, "2": 4}]
    assert cells(read("a,b\nc,d\n", header=False), "column_1") == ["a", "c"]
    assert cells(read("x,y\nж,1\n".encode("koi8-r"), encoding="koi8-r")) == ["ж"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "Line 3"),
        ("a,b,c\n1,2,3\n4,5,6,7\n6,7,8\n", "Line 3"),
        ("a,b,c\nx,2,3\ny;5;6\nz,7,8\nw,1,1\n", "Line 3"),
        ("a,b\n1,2,3\n4,5,6\n", r"The header of .* \(line 1\) has 2 names, but its rows have 3 cells"),
        ("a\tb\n1.5\t2\t3\n4\t5\t6\n", "The header"),
        ("a,b,c\n1,2\n4,5\n", "The header"),
        ('a,b\n1,x\n2,"y\n3,z\n', "line 3"),
        (b"\x89PNG\r\n\x1a\n" + bytes(200), "not text"),
        (gzip.compress(b"a,b\n" * 100)[:-12], "Cannot read"),
        ("a,b\n" + "1,2\n" * 30 + '3,"', "line 32"),
        (b"PAR1\x15 damaged", "Cannot read"),
    ],
)
def test_broken_file_is_refused_with_its_cause(read, text, words):
    with pytest.raises(FoldwiseError, match=words):
        read(text)


SCRAPS = [
    "1",
    "2.5",
    "1,234",
    "NA",
    "a",
    "é",
    '"',
    "\n",
    "\r",
    " ",
    ",",
    ";",
    "\t",
    "$",
    "1/2/24",
    "*",
    "\0",
    "",
]
scraps = st.lists(st.sampled_from(SCRAPS), max_size=2).map("".join)
grids = st.integers(1, 4).flatmap(lambda n: st.lists(st.lists(scraps, min_size=n, max_size=n), max_size=8))
texts = grids.map(lambda rows: "\n".join(map(",".join, rows)).encode())


@settings(max_examples=250)
@given(texts | st.binary(max_size=60).map(b"a".__add__), st.booleans())
def test_any_bytes_give_a_table_or_a_refusal(tmp_path_factory, data, later):
    (path := tmp_path_factory.getbasetemp() / "any.csv").write_bytes(data)
    try:
        table = open_table(path, like=open_table({"a": [1]}).columns * later)
    except FoldwiseError as error:
        assert error.__cause__ is None  # a refusal of ours, and not a fault that was caught on its way out
        return
    frame = whole(table)
    dtypes = {"number": pl.Float64, "category": pl.String, "date": pl.Datetime("us")}
    assert frame.height == table.rows >= 1 - later
    assert frame.dtypes == [dtypes[column.kind] for column in table.columns if not column.problem]

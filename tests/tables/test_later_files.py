"""Files for prediction and testing, which are read as the training file was."""

from datetime import datetime

import polars as pl
import pytest
from opened import cells, problem, whole

import foldwise as fw
from foldwise.errors import FoldwiseError
from foldwise.tables.reading.sources import open_table
from foldwise.tables.table import verbatim_name


def test_later_file_takes_the_training_names_kinds_and_spelling(read):
    training = read(
        "Mass;Day;Zip;Code;Note\n1.234,5;25/03/2024;007;1;a\n2.000;26/03/2024;120;2.5;b\n",
        categorical=("zip", "code"),
    )
    new = read(" mass ,DAY,zip,code,note\n3.750,01/02/2024,7,1.0,\n", like=training.columns)
    assert whole(new).to_dicts() == [
        {"Mass": 3750, "Day": datetime(2024, 2, 1), "Zip": "007", "Code": "1", "Note": None}
    ]
    assert cells(read("mass,other\n3.75,1\n", like=training.columns), "Mass") == [3.75]
    assert cells(open_table({"Code": [1.0, 2.5]}, like=training.columns), "Code") == ["1", "2.5"]
    assert "'heavy' (line 2)" in problem(read("mass,other\nheavy,1\n", like=training.columns), "Mass")


def test_later_file_gives_a_row_for_each_record(read):
    like = open_table({"x": [1.0], "y": [2.0]}).columns
    assert cells(read("x,y\n1,2\n,\n\nNA,NA\n3,4\n\n", like=like)) == [1, None, None, 3]
    assert cells(read("x\n\n1\n\n3\n", like=like)) == [None, 1, None, 3]


def test_later_file_of_one_column_is_not_split(read):
    like = open_table({"body mass": [1.0]}).columns
    assert cells(read("Body mass\n1,5\n1 234,5\n", like=like), "body mass") == [1.5, 1234.5]


def test_verbatim_cells_stay_as_written(read):
    like = open_table({"x": [1.0]}).columns
    [part] = read("ID,x\n007,1.50\nNA,2\n", like=like, verbatim=["id", "x"]).parts
    names = [verbatim_name("ID"), "x", verbatim_name("x")]
    assert part.load(names).rows() == [("007", 1.5, "1.50"), ("NA", 2, "2")]
    [part] = open_table({"id": [2**60 + 1]}, verbatim=["id"]).parts
    assert part.load([verbatim_name("id")]).item() == 2**60 + 1
    with pytest.raises(FoldwiseError, match="no column 'key'"):
        open_table({"id": [1]}, verbatim=["key"])


@pytest.mark.parametrize(
    ("text", "brands"),
    [
        ("brand,x,y\nShell,1,2\nBP,1,2\nTotal,2,4\n", ["Shell", "BP", "Total"]),
        ("brand,x,y\nShell,1,2\nEsso,3,4\n,,\nBP,,\n", ["Shell", "Esso", None, "BP"]),
        ("brand,x,y\nShell,1,2\n,,\n,,\n", ["Shell", None, None]),
        ("brand,x,y\n(none),,\nBP,1,2\n", ["(none)", "BP"]),
        ("brand,x,y\n" + "BP,1,1\n" * 9 + ",9,9\n", ["BP"] * 9 + [None]),
        ("brand,x,y\nBP,1,1\n\nSource: a survey\n", ["BP"]),
        ("brand\nBP\n\n", ["BP", None]),
        ("brand,x,y\n", []),
    ],
)
def test_no_record_of_a_later_file_is_left_out(read, text, brands):
    assert cells(read(text, like=open_table({"brand": ["BP"]}).columns), "brand") == brands


def test_a_short_line_of_a_later_file_is_not_taken_for_a_note(read):
    with pytest.raises(FoldwiseError, match="Line 4"):
        read("brand,x,y\nShell,1,2\nEsso,3,4\nBP\n", like=open_table({"brand": ["BP"]}).columns)


def test_a_file_to_score_still_loses_its_totals(tmp_path):
    (path := tmp_path / "test.csv").write_text("brand,x\nShell,1\nBP,2\nTotal,3\n")
    assert open_table(path, like=open_table({"x": [1]}).columns, every_record=False).rows == 2


@pytest.mark.parametrize("empty", [{"x": [], "brand": []}, pl.DataFrame(schema={"x": pl.Int64, "brand": pl.String})])
def test_predicting_no_rows_gives_no_rows(empty):
    fit = fw.fit({"x": range(8), "brand": ["BP", "Esso"] * 4, "y": [1, 3, 2, 5, 4, 7, 7, 9]}, "y", model="ols")
    assert fit.predict(empty, keep="brand").shape == (0, 5)


def test_minutes_are_refused_where_training_read_hours():
    like = open_table({"x": ["48:21", "30:05"]}).columns
    assert "read as hours and minutes" in problem(open_table({"x": ["48:21", "1:02:16"]}, like=like), "x")
    assert cells(open_table({"x": ["48:30", "1:15"]}, like=like)) == [48.5, 1.25]

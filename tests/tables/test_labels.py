"""Labels stay as they were written, and later files are matched to them."""

from datetime import timedelta

import pandas as pd
import polars as pl
import pytest
from opened import cells

from foldwise.tables.reading.options import Reading
from foldwise.tables.reading.sources import open_table

LITERAL = Reading(categorical=("x",))


@pytest.mark.parametrize(
    "labels", [["3.1", "3.10", "3.2"], ["0100", "100", "7"], ["1", "1.0", "01"], ["AA", "Aa", "aa"], ["2,5", "2.5"]]
)
def test_different_labels_stay_apart_in_training_and_later(read, labels):
    for written, options in [(labels, {"categorical": "x"}), ([*labels, *"abcd"], {})]:
        text = pl.DataFrame({"x": written, "y": 1}).write_csv()
        training = read(text, **options)
        assert cells(training) == cells(read(text, like=training.columns)) == written
        assert training.columns[0].literal == bool(options)


def test_a_categorical_type_is_literal():
    for frame in (
        pl.DataFrame({"x": ["NA", "EU"]}, {"x": pl.Categorical}),
        pd.DataFrame({"x": ["NA", "EU"]}, dtype="category"),
    ):
        table = open_table(frame)
        assert table.columns[0].literal and cells(table) == ["NA", "EU"]


def test_na_beside_empty_cells_is_a_label_there_and_in_later_files(read):
    training = read("x,y\nNA,1\n,2\nEU,3\nN/A,4\n")
    assert cells(training) == ["NA", None, "EU", None] and "'NA' kept" in training.columns[0].reading
    assert cells(read("x,y\nNA,1\n", like=training.columns)) == ["NA"]


def test_na_alone_is_missing_unless_an_option_says_otherwise(read):
    text = "x,y\nNA,1\nEU,3\n"
    assert cells(read(text)) == [None, "EU"] and "--not-missing NA" in read(text).columns[0].reading
    assert cells(read(text, not_missing="NA")) == cells(read(text, categorical="x")) == ["NA", "EU"]
    assert cells(read("x,y\nNA,1\n4,3\n", categorical="x")) == [None, "4"]


@pytest.mark.parametrize("labels", [["Na", "K", "Cl"], ["Nan", "Nat", "Bob"], ["*", "**", "***", "unrated"]])
def test_words_that_resemble_markers_are_labels(labels):
    assert cells(open_table({"x": labels})) == labels


@pytest.mark.parametrize(
    ("trained", "later", "matched"),
    [
        (["007", "120"], [7, 120], ["007", "120"]),
        (["1", "2"], ["1.0", "2,00", "02"], ["1", "2", "02"]),
        (["1.0", "2.25"], [1, 2.25], ["1.0", "2.25"]),
        (["1.50", "2.00"], ["1,5", "2"], ["1.50", "2.00"]),
        (["3.1", "3.2"], ["3.10"], ["3.10"]),
        ([timedelta(1)], [timedelta(hours=24)], ["P1D"]),
        ([501, 2134], ["00501", "2134.0"], ["501", "2134"]),
        (["True", "False"], [1, 0, 2], ["True", "False", "2"]),
        ([True, False], ["WAHR", "FALSE", "1.0"], ["true", "false", "true"]),
        ([1, 0], [True, False], ["1", "0"]),
        (["T", "F"], [True, False], ["T", "F"]),
        ([True, False], ["F", "t"], ["false", "true"]),
        (["M", "F"], ["F", "false"], ["F", "false"]),
    ],
)
def test_later_labels_get_back_what_another_format_lost(trained, later, matched):
    assert cells(open_table({"x": later}, like=open_table({"x": trained}, LITERAL).columns)) == matched


def test_spellings_of_true_and_false_are_two_labels_unless_they_are_to_be_kept():
    mixed = {"x": ["0", "1", "T", "F", "TRUE", "FALSE", "true"]}
    assert cells(open_table(mixed)) == ["FALSE", "TRUE", "TRUE", "FALSE", "TRUE", "FALSE", "TRUE"]
    assert cells(open_table(mixed, LITERAL)) == mixed["x"]
    assert cells(open_table({"x": [*mixed["x"], "maybe"]})) == [*mixed["x"], "maybe"]
    assert cells(open_table({"x": ["T", "F"]}, like=open_table({"x": [0, 1]}).columns)) == [1, 0]


def test_whole_numbers_are_one_label_with_or_without_a_point_zero(read):
    training = read("x,y\n1,0\n2,0\n1.0,0\n12.0,0\n", categorical="x")
    assert cells(training) == ["1", "2", "1", "12"]
    assert cells(read("x,y\n2.0,0\n12,0\n", like=training.columns)) == ["2", "12"]
    assert cells(read("x,y\n250,0\n250.0,0\n250.1,0\n", categorical="x")) == ["250", "250.0", "250.1"]


@pytest.mark.parametrize(("points", "commas"), [("6.096", "6,508"), ("6.1", "6,508"), ("6.096", "6,5")])
def test_files_that_may_differ_in_their_decimal_mark_are_refused(points, commas, tmp_path):
    (tmp_path / "a.csv").write_text(f"x,y\n{points},1\n{points},2\n")
    (tmp_path / "b.csv").write_text(f"x;y\n{commas};3\n{commas};4\n")
    for names in ("ab", "ba"):
        assert "both points and commas" in open_table([tmp_path / f"{one}.csv" for one in names]).columns[0].problem

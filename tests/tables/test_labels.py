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

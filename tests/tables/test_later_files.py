"""Files for prediction and testing, which are read as the training file was."""

from datetime import datetime

import pytest
from opened import cells, problem, whole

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

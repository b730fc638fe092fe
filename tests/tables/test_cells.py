"""What numbers, dates and damaged cells read as."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest
from opened import cells, problem

from foldwise.tables.reading.sources import open_table


def test_an_accountants_dash_is_zero_and_a_bare_one_is_reported_as_missing(read):
    table = read('x,y\n" $1,200.50 ",1\n $-   , - \n $   7.00 ,3\n')
    assert cells(table) == [1200.5, 0, 7]
    assert cells(table, "y") == [1, None, 3] and "1 cell like '-'" in table.columns[1].reading


@pytest.mark.parametrize(
    ("written", "values"),
    [
        (["$1,234.50 ", "-$3", "($2.00)", "$4-"], [1234.5, -3, -2, -4]),
        (["1.234,5 €", "\u22120,5 €", "12 €"], [1234.5, -0.5, 12]),
        (["12.5%", "0", "7 %"], [12.5, 0, 7]),
        (["1'234.5", "12,34,567", "\uff11\uff12"], [1234.5, 1234567, 12]),
        (["3504.", "-.30", "1E+03", "+2"], [3504, -0.3, 1000, 2]),
        (["1", "NaN", "-", "None", "#DIV/0!", " ", "-inf"], [1, None, None, None, None, None, -np.inf]),
        (["25.461", "28.972"], [25.461, 28.972]),
        (["None", " - ", "NA", "a "], ["None", "-", None, "a"]),
    ],
)
def test_cells_read_alike_in_a_frame_and_its_csv(read, written, values):
    frame = pl.DataFrame({"x": written, "y": 1})
    assert cells(open_table(frame)) == cells(read(frame.write_csv())) == values


@pytest.mark.parametrize(
    "written",
    [
        *("2024-03-25 14:30", "2024/3/25 14:30:00.000", "25/03/2024 2:30 PM", "3/25/24 14:30"),
        *("25.03.2024 14:30", "25-Mar-24 14:30", "Monday, March 25th, 2024 2:30pm"),
        *("2024-03-25T14:30:00Z", "2024-03-25T14:30:00+05:30", "2024-03-25 14:30:00-0500"),
    ],
)
def test_dates_read_in_the_usual_spellings(written):
    assert cells(open_table({"x": [written, "NA"]})) == [datetime(2024, 3, 25, 14, 30), None]


def test_a_month_and_year_is_a_date_but_a_season_is_a_label():
    table = open_table({"month": ["03/2024", "11/2024"], "season": ["2008/09", "2009/10"]})
    assert [column.kind for column in table.columns] == ["date", "category"]
    assert cells(table, "month")[1] == datetime(2024, 11, 1)


def test_ambiguous_cells_are_named_until_an_option_settles_them(read):
    text = "x;d\n25.461;01/02/2024\n950;03/02/2024\n"
    assert "'25.461' (line 2)" in problem(read(text))
    assert "--date-order" in problem(read(text), "d")
    settled = read(text, decimal=",", date_order="mdy")
    assert cells(settled) == [25461, 950]
    assert cells(settled, "d") == [datetime(2024, 1, 2), datetime(2024, 3, 2)]
    assert cells(read(text, decimal=".")) == [25.461, 950]


def test_damaged_cell_is_named_until_an_option_settles_it(read):
    text = 'x,y\n1,"a\nb"\n\n2,b\nabout 3,c\n4,d\n-999,e\n'
    assert "'about 3' (line 6)" in problem(read(text))
    assert cells(read(text, missing=("About 3", "-999"))) == [1, 2, None, 4, None]
    assert cells(read(text, categorical=("X",))) == ["1", "2", "about 3", "4", "-999"]


@pytest.mark.parametrize(
    ("written", "words"),
    [
        (["$5", "€6"], "mixes"),
        (["5%", "0.05"], "mixes"),
        (["1", "2", "10²"], "'10²' (row 3)"),
        (["1.5", "2.5", "3.5", "4,5", "5,5", "6,5", "7,5"], "'1.5' (row 1)"),
        ([f"{i} {'lb' if i % 3 else 'kg'}" for i in range(30)], "have 'lb' with 'kg' as in '0 kg' (row 1)"),
        ([*map(str, range(30)), *["n.d."] * 40], "--missing 'n.d.'"),
        (["2024-02-28", "2024-02-29", "2024-02-30"], "'2024-02-30' (row 3)"),
        ([[1], [2]], "list"),
    ],
)
def test_doubtful_column_has_a_problem_and_spares_the_others(written, words):
    table = open_table({"x": written, "y": range(len(written))})
    assert words in problem(table)
    assert cells(table, "y") == list(range(len(written)))

"""What a workbook shows is what is read."""

import zipfile
from datetime import time, timedelta

import pytest
import xlsxwriter
from opened import cells

from foldwise.errors import FoldwiseError
from foldwise.tables.reading.options import Reading
from foldwise.tables.reading.sources import open_table


@pytest.fixture
def path(tmp_path):
    return tmp_path / "book.xlsx"


def test_a_hidden_sheet_is_read_only_by_name(path):
    with xlsxwriter.Workbook(path) as book:
        hidden, shown = book.add_worksheet("Old"), book.add_worksheet("New")
        for column in range(2):
            hidden.write_column(0, column, ["xy"[column], *range(30)])
        shown.write_column(0, 0, ["x", 7])
        shown.activate()
        hidden.hide()
    table = open_table(path)
    assert cells(table) == [7] and "'Old' (hidden)" in table.notes[0]
    assert open_table(path, Reading(sheet="old")).rows == 30


def test_labels_merged_down_a_column_fill_their_rows(path):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row("C3", ["x", "y"])
        sheet.write_column("D4", range(6))
        sheet.merge_range("C4:C6", "north")
        sheet.merge_range("C8:C9", "south")
    table = open_table(path)
    assert cells(table) == ["north"] * 3 + [None] + ["south"] * 2 and "2 merged cells" in table.notes[0]


def test_a_far_cell_with_only_a_format_does_not_matter(path):
    with xlsxwriter.Workbook(path) as book:
        (sheet := book.add_worksheet()).write_column(0, 0, ["x", 1, 2])
        sheet.write_blank("XFD1048576", None, book.add_format({"bold": True}))
    assert cells(open_table(path)) == [1, 2]


def test_a_failed_checksum_is_refused(path, tmp_path):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet().write_column(0, 0, ["x", 12345, 2])
    with zipfile.ZipFile(path) as packed, zipfile.ZipFile(stored := tmp_path / "stored.xlsx", "w") as out:
        for name in packed.namelist():
            out.writestr(name, packed.read(name))
    assert cells(open_table(stored)) == [12345, 2]
    stored.write_bytes(stored.read_bytes().replace(b">12345<", b">92345<"))
    with pytest.raises(FoldwiseError, match="checksum"):
        open_table(stored)


@pytest.mark.parametrize(
    ("values", "style", "read"),
    [
        ([0.125, 0.07, "NA", 0.12345], "0.0%", [12.5, 7, None, 12.345]),
        ([0.125, 1], 9, [12.5, 100]),
        ([12.5, 7], '0.0"%"', [12.5, 7]),
        ([time(6, 30), time(0)], "h:mm", [6.5, 0]),
        ([time(6, 30), "NA"], "h:mm", [6.5, None]),
        ([timedelta(hours=30), timedelta(hours=2)], "[h]:mm", [30, 2]),
        ([timedelta(hours=30), "NA", timedelta(hours=2)], "[h]:mm", [30, None, 2]),
    ],
)
def test_formatted_cells_read_as_they_are_shown(path, values, style, read):
    with xlsxwriter.Workbook(path) as book:
        (sheet := book.add_worksheet()).write_row("B1", ["y", "x"])
        sheet.write_column("B2", range(len(values)))
        sheet.write_column("C2", values, book.add_format({"num_format": style}))
    assert cells(open_table(path)) == read

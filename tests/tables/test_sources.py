"""Each format, and each library's frames, give the same table."""

import gzip
import io
import subprocess
import sys
import zipfile
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from opened import cells, problem, whole
from polars.testing import assert_frame_equal

import foldwise as fw
from foldwise.errors import FoldwiseError
from foldwise.tables.reading import workbook
from foldwise.tables.reading.options import Reading
from foldwise.tables.reading.sources import open_table


def grouped(frame, mark, **options):
    mass = [None if m is None else f"{m:,.0f}".replace(",", mark) for m in frame["body_mass_g"]]
    return frame.with_columns(body_mass_g=pl.Series(mass)).write_csv(**options)


def saved(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


GERMAN = {"separator": ";", "decimal_comma": True}
SAVED = {
    "bom and crlf": lambda f: f.write_csv(include_bom=True, line_terminator="\r\n"),
    "old mac line ends": lambda f: f.write_csv(line_terminator="\r"),
    "unicode text": lambda f: f.write_csv(separator="\t").encode("utf-16"),
    "windows german": lambda f: f.write_csv(**GERMAN).encode("cp1252"),
    "thousands points": lambda f: grouped(f, ".", **GERMAN),
    "thousands spaces": lambda f: grouped(f, "\u202f", **GERMAN),
    "thousands commas": lambda f: grouped(f, ","),
    "thousands commas and tabs": lambda f: grouped(f, ",", separator="\t"),
    "quoted decimal commas": lambda f: f.write_csv(decimal_comma=True),
    "all quoted": lambda f: f.write_csv(quote_style="always", null_value="#N/A"),
    "padded": lambda f: f.write_csv(quote_style="non_numeric").replace(",", " , "),
    "whitespace": lambda f: f.write_csv(separator=" ", null_value="?").replace(" 2", " \t 2"),
    "title and totals": lambda f: "Penguins,,,,,,,\n,,,,,,,\n" + f.write_csv() + "Total,,1,2,3,4,,5\n,,,,,,,\n",
    "totals and averages": lambda f: f.write_csv() + ",,,,,,,\nTotal,,1,2,3,4,,5\nAverage:,,1,2,3,4,,5\n",
    "averages alone": lambda f: f.write_csv() + f"Mean,,{f['bill_length_mm'].mean():.1f},,,,,\n",
    "sums with no label": lambda f: f.write_csv() + f',,{f["bill_length_mm"].sum():.1f},,,"1,437,000",,\n',
    "metadata": lambda f: "sep=;\nExported;2024-01-05\nRows;344\n\n" + f.write_csv(**GERMAN) + "\nSource: LTER",
    "empty last column": lambda f: f.write_csv(line_terminator=",\n"),
    "gzip": lambda f: gzip.compress(f.write_csv().encode()),
    "parquet": lambda f: saved(f.write_parquet),
    "xlsx": lambda f: saved(f.write_excel),
    "xlsx away from the corner": lambda f: saved(lambda out: f.write_excel(out, position="C4")),
}


def test_pandas_gaps_change_neither_labels_nor_other_columns():
    narrow = np.array([0.1, 0.3, np.nan], dtype=np.float32)
    frame = pd.DataFrame(
        {"x": narrow, "masked": pd.array(narrow, "Float32"), "lag": pd.to_timedelta([None, 1, 2], "D")}
    )
    table = open_table(frame, Reading.of(categorical="x,masked"))
    assert cells(table) == cells(table, "masked") == ["0.1", "0.3", None]
    assert cells(table, "lag") == [None, 24, 48]


@pytest.mark.parametrize("way", SAVED)
def test_penguins_read_the_same_however_they_are_saved(read, birds, way):
    assert_frame_equal(whole(read(SAVED[way](birds))), birds, check_exact=True)


@pytest.mark.parametrize("convert", ["clone", "lazy", "to_pandas", "to_arrow", "to_dict"])
def test_penguins_read_the_same_from_any_frame(birds, convert):
    assert_frame_equal(whole(open_table(getattr(birds, convert)())), birds, check_exact=True)


def test_standard_input_is_read(monkeypatch, birds):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(birds.write_csv().encode())))
    table = open_table("-")
    assert_frame_equal(whole(table), birds)
    assert table.files == ()


def test_typed_columns_agree_with_their_csv(read):
    zoned = pl.Series([datetime(2024, 1, 2, 3, tzinfo=UTC), None]).dt.convert_time_zone("Asia/Tokyo")
    frame = pl.DataFrame({"*": [True, False], "^a$": [1.5, np.nan], "d": date(2024, 1, 2), "z": zoned})
    want = [
        ("true", 1.5, datetime(2024, 1, 2), datetime(2024, 1, 2, 12)),
        ("false", None, datetime(2024, 1, 2), None),
    ]
    csv = "*,^a$,d,z\ntrue,1.5,2024-01-02,2024-01-02T12:00:00+09:00\nfalse,NaN,2024-01-02,\n"
    for table in [open_table(frame), open_table(frame.lazy()), open_table(frame.to_pandas()), read(csv)]:
        assert whole(table).columns == frame.columns
        assert whole(table).rows() == want


@pytest.mark.parametrize("data", ["absent.csv", "https://example.invalid/a.csv", ".", [], 3, {}, {"x": 1}])
def test_what_is_not_a_local_table_is_refused(data):
    with pytest.raises(FoldwiseError):
        open_table(data)


@pytest.mark.parametrize("option", ["decimal", "date_order", "header", "separator", "encoding"])
def test_wrong_option_is_refused(option):
    with pytest.raises(FoldwiseError, match="'wrong'"):
        Reading(**{option: "wrong"})


def test_workbook_sheets_and_mixed_cells(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        book.add_worksheet("Read me").write(0, 0, "Exported on Monday")
        sheet, day = book.add_worksheet("Data"), book.add_format({"num_format": "dd/mm/yyyy"})
        for i, row in enumerate([["x", "b", "bad", "d"], [1 / 3e9, True, 1], ["NA", False, 2], [2, True, "?!"]]):
            sheet.write_row(i + 2, 1, row)
        sheet.write_column(3, 4, [date(2024, 2, 1), "NA", date(2024, 2, 3)], day)
        book.add_worksheet("Other").write_column(0, 0, ["x", 7])
    table = open_table(path)
    assert cells(table) == [pytest.approx(1 / 3e9, rel=1e-15, abs=0), None, 2]
    assert cells(table, "b") == ["true", "false", "true"]
    assert cells(table, "d") == [datetime(2024, 2, 1), None, datetime(2024, 2, 3)]
    assert "(row 6)" in problem(table, "bad")
    assert cells(open_table(path, Reading(sheet="other"))) == [7]
    with pytest.raises(FoldwiseError, match="Did you mean 'Data'"):
        open_table(path, Reading(sheet="Dta"))


def test_oversized_workbook_is_refused(tmp_path, monkeypatch):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "x")
        sheet.write("XFD1048576", 1)
    with pytest.raises(FoldwiseError, match="XFD1048576"):
        open_table(path)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padding", bytes(3_000_000))
    monkeypatch.setattr(workbook, "UNPACKED_BYTES", 2_000_000)
    with pytest.raises(FoldwiseError, match="unpacks to 3 MB"):
        open_table(path)


def test_folders_of_parquet_files_give_columns(tmp_path):
    frame = pl.DataFrame({"x": [1.0, 2, 3], "region": ["north", "s/e", None], "year": [2020, 2020, 2021]})
    frame.to_pandas().to_parquet(tmp_path / "rows", partition_cols=["region", "year"])
    for data in (tmp_path / "rows", tmp_path / "rows/**/*.parquet"):
        table = open_table(data)
        assert whole(table).sort("x").rows() == frame.rows()
        assert table.notes == ("Read 'region' and 'year' from the names of the folders.",)


def test_a_pandas_index_is_no_column_unless_it_is_named(tmp_path):
    pd.DataFrame({"x": [1.0, 2, 3]}, index=[5, 2, 9]).to_parquet(path := tmp_path / "rows.parquet")
    table, name = open_table(path), "__index_level_0__"
    assert [column.name for column in table.columns] == ["x"] and name in table.notes[0]
    assert cells(open_table(path, like=open_table({"x": [1]}).columns, verbatim=[name])) == [1, 2, 3]


@pytest.mark.parametrize("form", ["tuples", "objects", "huge", "json", "interval"])
def test_a_column_of_an_odd_type_matters_only_if_it_is_used(tmp_path, form):
    sound = {"x": [1.0, 2, 4, 7, 9], "y": [1.0, 3, 4, 8, 8]}
    odd = {"tuples": [(k, "a") for k in range(5)], "objects": [object()] * 5, "huge": [10**50] * 5}
    data = pd.DataFrame(sound | {"odd": odd.get(form) or pd.interval_range(0, 5)})
    if form == "json":
        pq.write_table(pa.table(sound | {"odd": pa.array(["{}"] * 5, pa.json_())}), data := tmp_path / "rows.parquet")
    elif form == "interval":
        data.to_parquet(data := tmp_path / "rows.parquet")
    fit = fw.fit(data, "y", model="ols", drop="odd")
    assert fit.predict(data).equals(fw.fit(sound, "y", model="ols").predict(sound))
    assert form == "json" or "Column 'odd' holds" in problem(open_table(data), "odd")


def test_options_are_parsed_as_users_give_them():
    assert Reading.of(missing='-999, "a,b"', separator="tab") == Reading(missing=("-999", "a,b"), separator="\t")
    with pytest.raises(FoldwiseError, match="Did you mean 'sheet'"):
        Reading.of(shet="a")


def test_awkward_pandas_columns():
    columns = [pd.array([1, None], "Int64"), pd.Categorical(["a", None]), [1.5, "2"], pd.array([True, None])]
    frame = pd.DataFrame(dict(enumerate(columns))).set_axis([0, 0, "m", "b"], axis=1)
    want = {"0": [1, None], "0_2": ["a", None], "m": [1.5, 2], "b": ["true", None]}
    assert whole(open_table(frame)).to_dict(as_series=False) == want


def test_declared_categories_stay_categories():
    assert cells(open_table(pd.DataFrame({"x": pd.Categorical([1, None, 2])}))) == ["1", None, "2"]
    assert cells(open_table(pd.DataFrame({"x": pd.cut([1, 5], [0, 2, 6])}))) == ["(0, 2]", "(2, 6]"]
    assert cells(open_table(pl.DataFrame({"x": ["1", "2"]}, {"x": pl.Categorical}))) == ["1", "2"]


def test_files_need_no_heavy_imports_and_pandas_needs_no_pyarrow(penguins, birds, tmp_path):
    birds.write_excel(tmp_path / "a.xlsx")
    script = f"""
import sys
from foldwise.tables.reading.options import Reading
assert "polars" not in sys.modules
from foldwise.tables.reading.sources import open_table
open_table({str(penguins)!r}), open_table({str(tmp_path / "a.xlsx")!r})
assert not {{"pandas", "pyarrow", "sklearn", "narwhals"}} & set(sys.modules)
sys.modules["pyarrow"] = None
import pandas
print(open_table(pandas.read_csv({str(penguins)!r})).parts[0].load(["sex"])["sex"].null_count())
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.stdout.strip(), result.stderr) == ("11", "")

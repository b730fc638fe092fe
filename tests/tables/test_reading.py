"""What cells, layouts and formats read as."""

import gzip
import io
import subprocess
import sys
import zipfile
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from foldwise.errors import FoldwiseError
from foldwise.tables.reading import workbook
from foldwise.tables.reading.options import Reading
from foldwise.tables.reading.sources import open_table
from foldwise.tables.table import verbatim_name


def whole(table):
    names = [column.name for column in table.columns if not column.problem]
    return pl.concat(part.load(names) for part in table.parts)


def cells(table, name="x"):
    [column] = table.find([name])
    assert column.problem is None
    return whole(table)[column.name].to_list()


def problem(table, name="x"):
    return table.find([name])[0].problem or ""


@pytest.fixture
def read(tmp_path):
    def read(text, like=(), verbatim=(), **options):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return open_table(path, Reading(**options), like=like, verbatim=verbatim)

    return read


@pytest.fixture(scope="module")
def birds(penguins):
    frame = pl.read_csv(penguins, null_values="NA").with_columns(pl.col(pl.Int64).cast(pl.Float64))
    return frame.with_columns(pl.col("island").replace({"Dream": "Île du Rêve", "Biscoe": "Biscoé"}))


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


@pytest.mark.parametrize("last", ["Average,9", "Average,9\nTotal,11", "SD,9", "e,0", ",2", ",90"])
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


def test_pandas_gaps_change_neither_labels_nor_other_columns():
    narrow = np.array([0.1, 0.3, np.nan], dtype=np.float32)
    frame = pd.DataFrame(
        {"x": narrow, "masked": pd.array(narrow, "Float32"), "lag": pd.to_timedelta([None, 1, 2], "D")}
    )
    table = open_table(frame, Reading(categorical="x,masked"))
    assert cells(table) == cells(table, "masked") == ["0.1", "0.3", None]
    assert "Duration" in problem(table, "lag")


def test_an_accountants_dash_is_zero_and_a_bare_one_is_reported_as_missing(read):
    table = read('x,y\n" $1,200.50 ",1\n $-   , - \n $   7.00 ,3\n')
    assert cells(table) == [1200.5, 0, 7]
    assert cells(table, "y") == [1, None, 3] and "1 cell like '-'" in table.columns[1].reading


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
        *("2024-03-25T14:30:00Z", "2024-03-25T20:00:00+05:30", "2024-03-25 09:30:00-0500"),
    ],
)
def test_dates_read_in_the_usual_spellings(written):
    assert cells(open_table({"x": [written, "NA"]})) == [datetime(2024, 3, 25, 14, 30), None]


def test_a_month_and_year_is_a_date_but_a_season_is_a_label():
    table = open_table({"month": ["03/2024", "11/2024"], "season": ["2008/09", "2009/10"]})
    assert [column.kind for column in table.columns] == ["date", "category"]
    assert cells(table, "month")[1] == datetime(2024, 11, 1)


def test_typed_columns_agree_with_their_csv(read):
    zoned = pl.Series([datetime(2024, 1, 2, 3, tzinfo=UTC), None]).dt.convert_time_zone("Asia/Tokyo")
    frame = pl.DataFrame({"*": [True, False], "^a$": [1.5, np.nan], "d": date(2024, 1, 2), "z": zoned})
    want = [
        ("true", 1.5, datetime(2024, 1, 2), datetime(2024, 1, 2, 3)),
        ("false", None, datetime(2024, 1, 2), None),
    ]
    csv = "*,^a$,d,z\ntrue,1.5,2024-01-02,2024-01-02T12:00:00+09:00\nfalse,NaN,2024-01-02,\n"
    for table in [open_table(frame), open_table(frame.lazy()), open_table(frame.to_pandas()), read(csv)]:
        assert whole(table).columns == frame.columns
        assert whole(table).rows() == want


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
        ([f"{i} kg" for i in range(30)], "'0 kg'"),
        ([*map(str, range(30)), *["n.d."] * 40], "--missing 'n.d.'"),
        (["2024-02-28", "2024-02-29", "2024-02-30"], "'2024-02-30' (row 3)"),
        ([[1], [2]], "List"),
    ],
)
def test_doubtful_column_has_a_problem_and_spares_the_others(written, words):
    table = open_table({"x": written, "y": range(len(written))})
    assert words in problem(table)
    assert cells(table, "y") == list(range(len(written)))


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


@pytest.mark.parametrize("data", ["absent.csv", "https://example.invalid/a.csv", ".", [], 3, {}, {"x": 1}])
def test_what_is_not_a_local_table_is_refused(data):
    with pytest.raises(FoldwiseError):
        open_table(data)


@pytest.mark.parametrize("option", ["decimal", "date_order", "header", "separator", "encoding"])
def test_wrong_option_is_refused(option):
    with pytest.raises(FoldwiseError, match="'wrong'"):
        Reading(**{option: "wrong"})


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
    assert frame.height == table.rows > 0
    assert frame.dtypes == [dtypes[column.kind] for column in table.columns if not column.problem]

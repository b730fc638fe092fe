"""Real files, as they were published, against counts taken from them."""

import json

import polars as pl
import pytest

import foldwise as fw
from foldwise.tables.reading.options import Reading
from foldwise.tables.reading.sources import open_table

FILES = [
    *("airfoil.dat", "algerian_fires.csv", "auto.data", "auto_imports.csv", "beer_sao_paulo.csv"),
    *("countries_2023.csv", "energy_efficiency.xlsx", "garment_productivity.csv", "gistemp.csv"),
    *("wine_red.csv", "wine_red_decimal_comma.csv"),
]
SETTLED = {"beer_sao_paulo.csv": Reading(decimal=","), "algerian_fires.csv": Reading(categorical=("DC",))}


@pytest.fixture(scope="module")
def expected(reference):
    answers = json.loads((reference / "messy" / "expected.json").read_text(encoding="utf-8"))
    assert sorted(answers.keys() - {"about"}) == FILES
    return answers


@pytest.mark.parametrize("name", FILES)
def test_messy_file_reads_as_counted(reference, expected, name):
    want = expected[name]
    table = open_table(reference / "messy" / name, SETTLED.get(name, Reading()))
    frame = pl.concat(part.load([column.name for column in table.columns]) for part in table.parts)

    assert [column.problem for column in table.columns if column.problem] == []
    assert frame.shape == (want["rows"], want["columns"])
    gaps = {column.name: column.null_count() for column in frame if column.has_nulls()}
    assert sum(gaps.values()) == want["missing_cells"]
    for kind, key in [("number", "numeric_columns"), ("date", "date_columns"), ("category", "text_columns")]:
        names = [column.name for column in table.columns if column.kind == kind]
        assert names == want[key] if want["format"]["header"] else len(names) == len(want[key])
    if want["format"]["header"]:
        assert gaps == want["missing_by_column"]
    target = want["target"] if want["format"]["header"] else "column_26"
    assert frame[target].mean() == pytest.approx(want["target_mean"], rel=1e-11)


@pytest.mark.parametrize(
    ("name", "column", "words"),
    [
        ("beer_sao_paulo.csv", "Consumo de cerveja (litros)", ["'25.461'", "line 2", "--decimal"]),
        ("algerian_fires.csv", "DC", ["'14.6 9'", "line 171", "--missing", "--categorical"]),
    ],
)
def test_ambiguous_or_damaged_column_names_its_cell_and_remedy(reference, name, column, words):
    problems = {c.name: c.problem for c in open_table(reference / "messy" / name).columns if c.problem}
    assert list(problems) == [column]
    other = "Temperatura Media (C)" if "beer" in name else "RH"
    with pytest.raises(fw.FoldwiseError) as refusal:
        fw.fit(reference / "messy" / name, other, model="ols")
    assert [word for word in words if word not in str(refusal.value)] == []


def test_stacked_tables_list_the_lines_left_out(reference):
    notes = " ".join(open_table(reference / "messy" / "algerian_fires.csv").notes)
    assert all(words in notes for words in ["Bejaia", "line 125", "line 126", "line 127"])

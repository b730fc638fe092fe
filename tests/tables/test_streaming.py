"""Tables in many parts, made small by lowering the limits."""

import gc
import gzip
import pickle
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import foldwise as fw
from foldwise.errors import FoldwiseError
from foldwise.tables.reading import delimited, frames, store
from foldwise.tables.reading.frames import ParquetSlice
from foldwise.tables.reading.needs import Needs
from foldwise.tables.reading.sources import open_table


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(delimited, "part_rows", lambda width: 2_500)
    monkeypatch.setattr(frames, "part_rows", lambda width: 2_500)
    monkeypatch.setattr(store, "MEMORY_BYTES", 150_000)


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    x = pl.Series(random.normal(size=9_000)).scatter([5, 7_000], None)
    return pl.DataFrame({"x": x, "late": [1.0] * 8_999 + [7.6], "label": random.choice(["a", "b, c"], 9_000)})


def whole(table):
    names = [column.name for column in table.columns]
    with ThreadPoolExecutor(2) as pool:
        loaded = list(pool.map(lambda part: part.load(names), table.parts))
    assert [len(frame) for frame in loaded] == [part.rows for part in table.parts]
    return pl.concat(loaded)


WRITERS = {
    "csv": lambda frame, path: frame.write_csv(path, float_scientific=False),
    "csv with markers": lambda frame, path: frame.write_csv(path, null_value="NA"),
    "decimal commas": lambda frame, path: frame.write_csv(path, separator=";", decimal_comma=True),
    "gzip": lambda frame, path: path.write_bytes(gzip.compress(frame.write_csv().encode())),
    "parquet": lambda frame, path: frame.write_parquet(path, row_group_size=1_000),
}


@pytest.mark.parametrize("way", WRITERS)
def test_parts_give_the_same_rows_kept_or_read_again(tmp_path, frame, way):
    WRITERS[way](frame, tmp_path / "data")
    table = open_table(tmp_path / "data")
    assert len(table.parts) > 2
    assert [column.problem for column in table.columns] == [None] * 3
    assert_frame_equal(whole(table), frame, check_exact=True)
    assert_frame_equal(whole(pickle.loads(pickle.dumps(table))), frame, check_exact=True)


def test_lazy_frame_is_run_once(frame):
    table = open_table(frame.lazy().select(pl.col("x").shuffle()))
    assert len(table.parts) == 4
    assert_frame_equal(whole(table), whole(table), check_exact=True)


@pytest.mark.parametrize("choice", [{"features": "X"}, {"drop": "costly"}])
def test_a_lazy_column_that_is_not_needed_is_never_computed(choice):
    def explode(_):
        raise AssertionError

    table = pl.DataFrame({"x": [1.0, 2, 4, 7, 9], "y": [1.0, 3, 4, 8, 8]})
    lazy = table.lazy().with_columns(costly=pl.col("x").map_batches(explode, pl.Float64))
    fit = fw.fit(lazy, "y", model="ols", **choice)
    assert [use.name for use in fit.columns if use.kind == "ignored"] == ["costly"]
    assert_frame_equal(fit.predict(lazy), fw.fit(table, "y", model="ols").predict(table))


def test_parquet_columns_that_are_not_needed_are_never_read(tmp_path, monkeypatch):
    columns = {"x": [1.0, 2, 4, 7, 9, 3], "note": list("abcdef"), "site": list("aabbcc"), "y": [1.0, 3, 4, 8, 8, 2]}
    pl.DataFrame(columns).write_parquet(path := tmp_path / "rows.parquet")
    asked, read = set(), ParquetSlice.read
    monkeypatch.setattr(ParquetSlice, "read", lambda self, at, text: asked.update(at) or read(self, at, text))
    fit = fw.fit(path, "y", model="ols", drop="note,site", group="site")
    assert fit.predict(path, keep="site")["site"].to_list() == columns["site"]
    assert asked == {0, 2, 3}


@pytest.mark.parametrize("form", ["memory", "lazy", "parquet"])
def test_a_spare_column_still_settles_how_dates_are_spelt(tmp_path, form):
    table = pl.DataFrame({"start": ["01/06/2015"] * 2, "end": ["28/06/2015"] * 2, "y": [1.0, 2.0]})
    table.write_parquet(path := tmp_path / "rows.parquet")
    opened = open_table({"memory": table, "lazy": table.lazy(), "parquet": path}[form], needs=Needs(["start"], True))
    assert opened.find(["start"])[0].problem is None
    assert opened.parts[0].load(["start"])["start"].dt.month().to_list() == [6, 6]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("choice", [{"features": "a"}, {"drop": "extra"}])
def test_parts_may_differ_in_columns_that_are_not_used(tmp_path, suffix, choice):
    table = pl.DataFrame({"a": np.arange(12.0), "y": np.arange(12.0) ** 2})
    for place, part in enumerate([table[:6].with_columns(extra=pl.lit("x")), table[6:]]):
        getattr(part, f"write_{suffix}")(tmp_path / f"{place}.{suffix}")
    fit = fw.fit(tmp_path / f"*.{suffix}", "y", model="ols", **choice)
    assert fit.error.rmse == pytest.approx(fw.fit(table, "y", model="ols").error.rmse)
    with pytest.raises(fw.FoldwiseError, match="only one of them has 'extra'"):
        fw.fit(tmp_path / f"*.{suffix}", "y", model="ols")


def test_cut_never_falls_inside_a_quoted_cell(tmp_path, frame):
    frame = frame.with_columns(label=pl.lit("a\n" * 20 + '"b"'))
    frame.write_csv(tmp_path / "data.csv")
    assert_frame_equal(whole(open_table(tmp_path / "data.csv")), frame, check_exact=True)


def test_evidence_in_the_last_part_bears_on_the_first(tmp_path):
    (path := tmp_path / "data.tsv").write_text("x\ty\tz\n" + "1.500\t1\t1\n" * 9_000 + "2.000\t0,5\toops\n")
    table = open_table(path)
    assert table.parts[0].load(["x", "y"]).row(0) == (1500, 1)
    assert "'oops' (line 9002)" in table.columns[2].problem


def test_damage_among_decimal_commas_is_found(tmp_path):
    (path := tmp_path / "data.csv").write_text("x;y\n" + "1,5;1\n" * 6_000 + "2.5;1\n" + "1,5;1\n" * 3_000)
    assert "1 cell is not one: '2.5' (line 6002)" in open_table(path).columns[0].problem


def test_glob_matches_columns_by_name_across_formats(tmp_path, frame):
    frame[:4_000].write_csv(tmp_path / "1.part")
    frame[4_000:].select("label", "late", X="x").write_parquet(tmp_path / "2.part")
    table = open_table(tmp_path / "*.part")
    assert_frame_equal(whole(table), frame, check_exact=True)
    assert table.files == (tmp_path / "1.part", tmp_path / "2.part")

    frame.drop("late").write_csv(tmp_path / "3.part")
    with pytest.raises(FoldwiseError, match=r"3\.part differ.*'late'"):
        open_table(tmp_path / "*.part")


@pytest.mark.parametrize("way", ["csv", "parquet"])
def test_file_that_changes_or_vanishes_is_an_error(tmp_path, frame, way):
    WRITERS[way](frame, path := tmp_path / "data")
    part = open_table(path).parts[0]
    WRITERS[way](frame[1:], path)
    with pytest.raises(FoldwiseError, match="changed"):
        part.load(["x"])
    path.unlink()
    with pytest.raises(FoldwiseError, match="Cannot read"):
        part.load(["x"])


def test_temporary_files_go_with_the_table(tmp_path, frame, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    WRITERS["gzip"](frame, tmp_path / "data")
    table = open_table(tmp_path / "data")
    assert list(scratch.iterdir())
    del table
    gc.collect()
    assert not list(scratch.iterdir())

import csv
import sys

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from foldwise.errors import FoldwiseError
from foldwise.tables.writing import check_outputs, replacing, write_frames

FRAME = pl.DataFrame({"*": ["a", None, "b,c"], "^x$": [-3.5, 1e-300, None]})


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet"])
def test_frames_are_written_as_one_table(tmp_path, suffix):
    write_frames(iter([FRAME, FRAME]), path := tmp_path / f"out.{suffix}")
    separator = "\t" if suffix == "tsv" else ","
    back = pl.read_parquet(path) if suffix == "parquet" else pl.read_csv(path, separator=separator)
    assert (back.columns, back.rows()) == (FRAME.columns, FRAME.rows() * 2)


@pytest.mark.parametrize("error", [KeyboardInterrupt, FoldwiseError])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_failure_leaves_the_old_file_alone(tmp_path, suffix, error):
    def frames():
        yield FRAME
        raise error

    (path := tmp_path / f"out.{suffix}").write_text("old")
    with pytest.raises(error):
        write_frames(frames(), path)
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_text_cannot_become_a_formula(tmp_path):
    active = ["=1+1", " @SUM(A1)", "+cmd|x", "-2+3", "\t=1"]
    harmless = ["-3.5", "+7", "-", "a=b", "a; b"]
    write_frames([pl.DataFrame({"=name": [*active, *harmless, "a;=1"]})], path := tmp_path / "out.csv")
    cells = [cell for [cell] in csv.reader(path.read_text().splitlines())]
    assert cells[0] == "'=name"
    assert [cell[0] for cell in cells[1:6]] == ["'"] * 5
    assert cells[6:] == [*harmless, "a;'=1"]


@pytest.mark.parametrize("terminal", [True, False])
def test_escapes_reach_a_pipe_but_not_a_terminal(capsys, monkeypatch, terminal):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal)
    write_frames([pl.DataFrame({"a\x1b[2J": ["\x1b[31mred"]})], None)
    assert capsys.readouterr().out.count("\x1b") == (0 if terminal else 2)


def test_parquet_keeps_text_as_it_is(tmp_path):
    write_frames([frame := pl.DataFrame({"a": ["=1"]})], tmp_path / "out.parquet")
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), frame)


def test_unwritable_outputs_are_refused(tmp_path):
    with pytest.raises(FoldwiseError, match=r"\.csv, \.tsv or \.parquet"):
        write_frames([FRAME], tmp_path / "out.xlsx")
    with pytest.raises(FoldwiseError, match="Cannot write"), replacing(tmp_path / "absent" / "out"):
        pass


def test_outputs_that_would_clash_are_refused(tmp_path):
    (data := tmp_path / "data.csv").touch()
    (soft := tmp_path / "soft").symlink_to(data)
    (hard := tmp_path / "hard").hardlink_to(data)
    new = tmp_path / "new"
    check_outputs([new], [data])
    for outputs, words in [
        ([soft], "the input"),
        ([hard], "the input"),
        ([new, tmp_path / ".." / tmp_path.name / "new"], "other output"),
        ([tmp_path], "is a folder"),
        ([new / "out"], "does not exist"),
    ]:
        with pytest.raises(FoldwiseError, match=words):
            check_outputs(outputs, [data])


def test_a_read_only_file_is_not_replaced(tmp_path):
    (path := tmp_path / "out.csv").write_text("old")
    path.chmod(0o444)
    for write in (lambda: check_outputs([path], []), lambda: write_frames([FRAME], path)):
        with pytest.raises(FoldwiseError, match="read-only"):
            write()
    assert path.read_text() == "old"

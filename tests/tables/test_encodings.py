"""The encoding of small files."""

import runpy
from pathlib import Path

import pytest
from opened import cells


def test_one_accented_word_is_enough(read):
    table = read(("Größe,y\n" + "1.5,2\n" * 50).encode("cp1252"))
    assert table.columns[0].name == "Größe" and "cp1252" in table.notes[0]


def test_most_small_files_in_windows_code_pages_are_read_right():
    benchmark = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "encodings.py"))
    right = [benchmark["is_read_right"](text, encoding) for _, _, text, encoding in benchmark["files"]()]
    assert sum(right) >= 0.88 * len(right) > 300


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_unicode_is_always_read_right(read, encoding):
    labels = ["Łódź", "東京", "〰ぁ", "é"]
    assert cells(read(("x,y\n" + "".join(f"{label},12\n" for label in labels)).encode(encoding))) == labels

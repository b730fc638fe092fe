"""From paths, globs and standard input to sources."""

import glob
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from foldwise.errors import FoldwiseError
from foldwise.tables.reading.delimited import open_text
from foldwise.tables.reading.frames import open_parquet
from foldwise.tables.reading.parts import Request, Source, refusing
from foldwise.tables.reading.workbook import open_workbook

STDIN = Path("-")


def expand(patterns: Sequence[str | os.PathLike[str]]) -> list[Path]:
    """Return the files that these paths, globs and folders of Parquet files name, in order."""
    paths: dict[str, Path] = {}
    for pattern in [os.fspath(pattern) for pattern in patterns]:
        if "://" in pattern:
            raise FoldwiseError(f"{pattern} is not a local file. Download it first.")
        path = Path(pattern).expanduser()
        found = [path]
        if path != STDIN and not path.exists():
            found = sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
            if not found:
                raise FoldwiseError(f"There is no file {pattern!r}. Check the name and the folder.")
        elif path.is_dir() and not (found := sorted([*path.glob("*.parquet"), *path.glob("*=*/**/*.parquet")])):
            raise FoldwiseError(f"{pattern!r} is a folder. Name its files, as in {str(path / '*.csv')!r}.")
        for file in found:
            if (real := os.path.realpath(file)) in paths:
                raise FoldwiseError(f"{file} is named twice, which would repeat its rows. Name it once.")
            if not file.is_dir():
                paths[real] = file
    if not paths:
        raise FoldwiseError("No file was named. Give at least one.")
    return list(paths.values())


def open_file(path: Path, request: Request) -> Source:
    """Open a file in the format that its first bytes show, whatever its name."""
    label = "standard input" if path == STDIN else str(path)
    with refusing(label):
        if path == STDIN or not path.is_file():  # a pipe can be read only once
            with (copy := request.store.new_path()).open("wb") as out:
                if path == STDIN:
                    shutil.copyfileobj(sys.stdin.buffer, out)
                else:
                    with path.open("rb") as pipe:
                        shutil.copyfileobj(pipe, out)
            path = copy
        with path.open("rb") as file:
            start = file.read(5)
        if start.startswith(b"PK\x03\x04"):
            return open_workbook(path, label, request)
        if start.startswith(b"\xd0\xcf\x11\xe0"):
            raise FoldwiseError(f"{label} is an old or password-protected workbook. Save it as xlsx or CSV.")
        if start == b"PAR1\x15" or path.suffix.lower() == ".parquet":
            return open_parquet(path, label, request.store)
        if path.suffix.lower() in (".json", ".jsonl", ".html", ".xml"):
            raise FoldwiseError(f"{label} is in a format that is not read. Save it as CSV, Parquet or xlsx.")
        return open_text(path, label, request)

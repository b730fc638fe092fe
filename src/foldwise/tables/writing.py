"""Write results without harming an existing file, a spreadsheet or a terminal."""

import os
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import polars as pl

from foldwise.errors import FoldwiseError

_SEPARATORS = {".csv": ",", ".txt": ",", "": ",", ".tsv": "\t", ".tab": "\t"}
_PARQUET = (".parquet", ".pq")
_FORMULA = r"^(?:[\s\x00-\x1f]*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r])"
_HARMLESS = r"^ *[+-](?:[0-9.,]+(?:[eE][+-]?[0-9]+)?%?)? *$"  # a signed number, or a bare sign
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` only once it is complete."""
    target = Path(os.path.realpath(path))  # a link stays a link
    temporary = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.tmp")
    try:
        if path.exists() and not path.is_file():  # a device or pipe is written to, never replaced
            with path.open("wb") as file:
                yield file
            return
        _check_writable(path)
        with temporary.open("xb") as file:
            if target.exists():
                temporary.chmod(target.stat().st_mode & 0o777)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise FoldwiseError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, an output that cannot be written or would overwrite another file."""
    taken = {_identity(path): f"the input {path}" for path in inputs}
    with suppress(OSError):
        if stat.S_ISREG((status := os.fstat(0)).st_mode):
            taken.setdefault((status.st_dev, status.st_ino), "the file on standard input")
    for path in outputs:
        folder = Path(os.path.realpath(path)).parent
        if os.path.isdir(path):  # noqa: PTH112  # unlike Path.is_dir, it never raises
            raise FoldwiseError(f"Cannot write {path}: it is a folder. Give the name of a file.")
        if not os.path.isdir(folder):  # noqa: PTH112
            raise FoldwiseError(f"Cannot write {path}: the folder {folder} does not exist. Create it first.")
        if (identity := _identity(path)) in taken:
            raise FoldwiseError(f"Writing {path} would overwrite {taken[identity]}. Choose another name.")
        _check_writable(path)
        taken[identity] = f"the other output {path}"


def _check_writable(path: Path) -> None:
    """Refuse a read-only file. The system would let a rename replace it, and would let an administrator write it."""
    with suppress(OSError):
        if not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
            raise FoldwiseError(f"Cannot write {path}: it is read-only. Choose another name, or make it writable.")


def _identity(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return os.path.normcase(os.path.realpath(path))
    return status.st_dev, status.st_ino


def write_frames(frames: Iterable[pl.DataFrame], path: Path | None) -> None:
    """Write frames with the same columns, one at a time, in the format that the suffix names.

    With no path, write CSV to standard output.
    """
    if path is None:
        for text in _delimited(frames, ",", sys.stdout.isatty()):
            sys.stdout.write(text)
        sys.stdout.flush()
        return
    suffix = path.suffix.lower()
    if suffix not in (*_SEPARATORS, *_PARQUET):
        raise FoldwiseError(f"Cannot write a {suffix} file. End the name {path} in .csv, .tsv or .parquet.")
    with replacing(path) as file:
        try:
            if suffix in _PARQUET:
                _parquet(frames, file)
            else:
                file.writelines(text.encode() for text in _delimited(frames, _SEPARATORS[suffix], False))
        except pl.exceptions.PolarsError as error:
            raise FoldwiseError(f"Cannot write {path}: {str(error).splitlines()[0]}") from error


def _delimited(frames: Iterable[pl.DataFrame], separator: str, terminal: bool) -> Iterator[str]:
    for number, frame in enumerate(frames):
        if number == 0:
            header = _inert(pl.Series(frame.columns), terminal).to_frame().transpose()
            yield header.write_csv(include_header=False, separator=separator)
        columns = [_inert(column, terminal).alias(str(j)) for j, column in enumerate(frame.get_columns())]
        yield pl.DataFrame(columns).write_csv(include_header=False, separator=separator)


def _inert(column: pl.Series, terminal: bool) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would evaluate, which marks it as text."""
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Duration):
        column = _as_text(column)
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    text = column.alias("").cast(pl.String)
    active = text.str.contains(_FORMULA) & ~text.str.contains(_HARMLESS)
    text = ("'" + text).zip_with(active.fill_null(False), text)
    # A spreadsheet in another locale splits the line at semicolons or tabs, inside what is one cell here.
    text = text.str.replace_all(r'([;\t]["\s]*)([=@]|[+-][^;\t]*[(|!])', "${1}'${2}")
    return text.str.replace_all(_CONTROL, "\ufffd") if terminal else text


def _parquet(frames: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    """Write the frames through temporary files, since polars can stream from those but not from an iterator."""
    with tempfile.TemporaryDirectory(prefix="foldwise-") as folder:
        paths = []
        for number, frame in enumerate(frames):
            paths.append(Path(folder, str(number)))
            pl.DataFrame([_as_text(c) if c.dtype == pl.Object else c for c in frame]).write_ipc(paths[-1])
        (pl.scan_ipc(paths, glob=False) if paths else pl.LazyFrame()).sink_parquet(file)


def _as_text(column: pl.Series) -> pl.Series:
    return pl.Series(column.name, [None if cell is None else str(cell) for cell in column.to_list()], pl.String)

"""Bytes to text: a UTF-8 file with line feeds, and its separator."""

import codecs
import gzip
import io
import re
import shutil
from pathlib import Path

from foldwise.errors import FoldwiseError
from foldwise.tables.reading.store import Store

SAMPLE_BYTES = 2_000_000
RECORD_BYTES = 16_000_000
NO_SEPARATOR = "\x1f"
# The encodings in which spreadsheets save. Rarer candidates would often win on a short sample.
ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030", "big5hkscs", "mac-roman"),
    *(f"cp{page}" for page in (850, 874, 932, 949, *range(1250, 1259))),
)


def find_encoding(sample: bytes) -> str | None:
    """Return the encoding that chardet finds, or None for bytes that are not text."""
    import chardet

    found = chardet.detect(_telling(sample), max_bytes=SAMPLE_BYTES, compat_names=False, include_encodings=ENCODINGS)
    return found["encoding"]


def _telling(sample: bytes) -> bytes:
    """Return the first line and each different cell that is not ASCII, since numbers drown a few accented words."""
    if b"\0" in sample:  # it has no cells of single bytes to pick from
        return sample
    if sample.isascii():
        return b""
    first, *rest = sample.splitlines(keepends=True)
    lines = re.sub(rb"[0-9]+", b"0", b"".join(line for line in rest if not line.isascii()))
    cells = dict.fromkeys(re.findall(rb"[^,;\t\r\n]*[,;\t\r\n]?", lines))
    return first + b"".join(cell for cell in cells if not cell.isascii())


def as_utf8(path: Path, label: str, encoding: str | None, store: Store) -> tuple[Path, str]:
    """Return the file itself if byte ranges of it can be parsed, or else such a copy; and the file's encoding."""
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    with gzip.open(path) if packed else path.open("rb") as file:
        sample = file.read(SAMPLE_BYTES)
        if not (encoding := encoding or find_encoding(sample)):
            raise FoldwiseError(
                f"{label} is not text, Parquet or xlsx. Save it as one of those, or name its --encoding."
            )
        encoding = codecs.lookup(encoding).name
        if encoding in ("ascii", "utf-8", "utf-8-sig"):
            encoding = "utf-8"
            if not packed and sample.count(b"\r") <= sample.count(b"\r\n") + sample.endswith(b"\r"):
                return path, encoding
        file.seek(0)
        copy = store.new_path()
        with io.TextIOWrapper(file, encoding) as text, copy.open("w", encoding="utf-8", newline="") as out:
            try:
                shutil.copyfileobj(text, out)
            except UnicodeError:
                raise undecodable(label, encoding) from None
    return copy, encoding


def undecodable(where: str, encoding: str = "utf-8") -> FoldwiseError:
    return FoldwiseError(f"Some bytes in {where} are not {encoding} text. Name the encoding, as in --encoding cp1252.")


def find_separator(lines: list[str], label: str) -> str:
    """Return the separator that clevercsv finds. A space stands for any run of spaces and tabs.

    It is shown the first lines without their padding, and with long words cut short, since its time grows with
    the square of their length.
    """
    import clevercsv

    sample = ""
    for line in filter(str.strip, lines):
        words = re.sub(r'([^,;\t|" ]{40})[^,;\t|" ]+', r"\1", line.replace("\0", "").strip(" \r\n"))
        sample += re.sub(r" ?([,;\t|]) ?", r"\1", re.sub(" +", " ", words)) + "\n"
        if len(sample) > 8_000 and sample.count("\n") > 3:
            break
    if (dialect := clevercsv.Detector().detect(sample, delimiters=list(",;\t| "))) is None:
        raise FoldwiseError(f"Cannot tell what separates the cells of {label}. Name it with --separator.")
    return dialect.delimiter or NO_SEPARATOR

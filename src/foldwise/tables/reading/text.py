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


def as_utf8(path: Path, label: str, encoding: str | None, store: Store) -> tuple[Path, str]:
    """The file itself if byte ranges of it can be parsed, or else such a copy; and the file's encoding."""
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    with gzip.open(path) if packed else path.open("rb") as file:
        sample = file.read(SAMPLE_BYTES)
        if encoding is None:
            import chardet

            encoding = chardet.detect(sample, max_bytes=SAMPLE_BYTES, compat_names=False)["encoding"]
        if encoding is None:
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


def find_separator(lines: list[str]) -> str:
    """The separator of these lines. A space stands for any run of spaces and tabs."""
    sample = ""
    for line in lines:
        sample += re.sub(" +", " ", line.replace("\0", "").strip(" \r\n")) + "\n" if line.strip() else ""
        if len(sample) > 8_000 and sample.count("\n") > 3:
            break
    # Spaces are everywhere in labels, so they compete only where no other mark is in step on every line.
    # Commas count only if one joins two letters, as no decimal mark and no comma in prose does.
    marks = ";\t|" + "," * bool(re.search(r"[^\W\d],[^\W\d]", re.sub('"[^"]*"', "q", sample)))
    counts = ({line.count(mark) for line in sample.splitlines()} for mark in marks)
    spaces = "" if any(len(seen) == 1 and seen != {0} for seen in counts) else " "
    if not any(mark in sample for mark in ";\t|" + spaces):
        return ","  # nothing to choose from, and the detector takes a tenth of a second to import
    import clevercsv

    dialect = clevercsv.Detector().detect(sample, delimiters=list(",;\t|" + spaces))
    if dialect is None:
        return ""
    return dialect.delimiter or ","

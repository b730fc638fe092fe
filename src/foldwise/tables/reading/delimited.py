"""CSV, TSV and whitespace-separated text, as byte ranges that any process can parse."""

import codecs
import csv
import io
import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import polars as pl

from foldwise.errors import FoldwiseError
from foldwise.tables.reading.cells import trimmed
from foldwise.tables.reading.layout import HEAD_ROWS, find_layout
from foldwise.tables.reading.options import Reading
from foldwise.tables.reading.parts import Batch, Source, Stamp, part_rows
from foldwise.tables.reading.store import Store
from foldwise.tables.reading.strays import describe, stray_rows, without
from foldwise.tables.reading.text import RECORD_BYTES, SAMPLE_BYTES, as_utf8, find_separator, undecodable
from foldwise.tables.table import name_key

RANGE_BYTES = 40_000_000
NO_SEPARATOR = "\x1f"

_PLAIN = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|")
_NOTE = re.compile(r"(?![^;\t|,]*[;\t|,]-?\d)[^\d]")  # not a broken record, nor one with another separator
_Parsed = tuple[list[pl.Series], Sequence[int], dict[int, str]]  # columns, their lines, lines left out


@dataclass(frozen=True)
class TextFile:
    label: str
    stamp: Stamp
    separator: str
    header: list[str] | None
    width: int
    keep_empty: bool
    store: Store

    def parse(
        self, data: bytes, line: int, last: bool, numeric: Collection[int] = (), sums: Sequence[float] = ()
    ) -> _Parsed:
        """Parse whole records that start at `line`, trying the `numeric` positions as numbers.

        `sums` are those of each column before `line`, by which a last row of totals is known.
        """
        if last and data.endswith((b"\n\n", b"\n\r\n")):
            data = data.rstrip(b"\r\n")  # a blank last line is no reason for the slower reading
        columns, lines, left_out = self._regular(data, line, numeric) or self._irregular(data, line)
        stray = stray_rows(columns, self.header, last, self.keep_empty, sums)
        return *without(stray, columns, lines), left_out | {lines[row]: stray[row] for row in stray}

    def _regular(self, data: bytes, line: int, numeric: Collection[int]) -> _Parsed | None:
        """polars' reading, where every line is one full record."""
        separator, quoted = self.separator.encode(), b'"' in data
        if self.separator == " " or (quoted and separator + b' "' in data):
            return None
        if quoted and (data.count(b'"') % 2 or data[-9:].rstrip().endswith(separator + b'"')):
            return None  # an unclosed quote can make polars panic
        schema = {str(j): pl.Float64 if j in numeric else pl.String for j in range(self.width)}
        try:
            frame = pl.scan_csv(data, has_header=False, separator=self.separator, schema=schema).collect()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
            return self._regular(data, line, ()) if numeric else None
        columns = [column.alias("") for column in frame.get_columns()]
        if quoted and frame.height != data.count(b"\n") + (not data.endswith(b"\n")):
            return None
        if columns[-1].has_nulls():  # polars pads a short line without a word
            text = (column for column in columns if quoted and column.dtype == pl.String)
            inside = sum(column.str.count_matches(self.separator, literal=True).sum() for column in text)
            if data.count(separator) - inside != frame.height * (self.width - 1):
                return None
        return columns, range(line, line + frame.height), {}

    def _irregular(self, data: bytes, line: int) -> _Parsed:
        """The slower reading, which can tell blank lines, notes and broken records apart."""
        least = max((j + 1 for j, name in enumerate(self.header or ()) if name.strip()), default=self.width)
        schema = dict.fromkeys(map(str, range(self.width)), pl.String)
        frames, lines, left_out = [pl.DataFrame(schema=schema)], [], {}
        records = _records(_decoded(io.BytesIO(data), line, self.label), self.separator, line, self.label)
        while batch := list(islice(records, 1 + 200_000 // self.width)):
            rows = []
            for number, row in batch:
                if len(row) < 2 <= least and not "".join(row).strip():
                    left_out[number] = "empty"
                elif 0 < len(row) < least and (row[0][:1] == "#" or (len(row) == 1 and _NOTE.match(row[0]))):
                    left_out[number] = f"a note, {self.separator.join(row)[:40]!r}"
                elif (len(row) < least and "".join(row).strip()) or "".join(row[self.width :]).strip():
                    raise FoldwiseError(
                        f"Line {number} of {self.label} has {len(row)} cells where the table has {least}: "
                        f"{self.separator.join(row)[:60]!r}. Mend the line, quoting any cell that holds "
                        f"{self.separator!r}, or give the right --separator."
                    )
                else:
                    rows.append(row[: self.width] + [""] * (self.width - len(row)))
                    lines.append(number)
            frames.append(pl.DataFrame(rows, schema=schema, orient="row"))
        return [c.alias("").replace("", None) for c in pl.concat(frames).get_columns()], lines, left_out


@dataclass(frozen=True)
class ByteRange:
    file: TextFile
    start: int
    stop: int
    line: int
    rows: int = 0

    def read(self, positions: Sequence[int], text: Collection[int]) -> list[pl.Series]:
        stamp = self.file.stamp
        stamp.check()
        kept = self.file.store.get((stamp, self.start), positions)
        if kept and all(c.dtype == pl.String for j, c in zip(positions, kept, strict=True) if j in text):
            return kept
        with stamp.path.open("rb") as file:
            file.seek(self.start)
            data = file.read(self.stop - self.start)
        columns, _, _ = self.file.parse(data, self.line, self.stop == stamp.size)
        return [columns[j].head(self.rows) for j in positions]  # without the sums, a row of totals comes back


def open_text(path: Path, label: str, reading: Reading, known: Collection[str], store: Store) -> Source:
    path, encoding = as_utf8(path, label, reading.encoding, store)
    stamp = Stamp.of(path)
    with path.open("rb") as file:
        if file.read(3) != codecs.BOM_UTF8:
            file.seek(0)
        offsets, lines = [file.tell()], []
        for text in _decoded(file, 1, label):
            lines.append(text)
            offsets.append(file.tell())
            if len(lines) >= 3 * HEAD_ROWS or (file.tell() > SAMPLE_BYTES // 4 and len(lines) > 8):
                break
    if not "".join(lines).strip():
        raise FoldwiseError(f"There is no table in {label}: it is empty.")
    alone = len(known) < 3 and name_key(lines[0].replace('"', "")) in known  # the one column that is wanted
    separator = reading.separator or (NO_SEPARATOR if alone else find_separator(lines))
    if not separator:
        raise FoldwiseError(f"Cannot tell what separates the cells of {label}. Name it with --separator.")
    head = list(islice(_records(lines, separator, 1, label, strict=False), HEAD_ROWS))
    layout = find_layout([row for _, row in head], label, reading, known)
    header, body = layout.header, [row for _, row in head[layout.start :] if row]
    if header and body and separator in " \t" and all(len(r) == len(header) + 1 and r[-1] for r in body):
        header = ["", *header]  # R's write.table leaves its column of row names out of the header
    width = len(header or body[0])
    table = TextFile(label, stamp, separator, header, width, bool(known), store)
    first = head[layout.start][0] if layout.start < len(head) else len(lines) + 1
    size = min((offsets[-1] - offsets[first - 1]) * part_rows(width) // max(len(lines) - first + 1, 1), RANGE_BYTES)
    plain = {j for j in range(width) if all(_PLAIN.fullmatch(row[j]) for row in body[:20] if j < len(row))}

    def scan(positions: Sequence[int], text: Collection[int]) -> Iterator[Batch]:
        start, line, sums = offsets[first - 1], first, [0.0] * width
        while start < stamp.size:
            stamp.check()
            with path.open("rb") as file:
                data = _whole_records(file, start, size, label)
            piece = ByteRange(table, start, start + len(data), line)
            columns, lines, left_out = table.parse(
                data, line, piece.stop == stamp.size, plain - {*text}, sums if line > first else ()
            )
            line += len(lines) if isinstance(lines, range) else data.count(b"\n")
            del data
            columns = [c if j in text else _narrowed(c) for j, c in enumerate(columns)]
            if piece.stop < stamp.size:
                sums = [_added(total, column) for total, column in zip(sums, columns, strict=True)]
            store.put((stamp, start), columns)
            cells = [columns[j] for j in positions]
            yield Batch(replace(piece, rows=len(lines)), cells, lines, describe(left_out, "line", label))
            start = piece.stop

    notes = [f"Read {label} as {encoding} text (--encoding overrides)."] if encoding != "utf-8" else []
    return Source(label, header or [""] * width, scan, (), separator, "line", notes + layout.notes)


def _added(total: float, column: pl.Series) -> float:
    return total + float(column.sum()) if column.dtype == pl.Float64 else math.nan


def _narrowed(column: pl.Series) -> pl.Series:
    """The column as numbers if every cell is plainly one, or is missing; otherwise as it is."""
    if column.dtype != pl.String:
        return column
    values = column.cast(pl.Float64, strict=False)
    if values.null_count() == column.null_count():
        return values
    odd = column.filter(values.is_null()).unique()
    return values if trimmed(odd, ()).null_count() == len(odd) else column


def _whole_records(file: BinaryIO, start: int, size: int, label: str) -> bytes:
    """About `size` bytes that end where a record does."""
    file.seek(start + size)
    rest = _line(file, label)
    file.seek(start)
    data = file.read(size + len(rest))
    if b'"' in data and data.count(b'"') % 2:
        # The cut is inside a quoted cell, unless the odd quote is an inch mark and never closes.
        more: list[bytes] = []
        while len(more) < 10_000 and (line := _line(file, label)):
            more.append(line)
            if line.count(b'"') % 2:
                return data + b"".join(more)
    return data


def _line(file: BinaryIO, label: str) -> bytes:
    if len(line := file.readline(RECORD_BYTES)) == RECORD_BYTES:
        raise FoldwiseError(f"A line of {label} is over the limit of {RECORD_BYTES // 10**6} MB. Use Parquet.")
    return line


def _decoded(file: BinaryIO, first: int, label: str) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: _line(file, label), b""), first):
        try:
            yield line.decode()
        except UnicodeError:
            raise undecodable(f"line {number} of {label}") from None


def _records(
    lines: Iterable[str], separator: str, first: int, label: str, strict: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """Each record, with the number of the line on which it starts."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    padding = re.compile(rf'" +(?={re.escape(separator)}|\r?$)')  # after a closing quote
    lines = (padding.sub('"', line) if '" ' in line and separator != " " else line for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    number = first
    try:
        for row in reader:
            yield number, row
            number = first + reader.line_num
    except csv.Error as error:
        raise FoldwiseError(
            f"Cannot split line {number} of {label} into cells ({error}). Look for a stray quotation mark."
        ) from None

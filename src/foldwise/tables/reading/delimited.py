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
from foldwise.tables.reading.columns.markers import present
from foldwise.tables.reading.layout import HEAD_ROWS, find_layout, is_value
from foldwise.tables.reading.non_data import REMARK, describe, non_data_rows, without
from foldwise.tables.reading.parts import Request, ScannedPart, Source, Stamp, part_rows
from foldwise.tables.reading.store import Store
from foldwise.tables.reading.text import NO_SEPARATOR, RECORD_BYTES, SAMPLE_BYTES, as_utf8, find_separator, undecodable
from foldwise.tables.table import name_key

RANGE_BYTES = 40_000_000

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
    every_record: bool
    store: Store

    def parse(
        self, data: bytes, line: int, last: bool, numeric: Collection[int] = (), sums: Sequence[float] = ()
    ) -> _Parsed:
        """Parse whole records that start at `line`, trying the `numeric` positions as numbers.

        `sums` are those of each column before `line`, by which a last row of totals is known.
        """
        # In a file of one column, a blank line is an empty record.
        if last and data.endswith((b"\n\n", b"\n\r\n")) and not (self.every_record and self.width == 1):
            data = data.rstrip(b"\r\n")  # a blank last line is no reason for the slower reading
        columns, lines, left_out = self._regular(data, line, numeric) or self._irregular(data, line)
        rows = non_data_rows(columns, self.header, last, self.every_record, sums)
        return *without(rows, columns, lines), left_out | {lines[row]: what for row, what in rows.items()}

    def _regular(self, data: bytes, line: int, numeric: Collection[int]) -> _Parsed | None:
        """Parse with polars. Return None unless every line is one full record."""
        separator, quoted = self.separator.encode(), b'"' in data
        if self.separator == " " or (quoted and separator + b' "' in data):
            return None
        if quoted and (data.count(b'"') % 2 or data[-9:].rstrip().endswith(separator + b'"')):
            return None  # an unclosed quote can make polars panic
        schema = {str(j): pl.Float64 if j in numeric else pl.String for j in range(self.width)}
        try:
            frame = pl.scan_csv(
                data, has_header=False, separator=self.separator, quote_char='"' if quoted else None, schema=schema
            ).collect()
        except pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError:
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
        """Parse with the csv module, which is slower but tells blank lines, notes and broken records apart."""
        least = max((j + 1 for j, name in enumerate(self.header or ()) if name.strip()), default=self.width)
        schema = dict.fromkeys(map(str, range(self.width)), pl.String)
        frames, lines, left_out = [pl.DataFrame(schema=schema)], [], {}
        records = _records(_decoded(io.BytesIO(data), line, self.label), self.separator, line, self.label)
        while some := list(islice(records, 1 + 200_000 // self.width)):
            rows = []
            for number, row in some:
                if len(row) < 2 <= least and not "".join(row).strip():
                    left_out[number] = "empty"
                elif 0 < len(row) < least and self._is_note(row, number - 1 in left_out):
                    left_out[number] = f"a note, {self.separator.join(row)[:40]!r}"
                else:
                    if self._ends_in_remark(row):
                        left_out[number] = f"{REMARK}{' '.join(row[self.width :])[:40]!r}"
                    elif (len(row) < least and "".join(row).strip()) or "".join(row[self.width :]).strip():
                        raise FoldwiseError(
                            f"Line {number} of {self.label} has {len(row)} cells where the table has {least}: "
                            f"{self.separator.join(row)[:60]!r}. Mend the line, quoting any cell that holds "
                            f"{self.separator!r}, or give the right --separator."
                        )
                    rows.append(row[: self.width] + [""] * (self.width - len(row)))
                    lines.append(number)
            frames.append(pl.DataFrame(rows, schema=schema, orient="row"))
        return [c.alias("").replace("", None) for c in pl.concat(frames).get_columns()], lines, left_out

    def _is_note(self, row: list[str], apart: bool) -> bool:
        """Whether a short line is a note. Where every record counts, it must stand `apart` from the records."""
        spaced = self.separator == " " and 2 * len(row) < self.width and not any(map(is_value, row))
        worded = spaced or (len(row) == 1 and bool(_NOTE.match(row[0])))
        return row[0][:1] == "#" or (worded and (apart or not self.every_record))

    def _ends_in_remark(self, row: list[str]) -> bool:
        """Whether words such as "Provisional" follow a full record of values, whose cells so cannot have shifted."""
        if self.separator != " " or len(row) <= self.width:
            return False
        return all(map(is_value, row[: self.width])) and not any(map(is_value, row[self.width :]))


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
        return [columns[j].head(self.rows) for j in positions]  # a row of totals is only known by the sums above it


def open_text(path: Path, label: str, request: Request) -> Source:
    reading, known, store = request.reading, request.like, request.store
    path, encoding = as_utf8(path, label, reading.encoding, store)
    notes = [f"Read {label} as {encoding} text (--encoding overrides)."] if encoding != "utf-8" else []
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
    separator = reading.separator or (NO_SEPARATOR if alone else find_separator(lines, label))
    head = list(islice(_records(lines, separator, 1, label, strict=False), HEAD_ROWS))
    layout = find_layout([row for _, row in head], label, request)
    header, body = layout.header, [row for _, row in head[layout.start :] if row]
    if header and (header := _completed(header, body, separator, label, head[layout.first][0])) != layout.header:
        notes.append(f"The header of {label} is one name short, so its first column was taken for row names.")
    width = len(header or body[0])
    table = TextFile(label, stamp, separator, header, width, request.every_record, store)
    first = head[layout.start][0] if layout.start < len(head) else len(lines) + 1
    size = min((offsets[-1] - offsets[first - 1]) * part_rows(width) // max(len(lines) - first + 1, 1), RANGE_BYTES)
    plain = {j for j in range(width) if all(_PLAIN.fullmatch(row[j]) for row in body[:20] if j < len(row))}

    def scan(positions: Sequence[int], text: Collection[int]) -> Iterator[ScannedPart]:
        start, line, sums = offsets[first - 1], first, [0.0] * width
        while start < stamp.size:
            stamp.check()
            with path.open("rb") as file:
                data = _whole_records(file, start, size, label)
            part = ByteRange(table, start, start + len(data), line)
            columns, lines, left_out = table.parse(
                data, line, part.stop == stamp.size, plain - {*text}, sums if line > first else ()
            )
            line += len(lines) if isinstance(lines, range) else data.count(b"\n")
            del data
            columns = [c if j in text else _narrowed(c) for j, c in enumerate(columns)]
            if part.stop < stamp.size:
                sums = [_added(total, column) for total, column in zip(sums, columns, strict=True)]
            store.put((stamp, start), columns)
            cells = [columns[j] for j in positions]
            yield ScannedPart(replace(part, rows=len(lines)), cells, lines, describe(left_out, "line", label))
            start = part.stop

    return Source(label, header or [""] * width, scan, notes + layout.notes, separator)


def _completed(header: list[str], body: list[list[str]], separator: str, label: str, line: int) -> list[str]:
    """Return the header with a name for each column. If every row disagrees with it, the header is at fault."""
    named = max((j + 1 for j, name in enumerate(header) if name.strip()), default=0)
    if len(widths := {len(row) for row in body}) != 1 or named <= (width := widths.pop()) <= len(header):
        return header
    if width > len(header) and not any("".join(row[len(header) :]).strip() for row in body):
        return header
    # R's write.table gives no name to its row names, which are all different, and are words or rising numbers.
    first = [row[0] for row in body]
    rising = all(map(str.isdecimal, first)) and first == sorted(first, key=int)
    if (
        separator in " \t"
        and width == len(header) + 1
        and len({*first}) == len(first)
        and (rising or not any(map(is_value, first)))
    ):
        return ["", *header]
    if len(body) == 1:
        return header
    raise FoldwiseError(
        f"The header of {label} (line {line}) has {len(header)} name{'s' * (len(header) > 1)}, but its rows have "
        f"{width} cells: {separator.join(header)[:60]!r}. Give each column one name, or give the right --separator."
    )


def _added(total: float, column: pl.Series) -> float:
    return total + float(column.sum()) if column.dtype == pl.Float64 else math.nan


def _narrowed(column: pl.Series) -> pl.Series:
    """Return the column as numbers if every cell is plainly one, or is missing; otherwise as it is."""
    if column.dtype != pl.String:
        return column
    values = column.cast(pl.Float64, strict=False)
    if values.null_count() == column.null_count():
        return values
    odd = column.filter(values.is_null()).unique()
    return values if present(odd).null_count() == len(odd) else column


def _whole_records(file: BinaryIO, start: int, size: int, label: str) -> bytes:
    """Return about `size` bytes that end where a record does."""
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
    """Yield each record, with the number of the line on which it starts."""
    text, mark = "".join(lines), re.escape(separator)
    if separator == " ":
        text = re.sub(r"(?m)^ +| +(?=\r?$)", "", text.replace("\t", " "))
    elif '" ' in text:  # the csv module allows padding before a quoted cell, but not after it
        text = re.sub(rf'(?m)((?:^|{mark}) *"(?:[^"]++|"")*+") *', r"\1", text)
    csv.field_size_limit(max(csv.field_size_limit(), RECORD_BYTES))
    reader = csv.reader(io.StringIO(text, newline="\n"), delimiter=separator, skipinitialspace=True, strict=strict)
    number = first
    try:
        for row in reader:
            yield number, row
            number = first + reader.line_num
    except csv.Error as error:
        raise FoldwiseError(
            f"Cannot split line {number} of {label} into cells ({error}). Look for a stray quotation mark."
        ) from None

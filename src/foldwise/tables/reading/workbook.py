"""One sheet of an xlsx workbook."""

import re
import zipfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import polars as pl

from foldwise.errors import FoldwiseError, listing, suggestion
from foldwise.tables.reading.frames import FrameSlice
from foldwise.tables.reading.layout import HEAD_ROWS, find_layout
from foldwise.tables.reading.options import Reading
from foldwise.tables.reading.parts import Batch, Source, part_rows
from foldwise.tables.reading.strays import describe, stray_rows, without
from foldwise.tables.table import name_key

UNPACKED_BYTES = 1_000_000_000
SHEET_CELLS = 50_000_000


def open_workbook(path: Path, label: str, reading: Reading, known: Collection[str]) -> Source:
    import fastexcel

    _check_size(path, label)
    book = fastexcel.read_excel(path.read_bytes())
    sheets = book.sheet_names
    if reading.sheet is not None:
        sheets = [sheet for sheet in sheets if name_key(sheet) == name_key(reading.sheet)]
        if not sheets:
            advice = suggestion(reading.sheet, book.sheet_names)
            raise FoldwiseError(f"{label} has no sheet {reading.sheet!r}. {advice}")

    def load(sheet: str, skip: int, dtype: "fastexcel.DType | None") -> pl.DataFrame:
        return book.load_sheet(
            sheet, header_row=None, skip_rows=skip, schema_sample_rows=None, dtypes=dtype
        ).to_polars()

    # The table is on the first sheet that looks like one: a cover sheet has one column or very few rows.
    seen = {}
    for sheet in sheets:
        text = seen[sheet] = load(sheet, 0, "string")
        if text.width > 1 and text.height > 10:
            break
    sheet = max(seen, key=lambda name: seen[name].width * seen[name].height)
    text = seen[sheet]
    head = [[cell or "" for cell in row] for row in text.head(HEAD_ROWS).rows()]
    layout = find_layout(head, label, reading, known)
    notes = layout.notes
    if reading.sheet is None and len(sheets) > 1:
        others = listing(repr(name) for name in sheets if name != sheet)
        notes = [f"Read sheet {sheet!r} of {label}, not {others} (--sheet chooses).", *notes]

    body = load(sheet, layout.start, None) if layout.start < text.height else text.clear()
    columns = [column.alias("") for column in body.get_columns()]
    lines: Sequence[int] = range(layout.start + 1, layout.start + 1 + body.height)
    if any(c.dtype == pl.String and c.str.contains(r"^-?[\d.]+$").any() for c in columns):
        exact = load(sheet, layout.start, "float").get_columns()
        columns = [_unrounded(*pair) for pair in zip(columns, exact, strict=True)]
    stray = stray_rows(columns, layout.header, True, bool(known))
    notes += describe({lines[row]: what for row, what in stray.items()}, "row", label)
    columns, lines = without(stray, columns, lines)
    frame = pl.DataFrame([column.alias(str(j)) for j, column in enumerate(columns)])

    def scan(positions: Sequence[int], text: Collection[int]) -> Iterator[Batch]:
        for start in range(0, frame.height, step := part_rows(frame.width)):
            piece = FrameSlice(frame.slice(start, step))
            yield Batch(piece, piece.read(positions, text), lines[start : start + step])

    return Source(label, layout.header or [""] * frame.width, scan, notes=notes)


def _unrounded(cells: pl.Series, exact: pl.Series) -> pl.Series:
    """Restore the digits that a number loses when it shares a column with text."""
    if cells.dtype != pl.String:
        return cells
    rounded = (cells.cast(pl.Float64, strict=False) != exact).fill_null(False)
    return exact.cast(pl.String).zip_with(rounded, cells).alias("")


def _check_size(path: Path, label: str) -> None:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        starts = [archive.open(member).read(4_000) for member in members if "worksheets/" in member.filename]
    if not any(member.filename.endswith("workbook.xml") for member in members):
        raise FoldwiseError(f"{label} is a zip archive but not an xlsx workbook. Unpack it, or save it as xlsx.")
    if (size := sum(member.file_size for member in members)) > UNPACKED_BYTES:
        raise FoldwiseError(
            f"{label} unpacks to {size // 10**6:,} MB, over the limit of {UNPACKED_BYTES // 10**6:,} MB. "
            "Save the sheet as CSV."
        )
    # A sheet is held as a full grid, so one stray cell far from the table could take all memory.
    for letters, rows in re.findall(rb'dimension ref="\w+:([A-Z]+)(\d+)"', b"".join(starts)):
        width = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))
        if width * int(rows) > SHEET_CELLS:
            raise FoldwiseError(
                f"A sheet of {label} reaches cell {(letters + rows).decode()}, over the limit of "
                f"{SHEET_CELLS:,} cells. Delete the rows and columns beyond the table, or save it as CSV."
            )

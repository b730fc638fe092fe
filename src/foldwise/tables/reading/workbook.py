"""One sheet of an xlsx workbook."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from foldwise.errors import FoldwiseError, listing, suggestion
from foldwise.tables.reading.columns.numbers import rescaled
from foldwise.tables.reading.frames import FrameSlice
from foldwise.tables.reading.layout import HEAD_ROWS, find_layout
from foldwise.tables.reading.non_data import describe, non_data_rows, without
from foldwise.tables.reading.parts import Request, ScannedPart, Source, part_rows
from foldwise.tables.reading.workbook_xml import WorkbookXml
from foldwise.tables.table import name_key

if TYPE_CHECKING:
    import fastexcel

UNPACKED_BYTES = 1_000_000_000
SHEET_CELLS = 50_000_000
_DAY_ZERO = datetime(1899, 12, 31)  # fastexcel gives a time of day as a time on this day


def open_workbook(path: Path, label: str, request: Request) -> Source:
    import fastexcel

    xml = WorkbookXml(data := path.read_bytes(), label, UNPACKED_BYTES)
    book = fastexcel.read_excel(data)

    def load(sheet: str, skip: int, dtype: "fastexcel.DType | None") -> "fastexcel.ExcelSheet":
        return book.load_sheet(sheet, header_row=None, skip_rows=skip, schema_sample_rows=None, dtypes=dtype)

    # The table is on the first sheet that looks like one: a cover sheet has one column or very few rows.
    seen = {}
    for sheet in _candidates(xml, label, request.reading.sheet):
        xml.check_size(sheet, SHEET_CELLS)
        seen[sheet] = load(sheet, 0, "string")
        if seen[sheet].width > 1 and seen[sheet].height > 10:
            break
    sheet = max(seen, key=lambda name: seen[name].width * seen[name].height)
    text = seen[sheet].to_polars()
    layout = find_layout([[cell or "" for cell in row] for row in text.head(HEAD_ROWS).rows()], label, request)
    names, notes = layout.header or [""] * text.width, layout.notes
    if request.reading.sheet is None and len(xml.sheets) > 1:
        others = listing(repr(name) + " (hidden)" * (name in xml.hidden) for name in xml.sheets if name != sheet)
        notes = [f"Read sheet {sheet!r} of {label}, not {others} (--sheet chooses).", *notes]

    try:
        body = load(sheet, layout.start, None).to_polars() if layout.start < text.height else text.clear()
    except fastexcel.UnsupportedColumnTypeCombinationError:  # such as a duration beside text
        body = text.slice(layout.start)
    columns = [_times(column.alias("")) for column in body.get_columns()]
    if any(c.dtype == pl.String and c.str.contains(r"^-?[\d.]+$").any() for c in columns):
        exact = load(sheet, layout.start, "float").to_polars().get_columns()
        columns = [_unrounded(*pair) for pair in zip(columns, exact, strict=True)]

    places = {info.absolute_index: j for j, info in enumerate(seen[sheet].selected_columns)}
    merged = [run for run in xml.merged_down(sheet) if run.column in places and layout.start <= run.top < text.height]
    for j in {places[run.column] for run in merged}:
        rows = list(range(body.height))
        for run in (run for run in merged if places[run.column] == j):
            top, stop = run.top - layout.start, min(run.bottom + 1 - layout.start, body.height)
            rows[top:stop] = [top] * (stop - top)
        columns[j] = columns[j].gather(rows)
    if merged:
        notes.append(f"Gave each row of {len(merged):,} merged cells of {label} their value.")
    for place, count in xml.percent_cells(sheet).items():
        like = request.like.get(name_key(names[places[place]])) if place in places else None
        if place in places and not (like and like.unit is None):
            columns[places[place]] = _percentages(columns[places[place]], count)

    lines: Sequence[int] = range(layout.start + 1, layout.start + 1 + body.height)
    left_out = non_data_rows(columns, layout.header, True, request.every_record)
    notes += describe({lines[row]: what for row, what in left_out.items()}, "row", label)
    columns, lines = without(left_out, columns, lines)
    frame = pl.DataFrame([column.alias(str(j)) for j, column in enumerate(columns)])

    def scan(positions: Sequence[int], text: Collection[int]) -> Iterator[ScannedPart]:
        for start in range(0, frame.height, step := part_rows(frame.width)):
            part = FrameSlice(frame.slice(start, step))
            yield ScannedPart(part, part.read(positions, text), lines[start : start + step])

    return Source(label, names, scan, notes)


def _candidates(xml: WorkbookXml, label: str, wanted: str | None) -> list[str]:
    if wanted is None:
        return [sheet for sheet in xml.sheets if sheet not in xml.hidden] or list(xml.sheets)
    if sheets := [sheet for sheet in xml.sheets if name_key(sheet) == name_key(wanted)]:
        return sheets
    raise FoldwiseError(f"{label} has no sheet {wanted!r}. {suggestion(wanted, xml.sheets)}")


def _times(cells: pl.Series) -> pl.Series:
    """Turn dates that are only a few hours or days after the spreadsheet's day zero into times or durations."""
    if cells.dtype == pl.String and cells.str.starts_with("1899-12-31 ").any():
        return cells.str.strip_prefix("1899-12-31 ").str.replace(r"^1900-01-(\d\d) ", "${1} days ")
    if cells.dtype != pl.Datetime or not cells.count():
        return cells
    days = (cells - _DAY_ZERO).dt.total_days()
    return cells.dt.time() if (days == 0).all() else cells - _DAY_ZERO if days.is_between(0, 59).all() else cells


def _unrounded(cells: pl.Series, exact: pl.Series) -> pl.Series:
    """Restore the digits that a number loses when it shares a column with text."""
    if cells.dtype != pl.String:
        return cells
    rounded = (cells.cast(pl.Float64, strict=False) != exact).fill_null(False)
    return exact.cast(pl.String).zip_with(rounded, cells).alias("")


def _percentages(cells: pl.Series, formatted: int) -> pl.Series:
    """Write the numbers as the sheet shows them, 12.5% for 0.125, if most of them are formatted so."""
    if cells.dtype not in (pl.Float64, pl.String):
        return cells
    values = cells.cast(pl.Float64, strict=False)
    if 2 * formatted <= values.count():
        return cells
    # A fourth decimal keeps 12.345 from being taken for thousands.
    shown = rescaled(values, 100).cast(pl.String).str.strip_suffix(".0").str.replace(r"(\.\d{3})$", "${1}0") + "%"
    return shown.fill_null(cells.cast(pl.String))

"""Where the table is among the rows of a text file or a sheet: its header, and the rows that are not data."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_low

import polars as pl

from foldwise.errors import FoldwiseError, listing
from foldwise.tables.reading.cells import MISSING, NO_VALUE
from foldwise.tables.reading.options import Reading
from foldwise.tables.table import name_key

HEAD_ROWS = 100

_VALUE = re.compile(r"(?:R\$)?[^\w]{0,3}\d[\d\W]*(?:[eET][\d\W]+Z?)?|[+-]?inf(?:inity)?", re.IGNORECASE)
_TOTAL = re.compile(r"(?:grand )?totals?:?|(?:sum|summe|gesamt|totale|totaal):?", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    header: list[str] | None
    start: int  # the index of the first row of data
    notes: list[str]


def find_layout(head: Sequence[Sequence[str]], label: str, reading: Reading, known: Collection[str]) -> Layout:
    """Find the header among the first rows: the one that puts most words above columns of values.
    `known` holds the `name_key` of each column that the table is expected to have."""
    rows = {i: cells for i, row in enumerate(head) if (cells := _filled(row))}
    if not rows:
        raise FoldwiseError(f"There is no table in {label}: it is empty.")
    markers = {*MISSING, *NO_VALUE, *(marker.strip().lower() for marker in reading.missing)}

    def words(cells: dict[int, str], among: Collection[int]) -> set[str]:
        found = (cell for j, cell in cells.items() if j in among and not _VALUE.fullmatch(cell))
        return {cell for cell in found if cell.lower() not in markers}

    body = list(rows.values())[len(rows) // 2 :][:20]
    usual = median_low(map(len, body))
    votes: Counter[int] = Counter()
    for cells in body:
        for j, cell in cells.items():
            votes[j] += 1 if _VALUE.fullmatch(cell) else -(cell.lower() not in markers)
    valued = {j for j, vote in votes.items() if vote > 0}

    scores = {}
    for i, cells in rows.items():
        expected = sum(name_key(cell) in known for cell in cells.values())
        above = len(words(cells, valued))
        if expected or (above and 2 * len(cells) > usual):
            scores[i] = (expected, above, len(cells), i - 1 not in rows and i > 0)
        elif valued and len(cells) >= usual:
            break
    if scores and reading.header is not False:
        first, named = max(scores, key=scores.__getitem__), True
    else:
        lone = {i for i, cells in rows.items() if len(cells) == 1 < usual and words(cells, cells)}
        first = min(rows.keys() - lone, default=min(rows))
        named = not valued or _is_sequence([cell for j, cell in rows[first].items() if j in valued])
        named = named and "column_1" not in known if reading.header is None else reading.header

    titles = [_quote(cells) for i, cells in rows.items() if i < first]
    notes = [f"Left out above the table in {label}: {listing(titles)}."] if titles else []
    if not named:
        notes.append(f"No header was found in {label}, so columns are named by number (--header overrides).")
        return Layout(None, first, notes)
    if valued and not scores and reading.header is None:
        notes.append(f"Took {_quote(rows[first])} for the header of {label} (--no-header overrides).")
    below = rows.get(first + 1, {})
    bracketed = all(cell[0] in "([" and not _VALUE.fullmatch(cell) for cell in below.values())
    worded = sum(bool(words({j: cell}, valued)) or cell == "%" for j, cell in below.items())
    if below and (bracketed or (worded > 1 and not any(map(_VALUE.fullmatch, below.values())))):
        notes.append(f"Left out the units below the header in {label}: {_quote(below)}.")
        return Layout(list(head[first]), first + 2, notes)
    return Layout(list(head[first]), first + 1, notes)


def _filled(row: Sequence[str | None]) -> dict[int, str]:
    return {j: cell.strip() for j, cell in enumerate(row) if cell and cell.strip()}


def _quote(cells: dict[int, str]) -> str:
    return repr(" ".join(cells.values())[:60])


def _is_sequence(cells: Sequence[str]) -> bool:
    """Whether these are years, wavelengths or positions that name columns: whole and evenly rising."""
    if not all(cell.isdecimal() and len(cell) < 6 for cell in cells):
        return False
    steps = {int(after) - int(before) for before, after in pairwise(cells)}
    return len(steps) == 1 and min(steps) > 0 and (len(cells) > 4 or 1900 <= int(cells[0]) <= 2100)


def stray_rows(
    columns: Sequence[pl.Series], header: Sequence[str] | None, last: bool, keep_empty: bool
) -> dict[int, str]:
    """The rows that are not data, with what each is. `last` says that the table ends with these rows,
    and `keep_empty` that an empty row before the end is a record."""
    height = len(columns[0])
    lone = pl.Series(dtype=pl.Boolean).extend_constant(True, height)  # nothing after the first cell
    for column in columns[1:]:
        if not (lone := lone & _blank(column)).any():
            break
    empty = set((lone & _blank(columns[0])).arg_true()) if lone.any() else set()
    titles = set(lone.arg_true()) - empty if len(columns) > 2 and columns[0].dtype == pl.String else set()
    stray = dict.fromkeys(() if keep_empty else empty, "empty")

    named = [(column, name) for column, name in zip(columns, header or (), strict=False) if name.strip()]
    if len(named) > 1 and all(column.dtype == pl.String for column, _ in named):
        repeats = pl.int_range(height, eager=True)
        for column, name in named:
            cells = column.gather(repeats).str.strip_chars().str.to_lowercase()
            if (repeats := repeats.filter(cells == name.strip().lower())).is_empty():
                break
        for row in repeats:
            stray[row] = "a repeated header"
            while (row := row - 1) in empty or (row in titles and (row - 1 in empty or row + 1 in repeats)):
                stray[row] = "empty" if row in empty else "a title"

    if last:
        end = height
        while end - 1 in empty or end - 1 in titles:
            end -= 1
        gap = min((row for row in empty if row >= end), default=height)  # notes stand apart from the data
        stray |= {row: "empty" if row in empty else "a note" for row in range(gap, height)}
        for column in columns[:2] if end > 2 else ():
            cell = column[end - 1]
            if isinstance(cell, str) and _TOTAL.fullmatch(cell.strip()) and (column == cell).sum() == 1:
                stray[end - 1] = "totals"
    return stray


def _blank(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column.is_null()
    return (column.str.strip_chars() == "").fill_null(True)


def without(
    stray: dict[int, str], columns: list[pl.Series], lines: Sequence[int]
) -> tuple[list[pl.Series], Sequence[int]]:
    """The columns, and their rows' line numbers, less the stray rows."""
    if not stray:
        return columns, lines
    kept = pl.Series([row for row in range(len(lines)) if row not in stray], dtype=pl.UInt32)
    return [column.gather(kept) for column in columns], [lines[row] for row in kept]


def describe(left_out: dict[int, str], place: str, label: str) -> list[str]:
    """A note for each kind of line left out."""
    notes = []
    for what in sorted(set(left_out.values())):
        lines = sorted(line for line, kind in left_out.items() if kind == what)
        run = len(lines) > 2 and lines[-1] - lines[0] == len(lines) - 1
        which = f"{lines[0]} to {lines[-1]}" if run else listing(lines, 12)
        notes.append(f"Left out {place}{'s' * (len(lines) > 1)} {which} of {label}: {what}.")
    return notes if len(notes) < 20 else [*notes[:10], f"Left out {len(left_out):,} such {place}s in all."]

"""The rows among or below the data that are not data: blanks, repeated headers, notes and totals."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from foldwise.errors import listing
from foldwise.linalg.arrays import Floats
from foldwise.tables.reading.columns.numbers import numbers

REMARK = "a remark, "  # starts the description of words that follow a record
_TOTAL = re.compile(r"(?:(?:grand )?totals?|sum|summe|gesamt|totale|totaal):?", re.IGNORECASE)
_MEAN = re.compile(r"(?:average|avg\.?|mean):?", re.IGNORECASE)


def non_data_rows(
    columns: Sequence[pl.Series],
    header: Sequence[str] | None,
    last: bool,
    every_record: bool,
    before: Sequence[float] = (),
) -> dict[int, str]:
    """Return the rows that are not data, with what each is.

    `last` says that the table ends with these rows, and `before` has each column's sum over any earlier rows.
    With `every_record`, only a repeated header and the titles above it are left out.
    """
    height = len(columns[0])
    lone = pl.Series(dtype=pl.Boolean).extend_constant(True, height)  # nothing after the first cell
    for column in columns[1:]:
        if not (lone := lone & _blank(column)).any():
            break
    empty = set((lone & _blank(columns[0])).arg_true()) if lone.any() else set()
    titles = set(lone.arg_true()) - empty if len(columns) > 2 and columns[0].dtype == pl.String else set()
    left_out = dict.fromkeys(() if every_record else empty, "empty")

    named = [(column, name) for column, name in zip(columns, header or (), strict=False) if name.strip()]
    if len(named) > 1 and all(column.dtype == pl.String for column, _ in named):
        repeats = pl.int_range(height, eager=True)
        for column, name in named:
            cells = column.gather(repeats).str.strip_chars().str.to_lowercase()
            if (repeats := repeats.filter(cells == name.strip().lower())).is_empty():
                break
        for row in repeats:
            left_out[row] = "a repeated header"
            while (row := row - 1) in empty or (row in titles and (row - 1 in empty or row + 1 in repeats)):
                left_out[row] = "empty" if row in empty else "a title"

    if last and not every_record:
        end = height
        while end - 1 in empty or end - 1 in titles:
            end -= 1
        gap = min((row for row in empty if row >= end), default=height)  # notes stand apart from the data
        left_out |= {row: "empty" if row in empty else "a note" for row in range(gap, height)}
        left_out |= _summary_rows(columns, end, empty, before)
    return left_out


def _summary_rows(columns: Sequence[pl.Series], end: int, empty: set[int], before: Sequence[float]) -> dict[int, str]:
    """Return the totals and averages that a spreadsheet has under its data, with or without a label."""
    found: dict[int, str] = {}
    for row in range(end - 1, -1 if before else 1, -1):
        if row in empty:
            found[row] = "empty"
        elif _is_labelled_total(columns, row, len(empty)) or _is_bare_total(columns, row, before):
            found[row] = "totals"
        elif _is_labelled(columns, row, _MEAN):
            found[row] = "averages"
        else:
            break
    # "Average" is also an honest label, so unless it is under the totals, its figures must agree.
    for row in sorted(found):
        if found[row] == "totals" or (found[row] == "averages" and _holds_means(columns, row)):
            break
        if found[row] == "averages":
            del found[row]
    return found


def _holds_means(columns: Sequence[pl.Series], row: int) -> bool:
    readings = [pairs for column in columns if (pairs := list(_readings(column, row)))]
    near = (any(abs(above.mean() - value) <= 0.05 * above.std() for value, above in pairs) for pairs in readings)
    return bool(readings) and all(near)


def _is_labelled(columns: Sequence[pl.Series], row: int, label: re.Pattern[str]) -> bool:
    cells = ((column, column[row]) for column in columns[:2])
    return any(isinstance(c, str) and label.fullmatch(c.strip()) and (column == c).sum() == 1 for column, c in cells)


def _is_labelled_total(columns: Sequence[pl.Series], row: int, empty_rows: int) -> bool:
    """Whether a row is labelled "Total", and has a sum or an unusual gap, which a brand of that name would not."""
    if not _is_labelled(columns, row, _TOTAL):
        return False
    blanks = (_blank(column.head(row + 1)) for column in columns)
    return any(blank[row] and blank.sum() <= empty_rows + 1 for blank in blanks) or any(
        abs(above.sum() - value) <= 0.01 * abs(value) or abs(value) > 2 * np.abs(above).max()
        for column in columns
        for value, above in _readings(column, row)
    )


def _is_bare_total(columns: Sequence[pl.Series], row: int, before: Sequence[float]) -> bool:
    """Whether each of its cells is the sum of those above, and far larger than any of them."""

    def is_sum(column: pl.Series, earlier: float) -> bool:
        return any(
            abs(earlier + above.sum() - value) <= 1e-4 * abs(value) and abs(value) > 3 * np.abs(above).max()
            for value, above in _readings(column, row)
        )

    pairs = zip(columns, before or [0.0] * len(columns), strict=True)
    return all(
        is_sum(column, earlier) for column, earlier in pairs if column[row] is not None and str(column[row]).strip()
    )


def _readings(cells: pl.Series, row: int) -> Iterator[tuple[float, Floats]]:
    """Yield a row's number and those above it, under each decimal mark that reads them."""

    def read(part: pl.Series, decimal: str) -> pl.Series:
        return numbers(part.str.strip_chars(), decimal) if cells.dtype == pl.String else part

    for decimal in ".," if cells.dtype == pl.String else "." * cells.dtype.is_numeric():
        if (value := read(cells.slice(row, 1), decimal)[0]) and (above := read(cells.head(row), decimal)).count():
            yield value, above.drop_nulls().to_numpy()


def _blank(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column.is_null()
    return (column.str.strip_chars() == "").fill_null(True)


def without(
    left_out: dict[int, str], columns: list[pl.Series], lines: Sequence[int]
) -> tuple[list[pl.Series], Sequence[int]]:
    """Return the columns, and their rows' line numbers, without the rows that are left out."""
    if not left_out:
        return columns, lines
    kept = pl.Series([row for row in range(len(lines)) if row not in left_out], dtype=pl.UInt32)
    return [column.gather(kept) for column in columns], [lines[row] for row in kept]


def describe(left_out: dict[int, str], place: str, label: str) -> list[str]:
    """Return a note for each kind of line left out."""
    notes = []
    for what in sorted(set(left_out.values())):
        lines = sorted(line for line, kind in left_out.items() if kind == what)
        run = len(lines) > 2 and lines[-1] - lines[0] == len(lines) - 1
        which = f"{lines[0]} to {lines[-1]}" if run else listing(lines, 12)
        some = "the end of " * what.startswith(REMARK)
        notes.append(f"Left out {some}{place}{'s' * (len(lines) > 1)} {which} of {label}: {what}.")
    return notes if len(notes) < 20 else [*notes[:10], f"Left out {len(left_out):,} such {place}s in all."]

"""Where the table is among the rows of a text file or a sheet: its header, and any titles above."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_low

from foldwise.errors import FoldwiseError, listing
from foldwise.tables.reading.columns.markers import MISSING, NO_VALUE
from foldwise.tables.reading.parts import Request
from foldwise.tables.table import name_key

HEAD_ROWS = 100

_VALUE = re.compile(r"(?:R\$)?[^\w]{0,3}\d[\d\W]*(?:[eET][\d\W]+Z?)?|[+-]?inf(?:inity)?", re.IGNORECASE)
_SENTENCE = re.compile(r"[A-Z]\w*(?: \S+){3,} [a-z]+[.:]")


@dataclass(frozen=True)
class Layout:
    header: list[str] | None
    first: int  # the index of the table's first row, which is the header if it has one
    start: int  # the index of the first row of data
    notes: list[str]


def find_layout(head: Sequence[Sequence[str]], label: str, request: Request) -> Layout:
    """Find the header among the first rows.

    It is the row with most of the training columns' names, or else the one that puts most words above columns of
    values. A sentence, or a row that is much wider than the table, is a title.
    """
    reading, known = request.reading, request.like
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

    widest = max(len(head[i]) for i in list(rows)[len(rows) // 2 :])
    scores = {}
    for i, cells in rows.items():
        expected = sum(name_key(cell) in known for cell in cells.values())
        above = len(words(cells, valued))
        if expected or (above and 2 * len(cells) > usual):
            sentence = bool(_SENTENCE.fullmatch(" ".join(cells.values())))
            fits = len(cells) <= widest + 1
            scores[i] = (expected, fits, above - sentence, -abs(len(cells) - widest), i - 1 not in rows and i > 0)
        elif valued and len(cells) >= usual and len(head[i]) <= widest:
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
        return Layout(None, first, first, notes)
    if valued and not scores and reading.header is None:
        notes.append(f"Took {_quote(rows[first])} for the header of {label} (--no-header overrides).")
    below = rows.get(first + 1, {})
    bracketed = all(cell[0] in "([" and not _VALUE.fullmatch(cell) for cell in below.values())
    bracketed = bracketed and (not request.every_record or bool(words(below, valued)))
    worded = sum(bool(words({j: cell}, valued)) or cell == "%" for j, cell in below.items())
    if below and (bracketed or (worded > 1 and not any(map(_VALUE.fullmatch, below.values())))):
        notes.append(f"Left out the units below the header in {label}: {_quote(below)}.")
        return Layout(list(head[first]), first, first + 2, notes)
    return Layout(list(head[first]), first, first + 1, notes)


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number or a date, or marks a missing one."""
    return bool(_VALUE.fullmatch(cell)) or cell.lower() in (*MISSING, *NO_VALUE)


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

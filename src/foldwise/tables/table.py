"""A table: typed columns, and parts that can be loaded again and again."""

import csv
import io
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

import polars as pl

from foldwise.errors import FoldwiseError, listing, suggestion

Kind = Literal["number", "category", "date"]

DAY = 86_400_000_000  # in the microseconds in which dates are held


@dataclass(frozen=True)
class Column:
    """What one column holds and means. A model saves it, so that new rows are read as the training rows were.

    A part gives numbers as Float64, categories as trimmed String and dates as Datetime("us") with no time zone.
    A missing cell is null, never NaN.
    """

    name: str
    kind: Kind
    reading: str = ""  # what was done to the cells, in words: "decimal commas", "day/month/year"
    spelling: dict[str, str] = field(default_factory=dict)  # settles ambiguous cells of later files
    problem: str | None = None  # why it cannot be used as it is, with the remedy; raised only if it is used
    faulty_cells: tuple[str, ...] = ()  # the problem goes once these are read as missing
    missing_codes: tuple[float, ...] = ()  # numbers that stand for a missing cell, such as -999

    # Numbers
    unit: str | None = ""  # "%", "$", "bhp", "hours", or "" for none. None is not known, so signs are ignored
    time_of_day: bool = False  # the numbers are hours from midnight
    span: tuple[float, ...] = ()  # the least and greatest value, which tell 12.5% from 0.125 in later files
    typical: float = 0.0  # the median size of a percentage, likewise

    # Dates, which are the time on the local clock
    time_zone: str = ""  # the name of that clock's zone, if it is known
    utc_offsets: tuple[int, ...] = ()  # otherwise the minutes by which the cells said that it is ahead of UTC
    first_year: int = 1970  # two-digit years fall in the century that starts here

    # Categories
    literal: bool = False  # the user or the column's type says that these are labels, so no two may be merged
    kept_markers: tuple[str, ...] = ()  # labels such as NA, which elsewhere mark a missing cell
    false_true: tuple[str, ...] = ()  # its labels for false and true, if it holds just those; 0 and 1 match them
    merge_numbers: bool = False  # it held numbers with no spelling, so a later file's 1.0 and 01 match its 1


class Part(Protocol):
    """A run of consecutive rows. It can be pickled, and loaded from any thread."""

    @property
    def rows(self) -> int: ...

    def load(self, names: Sequence[str]) -> pl.DataFrame:
        """Return the named columns, in that order."""


@dataclass(frozen=True)
class Table:
    columns: tuple[Column, ...]
    parts: tuple[Part, ...]
    notes: tuple[str, ...] = ()  # how the source was read, and each line and column left out
    files: tuple[Path, ...] = ()
    unread: tuple[str, ...] = ()  # the columns that the job does not use, whose cells load as the source holds them

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    def find(self, names: Iterable[str], unlike: Collection[str] = ()) -> list[Column]:
        """Return the columns with these names, ignoring case and padding where no name matches exactly.

        The error names every absent column. It does not suggest any name in `unlike` as the one meant.
        """
        exact = {column.name: column for column in self.columns}
        loose = {name_key(column.name): column for column in reversed(self.columns)}
        found = [(name, exact.get(name) or loose.get(name_key(name))) for name in names]
        if absent := [name for name, column in found if column is None]:
            why = [n for n in self.notes if n.startswith("No header") or any(repr(name) in n for name in absent)]
            others = [other for other in exact if other not in unlike]
            advice = dict.fromkeys(suggestion(name, others) for name in absent[:6] if others)
            lacking = f"The table has no column{'s' * (len(absent) > 1)} {listing(map(repr, absent), 20)}."
            raise FoldwiseError(" ".join([lacking, *why, *(advice or ["Add them." if absent[1:] else "Add it."])]))
        return [column for _, column in found if column]


def check_usable(columns: Iterable[Column], remedy: str = "") -> None:
    """Raise one error that names every faulty column. `remedy` is a further one that the columns' role allows."""
    if not (faulty := {column.problem: column for column in columns if column.problem}):
        return
    sentences = list(faulty)
    if cells := dict.fromkeys(cell for column in faulty.values() for cell in column.faulty_cells):
        csv.writer(line := io.StringIO(), lineterminator="\n").writerow(cells)
        quoted = line.getvalue()[:-1].replace("'", "'\\''")
        names = listing((repr(column.name) for column in faulty.values() if column.faulty_cells), 20)
        sentences.append(f"To read the faulty cells of {names} as missing instead, pass --missing '{quoted}'.")
    raise FoldwiseError(" ".join([*sentences, remedy]).strip())


def name_key(name: str) -> str:
    """Return a name in lower case and without padding, so that its spellings compare equal."""
    return " ".join(name.split()).lower()


def verbatim_name(name: str) -> str:
    """Return the name under which a part loads a column's cells as they were written. No column's name is padded."""
    return f" {name} as written"

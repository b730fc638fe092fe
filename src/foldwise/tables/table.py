"""A table: typed columns, and parts that can be loaded again and again."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

import polars as pl

from foldwise.errors import FoldwiseError, suggestion

Kind = Literal["number", "category", "date"]


@dataclass(frozen=True)
class Column:
    """How one column reads. A part gives numbers as Float64, categories as trimmed String and dates as
    Datetime("us") with no time zone. A missing cell is null, never NaN."""

    name: str
    kind: Kind
    reading: str = ""  # in words, where there is something to say: "decimal commas", "day/month/year"
    spelling: dict[str, str] = field(default_factory=dict)  # settles ambiguous cells of later files
    problem: str | None = None  # why it cannot be used as it is, with the remedy; raised only if it is used


class Part(Protocol):
    """A run of consecutive rows. It can be pickled, and loaded from any thread."""

    @property
    def rows(self) -> int: ...

    def load(self, names: Sequence[str]) -> pl.DataFrame:
        """The named columns, in that order."""


@dataclass(frozen=True)
class Table:
    columns: tuple[Column, ...]
    parts: tuple[Part, ...]
    notes: tuple[str, ...] = ()  # how the source was read, and each line and column left out
    files: tuple[Path, ...] = ()

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    def find(self, names: Iterable[str], unlike: Collection[str] = ()) -> list[Column]:
        """The columns with these names, ignoring case and padding where no name matches exactly.

        An absent name is not taken for a misspelling of any in `unlike`.
        """
        exact = {column.name: column for column in self.columns}
        loose = {name_key(column.name): column for column in reversed(self.columns)}
        found = []
        for name in names:
            column = exact.get(name) or loose.get(name_key(name))
            if column is None:
                # These are the notes that can explain an absence.
                why = [note for note in self.notes if note.startswith("No header") or repr(name) in note]
                others = [other for other in exact if other not in unlike]
                advice = suggestion(name, others) if others else "Add it."
                raise FoldwiseError(" ".join([f"The table has no column {name!r}.", *why, advice]))
            found.append(column)
        return found


def check_usable(columns: Iterable[Column], remedy: str = "") -> None:
    """`remedy` is one that the columns' role allows, beside each problem's own."""
    for column in columns:
        if column.problem:
            raise FoldwiseError(f"{column.problem} {remedy}".strip())


def name_key(name: str) -> str:
    """What two spellings of one name or label share."""
    return " ".join(name.split()).lower()


def verbatim_name(name: str) -> str:
    """The name under which a part loads a column's cells as they were written. No column's name is padded."""
    return f" {name} as written"

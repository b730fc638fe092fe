"""What every kind of source offers, and the part that turns its raw cells into a table's columns."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import polars as pl

from foldwise.errors import FoldwiseError
from foldwise.tables.reading.columns.evidence import Parser
from foldwise.tables.reading.options import Reading
from foldwise.tables.reading.store import Store
from foldwise.tables.table import Column

type Extremes = tuple[float | None, float | None]

PART_CELLS = 4_000_000


def part_rows(width: int) -> int:
    return min(max(PART_CELLS // max(width, 1), 2_000), 250_000)


@contextmanager
def refusing(label: object) -> Iterator[None]:
    """Report whatever goes wrong in reading as a FoldwiseError.

    The libraries raise dozens of unrelated types for damaged input, and polars' panics are not even an Exception.
    """
    try:
        yield
    except FoldwiseError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        cause = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0] or repr(error)
        raise FoldwiseError(f"Cannot read {label}: {cause[:300].rstrip('.')}.") from error


@dataclass(frozen=True)
class Stamp:
    """A file's size and time when it was opened, by which a later change is noticed."""

    path: Path
    size: int
    modified: int

    @classmethod
    def of(cls, path: Path) -> Stamp:
        status = path.stat()
        return cls(path.absolute(), status.st_size, status.st_mtime_ns)

    def check(self) -> None:
        if Stamp.of(self.path) != self:
            raise FoldwiseError(f"{self.path} changed while it was being read. Run again once it is complete.")


@dataclass(frozen=True)
class Request:
    """What is known before a file is opened."""

    reading: Reading
    like: Mapping[str, Column]  # the training columns that the file should have, by `name_key`
    every_record: bool  # whether empty records and rows of totals are kept
    store: Store


class RawPart(Protocol):
    """Consecutive rows of a source, with their cells not yet interpreted."""

    @property
    def rows(self) -> int: ...

    def read(self, positions: Sequence[int], text: Collection[int]) -> list[pl.Series]:
        """Return the columns at these positions. A text file may give those that are not in `text` as numbers."""


@dataclass(frozen=True)
class ScannedPart:
    """A part as it is first met, with the columns that were asked for."""

    raw: RawPart
    columns: list[pl.Series]
    lines: Sequence[int]  # where each row is in its source, for messages
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Source:
    """One file or frame. `scan` goes through it once, and takes the arguments of `RawPart.read`."""

    label: str
    names: list[str]
    scan: Callable[[Sequence[int], Collection[int]], Iterator[ScannedPart]]
    notes: Sequence[str] = ()
    separator: str | None = None  # of a text file
    # The rest are for sources whose columns have types. Those can skip a column that is not needed.
    numeric: Collection[int] = ()  # the positions that hold numbers
    textual: Collection[int] = ()  # the positions that hold text
    extremes: Callable[[Sequence[int]], list[Extremes]] | None = None  # of numeric columns, quicker than a scan


@dataclass
class ParsedPart:
    """A raw part and a parser for each of its columns: the `Part` that every source gives."""

    label: str
    raw: RawPart
    positions: Mapping[str, int]
    parsers: Mapping[str, Parser | None]  # None leaves the cells as they were written
    keeps: bool = False  # whether the table is small enough to keep what has been parsed
    _unchanged: dict[str, pl.DataType] = field(default_factory=dict)  # the columns that proved to need no parsing
    _columns: dict[str, pl.Series] = field(default_factory=dict)
    _frames: dict[tuple[str, ...], pl.DataFrame] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, object]:
        """What has been kept is not sent to a cluster's workers."""
        return vars(self) | {"_columns": {}, "_frames": {}}

    @property
    def rows(self) -> int:
        return self.raw.rows

    def load(self, names: Sequence[str]) -> pl.DataFrame:
        if (frame := self._frames.get(key := tuple(names))) is not None:
            return frame
        if unknown := [name for name in names if name not in self.parsers]:
            raise FoldwiseError(f"There is no column {unknown[0]!r} in {self.label}.")
        if not names:
            return pl.DataFrame(height=self.rows)
        columns = self._columns if self.keeps else {}
        if new := [name for name in names if name not in columns]:
            with refusing(self.label):
                text = {self.positions[name] for name in new if not (parser := self.parsers[name]) or parser.needs_text}
                raw = self.raw.read([self.positions[name] for name in new], text)
                columns |= {name: self._parsed(name, cells) for name, cells in zip(new, raw, strict=True)}
        frame = pl.DataFrame([columns[name] for name in names])
        return self._frames.setdefault(key, frame) if self.keeps else frame

    def _parsed(self, name: str, cells: pl.Series) -> pl.Series:
        # Text that is read again may come in another type than before.
        if (parser := self.parsers[name]) and self._unchanged.get(name) != cells.dtype:
            if (values := parser(cells)) is cells:
                self._unchanged[name] = cells.dtype
            cells = values
        return cells if cells.name == name else cells.alias(name)

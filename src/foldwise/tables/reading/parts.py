"""What every kind of source offers, and the part that turns its raw cells into a table's columns."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import polars as pl

from foldwise.errors import FoldwiseError
from foldwise.tables.reading.cells import floats, labels, numbers, trimmed
from foldwise.tables.reading.dates import dates, instants
from foldwise.tables.table import Kind


def part_rows(width: int) -> int:
    return min(max(4_000_000 // max(width, 1), 2_000), 250_000)


@contextmanager
def refusing(label: object) -> Iterator[None]:
    """Report as FoldwiseError whatever goes wrong in reading. The parsers underneath raise dozens of
    unrelated types for damaged input, and polars' panics are not even an Exception."""
    try:
        yield
    except FoldwiseError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        cause = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0] or repr(error)
        raise FoldwiseError(f"Cannot read {label}: {cause[:300].rstrip('.')}.") from error


@dataclass(frozen=True)
class Stamp:
    """A file as it was when it was opened."""

    path: Path
    size: int
    modified: int

    @classmethod
    def of(cls, path: Path) -> "Stamp":
        status = path.stat()
        return cls(path.absolute(), status.st_size, status.st_mtime_ns)

    def check(self) -> None:
        if Stamp.of(self.path) != self:
            raise FoldwiseError(f"{self.path} changed while it was being read. Run again once it is complete.")


class Piece(Protocol):
    """Consecutive rows of a source, with their cells not yet interpreted."""

    @property
    def rows(self) -> int: ...

    def read(self, positions: Sequence[int], text: Collection[int]) -> list[pl.Series]:
        """The columns at these positions. Of a text file, any not in `text` may come as numbers."""


@dataclass(frozen=True)
class Batch:
    piece: Piece
    cells: list[pl.Series]
    lines: Sequence[int]  # where each row is in its source, for messages
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Source:
    """One file or frame. `scan` goes through it once, and takes the arguments of `Piece.read`."""

    label: str
    names: list[str]
    scan: Callable[[Sequence[int], Collection[int]], Iterator[Batch]]
    numeric: Collection[int] = ()  # positions known to hold typed numbers, which need no survey
    separator: str | None = None  # of a text file
    place: str = "row"  # what `Batch.lines` counts
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Rule:
    """How the raw cells of a column become its values. No kind means that they stay as written."""

    kind: Kind | None
    convention: str = "."  # the decimal mark of a number, or the order of a date
    digits: int = 0  # the width of labels such as "007"

    @property
    def needs_text(self) -> bool:
        return (self.kind, self.convention) != ("number", ".")

    def apply(self, cells: pl.Series, missing: Sequence[str]) -> pl.Series:
        if self.kind is None:
            return cells
        if self.kind == "number" and cells.dtype.is_numeric():
            return floats(cells, missing)
        cells = cells.alias("")
        if self.kind == "category":
            return labels(trimmed(cells, missing), self.digits)
        if self.kind == "date" and cells.dtype in (pl.Date, pl.Datetime):
            return instants(cells)
        if self.kind == "date":
            return dates(trimmed(cells, missing), self.convention)
        text = trimmed(cells, missing) if missing else cells.cast(pl.String)
        return floats(numbers(text, self.convention), missing)


@dataclass(frozen=True)
class ReadPart:
    """A piece and the rules for its columns: the `Part` that every source gives."""

    label: str
    piece: Piece
    positions: Mapping[str, int]
    rules: Mapping[str, Rule]
    missing: tuple[str, ...]

    @property
    def rows(self) -> int:
        return self.piece.rows

    def load(self, names: Sequence[str]) -> pl.DataFrame:
        if unknown := [name for name in names if name not in self.rules]:
            raise FoldwiseError(f"There is no column {unknown[0]!r} in {self.label}.")
        if not names:
            return pl.DataFrame(height=self.rows)
        with refusing(self.label):
            text = {self.positions[name] for name in names if self.rules[name].needs_text}
            raw = self.piece.read([self.positions[name] for name in names], text)
            values = (self.rules[name].apply(c, self.missing) for name, c in zip(names, raw, strict=True))
            return pl.DataFrame([c.alias(name) for name, c in zip(names, values, strict=True)])

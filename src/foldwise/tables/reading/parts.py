"""What every kind of source offers, and the part that turns its raw cells into a table's columns."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Protocol

import polars as pl

from foldwise.errors import FoldwiseError
from foldwise.tables.reading.cells import floats, labels, numbers, trimmed
from foldwise.tables.reading.dates import dates, instants
from foldwise.tables.table import Kind

FEW_SPELLINGS = 1000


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
    textual: Collection[int] = ()  # positions known to hold text, which need none if they are known to be labels
    columnar: bool = False  # whether a column that is not needed can go unread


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
        if self.kind == "category":
            return _labels(cells, tuple(missing), self.digits)
        cells = cells.alias("")
        if self.kind == "date" and cells.dtype in (pl.Date, pl.Datetime):
            return instants(cells)
        if self.kind == "date":
            return dates(trimmed(cells, missing), self.convention)
        text = trimmed(cells, missing) if missing else cells.cast(pl.String)
        return floats(numbers(text, self.convention), missing)


def _labels(cells: pl.Series, missing: tuple[str, ...], digits: int) -> pl.Series:
    """Most columns have few spellings, the same in every part, and need no change."""
    text = cells.alias("").cast(pl.String)
    if len(spellings := text.unique()) > FEW_SPELLINGS:
        return labels(trimmed(text, missing), digits)
    if changes := _changes(frozenset(spellings.to_list()) - {None}, missing, digits):
        return text.replace(changes)
    return cells if cells.dtype == pl.String else text


@lru_cache(maxsize=1024)
def _changes(spellings: frozenset[str], missing: tuple[str, ...], digits: int) -> dict[str, str | None]:
    read = labels(trimmed(written := pl.Series(list(spellings), dtype=pl.String), missing), digits)
    return {before: after for before, after in zip(written, read, strict=True) if before != after}


@dataclass(frozen=True)
class ReadPart:
    """A piece and the rules for its columns: the `Part` that every source gives."""

    label: str
    piece: Piece
    positions: Mapping[str, int]
    rules: Mapping[str, Rule]
    missing: tuple[str, ...]
    _clean: set[str] = field(default_factory=set)  # the columns whose cells have proved to need no change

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
            return pl.DataFrame([self._read(name, cells) for name, cells in zip(names, raw, strict=True)])

    def _read(self, name: str, cells: pl.Series) -> pl.Series:
        rule = self.rules[name]
        # Text that is parsed anew may come in another type than before.
        if name not in self._clean or cells.dtype != (pl.Float64 if rule.kind == "number" else pl.String):
            if (values := rule.apply(cells, self.missing)) is cells:
                self._clean.add(name)
            cells = values
        return cells if cells.name == name else cells.alias(name)

"""What goes into deciding how a column reads, and what comes out."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Protocol

import polars as pl

from foldwise.tables.reading.columns.markers import marker_numbers
from foldwise.tables.reading.columns.tally import DATE, EXAMPLES, NUMBER, Tally
from foldwise.tables.reading.options import Reading
from foldwise.tables.table import Column


class Parser(Protocol):
    """Turns a column's raw cells into its values. It can be pickled."""

    @property
    def needs_text(self) -> bool:
        """Whether a text file's cells must come as they were written, even where they are plain numbers."""

    def __call__(self, cells: pl.Series) -> pl.Series: ...


class Unparsed:
    """The parser of a column that was not surveyed."""

    needs_text = False

    def __call__(self, cells: pl.Series) -> pl.Series:
        return cells


@dataclass(frozen=True)
class Evidence:
    """What the options, and the file as a whole, say about cells that read two ways."""

    reading: Reading
    separator: str | None
    shown: Collection[str]  # the conventions that some column proves
    predicting: bool  # whether the rows are only to be predicted, so that a value far from training gets a flag
    mixed: bool = False  # whether only some of the files have semicolons, which usually go with decimal commas


@dataclass(frozen=True)
class Inferred:
    column: Column
    parser: Parser
    note: str = ""  # for the table's notes, where values were changed


def conventions_shown(tallies: Iterable[Tally]) -> set[str]:
    pairs = ((tally, tally.shown(rivals)) for tally in tallies for rivals in (NUMBER, DATE))
    return {shown for tally, shown in pairs if shown and tally.fits[shown] >= 0.9 * tally.filled}


@dataclass(frozen=True)
class Fault:
    message: str
    cells: Collection[str] | None = None  # all the different cells at fault, or None if they are not to blame


def damage(name: str, tally: Tally, convention: str, holds: str) -> list[Fault]:
    """Return a fault that names the cells that do not read under the column's convention, if there are any."""
    if not (count := tally.filled - tally.fits[convention]):
        return []
    misfits = tally.misfits[convention]
    what = "1 cell is not one" if count == 1 else f"{count:,} of its {tally.filled:,} cells are not, such as"
    message = f"Column {name!r} should hold {holds}, but {what}: {cited(misfits)}. Correct the cell{'s' * (count > 1)}."
    # --missing 2.5 would also take the sound cells that say 2,5.
    return [Fault(message, () if convention == "," and marker_numbers(tuple(misfits)) else misfits)]


def cited(examples: dict[str, str], most: int = 3) -> str:
    return ", ".join(f"{cell[:40]!r} ({place})" for cell, place in list(examples.items())[:most])


def problem(faults: Collection[Fault]) -> str | None:
    return " ".join(fault.message for fault in faults) or None


def faulty_cells(faults: Iterable[Fault]) -> tuple[str, ...]:
    """Return the cells to read as missing, if they are few enough to list and that mends them all."""
    blamed = [fault.cells for fault in faults if fault.cells is not None]
    cells = tuple(cell for found in blamed for cell in found)
    listable = all(0 < len(found) < EXAMPLES for found in blamed)
    return cells if listable and all(len(cell) <= 80 and cell.isprintable() for cell in cells) else ()


def blanks(tally: Tally) -> list[str]:
    """Return words for the dashes and the like that were read as missing."""
    count = tally.present - tally.filled
    return [f"{count:,} {'cells' if count > 1 else 'cell'} like '-' or 'none' read as missing"] if count else []

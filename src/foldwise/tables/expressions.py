"""Arithmetic on a table's columns, such as log(wage), held as plain data and offered as further columns."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats, Integers
from foldwise.tables.table import Column, Part, Table

FUNCTIONS: dict[str, Callable[..., Floats]] = {
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "abs": np.abs,
    "sin": np.sin,
    "cos": np.cos,
    "I": np.asarray,
}
COMPARISONS: dict[str, Callable[..., Floats]] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}
ARITHMETIC: dict[str, Callable[..., Floats]] = {
    "+": lambda *addends: reduce(np.add, addends),
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "negate": np.negative,
}
OPERATIONS = FUNCTIONS | COMPARISONS | ARITHMETIC
LEAVES = ("column", "number", "text")
LABELS = "labels"  # the operation that gives a label for each combination of its arguments' values
BETWEEN_LABELS = "\x1f"  # the unit separator, which no label holds


@dataclass(frozen=True)
class Expression:
    """A column, a constant, or an operation on other expressions."""

    operation: str
    arguments: tuple[Expression, ...] = ()
    word: str = ""  # a column's name, or a constant as it was written
    written: str = field(default="", compare=False)
    start: int = field(default=0, compare=False)  # where it stands in the formula

    @property
    def name(self) -> str:
        """The name of the column that holds its values."""
        return self.word if self.operation == "column" else self.written

    @property
    def reads(self) -> list[str]:
        return list(dict.fromkeys(part.word for part in self.parts() if part.operation == "column"))

    @property
    def column(self) -> Column:
        return Column(self.name, "category" if self.operation == LABELS else "number", literal=True)

    def parts(self) -> Iterator[Expression]:
        """Itself and everything inside it, innermost first."""
        for argument in self.arguments:
            yield from argument.parts()
        yield self

    def cells(self, frame: pl.DataFrame) -> pl.Series:
        """Null where a column that it reads is missing, and infinite where it is undefined, as log(-1) is."""
        if self.operation == "column":
            return frame.get_column(self.word)
        if self.operation == LABELS:
            parts = [as_text(argument.cells(frame)).alias(str(k)) for k, argument in enumerate(self.arguments)]
            return pl.DataFrame(parts).select(pl.concat_str(pl.all(), separator=BETWEEN_LABELS).alias(self.name))[:, 0]
        with np.errstate(all="ignore"):
            values = np.broadcast_to(self._values(frame), frame.height)
        cells = pl.Series(
            self.name, values if np.isfinite(values.sum()) else np.where(np.isnan(values), np.inf, values)
        )
        for name in self.reads:
            if (read := frame.get_column(name).alias("")).has_nulls():
                cells = cells.scatter(read.is_null().arg_true(), None)
        return cells

    def _values(self, frame: pl.DataFrame) -> Floats:
        if self.operation == "column":
            return frame.get_column(self.word).to_numpy()
        if self.operation in LEAVES:
            return np.array(float(self.word) if self.operation == "number" else self.word)
        given = [argument._values(frame) for argument in self.arguments]
        values = np.asarray(OPERATIONS[self.operation](*given), dtype=np.float64)
        if self.operation in COMPARISONS and all(one.dtype.kind == "f" for one in given):
            return np.where(np.isnan(given[0]) | np.isnan(given[1]), np.nan, values)
        return values


def as_text(cells: pl.Series) -> pl.Series:
    """Numbers and dates as the labels that a reader expects: 4 for 4.0, and a day without its midnight."""
    cells = cells.alias("")
    if cells.dtype == pl.String:
        return cells
    if cells.dtype.is_temporal():
        return cells.dt.strftime("%Y-%m-%d %H:%M:%S%.f").str.strip_suffix(" 00:00:00")
    whole = cells.cast(pl.Int64, strict=False)
    return whole.cast(pl.String) if whole.equals(cells) else (cells + 0.0).cast(pl.String).str.strip_suffix(".0")


def dense_codes(cells: pl.Series) -> Integers:
    """Each cell's place among the distinct values, in their order from one. A missing cell is zero."""
    return cells.alias("").rank("dense").fill_null(0).to_numpy().astype(int)


def with_computed(frame: pl.DataFrame, computed: Sequence[Expression]) -> pl.DataFrame:
    """The frame with a column for each expression whose own columns it has."""
    possible = [one for one in computed if all(name in frame for name in one.reads)]
    return frame.with_columns(one.cells(frame) for one in possible) if possible else frame


@dataclass(frozen=True)
class ComputedPart:
    """A part that can also load the columns of some expressions."""

    part: Part
    computed: tuple[Expression, ...]

    @property
    def rows(self) -> int:
        return self.part.rows

    def load(self, names: Sequence[str]) -> pl.DataFrame:
        wanted = {one.name: one for one in self.computed if one.name in names}
        read = [name for name in names if name not in wanted] + [name for one in wanted.values() for name in one.reads]
        frame = self.part.load(list(dict.fromkeys(read)))
        return pl.DataFrame([wanted[name].cells(frame) if name in wanted else frame[name] for name in names])


def extended(table: Table, computed: tuple[Expression, ...]) -> Table:
    """The table, with parts that can load these expressions. Its list of columns stays as it was."""
    return replace(table, parts=tuple(ComputedPart(part, computed) for part in table.parts)) if computed else table

"""A number for each distinct value of a column, however many there are."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats, Integers, search_sorted
from foldwise.tables.dataset import Chunk, Dataset
from foldwise.tables.expressions import as_text

ROOM = 8  # whole numbers are looked up in a table if that has no more than this many entries for each of them


@dataclass(frozen=True, eq=False)
class Numbering:
    """A column's distinct values in rising order: its labels, or else its numbers or dates."""

    labels: tuple[str, ...]  # the empty label is a missing cell
    numbers: Floats

    @classmethod
    def of(cls, dataset: Dataset, column: str) -> Numbering:
        def joined(a: list[pl.Series], b: list[pl.Series]) -> list[pl.Series]:
            # Repeats are removed only once the later values are as many as the first ones, which bounds the time.
            return [pl.concat(both).unique()] if sum(map(len, both := a + b)) > 2 * len(a[0]) else both

        def distinct(chunk: Chunk) -> list[pl.Series]:
            cells = _cells(chunk.frame, column)
            return [cells.unique() if cells.dtype == pl.String else pl.Series(_distinct_numbers(cells))]

        values = pl.concat(dataset.reduce([column], distinct, joined))
        if values.dtype == pl.String:
            return cls(tuple(values.unique().sort()), np.zeros(0))
        return cls((), _distinct_numbers(values))

    @property
    def count(self) -> int:
        return len(self.labels) + len(self.numbers)

    @property
    def texts(self) -> pl.Series:
        return pl.Series(self.labels, dtype=pl.String) if self.labels else as_text(pl.Series(self.numbers))

    def codes(self, frame: pl.DataFrame, column: str) -> Integers:
        """Each row's place among the values, or `count` if it has another."""
        cells = _cells(frame, column)
        if not len(self.numbers):
            return cells.cast(self._enum, strict=False).to_physical().cast(pl.Int64).fill_null(self.count).to_numpy()
        values = cells.cast(pl.Float64, strict=False).to_numpy()  # new rows give numbered ids as labels
        if self._table is None:
            order = np.argsort(values)  # searching in order keeps to the cache
            places = np.empty(len(values), dtype=np.intp)
            places[order] = np.minimum(search_sorted(self.numbers, values[order]), self.count - 1)
        else:
            with np.errstate(invalid="ignore"):
                places = self._table.take((values - self.numbers[0]).astype(np.intp), mode="clip")
        places[self.numbers.take(places) != values] = self.count
        return places

    @cached_property
    def _enum(self) -> pl.Enum:
        return pl.Enum(self.labels)

    @cached_property
    def _table(self) -> Integers | None:
        if not _is_compact(self.numbers):
            return None
        table = np.zeros(int(self.numbers[-1] - self.numbers[0]) + 1, dtype=np.intp)
        table[(self.numbers - self.numbers[0]).astype(np.intp)] = np.arange(self.count)
        return table


def _cells(frame: pl.DataFrame, column: str) -> pl.Series:
    cells = frame.get_column(column).alias("")
    return cells.fill_null("") if cells.dtype == pl.String else cells.to_physical().cast(pl.Float64)


def _distinct_numbers(cells: pl.Series) -> Floats:
    if not _is_compact(values := cells.drop_nulls().to_numpy()):
        return np.unique(values)
    low = values.min()
    return np.asarray(np.flatnonzero(np.bincount((values - low).astype(np.intp))) + low)


def _is_compact(values: Floats) -> bool:
    return bool(len(values) and np.ptp(values) < ROOM * len(values) and (values == np.rint(values)).all())

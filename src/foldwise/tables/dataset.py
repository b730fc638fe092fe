"""The rows of a table that take part in a fit, with their target and weights."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import Floats, Integers, Mask
from foldwise.tables.runners import Runner, Threads
from foldwise.tables.table import Part, Table


@dataclass(frozen=True)
class Chunk:
    """Some rows of a dataset, loaded into a frame."""

    frame: pl.DataFrame
    y: Floats  # (rows,)
    weight: Floats | None
    number: Integers  # a row's place in the dataset
    row: Integers  # its place in the table

    @property
    def weights(self) -> Floats:
        return np.ones(len(self.y)) if self.weight is None else self.weight

    def thinned(self, most: int) -> Chunk:
        """At most this many rows, evenly spaced."""
        return self if len(self.y) <= most else self.take(np.arange(most) * len(self.y) // most)

    def take(self, rows: Integers | slice) -> Chunk:
        if isinstance(rows, slice) and rows == slice(None):
            return self
        weight = None if self.weight is None else self.weight[rows]
        return Chunk(self.frame[rows], self.y[rows], weight, self.number[rows], self.row[rows])


@dataclass(frozen=True)
class PartRows:
    """The rows of one part that are in a dataset."""

    part: Part
    first_row: int
    first_number: int
    count: int
    kept: NDArray[np.uint8] | None = None  # a bit for each row of the part; None is all

    def positions(self) -> Integers:
        return np.arange(self.count) if self.kept is None else np.flatnonzero(np.unpackbits(self.kept))


@dataclass(frozen=True)
class Dataset:
    parts: tuple[PartRows, ...]
    target: str
    weights: str | None
    runner: Runner

    @classmethod
    def of(cls, table: Table, target: str, weights: str | None, runner: Runner | None = None) -> Dataset:
        """The rows that have a target and some weight. A row of weight zero is an absent row."""
        starts = np.cumsum([0, *(part.rows for part in table.parts)]).tolist()
        parts = [PartRows(part, start, start, part.rows) for part, start in zip(table.parts, starts, strict=False)]
        everything = cls(tuple(rows for rows in parts if rows.count), target, weights, runner or Threads())
        usable = everything.where(partial(_usable, target, weights)) if everything.count else everything
        if not usable.count:
            lack = f"a value of {target!r}" + (f" and a positive {weights!r}" if weights else "")
            raise FoldwiseError(f"No usable rows: none of the {table.rows:,} rows has {lack}. Check the table.")
        return usable

    @property
    def count(self) -> int:
        return sum(rows.count for rows in self.parts)

    def reduce[Summary](
        self,
        names: Sequence[str],
        summarise: Callable[[Chunk], Summary],
        merge: Callable[[Summary, Summary], Summary],
        step: int | None = None,
    ) -> Summary:
        """One pass, which loads only these columns beside the target and weights.

        With a `step`, `summarise` gets about that many rows at a time, since a few columns can make a wide matrix.
        """
        target, weights = self.target, self.weights
        wanted = list(dict.fromkeys([target, *([weights] if weights else []), *names]))

        def on_part(rows: PartRows) -> Summary:
            frame, positions = rows.part.load(wanted), rows.positions()
            if rows.kept is not None:
                frame = frame[positions]
            weight = frame[weights].to_numpy() if weights else None
            number = rows.first_number + np.arange(rows.count)
            chunk = Chunk(frame, frame[target].to_numpy(), weight, number, rows.first_row + positions)
            if not step or (count := round(rows.count / step)) < 2:
                return summarise(chunk)
            edges = [rows.count * k // count for k in range(count + 1)]
            return reduce(merge, (summarise(chunk.take(slice(*ends))) for ends in pairwise(edges)))

        return self.runner(on_part, merge, self.parts)

    def where(self, wanted: Callable[[Chunk], Mask], names: Sequence[str] = ()) -> Dataset:
        """The rows that pass a test, numbered afresh."""

        def packed(chunk: Chunk) -> list[NDArray[np.uint8] | None]:
            return [None if (mask := wanted(chunk)).all() else np.packbits(mask)]

        parts, number = [], 0
        for rows, mask in zip(self.parts, self.reduce(names, packed, operator.add), strict=True):
            if mask is not None:
                kept = np.zeros(rows.part.rows, dtype=bool)
                kept[rows.positions()] = np.unpackbits(mask, count=rows.count)
                rows = replace(rows, count=int(kept.sum()), kept=np.packbits(kept))
            if rows.count:
                parts.append(replace(rows, first_number=number))
                number += rows.count
        return replace(self, parts=tuple(parts))

    def absent_rows(self, total: int, most: int) -> list[int]:
        """The first few of the table's `total` rows that are not in the dataset."""
        absent: list[int] = []
        reached = 0
        for rows in self.parts:
            absent += range(reached, rows.first_row)[:most]
            reached = rows.first_row + rows.part.rows
            if rows.kept is not None and len(absent) < most:
                missing = np.flatnonzero(np.unpackbits(rows.kept, count=rows.part.rows) == 0)
                absent += (rows.first_row + missing[:most]).tolist()
        return [*absent, *range(reached, total)[:most]][:most]

    def sample_positions(self, most: int, seed: int) -> Callable[[Chunk], Integers | slice]:
        """Which rows of a chunk are in a seeded sample. That is all, if there are no more than `most`."""
        if self.count <= most:
            return lambda _: slice(None)
        # One row from each of `most` equal runs, which needs no array as long as the table.
        edges = np.arange(most + 1) * self.count // most
        chosen = np.random.default_rng([seed, most]).integers(edges[:-1], edges[1:])

        def positions(chunk: Chunk) -> Integers:
            start, stop = np.searchsorted(chosen, [chunk.number[0], chunk.number[-1] + 1])
            return np.asarray(chosen[start:stop] - chunk.number[0])

        return positions


def join_chunks(chunks: Sequence[Chunk]) -> Chunk:
    if len(chunks) == 1:
        return chunks[0]
    frames, *fields = zip(*(vars(chunk).values() for chunk in chunks), strict=True)
    arrays: Any = [None if values[0] is None else np.concatenate(values) for values in fields]
    return Chunk(pl.concat(frames, rechunk=True), *arrays)


def refuse_cells(column: str, bad: Mask, rows: Integers, fault: str, remedy: str) -> None:
    """Raise if any cell is bad, naming the first."""
    if bad.any():
        raise FoldwiseError(f"Column {column!r} {fault} in data row {rows[bad][0] + 1:,}. {remedy}")


def _usable(target: str, weights: str | None, chunk: Chunk) -> Mask:
    usable = ~np.isnan(chunk.y)
    if weights:
        weight = chunk.weights
        bad = usable & ~(np.isfinite(weight) & (weight >= 0))
        remedy = "Give every row a weight of zero or more."
        refuse_cells(weights, bad, chunk.row, "has a missing, negative or infinite weight", remedy)
        usable &= weight > 0
    refuse_cells(target, usable & np.isinf(chunk.y), chunk.row, "is infinite", "Correct or empty that cell.")
    return usable

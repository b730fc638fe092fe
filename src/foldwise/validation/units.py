"""What is held out whole: a row, a group, or a moment in time.

Each kind gives its units a seeded order, and the folds follow from a unit's place in that order. So they
never depend on how the rows are cut into blocks.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial, reduce

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats, Integers, search_sorted
from foldwise.tables.dataset import Chunk, Dataset, refuse_cells
from foldwise.tables.table import DAY
from foldwise.validation.calendar_parts import cycles_of, evened, part_numbers

NO_TIME = -(2**62)
RUN = 2**16  # rows are shuffled within runs of this many, so no permutation of the whole table is held


@dataclass(frozen=True)
class RowUnits:
    count: int
    seed: int
    names: tuple[str, ...] = ()
    noun: str = "row"

    def numbers(self, chunk: Chunk) -> Integers:
        return chunk.number

    def shuffled(self, draw: int) -> Callable[[Chunk], Integers]:
        """The place of each row in a seeded order."""
        return partial(self._places, draw)

    def _places(self, draw: int, chunk: Chunk) -> Integers:
        runs = range(chunk.number[0] // RUN, chunk.number[-1] // RUN + 1)
        orders = [run * RUN + _shuffled(self.seed, draw, run, min(RUN, self.count - run * RUN)) for run in runs]
        return np.concatenate(orders)[chunk.number - runs[0] * RUN]


@dataclass(frozen=True, eq=False)
class GroupUnits:
    """Rows that agree in the named columns. Groups are numbered as they first appear."""

    names: tuple[str, ...]
    keys: Integers  # sorted
    order: Integers  # the number of the group with each key
    sizes: Integers  # by number
    seed: int
    are_subjects: bool = True  # or else each is only a row and its copies

    @classmethod
    def of(
        cls, dataset: Dataset, names: tuple[str, ...], seed: int, complete: bool, are_subjects: bool = True
    ) -> GroupUnits:
        def tally(chunk: Chunk) -> pl.DataFrame:
            if complete:
                _refuse_missing(chunk, names[0], "group")
            return pl.DataFrame({"key": row_keys(chunk.frame, names), "size": 1})

        totals = totals_by_key(dataset, names, tally)
        keys = totals["key"].to_numpy()
        order = np.argsort(keys)
        return cls(names, keys[order], order, totals["size"].to_numpy(), seed, are_subjects)

    @property
    def noun(self) -> str:
        return "group" if self.are_subjects else "distinct row"

    @property
    def count(self) -> int:
        return len(self.keys)

    def numbers(self, chunk: Chunk) -> Integers:
        return self.order[search_sorted(self.keys, row_keys(chunk.frame, self.names))]

    def shuffled(self, draw: int) -> Callable[[Chunk], Integers]:
        """The place of each row's group in a seeded order."""
        # Ordering by size, with some noise, and dealing in turn balances the rows as well as the groups.
        noisy = self.sizes * np.random.default_rng([self.seed, draw]).uniform(1, 2, self.count)
        places = np.argsort(np.argsort(-noisy))
        return lambda chunk: places[self.numbers(chunk)]


@dataclass(frozen=True)
class TimeUnits:
    names: tuple[str, ...]  # none, if the order of the rows is the time
    times: Floats  # distinct and rising
    sizes: Integers
    dated: bool  # whether the first column holds dates

    @classmethod
    def of(cls, dataset: Dataset, names: tuple[str, ...], complete: bool = True) -> TimeUnits:
        """Unless it must be `complete`, a row with no time counts as one of the earliest."""

        def tally(chunk: Chunk) -> pl.DataFrame:
            if complete:
                _refuse_bad_times(chunk, names)
            dated = bool(names) and chunk.frame.get_column(names[0]).dtype.is_temporal()
            return pl.DataFrame({"key": _times(chunk, names), "size": 1, "dated": int(dated)})

        totals = totals_by_key(dataset, names, tally).sort("key")
        return cls(names, totals["key"].to_numpy(), totals["size"].to_numpy(), bool(totals["dated"].sum()))

    @property
    def count(self) -> int:
        return len(self.times)

    def numbers(self, chunk: Chunk) -> Integers:
        return search_sorted(self.times, _times(chunk, self.names).to_numpy())

    def stretches(self, chunk: Chunk, count: int) -> Integers:
        """Each row's number among `count` stretches with about equally many times."""
        return self.numbers(chunk) * count // self.count

    @cached_property
    def cycles(self) -> tuple[int, ...]:
        """The cycles of the calendar's parts, if the time is written in those."""
        return cycles_of(self.times[self.times > NO_TIME], len(self.names)) if self.names and not self.dated else ()

    @cached_property
    def positions(self) -> Floats:
        """Where each time lies on an axis: in days from 1970, in decimal years, in its own units or by its number."""
        if self.dated:
            return self.times / DAY
        return evened(self.times, self.cycles) if self.names else np.arange(self.count) + 1.0

    def cut(self, share: float) -> int:
        """The number of times that hold about this share of the rows; never all of them or none."""
        below = np.cumsum(self.sizes)
        return int(np.clip(np.searchsorted(below, share * below[-1] + 0.5), 1, max(len(below) - 1, 1)))


def row_keys(frame: pl.DataFrame, names: tuple[str, ...]) -> Integers:
    """A 64-bit hash of the named cells."""
    return pl.DataFrame([frame.get_column(name).alias(str(k)) for k, name in enumerate(names)]).hash_rows().to_numpy()


def time_keys(frame: pl.DataFrame, names: tuple[str, ...]) -> pl.Series:
    """A number that rises with the time: of a date and its time of day, or of ever finer parts that are under 100."""
    first, *rest = (frame.get_column(name).alias("") for name in names)
    if first.dtype.is_temporal() and rest:
        return first.to_physical() + (rest[0] * (DAY // 24)).cast(pl.Int64)
    return reduce(lambda whole, part: whole * 100 + part, map(part_numbers, rest), first.to_physical())


def _times(chunk: Chunk, names: tuple[str, ...]) -> pl.Series:
    return time_keys(chunk.frame, names).fill_null(NO_TIME) if names else pl.Series(chunk.row)


@lru_cache(maxsize=16)
def _shuffled(seed: int, draw: int, run: int, length: int) -> Integers:
    return np.random.default_rng([seed, draw, run]).permutation(length)


def totals_by_key(dataset: Dataset, names: tuple[str, ...], tally: Callable[[Chunk], pl.DataFrame]) -> pl.DataFrame:
    def summed(*frames: pl.DataFrame) -> pl.DataFrame:
        return pl.concat(frames).group_by("key", maintain_order=True).sum()

    return summed(*dataset.reduce(names, lambda chunk: [summed(tally(chunk))], list.__add__))


def _refuse_bad_times(chunk: Chunk, names: tuple[str, ...]) -> None:
    for name in names:
        _refuse_missing(chunk, name, "time")
    for name in () if chunk.frame.get_column(names[0]).dtype.is_temporal() else names[1:]:
        part = part_numbers(chunk.frame.get_column(name)).to_numpy()
        remedy = "Give the largest unit first, as in --time year,month."
        refuse_cells(
            name, ~np.isin(part, range(100)), chunk.row, "is neither a month nor a whole number from 0 to 99", remedy
        )


def _refuse_missing(chunk: Chunk, name: str, role: str) -> None:
    missing = chunk.frame.get_column(name).alias("").is_null().to_numpy()
    refuse_cells(name, missing, chunk.row, "is empty", f"Every row needs a {role}: fill it in or remove the row.")

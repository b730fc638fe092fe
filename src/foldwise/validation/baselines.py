"""The naive forecasts that a model must beat: each series' own last value, and its value a season earlier."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats, Integers, search_sorted
from foldwise.tables.dataset import Chunk, Dataset
from foldwise.validation.units import GroupUnits, TimeUnits, totals_by_key

SEASONS = (4, 7, 12, 24, 52, 168, 364)  # in steps: quarters, days, months, hours and weeks in their usual cycles
LEAST_CYCLES = 1.5


@dataclass(frozen=True)
class History:
    """The mean target of each series at each time. A key is series * (the number of times) + time."""

    times: TimeUnits
    series: GroupUnits | None
    keys: Integers  # rising
    means: Floats

    @classmethod
    def of(cls, dataset: Dataset, times: TimeUnits, series: GroupUnits | None) -> History:
        empty = cls(times, series, np.zeros(0, dtype=int), np.zeros(0))

        def tally(chunk: Chunk) -> pl.DataFrame:
            key = empty._starts(chunk) + times.numbers(chunk)
            return pl.DataFrame({"key": key, "weight": chunk.weights, "total": chunk.weights * chunk.y})

        totals = totals_by_key(dataset, empty.names, tally).sort("key")
        return cls(times, series, totals["key"].to_numpy(), (totals["total"] / totals["weight"]).to_numpy())

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.times.names, *(self.series.names if self.series else ()))

    @property
    def lags(self) -> tuple[int, ...]:
        """One step for the last value, and then each season that the times hold more than one of."""
        return (1, *(season for season in SEASONS if LEAST_CYCLES * season <= self.times.count))

    def forecasts(self, chunk: Chunk, known: Integers, otherwise: Floats) -> Floats:
        """(lags, rows): each row's latest value a whole number of lags earlier, among the times up to `known`.

        A series that has no value by then gets `otherwise`.
        """
        starts, time, lags = self._starts(chunk), self.times.numbers(chunk), np.array(self.lags)[:, None]
        wanted = time + (known - time) // lags * lags
        wanted = np.where(wanted < 0, known, wanted)  # before a whole season has passed, the last value stands in
        place = search_sorted(self.keys, starts + wanted, side="right") - 1
        return np.where((place >= 0) & (self.keys[place] >= starts), self.means[place], otherwise)

    def _starts(self, chunk: Chunk) -> Integers:
        return self.series.numbers(chunk) * self.times.count if self.series else np.zeros(len(chunk.y), dtype=int)

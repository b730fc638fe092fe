"""The naive forecasts that a model must beat: each series' own last value, and its value a season earlier."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats, Integers, search_sorted
from foldwise.tables.dataset import Chunk, Dataset
from foldwise.validation.units import GroupUnits, TimeUnits, totals_by_key

SEASONS = (4, 7, 12, 24, 52, 168, 364)  # in steps: quarters, days, months, hours and weeks in their usual cycles
LEAST_CYCLES = 1.5
MOST_SEASONS_BACK = 3
LONGEST_GAP = 100_000  # in steps, which keeps the keys within 64 bits


@dataclass(frozen=True)
class History:
    """The mean target of each series at each time. A key is series * (the number of steps) + step."""

    times: TimeUnits
    series: GroupUnits | None
    steps: Integers  # each time's usual steps from the first, so that a gap keeps the seasons in place
    keys: Integers  # rising
    means: Floats

    @classmethod
    def of(cls, dataset: Dataset, times: TimeUnits, series: GroupUnits | None) -> History:
        empty = cls(times, series, _steps(times), np.zeros(0, dtype=int), np.zeros(0))

        def tally(chunk: Chunk) -> pl.DataFrame:
            key = empty._starts(chunk) + empty.steps[times.numbers(chunk)]
            return pl.DataFrame({"key": key, "weight": chunk.weights, "total": chunk.weights * chunk.y})

        totals = totals_by_key(dataset, empty.names, tally).sort("key")
        return replace(empty, keys=totals["key"].to_numpy(), means=(totals["total"] / totals["weight"]).to_numpy())

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.times.names, *(self.series.names if self.series else ()))

    @property
    def lags(self) -> tuple[int, ...]:
        """One step for the last value, and then each season that the times hold more than one of."""
        return (1, *(season for season in SEASONS if LEAST_CYCLES * season <= self.times.count))

    def forecasts(self, chunk: Chunk, known: Integers, otherwise: Floats) -> Floats:
        """(lags, rows): each row's latest value a whole number of lags earlier, among the times up to `known`.

        Where a series lacks that value in its last few seasons, its last value stands in. A series that has no value by
        then gets `otherwise`.
        """
        starts = self._starts(chunk)
        own, limit = starts + self.steps[self.times.numbers(chunk)], starts + np.where(known < 0, -1, self.steps[known])
        place = search_sorted(self.keys, limit, side="right") - 1
        last = np.where((place >= 0) & (self.keys[place] >= starts), self.means[place], otherwise)
        found = np.tile(last, (len(self.lags), 1))
        for values, lag in zip(found[1:], self.lags[1:], strict=True):
            rows, wanted = np.arange(len(own)), own + (limit - own) // lag * lag
            for _ in range(MOST_SEASONS_BACK):
                place = search_sorted(self.keys, wanted, side="right") - 1
                there = (self.keys[place] == wanted) & (wanted >= starts[rows])
                values[rows[there]] = self.means[place[there]]
                rows, wanted = rows[~there], wanted[~there] - lag
        return found

    def _starts(self, chunk: Chunk) -> Integers:
        return self.series.numbers(chunk) * (self.steps[-1] + 1) if self.series else np.zeros(len(chunk.y), dtype=int)


def _steps(times: TimeUnits) -> Integers:
    """The usual step is the mean of the gaps that are near the median one, since months differ in length.

    Only dates, months and quarters show their gaps. Other numbers may jump at each new month or year, with none.
    """
    if not (times.dated or times.cycles in ((4,), (12,))):
        return np.arange(times.count)
    gaps = np.diff(times.positions)
    typical = np.quantile(gaps, 0.5, method="lower")
    usual = gaps[np.abs(gaps / typical - 1) < 0.2].mean()
    return np.append(0, np.clip(np.round(gaps / usual), 1, LONGEST_GAP).cumsum()).astype(int)

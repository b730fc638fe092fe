"""Moving dates so that only one of their trend, month, weekday and hour changes."""

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats
from foldwise.tables.table import DAY
from foldwise.terms.sources import MONTHS, WEEKDAYS, YEAR, Source


def date_step(values: Floats, seasonal: bool) -> float:
    """In days. A model that is `seasonal` reads the month, which only a whole year keeps."""
    return YEAR if seasonal or np.ptp(values) >= 2 * YEAR else 7.0 if np.ptp(values) >= 14 else 1.0


def years_later(cells: pl.Series, years: Floats, kept: int) -> pl.Series:
    """Each date in the same month of another year, as near to its own day as a move by a multiple of `kept` allows."""
    times, offsets = cells.to_physical(), pl.Series(np.nan_to_num(years).astype(int)).cast(pl.String) + "y"
    wanted = cells.dt.offset_by(offsets).to_physical()
    moved = times + (wanted - times + kept // 2) // kept * kept
    strayed = moved.cast(cells.dtype).dt.month() != cells.dt.month()
    return (moved + strayed * (wanted - moved).sign() * kept).cast(cells.dtype)


def to_reach(cells: pl.Series, source: Source, label: str, kept: int) -> pl.Series:
    """The microseconds that take each date to this month of its year, this day of its week or this hour of its day."""
    if source.aspect == "hour":
        return (int(label[:2]) - cells.dt.hour().cast(pl.Int64)) * (DAY // 24)
    if source.aspect == "weekday":
        return (WEEKDAYS.index(label) + 1 - cells.dt.weekday().cast(pl.Int64)) * DAY
    middle = cells.dt.replace(month=MONTHS.index(label) + 1, day=15)
    return (middle.to_physical() - cells.to_physical() + kept // 2) // kept * kept

"""What a column contributes: its own values, or for a date a trend and parts of the calendar."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats
from foldwise.tables.expressions import as_text
from foldwise.tables.table import DAY, Column

Aspect = Literal["number", "category", "days", "month", "weekday", "hour", "sine", "cosine"]

# A calendar term needs this many days to be told from the trend: two cycles, or for the months one and a half.
CYCLES: dict[Aspect, float] = {"month": 540, "weekday": 13, "hour": 1.9}
TWO_CYCLES = CYCLES | {"month": 690}  # 24 monthly rows span 700 days
# These are as polars writes them, whatever the locale.
MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
# A time of day also goes round a circle, so that 23:59 is next to 00:00.
WAVES: dict[Aspect, np.ufunc] = {"sine": np.sin, "cosine": np.cos}
# A number such as 1949.083 may be a year and its month, as R writes the times of a series.
TIME_NAME, YEARS, YEAR = re.compile(r"(?i)time|date|year|period"), (1500, 2200), 365.25
MONTH_SLACK = 0.07  # of a month, which allows for rounding to two decimals


@dataclass(frozen=True)
class Source:
    column: str
    aspect: Aspect

    @property
    def name(self) -> str:
        return self.column if self.aspect in ("number", "category") else f"{self.column} ({self.aspect})"

    @property
    def numeric(self) -> bool:
        return self.aspect in ("number", "days", *WAVES)

    def numbers(self, frame: pl.DataFrame) -> Floats:
        """NaN where missing. Dates count days from 1970."""
        cells = frame.get_column(self.column)
        if self.aspect in WAVES:
            return np.asarray(WAVES[self.aspect](cells.to_numpy() * (np.pi / 12)))
        return cells.to_numpy() if self.aspect == "number" else cells.alias("").to_physical().to_numpy() / DAY

    def labels(self, frame: pl.DataFrame) -> pl.Series:
        """Empty where missing."""
        cells = self.texts(frame)
        return cells.fill_null("") if cells.has_nulls() else cells

    def texts(self, frame: pl.DataFrame) -> pl.Series:
        """The labels, but null where missing."""
        cells = frame.get_column(self.column).alias("")  # polars would take a name like ^x$ for a pattern
        if self.aspect == "category":
            return as_text(cells)  # numbers and dates can serve as labels
        if cells.dtype.is_float():  # a decimal year
            month = ((cells * 12 + MONTH_SLACK).floor() % 12).cast(pl.UInt32, strict=False)
            return pl.Series(MONTHS).gather(month)
        return cells.dt.strftime({"month": "%b", "weekday": "%a", "hour": "%Hh"}[self.aspect])

    def place(self, label: str) -> tuple[int, float, str]:
        """A key that sorts labels as a reader expects them."""
        order = {"month": MONTHS, "weekday": WEEKDAYS}.get(self.aspect, ())
        number = float(label) if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", label) else np.inf
        return (order.index(label) if label in order else len(order) + (not label), number, label.lower())


def are_months(years: Floats) -> bool:
    """Whether these decimal years each mark the start of a month."""
    return not (np.abs(12 * years - np.round(12 * years)) > MONTH_SLACK).any()


def sources_of(column: Column) -> list[Source]:
    aspects: list[Aspect] = ["days", *CYCLES] if column.kind == "date" else [column.kind]
    aspects += WAVES if column.time_of_day else ()
    if column.kind == "number" and column.span and YEARS[0] < column.span[0] < column.span[1] < YEARS[1]:
        aspects += ["month"] if TIME_NAME.search(column.name) else []
    return [Source(column.name, aspect) for aspect in aspects]

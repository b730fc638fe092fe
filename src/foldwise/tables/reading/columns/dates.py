"""Cells to dates, in the usual spellings."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import date, datetime

import polars as pl

from foldwise.tables.reading.columns.markers import present
from foldwise.tables.reading.columns.numbers import NumberParser

EITHER_ORDER = r"^\D*\d\d?[-/]"
SERIAL_ZERO = datetime(1899, 12, 30)  # spreadsheets count days from here
YEARS_AHEAD = 15  # a column of two-digit years ends no further than this in the future

_STAMP = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?<day>.+?)"
    r"(?:(?:T|,? +)(?<h>[01]?[0-9]|2[0-3]):(?<m>[0-5][0-9])(?::(?<s>[0-5][0-9](?:\.[0-9]+)?))? ?"
    r"(?<half>[ap]m)? ?(?<zone>Z|UTC|GMT|(?<sign>[+-])(?<zone_h>[0-9]{2}):?(?<zone_m>[0-9]{2})?)?)?$"
)
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_YEAR = r"(?:1[6-9]|2[01])\d\d"
_LIKELY = (
    rf"(?i)\d[-/.]\d\d?[-/.]\d|^\d{{4}}-\d\d$|^\d\d[-/]\d{{4}}$|{_MONTH}[a-z]*[-/.,' ]+\d|^q\d\W\d"
    rf"|^\d{{4}}[- ]?(?:[qmw]\d|{_MONTH})"
)

# The shape of a day, and its format once every mark is a space. ORDER is the day and month, either way round.
_SPELLINGS = (
    (r"\d{4}[-/.]\d\d?[-/.]\d\d?", "%Y %m %d"),
    (r"\d{4}-\d\d", "%Y %m"),  # 2008/09 is more often a season or a fiscal year
    (r"\d\d[-/](?:19|20)\d\d", "%m %Y"),
    (r"\d\d?[-/]\d\d?[-/]\d{4}", "ORDER %Y"),
    (r"\d\d?/\d\d?/\d\d|\d\d-\d\d-\d\d", "ORDER %y"),
    (r"\d\d?\.\d\d?\.\d{4}", "%d %m %Y"),  # no country that writes dots puts the month first
    (r"\d\d\.\d\d\.\d\d", "%d %m %y"),
    (rf"\d\d?\W+{_MONTH}\W+\d{{4}}", "%d %b %Y"),
    (rf"\d\d?\W+{_MONTH}\W+\d\d", "%d %b %y"),
    (rf"{_MONTH}\W+\d\d?\W+\d{{4}}", "%b %d %Y"),
    (rf"{_MONTH}\W+\d{{4}}", "%b %Y"),
    (rf"{_YEAR}[- ]{_MONTH}", "%Y %b"),
    (rf"{_YEAR}[- ]?w\d\d", "%G w%V"),
    (rf"{_MONTH}(?:-| ?')\d\d", "%b %y"),  # a spreadsheet's month and year; "Jan 12" may be a day
)


def split_dates(cells: pl.Series, order: str = "dmy", first_year: int = 1950) -> pl.DataFrame | None:
    """Read typed dates or trimmed text. Return None where no cell can be a date.

    `local` is the time on the clock, `offset` is its minutes ahead of UTC where the cell says so, and `short`
    marks a two-digit year. Those years fall in the century that starts at `first_year`.
    """
    if cells.dtype in (pl.Date, pl.Datetime):
        return _typed(cells.alias("cells"))
    if not cells.str.contains(_LIKELY).any():
        return None
    groups = cells.str.extract_groups(_STAMP).struct.unnest()
    written = groups["day"].unique().drop_nulls()
    days, short = _days(written, order, first_year)
    if days.null_count() == len(days):
        return None

    def amount(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(amount("h")).otherwise(amount("h") % 12 + 12 * (half == "pm"))
    offset = (60 * amount("zone_h") + amount("zone_m")) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    microseconds = (60e6 * (60 * hour + amount("m")) + 1e6 * amount("s")).round().cast(pl.Int64)
    return groups.select(
        local=pl.col("day").replace_strict(written, days, default=None) + microseconds.cast(pl.Duration("us")),
        offset=pl.when(pl.col("zone").is_not_null()).then(offset.cast(pl.Int64)),
        short=pl.col("day").is_in(written.filter(short).implode()),
    )


def _typed(cells: pl.Series) -> pl.DataFrame:
    local, offset = pl.col("cells"), pl.lit(None, pl.Int64)
    if getattr(cells.dtype, "time_zone", None):
        local, offset = local.dt.replace_time_zone(None), local.dt.base_utc_offset() + local.dt.dst_offset()
        offset = offset.dt.total_minutes()
    return cells.to_frame().select(local=local.cast(pl.Datetime("us")), offset=offset, short=False)


def _days(written: pl.Series, order: str, first_year: int) -> tuple[pl.Series, pl.Series]:
    """Return each day, and whether its year has two digits."""
    day = written.str.to_lowercase().str.replace(r"(\d)(?:st|nd|rd|th)\b", "${1}")
    day = day.str.replace(rf"({_MONTH})(?:r?uary|ch|il|e|y|ust|t|t?ember|ober)\b", "${1}")
    # Periods such as 2020M03, 2020Q2 and Q2 2020 stand for their first day.
    day = day.str.replace(rf"^({_YEAR})[- ]?m(\d\d)$", "${1}-${2}")
    day = day.str.replace(rf"^({_YEAR})[- ]?(q[1-4])$|^(q[1-4])[- ]({_YEAR})$", "${1}${4}-${2}${3}")
    day = day.str.replace_many(["-q1", "-q2", "-q3", "-q4"], ["-01", "-04", "-07", "-10"])
    spaced = day.str.replace_all(r"\W+", " ")
    days = pl.Series(dtype=pl.Datetime("us")).extend_constant(None, len(day))
    short = days.is_not_null()
    for shape, spelling in _SPELLINGS:
        if (fits := day.str.contains(f"^(?:{shape})$")).any():
            text, spelling = spaced, spelling.replace("ORDER", "%d %m" if order == "dmy" else "%m %d")
            if "%y" in spelling:
                year = first_year + (text.str.tail(2).cast(pl.Int64, strict=False) - first_year) % 100
                text, spelling = text.str.head(-2) + year.cast(pl.String), spelling.replace("%y", "%Y")
                short |= fits
            if "%V" in spelling:
                text, spelling = text.str.replace(" ?w", " w") + " 1", spelling + " %u"
            elif "%d" not in spelling:
                text, spelling = text + " 1", spelling + " %d"
            days = text.str.to_datetime(spelling, time_unit="us", strict=False).zip_with(fits, days)
    return days, short


@dataclass
class DateTally:
    """The years and time zones of a column's dates."""

    years: set[int] = field(default_factory=set)  # those written in full
    short_years: set[int] = field(default_factory=set)  # from 0 to 99
    offsets: set[int] = field(default_factory=set)
    zones: set[str] = field(default_factory=set)  # of typed columns

    def add(self, dates: pl.DataFrame) -> None:
        years = dates["local"].dt.year()
        self.years.update(years.filter(~dates["short"]).drop_nulls().unique())
        self.short_years.update(years.filter(dates["short"]).drop_nulls().unique() % 100)
        self.offsets.update(dates["offset"].drop_nulls().unique())

    def first_year(self) -> int:
        """Return the start of the century that has the column's years in its middle."""
        years = self.years or _in_full(self.short_years) or [2019]
        return max((min(years) + max(years)) // 2 - 49, max(years) - 99)


def _in_full(short_years: Collection[int]) -> list[int]:
    """Give two-digit years the centuries that keep them closest together, and that end nearest to today."""
    if not short_years:
        return []
    years, latest = sorted(short_years), date.today().year + YEARS_AHEAD
    gaps = {year: (after - year) % 100 for year, after in zip(years, [*years[1:], years[0]], strict=True)}
    last = latest - (latest - max(gaps, key=gaps.__getitem__)) % 100
    return [last - (last - year) % 100 for year in years]


@dataclass(frozen=True)
class DateParser:
    order: str = "dmy"
    first_year: int = 1950
    zone: str | int | None = None  # a name or minutes ahead of UTC, to which times with an offset are moved
    missing: tuple[str, ...] = ()
    needs_text = True

    def __call__(self, cells: pl.Series) -> pl.Series:
        typed = cells.dtype in (pl.Date, pl.Datetime)
        dates = split_dates(cells if typed else present(cells, self.missing), self.order, self.first_year)
        if dates is None:
            return pl.Series(dtype=pl.Datetime("us")).extend_constant(None, len(cells))
        if self.zone is None or self.zone == getattr(cells.dtype, "time_zone", None):
            return dates["local"]
        utc = pl.col("local") - pl.duration(minutes="offset", time_unit="us")
        if isinstance(self.zone, int):
            moved = utc + pl.duration(minutes=self.zone, time_unit="us")
        else:
            moved = utc.dt.replace_time_zone("UTC").dt.convert_time_zone(self.zone).dt.replace_time_zone(None)
        return dates.select(moved.fill_null(pl.col("local"))).to_series()


def digit_dates(numbers: pl.Series) -> pl.Series:
    """Read 20240325 as a day and 202403 as a month. Any other number is null."""
    text = numbers.alias("").cast(pl.String).str.extract(rf"^({_YEAR}\d\d(?:\d\d)?)(?:\.0)?$")
    return (text + "01").str.head(8).str.to_datetime("%Y%m%d", time_unit="us", strict=False)


@dataclass(frozen=True)
class DigitParser:
    numbers: NumberParser
    needs_text = True

    def __call__(self, cells: pl.Series) -> pl.Series:
        return digit_dates(self.numbers(cells))


@dataclass(frozen=True)
class SerialParser:
    """Reads a spreadsheet's count of days as a date, to the nearest second."""

    days: NumberParser
    needs_text = True

    def __call__(self, cells: pl.Series) -> pl.Series:
        seconds = (self.days(cells).alias("") * 86_400).round().cast(pl.Int64)
        return pl.select(pl.lit(SERIAL_ZERO) + pl.duration(seconds=pl.lit(seconds), time_unit="us")).to_series()

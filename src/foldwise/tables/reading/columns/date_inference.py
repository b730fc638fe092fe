"""How a column of dates reads: its order of day and month, its century and its time zone."""

import re
from datetime import timedelta

from foldwise.errors import listing
from foldwise.tables.reading.columns.dates import SERIAL_ZERO, DateParser, DateTally, DigitParser, SerialParser
from foldwise.tables.reading.columns.evidence import (
    Evidence,
    Fault,
    Inferred,
    blanks,
    damage,
    faulty_cells,
    problem,
)
from foldwise.tables.reading.columns.number_inference import as_numbers, decimal_mark
from foldwise.tables.reading.columns.numbers import NumberParser
from foldwise.tables.reading.columns.tally import DATE, Tally
from foldwise.tables.table import Column

_ORDERS = {"dmy": "day/month/year", "mdy": "month/day/year"}
_DATE_WORDS = {"date", "datetime", "timestamp", "datum", "fecha"}
SUMMER_TIME = 60  # minutes


def as_dates(name: str, tally: Tally, evidence: Evidence, like: Column | None = None) -> Inferred:
    order, faults, dates = tally.shown(DATE), [], tally.dates
    if order is None and "date" in tally.doubts:
        shown = [rival for rival in DATE if rival in evidence.shown]
        trained = like.spelling.get("date_order") if like else None
        if not (order := evidence.reading.date_order or (shown[0] if len(shown) == 1 else trained)):
            cell, place = tally.doubts["date"]
            remedy = "Pass --date-order dmy or --date-order mdy."
            faults.append(
                Fault(f"Column {name!r} is ambiguous: {cell!r} ({place}) may have the day or the month first. {remedy}")
            )
    faults += damage(name, tally, order or "dmy", "dates")
    words = [_ORDERS[order]] if order else []

    first_year = like.first_year if like else dates.first_year()
    if len(dates.short_years) == 100 and not like:
        faults.append(Fault(f"Column {name!r} has two-digit years that span a century or more. Write them in full."))
    elif years := [first_year + (year - first_year) % 100 for year in dates.short_years]:
        words.append("two-digit years as " + " to ".join(map(str, sorted({min(years), max(years)}))))

    time_zone, offsets = (like.time_zone, like.utc_offsets) if like else _clock(dates)
    zone: str | int | None = time_zone or None
    if offsets and not all(_is_local(offset, offsets) for offset in dates.offsets):
        zone = offsets[0]
        if len(offsets) > 1:
            faults.append(
                Fault(
                    f"Column {name!r} has times at {_named(dates.offsets)}, but the training rows had local times at "
                    f"{_named(offsets)}, which does not name their zone. Give the local times."
                )
            )
    if dates.offsets:
        words.append(f"times in {time_zone}" if time_zone else f"local times at {_named(offsets or dates.offsets)}")

    column = Column(
        name,
        "date",
        ", ".join(words + blanks(tally)),
        {"date_order": order} if order else {},
        problem(faults),
        faulty_cells(faults),
        time_zone=time_zone,
        utc_offsets=offsets,
        first_year=first_year,
    )
    return Inferred(column, DateParser(order or "dmy", first_year, zone, evidence.reading.missing))


def is_named_as_date(name: str) -> bool:
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return not _DATE_WORDS.isdisjoint(words) or words in (["day"], ["week"], ["month"], ["period"])


def holds_serials(name: str, tally: Tally, decimal: str) -> bool:
    """Whether a training column is named like a date, and holds a spreadsheet's day numbers from 1927 to 2064."""
    span = tally.spans[decimal].without_codes()
    if not (10_000 < span.low <= span.high < 60_000 and is_named_as_date(name)):
        return False
    # R and Stata count from later days, so their recent dates are as small as a spreadsheet's before 1971.
    days = (SERIAL_ZERO + timedelta(day) for day in tally.sample[decimal] if day and span.low <= day <= span.high)
    return span.high > 26_000 or all(day.day == 1 for day in days)


def as_serials(name: str, tally: Tally, evidence: Evidence) -> Inferred:
    """Read a spreadsheet's day numbers, such as 45376, as dates."""
    days, decimal = as_numbers(name, tally, evidence).column, decimal_mark(tally, evidence) or "."
    years = DateTally({SERIAL_ZERO.year + 1 + int(day / 365.25) for day in days.span})
    words = ", ".join(["a spreadsheet's day numbers", *filter(None, [days.reading])])
    column = Column(name, "date", words, {}, days.problem, days.faulty_cells, first_year=years.first_year())
    return Inferred(column, SerialParser(NumberParser(decimal, evidence.reading.missing, days.missing_codes)))


def holds_digit_dates(tally: Tally) -> bool:
    return tally.digit_dates and tally.fits["."] == tally.filled > 0 and not tally.suffixed


def may_be_quarters(tally: Tally) -> bool:
    """Whether numbers such as 202403 never get past the fourth month."""
    values = tally.sample["."].drop_nulls()
    return bool(((values < 1e6) & (values % 100 <= 4)).all())


def as_digit_dates(name: str, tally: Tally, evidence: Evidence) -> Inferred:
    span = tally.spans["."]
    years = DateTally({int(str(end)[:4]) for end in (span.low, span.high)})
    words = ", ".join([f"dates written as {span.high:.0f}", *blanks(tally)])
    column = Column(name, "date", words, first_year=years.first_year())
    return Inferred(column, DigitParser(NumberParser(".", evidence.reading.missing)))


def _clock(dates: DateTally) -> tuple[str, tuple[int, ...]]:
    """Return the zone of a training column, or else its offsets. Times from many places are moved to UTC."""
    if len(dates.zones) == 1:
        return next(iter(dates.zones)), ()
    offsets = tuple(sorted(dates.offsets))
    return ("UTC", ()) if offsets == (0,) or (offsets and offsets[-1] - offsets[0] > SUMMER_TIME) else ("", offsets)


def _is_local(offset: int, trained: tuple[int, ...]) -> bool:
    """Whether a time is on the training rows' clock, in summer or winter. UTC is taken for a conversion."""
    return offset in trained or (offset != 0 and len(trained) == 1 and abs(offset - trained[0]) == SUMMER_TIME)


def _named(offsets: tuple[int, ...] | set[int]) -> str:
    return listing(f"UTC{'-+'[m >= 0]}{abs(m) // 60:02}:{abs(m) % 60:02}" for m in sorted(offsets))

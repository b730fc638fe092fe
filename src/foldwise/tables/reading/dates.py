"""Cells to dates, in the usual spellings."""

import polars as pl

_STAMP = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?<day>.+?)"
    r"(?:(?:T|,? +)(?<h>[01]?[0-9]|2[0-3]):(?<m>[0-5][0-9])(?::(?<s>[0-5][0-9](?:\.[0-9]+)?))? ?"
    r"(?<half>[ap]m)? ?(?:Z|UTC|GMT|(?<sign>[+-])(?<zone_h>[0-9]{2}):?(?<zone_m>[0-9]{2})?)?)?$"
)
EITHER_ORDER = r"^\D*\d\d?[-/]"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_LIKELY = rf"(?i)\d[-/.]\d\d?[-/.]\d|^\d{{4}}-\d\d$|^\d\d[-/]\d{{4}}$|{_MONTH}[a-z]*[-/., ]+\d"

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
)


def dates(text: pl.Series, order: str) -> pl.Series:
    """Trimmed text as Datetime("us"), in UTC where it has an offset, and null where it is not a date."""
    found = pl.Series(dtype=pl.Datetime("us")).extend_constant(None, len(text))
    if not text.str.contains(_LIKELY).any():
        return found
    pieces = text.str.extract_groups(_STAMP).struct.unnest()
    written = pieces["day"].unique().drop_nulls()
    days = _days(written, order)
    if days.null_count() == len(days):
        return found

    def part(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64).fill_null(0)

    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(part("h")).otherwise(part("h") % 12 + 12 * (half == "pm"))
    zone = (60 * part("zone_h") + part("zone_m")) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    microseconds = (60e6 * (60 * hour + part("m") - zone) + 1e6 * part("s")).round().cast(pl.Int64)
    day = pl.col("day").replace_strict(written, days, default=None)
    return pieces.select(day + microseconds.cast(pl.Duration("us"))).to_series().alias("")


def _days(written: pl.Series, order: str) -> pl.Series:
    day = written.str.to_lowercase().str.replace(r"(\d)(?:st|nd|rd|th)\b", "${1}")
    day = day.str.replace(rf"({_MONTH})(?:r?uary|ch|il|e|y|ust|t|t?ember|ober)\b", "${1}")
    spaced = day.str.replace_all(r"\W+", " ")
    days = pl.Series(dtype=pl.Datetime("us")).extend_constant(None, len(day))
    for shape, spelling in _SPELLINGS:
        if (fits := day.str.contains(f"^(?:{shape})$")).any():
            spelling = spelling.replace("ORDER", "%d %m" if order == "dmy" else "%m %d")
            whole = spaced if "%d" in spelling else spaced + " 1"
            spelling += "" if "%d" in spelling else " %d"
            days = whole.str.to_datetime(spelling, time_unit="us", strict=False).zip_with(fits, days)
    return days


def instants(cells: pl.Series) -> pl.Series:
    """Typed dates as Datetime("us"), in UTC where they have a time zone."""
    if getattr(cells.dtype, "time_zone", None):
        cells = cells.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return cells.cast(pl.Datetime("us"))

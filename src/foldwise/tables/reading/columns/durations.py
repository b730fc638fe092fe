"""Cells to times of day and durations."""

from dataclasses import dataclass

import polars as pl

from foldwise.tables.reading.columns.markers import present

SECONDS_IN = {"week": 604_800, "day": 86_400, "d": 86_400, "hour": 3600, "hr": 3600, "h": 3600}
SECONDS_IN |= {"minute": 60, "min": 60, "second": 1, "sec": 1, "s": 1}

_LIKELY = r"(?i)^-?p?t?[0-9.,]+ ?(?::[0-5][0-9]|[dhms]|[ap]\.?m)"
_AMOUNT = r"[0-9]+(?:\.[0-9]+)?"
_CLOCK = (
    r"^(?<minus>-)?(?:(?<d>[0-9]+) ?days?,? \+?)?(?<h>[0-9]+):(?<m>[0-5][0-9](?:\.[0-9]+)?)"
    r"(?::(?<s>[0-5][0-9](?:\.[0-9]+)?))? ?(?:(?<half>[ap])\.?m\.?)?$"
)
_WORDS = (
    rf"^(?<minus>-)?p?(?:(?<d>{_AMOUNT}) ?d(?:ays?)?,? ?)?t?(?:(?<h>{_AMOUNT}) ?h(?:ours?|rs?)?,? ?)?"
    rf"(?:(?<m>{_AMOUNT}) ?m(?:in(?:ute)?s?)?,? ?)?(?:(?<s>{_AMOUNT}) ?s(?:ec(?:ond)?s?)?)?$"
)


def split_durations(text: pl.Series) -> pl.DataFrame | None:
    """Read trimmed cells as `seconds`, and name the `form` of each. Return None where no cell can be one.

    The forms are "h:m", "m:s" (which has a fraction), "h:m:s", "am" (a twelve-hour clock), "days" (days and a
    clock), "words" (as in "1h 30m") and "word" (as in "90 min"). The first of two fields is taken for hours.
    """
    if not text.str.contains(_LIKELY).any():
        return None
    text = text.str.to_lowercase().str.replace(r"([0-9]),([0-9])", "${1}.${2}")
    text = text.str.replace(r"^(1[0-2]|[1-9])( ?[ap]\.?m)", "${1}:00${2}").str.replace(r"(h ?[0-5][0-9])$", "${1}m")
    d, h, m, s = (pl.col(name).cast(pl.Float64).fill_null(0) for name in "dhms")
    minus = pl.when(pl.col("minus").is_null()).then(1).otherwise(-1)
    has = {name: pl.col(name).is_not_null() for name in (*"dhms", "half")}

    hour = pl.when(has["half"]).then(h % 12 + 12 * (pl.col("half") == "p")).otherwise(h)
    seconds = 3600 * hour + 60 * m + s
    forms = {"am": has["half"], "days": has["d"], "h:m:s": has["s"], "m:s": pl.col("m").str.contains(r"\.")}
    clock = text.str.extract_groups(_CLOCK).struct.unnest()
    clock = clock.select(
        # Python and pandas write minus an hour as "-1 days +23:00:00".
        seconds=pl.when(has["d"]).then(86_400 * d * minus + seconds).when(has["h"]).then(seconds * minus),
        form=pl.coalesce(pl.when(test).then(pl.lit(form)) for form, test in (forms | {"h:m": has["h"]}).items()),
    )
    if not clock["seconds"].has_nulls():
        return clock
    count = pl.sum_horizontal(has[name] for name in "dhms")
    words = text.str.extract_groups(_WORDS).struct.unnest()
    words = words.select(
        seconds=pl.when(count > 0).then(minus * (86_400 * d + 3600 * h + 60 * m + s)),
        form=pl.when(count > 1).then(pl.lit("words")).when(count > 0).then(pl.lit("word")),
    )
    return pl.DataFrame({name: clock[name].fill_null(words[name]) for name in clock.columns})


def typed_seconds(cells: pl.Series) -> pl.Series:
    """Return a Time or Duration column as seconds."""
    return _divided(cells.to_physical(), {"ns": 1e9, "us": 1e6, "ms": 1e3}[getattr(cells.dtype, "time_unit", "ns")])


def _divided(values: pl.Series, divisor: float) -> pl.Series:
    """Divide in NumPy. polars multiplies by the reciprocal, which makes 4.500000000000001 of 16,200 over 3,600."""
    return pl.Series(values.to_numpy() / divisor, nan_to_null=True)


@dataclass(frozen=True)
class DurationParser:
    minutes_first: bool = False  # whether 6:05 is six minutes and five seconds
    unit_seconds: int = 3600  # the seconds in the column's unit
    missing: tuple[str, ...] = ()
    needs_text = True

    def __call__(self, cells: pl.Series) -> pl.Series:
        if cells.dtype in (pl.Time, pl.Duration):
            return _divided(typed_seconds(cells), self.unit_seconds)
        if (split := split_durations(present(cells, self.missing))) is None:
            return pl.Series(dtype=pl.Float64).extend_constant(None, len(cells))
        short = split["form"].is_in(["m:s", "h:m"] if self.minutes_first else ["m:s"]).fill_null(False)
        return _divided(_divided(split["seconds"], 60).zip_with(short, split["seconds"]), self.unit_seconds)

"""The ways in which people write that a cell is missing."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import lru_cache

import polars as pl

MISSING = (
    *("", "na", "n/a", "n.a.", "nan", "nat", "null", "<na>", "\\n", "?", "#n/a", "#nv", "#div/0!"),
    *("#value!", "#ref!", "#name?", "#num!", "#null!", "**", "***", "****", "*****"),
)
# These can be labels, so they mean "missing" only among numbers or dates.
NO_VALUE = (
    *("none", "missing", "unknown", "-", "--", "---", "\u2013", "\u2014", ".", "..", "...", "\u2026", "*"),
    *(":", *(f": {flag}" for flag in "bcdenpuz"), "[c]", "[x]", "[z]", "(d)", "(na)", "(x)"),  # statistical offices
)


def trimmed(cells: pl.Series) -> pl.Series:
    """Return the cells as text without padding."""
    return cells.alias("").cast(pl.String).str.strip_chars(" \t\r\n\0\u00a0\u202f\u3000\u200b\ufeff")


def is_marker(text: pl.Series, markers: Collection[str]) -> pl.Series:
    """Return which cells are among the markers, whatever their case."""
    return text.str.to_lowercase().is_in([marker.strip().lower() for marker in markers])


def present(cells: pl.Series, missing: Sequence[str] = ()) -> pl.Series:
    """Return trimmed text, with null for the usual markers and for those in `missing`."""
    text = trimmed(cells)
    return text.set(is_marker(text, (*MISSING, *missing)), None)


@lru_cache(maxsize=64)
def marker_numbers(markers: tuple[str, ...]) -> tuple[float, ...]:
    """Return the markers that are plain numbers, such as -999. Those match by value."""
    found = []
    for marker in markers:
        with suppress(ValueError):
            found.append(float(marker))
    return tuple(found)


def floats(cells: pl.Series, codes: Sequence[float] = ()) -> pl.Series:
    """Return typed numbers as Float64, with null for NaN and for the codes."""
    values = cells if cells.dtype == pl.Float64 else cells.cast(pl.Float64)
    if cells.dtype == pl.Float32:  # which cannot hold a code such as -999.9 exactly
        codes = [*codes, *pl.Series(codes, dtype=pl.Float32)]
    total = values.sum()
    if total != total:  # a sum finds NaN several times faster than a mask does
        values = values.alias("").fill_nan(None)
    if codes:
        values = values.alias("").set(values.alias("").is_in(list(codes)), None)
    return values

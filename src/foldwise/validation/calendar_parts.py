"""Times that are written as a year and its parts, in several columns or as digits such as 202412 and 20241231.

Both give a key with two digits for each part. Such keys sort rightly, but they jump at each new year.
"""

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats
from foldwise.terms.sources import MONTHS

USUAL_CYCLES = (4, 12, 24, 31, 53, 60, 100)  # how many of one part make the next larger one
YEARS = (1800, 2200)


def part_numbers(cells: pl.Series) -> pl.Series:
    """Numbers stay as they are. English names of months, whole or short, become numbers, and other labels null."""
    if cells.dtype != pl.String:
        return cells
    short = cells.alias("").str.to_titlecase().str.extract(r"^(...)(?:r?uary|ch|il|e|y|ust|t|t?ember|ober)?\.?$")
    return short.replace_strict(MONTHS, range(1, 13), default=None, return_dtype=pl.Float64)


def cycles_of(keys: Floats, columns: int) -> tuple[int, ...]:
    """For each part after the first, how many of it make a whole. There are none if the keys are plain numbers."""
    parts = columns - 1 or next((count for count in (1, 2) if _are_digits(keys, count)), 0)
    largest = ((keys // 100**place % 100).max(initial=0) for place in reversed(range(parts)))
    return tuple(next(cycle for cycle in USUAL_CYCLES if cycle >= most) for most in largest)


def evened(keys: Floats, cycles: tuple[int, ...]) -> Floats:
    """The keys as decimal years, in which December is as near to January as to November."""
    fraction: Floats = np.zeros(len(keys))
    for cycle in reversed(cycles):
        keys, part = np.divmod(keys, 100)
        fraction = (part - 1 + fraction) / cycle
    return np.asarray(keys + fraction)


def _are_digits(keys: Floats, parts: int) -> bool:
    year, rest = np.divmod(keys, 100**parts)
    part = rest // 100 ** (parts - 1)
    return bool(((YEARS[0] <= year) & (year <= YEARS[1]) & (part >= 1) & (part <= 53) & (keys % 1 == 0)).all())

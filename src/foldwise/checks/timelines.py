"""Which columns could say when a row was observed."""

import re
from collections.abc import Iterator
from itertools import product

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats
from foldwise.tables.table import Column
from foldwise.terms.survey import Survey
from foldwise.validation.calendar_parts import part_numbers
from foldwise.validation.units import time_keys

# "Time" and "days" are not on the list, since they are as often a dose or a duration.
DATE_NAME = re.compile(r"(?i)(^|[^a-z])(year|yr|date|datetime|timestamp|month|week|quarter|qtr|period)($|[^a-z])")
RATE_NAME = re.compile(r"(?i)(^|[^a-z])per($|[^a-z])|/")
YEAR_NAME = re.compile(r"(?i)(^|[^a-z])(year|yr)($|[^a-z])")
ORIGIN_NAME = re.compile(r"(?i)birth|born|built|(^|[^a-z])dob($|[^a-z])")  # not when the row was observed
FIRST_YEAR = 1800  # no smaller number is taken for a time by its value
RUNNING = 0.99  # the rank correlation of a column with the order of the rows
LEAST_TIMES = 12
LEAST_SHARED_TIMES = 8  # where several rows share each time, as in a panel


def timelines(survey: Survey) -> Iterator[tuple[tuple[str, ...], bool]]:
    """Each one's columns, and whether the rows follow it, up or down, perhaps starting over for each site.

    A date counts in any order of the rows. A number that is only named like one must be followed.
    """
    frame, features = survey.sample.frame, survey.columns
    small = {
        source.column
        for source, extent in survey.extents.items()
        if source.aspect == "number" and extent.high < FIRST_YEAR
    }
    large = [one for one in features if one.name not in small]
    named = [one.name for one in features if one.kind == "number" and DATE_NAME.search(one.name)]
    named = [name for name in named if not RATE_NAME.search(name)]
    years = [name for name in named if YEAR_NAME.search(name) and frame[name].n_unique() > 1]
    parts = [name for name in named if name not in years and _is_whole_within(frame[name], 0, 53)]
    labels = (one.name for one in features if one.kind == "category" and years and DATE_NAME.search(one.name))
    parts += [name for name in labels if 0 < part_numbers(frame[name]).count() == frame[name].count()]
    days = [one.name for one in features if one.kind == "number" and one.name.lower() == "day"]
    days = [name for name in days if _is_whole_within(frame[name], 1, 31)]

    found: list[tuple[tuple[str, ...], bool]]
    found = [((one.name,), not ORIGIN_NAME.search(one.name)) for one in large if _is_date(one, frame)]
    clocks = [one.name for one in features if one.time_of_day]
    for ((date,), certain), clock in product(list(found), clocks):
        if (
            frame[date].dtype.is_temporal()
            and _is_followed(times := time_keys(frame, (date, clock)))
            and times.n_unique() > frame[date].n_unique()
        ):
            found.insert(0, ((date, clock), certain))
    for year, part in product(years, sorted(parts, key=lambda name: -frame[name].n_unique())):
        columns = (year, part, *(days if "month" in part.lower() else ()))
        found.append((columns, year.lower() == "year" and part.isalpha()))
    found += [((name,), False) for name in named if _is_even(frame[name])]
    found += [((one.name,), False) for one in large if one.name not in named and _reads_as_time(one, frame)]
    within_years: set[str] = set()
    for columns, certain in found:
        times = time_keys(frame, columns).drop_nulls()
        if columns[0] in within_years or times.n_unique() < (
            LEAST_TIMES if times.n_unique() == len(times) else LEAST_SHARED_TIMES
        ):
            continue
        if (followed := _is_followed(times)) or certain:
            within_years.update(columns[1:])  # alone, they would go round and round
            yield columns, followed


def sorted_columns(frame: pl.DataFrame, features: tuple[Column, ...]) -> list[str]:
    """The numbers that rise or fall from the first row to the last, whatever they are."""
    numbers = (frame.get_column(one.name) for one in features if one.kind == "number")
    return [cells.name for cells in numbers if _is_sorted(cells.to_numpy()) and cells.n_unique() >= 20]


def has_running_column(frame: pl.DataFrame, features: tuple[Column, ...]) -> bool:
    """Whether some number all but rises or falls with the rows, as a growing total does in a series."""
    marks = np.linspace(0, frame.height - 1, 12).astype(int)
    for cells in (frame.get_column(one.name) for one in features if one.kind == "number"):
        if _is_sorted(cells.to_numpy()[marks]) and cells.n_unique() >= max(len(cells) / 2, 20):
            ranks = cells.alias("").drop_nulls().rank().to_numpy()
            if abs(np.corrcoef(ranks, np.arange(len(ranks)))[0, 1]) > RUNNING:
                return True
    return False


def _is_sorted(values: Floats) -> bool:
    def one_way(some: Floats) -> bool:
        return bool((some[1:] >= some[:-1]).all() or (some[1:] <= some[:-1]).all())

    return one_way(values[:12]) and one_way(values)


def _is_followed(times: pl.Series) -> bool:
    steps = np.diff(times.drop_nulls().to_numpy())
    return bool(max((steps > 0).sum(), (steps < 0).sum()) > 0.9 * np.count_nonzero(steps))


def _reads_as_time(column: Column, frame: pl.DataFrame) -> bool:
    """Whether the numbers are evenly stepped years, or Unix seconds or milliseconds."""
    if column.kind != "number" or column.unit or not (frame.get_column(column.name).item(0) or 0) >= FIRST_YEAR:
        return False
    cells = frame.get_column(column.name).alias("")
    low, high = np.nanmin(values := cells.to_numpy()), np.nanmax(values)
    unix = any(3e8 * unit < low < high < min(3e9 * unit, 1.5 * low) for unit in (1, 1000))
    return unix or (FIRST_YEAR <= low < high <= 2100 and _is_even(cells) and not ORIGIN_NAME.search(column.name))


def _is_date(column: Column, frame: pl.DataFrame) -> bool:
    """A number counts if it reads as 20240325 does."""
    cells = frame.get_column(column.name).alias("")
    if column.kind != "number" or not 19e6 < (cells.item(0) or 0) < 21e6:
        return column.kind == "date"
    values = cells.drop_nulls()
    ends = ((values, 19e6, 21e6), (values // 100 % 100, 1, 12), (values % 100, 1, 31))
    return all(_is_whole_within(*one) for one in ends)


def _is_whole_within(cells: pl.Series, low: float, high: float) -> bool:
    values = cells.drop_nulls().to_numpy()
    return bool(((low <= values) & (values <= high) & (values == values.round())).all())


def _is_even(cells: pl.Series) -> bool:
    """Whether most steps between the values are alike."""
    steps = np.diff(cells.drop_nulls().unique().sort().to_numpy())
    return len(steps) > 0 and bool(np.isclose(steps, np.median(steps), rtol=0.05, atol=0).mean() > 0.6)

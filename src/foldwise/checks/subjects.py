"""Columns that name a subject which several rows measure, such as a patient, an animal or a shop."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from foldwise.checks.residuals import Residuals
from foldwise.checks.rows import ID_NAME
from foldwise.linalg.arrays import Floats, Integers
from foldwise.results import ErrorEstimate, Finding
from foldwise.tables.expressions import dense_codes
from foldwise.tables.table import Column
from foldwise.terms.survey import Survey
from foldwise.validation.dependence import intraclass_correlation
from foldwise.validation.units import row_keys

LEAST_SUBJECTS = 8  # fewer are treatments or kinds more often than a sample of subjects, and validate poorly
MOST_ROWS_EACH = 10  # times the number of subjects; with more, a new one is too rare an event to plan for
LEAST_ROWS_EACH = 1.8
LEAST_SHARED = 0.15  # of the unexplained variance, before holding subjects out is worth a second search
CHANCE = 0.001  # the p-value under which they share more than chance would have it
SMOOTH = 0.6  # the adjusted R2 at which a cubic in a number explains its effects too well for it to be a mere code
MANY_IDS, EVEN = 50, 0.15  # the second is the Kolmogorov distance from a uniform spread
LEAST_SERIES_LENGTH = 3
SHARED_TIMES = 0.7  # with fewer distinct times than this share of the rows, the table may hold several series
MOST_CHANGES = 0.25  # for each subject, in a column that is still a trait of subjects


def find_subject(survey: Survey, residuals: Residuals, spared: tuple[str, ...]) -> str | None:
    """The column whose rows share the most of what the other columns leave unexplained, if that is much.

    A number whose only likeness to an id is its even spread counts only if no other column does.
    """
    if len(survey.columns) < 2:
        return None
    frame = survey.sample.frame
    repeating = [one for one in survey.columns if one.name not in spared and repeats_as_subjects_do(one, frame)]
    plain = [one for one in repeating if is_laid_out_as_ids(one, frame)]
    even = (one for one in repeating if one not in plain and _is_spread_evenly(frame[one.name]))
    found = most_shared(plain, residuals) or most_shared(even, residuals)
    return found[0] if found else None


def most_shared(columns: Iterable[Column], residuals: Residuals) -> tuple[str, float] | None:
    """The column whose rows share the most of the errors' variance, and that share, if it is large."""
    shares = {}
    for column in columns:
        codes = dense_codes(residuals.sample.frame.get_column(column.name))
        if (errors := residuals.errors(column.name, codes)) is None:
            return None
        if column.kind == "category" or ID_NAME.search(column.name) or not _is_smooth(errors, codes):
            # Ranks, so that one huge error is not taken for its subject's effect.
            shares[column.name] = intraclass_correlation(pl.Series(errors).rank().to_numpy(), codes, CHANCE)
    best = max(shares, key=shares.__getitem__, default=None)
    return (best, shares[best]) if best and shares[best] >= LEAST_SHARED else None


def find_series(survey: Survey, time: pl.Series) -> str | None:
    """The column that tells apart the rows at one time, if several share times and one column plainly does."""
    frame, counts = survey.sample.frame, {}
    for column in survey.columns if time.n_unique() < SHARED_TIMES * len(time) else ():
        cells = frame.get_column(column.name).alias("series")
        few = _holds_codes(column, cells) and 1 < cells.n_unique() <= len(cells) / LEAST_SERIES_LENGTH
        if few and pl.DataFrame([cells, time.alias("time")]).n_unique() >= 0.99 * len(cells):
            counts[column.name] = cells.n_unique()
    return min(counts, key=counts.__getitem__, default=None)


def traits(frame: pl.DataFrame, subject: str, columns: Iterable[str]) -> list[str]:
    """The columns that seldom or never change within a subject, such as a patient's sex or treatment."""
    most = (1 + MOST_CHANGES) * frame.get_column(subject).n_unique()
    return [one for one in columns if one != subject and len(np.unique(row_keys(frame, (subject, one)))) <= most]


def numbered_ids(survey: Survey) -> list[str]:
    """Whole numbers that are named as an id and repeat."""
    frame = survey.sample.frame
    named = (one for one in survey.columns if one.kind == "number" and ID_NAME.search(one.name))
    return [one.name for one in named if _holds_codes(one, cells := frame[one.name]) and cells.n_unique() > 2]


def ids_as_labels(column: Column) -> Column:
    """A column of numbered ids, as new rows are to read it."""
    return replace(column, kind="category", literal=True, merge_numbers=True, reading="ids, read as labels")


def new_subject_finding(name: str, known: ErrorEstimate, new: ErrorEstimate) -> Finding:
    useless = f", which is no gain on the {new.baseline_rmse:.4g} of the mean" * (new.rmse >= 0.99 * new.baseline_rmse)
    return Finding(
        "groups",
        f"Rows with the same {name!r} are alike. For more rows of these, the RMSE is {known.rmse:.4g}; for a new "
        f"{name!r}, it is {new.rmse:.4g}{useless}. A row with a new one is flagged, and is predicted by a model that "
        f"was validated on whole held-out ones. If all your rows will be new ones, use --group {name!r}.",
        (name,),
    )


def _holds_codes(column: Column, cells: pl.Series) -> bool:
    if column.kind != "number":
        return column.kind == "category"
    values = cells.alias("").drop_nulls().to_numpy()
    return not (column.unit or (values[:20] % 1).any() or (values % 1).any())


def repeats_as_subjects_do(column: Column, frame: pl.DataFrame) -> bool:
    if not _holds_codes(column, cells := frame.get_column(column.name)):
        return False
    count = cells.n_unique()
    return count >= LEAST_SUBJECTS and LEAST_ROWS_EACH <= len(cells) / count <= MOST_ROWS_EACH * count


def _is_spread_evenly(cells: pl.Series) -> bool:
    """Whether there are many values, and the rows spread evenly over their range. Those of a quantity seldom do."""
    values = np.sort(cells.alias("").drop_nulls().to_numpy())
    gaps = (values - values[0]) / np.ptp(values) - np.linspace(0, 1, len(values))
    return cells.n_unique() >= MANY_IDS and bool(np.abs(gaps).max() < EVEN)


def is_laid_out_as_ids(column: Column, frame: pl.DataFrame) -> bool:
    """Labels always are. A number must be named as an id, have its rows together, or have equally many of each."""
    cells = frame.get_column(column.name).alias("")
    sizes = cells.unique_counts().to_numpy()
    together = cells.rle_id().n_unique() <= 1.1 * len(sizes)
    return (
        column.kind == "category" or bool(ID_NAME.search(column.name)) or together or sizes.std() < 0.4 * sizes.mean()
    )


def _is_smooth(errors: Floats, codes: Integers) -> bool:
    """Whether neighbouring values have like effects, as those of a quantity do and those of an id do not."""
    sizes = np.bincount(codes)
    means = np.bincount(codes, errors)[sizes > 0] / sizes[sizes > 0]
    means, count = means - means.mean(), len(means)
    if count < LEAST_SUBJECTS or not means.any():
        return True
    cubic = np.vander(np.linspace(-1, 1, count), 4)
    unexplained = np.square(means - cubic @ np.linalg.lstsq(cubic, means)[0]).sum() / (means @ means)
    neighbours = means[1:] @ means[:-1] / (means @ means)
    return bool(1 - unexplained * (count - 1) / (count - 4) > SMOOTH or neighbours > max(2.5 / count**0.5, 0.5))

"""Subjects that only an unused column names, so that nothing else in the fit can allow for them."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from foldwise.checks.residuals import Residuals
from foldwise.checks.subjects import CHANCE, is_laid_out_as_ids, most_shared, repeats_as_subjects_do
from foldwise.errors import FoldwiseError
from foldwise.results import Finding
from foldwise.tables.expressions import dense_codes
from foldwise.tables.table import Column
from foldwise.terms.recipes import OVERVIEW
from foldwise.terms.survey import Survey
from foldwise.terms.survey import survey as surveyed
from foldwise.validation.dependence import intraclass_correlation

MOST_COLUMNS = 30  # of each kind, used and unused
LEAST_DESIGN_EFFECT = 2.0  # the factor on some coefficient's variance


def unused_subject(survey: Survey, unread: Sequence[str], absorbed: Sequence[str], remedy: str) -> Finding | None:
    """`remedy` is the option that would take the column's name. The `absorbed` columns must have few labels.

    Rows that share their errors mislead only where they are also alike in some used column. Moulton's design effect
    measures the two together.
    """
    if survey.sampled or not (cells := _cells(survey, unread[:MOST_COLUMNS])):
        return None
    frame = survey.sample.frame.with_columns(cells)
    columns = (Column(one.name, "number" if one.dtype.is_numeric() else "category") for one in cells)
    ids = [one for one in columns if repeats_as_subjects_do(one, frame) and is_laid_out_as_ids(one, frame)]
    if not ids or any(frame.get_column(name).n_unique() > (OVERVIEW.most_labels or 0) for name in absorbed):
        return None
    used = survey.columns[:MOST_COLUMNS]
    if absorbed:
        effects = [Column(name, "category", literal=True) for name in absorbed]
        survey = surveyed(survey.dataset, [*(one for one in survey.columns if one.name not in absorbed), *effects], 0)
    residuals = Residuals(replace(survey, sample=replace(survey.sample, frame=frame)), OVERVIEW)
    if not (found := most_shared(ids, residuals)):
        return None
    (name, shared), codes = found, dense_codes(frame.get_column(found[0]))
    ranks = (dense_codes(frame.get_column(one.name)).astype(float) for one in used)
    alike = max((intraclass_correlation(one, codes, CHANCE) for one in ranks), default=0.0)
    if 1 + (len(codes) / codes.max() - 1) * shared * alike < LEAST_DESIGN_EFFECT:
        return None
    return Finding(
        "groups",
        f"Rows with the same {name!r} have like errors, but this fit takes them as independent. Its standard errors, "
        f"and its error for a new {name!r}, may be far too small. Add {remedy} {name!r}.",
        (name,),
    )


def _cells(survey: Survey, names: Sequence[str]) -> list[pl.Series]:
    """Those of the columns that could hold ids. None will do if some file lacks one, or it cannot be read."""
    try:
        frames = survey.dataset.reduce(names, lambda chunk: [chunk.frame[names]], list.__add__) if names else []
        columns = pl.concat(frames, how="vertical_relaxed").get_columns() if frames else []
    except FoldwiseError, pl.exceptions.PolarsError:
        return []
    columns = [one.fill_nan(None) if one.dtype.is_float() else one for one in columns]
    return [one for one in columns if one.dtype.is_numeric() or one.dtype in (pl.String, pl.Categorical, pl.Enum)]

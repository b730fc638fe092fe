"""What can be seen of the rows before any model is chosen: identifiers, copies, repeated subjects and time order."""

from dataclasses import dataclass, replace

from foldwise.checks import rows, subjects
from foldwise.checks.order import Order, along_a_sorted_column, along_a_timeline
from foldwise.checks.residuals import Residuals
from foldwise.checks.rows import Copies
from foldwise.results import Finding
from foldwise.terms.curves import Spline
from foldwise.terms.number import Knots
from foldwise.terms.recipes import OVERVIEW
from foldwise.terms.survey import Survey
from foldwise.validation.units import time_keys

SMOOTH = replace(OVERVIEW, curve=Knots(Spline, 6))
MOST_SMOOTHED_COLUMNS = 60
# An interaction that the fit left out would hide what a subject's rows share, from all but a flexible winner.
INTERACTING = replace(SMOOTH, tame=True, interactions=True)
MOST_INTERACTING_COLUMNS = 6


@dataclass(frozen=True)
class Structure:
    identifiers: tuple[str, ...]  # columns in which nearly every row is different
    rescanned: str | None = None  # a column whose rows all share their target, as repeated scans of one thing do
    copies: Copies | None = None
    order: Order | None = None
    series: str | None = None  # the column that tells apart the rows at one time
    subject: str | None = None  # a column whose rows are alike in what the other columns leave unexplained
    ids: tuple[str, ...] = ()  # columns of numbers that only name things

    def findings(self, survey: Survey, target: str, dropped: bool, regrouped: bool) -> list[Finding]:
        """`dropped` is whether identifiers were left out, and `regrouped` whether like rows were kept in one fold."""
        found = [rows.identifier_finding(name, survey, dropped) for name in self.identifiers]
        found += [rows.rescanned_finding(self.rescanned, survey, target, regrouped)] if self.rescanned else []
        return found + ([self.copies.finding(regrouped)] if self.copies else [])


def find_structure(
    survey: Survey, target: str, *, grouped: bool, time: tuple[str, ...] | None, series: str | None, thorough: bool
) -> Structure:
    """`grouped`, `time` and `series` are what the options already say. Only a `thorough` check looks for subjects."""
    rescanned = None if grouped else rows.rescanned_column(survey, survey.columns)
    identifiers = tuple(
        name for name in rows.identifiers(survey, survey.columns) if name not in (rescanned, *(time or ()))
    )
    if rescanned:
        return Structure(identifiers, rescanned)
    telling = survey.without(identifiers)
    copies = None if grouped else rows.copied_rows(survey, target, telling.columns)
    order = along_a_timeline(telling) if time is None and not grouped else None
    if time and not (series or grouped):
        series = subjects.find_series(telling, time_keys(survey.sample.frame, time))
    series, subject = series or (order.series if order else None), None
    if thorough and time is None and not grouped:
        smooth = Residuals(telling, SMOOTH if len(telling.columns) <= MOST_SMOOTHED_COLUMNS else OVERVIEW)
        fullest = Residuals(telling, INTERACTING) if len(telling.columns) <= MOST_INTERACTING_COLUMNS else smooth
        subject = subjects.find_subject(telling, fullest, order.columns if order else ())
        order = order or (None if subject else along_a_sorted_column(telling, smooth))
    named = {*subjects.numbered_ids(telling), series, subject} - {*(time or ())}
    ids = tuple(one.name for one in telling.columns if one.kind == "number" and one.name in named and thorough)
    return Structure(identifiers, None, copies, order, series, subject, ids)

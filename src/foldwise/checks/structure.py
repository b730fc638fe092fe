"""What can be seen of the rows before any model is fitted: identifiers, copies, repeated subjects and time order."""

from dataclasses import dataclass

from foldwise.checks import rows
from foldwise.checks.order import Order, along_a_column
from foldwise.checks.rows import Copies
from foldwise.results import Finding
from foldwise.terms.survey import Survey


@dataclass(frozen=True)
class Structure:
    identifiers: tuple[str, ...]
    subject: str | None = None  # the column that names what was measured several times
    copies: Copies | None = None
    order: Order | None = None

    def findings(self, survey: Survey, target: str, dropped: bool, regrouped: bool) -> list[Finding]:
        """`dropped` is whether identifiers were left out, and `regrouped` whether like rows were kept in one fold."""
        found = [rows.identifier_finding(name, survey, dropped) for name in self.identifiers]
        found += [rows.subject_finding(self.subject, survey, target, regrouped)] if self.subject else []
        return found + ([self.copies.finding(regrouped)] if self.copies else [])


def find_identifiers(survey: Survey, grouped: bool, time: tuple[str, ...]) -> Structure:
    """`grouped` and `time` are what the options already say of the rows."""
    subject = None if grouped else rows.repeated_subject(survey, survey.columns)
    names = rows.identifiers(survey, survey.columns)
    return Structure(tuple(name for name in names if name not in (subject, *time)), subject)


def find_structure(survey: Survey, target: str, grouped: bool, time: tuple[str, ...]) -> Structure:
    found = find_identifiers(survey, grouped, time)
    if found.subject or grouped:
        return found
    telling = survey.without(found.identifiers)
    copies = rows.copied_rows(survey, target, telling.columns)
    return Structure(found.identifiers, None, copies, None if time else along_a_column(telling))

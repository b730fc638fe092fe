"""Validation that guards against what the user did not mention: identifiers, copies, rescans and time order.

Where the right action is clear and no option says otherwise, it is taken, and a finding says so.
"""

from dataclasses import dataclass, replace

from foldwise.checks import order, rows
from foldwise.results import Finding
from foldwise.search.contest import Outcome, Progress, hold
from foldwise.search.families.registry import FAMILIES
from foldwise.search.folding import folding
from foldwise.search.options import Options
from foldwise.search.roles import Roles
from foldwise.search.study import Study
from foldwise.tables.dataset import Dataset
from foldwise.terms.survey import Survey
from foldwise.validation.units import GroupUnits, TimeUnits


@dataclass(frozen=True)
class Validation:
    roles: Roles
    study: Study
    outcome: Outcome
    findings: list[Finding]


@dataclass(frozen=True)
class Screening:
    identifiers: list[str]
    findings: list[Finding]
    together: tuple[str, ...] = ()  # rows that agree in these columns are held out as one
    noun: str = ""
    ordered: order.Order | None = None
    time: tuple[str, ...] = ()  # the columns that the folds follow, though no option asked for that


def screen(surveyed: Survey, roles: Roles, options: Options) -> Screening:
    """What can be seen before any model is fitted."""
    free, target = not (roles.group or roles.time or options.cv == "loo"), roles.target.name
    subject = None if roles.group else rows.repeated_subject(surveyed, roles.features)
    spared = (subject, roles.time and roles.time.name)
    names = [name for name in rows.identifiers(surveyed, roles.features) if name not in spared]
    findings = [rows.identifier_finding(name, surveyed, _drops(options)) for name in names]
    if subject:
        findings.append(rows.subject_finding(subject, surveyed, target, grouped=free))
        return Screening(names + [subject] * free, findings, (subject,) * free, "group")
    found = Screening(names, findings)
    telling = tuple(column for column in roles.features if column.name not in names)
    if not roles.group and (copies := rows.copied_rows(surveyed, target, telling, grouped=free)):
        found = Screening(names, [*findings, copies], tuple(column.name for column in telling) * free, "distinct row")
    if not (roles.group or roles.time) and (ordered := order.along_a_column(surveyed, telling)):
        follows = ordered.correlation and options.cv is None and options.repeats == 1
        return replace(found, ordered=ordered, time=ordered.columns if follows else ())
    return found


def _drops(options: Options) -> bool:
    return options.model == "auto" and options.features is None


def validate(
    dataset: Dataset, surveyed: Survey, roles: Roles, options: Options, screening: Screening, progress: Progress
) -> Validation:
    groups = GroupUnits.of(dataset, (roles.group.name,), options.seed, complete=True) if roles.group else None
    times = TimeUnits.of(dataset, (roles.time.name,)) if roles.time else None
    if screening.together:
        groups = replace(GroupUnits.of(dataset, screening.together, options.seed, complete=False), noun=screening.noun)
    findings, names = list(screening.findings), screening.identifiers
    if _drops(options):
        roles = roles.without(dict.fromkeys(names, "an identifier"))
        surveyed = replace(surveyed, sources=tuple(one for one in surveyed.sources if one.column not in names))

    def under(groups: GroupUnits | None, times: TimeUnits | None) -> Validation:
        study = Study(dataset, surveyed, folding(dataset, options, len(roles.features), groups, times), options)
        return Validation(roles, study, hold(study, FAMILIES[options.model](study), progress), findings)

    found = under(groups, times)
    if (ordered := screening.ordered) and not ordered.correlation:
        found.study.notes.append(f"Folds ignore the order of {ordered.name}, so the error is not that of a forecast.")
    if not (groups or times or (ordered and ordered.correlation)):
        ordered = order.along_the_rows(found.outcome.held_out)
    if ordered and ordered.correlation:
        findings.append(ordered.finding(found.outcome.error.rmse if screening.time else None))
    return under(None, TimeUnits.of(dataset, screening.time, complete=False)) if screening.time else found

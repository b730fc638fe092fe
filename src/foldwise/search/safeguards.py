"""Validation that guards against what the user did not mention: identifiers, copies, rescans and time order.

Where the right action is clear and no option says otherwise, it is taken, and a finding says so.
"""

from dataclasses import dataclass, replace

from foldwise.features.building import OVERVIEW
from foldwise.features.survey import Survey
from foldwise.results import Finding
from foldwise.search.contest import Outcome, Progress, hold
from foldwise.search.families.registry import FAMILIES
from foldwise.search.findings import order, rows
from foldwise.search.folding import folding
from foldwise.search.options import Options
from foldwise.search.roles import Roles
from foldwise.search.study import Study
from foldwise.tables.dataset import Dataset
from foldwise.validation.units import GroupUnits, TimeUnits

MOST_COLUMNS = 2000  # in the line whose residuals are checked for time order


@dataclass(frozen=True)
class Validation:
    roles: Roles
    study: Study
    outcome: Outcome
    findings: list[Finding]


@dataclass(frozen=True)
class Screening:
    identifiers: list[str]
    together: tuple[str, ...]  # rows that agree in these columns are held out as one
    noun: str
    findings: list[Finding]


def screen(surveyed: Survey, roles: Roles, options: Options) -> Screening:
    """What can be seen before any model is fitted."""
    free, target = not (roles.group or roles.time or options.cv == "loo"), roles.target.name
    subject = None if roles.group else rows.repeated_subject(surveyed, roles.features)
    spared = (subject, roles.time and roles.time.name)
    names = [name for name in rows.identifiers(surveyed, roles.features) if name not in spared]
    findings = [rows.identifier_finding(name, surveyed, _drops(options)) for name in names]
    if subject:
        findings.append(rows.subject_finding(subject, surveyed, target, grouped=free))
        return Screening(names + [subject] * free, (subject,) * free, "group", findings)
    telling = tuple(column for column in roles.features if column.name not in names)
    if not roles.group and (copies := rows.copied_rows(surveyed, target, telling, grouped=free)):
        return Screening(names, tuple(column.name for column in telling) * free, "distinct row", [*findings, copies])
    return Screening(names, (), "", findings)


def _drops(options: Options) -> bool:
    return options.model == "auto" and options.features is None


def validate(
    dataset: Dataset, surveyed: Survey, roles: Roles, options: Options, screening: Screening, progress: Progress
) -> Validation:
    groups = GroupUnits.of(dataset, (roles.group.name,), options.seed, complete=True) if roles.group else None
    times = TimeUnits.of(dataset, roles.time.name) if roles.time else None
    if screening.together:
        groups = replace(GroupUnits.of(dataset, screening.together, options.seed, complete=False), noun=screening.noun)
    findings, names = list(screening.findings), screening.identifiers
    if _drops(options):
        roles = roles.without(dict.fromkeys(names, "an identifier"))
        surveyed = replace(surveyed, sources=tuple(one for one in surveyed.sources if one.column not in names))

    def under(groups: GroupUnits | None, times: TimeUnits | None) -> Validation:
        study = Study(dataset, surveyed, folding(dataset, options, len(roles.features), groups, times), options)
        return Validation(roles, study, hold(study, FAMILIES[options.model](study), progress), findings)

    found, sample = under(groups, times), surveyed.sample
    if roles.group or times or screening.noun == "group":
        return found
    date, design = order.ordering_date(sample, roles.features), found.study.design(OVERVIEW)
    if date and design.width <= MOST_COLUMNS:
        correlation = order.correlation_by_date(design, design.affordable(sample), date)
    else:
        held = found.outcome.held_out.filter(repeat=0)
        exact = found.outcome.error.rmse <= 1e-9 * found.outcome.error.baseline_rmse
        correlation = (
            0.0 if exact or groups else order.serial_correlation((held["actual"] - held["prediction"]).to_numpy())
        )
    if not correlation:
        return found
    said = f"Each error resembles the last (correlation {correlation:.2f}), so shuffled folds flatter the model"
    if date is None:
        said += " if the rows are in time order or come in batches. If so, use --time or --group."
    elif options.cv is not None or options.repeats > 1:
        said += f". To predict the future, use --time {date!r}."
    else:
        said += (
            f": their RMSE is {found.outcome.error.rmse:.4g}. The error above comes from folds forward in {date!r}. "
        )
        said += "If you will only fill in gaps between known dates, ask for shuffled folds with --cv 10."
        said += " The test rows are still a random share; add --time to test on the latest." * isinstance(
            options.test, float
        )
        found = under(None, TimeUnits.of(dataset, date, complete=False))
    findings.append(Finding("time_order", said, (date,) if date else ()))
    return found

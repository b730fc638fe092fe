"""One fit from start to finish: roles, folds, contests, the final model and its findings."""

from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from foldwise.errors import listing
from foldwise.features.survey import Survey, refuse_infinite, survey
from foldwise.linalg.threads import one_blas_thread
from foldwise.models.fitted import Model
from foldwise.results import ErrorEstimate, Finding, Result
from foldwise.search.contest import Outcome, Progress, error_estimate, hold
from foldwise.search.explanation import effects, importances
from foldwise.search.families.registry import FAMILIES
from foldwise.search.final import final_fit
from foldwise.search.findings import errors, rows
from foldwise.search.folding import folding
from foldwise.search.forecaster import Forecaster, Neighbourhood
from foldwise.search.options import Options
from foldwise.search.roles import Roles, set_aside
from foldwise.search.study import Study
from foldwise.tables.dataset import Chunk, Dataset
from foldwise.tables.runners import Runner
from foldwise.tables.table import Table
from foldwise.validation.assessment import MOST_ROWS_KEPT, Assessor, HeldOut, predict_by_fold
from foldwise.validation.calibration import Calibration
from foldwise.validation.error_interval import Refitting
from foldwise.validation.units import GroupUnits, TimeUnits

MOST_POINTS = 2000


@dataclass(frozen=True)
class Job:
    table: Table
    roles: Roles
    options: Options
    test_table: Table | None
    runner: Runner
    command: str
    version: str
    progress: Progress


def run(job: Job) -> tuple[Result, Forecaster]:
    # Folds and blocks keep the cores busy, except while one large kernel matrix is decomposed.
    with nullcontext() if job.options.model == "kernel" else one_blas_thread():
        return _run(job)


def _run(job: Job) -> tuple[Result, Forecaster]:
    table, options, roles = job.table, job.options, job.roles
    weights = roles.weights.name if roles.weights else None
    dataset = usable = Dataset.of(table, roles.target.name, weights, job.runner)
    test = None if job.test_table is None else Dataset.of(job.test_table, roles.target.name, weights, job.runner)
    if isinstance(options.test, float):
        dataset, test = set_aside(usable, roles, options)

    job.progress("Surveying the columns")
    surveyed = survey(dataset, roles.features, options.seed, [one for one in (roles.group, roles.time) if one])
    roles, surveyed, findings = _screened(surveyed, roles, options)
    study, outcome, more = _validated(dataset, surveyed, roles, options, job.progress)

    job.progress("Fitting the winner to all rows")
    final = final_fit(study, outcome)
    held_out, model, sample = outcome.held_out, final.model, surveyed.sample
    calibrating = held_out[:: held_out.height // 100_000 + 1]
    calibration = Calibration.of(
        calibrating["prediction"].to_numpy(),
        calibrating["actual"].to_numpy(),
        calibrating["weight"].to_numpy(),
        min(outcome.error.rows, calibrating.height),
        off_centre=options.quantile not in (None, 0.5),
    )
    findings += final.findings + more + errors.error_findings(held_out, outcome.error, study.loss.quantile is not None)
    ranked = importances(model, sample, options.seed)
    read = set(model.design.names)
    forecaster = Forecaster(
        tuple(column for column in roles.features if column.name in read),
        model,
        calibration,
        Neighbourhood.of(model.design, sample),
        final.uncertainty,
    )
    low, high = calibration.interval(held_out["prediction"].to_numpy(), 0.9)
    result = Result(
        target=roles.target.name,
        target_mean=study.census.mean(study.everything),
        rows=usable.count,
        model=str(outcome.candidate),
        error=outcome.error,
        test=_tested(study, model, test) if test else None,
        leaderboard=outcome.leaderboard,
        estimation=final.estimation,
        held_out=held_out.with_columns(low=low, high=high),
        folds=outcome.folds,
        importances=ranked,
        effects=effects(model, sample, ranked, calibration, options.seed),
        points=_points(surveyed),
        findings=tuple(sorted(findings, key=lambda finding: finding.code != "leak")),
        columns=roles.uses(table),
        notes=(*table.notes, *_notes(job, usable, study), *study.notes),
        command=job.command,
        seed=options.seed,
        version=job.version,
    )
    return result, forecaster


def _screened(surveyed: Survey, roles: Roles, options: Options) -> tuple[Roles, Survey, list[Finding]]:
    """The automatic search leaves out identifiers, unless the features were named."""
    names = [name for name in rows.identifiers(surveyed, roles.features) if not roles.time or name != roles.time.name]
    drop = options.model == "auto" and options.features is None
    findings = [rows.identifier_finding(name, surveyed, drop) for name in names]
    if drop:
        roles = roles.without(dict.fromkeys(names, "an identifier"))
        surveyed = replace(surveyed, sources=tuple(s for s in surveyed.sources if s.column not in names))
    return roles, surveyed, findings


def _validated(
    dataset: Dataset, surveyed: Survey, roles: Roles, options: Options, progress: Progress
) -> tuple[Study, Outcome, list[Finding]]:
    """Validate as asked. Where nothing was asked, keep copies together and respect an order in time."""
    groups = GroupUnits.of(dataset, (roles.group.name,), options.seed, complete=True) if roles.group else None
    times = TimeUnits.of(dataset, roles.time.name) if roles.time else None
    named = set(rows.identifiers(surveyed, roles.features))
    telling = tuple(column for column in roles.features if column.name not in named)
    free = not (groups or times or options.cv == "loo")
    copies = None if groups else rows.copied_rows(surveyed, roles.target.name, telling, grouped=free)
    if copies and free:
        names = (roles.target.name, *(column.name for column in telling))
        groups = replace(GroupUnits.of(dataset, names, options.seed, complete=False), noun="distinct row")

    def validate(groups: GroupUnits | None, times: TimeUnits | None) -> tuple[Study, Outcome]:
        study = Study(dataset, surveyed, folding(dataset, options, len(roles.features), groups, times), options)
        return study, hold(study, FAMILIES[options.model](study), progress)

    study, outcome = validate(groups, times)
    findings = [copies] if copies else []
    if roles.group or times:
        return study, outcome, findings
    date = errors.ordering_date(surveyed.sample, roles.features)
    if correlation := errors.serial_correlation(outcome.held_out, surveyed.sample, date):
        said = f"Each error resembles the last (correlation {correlation:.2f}), so shuffled folds flatter the model"
        if date and options.cv is None and options.repeats == 1:
            shuffled = outcome.error.rmse
            study, outcome = validate(None, TimeUnits.of(dataset, date))
            said += f": their RMSE is {shuffled:.4g}. The error above comes from folds forward in {date!r}. "
            said += "If you will only fill in gaps between known dates, ask for shuffled folds with --cv 10."
        elif date:
            said += f". To predict the future, use --time {date!r}."
        else:
            said += " if the rows are in time order or come in batches. If so, use --time or --group."
        findings.append(Finding("time_order", said, (date,) if date else ()))
    return study, outcome, findings


def _tested(study: Study, model: Model, test: Dataset) -> ErrorEstimate:
    baseline, options = np.array([study.census.mean(study.everything)]), study.options

    def predict(chunk: Chunk) -> list[HeldOut]:
        for term in model.design.terms:
            refuse_infinite(term.source, chunk)
        return [predict_by_fold(chunk, np.zeros(len(chunk.y), dtype=int), [model], baseline)]

    own_groups = study.groups if options.group and isinstance(options.test, float) else None
    groups = own_groups and GroupUnits.of(test, own_groups.names, options.seed, complete=True)
    names = [*model.design.names, *(groups.names if groups else ())]
    assessor = Assessor(names, 1, predict, groups.numbers if groups else lambda chunk: chunk.number)
    return error_estimate(assessor.run(test, options.seed), "untouched test rows", Refitting())


def _points(surveyed: Survey) -> pl.DataFrame:
    if len(surveyed.sources) != 1 or not surveyed.sources[0].numeric:
        return pl.DataFrame(schema={"x": pl.Float64, "actual": pl.Float64})
    sample = surveyed.sample.take(slice(None, None, len(surveyed.sample.y) // MOST_POINTS + 1))
    return pl.DataFrame({"x": surveyed.sources[0].numbers(sample.frame), "actual": sample.y}).drop_nans()


def _notes(job: Job, usable: Dataset, study: Study) -> list[str]:
    notes, absent = [], job.table.rows - usable.count
    if absent:
        reason = f"no {job.roles.target.name!r}" + (" or a weight of zero" if job.roles.weights else "")
        which = listing(
            [
                *(row + 1 for row in usable.absent_rows(job.table.rows, 10)),
                *([f"{absent - 10:,} more"] if absent > 10 else []),
            ],
            11,
        )
        notes.append(f"Left out {absent:,} {'rows' if absent > 1 else 'row'} with {reason}" + f": {which}.")
    if study.survey.sampled:
        notes.append(
            f"Knots, findings, influence and effects use a seeded sample of {len(study.survey.sample.y):,} rows."
        )
    if study.dataset.count > MOST_ROWS_KEPT:
        notes.append(f"Errors cover every row; held_out and the intervals use a seeded sample of {MOST_ROWS_KEPT:,}.")
    return notes

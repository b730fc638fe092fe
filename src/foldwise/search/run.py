"""One fit from start to finish: roles, folds, contests, the final model and its findings."""

from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from foldwise.errors import listing
from foldwise.features.survey import Survey, survey
from foldwise.linalg.threads import one_blas_thread
from foldwise.results import Result
from foldwise.search.contest import Progress
from foldwise.search.explanation import Probe
from foldwise.search.final import final_fit
from foldwise.search.findings import errors
from foldwise.search.flags import Neighbourhood, gaps, stakes
from foldwise.search.forecaster import Forecaster
from foldwise.search.held_out import tested
from foldwise.search.options import Options
from foldwise.search.roles import Roles, set_aside
from foldwise.search.safeguards import screen, validate
from foldwise.search.study import Study
from foldwise.tables.dataset import Dataset
from foldwise.tables.runners import Runner
from foldwise.tables.table import Table
from foldwise.validation.assessment import MOST_ROWS_KEPT
from foldwise.validation.calibration import Calibration

MOST_POINTS = 2000
URGENCY = ("leak", "time_order", "groups", "duplicates", "identifier", "no_gain", "outliers", "collinear")


@dataclass(frozen=True)
class Job:
    table: Table
    roles: Roles
    options: Options
    test_table: Table | None
    runner: Runner
    missing: tuple[str, ...]  # the user's own markers of a missing cell
    command: str
    version: str
    progress: Progress


def run(job: Job) -> tuple[Result, Forecaster]:
    # Folds and blocks keep the cores busy, except while one large matrix is multiplied or decomposed.
    large = len(job.roles.features) > 1000 or (job.options.model == "kernel" and job.table.rows > 1000)
    with nullcontext() if large else one_blas_thread():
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
    screening = screen(surveyed, roles, options)
    if (screening.together or screening.time) and isinstance(options.test, float):
        # What the folds must respect, the test split must too.
        dataset, test = set_aside(usable, roles, options, screening.together, screening.time)
        surveyed = survey(dataset, roles.features, options.seed)
    validated = validate(dataset, surveyed, roles, options, screening, job.progress)
    roles, study, outcome = validated.roles, validated.study, validated.outcome

    job.progress("Fitting the winner to all rows")
    final = final_fit(study, outcome)
    held_out, model, sample = outcome.held_out, final.model, surveyed.sample
    calibrating = held_out.filter(pl.col("fold") >= outcome.later)
    calibrating = calibrating[:: calibrating.height // 100_000 + 1]
    calibration = Calibration.of(
        calibrating["prediction"].to_numpy(),
        calibrating["actual"].to_numpy(),
        calibrating["weight"].to_numpy(),
        min(outcome.error.rows, calibrating.height),
        off_centre=options.quantile not in (None, 0.5),
    )
    findings = final.findings + validated.findings + errors.error_findings(held_out, outcome.error, calibration)
    probe = Probe(model, sample, options.seed)
    ranked = probe.importances()
    read = set(model.design.names)
    # The reader's spans cover the test rows too, which must leave no trace in the model.
    extents = {source.column: extent for source, extent in surveyed.extents.items() if source.aspect == "number"}
    spans = {name: (extent.low, extent.high) for name, extent in extents.items() if extent.low <= extent.high}
    forecaster = Forecaster(
        tuple(replace(column, span=spans.get(column.name, ())) for column in roles.features if column.name in read),
        model,
        calibration,
        Neighbourhood.of(model.design, sample),
        final.uncertainty,
        job.missing,
        roles.weights and replace(roles.weights, span=()),
        float(1 / np.mean(1 / sample.weights)),
        gaps(model, surveyed),
        stakes(model.design, sample, ranked),
    )
    low, high = calibration.interval(held_out["prediction"].to_numpy(), 0.9, held_out["weight"].to_numpy())
    result = Result(
        target=roles.target.name,
        target_mean=study.census.mean(study.everything),
        rows=usable.count,
        model=str(outcome.candidate),
        error=outcome.error,
        test=tested(study, model, test) if test else None,
        leaderboard=outcome.leaderboard,
        estimation=final.estimation,
        held_out=held_out.with_columns(low=low, high=high),
        folds=outcome.folds,
        importances=ranked,
        effects=probe.effects(ranked, calibration),
        points=_points(study.survey),
        findings=tuple(sorted(findings, key=lambda finding: (*URGENCY, finding.code).index(finding.code))),
        columns=roles.uses(table),
        notes=(*table.notes, *_notes(job, usable, study), *study.notes),
        command=job.command,
        seed=options.seed,
        version=job.version,
    )
    return result, forecaster


def _points(surveyed: Survey) -> pl.DataFrame:
    if len(surveyed.sources) != 1 or not surveyed.sources[0].numeric:
        return pl.DataFrame(schema={"x": pl.Float64, "actual": pl.Float64})
    sample = surveyed.sample.thinned(MOST_POINTS)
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
    if study.dataset.count > (kept := MOST_ROWS_KEPT // study.plan.repeats):
        notes.append(f"Errors cover every row; held_out and the intervals use a seeded sample of {kept:,}.")
    return notes

"""Describing the final model: its intervals, what drives it, the findings, and the notes."""

from dataclasses import replace

import numpy as np
import polars as pl

from foldwise.checks.columns import Overlap, leaks
from foldwise.checks.errors import error_findings
from foldwise.checks.order import along_the_rows
from foldwise.checks.structure import Structure
from foldwise.errors import listing
from foldwise.linalg.threads import for_matrices
from foldwise.predict.domain import Domain
from foldwise.predict.explanation import Probe
from foldwise.predict.fitted import FittedModel
from foldwise.results import Finding, Result
from foldwise.search.assessment import Assessment, assess
from foldwise.search.comparison import Comparison, compare
from foldwise.search.job import Job
from foldwise.search.options import Options
from foldwise.search.planning import Dependence, plan_folds
from foldwise.search.refit import Refit, estimation_of
from foldwise.search.training import TrainingSet
from foldwise.tables.dataset import Dataset
from foldwise.tables.table import Column
from foldwise.terms.recipes import OVERVIEW
from foldwise.terms.sources import Source
from foldwise.terms.survey import Survey
from foldwise.validation.calibration import Calibration
from foldwise.validation.held_out import MOST_ROWS_KEPT

MOST_POINTS = 2000
MOST_CALIBRATING_ROWS = 100_000
URGENCY = ("leak", "time_order", "groups", "duplicates", "identifier", "no_gain", "outliers", "collinear")


def describe(
    job: Job,
    usable: Dataset,
    training: TrainingSet,
    comparison: Comparison,
    assessment: Assessment,
    final: Refit,
    findings: list[Finding],
) -> tuple[Result, FittedModel]:
    """`findings` are those of the earlier steps."""
    roles, options, surveyed, held_out = job.roles, job.options, training.survey, assessment.held_out
    predictor, overview = final.predictor, training.encoder.design(OVERVIEW)
    calibration = _calibration(assessment, off_centre=options.quantile not in (None, 0.5))
    with for_matrices(overview.width):
        sample = overview.affordable(surveyed.sample)
        overlap = Overlap.of(overview, sample)
        in_columns = leaks(overview, sample, roles.target.name) + (overlap.findings(len(sample.y)) if overlap else [])
        probe = Probe(predictor, surveyed.sample, options.seed)
        importances = probe.importances()
        effects, domain = probe.effects(importances, calibration), Domain.of(predictor, surveyed, importances)
        estimation = estimation_of(training, comparison, final, overlap, options.intercept)
    findings = in_columns + findings + error_findings(held_out, assessment.error, calibration)
    low, high = calibration.interval(held_out["prediction"].to_numpy(), 0.9, held_out["weight"].to_numpy())

    read = set(predictor.design.names)
    model = FittedModel(
        columns=tuple(_as_trained(column, surveyed) for column in roles.features if column.name in read),
        missing=job.missing,
        predictor=predictor,
        domain=domain,
        calibration=calibration,
        uncertainty=final.uncertainty,
        weights=roles.weights and _as_trained(roles.weights, surveyed),
        usual_weight=float(1 / np.mean(1 / surveyed.sample.weights)),
    )
    result = Result(
        target=roles.target.name,
        target_mean=training.targets.mean(training.everything),
        rows=usable.count,
        model=str(comparison.winner),
        error=assessment.error,
        test=None,
        leaderboard=comparison.leaderboard,
        estimation=estimation,
        held_out=held_out.with_columns(low=low, high=high),
        folds=assessment.folds,
        importances=importances,
        effects=effects,
        points=_points(surveyed),
        findings=tuple(sorted(findings, key=lambda finding: (*URGENCY, finding.code).index(finding.code))),
        columns=roles.uses(job.table),
        notes=(*job.table.notes, *_notes(job, usable, training), *comparison.notes, *assessment.notes, *final.notes),
        command=job.command,
        seed=options.seed,
        version=job.version,
    )
    return result, model


def order_findings(
    training: TrainingSet, assessment: Assessment, options: Options, structure: Structure, dependence: Dependence
) -> tuple[list[Finding], list[str]]:
    """A finding if errors follow one another, and a note if the folds ignore an order that the rows have."""
    order, notes = structure.order, []
    if order and not order.correlation:
        notes.append(f"Folds ignore the order of {order.name}, so the error is not that of a forecast.")
    if not (dependence.group or dependence.time or (order and order.correlation)):
        order = along_the_rows(assessment.held_out)
    if not (order and order.correlation):
        return [], notes
    if not dependence.time:
        return [order.finding(None)], notes
    # The folds followed an order that no option named, so the finding says what shuffled folds would have claimed.
    ignoring, features = Dependence.ignoring_time(structure), training.survey.columns
    shuffled = TrainingSet.of(
        training.dataset, training.survey, plan_folds(training.dataset, len(features), options, ignoring)
    )
    return [order.finding(assess(shuffled, compare(shuffled, options), options, features, ignoring).error.rmse)], notes


def _calibration(assessment: Assessment, off_centre: bool) -> Calibration:
    rows = assessment.held_out.filter(pl.col("fold") >= assessment.first_typical)
    rows = rows[:: rows.height // MOST_CALIBRATING_ROWS + 1]
    prediction, actual, weight = (rows[name].to_numpy() for name in ("prediction", "actual", "weight"))
    return Calibration.of(prediction, actual, weight, min(assessment.error.rows, rows.height), off_centre)


def _as_trained(column: Column, surveyed: Survey) -> Column:
    """The column with the span of the training rows. The reader's covers test rows too, which must leave no trace."""
    extent = surveyed.extents.get(Source(column.name, "number"))
    return replace(column, span=(extent.low, extent.high) if extent and extent.low <= extent.high else ())


def _points(surveyed: Survey) -> pl.DataFrame:
    if len(surveyed.sources) != 1 or not surveyed.sources[0].numeric:
        return pl.DataFrame(schema={"x": pl.Float64, "actual": pl.Float64})
    sample = surveyed.sample.thinned(MOST_POINTS)
    return pl.DataFrame({"x": surveyed.sources[0].numbers(sample.frame), "actual": sample.y}).drop_nans()


def _notes(job: Job, usable: Dataset, training: TrainingSet) -> list[str]:
    notes, surveyed = [], training.survey
    if absent := job.table.rows - usable.count:
        reason = f"no {job.roles.target.name!r}" + (" or a weight of zero" if job.roles.weights else "")
        first, more = [row + 1 for row in usable.absent_rows(job.table.rows, 10)], [f"{absent - 10:,} more"]
        which = listing([*first, *more * (absent > 10)], 11)
        notes.append(f"Left out {absent:,} {'rows' if absent > 1 else 'row'} with {reason}: {which}.")
    if surveyed.sampled:
        notes.append(f"Knots, findings, influence and effects use a seeded sample of {len(surveyed.sample.y):,} rows.")
    if training.dataset.count > (kept := MOST_ROWS_KEPT // training.plan.repeats):
        notes.append(f"Errors cover every row; held_out and the intervals use a seeded sample of {kept:,}.")
    return notes

"""Describing the final model: its intervals, what drives it, the findings, and the notes."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from foldwise.checks.columns import Overlap
from foldwise.checks.errors import Advisable, error_findings
from foldwise.checks.leaks import leaks
from foldwise.checks.order import Order
from foldwise.checks.subjects import new_subject_finding
from foldwise.errors import listing
from foldwise.linalg.threads import for_matrices
from foldwise.predict.domain import Domain
from foldwise.predict.explanation import Probe
from foldwise.predict.fitted import FittedModel, NewSubjects
from foldwise.results import ErrorEstimate, Finding, Result
from foldwise.search.assessment import Validation
from foldwise.search.comparison import Comparison
from foldwise.search.job import Job
from foldwise.search.options import Options
from foldwise.search.refit import Refit, estimation_of, refit
from foldwise.search.training import TrainingSet
from foldwise.tables.dataset import Dataset
from foldwise.tables.table import Column
from foldwise.terms.recipes import OVERVIEW
from foldwise.terms.sources import Source
from foldwise.terms.survey import Survey
from foldwise.validation.calibration import Calibration, HeldOutRows
from foldwise.validation.held_out import MOST_ROWS_KEPT

MOST_POINTS = 2000
LEAST_CALIBRATING_ROWS, MOST_CALIBRATING_ROWS = 3000, 30_000
URGENCY = (
    "leak",
    "time_order",
    "groups",
    "duplicates",
    "identifier",
    "no_gain",
    "heavy_tails",
    "outliers",
    "collinear",
)


@dataclass(frozen=True)
class Rivals:
    """What else the rows might have needed, and what validating that way gave."""

    order: Order | None  # along a column
    streaks: Order | None = None  # along the rows
    shuffled: ErrorEstimate | None = None  # the error that forward folds replaced, being clearly worse
    forward: ErrorEstimate | None = None  # the error of forward folds that were not clearly worse
    new_subjects: Validation | None = None  # with whole subjects held out, if that was clearly worse

    @property
    def suspected(self) -> Order | None:
        return next((one for one in (self.order, self.streaks) if one and one.correlation), None)

    def findings(self, error: ErrorEstimate) -> list[Finding]:
        found = []
        if (order := self.suspected) and not self.forward:
            found.append(order.finding(self.shuffled.rmse if self.shuffled else None))
        if self.new_subjects and (groups := self.new_subjects.training.plan.groups):
            found.append(new_subject_finding(groups.names[0], error, self.new_subjects.assessment.error))
        return found

    def notes(self) -> list[str]:
        if (order := self.suspected) and self.forward:
            rmse = f"RMSE {self.forward.rmse:.4g}"
            return [f"Folds forward in {order.name} were not clearly worse ({rmse}), so these are shuffled."]
        if self.order and not self.suspected:
            return [f"Folds ignore the order of {self.order.name}, so the error is not that of a forecast."]
        return []


def describe(
    job: Job, usable: Dataset, validation: Validation, final: Refit, rivals: Rivals, findings: list[Finding]
) -> tuple[Result, FittedModel]:
    """`findings` are those of the checks before fitting."""
    training, comparison, assessment = validation.training, validation.comparison, validation.assessment
    options, surveyed, overview = job.options, training.survey, training.encoder.design(OVERVIEW)
    roles, held_out = job.roles.with_features(surveyed.columns), assessment.held_out
    with for_matrices(overview.width):
        sample = overview.affordable(surveyed.sample)
        overlap = Overlap.of(overview, sample)
        series = (validation.dependence.series,)  # which is known ahead, however much it explains
        in_columns = [one for one in leaks(overview, sample, roles.target.name) if one.columns != series]
        if overlap and comparison.winner.family.has_coefficients:
            in_columns += overlap.findings(len(sample.y), bool(comparison.winner.alpha))
        probe = Probe(final.predictor, surveyed.sample, options.seed)
        importances = probe.importances()
        model = fitted_model(job, validation, final, importances)
        effects = probe.effects(importances, model.calibration)
        estimation = estimation_of(training, comparison, final, overlap, options.intercept)
    if (apart := rivals.new_subjects) and (groups := apart.training.plan.groups):
        other = refit(apart.training, apart.comparison, options)
        for_new = fitted_model(job, apart, other, Probe(other.predictor, surveyed.sample, options.seed).importances())
        model = replace(
            model, columns=_read(surveyed, model, for_new), new_subjects=NewSubjects(groups.names[0], for_new)
        )
    findings = in_columns + findings + rivals.findings(assessment.error)
    findings += error_findings(held_out, assessment.error, model.calibration, _advisable(comparison, final, options))
    result = Result(
        target=roles.target.name,
        target_mean=training.targets.mean(training.everything),
        rows=usable.count,
        model=str(comparison.winner),
        error=assessment.error,
        test=None,
        new_groups=apart.assessment.error if apart else None,
        leaderboard=comparison.leaderboard,
        estimation=estimation,
        held_out=_with_intervals(training, held_out, model.calibration),
        folds=assessment.folds,
        importances=importances,
        effects=effects,
        points=_points(surveyed),
        findings=tuple(sorted(findings, key=lambda finding: (*URGENCY, finding.code).index(finding.code))),
        columns=roles.uses(job.table),
        notes=(
            *job.table.notes,
            *_notes(job, usable, training),
            *comparison.notes,
            *assessment.notes,
            *final.notes,
            *rivals.notes(),
        ),
        command=job.command,
        seed=options.seed,
        version=job.version,
    )
    return result, model


def fitted_model(job: Job, validation: Validation, final: Refit, importances: pl.DataFrame) -> FittedModel:
    training, predictor, weights = validation.training, final.predictor, job.roles.weights
    surveyed, times, off_centre = training.survey, training.plan.times, job.options.quantile not in (None, 0.5)
    calibration = Calibration.of(_calibrating_rows(validation), off_centre, surveyed, predictor.design, times)
    least, most = training.targets.bounds(training.everything)
    model = FittedModel(
        columns=(),
        missing=job.missing,
        predictor=predictor,
        domain=Domain.of(predictor, surveyed, importances),
        calibration=replace(calibration, least=least, most=most),
        uncertainty=final.uncertainty,
        weights=weights and _as_trained(weights, surveyed),
        usual_weight=float(1 / np.mean(1 / surveyed.sample.weights)),
    )
    time = job.table.find(name for name in (times.names if times else ()) if name not in predictor.design.names)
    return replace(model, columns=_read(surveyed, model), time=tuple(_as_trained(one, surveyed) for one in time))


def _advisable(comparison: Comparison, final: Refit, options: Options) -> Advisable:
    winner, classical = comparison.winner, final.inferred is not None and final.inferred.std_errors == "classical"
    own = final.shown is winner and final.inferred is not None
    return Advisable(
        robust_errors=own and classical and not (winner.form.kind.penalised or options.std_errors),
        # The automatic search has tried absolute loss already.
        absolute_loss=own
        and not (
            options.choice.automatic or options.alpha or options.noise_var or options.prior_var or options.std_errors
        ),
    )


def _read(surveyed: Survey, *models: FittedModel) -> tuple[Column, ...]:
    read = {name for model in models for name in model.predictor.design.names}
    return tuple(_as_trained(column, surveyed) for column in surveyed.columns if column.name in read)


def _calibrating_rows(validation: Validation) -> HeldOutRows:
    """The held-out rows of the folds that are like the final model, with their features if they were surveyed."""
    assessment, plan, sample = validation.assessment, validation.training.plan, validation.training.survey.sample
    rows = assessment.held_out.filter(pl.col("fold") >= assessment.first_typical)
    surveyed = rows.filter(np.isin(rows["row"].to_numpy(), sample.row)) if validation.training.survey.sampled else rows
    featured = surveyed.height >= min(rows.height, LEAST_CALIBRATING_ROWS)
    rows = surveyed if featured else rows
    rows = rows[:: rows.height // MOST_CALIBRATING_ROWS + 1]
    chunk = sample.take(np.searchsorted(sample.row, rows["row"].to_numpy())) if featured else None
    cluster = rows["fold"].to_numpy() if plan.times else plan.groups.numbers(chunk) if plan.groups and chunk else None
    return HeldOutRows(
        prediction=rows["prediction"].to_numpy(),
        actual=rows["actual"].to_numpy(),
        weight=rows["weight"].to_numpy(),
        count=min(assessment.error.rows, rows.height),
        cluster=cluster,
        ahead=rows["ahead"].to_numpy().astype(float) if plan.times else None,
        frame=chunk.frame if chunk else None,
    )


def _with_intervals(training: TrainingSet, held_out: pl.DataFrame, calibration: Calibration) -> pl.DataFrame:
    """A row that was not surveyed gets the interval of a typical row with its prediction."""
    factor, sample, row = np.ones(held_out.height), training.survey.sample, held_out["row"].to_numpy()
    if calibration.features:
        places = np.minimum(np.searchsorted(sample.row, row), len(sample.row) - 1)
        factor = np.where(sample.row[places] == row, calibration.features(sample.frame)[places], 1.0)
    if calibration.distance:
        factor *= calibration.distance.at(held_out["ahead"].to_numpy())
    low, high = calibration.interval(held_out["prediction"].to_numpy(), 0.9, held_out["weight"].to_numpy(), factor)
    return held_out.with_columns(low=calibration.bounded(low), high=calibration.bounded(high))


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

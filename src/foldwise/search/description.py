"""Describing the final model: what drives it, the findings, and the notes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from foldwise.checks.columns import Overlap, absorbed_finding
from foldwise.checks.errors import Advisable, error_findings
from foldwise.checks.leaks import leaks
from foldwise.linalg.arrays import search_sorted
from foldwise.linalg.threads import for_matrices
from foldwise.predict.fitted import FittedModel, NewSubjects
from foldwise.predict.on_columns import OnColumns
from foldwise.results import PREDICTION_LEVEL, Finding, Result
from foldwise.search.assessment import Validation
from foldwise.search.comparison import Comparison
from foldwise.search.doubting import doubt_of
from foldwise.search.drivers import Examined, drivers_of
from foldwise.search.job import Job
from foldwise.search.kept_model import columns_read, kept_model
from foldwise.search.model_recipe import recipe_of
from foldwise.search.options import Options
from foldwise.search.original_units import in_original_units
from foldwise.search.refit import Refit, estimation_of, refit
from foldwise.search.rivals import Rivals
from foldwise.search.studies import drop_costs, learning_curve
from foldwise.search.training import TrainingSet
from foldwise.tables.table import Column
from foldwise.terms.absorbed import Absorbed
from foldwise.terms.category import Category
from foldwise.terms.recipes import OVERVIEW
from foldwise.terms.sources import sources_of
from foldwise.terms.survey import Survey
from foldwise.validation.calibration import Calibration
from foldwise.validation.held_out import MOST_ROWS_KEPT

MOST_POINTS = 2000
UNVALIDATED = "No row was held out. Prediction intervals come from the training errors, enlarged for the fitted terms."
URGENCY = (
    "leak",
    "time_order",
    "groups",
    "duplicates",
    "identifier",
    "absorbed",
    "no_gain",
    "heavy_tails",
    "outliers",
    "collinear",
)


def describe(
    job: Job, rows: int, validation: Validation, final: Refit, rivals: Rivals, findings: list[Finding], notes: list[str]
) -> tuple[Result, FittedModel]:
    """`findings` and `notes` are those of the steps before fitting, and `rows` counts the usable rows."""
    training, comparison, assessment = validation.training, validation.comparison, validation.assessed
    options, surveyed, original = job.options, training.survey, in_original_units(training, job.options)
    roles = job.roles.with_features(surveyed.columns, validation.dependence.group)
    bounds = original.targets.bounds(training.everything)
    with for_matrices(training.encoder.design(OVERVIEW).width):
        overlap, in_columns = _in_columns(job, validation, final)
        model = kept_model(job, validation, final, examined := Examined.of(job, validation, final), bounds)
        doubt = doubt_of(job, validation, final, examined.model, rivals)
        drivers = drivers_of(job, validation, examined, doubt, model.calibration)
        estimation = estimation_of(training, comparison, final, overlap, options)
    if (apart := rivals.new_subjects) and (groups := apart.training.plan.groups):
        other = refit(apart.training, apart.comparison, options)
        for_new = replace(kept_model(job, apart, other, Examined.of(job, apart, other), bounds), sampling=None)
        columns = columns_read(job, surveyed, model, for_new)
        name, parts = groups.names[0], final.predictor.design.parts
        pooled = any(isinstance(part, Category) and part.pooled and part.name == name for part in parts)
        subjects = NewSubjects(name, for_new, surveyed.numbering(name) if pooled else None)
        model = replace(model, columns=columns, new_subjects=subjects)
    findings, unseen = in_columns + findings, _unseen_group(job, final)
    if assessment:
        advisable = _advisable(comparison, final, options)
        findings += rivals.findings(assessment.error)
        findings += error_findings(assessment.held_out, assessment.error, model.calibration, advisable)
    findings = [one for one in findings if not (unseen and one.code == "no_gain")]
    costs, cost_notes = drop_costs(job, validation, examined.importances) if options.drop_costs else (None, [])
    result = Result(
        target=roles.target.name,
        response=training.dataset.target,
        formula=options.formula,
        named=not options.choice.automatic,
        target_mean=original.targets.mean(training.everything),
        rows=rows,
        model=str(comparison.winner),
        error=assessment.error if assessment else None,
        test=None,
        new_groups=apart.assessment.error if apart else None,
        leaderboard=comparison.leaderboard,
        estimation=estimation,
        additive=final.additive,
        held_out=_with_intervals(training, assessment.held_out, model.calibration) if assessment else pl.DataFrame(),
        timeline=assessment.timeline if assessment else None,
        folds=assessment.folds if assessment else pl.DataFrame(),
        importances=examined.importances,
        drivers=drivers,
        learning_curve=learning_curve(job, validation) if options.learning_curve else None,
        drop_costs=costs,
        recipe=recipe_of(
            job, comparison.winner, training, assessment.error.rmse if assessment and comparison.nested else None
        ),
        points=_points(original.survey, roles.features, examined.model),
        findings=tuple(sorted(findings, key=lambda finding: (*URGENCY, finding.code).index(finding.code))),
        columns=roles.uses(job.table, options),
        notes=(
            *job.table.notes,
            *notes,
            *_sampling_notes(training, bool(assessment)),
            *comparison.notes,
            *(assessment.notes if assessment else [UNVALIDATED]),
            *unseen,
            *final.notes,
            *rivals.notes(),
            *cost_notes,
        ),
        command=job.command,
        seed=options.seed,
        version=job.version,
    )
    return result, model


def _in_columns(job: Job, validation: Validation, final: Refit) -> tuple[Overlap | None, list[Finding]]:
    """How the terms overlap, and the findings about columns."""
    training, winner, formula = validation.training, validation.comparison.winner, job.options.resolved
    overview, absorbs = training.encoder.design(OVERVIEW), any(final.predictor.design.spans_of(Absorbed))
    sample = overview.affordable(training.survey.sample)
    known = [(validation.dependence.series,)]  # a series is known ahead, however much it explains
    found = [one for one in leaks(overview, sample, training.dataset.target) if one.columns not in known]
    if final.inferred and (lost := final.inferred.absorbed_terms):
        found.append(absorbed_finding(lost, by_effects=absorbs and not winner.form.kind.additive))
    if absorbs or winner.form.kind.additive:
        return None, found  # the overlap of the table's columns is not that of such a model's terms
    terms = final.predictor.design if formula else overview
    overlap = Overlap.of(terms, terms.affordable(sample))
    if overlap and winner.family.has_coefficients and winner.form.degree != 0:
        found += overlap.findings(len(sample.y), bool(winner.alpha), asked_for=formula is not None)
    return overlap, found


def _unseen_group(job: Job, final: Refit) -> list[str]:
    """A note, if whole groups are held out though the model has a level for each."""
    design, group = final.predictor.design, None if final.shown.form.kind.additive else job.roles.group
    if job.options.cv == "none" or not (group and design.has_levels(group.name)):
        return []
    return [
        f"Each held-out {group.name!r} is one whose own level the model cannot know, so the error is that for a new "
        f"one. To cluster the standard errors and leave the folds alone, use --cluster {group.name!r} instead."
    ]


def _advisable(comparison: Comparison, final: Refit, options: Options) -> Advisable:
    winner, inferred = comparison.winner, final.inferred
    if not (inferred and final.shown is winner):
        return Advisable(False, False)
    has_hc3 = inferred.influence.height and inferred.contrasts and not winner.form.kind.penalised
    # The automatic search has tried absolute loss already, and it takes none of these options or terms.
    unlike = options.cluster or options.alpha or options.noise_var or options.prior_var or options.std_errors
    unlike = (
        unlike or options.model == "auto" or winner.form.kind.additive or any(inferred.model.design.spans_of(Absorbed))
    )
    return Advisable(bool(has_hc3) and inferred.errors.kind == "classical" and not options.std_errors, not unlike)


def _with_intervals(training: TrainingSet, held_out: pl.DataFrame, calibration: Calibration) -> pl.DataFrame:
    """A row that was not surveyed gets the interval of a typical row with its prediction."""
    factor, sample, row = np.ones(held_out.height), training.survey.sample, held_out["row"].to_numpy()
    if calibration.features:
        places = np.minimum(search_sorted(sample.row, row), len(sample.row) - 1)
        factor = np.where(sample.row[places] == row, calibration.features(sample.frame)[places], 1.0)
    if calibration.distance:
        factor *= calibration.distance.at(held_out["ahead"].to_numpy())
    prediction, weight = held_out["prediction"].to_numpy(), held_out["weight"].to_numpy()
    low, high = calibration.interval(prediction, PREDICTION_LEVEL, weight, factor)
    low, high = calibration.finished(low, high, prediction, PREDICTION_LEVEL)
    return held_out.with_columns(low=low, high=high)


def _points(surveyed: Survey, features: Sequence[Column], model: OnColumns) -> pl.DataFrame:
    """The data, if the one input is a number or a date's trend."""
    plain = all(part.source and part.source.numeric for part in model.predictor.design.parts)
    if len(features) != 1 or len(model.columns) != 1 or not plain:
        return pl.DataFrame(schema={"x": pl.Float64, "actual": pl.Float64})
    source, sample = sources_of(features[0])[0], surveyed.sample.thinned(MOST_POINTS)
    return pl.DataFrame({"x": source.numbers(sample.frame), "actual": sample.y}).drop_nans()


def _sampling_notes(training: TrainingSet, validated: bool) -> list[str]:
    notes, surveyed = [], training.survey
    if surveyed.sampled:
        notes.append(f"Knots, findings, influence and effects use a seeded sample of {len(surveyed.sample.y):,} rows.")
    if validated and training.dataset.count > (kept := MOST_ROWS_KEPT // training.plan.repeats):
        notes.append(f"Errors cover every row; held_out and the intervals use a seeded sample of {kept:,}.")
    return notes

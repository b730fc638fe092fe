"""The model that the user keeps: the final predictor, its calibration, its domain and the columns that it reads."""

from dataclasses import replace

import numpy as np
import polars as pl

from foldwise.linalg.arrays import search_sorted
from foldwise.predict.domain import Domain
from foldwise.predict.fitted import FittedModel
from foldwise.predict.predictor import predict_by_fold
from foldwise.predict.retransformed import Retransformed
from foldwise.search.assessment import Validation
from foldwise.search.drivers import Examined
from foldwise.search.job import Job
from foldwise.search.refit import Refit
from foldwise.tables.table import Column
from foldwise.terms.absorbed import Absorbed
from foldwise.terms.coded import Coded
from foldwise.terms.product import Product
from foldwise.terms.recipes import OVERVIEW
from foldwise.terms.sources import Source
from foldwise.terms.survey import Survey
from foldwise.validation.calibration import Calibration, HeldOutRows
from foldwise.validation.error_size import SeriesEnds

CLEARLY_WORSE = 1.1  # times the median error
LEAST_CALIBRATING_ROWS, MOST_CALIBRATING_ROWS = 3000, 30_000


def kept_model(
    job: Job, validation: Validation, final: Refit, examined: Examined, bounds: tuple[float, float]
) -> FittedModel:
    """`bounds` are the target's natural ones."""
    roles, predictor, surveyed = job.roles, final.predictor, validation.training.survey
    times, needed = validation.training.plan.times, [*predictor.design.names, roles.weights and roles.weights.name]
    computed = tuple(one for one in roles.computed if one.name in needed)
    model = FittedModel(
        columns=(),
        missing=job.reading.missing,
        predictor=predictor,
        domain=_domain(validation, final, examined.sizes()),
        calibration=replace(_calibration(job, validation, final), least=bounds[0], most=bounds[1]),
        uncertainty=final.uncertainty,
        weights=roles.weights and _as_trained(roles.weights, surveyed),
        usual_weight=float(1 / np.mean(1 / surveyed.sample.weights)),
        computed=computed,
        target=_as_trained(roles.target, surveyed),
        sampling=final.inferred.sampling if final.inferred else None,
        reference=examined.reference,
        profile=examined.profile,
    )
    columns = columns_read(job, surveyed, model)
    wanted = [*(times.names if times else ()), *(name for one in computed for name in one.reads)]
    others = job.table.find(dict.fromkeys(name for name in wanted if name not in {one.name for one in columns}))
    return replace(model, columns=columns, others=tuple(_as_trained(one, surveyed) for one in others))


def columns_read(job: Job, surveyed: Survey, *models: FittedModel) -> tuple[Column, ...]:
    if job.options.resolved:
        return tuple(_as_trained(column, surveyed) for column in job.roles.features)
    read = {name for model in models for name in model.predictor.design.names}
    return tuple(_as_trained(column, surveyed) for column in surveyed.columns if column.name in read)


def _domain(validation: Validation, final: Refit, sizes: dict[str, float]) -> Domain:
    design, slopes = final.predictor.design, {}
    if final.additive and validation.comparison.winner.form.kind.additive:
        # A new label is one more draw from the labels' distribution.
        variances = dict(final.additive.terms.filter(kind="labels")["term", "variance"].rows())
        for term, _ in design.spans_of(Product):
            if term.shrunken:
                slopes[term.name] = float(np.mean([variances[one.name] for one in term.components()]))
                sizes = sizes | dict.fromkeys(term.shrunken, 0.0)
        sizes = {
            name: variances[key] ** 0.5 if (key := f"re({name})") in variances else one for name, one in sizes.items()
        }
    if validation.assessed and len(group := validation.dependence.group) == 1:
        numbers = validation.training.survey.extents
        # Every held-out group was new, so the calibration holds that already.
        sizes = {
            name: 0.0 if name in group and Source(name, "number") not in numbers else one for name, one in sizes.items()
        }
    return replace(Domain.of(final.predictor, validation.training.survey, sizes), slope_variances=slopes)


def _calibration(job: Job, validation: Validation, final: Refit) -> Calibration:
    """Errors are measured on the scale that was fitted, where they are most alike."""
    training, predictor = validation.training, final.predictor
    rows = _held_out_rows(validation) if validation.assessed else _training_rows(training.survey, final)
    transform = predictor.transform if isinstance(predictor, Retransformed) else None
    if transform and validation.assessed:
        rows = replace(rows, prediction=transform.apply(rows.prediction), actual=transform.apply(rows.actual))
    elif isinstance(predictor, Retransformed):
        rows = replace(rows, prediction=predictor.transform.apply(predictor.smeared(rows.prediction)))
    off_centre = bool(transform) or job.options.quantile not in (None, 0.5)
    plain = all(term.source and not isinstance(term, Absorbed | Coded) for term in predictor.design.terms if term.reads)
    design = predictor.design if plain else training.encoder.design(OVERVIEW)
    times, series = training.plan.times if validation.assessed else None, training.plan.series
    found = Calibration.of(rows, off_centre, training.survey, design, times)
    if found.distance and times and times.names and series and predictor.design.has_levels(series):
        found = replace(found, distance=replace(found.distance, ends=SeriesEnds.of(training.survey, series, times)))
    return replace(found, transform=transform, quantile=job.options.quantile or 0.5)


def _held_out_rows(validation: Validation) -> HeldOutRows:
    """The held-out rows of the folds that are like the final model, with their features if they were surveyed."""
    assessment, plan, sample = validation.assessment, validation.training.plan, validation.training.survey.sample
    rows = assessment.held_out.filter(pl.col("fold") >= assessment.first_typical)
    surveyed = rows.filter(np.isin(rows["row"].to_numpy(), sample.row)) if validation.training.survey.sampled else rows
    featured = surveyed.height >= min(rows.height, LEAST_CALIBRATING_ROWS)
    rows = surveyed if featured else rows
    rows = rows[:: rows.height // MOST_CALIBRATING_ROWS + 1]
    chunk = sample.take(search_sorted(sample.row, rows["row"].to_numpy())) if featured else None
    cluster = rows["fold"].to_numpy() if plan.times else plan.groups.numbers(chunk) if plan.groups and chunk else None
    prediction, actual = rows["prediction"].to_numpy(), rows["actual"].to_numpy()
    if chunk and any(a.design is not b.design for a, b in zip(assessment.predictors, assessment.winners, strict=True)):
        # Folds that chose another kind of model may miss most rows by far less than the winner does.
        own = predict_by_fold(chunk.frame, rows["fold"].to_numpy(), assessment.winners)
        if np.median(np.abs(actual - own)) > CLEARLY_WORSE * np.median(np.abs(actual - prediction)):
            prediction = own
    return HeldOutRows(
        prediction=prediction,
        actual=actual,
        weight=rows["weight"].to_numpy(),
        count=min(assessment.error.rows, rows.height),
        cluster=cluster,
        ahead=rows["ahead"].to_numpy().astype(float) if plan.times else None,
        frame=chunk.frame if chunk else None,
    )


def _training_rows(surveyed: Survey, final: Refit) -> HeldOutRows:
    """Without validation, training residuals stand in, enlarged as leaving out a row of average leverage would."""
    assert final.inferred
    model, rows = final.inferred.model, surveyed.dataset.count
    sample = model.design.affordable(surveyed.sample).thinned(MOST_CALIBRATING_ROWS)
    prediction, spare = model.predict(sample.frame), rows - final.inferred.statistics["degrees_of_freedom"]
    # A fit that passes through every row says nothing of its errors, so they are taken to be as large as the mean's.
    errors = (sample.y - prediction) * rows / spare if spare >= 1 else sample.y - sample.y.mean()
    return HeldOutRows(prediction, prediction + errors, sample.weights, len(sample.y))


def _as_trained(column: Column, surveyed: Survey) -> Column:
    """The column with the span of the training rows. The reader's covers test rows too, which must leave no trace."""
    if extent := surveyed.extents.get(Source(column.name, "number")):
        span = (extent.low, extent.high) if extent.low <= extent.high else ()
        return column if span == column.span else replace(column, span=span)
    if column.kind != "number" or column.name not in surveyed.sample.frame:
        return replace(column, span=())
    values = surveyed.sample.frame.get_column(column.name).alias("").drop_nulls().to_numpy()
    return replace(column, span=(float(values.min()), float(values.max())) if len(values) else ())

"""The held-out predictions of the chosen models, and the error estimate that they give."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from foldwise.linalg.arrays import EPSILON, Floats, Integers, runs
from foldwise.predict.predictor import Model
from foldwise.results import ErrorEstimate
from foldwise.search.families.family import Candidate
from foldwise.search.study import Study
from foldwise.solvers.linear import Linear
from foldwise.solvers.splits import Split
from foldwise.tables.dataset import Chunk, Dataset
from foldwise.terms.survey import quantiles, refuse_infinite
from foldwise.validation.assessment import MOST_ROWS_KEPT, Assessment, Assessor, HeldOut
from foldwise.validation.error_interval import LEVEL, Refitting, forward_interval, rmse_interval
from foldwise.validation.units import GroupUnits


def assess(study: Study, splits: Sequence[Split], picks: Sequence[Candidate]) -> Assessment:
    """Each split's rows, predicted by its pick. No splits means leave-one-out of the one pick."""
    assessor = _by_fold(study, splits, picks) if splits else _left_out(study, picks[0])
    return assessor.run(study.dataset, study.options.seed, study.plan.repeats)


def error_estimate(
    assessment: Assessment,
    method: str,
    refitting: Refitting,
    repeats: int = 1,
    selection_rmse: float | None = None,
    timed: bool = False,
) -> ErrorEstimate:
    squared, baseline = assessment.mean("squared"), assessment.mean("baseline")
    low, high = (forward_interval if timed and len(assessment.folds) > 1 else rmse_interval)(
        assessment.clusters, refitting
    )
    return ErrorEstimate(
        rmse=squared**0.5,
        low=min(low, squared**0.5),
        high=max(high, squared**0.5),
        level=LEVEL,
        baseline_rmse=baseline**0.5,
        r2=1 - squared / baseline if baseline else 0.0,
        mae=assessment.mean("absolute"),
        method=method,
        rows=round(assessment.folds[:, 0].sum() / repeats),
        selection_rmse=selection_rmse,
        last_value_rmse=assessment.mean("last_value") ** 0.5 if timed else None,
    )


def with_loss(study: Study, error: ErrorEstimate, held_out: pl.DataFrame, splits: Sequence[Split]) -> ErrorEstimate:
    """A quantile is judged by its own loss, beside that of the training rows' quantile."""
    sample, share = study.survey.sample, [study.loss.quantile or 0.5]
    subfolds = study.plan.assignment(sample) if study.dataset.count <= MOST_ROWS_KEPT else None
    constants = []
    for train in [split.train for split in splits] or [study.everything]:
        rows = slice(None) if subfolds is None or not train[subfolds].any() else train[subfolds].any(axis=1)
        constants.append(quantiles(sample.y[rows], sample.weights[rows], share)[0])
    fold, actual, prediction, weight = (
        held_out[name].to_numpy() for name in ("fold", "actual", "prediction", "weight")
    )
    loss, baseline = (
        float(np.average(study.loss.of(actual - predicted), weights=weight))
        for predicted in (prediction, np.array(constants)[fold if splits else 0])
    )
    return replace(error, loss=loss, baseline_loss=baseline)


def fold_table(
    study: Study, assessment: Assessment, splits: Sequence[Split], picks: Sequence[Candidate]
) -> pl.DataFrame:
    rows, weight, squared, absolute, baseline, _ = assessment.folds.T
    trained = [study.census.rows(split.train) for split in splits] or [study.dataset.count - 1]
    return pl.DataFrame(
        {
            "fold": np.arange(len(rows)),
            "train_rows": trained,
            "held_out_rows": rows.astype(int),
            "rmse": np.sqrt(squared / weight),
            "mae": absolute / weight,
            "baseline_rmse": np.sqrt(baseline / weight),
            "model": [str(pick) for pick in picks],
        }
    )


def tested(study: Study, model: Model, test: Dataset) -> ErrorEstimate:
    baseline, options = np.array([study.census.mean(study.everything)]), study.options

    def predict(chunk: Chunk) -> list[HeldOut]:
        for term in model.design.terms:
            refuse_infinite(term.source, chunk)
        return [predict_by_fold(chunk, np.zeros(len(chunk.y), dtype=int), [model], baseline)]

    own_groups = study.groups if isinstance(options.test, float) else None
    groups = own_groups and GroupUnits.of(test, own_groups.names, options.seed, complete=False)
    names = [*model.design.names, *(groups.names if groups else ())]
    assessment = Assessor(names, 1, predict, groups.numbers if groups else lambda chunk: chunk.number).run(
        test, options.seed
    )
    error = error_estimate(assessment, "untouched test rows", Refitting())
    return error if study.loss.quantile is None else with_loss(study, error, pl.concat(assessment.rows), ())


def _by_fold(study: Study, splits: Sequence[Split], picks: Sequence[Candidate]) -> Assessor:
    models = [pick.family.fit(split.train, pick) for pick, split in zip(picks, splits, strict=True)]
    baselines = np.array([study.census.mean(split.train) for split in splits])
    fold_of_subfold, assignment = np.full(study.plan.subfolds, -1), study.plan.assignment
    for fold, split in enumerate(splits):
        fold_of_subfold[split.test] = fold

    def predict(chunk: Chunk) -> list[HeldOut]:
        return [predict_by_fold(chunk, fold, models, baselines) for fold in fold_of_subfold[assignment(chunk).T]]

    names = [
        *assignment.names,
        *(name for design in {model.design for model in models} for name in design.names),
    ]
    return Assessor(names, len(splits), predict, _clusters(study), _last_value(study))


def _left_out(study: Study, candidate: Candidate) -> Assessor:
    residuals = candidate.family.left_out(candidate)
    mean, total = study.census.mean(study.everything), study.census.weight(study.everything)

    def predict(chunk: Chunk) -> list[HeldOut]:
        baseline = chunk.y - (chunk.y - mean) * total / np.maximum(total - chunk.weights, EPSILON * total)
        return [HeldOut(np.zeros(len(chunk.y), dtype=int), chunk.y - residuals[chunk.number], baseline, chunk.number)]

    return Assessor([], 1, predict, _clusters(study))


def _clusters(study: Study) -> Callable[[Chunk], Integers]:
    """Pieces of the rows whose errors are about independent: stretches of time, groups, or rows."""
    if times := study.times:
        return lambda chunk: times.numbers(chunk) // max(round(times.count**0.5 / 2), times.count // 4000 + 1)
    return study.groups.numbers if study.groups else lambda chunk: chunk.number


def _last_value(study: Study) -> Callable[[Chunk], Floats] | None:
    times, gap = study.times, study.options.gap
    return (lambda chunk: times.means[np.maximum(times.numbers(chunk) - gap - 1, 0)]) if times else None


def predict_by_fold(chunk: Chunk, fold: Integers, models: Sequence[Model], baselines: Floats) -> HeldOut:
    prediction = np.zeros(len(fold))
    for design in dict.fromkeys(model.design for model in models):
        served = {place: model for place, model in enumerate(models) if model.design is design}
        lines = {place: model.function for place, model in served.items() if isinstance(model.function, Linear)}
        # Giving every row the predictions of a dozen linear models costs less than sorting the rows.
        together = Linear.joined(list(lines.values())) if 0 < len(lines) == len(served) <= 12 else None
        for run in runs(len(fold), int(np.clip(3_000_000 // (design.width + 1), 5000, 50_000))):
            labels = fold[run]
            x = design.encode(chunk.frame[run]) if design.terms else np.empty((len(labels), 0))
            values = together.predict(x) if together else None
            for column, (place, model) in enumerate(served.items()):
                if len(rows := np.flatnonzero(labels == place)):
                    found = model.predict(x[rows]) if values is None else model.output(values[rows, column])
                    prediction[run.start + rows] = found
    return HeldOut(fold, prediction, baselines[fold])

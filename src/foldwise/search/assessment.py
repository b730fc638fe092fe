"""The error on new rows: each outer fold's own choice predicts the rows that it never saw."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from foldwise.checks.subjects import SHARED_TIMES
from foldwise.linalg.arrays import EPSILON, Floats, Integers, Mask, runs
from foldwise.predict.fitted import FittedModel
from foldwise.predict.predictor import Predictor, predict_by_fold
from foldwise.predict.retransformed import Retransformed
from foldwise.results import PREDICTION_LEVEL, ErrorEstimate, Timeline
from foldwise.search import policy
from foldwise.search.comparison import Comparison, compare, too_few_to_nest
from foldwise.search.families.family import Candidate
from foldwise.search.options import Options
from foldwise.search.original_units import in_original_units, retransformed
from foldwise.search.planning import Dependence, check_rows, features_of, plan_folds
from foldwise.search.rehearsal import for_each_past, lacks_labels, lone_rows, on_its_own, past_of
from foldwise.search.training import TrainingSet
from foldwise.solvers.scores import Loss
from foldwise.solvers.splits import Split
from foldwise.tables.dataset import Chunk, Dataset
from foldwise.tables.expressions import as_text
from foldwise.tables.table import Column
from foldwise.terms.survey import quantiles, refuse_infinite, survey
from foldwise.validation.baselines import History
from foldwise.validation.error_interval import EARLY, Refitting
from foldwise.validation.held_out import MOST_ROWS_KEPT, HeldOut, HeldOutErrors, HeldOutPass
from foldwise.validation.plans import TooFewRows
from foldwise.validation.units import GroupUnits, TimeUnits

MOST_LONE_REFITS = 20  # under leave-one-out; further rows that are alone with their label share these


@dataclass(frozen=True)
class Assessment:
    error: ErrorEstimate
    folds: pl.DataFrame
    held_out: pl.DataFrame
    first_typical: int  # the first fold whose model is much like the final one
    notes: list[str]
    splits: list[Split]  # of the folds, and the model that predicted each; none for leave-one-out's shortcut
    predictors: list[Predictor]
    winners: list[Predictor]  # the final winner's fit in each of those folds, where that is cheap; or else the same
    timeline: Timeline | None


@dataclass(frozen=True)
class Validation:
    """The outcome of one way to hold rows out."""

    dependence: Dependence
    training: TrainingSet
    comparison: Comparison
    assessed: Assessment | None  # None under --cv none

    @property
    def assessment(self) -> Assessment:
        assert self.assessed
        return self.assessed


@dataclass(frozen=True)
class FoldModel:
    split: Split
    predictor: Predictor
    name: str


def assess(
    training: TrainingSet, comparison: Comparison, options: Options, features: Sequence[Column], dependence: Dependence
) -> Assessment:
    """`features` are those that were asked for, since each forward fold looks for identifiers by itself."""
    plan, winner = training.plan, comparison.winner
    models = _fold_models(training, comparison, options, features, dependence)
    fitted, training = training, in_original_units(training, options)
    series = GroupUnits.of(training.dataset, (dependence.series,), 0, complete=False) if dependence.series else None
    history = History.of(training.dataset, plan.times, None if plan.groups else series) if plan.times else None
    timeline = _timeline(plan.times, dependence) if plan.times else None
    held_out_pass = (
        _by_fold(training, models, history, timeline, options.gap)
        if models
        else _left_out(fitted, training, winner, options)
    )
    errors = held_out_pass.run(training.dataset, options.seed, plan.repeats)
    folds = _fold_table(training, errors, models, winner)
    first_typical = int(len(folds) * EARLY) if plan.times else 0

    method, (own, trained) = plan.description, comparison.leaderboard.filter("chosen")["cv_mse", "train_mse"].row(0)
    if comparison.nested:
        method = f"nested: {len(models) // plan.repeats} outer folds, choosing by {plan.description}"
    transformed = fitted is not training  # then the leaderboard is on another scale
    inner = [selection.mse(selection.winner) for selection in comparison.inner]
    refitting = Refitting(
        optimism=(own if transformed else errors.mean("squared")) / trained if trained > 0 else np.inf,
        share=float(folds["train_rows"].to_numpy()[first_typical:].mean()) / training.dataset.count,
        penalised=winner.form.kind.penalised,
        gain=float(own / np.mean(inner)) if any(inner) and winner.form.kind.learns_slowly else 1.0,
    )
    error = errors.estimate(method, refitting, plan.repeats, timed=plan.times is not None)
    error = replace(error, selection_rmse=own**0.5 if comparison.nested and not transformed else None)
    error, notes = _with_naive_forecasts(error, errors, history) if history else error, []
    if history and history.series:
        notes.append(f"Each {dependence.series!r} is one series, for the baselines.")
    elif history and not plan.groups and history.times.count < SHARED_TIMES * training.dataset.count:
        notes.append(
            "Several rows share each time, so the baselines repeat their mean. If they belong to separate series, "
            f"name that column in --series{'' if options.time else ', with --time'}."
        )
    if plan.times and error.low < error.high and error.rmse in (error.low, error.high):
        size = "larger" if error.rmse == error.low else "smaller"
        notes.append(f"The error's interval follows the later folds, whose errors are {size} than the first ones'.")
    held_out = pl.concat(errors.rows).sort("repeat", maintain_order=True)
    if history:
        names = {f"naive {lag}": "naive" if lag == 1 else "seasonal_naive" for lag in (1, error.season) if lag}
        held_out = held_out.rename(names).drop(f"naive {lag}" for lag in history.lags if f"naive {lag}" not in names)
    error = _with_loss(training, options.selecting_loss, error, held_out, splits := [model.split for model in models])
    predictors = winners = [model.predictor for model in models]
    if comparison.inner and winner.family.refits_from_moments:
        winners = [
            model.predictor if _is_same(inner.winner, winner) else fold_predictor(winner, model.split.train, options)
            for model, inner in zip(models, comparison.inner, strict=True)
        ]
    return Assessment(error, folds, held_out, first_typical, notes, splits, predictors, winners, timeline)


def _is_same(candidate: Candidate, other: Candidate) -> bool:
    return candidate.family is other.family and candidate == other


def fold_predictor(candidate: Candidate, among: Mask, options: Options) -> Predictor:
    """The candidate's fit to these subfolds, with the terms that all the training rows shaped if those serve."""
    training = candidate.family.training
    if lacks_labels(candidate.family, [among]):
        return _own_fit(candidate.on(past_of(training, among, options.seed)), options)
    predictor = candidate.family.fit(among, candidate)
    if options.choice.automatic:
        predictor = predictor.guarded(training.sample_within(among), fills=False)
    if options.resolved and options.resolved.transform:
        predictor = retransformed(predictor, training.sample_within(among), candidate, options)
    return predictor


def _own_fit(candidate: Candidate, options: Options) -> Predictor:
    """The fit that a user would get from all of the candidate's training rows."""
    past = candidate.family.training
    predictor = candidate.family.fit(past.everything, candidate).guarded(past.survey.sample)
    return retransformed(predictor, past.survey.sample, candidate, options)


def score_test_rows(training: TrainingSet, model: FittedModel, test: Dataset, options: Options) -> ErrorEstimate:
    """They get the very predictions that the user would."""
    training = in_original_units(training, options)
    test = replace(test, target=training.dataset.target)
    baseline, design = training.targets.mean(training.everything), model.predictor.design

    def predict(chunk: Chunk) -> list[HeldOut]:
        for source, _, _ in design.inputs:
            refuse_infinite(source, chunk)
        fold = np.zeros(len(chunk.y), dtype=int)
        steps = runs(len(fold), design.rows_in(3_000_000, least=5000))
        found = [model.predict(chunk.frame[rows], PREDICTION_LEVEL, "calibrated").prediction for rows in steps]
        return [HeldOut(fold, np.concatenate(found), fold + baseline)]

    own_groups = training.plan.groups if isinstance(options.test, float) else None
    groups = own_groups and GroupUnits.of(test, own_groups.names, options.seed, complete=False)
    names = [*(column.name for column in model.columns), *design.names, *(groups.names if groups else ())]
    errors = HeldOutPass(names, 1, predict, groups.numbers if groups else _row_numbers).run(test, options.seed)
    error = errors.estimate("untouched test rows", Refitting())
    return _with_loss(training, options.selecting_loss, error, pl.concat(errors.rows), ())


def _fold_models(
    training: TrainingSet, comparison: Comparison, options: Options, features: Sequence[Column], dependence: Dependence
) -> list[FoldModel]:
    """The model that predicts each fold. There is none for a single candidate under leave-one-out."""
    plan, winner = training.plan, comparison.winner

    def refitted(split: Split, candidate: Candidate) -> FoldModel:
        # Later rows may be the first to lack a number, which a user's own fit would fill from the others.
        incomplete = any(extent.incomplete for extent in training.survey.extents.values())
        if plan.times and (candidate.family.shaped_by_rows or incomplete):
            return own_fit(split, candidate.on(past_of(training, split.train, options.seed)))
        return FoldModel(split, fold_predictor(candidate, split.train, options), str(candidate))

    def own_fit(split: Split, candidate: Candidate) -> FoldModel:
        return FoldModel(split, _own_fit(candidate, options), str(candidate))

    def searched(split: Split) -> FoldModel | None:
        chosen = _search_of_the_past(
            training.within(split.train), options, features, dependence, training.survey.beside
        )
        return own_fit(split, chosen) if chosen else None

    if not comparison.nested:
        return [refitted(split, winner) for split in _whole_splits(plan.selection.splits or ())]
    if not plan.times:
        return [refitted(fold.split, inner.winner) for fold, inner in zip(plan.outer, comparison.inner, strict=True)]
    longest_first = [fold.split for fold in plan.outer][::-1]
    if models := [model for model in for_each_past(training, searched, longest_first) if model]:
        return models[::-1]
    raise too_few_to_nest(plan.description)


def _search_of_the_past(
    past: Dataset, options: Options, features: Sequence[Column], dependence: Dependence, beside: Sequence[str]
) -> Candidate | None:
    """The winner of a user's own run on these rows, with the default folds if they are too few for those asked for.

    None if they are too few for any.
    """
    surveyed = survey(past, features, options.seed, beside := [*beside, *dependence.columns])
    if options.drops_identifiers:
        used = features_of(features, check_rows(surveyed, past, options, dependence), options, dependence)
        surveyed = surveyed.of_columns(used) or survey(past, used, options.seed, beside)
    surveyed = replace(surveyed, of_fold=True)
    for cv in dict.fromkeys([options.cv, None]):
        try:
            plan = plan_folds(past, surveyed, replace(options, cv=cv), dependence)
            return compare(TrainingSet.of(past, surveyed, plan), options, shown=False).winner
        except TooFewRows:
            continue
    return None


def _whole_splits(splits: Sequence[Split]) -> list[Split]:
    """Join the splits of a validation set, which share their training rows, into one fold again."""
    whole: dict[bytes, Split] = {}
    for split in splits:
        key = split.train.tobytes()
        whole[key] = Split(split.train, split.test | whole.get(key, split).test)
    return list(whole.values())


def _by_fold(
    training: TrainingSet, models: Sequence[FoldModel], history: History | None, timeline: Timeline | None, gap: int
) -> HeldOutPass:
    plan, predictors = training.plan, [model.predictor for model in models]
    baselines = np.array([training.targets.mean(model.split.train) for model in models])
    fold_of, assignment = np.full(len(plan.everything), -1), plan.assignment
    for fold, model in enumerate(models):
        fold_of[model.split.test] = fold
    latest = np.array([plan.ends[model.split.train].max() - 1 for model in models if plan.ends is not None])

    def held_out(chunk: Chunk, fold: Integers) -> HeldOut:
        found = HeldOut(fold, predict_by_fold(chunk.frame, fold, predictors), baselines[fold])
        if history is None or timeline is None:
            return found
        # The naive forecasts know what the fold's model knew, and then every value up to the gap.
        time = history.times.numbers(chunk)
        naive = [history.forecasts(chunk, known, found.baseline) for known in (latest[fold], time - gap - 1)]
        shown: dict[str, Floats | pl.Series] = {"time": history.times.positions[time]}
        shown |= {f"naive {lag}": values for lag, values in zip(history.lags, naive[0], strict=True)}
        if timeline.series:
            shown["series"] = as_text(chunk.frame.get_column(timeline.series))
        return replace(found, ahead=time - latest[fold], naive=np.stack(naive), shown=shown)

    def predict(chunk: Chunk) -> list[HeldOut]:
        return [held_out(chunk, fold) for fold in fold_of[assignment(chunk).T]]

    names = [name for design in {one.design for one in predictors} for name in design.names]
    return HeldOutPass(
        [*assignment.names, *(history.names if history else ()), *names], len(models), predict, plan.clusters
    )


def _timeline(times: TimeUnits, dependence: Dependence) -> Timeline:
    name = times.names[0] if times.names else "time step"
    return Timeline(name, times.dated, dependence.group[0] if dependence.group else dependence.series)


def _with_naive_forecasts(error: ErrorEstimate, errors: HeldOutErrors, history: History) -> ErrorEstimate:
    fair, told = np.sqrt(errors.naive / errors.folds[:, 1].sum()).tolist()
    error = replace(error, horizon=errors.furthest, naive_rmse=fair[0], last_value_rmse=told[0])
    best = 0
    for place in range(1, len(fair)):
        gain = policy.LONGER_SEASON_GAIN if best else policy.SEASONAL_GAIN
        if fair[place] + told[place] < gain * (fair[best] + told[best]) and fair[place] < fair[0]:
            best = place
    if best:
        return replace(error, season=history.lags[best], seasonal_naive_rmse=fair[best], last_season_rmse=told[best])
    return error


def _left_out(fitted: TrainingSet, training: TrainingSet, candidate: Candidate, options: Options) -> HeldOutPass:
    """`fitted` has the response, and `training` the target. The bias of a transform is corrected as for all rows."""
    residuals, response, outer = candidate.family.left_out(candidate), fitted.dataset.target, None
    if fitted is not training:
        outer = retransformed(
            candidate.family.fit(fitted.everything, candidate), fitted.survey.sample, candidate, options
        )
    mean, total = training.targets.mean(training.everything), training.targets.weight(training.everything)
    places = lone_rows(candidate.family)
    parts = [fitted.survey.sample.take(places[k::MOST_LONE_REFITS]) for k in range(min(len(places), MOST_LONE_REFITS))]

    def refit(lone: Chunk) -> None:
        """The shortcut would give these rows' labels no weight, where a user's own fit averages over the others."""
        others = on_its_own(fitted, fitted.dataset.where(lambda rows: ~np.isin(rows.row, lone.row), []), options.seed)
        own = candidate.on(others)
        residuals[lone.number] = lone.y - own.family.fit(others.everything, own).predict(lone.frame)

    list(for_each_past(fitted, refit, parts))

    def predict(chunk: Chunk) -> list[HeldOut]:
        baseline = chunk.y - (chunk.y - mean) * total / np.maximum(total - chunk.weights, EPSILON * total)
        values = chunk.frame[response].to_numpy() - residuals[chunk.number]
        prediction = outer.smeared(values) if isinstance(outer, Retransformed) else values
        return [HeldOut(np.zeros(len(chunk.y), dtype=int), prediction, baseline, chunk.number)]

    return HeldOutPass([response], 1, predict, _row_numbers)


def _row_numbers(chunk: Chunk) -> Integers:
    return chunk.number


def _fold_table(
    training: TrainingSet, errors: HeldOutErrors, models: Sequence[FoldModel], winner: Candidate
) -> pl.DataFrame:
    rows, weight, squared, absolute, baseline = errors.folds.T
    return pl.DataFrame(
        {
            "fold": np.arange(len(rows)),
            "train_rows": [training.targets.rows(one.split.train) for one in models] or [training.dataset.count - 1],
            "held_out_rows": rows.astype(int),
            "rmse": np.sqrt(squared / weight),
            "mae": absolute / weight,
            "baseline_rmse": np.sqrt(baseline / weight),
            "model": [one.name for one in models] or [str(winner)],
        }
    )


def _with_loss(
    training: TrainingSet, loss: Loss, error: ErrorEstimate, held_out: pl.DataFrame, splits: Sequence[Split]
) -> ErrorEstimate:
    """Where a quantile's loss selects, add that loss, and the loss of predicting the training rows' quantile."""
    if loss.quantile is None:
        return error
    sample, constants = training.survey.sample, []
    subfolds = training.plan.assignment(sample) if training.dataset.count <= MOST_ROWS_KEPT else None
    for train in [split.train for split in splits] or [training.everything]:
        rows = slice(None) if subfolds is None or not train[subfolds].any() else train[subfolds].any(axis=1)
        constants.append(quantiles(sample.y[rows], sample.weights[rows], [loss.quantile])[0])
    fold, actual, prediction, weight = (
        held_out[name].to_numpy() for name in ("fold", "actual", "prediction", "weight")
    )
    own, baseline = (
        float(np.average(loss.of(actual - predicted), weights=weight))
        for predicted in (prediction, np.array(constants)[fold if splits else 0])
    )
    return replace(error, loss=own, baseline_loss=baseline)

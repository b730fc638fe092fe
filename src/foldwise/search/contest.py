"""Hold the contests: choose on all the rows, and again inside each outer fold to learn what that is worth."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from foldwise.errors import FoldwiseError
from foldwise.features.survey import quantiles
from foldwise.linalg.arrays import EPSILON, Floats, Integers
from foldwise.results import ErrorEstimate
from foldwise.search.families.family import Candidate, Family, Scores
from foldwise.search.study import Study
from foldwise.tables.dataset import Chunk
from foldwise.validation.assessment import MOST_ROWS_KEPT, Assessment, Assessor, HeldOut, predict_by_fold
from foldwise.validation.error_interval import LEVEL, Refitting, rmse_interval
from foldwise.validation.selection import Ranking
from foldwise.validation.splits import Contest, Split

Progress = Callable[[str], None]

STRAIGHT = 1.1  # the highest tier of the mean, least squares and ridge on the columns as given


@dataclass(frozen=True)
class Outcome:
    scores: Scores  # of the contest on all the rows
    winner: int
    nested: bool
    leaderboard: pl.DataFrame
    error: ErrorEstimate
    folds: pl.DataFrame
    held_out: pl.DataFrame

    @property
    def candidate(self) -> Candidate:
        return self.scores.candidates[self.winner]


def hold(study: Study, families: Sequence[Family], progress: Progress) -> Outcome:
    plan = study.plan
    nested = len(families) > 1 or not families[0].single
    if nested and not plan.outer:
        raise FoldwiseError(
            f"There are too few rows, groups or times ({plan.description}) to choose a model inside each fold. "
            "Add more, or name a single candidate, as with --model ols."
        )
    contests = [plan.selection, *(fold.contest for fold in plan.outer if nested)]
    by_family = []
    for place, family in enumerate(families):
        progress(f"Comparing models, {place + 1} of {len(families)}")
        by_family.append(family.compare(contests))
    scores = [Scores.joined(parts) for parts in zip(*by_family, strict=True)]
    winners = [_choose(study, one, contest) for one, contest in zip(scores, contests, strict=True)]
    chosen = [one.candidates[winner] for one, winner in zip(scores, winners, strict=True)]

    progress("Predicting held-out rows")
    splits = [fold.split for fold in plan.outer] if nested else _whole_splits(plan.selection.splits or ())
    picks = chosen[1:] if nested else chosen * max(len(splits), 1)
    assessment = (_by_fold(study, splits, picks) if splits else _left_out(study, chosen[0])).run(
        study.dataset, study.options.seed
    )
    leaderboard = _leaderboard(study, scores[0], winners[0])
    own, trained = leaderboard.select("cv_mse", "train_mse").row(winners[0])
    method = plan.description
    if nested:
        method = f"nested: {len(splits) // plan.repeats} outer folds, choosing by {plan.description}"
    folds = _folds(study, assessment, splits, picks)
    share = float(folds["train_rows"].to_numpy().mean()) / study.dataset.count
    optimism = assessment.mean("squared") / trained if trained > 0 else np.inf
    _, *inner = (
        one.sums[:, 1, winner].sum() / one.sums[:, 2, winner].sum() for one, winner in zip(scores, winners, strict=True)
    )
    gain = own / np.mean(inner) if any(inner) and not study.times else 1.0
    refitting = Refitting(optimism, 1.0 if study.times else share, chosen[0].model not in ("ols", "lad"), float(gain))
    error = error_estimate(assessment, method, refitting, plan.repeats, own**0.5 if nested else None, bool(study.times))
    held_out = pl.concat(assessment.rows).sort("repeat", maintain_order=True)
    if study.loss.quantile is not None:
        error = _with_loss(study, error, held_out, splits)
    return Outcome(scores[0], winners[0], nested, leaderboard, error, folds, held_out)


def error_estimate(
    assessment: Assessment,
    method: str,
    refitting: Refitting,
    repeats: int = 1,
    selection_rmse: float | None = None,
    timed: bool = False,
) -> ErrorEstimate:
    squared, baseline = assessment.mean("squared"), assessment.mean("baseline")
    low, high = rmse_interval(assessment.clusters, refitting)
    return ErrorEstimate(
        rmse=squared**0.5,
        low=low,
        high=high,
        level=LEVEL,
        baseline_rmse=baseline**0.5,
        r2=1 - squared / baseline if baseline else 0.0,
        mae=assessment.mean("absolute"),
        method=method,
        rows=round(assessment.folds[:, 0].sum() / repeats),
        selection_rmse=selection_rmse,
        last_value_rmse=assessment.mean("last_value") ** 0.5 if timed else None,
    )


def _with_loss(study: Study, error: ErrorEstimate, held_out: pl.DataFrame, splits: Sequence[Split]) -> ErrorEstimate:
    """A quantile is judged by its own loss, beside that of the training rows' quantile."""
    sample, share = study.survey.sample, [study.loss.quantile or 0.5]
    cells = study.plan.assignment(sample) if study.dataset.count <= MOST_ROWS_KEPT else None
    constants = []
    for train in [split.train for split in splits] or [study.everything]:
        rows = slice(None) if cells is None or not train[cells].any() else train[cells].any(axis=1)
        constants.append(quantiles(sample.y[rows], sample.weights[rows], share)[0])
    fold, actual, prediction, weight = (
        held_out[name].to_numpy() for name in ("fold", "actual", "prediction", "weight")
    )
    loss, baseline = (
        float(np.average(study.loss.of(actual - predicted), weights=weight))
        for predicted in (prediction, np.array(constants)[fold if splits else 0])
    )
    return replace(error, loss=loss, baseline_loss=baseline)


def _ranking(study: Study, scores: Scores) -> Ranking:
    sums = scores.sums[scores.sums[:, 2, 0] > 0]
    low, high = study.census.extent(study.everything)
    rounding = study.loss.of(np.array(1e3 * EPSILON * (high - low) + 4 * EPSILON * max(-low, high)))
    return Ranking(sums[:, 0], sums[:, 2, 0], study.plan.repeats, float(rounding))


def _flattery(study: Study, scores: Scores, ranking: Ranking, contest: Contest) -> float:
    """By how much the best score is too good, because its kernel was learned on the rows that score it."""
    best = scores.candidates[int(ranking.mean.argmin())]
    return float(ranking.mean.min() * np.expm1(best.family.flattery / study.census.rows(contest.cells)))


def _choose(study: Study, scores: Scores, contest: Contest) -> int:
    """The simplest of the candidates that count as good enough."""
    options, ranking, candidates = study.options, _ranking(study, scores), scores.candidates
    mean, best = ranking.mean, int(ranking.mean.argmin())
    good = ranking.within(ranking.std_error()[best] if options.select == "simplest" else 0.0)
    if options.model == "auto" and not (options.select or options.degree or options.alpha):
        # The best straight line is much the easiest to read, so it stands unless it is clearly beaten.
        straight = np.array([one.family.tier <= STRAIGHT for one in candidates])
        line = int(np.where(straight, mean, np.inf).argmin())
        if ranking.within(ranking.doubt() + _flattery(study, scores, ranking, contest))[line]:
            best = line
        leaders = {candidates[place].family: place for place in np.argsort(mean, kind="stable")[::-1].tolist()}
        reach = mean[best] - mean.min() + (0.5 if straight[best] else 0.2) * ranking.doubt(best)
        good = ranking.within(reach) & np.isin(np.arange(len(mean)), list(leaders.values()))
    return min(np.flatnonzero(good).tolist(), key=lambda place: candidates[place].complexity)


def _leaderboard(study: Study, scores: Scores, winner: int) -> pl.DataFrame:
    ranking, candidates = _ranking(study, scores), scores.candidates
    sums = scores.sums[scores.sums[:, 2, 0] > 0]
    squared = Ranking(sums[:, 1], ranking.weight, ranking.repeats)

    def column(name: str, dtype: type[pl.DataType]) -> pl.Series:
        return pl.Series(name, [getattr(candidate, name) for candidate in candidates], dtype)

    return pl.DataFrame(
        {
            "model": column("model", pl.String),
            "degree": column("degree", pl.Int64),
            "alpha": column("alpha", pl.Float64),
            "train_mse": scores.train_mse,
            "cv_mse": squared.mean,
            "cv_se": squared.std_error(),
            "chosen": np.arange(len(candidates)) == winner,
            "tied": ranking.tied(_flattery(study, scores, ranking, study.plan.selection)),
            "cv_loss": ranking.mean,
            "gamma": column("gamma", pl.Float64),
            "transform": column("transform", pl.String),
        }
    )


def _whole_splits(splits: Sequence[Split]) -> list[Split]:
    """The pieces of a validation set are one fold again."""
    whole: dict[bytes, Split] = {}
    for split in splits:
        key = split.train.tobytes()
        whole[key] = Split(split.train, split.test | whole.get(key, split).test)
    return list(whole.values())


def _by_fold(study: Study, splits: Sequence[Split], picks: Sequence[Candidate]) -> Assessor:
    models = [pick.family.fit(split.train, pick) for pick, split in zip(picks, splits, strict=True)]
    baselines = np.array([study.census.mean(split.train) for split in splits])
    fold_of_cell, assignment = np.full(study.plan.cells, -1), study.plan.assignment
    for fold, split in enumerate(splits):
        fold_of_cell[split.test] = fold

    def predict(chunk: Chunk) -> list[HeldOut]:
        return [predict_by_fold(chunk, fold, models, baselines) for fold in fold_of_cell[assignment(chunk).T]]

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


def _folds(study: Study, assessment: Assessment, splits: Sequence[Split], picks: Sequence[Candidate]) -> pl.DataFrame:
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

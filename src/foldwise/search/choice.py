"""Choosing a contest's winner, and the leaderboard that shows the choice."""

from dataclasses import replace

import numpy as np
import polars as pl

from foldwise.linalg.arrays import EPSILON
from foldwise.search.families.family import Scores
from foldwise.search.study import Study
from foldwise.solvers.splits import CrossValidation
from foldwise.validation.selection import Ranking

MOST_FLATTERY = 0.1  # on very few rows, allowing for more than this cost accuracy
STRAIGHT = 1.1  # the highest tier of the mean, least squares and ridge on the columns as given


def choose(study: Study, scores: Scores, contest: CrossValidation) -> int:
    """The simplest of the candidates that count as good enough."""
    options, ranking, candidates = study.options, _ranking(study, scores), scores.candidates
    mean, best = ranking.mean, int(ranking.mean.argmin())
    good = ranking.within(ranking.std_error()[best] if options.select == "simplest" else 0.0)
    if options.model == "auto" and not (options.select or options.degree or options.alpha):
        # The best straight line is much the easiest to read, so it stands unless it is clearly beaten.
        straight = np.array([one.family.tier <= STRAIGHT for one in candidates])
        line = int(np.where(straight, mean, np.inf).argmin())
        fair = _unflattered(study, scores, ranking, contest)
        if fair.within(fair.doubt())[line]:
            best = line
        leaders = {candidates[place].family: place for place in np.argsort(mean, kind="stable")[::-1].tolist()}
        reach = mean[best] - mean.min() + (0.5 if straight[best] else 0.2) * ranking.doubt(best)
        if study.replicated:
            # Every model that passes through the settings' means scores alike, however it swings between them.
            reach = np.maximum(reach, ranking.std_error()[mean.argmin()])
        good = ranking.within(reach) & np.isin(np.arange(len(mean)), list(leaders.values()))
    return min(np.flatnonzero(good).tolist(), key=lambda place: candidates[place].complexity)


def leaderboard(study: Study, scores: Scores, winner: int) -> pl.DataFrame:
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
            "tied": _unflattered(study, scores, ranking, study.plan.selection).tied() | ranking.tied(),
            "cv_loss": ranking.mean,
            "gamma": column("gamma", pl.Float64),
            "transform": column("transform", pl.String),
        }
    )


def _ranking(study: Study, scores: Scores) -> Ranking:
    sums = scores.sums[scores.sums[:, 2, 0] > 0]
    low, high = study.census.extent(study.everything)
    rounding = study.loss.of(np.array(1e3 * EPSILON * (high - low) + 4 * EPSILON * max(-low, high)))
    return Ranking(sums[:, 0], sums[:, 2, 0], study.plan.repeats, float(rounding))


def _unflattered(study: Study, scores: Scores, ranking: Ranking, contest: CrossValidation) -> Ranking:
    """With a handicap for each kernel that was learned on the rows that score it."""
    flattery = np.array([one.family.flattery for one in scores.candidates]) / study.census.rows(contest.subfolds)
    return replace(ranking, loss=ranking.loss * np.exp(np.minimum(flattery, MOST_FLATTERY)))

"""The rules that choose a winner from held-out scores, and the leaderboard that shows the choice."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from foldwise.linalg.arrays import EPSILON, Floats, Mask
from foldwise.search import policy
from foldwise.search.families.family import Candidate, Scored
from foldwise.search.options import Options
from foldwise.search.training import TrainingSet
from foldwise.terms.survey import Survey
from foldwise.validation.selection import Ranking

LEADERBOARD = {
    "model": pl.String,
    "degree": pl.Int64,
    **dict.fromkeys(("alpha", "train_mse", "cv_mse", "cv_se"), pl.Float64),
    **dict.fromkeys(("chosen", "tied"), pl.Boolean),
    **dict.fromkeys(("cv_loss", "gamma"), pl.Float64),
    "transform": pl.String,
    "optimistic": pl.Boolean,
}


@dataclass(frozen=True)
class Selection:
    """The outcome of one cross-validation."""

    scored: Scored
    winner: Candidate

    def mse(self, candidate: Candidate) -> float:
        return float(self.scored.scores.mse[self.place(candidate), 0])

    def loss(self, candidate: Candidate) -> float:
        return float(self.scored.scores.mean_loss[self.place(candidate), 0])

    def place(self, candidate: Candidate) -> int:
        return next(place for place, one in enumerate(self.scored.candidates) if one is candidate)


@dataclass(frozen=True)
class Rule:
    """How a winner is chosen. docs/validation.md describes each rule."""

    name: Literal["best", "simplest", "readable"]
    repeats: int = 1
    negligible: float = 0.0  # a difference in loss that is only rounding
    replicated: bool = False  # whether the rows repeat a few settings of the features

    @classmethod
    def of(cls, training: TrainingSet, options: Options) -> Rule:
        plan, (low, high) = training.plan, training.targets.extent(training.everything)
        rounding = options.selecting_loss.of(np.array(1e3 * EPSILON * (high - low) + 4 * EPSILON * max(-low, high)))
        rule = cls("simplest" if options.select == "simplest" else "best", plan.repeats, float(rounding))
        if options.model == "auto" and not (options.select or options.degree or options.alpha):
            replicated = not (plan.groups or plan.times) and _repeats_settings(training.survey)
            return replace(rule, name="readable", replicated=replicated)
        return rule

    def choose(self, scored: Scored, rows: int) -> Candidate:
        """The simplest of the candidates that count as good enough. `rows` is how many were scored."""
        ranking, candidates = self._ranking(scored), scored.candidates
        if self.name == "readable":
            good = self._readable_enough(ranking, candidates, rows)
        else:
            good = ranking.within(ranking.std_error()[ranking.mean.argmin()] if self.name == "simplest" else 0.0)
        return min((candidates[place] for place in np.flatnonzero(good)), key=lambda one: one.complexity)

    def after_challenge(
        self, ranking: Ranking, tempered: Ranking, candidates: Sequence[Candidate], rows: int
    ) -> Candidate:
        """The winner, given the one so far, then the models that might be blended with it, and their blend if any.

        In the `tempered` ranking, the rows that every model misses badly count for less.
        """
        holder, readable = candidates[0], self.name == "readable"
        if readable and not (holder.form.straight or self.replicated):
            return self._among_curves(ranking, tempered, candidates, rows)
        fair = _handicapped(
            ranking, candidates if holder.form.straight else [one.as_scored() for one in candidates], rows
        )
        if candidates[best := int(fair.mean.argmin())].form.tier < policy.TREES_TIER:
            return holder  # the first round has compared it with all the others, and on all the rows
        if not readable:
            return _preferred(holder, candidates, fair, fair.std_error()[best] * (self.name == "simplest"))
        beaten = not fair.within(self._reach(fair, policy.LINE_MARGIN))[0]
        return self._among_curves(ranking, tempered, candidates, rows) if beaten else holder

    def _among_curves(
        self, ranking: Ranking, tempered: Ranking, candidates: Sequence[Candidate], rows: int
    ) -> Candidate:
        """Of the curves that tie with the best, the one that should do best on new rows."""
        curves = np.flatnonzero([not one.form.straight for one in candidates])
        scored = [candidates[place].as_scored() for place in curves.tolist()]
        places = curves[_tied(ranking.among(curves), scored, rows)]
        picking = policy.PICKING_OPTIMISM * rows / tempered.effective_rows
        tied = [candidates[place] for place in places.tolist()]
        judged = [replace(one, optimism=picking) if one.form.kind.picked else one.as_scored() for one in tied]
        fair = _handicapped(tempered.among(places), judged, rows)
        return _preferred(candidates[0], tied, fair, self._reach(fair, policy.BLEND_MARGIN))

    def _reach(self, ranking: Ranking, margin: float) -> Floats:
        """How far each candidate may trail the best, and still be preferred to it."""
        least = max(
            policy.LEAST_GAIN * ranking.mean.min(), ranking.std_error()[ranking.mean.argmin()] * self.replicated
        )
        return np.asarray(np.maximum(margin * ranking.doubt(), least))

    def leaderboard(self, scored: Scored, winner: Candidate, rows: int) -> pl.DataFrame:
        ranking, candidates, scores = self._ranking(scored), scored.candidates, scored.scores
        squared = replace(ranking, loss=scores.squared[scores.weight > 0, :, 0])
        assert scores.training is not None
        return pl.DataFrame(
            {
                "model": [one.form.kind.key for one in candidates],
                "degree": [one.form.degree for one in candidates],
                "alpha": [one.alpha for one in candidates],
                "train_mse": scores.training[:, 0],
                "cv_mse": squared.mean,
                "cv_se": squared.std_error(),
                "chosen": [one is winner for one in candidates],
                "tied": _tied(ranking, candidates, rows),
                "cv_loss": ranking.mean,
                "gamma": [one.gamma for one in candidates],
                "transform": [one.transform for one in candidates],
                "optimistic": [one.optimism > 0 and not one.fair for one in candidates],
            },
            LEADERBOARD,
        )

    def _ranking(self, scored: Scored) -> Ranking:
        filled = scored.scores.weight > 0
        return Ranking(scored.scores.loss[filled, :, 0], scored.scores.weight[filled], self.repeats, self.negligible)

    def _readable_enough(self, ranking: Ranking, candidates: Sequence[Candidate], rows: int) -> Mask:
        """A straight line is much the easiest to read, so the best one stands unless it is clearly beaten."""
        mean, straight = ranking.mean, np.array([one.form.straight for one in candidates])
        line, fair = int(np.where(straight, mean, np.inf).argmin()), _handicapped(ranking, candidates, rows)
        best = line if fair.within(policy.LINE_MARGIN * fair.doubt())[line] else int(mean.argmin())
        margin = policy.SIMPLER_LINE_MARGIN if straight[best] else policy.SIMPLER_CURVE_MARGIN
        reach: Floats = mean[best] - mean.min() + margin * ranking.doubt(best)
        if self.replicated:
            # Every model that passes through the settings' means scores alike, however it swings between them.
            reach = np.maximum(reach, ranking.std_error()[mean.argmin()])
        leaders = {candidates[place].family: place for place in np.argsort(mean, kind="stable")[::-1].tolist()}
        return ranking.within(reach) & np.isin(np.arange(len(mean)), list(leaders.values()))


def _handicapped(ranking: Ranking, candidates: Sequence[Candidate], rows: int) -> Ranking:
    """The ranking with an allowance for each candidate that was tuned on the rows that score it."""
    return replace(ranking, loss=ranking.loss * np.exp([one.handicap(rows) for one in candidates]))


def _tied(ranking: Ranking, candidates: Sequence[Candidate], rows: int) -> Mask:
    return np.asarray(_handicapped(ranking, candidates, rows).tied() | ranking.tied())


def _preferred(
    holder: Candidate, candidates: Sequence[Candidate], ranking: Ranking, reach: Floats | float
) -> Candidate:
    """Of those within reach of the best: the winner so far, or else the best single model, or else the blend."""
    within = ranking.within(reach)
    good: list[Candidate] = [
        candidates[place] for place in np.argsort(ranking.mean, kind="stable").tolist() if within[place]
    ]
    return min(good, key=lambda one: (one is not holder, bool(one.parts)))


def _repeats_settings(survey: Survey) -> bool:
    """Whether the rows repeat a few settings of the features, so that no fold holds a setting out."""
    if not any(source.numeric for source in survey.sources):
        return False
    frame = survey.sample.frame
    columns = [frame.get_column(name) for name in dict.fromkeys(source.column for source in survey.sources)]
    most = min(frame.height // 2, policy.MOST_SETTINGS)
    return all(column.head(2000).n_unique() <= most for column in columns) and pl.DataFrame(columns).n_unique() <= most

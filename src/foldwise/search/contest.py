"""Hold the contests: choose on all the rows, and again inside each outer fold to learn what that is worth."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from foldwise.errors import FoldwiseError
from foldwise.results import ErrorEstimate
from foldwise.search.choice import choose, leaderboard
from foldwise.search.families.family import Candidate, Family, Scores
from foldwise.search.held_out import assess, error_estimate, fold_table, with_loss
from foldwise.search.study import Study
from foldwise.solvers.splits import Split
from foldwise.validation.error_interval import EARLY, Refitting

Progress = Callable[[str], None]


@dataclass(frozen=True)
class Outcome:
    scores: Scores  # of the contest on all the rows
    winner: int
    leaderboard: pl.DataFrame
    error: ErrorEstimate
    folds: pl.DataFrame
    held_out: pl.DataFrame
    later: int  # the first fold whose model is much like the final one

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
    winners = [choose(study, one, contest) for one, contest in zip(scores, contests, strict=True)]
    chosen = [one.candidates[winner] for one, winner in zip(scores, winners, strict=True)]

    progress("Predicting held-out rows")
    splits = [fold.split for fold in plan.outer] if nested else _whole_splits(plan.selection.splits or ())
    picks = chosen[1:] if nested else chosen * max(len(splits), 1)
    assessment = assess(study, splits, picks)
    board = leaderboard(study, scores[0], winners[0])
    own, trained = board.select("cv_mse", "train_mse").row(winners[0])
    method = plan.description
    if nested:
        method = f"nested: {len(splits) // plan.repeats} outer folds, choosing by {plan.description}"
    folds = fold_table(study, assessment, splits, picks)
    later = int(len(folds) * EARLY) if study.times else 0
    share = float(folds["train_rows"].to_numpy()[later:].mean()) / study.dataset.count
    optimism = assessment.mean("squared") / trained if trained > 0 else np.inf
    _, *inner = (
        one.sums[:, 1, winner].sum() / one.sums[:, 2, winner].sum() for one, winner in zip(scores, winners, strict=True)
    )
    gain = own / np.mean(inner) if any(inner) and chosen[0].model == "kernel" and not study.times else 1.0
    refitting = Refitting(optimism, share, chosen[0].model not in ("ols", "lad"), float(gain))
    error = error_estimate(assessment, method, refitting, plan.repeats, own**0.5 if nested else None, bool(study.times))
    if study.times and error.low < error.high and error.rmse in (error.low, error.high):
        size = "larger" if error.rmse == error.low else "smaller"
        study.notes.append(
            f"The error's interval follows the later folds, whose errors are {size} than the first ones'."
        )
    held_out = pl.concat(assessment.rows).sort("repeat", maintain_order=True)
    if study.loss.quantile is not None:
        error = with_loss(study, error, held_out, splits)
    return Outcome(scores[0], winners[0], board, error, folds, held_out, later)


def _whole_splits(splits: Sequence[Split]) -> list[Split]:
    """The pieces of a validation set are one fold again."""
    whole: dict[bytes, Split] = {}
    for split in splits:
        key = split.train.tobytes()
        whole[key] = Split(split.train, split.test | whole.get(key, split).test)
    return list(whole.values())

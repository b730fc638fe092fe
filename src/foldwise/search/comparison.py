"""Comparing the candidates: on all the rows to choose one, and within each outer fold to learn what that is worth."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from foldwise.errors import FoldwiseError
from foldwise.linalg.threads import each
from foldwise.search import policy
from foldwise.search.blending import SecondRound
from foldwise.search.families.family import Candidate, Lineup, Scored
from foldwise.search.job import Progress
from foldwise.search.model_recipe import candidate_like
from foldwise.search.options import Options
from foldwise.search.rehearsal import rehearsed
from foldwise.search.selection import LEADERBOARD, Rule, Selection
from foldwise.search.training import TrainingSet
from foldwise.search.variants import score_variants
from foldwise.solvers.splits import Split
from foldwise.validation.plans import TooFewRows


@dataclass(frozen=True)
class Comparison:
    winner: Candidate
    candidates: Sequence[Candidate]  # in the order of the leaderboard
    leaderboard: pl.DataFrame  # with no rows, if there was no validation
    nested: bool  # whether there was a choice to make, which each outer fold must make again
    inner: list[Selection]  # within each outer fold, unless those run forward in time
    notes: list[str]

    def scores(self, candidate: Candidate) -> dict[str, Any] | None:
        """Its row of the leaderboard."""
        places = [place for place, one in enumerate(self.candidates) if one is candidate]
        return self.leaderboard.row(places[0], named=True) if places else None


def compare(
    training: TrainingSet, options: Options, progress: Progress = lambda _: None, shown: bool = True
) -> Comparison:
    """Unless the comparison is to be `shown`, only its winner is wanted, and it has no leaderboard."""
    if options.members:
        return _like(training, options)
    plan, lineup = training.plan, options.choice.lineup(training, options)
    nested = len(lineup.families) > 1 or not lineup.families[0].single
    if options.cv == "none":
        return _unvalidated(lineup, nested, options)
    if nested and not plan.outer:
        raise too_few_to_nest(plan.description)
    runs = [plan.selection, *(fold.selection for fold in plan.outer if nested and fold.selection)]
    by_family, can_rehearse = [], _can_rehearse(training)
    for place, family in enumerate(lineup.families):
        progress(f"Comparing models, {place + 1} of {len(lineup.families)}")
        briefly = plan.times and can_rehearse and family.shaped_by_rows
        by_family.append([family.shortlist(*runs)] if briefly else family.compare(runs))
    notes = [*lineup.notes, *(note for family in lineup.families for note in family.notes)]
    if can_rehearse:
        if plan.times:
            progress("Refitting on each fold's past")
        again = rehearsed(training, options, [first for first, *_ in by_family])
        by_family = [[first, *inner] for first, (_, *inner) in zip(again, by_family, strict=True)]
    elif plan.times and _is_shaped_by_rows(lineup):
        notes.append("With so many folds, those of the leaderboard share knots and scales. Those of the error do not.")

    rule, rows = Rule.of(training, options), training.targets.rows
    scored = [Scored.joined(parts) for parts in zip(*by_family, strict=True)]
    selections = [Selection(one, rule.choose(one, rows(run.among))) for one, run in zip(scored, runs, strict=True)]
    if lineup.blends:
        progress("Trying boosted trees and blends")
        second = SecondRound(training, options, rule)
        selections = second(runs, selections, shown)
        notes += second.notes(selections[0])
    selection, *inner = selections
    leaderboard = pl.DataFrame(schema=LEADERBOARD)
    if shown:
        leaderboard = rule.leaderboard(selection.scored, selection.winner, rows(training.everything))
    return Comparison(selection.winner, selection.scored.candidates, leaderboard, nested, inner, notes)


def _like(training: TrainingSet, options: Options) -> Comparison:
    """A saved model's recipe is the only candidate, so nothing is chosen and no fold needs nesting."""
    winner, plan = candidate_like(options.members, training, options, strict=True), training.plan
    winner, notes = replace(winner, optimism=0.0), ["The model follows a saved one's recipe, with no new search."]
    if options.cv != "none" and options.searched_rmse is not None:
        notes.append(
            "On any rows that chose that recipe, the error above is too low, since it leaves out the choosing. "
            f"With the choosing, the saved model's RMSE was {options.searched_rmse:.4g}."
        )
    if options.cv == "none" and not winner.family.has_coefficients:
        raise FoldwiseError("This model needs held-out rows to size its intervals, so --cv none does not apply to it.")
    if options.cv == "none":
        return Comparison(winner, (), pl.DataFrame(schema=LEADERBOARD), False, [], notes)
    if plan.selection.splits is None:
        if options.model not in ("ols", "ridge"):
            raise FoldwiseError("With --like, leave-one-out is only for least squares and ridge. Use --cv 10.")
        fixed = replace(options, alpha=(winner.alpha,) if winner.alpha else None)
        scores = type(winner.family)(training, fixed, winner.form).compare([plan.selection])[0].scores
    else:
        splits = [*plan.selection.splits, Split(training.everything, training.everything)]
        fits = each(lambda split: [winner.family.fit(split.train, winner)], splits, np.inf if training.is_local else 0)
        scores = score_variants(training, splits, list(fits), options.selecting_loss).scores
        scores = replace(scores.batches(slice(-1)), training=scores.batches(slice(-1, None)).mse)
    leaderboard = Rule.of(training, options).leaderboard(Scored([winner], scores), winner, training.dataset.count)
    return Comparison(winner, [winner], leaderboard, False, [], notes)


def _unvalidated(lineup: Lineup, nested: bool, options: Options) -> Comparison:
    if nested:
        one_degree = len(options.degree or ()) < 2
        remedy = "Name one linear model" if options.model in ("auto", "kernel") else "Give one --degree"
        if options.model == "ridge" and len(options.alpha or ()) != 1:
            remedy = "Give one --alpha" + " and one --degree" * (not one_degree)
        raise FoldwiseError(f"With --cv none there is no way to choose among candidates. {remedy}, or leave --cv out.")
    return Comparison(lineup.families[0].only_candidate(), (), pl.DataFrame(schema=LEADERBOARD), False, [], [])


def too_few_to_nest(description: str) -> TooFewRows:
    return TooFewRows(
        f"There are too few rows, groups or times ({description}) to choose a model inside each fold. "
        "Add more, or name a single candidate, as with --model ols."
    )


def _can_rehearse(training: TrainingSet) -> bool:
    return len({split.train.tobytes() for split in training.plan.selection.splits or ()}) <= policy.MOST_REHEARSED_SETS


def _is_shaped_by_rows(lineup: Lineup) -> bool:
    return any(family.shaped_by_rows for family in lineup.families)

"""Comparing the candidates: on all the rows to choose one, and within each outer fold to learn what that is worth."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from foldwise.errors import FoldwiseError
from foldwise.search import policy
from foldwise.search.families.family import Candidate, Lineup, Scored
from foldwise.search.options import Options
from foldwise.search.rehearsal import rehearsed
from foldwise.search.selection import LEADERBOARD, Rule
from foldwise.search.training import TrainingSet
from foldwise.validation.plans import TooFewRows

Progress = Callable[[str], None]


@dataclass(frozen=True)
class Selection:
    """The outcome of one cross-validation."""

    scored: Scored
    winner: Candidate

    def mse(self, candidate: Candidate) -> float:
        return float(self.scored.scores.mse[self.place(candidate), 0])

    def place(self, candidate: Candidate) -> int:
        return next(place for place, one in enumerate(self.scored.candidates) if one is candidate)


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


def compare(training: TrainingSet, options: Options, progress: Progress = lambda _: None) -> Comparison:
    plan, lineup = training.plan, options.choice.lineup(training, options)
    nested = len(lineup.families) > 1 or not lineup.families[0].single
    if options.cv == "none":
        return _unvalidated(lineup, nested, options)
    if nested and not plan.outer:
        raise too_few_to_nest(plan.description)
    runs = [plan.selection, *(fold.selection for fold in plan.outer if nested and fold.selection)]
    by_family = []
    for place, family in enumerate(lineup.families):
        progress(f"Comparing models, {place + 1} of {len(lineup.families)}")
        by_family.append(family.compare(runs))
    notes = [*lineup.notes, *(note for family in lineup.families for note in family.notes)]
    if plan.times and _can_rehearse(training):
        progress("Refitting on each fold's past")
        by_family = [[one] for one in rehearsed(training, options, [scored for (scored,) in by_family])]
    elif plan.times and _is_shaped_by_rows(lineup):
        notes.append("With so many folds, the leaderboard's share their knots and scales. The error above does not.")

    rule, rows = Rule.of(training, options), training.targets.rows
    scored = [Scored.joined(parts) for parts in zip(*by_family, strict=True)]
    selection, *inner = (
        Selection(one, rule.choose(one, rows(run.among))) for one, run in zip(scored, runs, strict=True)
    )
    leaderboard = rule.leaderboard(selection.scored, selection.winner, rows(training.everything))
    return Comparison(selection.winner, selection.scored.candidates, leaderboard, nested, inner, notes)


def _unvalidated(lineup: Lineup, nested: bool, options: Options) -> Comparison:
    if nested:
        remedy = "Give one --alpha" if options.model == "ridge" and not options.degree else "Name one linear model"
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

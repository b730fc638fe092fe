"""The second round of the automatic search, in which boosted trees and then a blend challenge the winner.

Both need predictions of held-out rows instead of sums of their errors, so this round uses the surveyed rows. Like the
first round, it is run again within each outer fold.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from foldwise.linalg.arrays import Floats, Integers
from foldwise.predict.predictor import predict_by_fold
from foldwise.search import policy
from foldwise.search.families.blend import BLENDED, BlendFamily, blend_weights, tempering
from foldwise.search.families.family import Candidate, Scored
from foldwise.search.families.trees import TREES, TreesFamily, trained_on
from foldwise.search.options import Options
from foldwise.search.selection import Rule, Selection
from foldwise.search.training import TrainingSet
from foldwise.solvers.scores import Scores
from foldwise.solvers.splits import CrossValidation, Split
from foldwise.tables.dataset import Chunk
from foldwise.validation.selection import Ranking

MOST_TRAINING_ROWS = 20_000  # on which the leaderboard's training error is measured
BATCHES = 1000  # of rows, groups or times, for the standard error of a difference


@dataclass(frozen=True)
class _HeldOut:
    """The surveyed rows that each of some splits holds out, one split after another."""

    splits: Sequence[Split]
    rows: Chunk
    split: Integers

    @classmethod
    def of(cls, splits: Sequence[Split], sample: Chunk, subfolds: Integers) -> _HeldOut:
        places = [np.flatnonzero(split.test[subfolds].any(axis=1)) for split in splits]
        return cls(splits, sample.take(np.concatenate(places)), np.repeat(range(len(splits)), [*map(len, places)]))

    def errors(self, candidate: Candidate) -> Floats:
        if candidate.held_out:
            return np.asarray(self.rows.y - np.concatenate([candidate.held_out[split.key] for split in self.splits]))
        predictors = [candidate.family.fit(split.train, candidate) for split in self.splits]
        return self.rows.y - predict_by_fold(self.rows.frame, self.split, predictors)

    def sums(self, values: Floats, batch: Integers, batches: int) -> Floats:
        """The weighted sums of each column in each batch, (batches, columns)."""
        return np.column_stack([np.bincount(batch, self.rows.weights * one, batches) for one in values.T])


class SecondRound:
    def __init__(self, training: TrainingSet, options: Options, rule: Rule) -> None:
        self.training, self.options, self.rule = training, options, rule
        self.blends, self._subfolds = BlendFamily(training, options, BLENDED), training.plan.assignment(self.sample)

    @property
    def sample(self) -> Chunk:
        return self.training.survey.sample

    def __call__(self, runs: Sequence[CrossValidation], first: Sequence[Selection], shown: bool) -> list[Selection]:
        """The selections after this round. If the first is `shown` in a leaderboard, it gets training errors too."""
        scored = self._affordable(runs, first)
        wanted = [place for place, pair in enumerate(zip(runs, first, strict=True)) if self._tries_trees(*pair)]
        trees: dict[int, Candidate] = {}
        if wanted:
            family = TreesFamily(self.training, self.options)
            family.grow([runs[0].among] if shown and 0 in wanted else [], all_of=[scored[place] for place in wanted])
            found = family.compare([scored[place] for place in wanted])
            trees = {place: one.candidates[0] for place, one in zip(wanted, found, strict=True)}
        return [
            self._challenged(run, scored[place], selection, trees.get(place), shown and not place)
            for place, (run, selection) in enumerate(zip(runs, first, strict=True))
        ]

    def notes(self, selection: Selection) -> list[str]:
        notes, tried = [], any(one.form.kind is TREES for one in selection.scored.candidates)
        if tried and self.training.survey.sampled:
            notes.append(f"Boosted trees and the weights of blends use a seeded sample of {len(self.sample.y):,} rows.")
        return notes

    def _tries_trees(self, run: CrossValidation, selection: Selection) -> bool:
        """Importing their library takes as long as a small search, so a small table needs a curve to beat the line."""
        rows, losses = self.training.targets.rows(run.among), selection.scored.scores.mean_loss[:, 0]
        line = losses[[one.form.straight for one in selection.scored.candidates]].min()
        curved = rows >= policy.LEAST_TREE_ROWS and losses.min() < policy.CURVED * line
        return self._is_open(selection) and (rows >= policy.TREE_ROWS or bool(curved))

    def _is_open(self, selection: Selection) -> bool:
        """Whether there is any error left to lower."""
        return selection.loss(selection.winner) > self.rule.negligible

    def _affordable(self, runs: Sequence[CrossValidation], first: Sequence[Selection]) -> list[CrossValidation]:
        """Each run with just enough splits to settle the weights. Those whose trees serve twice come first."""
        found, grown, sizes = [], set[bytes](), self.training.targets.sizes

        def trees_of(split: Split) -> bytes:
            return trained_on(self.training, split).tobytes()

        for place, (run, selection) in enumerate(zip(runs, first, strict=True)):
            splits = list(run.splits or ())
            if place or self.training.plan.times:
                # In time, the latest are most like the final fit. Otherwise each fold pairs up with the next one.
                turn = (place - 1) * len(splits) // max(len(runs) - 2, 1)
                splits = splits[::-1] if self.training.plan.times else splits[turn:] + splits[:turn]
                splits.sort(key=lambda split: trees_of(split) not in grown)
                rows = np.cumsum([sizes[split.test].sum() for split in splits])
                wanted = np.array([policy.BLENDING_SHARE, 1]) * min(int(rows.max(initial=0)), policy.BLENDING_ROWS)
                few, enough = np.maximum(np.searchsorted(rows, wanted) + 1, 2 if self.training.plan.times else 1)
                # One fold's winner has seen the other folds' rows, so it must not affect their order.
                grown |= set(map(trees_of, splits[:few]))
                splits = splits[: few if place and not selection.winner.form.straight else enough]
            found.append(replace(run, splits=tuple(splits)))
        return found

    def _challenged(
        self, run: CrossValidation, scored: CrossValidation, first: Selection, trees: Candidate | None, shown: bool
    ) -> Selection:
        held = _HeldOut.of(scored.splits or (), self.sample, self._subfolds)
        if not (self._is_open(first) and len(held.split)):
            return first
        new = [trees] if trees else []
        blended = [*_leaders(first), *new]
        members = [first.winner, *(one for one in blended if one is not first.winner)]
        places = [place for place, one in enumerate(members) if any(one is other for other in blended)]
        errors, rows = np.column_stack([held.errors(one) for one in members]), self.training.targets.rows(run.among)
        # A member that was tuned on these rows would get too much weight.
        fair = errors * np.exp([one.as_scored().handicap(rows) / 2 for one in members])
        fair /= np.abs(fair).max() or 1.0
        if not (places and fair.any(axis=0).all()):
            return first
        weights, shares = np.zeros(len(members)), np.array([one.form.kind.blend_share for one in members])
        factors = tempering(fair[:, places], held.rows.weights)
        weights[places] = blend_weights(fair[:, places], held.rows.weights * factors, shares[places])
        if np.count_nonzero(weights) > 1:
            new.append(self.blends.candidate(members, weights))
            members, errors = [*members, new[-1]], np.column_stack([errors, errors @ weights])
        if not new:
            return first
        batch = np.unique(self.training.plan.clusters(held.rows) % BATCHES, return_inverse=True)[1]
        losses, sizes = self.options.selecting_loss.of(errors), np.bincount(batch, held.rows.weights).astype(float)
        ranking, tempered = (
            Ranking(held.sums(one, batch, 0), sizes, 1, self.rule.negligible)
            for one in (losses, losses * factors[:, None])
        )
        scores = self._scores(run, first, held, errors[:, [0, *range(-len(new), 0)]])
        scores = replace(scores, training=self._training_errors(new) if shown else None)
        winner = self.rule.after_challenge(ranking, tempered, members, rows)
        return Selection(Scored.joined([first.scored, Scored(new, scores)]), winner)

    def _scores(self, run: CrossValidation, first: Selection, held: _HeldOut, errors: Floats) -> Scores:
        """The challengers' scores. `errors` are those of the first round's winner, and then theirs.

        Where only some rows were predicted, a score is the winner's on all of them, times the ratio on those some.
        """
        own, keys = first.scored.scores, [split.key for split in run.splits or ()]
        split, place = np.array([keys.index(one.key) for one in held.splits])[held.split], first.place(first.winner)

        def scaled(losses: Floats, whole: Floats) -> Floats:
            sums = held.sums(losses, split, len(keys))
            sums[sums[:, 0] == 0] = sums.sum(axis=0)
            return np.asarray(whole[:, place, None] * (sums[:, 1:] / sums[:, :1])[:, :, None])

        loss = self.options.selecting_loss
        return Scores(scaled(loss.of(errors), own.loss), scaled(np.square(errors), own.squared), own.weight)

    def _training_errors(self, candidates: Sequence[Candidate]) -> Floats:
        sample = self.sample.thinned(MOST_TRAINING_ROWS)
        fits = (one.family.fit(self.training.everything, one) for one in candidates)
        fold = np.zeros(len(sample.y), dtype=int)
        errors = (sample.y - predict_by_fold(sample.frame, fold, [one]) for one in fits)
        return np.array([[np.average(np.square(one), weights=sample.weights)] for one in errors])


def _leaders(selection: Selection) -> list[Candidate]:
    """The best kernel, and the best of the other candidates, unless they are far behind."""
    losses, candidates = selection.scored.scores.mean_loss[:, 0], selection.scored.candidates
    leaders: dict[bool, Candidate] = {}
    for place in np.argsort(losses, kind="stable").tolist():
        if (form := candidates[place].form).degree != 0 and losses[place] < policy.MEMBER_REACH * losses.min():
            leaders.setdefault(form.kind.learns_slowly, candidates[place])
    return list(leaders.values())

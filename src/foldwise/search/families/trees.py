"""Boosted trees, which catch sharp thresholds and columns of many labels. They are grown on the surveyed rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from foldwise.linalg.arrays import Floats, Mask
from foldwise.linalg.threads import each
from foldwise.predict.predictor import Model
from foldwise.results import Member
from foldwise.search import policy
from foldwise.search.families.family import Candidate, Family, Form, Kind, Scored
from foldwise.search.families.learned import suits_logs
from foldwise.search.options import Options
from foldwise.search.training import TrainingSet
from foldwise.solvers.boosting import boost
from foldwise.solvers.forest import MOST_LEAVES, Forest
from foldwise.solvers.output import Output
from foldwise.solvers.splits import CrossValidation, Split, all_splits
from foldwise.solvers.tree_growers import Growth
from foldwise.terms.coded import MANY_CODES, Coded, Codes, OneColumnEach

TREES = Kind(
    "trees", "boosted trees", "a sum of many small decision trees", learns_slowly=True, blend_share=policy.TREES_SHARE
)
BOOSTED = Form(TREES, OneColumnEach(), policy.TREES_TIER)


def trained_on(training: TrainingSet, split: Split) -> Mask:
    """Trees are dear, so the folds within one outer fold share the trees that were grown without all of it."""
    return split.train if (outer := training.outer_set(split)) is None else outer


class TreesFamily(Family):
    """Each cross-validation gives one candidate: the number of trees at which its held-out loss is lowest."""

    def __init__(self, training: TrainingSet, options: Options, form: Form = BOOSTED) -> None:
        super().__init__(training, options, form)
        self._sample = self.encoded(training.survey.sample)
        design, rows = self.design, self._sample.count
        self._ordered, self._labelled = np.ones(design.width, dtype=bool), np.zeros(design.width, dtype=bool)
        for _, span in design.spans_of(Coded):
            self._ordered[span], self._labelled[span] = False, True
        self._labelled[[one.column for one in Codes.among(design, training.survey, rows, MANY_CODES)]] = True
        self._forests: dict[bytes, tuple[Forest, Output]] = {}
        effort = policy.TREES_EFFORT[options.effort or "normal"]
        trees = round(effort * np.clip(policy.TREES_PER_ROOT_ROW * rows**0.5, *policy.TREES))
        leaves = int(np.clip(rows**policy.LEAVES_POWER, 4, MOST_LEAVES))
        least = int(np.clip(rows // 30, 2, policy.LEAF_ROWS))
        share = policy.COLUMN_SHARE if rows < policy.ROWS_FOR_EVERY_COLUMN * design.width else 1.0
        self._growth = Growth(trees, leaves, policy.RATE / effort**0.5, least, share, False, options.seed)
        self._binned = rows > policy.MOST_SORTED_ROWS or self._sample.x.size > policy.MOST_SORTED_CELLS

    def compare(self, runs: Sequence[CrossValidation]) -> list[Scored]:
        self.grow([], all_of=runs)
        counts = np.unique(np.ceil(self._growth.trees * np.array(policy.STOPS)).astype(int))
        found = []
        for run in runs:
            held_out = {split.key: self._held_out(split, counts) for split in run.splits or ()}
            scores = self.scores_of(run, self._sample, held_out)
            best = np.arange(len(counts)) == scores.mean_loss[:, 0].argmin()
            count, kept = int(counts[best].item()), {key: one[:, best][:, 0] for key, one in held_out.items()}
            candidate = Candidate(self, transform=f"{count} rounds", setting=count, held_out=kept)
            found.append(Scored([candidate], scores.penalties(best)))
        return found

    def like(self, member: Member) -> Candidate:
        count = min(int(member.setting), self._growth.trees)
        return Candidate(self, transform=f"{count} rounds", setting=count)

    def fit(self, among: Mask, candidate: Candidate) -> Model:
        self.grow([among])
        forest, output = self._forests[among.tobytes()]
        return Model(self.design, forest.first(int(candidate.setting)), output)

    def grow(self, sets: Sequence[Mask], all_of: Sequence[CrossValidation] = ()) -> None:
        """Grow the trees of these sets of subfolds, and of every split in these runs, side by side."""
        sets = [*sets, *(trained_on(self.training, split) for split in all_splits(all_of))]

        def grown(among: Mask) -> tuple[Forest, Output]:
            block, logs = self._sample.take(self._sample.within(among)), suits_logs(self.training.targets, among)
            forest = boost(replace(self._growth, logarithmic=logs), block, self._ordered, self._labelled, self._binned)
            return forest, self.output(among, float(not logs))

        new = {among.tobytes(): among for among in sets if among.tobytes() not in self._forests}
        serial = self._binned and self._sample.x.size <= policy.THREADED_LEAF_CELLS * self._growth.leaves
        self._forests.update(zip(new, each(grown, list(new.values()), 0 if serial else np.inf), strict=True))

    def _held_out(self, split: Split, counts: np.ndarray) -> Floats:
        forest, output = self._forests[trained_on(self.training, split).tobytes()]
        return output(forest.after(self._sample.x[self._sample.within(split.test)], counts))

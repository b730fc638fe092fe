"""Folds as rehearsals: each candidate is fitted to a fold's training rows, its past, just as a user would fit it.

Shuffled folds share the terms that all the training rows shaped, since held-out rows lie among the others. Later rows
do not: knots, ranges and labels that have seen them would make a candidate extrapolate as its real fit never does.
Nor do rows whose label the training rows lack, if the model averages over the labels that it knows.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from foldwise.linalg.arrays import Floats, Integers, Mask
from foldwise.linalg.threads import each
from foldwise.search.families.family import Family, Scored
from foldwise.search.options import Options
from foldwise.search.training import TrainingSet
from foldwise.solvers.scores import Scores
from foldwise.solvers.splits import Split
from foldwise.tables.blocks import Block
from foldwise.tables.dataset import Chunk, Dataset
from foldwise.terms.category import Category
from foldwise.terms.product import Product
from foldwise.terms.survey import survey
from foldwise.validation.plans import single_fit_plan

SCORED_ROWS = 20_000  # at a time, which bounds the memory of every candidate's predictions


def past_of(training: TrainingSet, among: Mask, seed: int) -> TrainingSet:
    """The rows of these subfolds as a training set of their own, with a survey of their own."""
    return on_its_own(training, training.within(among), seed)


def on_its_own(training: TrainingSet, dataset: Dataset, seed: int) -> TrainingSet:
    plan = replace(single_fit_plan(), times=training.plan.times)
    surveyed = survey(dataset, training.survey.columns, seed, training.survey.beside)
    return TrainingSet.of(dataset, replace(surveyed, of_fold=True), plan)


def lacks_labels(family: Family, sets: Sequence[Mask]) -> bool:
    """Whether any of these sets of subfolds lacks a label that the family's design would then treat unlike a new one.

    A new label may count as an equal share of the known ones, while an empty indicator just gets no weight.
    """
    training, averaged = family.training, _averaged(family)
    sample = training.survey.sample
    subfolds = training.plan.assignment(sample) if averaged else np.zeros((0, 1), dtype=int)
    for term in averaged:
        present = np.zeros((len(training.everything), term.width + 1), dtype=bool)
        present[subfolds, term.codes(sample.frame)[:, None]] = True
        if not all(present[among, :-1].any(axis=0).all() for among in sets):
            return True
    return False


def lone_rows(family: Family) -> Integers:
    """The places of the surveyed rows that are the only ones with such a label."""
    frame = family.training.survey.sample.frame
    codes = [term.codes(frame) for term in _averaged(family)]
    return np.flatnonzero(np.any([np.bincount(one)[one] == 1 for one in codes], axis=0))


def _averaged(family: Family) -> list[Category]:
    design = family.asked
    found = [term for term, _ in design.spans_of(Category) if term.unseen]
    for product, _ in design.spans_of(Product):
        found += [one.term for one in product.factors if isinstance(one.term, Category) and not one.shrunk]
    return list({one.name: one for one in found}.values())


def needs_rehearsal(family: Family) -> bool:
    """Whether its fits to the training sets of the selection differ from a user's own by enough to matter."""
    training = family.training
    if training.plan.times:
        return family.shaped_by_rows
    return lacks_labels(family, [split.train for split in training.plan.selection.splits or ()])


def for_each_past[Item, Outcome](
    training: TrainingSet, work: Callable[[Item], Outcome], items: Sequence[Item]
) -> Iterator[Outcome]:
    """Do the work for each fold. Folds run side by side, unless each pass over the table is parallel already."""
    return each(work, items, np.inf if training.is_local else 0)


def rehearsed(training: TrainingSet, options: Options, by_family: Sequence[Scored]) -> list[Scored]:
    """Score again, by rehearsal, the families whose terms depend on the rows that shaped them."""
    shaped = {place: one for place, one in enumerate(by_family) if needs_rehearsal(one.candidates[0].family)}
    splits, loss = training.plan.selection.splits or (), options.selecting_loss
    sharing: dict[bytes, list[Split]] = {}
    for split in splits if shaped else ():
        sharing.setdefault(split.train.tobytes(), []).append(split)

    surveyed = training.survey.sample.row if options.choice.automatic else np.zeros(0, int)  # for blending

    def score(group: list[Split]) -> list[list[tuple[Scores, Floats]]]:
        """For each split of one training set and each family: the scores, and the surveyed rows' predictions."""
        past = past_of(training, group[0].train, options.seed)
        fits = [one.candidates[0].family.on(past).predictions(one.candidates) for one in shaped.values()]

        def on_rows(chunk: Chunk) -> list[tuple[Scores, Floats]]:
            block = Block(np.empty((len(chunk.y), 0)), chunk.y[:, None], chunk.weight, chunk.number)
            kept, found = np.isin(chunk.row, surveyed), [predict(chunk.frame) for predict in fits]
            return [(loss.scores((block.y - one)[:, :, None], block), one[kept]) for one in found]

        def added(a: list[tuple[Scores, Floats]], b: list[tuple[Scores, Floats]]) -> list[tuple[Scores, Floats]]:
            return [(one[0] + other[0], np.vstack([one[1], other[1]])) for one, other in zip(a, b, strict=True)]

        names = [*(column.name for column in training.survey.columns), *training.survey.beside]
        return [training.within(split.test).reduce(names, on_rows, added, SCORED_ROWS) for split in group]

    groups = list(sharing.values())[::-1]  # the longest past takes longest, so it starts first
    found = {
        split.key: outcome
        for group, by_split in zip(groups, for_each_past(training, score, groups), strict=True)
        for split, outcome in zip(group, by_split, strict=True)
    }
    again = list(by_family)
    for k, (place, one) in enumerate(shaped.items()):
        scores = replace(Scores.joined([found[split.key][k][0] for split in splits]), training=one.scores.training)
        candidates = [
            replace(candidate, optimism=0.0, held_out={key: own[k][1][:, column] for key, own in found.items()})
            for column, candidate in enumerate(one.candidates)
        ]
        again[place] = Scored(candidates, scores)
    return again

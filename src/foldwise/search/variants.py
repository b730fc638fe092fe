"""One pass that scores several variants of a model on the same held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foldwise.linalg.arrays import Floats, runs
from foldwise.predict.predictor import Predictor
from foldwise.search.training import TrainingSet
from foldwise.solvers.scores import Loss, Scores
from foldwise.solvers.splits import Split
from foldwise.tables.blocks import Block
from foldwise.tables.dataset import Chunk
from foldwise.terms.design import Design
from foldwise.validation.held_out import CLUSTERS


@dataclass(frozen=True)
class VariantErrors:
    scores: Scores  # a batch for each split, and the variants in place of penalties
    clusters: Floats  # (1 + variants, CLUSTERS): each cluster's weight, and then its squared errors

    def __add__(self, other: VariantErrors) -> VariantErrors:
        return VariantErrors(self.scores + other.scores, self.clusters + other.clusters)


def score_variants(
    training: TrainingSet, splits: Sequence[Split], predictors: Sequence[Sequence[Predictor]], loss: Loss
) -> VariantErrors:
    """`predictors` has each split's variants. Those that share a design share its matrix."""
    assignment, cluster_of = training.plan.assignment, training.plan.clusters
    designs = {one.design for variants in predictors for one in variants}

    def errors_of(rows: Chunk, variants: Sequence[Predictor]) -> Floats:
        errors = np.empty((len(rows.y), len(variants)))
        by_design: dict[Design, list[int]] = {}
        for place, one in enumerate(variants):
            by_design.setdefault(one.design, []).append(place)
        for design, places in by_design.items():
            for some in runs(len(rows.y), design.rows_in(3_000_000, least=2000)):
                x = design.encode(frame := rows.frame[some])
                for place in places:
                    errors[some, place] = rows.y[some] - variants[place].evaluate(x, frame)[0]
        return errors

    def on_chunk(chunk: Chunk) -> VariantErrors:
        subfolds, cluster = assignment(chunk), cluster_of(chunk) % CLUSTERS
        scores, clusters = [], np.zeros((1 + len(predictors[0]), CLUSTERS))
        for split, variants in zip(splits, predictors, strict=True):
            rows = chunk.take(held := np.flatnonzero(split.test[subfolds].any(axis=1)))
            errors = errors_of(rows, variants)
            scores.append(loss.scores(errors[:, :, None], Block(errors, errors, rows.weight, rows.number)))
            clusters += [np.bincount(cluster[held], rows.weights * one, CLUSTERS) for one in (1, *np.square(errors.T))]
        return VariantErrors(Scores.joined(scores), clusters)

    names = [*assignment.names, *training.survey.beside, *(name for design in designs for name in design.names)]
    return training.dataset.reduce(names, on_chunk, VariantErrors.__add__)

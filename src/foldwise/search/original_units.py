"""From a formula's response, such as log(wage), back to the target. The search itself sees only the response."""

from foldwise.predict.predictor import Model, Predictor
from foldwise.predict.retransformed import Retransformed
from foldwise.search.families.family import Candidate
from foldwise.search.options import Options
from foldwise.search.training import TrainingSet
from foldwise.tables.dataset import Chunk


def in_original_units(training: TrainingSet, options: Options) -> TrainingSet:
    return training.of_target(options.resolved.target.name) if options.resolved else training


def retransformed(predictor: Predictor, sample: Chunk, candidate: Candidate, options: Options) -> Predictor:
    """`sample` has rows that the candidate's predictor was fitted to."""
    if not (options.resolved and (transform := options.resolved.transform)):
        return predictor
    assert isinstance(predictor, Model)
    return Retransformed.fit(predictor, transform, sample, candidate.form.kind.of_mean)

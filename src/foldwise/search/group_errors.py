"""Standard errors for grouped rows, where a model's own would take every row to be independent."""

from dataclasses import replace

import numpy as np

from foldwise.linalg.arrays import Floats
from foldwise.predict.predictor import Model
from foldwise.search import policy
from foldwise.search.estimation import Inferred
from foldwise.search.families.family import Candidate
from foldwise.search.std_errors import StandardErrors
from foldwise.solvers.fixed_effects import WithEffects
from foldwise.solvers.linear import Linear
from foldwise.validation.plans import shuffled_plan

INDEPENDENT = ("posterior", "sandwich")  # the kinds of standard error that cannot be clustered


def for_groups(inferred: Inferred, candidate: Candidate) -> Inferred:
    """The same estimates with the jackknife's covariance, from refits that each leave out some whole groups.

    A model that has a level for each group allows for them already.
    """
    training = candidate.family.training
    groups, own = training.plan.groups, inferred.errors.uncertainty
    if not (groups and groups.are_subjects and groups.count > 2 and inferred.errors.kind in INDEPENDENT):
        return inferred
    if inferred.basis is not None or {*groups.names} & {*inferred.model.design.names}:
        return inferred
    parts = min(groups.count, policy.GROUP_JACKKNIFE_PARTS)
    plan = shuffled_plan(groups, parts, 1, parts)
    again = candidate.on(training.of(training.dataset, training.survey, plan))

    def coefficients(model: object) -> Floats:
        assert isinstance(model, Model) and isinstance(model.function, Linear | WithEffects)
        line = model.function.line if isinstance(model.function, WithEffects) else model.function
        return np.append(line.weights, line.predict(own.centre[None]))

    refits = np.column_stack([coefficients(again.family.fit(one.train, again)) for one in plan.selection.splits or ()])
    root = (refits - refits.mean(axis=1)[:, None]) * np.sqrt((parts - 1) / parts)
    uncertainty = replace(own, root=root[None], scale=np.ones(1), degrees_of_freedom=parts - 1)
    errors = StandardErrors("jackknife", uncertainty, {groups.names[0]: groups.count})
    return replace(inferred, errors=errors, estimated_freedom=None)

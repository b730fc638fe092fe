"""Standard errors for rows in groups or in time, where a model's own would take every row to be independent."""

from dataclasses import replace

import numpy as np

from foldwise.linalg.arrays import Floats
from foldwise.predict.predictor import Model
from foldwise.search import policy
from foldwise.search.estimation import Inferred
from foldwise.search.families.family import Candidate
from foldwise.search.std_errors import STRETCHES, StandardErrors, stretch_count, unmodelled_series
from foldwise.search.training import TrainingSet
from foldwise.solvers.fixed_effects import WithEffects
from foldwise.solvers.linear import Linear
from foldwise.validation.plans import Plan, shuffled_plan, stretches_plan
from foldwise.validation.units import GroupUnits

INDEPENDENT = ("posterior", "sandwich")  # the kinds of standard error that cannot be clustered


def for_dependent_rows(inferred: Inferred, candidate: Candidate) -> Inferred:
    """The same estimates with the jackknife's covariance, from refits that each leave out a part of the rows.

    Where rows are alike both within series and within stretches of time, the two covariances are added. That errs on
    the wide side (Davezies, D'Haultfoeuille and Guyonvarch).
    """
    if inferred.errors.kind not in INDEPENDENT or inferred.basis is not None:
        return inferred
    if not (ways := _ways(candidate.family.training, inferred)):
        return inferred
    own = inferred.errors.uncertainty
    roots = [_root(on_plan(candidate, plan), own.centre) for _, plan in ways.values()]
    freedom = min(root.shape[1] for root in roots) - 1
    uncertainty = replace(own, root=np.hstack(roots)[None], scale=np.ones(1), degrees_of_freedom=freedom)
    errors = StandardErrors("jackknife", uncertainty, {name: count for name, (count, _) in ways.items()})
    return replace(inferred, errors=errors, estimated_freedom=None)


def on_plan(candidate: Candidate, plan: Plan) -> Candidate:
    """The same candidate on the same rows, in other folds."""
    training = candidate.family.training
    return candidate.on(TrainingSet.of(training.dataset, training.survey, plan))


def groups_plan(groups: GroupUnits, most: int) -> Plan:
    return shuffled_plan(groups, parts := min(groups.count, most), 1, parts)


def _ways(training: TrainingSet, inferred: Inferred) -> dict[str, tuple[int, Plan]]:
    """For each way in which rows are alike: how many such sets there are, and a plan that leaves them out in turn.

    A model that has a level for each group allows for them already.
    """
    groups, times, design = training.plan.groups, training.plan.times, inferred.model.design
    if groups and groups.are_subjects:
        if groups.count <= 2 or {*groups.names} & {*design.names}:
            return {}
        return {groups.names[0]: (groups.count, groups_plan(groups, policy.MOST_JACKKNIFE_PARTS))}
    if not times or times.count <= 2:
        return {}
    count = min(stretch_count(times), policy.MOST_JACKKNIFE_PARTS)
    ways = {STRETCHES: (count, stretches_plan(times, count))}
    for name in unmodelled_series(training, design):
        series = GroupUnits.of(training.dataset, (name,), 0, complete=False)
        ways[name] = series.count, groups_plan(series, policy.MOST_JACKKNIFE_PARTS)
    return ways


def _root(candidate: Candidate, centre: Floats) -> Floats:
    """A root of the covariance, (coefficients, parts), from the candidate's fit in each of its folds."""

    def coefficients(model: object) -> Floats:
        assert isinstance(model, Model) and isinstance(model.function, Linear | WithEffects)
        line = model.function.line if isinstance(model.function, WithEffects) else model.function
        return np.append(line.weights, line.predict(centre[None]))

    splits = candidate.family.training.plan.selection.splits or ()
    refits = np.column_stack([coefficients(candidate.family.fit(one.train, candidate)) for one in splits])
    return np.asarray((refits - refits.mean(axis=1)[:, None]) * np.sqrt(1 - 1 / len(splits)))

"""Standard errors for rows in groups or in time, where a model's own would take every row to be independent."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from foldwise.checks.order import Order
from foldwise.checks.subjects import SHARED_TIMES
from foldwise.linalg.arrays import Floats, row_squares
from foldwise.predict.predictor import Model
from foldwise.search import policy
from foldwise.search.estimation import MOST_COVARYING, Inferred, amounts_of
from foldwise.search.families.family import Candidate
from foldwise.search.options import Options
from foldwise.search.std_errors import STRETCHES, StandardErrors, stretch_count, unmodelled_series
from foldwise.search.training import TrainingSet
from foldwise.solvers.fixed_effects import WithEffects
from foldwise.solvers.linear import Linear
from foldwise.terms.absorbed import Absorbed
from foldwise.validation.plans import Plan, shuffled_plan, stretches_plan
from foldwise.validation.units import GroupUnits, TimeUnits

INDEPENDENT = ("posterior", "sandwich")  # the kinds of standard error that cannot be clustered
JACKKNIFE_PARTS = 5  # for the slopes of any model, which may be costly to refit
ALONE = 1 - 1e-6  # the leverage of a part that is the only one to inform some direction


def for_dependent_rows(inferred: Inferred, candidate: Candidate) -> Inferred:
    """The same estimates with the jackknife's covariance, from refits that each leave out a part of the rows.

    Where rows are alike both within series and within stretches of time, the two covariances are added. That errs on
    the wide side (Davezies, D'Haultfoeuille and Guyonvarch). The model's own covariance is added for what no refit can
    show: a direction that only one part informs and, with shrunken labels, the luck of which labels were drawn.
    """
    own, training, design = inferred.errors.uncertainty, candidate.family.training, inferred.model.design
    narrow = len(own.centre) <= min(MOST_COVARYING, training.dataset.count / 2)
    is_ridge = inferred.biased and inferred.errors.kind == "classical" and narrow
    if not (inferred.errors.kind in INDEPENDENT or is_ridge) or inferred.basis is not None:
        return inferred
    if not (ways := _ways(training, inferred)):
        return inferred
    usual, roots, freedoms, unseen = own.root[0] * own.scale[0], [], list[Floats | float](), []
    for _, plan in ways.values():
        again = on_plan(candidate, plan)
        moves = _refits(again, own.centre) - _coefficients(inferred.model, own.centre)[:, None]
        for part, (directions, amounts) in enumerate(_lone_directions(again, own.centre) if narrow else ()):
            moves[:, part] -= directions @ (amounts @ moves[:, part])
            unseen += [directions @ (amounts @ usual)] * bool(len(amounts))
        roots.append((moves - moves.mean(axis=1)[:, None]) * np.sqrt(1 - 1 / moves.shape[1]))
        freedoms.append(moves.shape[1] - 1)
    least = float(np.min(freedoms))
    shrunken = inferred.estimated_freedom is not None or any(term.shrunk for term, _ in design.spans_of(Absorbed))
    if shrunken or unseen:
        roots.append(usual if shrunken else np.sum(unseen, axis=0))
        freedoms.append(own.degrees_of_freedom if inferred.estimated_freedom is None else inferred.estimated_freedom)
    uncertainty = replace(own, root=np.hstack(roots)[None], scale=np.ones(1), degrees_of_freedom=least)
    errors = StandardErrors("jackknife", uncertainty, {name: count for name, (count, _) in ways.items()})
    reported = amounts_of(inferred.contrasts, len(own.centre)) if roots[1:] else None
    freedom = None if reported is None else _satterthwaite(reported, roots, freedoms)
    return replace(inferred, errors=errors, estimated_freedom=freedom)


def in_stretches(training: TrainingSet, order: Order | None, options: Options) -> TrainingSet | None:
    """The rows in stretches of an order that their errors follow, if the folds ignore that order.

    Where many rows share each time and no column tells their series apart, stretches would not show what is alike.
    """
    groups, dataset = training.plan.groups, training.dataset
    if not order or training.plan.times or (groups and groups.are_subjects):
        return None
    times = TimeUnits.of(dataset, order.columns, complete=False)
    is_series = order.series or times.count >= SHARED_TIMES * dataset.count
    if not (is_series and (order.is_time or options.choice.automatic)):
        return None
    plan = stretches_plan(times, min(JACKKNIFE_PARTS, times.count))
    return TrainingSet.of(dataset, training.survey, replace(plan, times=times, series=order.series))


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
        if groups.count <= 2 or any(map(design.has_levels, groups.names)):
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


def _coefficients(model: object, centre: Floats) -> Floats:
    """The weights, and then the prediction at the centre."""
    assert isinstance(model, Model) and isinstance(model.function, Linear | WithEffects)
    line = model.function.line if isinstance(model.function, WithEffects) else model.function
    return np.append(line.weights, line.predict(centre[None]))


def _refits(candidate: Candidate, centre: Floats) -> Floats:
    """The coefficients of the candidate's fit in each of its folds, (coefficients, parts)."""
    splits = candidate.family.training.plan.selection.splits or ()
    return np.column_stack([_coefficients(candidate.family.fit(one.train, candidate), centre) for one in splits])


def _lone_directions(candidate: Candidate, centre: Floats) -> Iterator[tuple[Floats, Floats]]:
    """For each part: the directions that no other row informs, and the matrix that takes a move to its amounts of them.

    A refit without that part has no estimate there, as for a strike that falls within one stretch of time.
    """
    family = candidate.family
    block = family.encoded(family.design.affordable(family.training.survey.sample))
    x = np.column_stack([block.x[:, : len(centre)] - centre, np.ones(block.count)]) * np.sqrt(block.weights)[:, None]
    size = np.linalg.norm(x, axis=0)
    x /= (size := np.where(size > 0, size, 1))
    values, vectors = np.linalg.eigh(x.T @ x)
    roots, vectors = np.sqrt(values[kept := values > 1e-10 * values[-1]]), vectors[:, kept]
    for split in family.training.plan.selection.splits or ():
        _, singular, turn = np.linalg.svd(x[block.within(split.test)] @ (vectors / roots), full_matrices=False)
        lone = turn[singular > ALONE]
        yield (vectors / roots / size[:, None]) @ lone.T, lone @ (vectors * roots * size[:, None]).T


def _satterthwaite(amounts: Floats, roots: Sequence[Floats], freedoms: Sequence[Floats | float]) -> Floats:
    """The degrees of freedom of each combination, whose variance is a sum of separate estimates."""
    variances = np.array([row_squares(amounts @ root) for root in roots]) + 1e-300
    shares = variances / variances.sum(axis=0)
    return np.asarray(1 / (sum(share**2 / freedom for share, freedom in zip(shares, freedoms, strict=True)) + 1e-9))

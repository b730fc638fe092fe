"""What more rows would gain, and what losing a column would cost. Both refit the winner at its own settings."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats, Mask
from foldwise.linalg.threads import each
from foldwise.predict.importance import Group, group_name, overlapping
from foldwise.predict.predictor import Predictor
from foldwise.search.assessment import Validation, fold_predictor
from foldwise.search.families.family import Candidate
from foldwise.search.job import Job
from foldwise.search.model_recipe import candidate_like, members_of
from foldwise.search.original_units import in_original_units
from foldwise.search.rehearsal import lacks_labels
from foldwise.search.training import TrainingSet
from foldwise.search.variants import score_variants
from foldwise.solvers.scores import Loss
from foldwise.solvers.splits import Split
from foldwise.validation.paired import rmse_difference

SHARES = (1 / 8, 1 / 4, 1 / 2, 3 / 4, 1)  # of each fold's training subfolds
LATEST_FOLDS = 2  # in time, the earlier ones have too little past to take shares of
MOST_DROPS, MOST_COSTLY_DROPS = 200, 30
FIGURES = dict.fromkeys(("rmse", "cost", "low", "high"), pl.Float64)


def learning_curve(job: Job, validation: Validation) -> pl.DataFrame:
    """A row for each size of training set, with its held-out RMSE and how far that is above the largest size's."""
    training, winner, splits = validation.training, validation.comparison.winner, _splits(validation)
    splits = splits[-LATEST_FOLDS:] if training.plan.times else splits
    sets = [[_share_of(split, share, training) for split in splits] for share in SHARES]
    sets = list({np.array(one).tobytes(): one for one in sets}.values())[::-1]
    pairs = [[(winner, train) for train in trains] for trains in sets]
    rows = [round(np.mean([*map(training.targets.rows, trains)])) for trains in sets]
    figures = _figures(job, training, splits, pairs)
    return pl.DataFrame(figures, FIGURES, orient="row").insert_column(0, pl.Series("rows", rows)).reverse()


def drop_costs(job: Job, validation: Validation, importances: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """A row for each column and each overlapping group, with the RMSE without it and its rise. Notes come with it."""
    training, winner, splits = validation.training, validation.comparison.winner, _splits(validation)
    columns = importances["column"].to_list()
    groups = overlapping(training.survey.sample.frame, [one.name for one in job.roles.features if one.name in columns])
    groups = sorted(groups, key=lambda group: columns.index(group[0]))
    singly = [(name,) for group in groups if 1 < len(group) <= 8 for name in group]
    most = MOST_DROPS if winner.family.refits_from_moments else MOST_COSTLY_DROPS
    drops, notes = [*groups, *singly][:most], []
    if len(groups) + len(singly) > most:
        notes.append(f"Drop costs are for the {most} most important columns and groups.")
    trains = [split.train for split in splits]
    shared = not lacks_labels(winner.family, trains)  # or else each fold shapes the terms anew
    candidates = [winner, *(_without(job, training, winner, group, shared) for group in drops)]
    figures = _figures(job, training, splits, [[(one, train) for train in trains] for one in candidates])
    table = pl.DataFrame(figures[1:], FIGURES, orient="row")
    table.insert_column(0, pl.Series("term", [*map(group_name, drops)], pl.String))
    return table.sort("cost", descending=True, maintain_order=True), notes


def _splits(validation: Validation) -> list[Split]:
    """The splits of the error estimate. Leave-one-out has none, so the outer folds stand in."""
    plan = validation.training.plan
    return validation.assessment.splits or [fold.split for fold in plan.outer] or list(plan.selection.splits or ())


def _share_of(split: Split, share: float, training: TrainingSet) -> Mask:
    """The latest subfolds, in time. Otherwise those that follow the held-out ones, so that folds use different rows."""
    places = np.flatnonzero(split.train & (training.targets.sizes > 0))
    order = places[::-1] if training.plan.times else np.roll(places, -np.searchsorted(places, split.test.argmax()))
    return np.isin(np.arange(len(split.train)), order[: max(round(share * len(places)), 1)])


def _without(job: Job, training: TrainingSet, winner: Candidate, group: Group, shared: bool) -> Candidate:
    computed = [one.name for one in job.roles.computed if {*one.reads} & {*group}]
    names, options = {*group, *computed}, job.options
    formula = options.resolved
    # An interaction leaves its other columns behind, even where the formula does not have them by themselves.
    left = (tuple(one for one in term if one.name not in names) for term in (formula.terms if formula else ()))
    terms = tuple(sorted({frozenset(term): term for term in left if term}.values(), key=len))
    is_subset = not formula or {*map(frozenset, terms)} <= {*map(frozenset, formula.terms)}
    if is_subset and shared and (narrower := winner.family.without(names)):
        return replace(winner, family=narrower)
    if formula:
        formula = replace(
            formula, terms=terms, absorbed=tuple(one for one in formula.absorbed if one.name not in names)
        )
        options, used = replace(options, resolved=formula), {one.name for one in formula.variables}
        names |= {column.name for column in training.survey.columns} - used
    others = TrainingSet.of(training.dataset, training.survey.without(names), training.plan)
    return candidate_like(members_of(winner), others, options, strict=False)


def _figures(
    job: Job, training: TrainingSet, splits: Sequence[Split], variants: Sequence[Sequence[tuple[Candidate, Mask]]]
) -> list[tuple[float, ...]]:
    """Each variant's RMSE, and its paired difference from the first's. A variant has a fit for each split."""

    def fitted(pair: tuple[Candidate, Mask]) -> Predictor:
        return fold_predictor(*pair, job.options)

    predictors = []
    for place, fits in enumerate(variants):
        job.progress(f"Refitting the winner, {place + 1} of {len(variants)}")
        costly = training.is_local and not fits[0][0].family.refits_from_moments
        predictors.append(list(each(fitted, fits, np.inf if costly else 0)))
    scored = in_original_units(training, job.options)
    clusters: Floats = score_variants(scored, splits, list(zip(*predictors, strict=True)), Loss()).clusters
    weight, first = clusters[:2]
    return [(np.sqrt(one.sum() / weight.sum()), *rmse_difference(weight, one, first)) for one in clusters[1:]]

"""Which way a model's slopes and effects get their intervals, and the refits that this takes."""

import numpy as np
import polars as pl

from foldwise.checks.subjects import traits
from foldwise.predict.doubt import ByColumn, ByCovariance, ByRefits, Doubt
from foldwise.predict.on_columns import OnColumns
from foldwise.predict.predictor import Predictor
from foldwise.search.assessment import Validation, fold_predictor
from foldwise.search.families.family import Candidate
from foldwise.search.jackknife import JACKKNIFE_PARTS, groups_plan, on_plan
from foldwise.search.job import Job
from foldwise.search.refit import Refit
from foldwise.search.rivals import Rivals
from foldwise.search.training import TrainingSet
from foldwise.validation.units import GroupUnits

MOST_REFITS = 20  # the folds' own models serve, unless they are more than this


def doubt_of(job: Job, validation: Validation, final: Refit, model: OnColumns, rivals: Rivals) -> Doubt | None:
    """A trait of subjects is known only as well as there are subjects, however many rows each one has."""
    usual = _by_covariance(validation, final, model) or _by_folds(job, validation, rivals.in_time)
    training, winner = validation.training, validation.comparison.winner
    subject = rivals.subject or (validation.dependence.series if job.options.choice.automatic else None)
    if not (subject and (columns := traits(training.survey.sample.frame, subject, model.columns))):
        return usual
    groups = GroupUnits.of(training.dataset, (subject,), job.options.seed, complete=False)
    if groups.count < JACKKNIFE_PARTS:
        return usual
    return ByColumn(columns, _by_parts(job, on_plan(winner, groups_plan(groups, JACKKNIFE_PARTS))), usual)


def _by_covariance(validation: Validation, final: Refit, model: OnColumns) -> Doubt | None:
    inferred = final.inferred if final.shown is validation.comparison.winner else None
    if not inferred or inferred.basis is not None:
        return None
    if inferred.errors.kind != "jackknife" and inferred.table["low"].is_null().all():
        return None
    quantiles: dict[str, float] = {}
    multiples = inferred.table.select("column", (pl.col("high") - pl.col("estimate")) / pl.col("std_error"))
    own_freedom = inferred.errors.clusters or inferred.estimated_freedom is not None
    for name, quantile in multiples.fill_nan(None).drop_nulls().rows() if own_freedom else ():
        quantiles |= {one: max(quantile, quantiles.get(one, 0)) for one in model.reads.get(name, ())}
    return ByCovariance(inferred.errors.uncertainty, quantiles)


def _by_folds(job: Job, validation: Validation, in_time: TrainingSet | None) -> Doubt | None:
    if not (assessed := validation.assessed):
        return None
    if in_time:
        return _by_parts(job, validation.comparison.winner.on(in_time))
    training, refits = validation.training, list[Predictor]()
    # The jackknife would magnify any jump between the folds' own choices, so the winner's fits serve where they exist.
    for split, predictor in zip(assessed.splits, assessed.winners, strict=True):
        refits += [predictor] * np.array_equal(split.train | split.test, training.everything)
    if training.plan.times or not 3 <= len(refits) <= MOST_REFITS:
        return _by_parts(job, validation.comparison.winner)
    return ByRefits([OnColumns(one, job.roles.computed) for one in refits])


def _by_parts(job: Job, winner: Candidate) -> Doubt | None:
    """The winner is refitted without each of a few runs of its subfolds."""
    training = winner.family.training
    everything = training.everything
    filled = np.flatnonzero(everything & (training.targets.sizes > 0))
    parts = np.array_split(filled, min(JACKKNIFE_PARTS, len(filled)))
    if len(parts) < 3:
        return None
    trains = [everything & ~np.isin(np.arange(len(everything)), part) for part in parts]
    return ByRefits([OnColumns(fold_predictor(winner, train, job.options), job.roles.computed) for train in trains])

"""A chosen model apart from its rows, so that it can be fitted to other rows or columns with no new search."""

import json
from collections.abc import Sequence

import numpy as np
import polars as pl

from foldwise.errors import FoldwiseError
from foldwise.results import Member, ModelRecipe
from foldwise.search.families.blend import BLENDED, BlendFamily
from foldwise.search.families.family import Candidate, Family
from foldwise.search.families.linear import THE_MEAN, ridge_family
from foldwise.search.families.trees import TREES, TreesFamily
from foldwise.search.job import Job
from foldwise.search.options import Options
from foldwise.search.training import TrainingSet

SPLITTER = "splitter"  # stands for one, since it cannot be saved
NOT_KEPT = ("test", "like", "learning_curve", "drop_costs")


def recipe_of(job: Job, winner: Candidate, training: TrainingSet, searched_rmse: float | None) -> ModelRecipe:
    """The features are listed, so that a later table's further columns, and its identifiers, change nothing.

    `searched_rmse` is the nested error, if the winner was chosen among others.
    """
    options, reading = job.options, job.reading
    settings = {name: getattr(options, name) for name in Options.flags() if name not in NOT_KEPT}
    settings |= {"cv": SPLITTER if options.has_splitter else options.cv}
    times = None if options.time else training.plan.times
    settings |= {"found_time": times.names if times else None, "searched_rmse": searched_rmse or options.searched_rmse}
    settings |= {"missing": reading.missing, "not_missing": reading.not_missing, "categorical": reading.categorical}
    if options.formula:  # a dot then stands for just these
        settings |= {"features": [one.name for one in job.roles.features], "drop": (), "intercept": True}
    else:
        used, frame = training.survey.columns, training.survey.sample.frame
        labels = [one.name for one in used if one.kind == "category" and _holds_numbers(frame.get_column(one.name))]
        labels = list(dict.fromkeys([*reading.categorical, *labels]))
        settings |= {"features": [one.name for one in used], "drop": (), "categorical": labels}
    group = groups.names[0] if (groups := training.plan.groups) and groups.are_subjects else None
    return ModelRecipe(json.dumps(settings, default=lambda value: value.item()), members_of(winner), group)


def _holds_numbers(labels: pl.Series) -> bool:
    """Such a column was read as labels for its name, its type or its look as an id, which may not happen again."""
    return labels.alias("").cast(pl.Float64, strict=False).null_count() == labels.null_count()


def members_of(candidate: Candidate) -> tuple[Member, ...]:
    return tuple(
        Member(form.kind.key, form.degree, form.transform, form.power, one.alpha, one.gamma, one.setting, weight)
        for one, weight in candidate.parts or [(candidate, 1.0)]
        for form in [one.form]
    )


def candidate_like(members: Sequence[Member], training: TrainingSet, options: Options, strict: bool) -> Candidate:
    """Unless it is `strict`, the nearest kind of model stands in for one that these rows and columns do not allow."""
    if not (training.survey.sources or (options.resolved and options.resolved.absorbed)):
        return ridge_family(training, options, THE_MEAN).only_candidate()
    families, found = list(options.choice.lineup(training, options).families), []
    for member in members:
        family = TreesFamily(training, options) if member.model == TREES.key else _nearest(member, families)
        if strict and (family.form.kind.key, family.form.power) != (member.model, member.power):
            raise FoldwiseError(
                f"These rows do not allow the saved {member.model} model"
                + (", which needs positive targets that vary widely" if member.power != family.form.power else "")
                + ". Leave --like out, to search again."
            )
        found.append(family.like(member))
    if len(found) == 1:
        return found[0]
    return BlendFamily(training, options, BLENDED).candidate(found, np.array([one.weight for one in members]))


def _nearest(member: Member, families: Sequence[Family]) -> Family:
    def likeness(family: Family) -> tuple[float, ...]:
        form = family.form
        kind = (form.kind.key == member.model, form.power == member.power, form.kind.penalised and form.degree != 0)
        return (*kind, -abs((form.degree or 1) - (member.degree or 1)), form.transform == member.transform)

    return max(families, key=likeness)

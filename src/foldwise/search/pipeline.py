"""One fit from start to finish. `run` is the whole of it, and each step takes only what the earlier ones made."""

from contextlib import suppress
from dataclasses import replace

from foldwise.checks.order import along_the_rows
from foldwise.checks.rows import refuse_swamping_weight
from foldwise.predict.fitted import FittedModel
from foldwise.results import Result
from foldwise.search.assessment import Validation, assess, score_test_rows
from foldwise.search.comparison import compare
from foldwise.search.description import describe
from foldwise.search.job import Job
from foldwise.search.planning import Dependence, check_rows, features_of, plan_folds, split_off_test
from foldwise.search.refit import refit
from foldwise.search.rivals import Rivals, is_worse_for_new_subjects, is_worse_forward
from foldwise.search.training import TrainingSet
from foldwise.search.usable_rows import usable_rows
from foldwise.tables.dataset import Dataset
from foldwise.terms.survey import Survey, survey
from foldwise.validation.plans import TooFewRows


def run(job: Job) -> tuple[Result, FittedModel]:
    roles, options, asked = job.roles, job.options, Dependence.asked_for(job.roles)

    # Read.
    usable, given_test, notes = usable_rows(job)
    beside = [*asked.columns, *(column.name for column in (roles.target, *roles.features) if options.resolved)]
    beside += [one.name for one in options.resolved.absorbed] if options.resolved else ()

    # Check for identifiers, copies, subjects and time order. Rows that are to be test rows have no say in that.
    job.progress("Surveying the columns")
    seen, unseen = split_off_test(usable, options, asked)
    checked = survey(seen, roles.surveyed, options.seed, beside)
    refuse_swamping_weight(checked, usable.weights)
    structure = check_rows(checked, seen, options, asked)
    usual = asked.with_what_was_found(structure, options)
    forward = usual.forward_along(structure.order, options)

    # Split. The test rows must respect whatever the folds may have to.
    respected = forward or usual
    dataset, test = (seen, unseen) if respected.splits_like(asked) else split_off_test(usable, options, respected)
    features = features_of(roles.surveyed, structure, options, usual)
    surveyed = checked.of_columns(features) if dataset is seen else None
    surveyed = surveyed or survey(dataset, features, options.seed, beside)

    # Plan the folds, compare the candidates, and assess that choice on rows that it never saw.
    validation, rivals = validate(job, dataset, surveyed, usual), Rivals(structure.order)

    # Where the rows may be a series, or repeat subjects, validate that way too, and see whether it matters.
    known = usual.columns or structure.subject or options.cluster or (options.resolved and options.resolved.absorbed)
    if validation.assessed and not (known or (structure.order and structure.order.correlation)):
        rivals = Rivals(structure.order, streaks=along_the_rows(validation.assessment.held_out))
        forward = None if test else usual.forward_along(rivals.streaks, options)
    with suppress(TooFewRows):
        if forward and is_worse_forward(
            later := validate(job, dataset, surveyed, forward), validation, rivals.suspected
        ):
            validation, rivals = later, replace(rivals, shuffled=validation.assessment.error)
        elif forward:
            rivals = replace(rivals, forward=later.assessment.error)
    if structure.subject and usual.time is None and rivals.shuffled is None:
        with suppress(TooFewRows):
            by_subject = Dependence(group=(structure.subject,), named=False)
            apart = validate(job, dataset, surveyed.without(by_subject.group), by_subject)
            rivals = replace(rivals, new_subjects=apart if is_worse_for_new_subjects(apart, validation) else None)

    # Refit.
    job.progress("Fitting the winner to all rows")
    final, test = refit(validation.training, validation.comparison, options), test or given_test
    tested = score_test_rows(validation.training, final.predictor, test, options) if test else None

    # Describe.
    findings = structure.findings(checked, roles.target.name, options.drops_identifiers, asked.is_free(options))
    result, model = describe(job, usable.count, validation, final, rivals, findings, notes)
    return replace(result, test=tested), model


def validate(job: Job, dataset: Dataset, surveyed: Survey, dependence: Dependence) -> Validation:
    """Plan, compare and assess."""
    options = job.options
    training = TrainingSet.of(dataset, surveyed, plan_folds(dataset, len(surveyed.columns), options, dependence))
    comparison = compare(training, options, job.progress)
    if options.cv == "none":
        return Validation(dependence, training, comparison, None)
    job.progress("Predicting held-out rows")
    assessment = assess(training, comparison, options, job.roles.surveyed, dependence)
    return Validation(dependence, training, comparison, assessment)

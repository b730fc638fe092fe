"""One fit from start to finish. `run` is the whole of it, and each step takes only what the earlier ones made."""

from contextlib import suppress
from dataclasses import replace

from foldwise.checks.order import along_the_rows
from foldwise.checks.rows import refuse_swamping_weight
from foldwise.checks.structure import Structure
from foldwise.checks.unused import unused_subject
from foldwise.predict.fitted import FittedModel
from foldwise.results import Finding, Result
from foldwise.search.assessment import Validation, assess, score_test_rows
from foldwise.search.comparison import compare
from foldwise.search.description import describe
from foldwise.search.jackknife import in_stretches
from foldwise.search.job import Job
from foldwise.search.planning import Dependence, check_rows, features_of, plan_folds, split_off_test
from foldwise.search.refit import refit
from foldwise.search.rivals import Rivals, is_worse_for_new_subjects, is_worse_forward
from foldwise.search.training import TrainingSet
from foldwise.search.usable_rows import usable_rows
from foldwise.search.user_folds import user_plan
from foldwise.tables.dataset import Dataset
from foldwise.terms.survey import Survey, survey
from foldwise.validation.plans import TooFewRows


def run(job: Job) -> tuple[Result, FittedModel]:
    # Read.
    usable, given_test, notes = usable_rows(job)
    job = replace(job, options=replace(job.options, plan=user_plan(job, usable)))
    roles, options, asked = job.roles, job.options, Dependence.asked_for(job.roles, job.options)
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
    # Where the rows may be a series, or repeat subjects, do that again in that way, and see whether it matters.
    validation = validate(job, dataset, surveyed, usual)
    validation, rivals = _with_forward_folds(job, validation, structure, forward, has_test_rows=test is not None)
    if structure.subject and validation.dependence.time is None and not options.plan:
        apart = _for_new_subjects(job, validation, structure.subject)
        rivals = replace(rivals, subject=structure.subject, new_subjects=apart)
    rivals = replace(rivals, in_time=in_stretches(validation.training, rivals.suspected, options))

    # Refit.
    job.progress("Fitting the winner to all rows")
    final, test = refit(validation.training, validation.comparison, options, rivals.in_time), test or given_test

    # Describe.
    findings = structure.findings(checked, usable.target, options.drops_identifiers, asked.is_free(options))
    findings += _unused_subjects(job, validation, rivals)
    result, model = describe(job, usable.count, validation, final, rivals, findings, notes)
    return replace(result, test=score_test_rows(validation.training, model, test, options) if test else None), model


def validate(job: Job, dataset: Dataset, surveyed: Survey, dependence: Dependence) -> Validation:
    """Plan, compare and assess."""
    options = job.options
    training = TrainingSet.of(dataset, surveyed, plan_folds(dataset, surveyed, options, dependence))
    comparison = compare(training, options, job.progress)
    if options.cv == "none":
        return Validation(dependence, training, comparison, None)
    if comparison.winner.form.degree == 0 and not training.plan.times:
        # The mean has nothing to tune. Folds that chose other models would only blame it for their mistakes.
        comparison = replace(comparison, nested=False, inner=[])
    job.progress("Predicting held-out rows")
    assessment = assess(training, comparison, options, job.roles.surveyed, dependence)
    return Validation(dependence, training, comparison, assessment)


def _unused_subjects(job: Job, validation: Validation, rivals: Rivals) -> list[Finding]:
    """A finding, if nothing yet allows for repeated subjects and a column that the job left unread names some."""
    options, dependence = job.options, validation.dependence
    allowed = job.roles.group or dependence.series or rivals.subject or options.cluster or options.plan
    if allowed or options.cv == "none":
        return []
    absorbed = [one.name for one in options.resolved.absorbed] if options.resolved else []
    remedy = "--series" if options.time else "--group"
    found = unused_subject(validation.training.survey, job.table.unread, absorbed, remedy)
    return [found] if found else []


def _with_forward_folds(
    job: Job, usual: Validation, structure: Structure, forward: Dependence | None, has_test_rows: bool
) -> tuple[Validation, Rivals]:
    """Forward folds replace the usual ones if they are clearly worse. Streaks of errors may stand in for a time."""
    options, rivals = job.options, Rivals(structure.order)
    explained: object = usual.dependence.columns or structure.subject or options.cluster or rivals.suspected
    explained = explained or usual.dependence.time is not None or (options.resolved and options.resolved.absorbed)
    if usual.assessed and not explained:
        rivals = replace(rivals, streaks=along_the_rows(usual.assessment.held_out))
        # Test rows that were drawn at random cannot judge a forecast.
        if rivals.suspected and not has_test_rows:
            forward = usual.dependence.forward_along(rivals.streaks, options)
    if not forward or (usual.comparison.winner.form.straight and not rivals.suspected):
        return usual, rivals
    order = rivals.suspected or rivals.order
    with suppress(TooFewRows):
        # A forward search is costly, so the winner is tried alone first. If it forecasts well, it stays.
        alone = _winner_forward(job, usual, forward) if usual.comparison.nested else None
        if alone and not is_worse_forward(alone, usual, order):
            return usual, replace(rivals, forward=alone.assessment.error)
        later = validate(job, usual.training.dataset, usual.training.survey, forward)
        if (worse := is_worse_forward(later, usual, order)) and rivals.suspected:
            return later, replace(rivals, shuffled=usual.assessment.error)
        if alone and (worse or is_worse_forward(alone, later, order)):
            return later, replace(rivals, extrapolated=usual.assessment.error)
        return usual, replace(rivals, forward=later.assessment.error)
    return usual, rivals


def _winner_forward(job: Job, usual: Validation, forward: Dependence) -> Validation:
    """The winner of the usual folds, refitted on the past of each forward fold."""
    dataset, surveyed = usual.training.dataset, usual.training.survey
    training = TrainingSet.of(dataset, surveyed, plan_folds(dataset, surveyed, job.options, forward))
    alone = replace(usual.comparison, winner=usual.comparison.winner.on(training), nested=False, inner=[])
    return Validation(forward, training, alone, assess(training, alone, job.options, job.roles.surveyed, forward))


def _for_new_subjects(job: Job, usual: Validation, subject: str) -> Validation | None:
    """The validation with whole subjects held out, if that is clearly worse."""
    training = usual.training
    with suppress(TooFewRows):
        apart = validate(job, training.dataset, training.survey.without([subject]), Dependence((subject,), named=False))
        return apart if is_worse_for_new_subjects(apart, usual) else None
    return None

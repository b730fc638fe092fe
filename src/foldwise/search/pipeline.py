"""One fit from start to finish. `run` is the whole of it, and each step takes only what the earlier ones made."""

from dataclasses import replace

from foldwise.checks.rows import refuse_swamping_weight
from foldwise.checks.structure import find_structure
from foldwise.predict.fitted import FittedModel
from foldwise.results import Result
from foldwise.search.assessment import assess, score_test_rows
from foldwise.search.comparison import compare
from foldwise.search.description import describe, order_findings
from foldwise.search.job import Job
from foldwise.search.planning import Dependence, plan_folds, split_off_test
from foldwise.search.refit import refit
from foldwise.search.training import TrainingSet
from foldwise.terms.survey import survey


def run(job: Job) -> tuple[Result, FittedModel]:
    roles, options, asked = job.roles, job.options, Dependence.asked_for(job.roles)

    # Read.
    usable, given_test = job.rows(job.table), job.rows(job.test_table) if job.test_table else None

    # Check for identifiers, copies, subjects and time order. Rows that are to be test rows have no say in that.
    job.progress("Surveying the columns")
    seen, unseen = split_off_test(usable, options, asked)
    checked = survey(seen, roles.features, options.seed, beside=asked.columns)
    refuse_swamping_weight(checked, usable.weights)
    structure = find_structure(checked, roles.target.name, bool(asked.group), asked.time)
    dependence = Dependence.of(roles, options, structure)

    # Split. The test rows must respect whatever the folds do.
    dataset, test = (seen, unseen) if dependence == asked else split_off_test(usable, options, dependence)
    surveyed = checked if dataset is seen else survey(dataset, roles.features, options.seed)

    # Plan.
    left_out = (*structure.identifiers, *dependence.subjects_found) if options.drops_identifiers else ()
    surveyed, used = surveyed.without(left_out), roles.without(dict.fromkeys(left_out, "an identifier"))
    training = TrainingSet.of(dataset, surveyed, plan_folds(dataset, len(used.features), options, dependence))

    # Compare the candidates, and assess that whole choice on rows that it never saw.
    comparison = compare(training, options, job.progress)
    job.progress("Predicting held-out rows")
    assessment = assess(training, comparison, options, roles.features, dependence)

    # Refit.
    job.progress("Fitting the winner to all rows")
    final = refit(training, comparison, options)
    test = test or given_test
    tested = score_test_rows(training, final.predictor, test, options) if test else None

    # Describe.
    regrouped = not (asked.columns or options.cv == "loo")
    findings = structure.findings(checked, roles.target.name, options.drops_identifiers, regrouped)
    in_order, notes = order_findings(training, assessment, options, structure, dependence)
    result, model = describe(
        replace(job, roles=used), usable, training, comparison, assessment, final, findings + in_order
    )
    return replace(result, test=tested, notes=(*result.notes, *notes)), model

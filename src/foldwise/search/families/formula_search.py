"""What `--model auto` tries when a formula has settled the terms: each kind of model on just those."""

from foldwise.search import policy
from foldwise.search.families.family import Lineup, ModelChoice
from foldwise.search.families.kernel import KERNEL
from foldwise.search.families.linear import OLS, RIDGE
from foldwise.search.families.quantile import LAD, is_affordable
from foldwise.search.options import Options
from foldwise.search.training import TrainingSet
from foldwise.terms.absorbed import Absorbing


def _lineup(training: TrainingSet, options: Options) -> Lineup:
    (line,) = families = list(OLS.lineup(training, options).families)
    rows, width, absorbs = training.dataset.count, line.design.width, isinstance(line.recipe, Absorbing)
    if not (options.resolved and options.resolved.terms) or (absorbs and not options.resolved.absorbed):
        return Lineup(families)
    families += RIDGE.lineup(training, options).families
    if absorbs:
        return Lineup(families, ["Only least squares and ridge were tried, since they can absorb fixed effects."])
    if training.plan.selection.splits and is_affordable(rows, width):
        families += LAD.lineup(training, options).families
    if policy.LEAST_KERNEL_ROWS <= rows <= policy.MOST_NAMED_KERNEL_ROWS and width <= policy.MOST_KERNEL_COLUMNS:
        families += KERNEL.lineup(training, options).families
    return Lineup(families)


FORMULA_SEARCH = ModelChoice(_lineup, (), ("alpha", "std_errors", "cluster"), absorbs=True, costly=lambda *_: True)

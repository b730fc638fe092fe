"""The named linear models: least squares, ridge and Bayesian ridge."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

from foldwise.results import Member
from foldwise.search import policy
from foldwise.search.families.absorbed import AbsorbedFamily
from foldwise.search.families.counted import CountedRidgeFamily
from foldwise.search.families.family import Candidate, Family, Form, Kind, Lineup, ModelChoice
from foldwise.search.families.named import absorbing_many_labels, named_degrees, named_recipe
from foldwise.search.families.ridge import RidgeFamily
from foldwise.search.options import Options
from foldwise.search.training import TrainingSet
from foldwise.solvers.bayes import BayesianSolver, Posterior
from foldwise.solvers.path import Path
from foldwise.terms.absorbed import Absorbing
from foldwise.terms.category import Category
from foldwise.terms.recipes import NoColumns

MEAN = Kind("mean", "the mean", "the same guess for every row", has_coefficients=True, gaussian=True)
LEAST_SQUARES = Kind("ols", "least squares", "least squares", penalised=False, has_coefficients=True, gaussian=True)
PENALISED = Kind("ridge", "ridge", "least squares with a penalty on large coefficients", has_coefficients=True)
BAYESIAN = Kind(
    "bayes", "Bayesian ridge", "ridge with the penalty that the evidence favours", has_coefficients=True, gaussian=True
)
THE_MEAN = Form(MEAN, NoColumns(), tier=0, degree=0, straight=True)


class BayesFamily(RidgeFamily):
    """One candidate, whose penalty each training set chooses by its own evidence."""

    @cached_property
    def _solver(self) -> BayesianSolver:
        return BayesianSolver(self.data, self.specification, self.options.noise_var, self.options.prior_var)

    @property
    def single(self) -> bool:
        """Leave-one-out keeps the penalty that all the rows chose, so that score needs nesting."""
        return (
            bool(self.options.noise_var and self.options.prior_var) or self.training.plan.selection.splits is not None
        )

    def candidate(self, alpha: float) -> Candidate:
        return Candidate(self, self._solver.posterior().alpha)

    def like(self, member: Member) -> Candidate:
        return self.candidate(0.0)

    def _posterior(self, path: Path) -> Posterior:
        return self._solver.posterior(path)


def ridge_family(training: TrainingSet, options: Options, form: Form) -> RidgeFamily:
    """Under a penalty, labels are counted where their indicators would far outnumber the rows."""
    design, rows = training.encoder.design(form.recipe), training.dataset.count
    labels = sum(term.width for term, _ in design.spans_of(Category))
    penalised = form.kind.penalised and all(options.alpha or ()) and len(design.inputs) == len(design.terms)
    counted = penalised and labels > 2 * rows and labels * rows > policy.MOST_INDICATOR_ENTRIES
    return (CountedRidgeFamily if counted else RidgeFamily)(training, options, form)


def _polynomials(
    family: Callable[[TrainingSet, Options, Form], Family], kind: Kind, training: TrainingSet, options: Options
) -> Lineup:
    """Every degree comes from the summaries of the highest."""
    degrees, families = named_degrees(options), list[Family]()
    top = max(1 if degree is None else degree for degree in degrees)
    recipe = named_recipe(options, top, orthogonal=not kind.penalised)
    for degree in degrees:
        own = named_recipe(options, degree or 1, orthogonal=not kind.penalised)
        absorbing = own if kind.penalised else absorbing_many_labels(own, training, options)
        form = Form(kind, recipe, (degree or 1) + policy.PENALTY_TIER * kind.penalised, degree, straight=degree is None)
        if degree == 0:
            shared = top and not isinstance(absorbing, Absorbing)
            families.append(RidgeFamily(training, options, replace(THE_MEAN, recipe=recipe) if shared else THE_MEAN))
        elif isinstance(absorbing, Absorbing):
            families.append(AbsorbedFamily(training, options, replace(form, recipe=absorbing)))
        else:
            families.append(family(training, options, form))
    return Lineup(families)


def _is_costly(rows: int, columns: int) -> bool:
    return rows**2 * columns > policy.COSTLY_WIDE_RIDGE if columns > rows else columns > policy.COSTLY_RIDGE_COLUMNS


OLS = ModelChoice(
    partial(_polynomials, RidgeFamily, LEAST_SQUARES),
    (MEAN, LEAST_SQUARES),
    ("degree", "std_errors", "cluster"),
    absorbs=True,
    complete_rows=True,
)
RIDGE = ModelChoice(
    partial(_polynomials, ridge_family, PENALISED),
    (MEAN, PENALISED),
    ("degree", "alpha"),
    absorbs=True,
    wide_shortcut=True,
    costly=_is_costly,
)
BAYES = ModelChoice(
    partial(_polynomials, BayesFamily, BAYESIAN), (MEAN, BAYESIAN), ("degree", "noise_var", "prior_var")
)

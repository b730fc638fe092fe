"""What `--model auto` tries. The choice depends on the table's shape and never on the clock, so runs repeat."""

from dataclasses import replace

import numpy as np

from foldwise.search.families.family import Family
from foldwise.search.families.learned import Budget, LearnedFamily
from foldwise.search.families.quantile import QuantileFamily
from foldwise.search.families.ridge import Form, RidgeFamily
from foldwise.search.families.wide import ridge_family
from foldwise.search.study import Study
from foldwise.solvers.penalties import Penalties
from foldwise.terms.building import OVERVIEW, Recipe
from foldwise.terms.survey import MOST_LEVELS
from foldwise.terms.terms import Category, Number

EFFORT = {"quick": 0.15, "normal": 1.0, "deep": 6.0}
KNOTS = RAMPS = 8
BUDGETS = {"quick": Budget(12, 1000, 400), "normal": Budget(25, 3500, 1000), "deep": Budget(60, 8000, 2500)}
MOST_KERNEL_ROWS = 500_000
MOST_KERNEL_COLUMNS = 1500
WIDE = 150  # past this many columns, penalties too small for cross-products are not worth a second pass


def automatic(study: Study) -> list[Family]:
    options, rows = study.options, study.dataset.count
    effort = EFFORT[options.effort or "normal"]
    plain = replace(OVERVIEW, intercept=options.intercept, tame=True)
    width = study.design(plain).width
    numbers = sum(isinstance(term, Number) for term in study.design(plain).terms)
    penalties = Penalties.given(options.alpha) if options.alpha else None

    def ridge(recipe: Recipe, model: str, degree: int | None, tier: float, log_target: bool = False) -> Family:
        encoded = study.encoded(recipe, log_target)
        transform = "log target" if log_target else "log columns" if recipe.logs else ""
        floor = 2e-8 * (encoded.rows.width > WIDE)
        tier += 0.3 * recipe.logs + 0.3 * log_target
        return ridge_family(study, encoded, Form(model, degree, tier, transform, penalties, floor))

    def affordable(extra: int, times: float = 1) -> bool:
        """Decompositions cost columns^3, and a pass rows * columns^2."""
        columns = width + extra
        return columns < max(rows, 40) and columns**2 * (rows + 200 * columns) < 4e10 * effort * times

    families: list[Family] = [RidgeFamily(study, study.encoded(None), Form("mean", 0, 0))]
    if not width:
        return families
    degrees = options.degree or [
        degree for degree in (1, 2, 3) if degree == 1 or (numbers and affordable((degree - 1) * numbers))
    ]
    powers = replace(plain, degree=max(degrees), orthogonal=False)
    # Most candidates pool the rarer labels, but the straight ridge keeps as many as a named model does.
    pooled = [term for term in study.design(plain).terms if isinstance(term, Category) and term.pooled]
    more = sum(len(study.survey.labels[term.source] or range(MOST_LEVELS)) - term.width for term in pooled)
    labelled = replace(plain, most_levels=MOST_LEVELS) if pooled and affordable(more, 5) else None
    for degree in filter(None, degrees):
        if options.degree or (width + (degree - 1) * numbers < rows and (degree == 1 or width <= WIDE)):
            families.append(ridge(replace(powers, orthogonal=max(degrees) > 3), "ols", degree, degree))
        families.append(ridge(labelled if degree == 1 and labelled else powers, "ridge", degree, degree + 0.1))
    if options.degree or options.alpha or not options.intercept or not options.standardize:
        study.notes.append("The search kept to polynomials, since --degree, --alpha or a --no- flag was given.")
        return families

    if study.plan.selection.splits is not None and width < rows / 3 and rows * (width + 10) ** 2 < 1e7 * effort:
        families.append(QuantileFamily(study, study.encoded(plain), 1))
    logged = replace(plain, logs=True)
    skewed = any(isinstance(term, Number) and term.logarithm for term in study.design(logged).terms)
    base = logged if skewed else plain
    # Whether logarithms exist says nothing of how well they predict, so this may look at every target.
    for log_target in (False, True)[: 1 + study.census.suits_logs(study.everything)]:
        if skewed or log_target:
            families.append(ridge(base, "ridge", 1, 1.1, log_target))
        if numbers and affordable((KNOTS - 2) * numbers):
            families.append(ridge(replace(base, knots=KNOTS), "spline", None, 4, log_target))
        if numbers > 1 and affordable(numbers * (numbers + 1) // 2):
            families.append(ridge(replace(base, degree=2, interactions=True), "interactions", 2, 5, log_target))

    budget = BUDGETS[options.effort or "normal"]
    exact = rows <= budget.most_exact_rows
    if (
        rows > MOST_KERNEL_ROWS * effort
        or width > MOST_KERNEL_COLUMNS
        or not (exact or 0 < len(study.plan.selection.splits or ()) <= 50)
    ):
        study.notes.append("No kernel model was tried: the table is too large for this --effort and --cv.")
    elif rows >= 20:
        count = int(np.clip(budget.landmarks * (50_000 / rows) ** 0.5, budget.landmarks / 3, budget.landmarks))
        encoded = study.encoded(replace(logged, ramps=RAMPS * (numbers <= 40)))
        families.append(LearnedFamily(study, encoded, replace(budget, landmarks=count)))
    return families

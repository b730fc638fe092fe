"""What `--model auto` tries. The choice depends on the table's shape and never on the clock, so runs repeat."""

from collections.abc import Iterator
from dataclasses import replace

from foldwise.search import policy
from foldwise.search.families.additive import ADDITIVE, AdditiveFamily, EliminatingLabels
from foldwise.search.families.blend import BLEND
from foldwise.search.families.family import Family, Form, Kind, Lineup, ModelChoice
from foldwise.search.families.kernel import KERNEL_RIDGE
from foldwise.search.families.learned import LearnedFamily, suits_logs
from foldwise.search.families.linear import LEAST_SQUARES, MEAN, PENALISED, THE_MEAN, ridge_family
from foldwise.search.families.quantile import QUANTILE, QuantileFamily, is_affordable, quantile_form
from foldwise.search.families.trees import TREES
from foldwise.search.options import Options
from foldwise.search.training import TrainingSet
from foldwise.solvers.choice import LEARNED
from foldwise.terms.category import Category
from foldwise.terms.coded import MANY_CODES, WithCodes
from foldwise.terms.curves import Ramps, Spline
from foldwise.terms.number import Knots, Number
from foldwise.terms.recipes import OVERVIEW, EveryColumn, Recipe, powers
from foldwise.terms.survey import MOST_LABELS

INTERACTIONS = Kind("interactions", "ridge with interactions", "ridge with products of columns", shows_degree=False)


class _Menu:
    """The candidates that a table's shape allows."""

    def __init__(self, training: TrainingSet, options: Options) -> None:
        self.training, self.options, self.rows = training, options, training.dataset.count
        self.effort = policy.EFFORT[options.effort or "normal"]
        self.plain = replace(OVERVIEW, intercept=options.intercept, tame=True)
        self.design = training.encoder.design(self.plain)
        self.width, self.numbers = self.design.width, sum(1 for _ in self.design.spans_of(Number))

    def affordable(self, more_columns: int, times: float = 1) -> bool:
        columns = self.width + more_columns
        work = columns**2 * (self.rows + policy.DECOMPOSITIONS * columns)
        return columns < max(self.rows, policy.LEAST_COLUMN_LIMIT) and work < policy.RIDGE_WORK * self.effort * times

    def family(
        self, kind: Kind, recipe: EveryColumn, degree: int | None, tier: float, log_target: bool = False
    ) -> Family:
        transform = "log target" if log_target else "log columns" if recipe.logs else ""
        tier += policy.LOG_TIER * recipe.logs + policy.LOG_TIER * log_target
        form = Form(
            kind, recipe, tier, degree, transform, float(not log_target), straight=degree == 1 and not transform
        )
        return (AdditiveFamily if kind.additive else ridge_family)(self.training, self.options, form)

    def polynomials(self) -> Iterator[Family]:
        given, numbers = self.options.degree, self.numbers
        degrees = given or [k for k in policy.DEGREES if k == 1 or (numbers and self.affordable((k - 1) * numbers))]
        top = max(degrees)
        plain_powers = replace(self.plain, curve=powers(top, orthogonal=False))
        # Up to cubes, plain powers lose too few digits to be worth a design of its own for least squares.
        stable_powers = replace(self.plain, curve=powers(top, orthogonal=top > 3))
        # Most candidates pool the rarer labels, but the straight ridge keeps as many as a named model does.
        pooled = [term for term, _ in self.design.spans_of(Category) if term.pooled]
        listed = self.training.survey.labels
        more = sum(len(listed[term.source].listed or range(MOST_LABELS)) - term.width for term in pooled)
        keeps_all = pooled and self.affordable(more, policy.ALL_LABELS_WORK)
        for degree in filter(None, degrees):
            if given or (
                self.width + (degree - 1) * numbers < self.rows and (degree == 1 or self.width <= policy.WIDE)
            ):
                yield self.family(LEAST_SQUARES, stable_powers, degree, degree)
            recipe = replace(self.plain, most_labels=MOST_LABELS) if degree == 1 and keeps_all else plain_powers
            yield self.family(PENALISED, recipe, degree, degree + policy.PENALTY_TIER)

    def quantile(self) -> Iterator[Family]:
        cheap = is_affordable(self.rows, self.width, self.effort)
        if self.training.plan.selection.splits and self.width < self.rows / policy.ROWS_PER_QUANTILE_COLUMN and cheap:
            yield QuantileFamily(self.training, self.options, quantile_form(self.plain, 1))

    def curves(self) -> Iterator[Family]:
        training, numbers, logged = self.training, self.numbers, replace(self.plain, logs=True)
        skewed = any(term.logarithm for term, _ in training.encoder.design(logged).spans_of(Number))
        base = logged if skewed else self.plain
        # Whether logarithms exist says nothing of how well they predict, so this may look at every target.
        for log_target in (False, True)[: 1 + suits_logs(training.targets, training.everything)]:
            if skewed or log_target:
                yield self.family(PENALISED, base, 1, 1 + policy.PENALTY_TIER, log_target)
            if self.affordable((policy.KNOTS - 2) * numbers):
                splines = replace(base, curve=Knots(Spline, policy.KNOTS))
                if numbers:
                    yield self.family(ADDITIVE, splines, None, policy.SPLINE_TIER, log_target)
                if (labelled := self.with_every_label(splines)) is not splines:
                    family = self.family(ADDITIVE, splines, None, policy.SPLINE_TIER + policy.LABELS_TIER, log_target)
                    transform = ", ".join(filter(None, [family.form.transform, "every label"]))
                    yield AdditiveFamily(
                        training, self.options, replace(family.form, recipe=labelled, transform=transform)
                    )
            if numbers > 1 and self.affordable(numbers * (numbers + 1) // 2):
                products = replace(base, curve=powers(2), interactions=True)
                yield self.family(INTERACTIONS, products, 2, policy.INTERACTIONS_TIER, log_target)

    def with_every_label(self, recipe: Recipe) -> Recipe:
        """The recipe with whole numbers as labels too, and with none pooled in the column that has the most."""
        coded, design = WithCodes(recipe, policy.CODE_COLUMNS), self.training.encoder.design
        found = coded if design(coded).width > design(recipe).width else recipe
        pooled = [term.source for term, _ in self.design.spans_of(Category) if term.pooled]
        counts = {one.column: self.training.survey.numbering(one.column).count for one in pooled}
        counts = {name: count for name, count in counts.items() if count < self.rows / policy.ROWS_PER_SHRUNKEN_LABEL}
        return EliminatingLabels(found, max(counts, key=counts.__getitem__)) if counts else found

    def kernel_is_too_large(self) -> bool:
        exact = LEARNED[self.options.effort or "normal"].is_exact(self.rows)
        few_splits = 0 < len(self.training.plan.selection.splits or ()) <= policy.MOST_LANDMARK_SPLITS
        large = self.rows > policy.MOST_KERNEL_ROWS * self.effort or self.width > policy.MOST_KERNEL_COLUMNS
        large |= self.rows * len(self.design.inputs) > policy.MOST_LOCAL_CELLS
        return large or not (exact or few_splits)

    def kernel(self) -> Iterator[Family]:
        if self.rows >= policy.LEAST_KERNEL_ROWS:
            ramps = Knots(Ramps, policy.RAMPS) if self.numbers <= policy.MOST_RAMPED_NUMBERS else None
            room = min(policy.CODE_COLUMNS, self.rows // policy.ROWS_PER_KERNEL_CODE)
            recipe = WithCodes(replace(self.plain, logs=True, curve=ramps), room, MANY_CODES)
            form = Form(KERNEL_RIDGE, recipe, policy.KERNEL_TIER)
            yield LearnedFamily(self.training, self.options, form)


def _lineup(training: TrainingSet, options: Options) -> Lineup:
    menu, mean = _Menu(training, options), ridge_family(training, options, THE_MEAN)
    if not menu.width:
        return Lineup([mean])
    families = [mean, *menu.polynomials()]
    if options.degree or options.alpha or not options.intercept or not options.standardize:
        return Lineup(families, ["The search kept to polynomials, since --degree, --alpha or a --no- flag was given."])
    families += [*menu.quantile(), *menu.curves()]
    blends, notes = bool(training.plan.selection.splits), []
    if not blends:
        notes.append("Boosted trees and blends were not tried, since they have no shortcut for leave-one-out.")
    if menu.kernel_is_too_large():
        notes.append("No kernel model was tried: the table is too large for this --effort and --cv.")
    else:
        families += menu.kernel()
    return Lineup(families, notes, blends)


AUTO = ModelChoice(
    _lineup,
    (MEAN, LEAST_SQUARES, PENALISED, QUANTILE, ADDITIVE, INTERACTIONS, KERNEL_RIDGE, TREES, BLEND),
    ("alpha", "std_errors", "cluster", "effort", "degree"),
    automatic=True,
)

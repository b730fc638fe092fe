"""The additive model: a smooth curve for each number and shrunken labels, each with a penalty of its own."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from foldwise.errors import FoldwiseError, listing
from foldwise.linalg.compensated import Double
from foldwise.predict.predictor import Model
from foldwise.results import Additive
from foldwise.search import policy
from foldwise.search.additive_tables import additive_tables
from foldwise.search.estimation import Inferred, amounts_of
from foldwise.search.families.family import Candidate, Form, Kind, Lineup, ModelChoice, SolverFamily
from foldwise.search.options import Options
from foldwise.search.std_errors import StandardErrors
from foldwise.search.training import TrainingSet
from foldwise.solvers.additive import AdditiveFit, AdditiveProblem, AdditiveSolver
from foldwise.solvers.reml import FREE
from foldwise.solvers.uncertainty import Uncertainty
from foldwise.terms.absorbed import Absorbed
from foldwise.terms.bands import Component
from foldwise.terms.curves import Spline
from foldwise.terms.design import Design
from foldwise.terms.formulas.recipe import FormulaTerms
from foldwise.terms.number import Knots, Number
from foldwise.terms.product import Product
from foldwise.terms.recipes import EveryColumn, Recipe
from foldwise.terms.sources import Source
from foldwise.terms.survey import Survey
from foldwise.terms.term import Term

ADDITIVE = Kind("additive", "an additive model", "a smooth curve for each number, and shrunken labels", additive=True)
AS_NAMED = replace(ADDITIVE, has_coefficients=True, gaussian=True)


class AdditiveFamily(SolverFamily):
    """One candidate. The automatic search also penalises the straight parts, and draws the penalties together."""

    single = refits_from_moments = True

    def solver(self, gamma: float | None = None) -> AdditiveSolver:
        return self._solver

    def candidate(self, alpha: float) -> Candidate:
        """The shortcut of leave-one-out keeps penalties that saw every row. As in AIC, each of those costs two."""
        tuned = self._solver.problem.band.max(initial=FREE) + 1 if self.training.plan.selection.splits is None else 0
        return Candidate(self, transform=self.form.transform, optimism=2.0 * tuned)

    @cached_property
    def _components(self) -> list[tuple[Component, slice]]:
        """A named model lists its plain numbers as coefficients instead."""
        found = [(component, span) for term, span in self.design.spans for component in term.components()]
        return [pair for pair in found if pair[0].bands or self.options.choice.automatic]

    @cached_property
    def _solver(self) -> AdditiveSolver:
        labels = sum(term.numbering.count for term, _ in self.design.spans_of(Absorbed))
        band, automatic = np.full(self.design.width - bool(labels), FREE), self.options.choice.automatic
        bands = (span.start + places for component, span in self._components for places in component.bands)
        for number, places in enumerate(bands):
            band[places] = number
        standardised = self.design.layout.standardised[: len(band)] & (band == FREE)
        if automatic:
            band[band == FREE] = band.max() + 1
        pooling = policy.POOLING * automatic
        problem = AdditiveProblem(band, standardised, labels, self.form.power == 0, not automatic, pooling)
        levels = (span for term, span in self.design.spans_of(Product) if term.is_one_set_of_labels)
        return AdditiveSolver(self.data, replace(problem, levels=tuple(levels)))

    def without(self, names: Collection[str]) -> AdditiveFamily | None:
        if any(term.name in names for term, _ in self.design.spans_of(Absorbed)):
            return None
        other = self.on(self.training)
        other._solver = self._solver.without(self.design.reading(names))
        return other

    def additive(self, candidate: Candidate, of_curves: Uncertainty | None) -> Additive:
        return additive_tables(str(candidate), self.design, self._components, self._whole, of_curves)

    def infer(self, candidate: Candidate) -> Inferred:
        """The coefficients are those of the terms that are neither curves nor shrunken labels."""
        fit, everything = self._whole, self.training.everything
        design = Design(tuple(term for term in self.design.terms if not isinstance(term, Absorbed)))
        listed, centre = np.ones(design.width, dtype=bool), fit.line.centre
        for _, span in self._components:
            listed[span] = False
        contrasts = design.contrasts(listed, centre, True)
        for component, span in self._components:  # the intercept is where curves are at their mean, and labels at zero
            places = [] if component.is_curve else (span.start + component.places).tolist()
            contrasts[0].amounts.update({place: -centre[place] for place in places})
        # A coefficient that compares labels rests on as few of them as there are, however many rows each has.
        shrunk = [span.start + one.places[0] for one, span in self._components if not one.is_curve]
        amounts, noise = amounts_of(contrasts, design.width), fit.solved.noise_variance
        freedom = fit.freedom_of(amounts, fit.problem.band[shrunk].tolist()) if shrunk and amounts is not None else None
        statistics = {"r2": 1 - fit.solved.squared_error / (fit.moments.rest[0] or np.nan), "noise_variance": noise}
        return Inferred(
            Model(self.design, fit.function, self.output(everything)),
            Double.of(np.vstack([fit.line.weights, fit.line.level])),
            contrasts,
            StandardErrors("posterior", fit.uncertainty),
            statistics | {"residual_sd": noise**0.5, "degrees_of_freedom": fit.freedom},
            absorbed=frozenset(np.setdiff1d(np.flatnonzero(listed), fit.columns).tolist()),
            estimated_freedom=freedom,
        )

    @property
    def notes(self) -> list[str]:
        formula = self.options.resolved
        straight = {one.name for one, _ in self.design.spans_of(Number) if not one.curve}
        asked = {one.name for one in formula.variables if one.knots} if formula else straight
        if self.options.choice.automatic or not (names := sorted(asked & straight)):
            return []
        return [f"With fewer than three distinct values, {listing(map(repr, names))} got a line instead of a curve."]

    @cached_property
    def _whole(self) -> AdditiveFit:
        with self.data.threads():
            fit = self._solver.solved(self.training.everything)
        if self.options.choice.automatic:
            return fit
        if (rows := fit.moments.count) < fit.freedom + 1:
            raise FoldwiseError(
                f"This additive model passes through all {rows:,} rows, so nothing tells its terms from the noise. "
                "Leave out identifiers or other columns, with --drop or from the formula, or use --model auto."
            )
        if not fit.converged:
            raise FoldwiseError("The search for the penalties did not converge. Use fewer curves, or --model ridge.")
        return fit


@dataclass(frozen=True)
class EliminatingLabels(Recipe):
    """Another recipe, in which the shrunken column with the most labels has one column, if those are many."""

    recipe: Recipe
    column: str

    def terms(self, survey: Survey) -> Sequence[Term]:
        recipe = self.recipe
        if isinstance(recipe, FormulaTerms):
            kept = tuple(term for term in recipe.formula.terms if [one.name for one in term] != [self.column])
            recipe = replace(recipe, formula=replace(recipe.formula, terms=kept))
        others = recipe.terms(survey if isinstance(recipe, FormulaTerms) else survey.without([self.column]))
        return [*others, Absorbed(Source(self.column, "category"), survey.numbering(self.column), shrunk=True)]


def _lineup(training: TrainingSet, options: Options) -> Lineup:
    if not options.intercept:
        raise FoldwiseError("An additive model needs its intercept, since curves and labels are centred on it.")
    if not options.standardize:
        raise FoldwiseError("An additive model finds each term's own penalty, so --no-standardize does not apply.")
    survey, formula = training.survey, options.resolved
    recipe: Recipe = EveryColumn(Knots(Spline, policy.SMOOTH_KNOTS, among_distinct=True))
    shrunk = [source.column for source in survey.sources if source.aspect == "category"]
    if formula:
        recipe = FormulaTerms(formula, additive=True)
        shrunk = [term[0].name for term in formula.terms if len(term) == 1 and term[0].shrunk]
    counts = {
        name: len(survey.labels[Source(name, "category")].listed or ()) or survey.numbering(name).count
        for name in shrunk
    }
    if counts and counts[most := max(counts, key=counts.__getitem__)] > policy.MOST_DENSE_LABELS:
        recipe = EliminatingLabels(recipe, most)
    if alone := [name for name, count in counts.items() if count == training.dataset.count]:
        raise FoldwiseError(
            f"Each label of {alone[0]!r} has one row, so the variance between labels cannot be told from the noise. "
            "Leave that column out, with --drop or from the formula."
        )
    return Lineup([AdditiveFamily(training, options, Form(AS_NAMED, recipe, policy.SPLINE_TIER))])


ADDITIVE_MODEL = ModelChoice(_lineup, (ADDITIVE,), shortcut=False, smooths=True)

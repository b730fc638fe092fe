"""The recipe that turns a formula's terms into those of a design."""

from collections.abc import Sequence
from dataclasses import dataclass

from foldwise.errors import FoldwiseError
from foldwise.terms.category import Category
from foldwise.terms.curves import Cycle, Spline
from foldwise.terms.formulas.formula import Formula, Variable
from foldwise.terms.number import Knots, Number
from foldwise.terms.product import Factor, Product, against_reference
from foldwise.terms.recipes import Recipe, powers
from foldwise.terms.sources import Source
from foldwise.terms.survey import Survey
from foldwise.terms.term import Term


@dataclass(frozen=True)
class FormulaTerms(Recipe):
    """As in R, an interaction leaves out a column's reference label if the model has the term without that column."""

    formula: Formula
    orthogonal: bool = True  # see `Powers`
    additive: bool = False  # whether it is for a model that shrinks every `Category`, so that fixed labels are products

    def terms(self, survey: Survey) -> Sequence[Term]:
        alone = {variable: self._alone(variable, survey) for variable in self.formula.variables}
        constant = self.formula.intercept or any(term[0].labels for term in self.formula.terms if len(term) == 1)
        present = {
            frozenset(one.plain for one in term)
            for term in self.formula.terms
            if not any(one.shrunk or one.period is not None for one in term)
        }
        found: list[Term] = []
        for term in self.formula.terms:
            first, penalised = term[0], any(one.knots or one.shrunk for one in term)
            if len(term) > 1 or first.period is not None:
                whole = frozenset(one.plain for one in term)
                against = [whole - {one.plain} in present and not penalised for one in term]
                factors = tuple(
                    Factor(alone[one], one.degree, flag, one.shrunk) for one, flag in zip(term, against, strict=True)
                )
                cells = all(one.labels for one in term) and not (penalised or any(against))
                found.append(Product(factors, against_reference=cells and constant))
            elif first.degree > 1:
                found.append(self._polynomial(first, survey))
            else:
                found.append(against_reference(alone[first]) if self.additive and not penalised else alone[first])
        return [term for term in found if term.width]

    def _alone(self, variable: Variable, survey: Survey) -> Number | Category:
        source, intercept = _source(variable, survey), self.formula.intercept
        if not source.numeric:
            # A new label is an equal share of every label in an interaction, and so must be by itself too.
            crossed = any(len(term) > 1 and variable in term for term in self.formula.terms) and not variable.shrunk
            labels = Category.fit(source, survey, None, intercept=intercept and not crossed)
            lost = survey.of_fold and variable.reference and labels.place(variable.reference) is None
            return labels.against(None if lost else variable.reference)
        curve: Knots | Cycle | None = Knots(Spline, variable.knots, among_distinct=True) if variable.knots else None
        if variable.period is not None:
            extent = survey.extents[source]
            curve = Cycle(variable.period or extent.high - extent.low or 1.0, variable.knots // 2)
        return Number.fit(source, survey, curve, intercept=intercept)

    def _polynomial(self, variable: Variable, survey: Survey) -> Number:
        curve = powers(variable.degree, self.orthogonal)
        term = Number.fit(_source(variable, survey), survey, curve, intercept=self.formula.intercept)
        if term.width < variable.degree and not survey.of_fold:
            raise FoldwiseError(f"{variable.title} needs more distinct values of {variable.name!r}. Lower the degree.")
        return term


def _source(variable: Variable, survey: Survey) -> Source:
    aspects = ("category",) if variable.labels else ("number", "days")
    return next(one for one in survey.sources if one.column == variable.name and one.aspect in aspects)

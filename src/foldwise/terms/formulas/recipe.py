"""The recipe that turns a formula's terms into those of a design."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from foldwise.errors import FoldwiseError
from foldwise.terms.category import Category
from foldwise.terms.formulas.formula import Formula, Variable
from foldwise.terms.number import Number
from foldwise.terms.product import Factor, Product
from foldwise.terms.recipes import Recipe, powers
from foldwise.terms.sources import Source
from foldwise.terms.survey import Survey
from foldwise.terms.term import Term


@dataclass(frozen=True)
class FormulaTerms(Recipe):
    """As in R, an interaction leaves out a column's reference label if the model has the term without that column."""

    formula: Formula
    orthogonal: bool = True  # see `Powers`

    def terms(self, survey: Survey) -> Sequence[Term]:
        plain = {variable: self._plain(variable, survey) for variable in self.formula.variables}
        constant = self.formula.intercept or any(term[0].labels for term in self.formula.terms if len(term) == 1)
        present = {frozenset(replace(one, degree=1) for one in term) for term in self.formula.terms}
        found: list[Term] = []
        for term in self.formula.terms:
            if len(term) > 1:
                straight = frozenset(replace(one, degree=1) for one in term)
                factors = tuple(Factor(plain[one], one.degree, straight - {one} in present) for one in term)
                cells = all(
                    one.labels and not factor.against_reference for one, factor in zip(term, factors, strict=True)
                )
                found.append(Product(factors, against_reference=cells and constant))
            elif term[0].degree > 1:
                found.append(self._polynomial(term[0], survey))
            else:
                found.append(plain[term[0]])
        return found

    def _plain(self, variable: Variable, survey: Survey) -> Number | Category:
        source = _source(variable, survey)
        if source.numeric:
            return Number.fit(source, survey, intercept=self.formula.intercept)
        return Category.fit(source, survey, None, intercept=self.formula.intercept).against(variable.reference)

    def _polynomial(self, variable: Variable, survey: Survey) -> Number:
        curve = powers(variable.degree, self.orthogonal)
        term = Number.fit(_source(variable, survey), survey, curve, intercept=self.formula.intercept)
        if term.width < variable.degree:
            raise FoldwiseError(f"{variable.title} needs more distinct values of {variable.name!r}. Lower the degree.")
        return term


def _source(variable: Variable, survey: Survey) -> Source:
    aspects = ("category",) if variable.labels else ("number", "days")
    return next(one for one in survey.sources if one.column == variable.name and one.aspect in aspects)

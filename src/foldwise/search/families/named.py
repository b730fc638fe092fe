"""The terms of a named model: those of its formula, or else every column. No label is ever pooled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from foldwise.search.options import Options
from foldwise.search.training import TrainingSet
from foldwise.terms.absorbed import Absorbing
from foldwise.terms.formulas.recipe import FormulaTerms
from foldwise.terms.recipes import EveryColumn, Recipe, powers
from foldwise.terms.survey import Survey
from foldwise.terms.term import Term


def named_degrees(options: Options) -> Sequence[int | None]:
    """A formula has its own powers, so it uses every column of its design."""
    return (None,) if options.resolved else options.degree or (1,)


def named_recipe(options: Options, degree: int = 1, orthogonal: bool = True) -> Recipe:
    if not (formula := options.resolved):
        return EveryColumn(powers(degree, orthogonal), options.intercept)
    recipe = FormulaTerms(formula, orthogonal)
    return Absorbing(recipe, tuple(one.name for one in formula.absorbed)) if formula.absorbed else recipe


def absorbing_many_labels(recipe: Recipe, training: TrainingSet, options: Options) -> Recipe:
    """For least squares, where absorbing a column with many labels gives the same fit as their indicators would.

    Leave-one-out has its shortcut only with the indicators, and an interaction needs them too.
    """
    terms = options.resolved.terms if options.resolved else ()
    crossed = {variable.name for term in terms if len(term) > 1 for variable in term}
    many = [one.column for one, labels in training.survey.labels.items() if labels.listed is None]
    many = [name for name in many if name not in crossed and name in {one.name for one in training.survey.columns}]
    if not many or training.plan.selection.splits is None:
        return recipe
    inner, absorbed = (recipe.recipe, recipe.columns) if isinstance(recipe, Absorbing) else (recipe, ())
    return Absorbing(_Without(inner, tuple(many)), tuple(dict.fromkeys((*absorbed, *many))))


@dataclass(frozen=True)
class _Without(Recipe):
    recipe: Recipe
    columns: tuple[str, ...]

    def terms(self, survey: Survey) -> Sequence[Term]:
        recipe = self.recipe
        if isinstance(recipe, FormulaTerms):
            kept = tuple(term for term in recipe.formula.terms if term[0].name not in self.columns)
            recipe = replace(recipe, formula=replace(recipe.formula, terms=kept, intercept=True))
        return recipe.terms(survey.without(self.columns))

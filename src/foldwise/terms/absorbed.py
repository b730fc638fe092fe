"""Fixed effects: a level for each of a column's labels, which the solver absorbs instead of giving each a column."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from foldwise.linalg.arrays import Floats
from foldwise.terms.contrasts import Baseline, Contrast
from foldwise.terms.numbering import Numbering
from foldwise.terms.product import against_reference
from foldwise.terms.recipes import Recipe
from foldwise.terms.sources import Source
from foldwise.terms.survey import Survey
from foldwise.terms.term import Flags, Term, label_flags


@dataclass(frozen=True)
class Absorbed(Term):
    """Its one column holds the number of each row's label, which is one past the last for a new label."""

    source: Source
    numbering: Numbering
    shrunk: bool = False  # whether its levels are drawn towards their mean, and so are no fixed effects

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def width(self) -> int:
        return 1

    @property
    def is_straight(self) -> bool:
        return True

    @property
    def shaped_by_rows(self) -> bool:
        """A label that some rows lack gets their average effect, just as a new one does."""
        return False

    def write(self, frame: pl.DataFrame, out: Floats, earlier: Floats) -> None:
        out[:, 0] = self.numbering.codes(frame, self.source.column)

    def contrasts(self, span: slice, used: list[bool], baseline: Baseline) -> list[Contrast]:
        return []

    def independent_columns(self) -> dict[int, str]:
        return {}

    def flags(self, frame: pl.DataFrame, written: Floats) -> Flags:
        return label_flags(self.source, frame, written[:, 0] == self.numbering.count, "unseen")


@dataclass(frozen=True)
class Absorbing(Recipe):
    """Another recipe's terms, and then the effects of these columns. The effects stand in for each reference label."""

    recipe: Recipe
    columns: tuple[str, ...]

    def terms(self, survey: Survey) -> Sequence[Term]:
        others = map(against_reference, self.recipe.terms(survey))
        effects = [Absorbed(Source(name, "category"), survey.numbering(name)) for name in self.columns]
        return [*(term for term in others if term.width), *effects]

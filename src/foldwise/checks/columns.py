"""Columns that repeat one another."""

from dataclasses import dataclass

import numpy as np

from foldwise.errors import listing
from foldwise.linalg.moments import Products
from foldwise.results import Finding
from foldwise.solvers.collinearity import Collinearity, collinearity
from foldwise.tables.dataset import Chunk
from foldwise.terms.category import Category
from foldwise.terms.design import Design

MOST_COLUMNS = 1000


@dataclass(frozen=True)
class Overlap:
    """Collinearity among the numbers and the labels other than each reference."""

    terms: list[str]
    columns: list[str]
    categorical: set[str]
    figures: Collinearity

    @classmethod
    def of(cls, design: Design, sample: Chunk) -> "Overlap | None":
        if design.width > 2 * MOST_COLUMNS:
            return None
        moments = Products.of(design.encode(sample.frame), sample.y[:, None], sample.weight)
        places, terms, columns, varies = [], [], [], moments.spread() > 0
        for source, term, span in design.inputs:
            for place, name in term.independent_columns().items():
                if varies[span.start + place]:
                    places.append(span.start + place)
                    terms.append(name)
                    columns.append(source.column)
        if not 0 < len(places) <= MOST_COLUMNS:
            return None
        return cls(
            terms,
            columns,
            {term.source.column for term, _ in design.spans_of(Category) if term.source.aspect == "category"},
            collinearity(moments.select(np.array(places))),
        )

    def findings(self, rows: int, penalised: bool) -> list[Finding]:
        """For a model whose coefficients are shown. `penalised` is whether it shrinks them already."""
        single = "do not read single weights" if penalised else "prefer --model ridge, and do not read single weights"
        if len(self.terms) >= rows:
            message = (
                f"There are {len(self.terms):,} terms for {rows:,} rows, so the rows cannot settle each weight. "
                f"Predictions can still be good; {single}."
            )
            return [Finding("collinear", message)]
        found: dict[tuple[str, ...], Finding] = {}
        for group in self.figures.groups:
            names = tuple(dict.fromkeys(self.columns[place] for place in group))
            worst = self.figures.inflation[group].max()
            exact, terms = np.isinf(worst), [self.terms[place] for place in group]
            cause = f"carry {'exactly' if exact else 'nearly'} the same information"
            if len(group) > 2:
                cause = f"overlap: one is {'exactly' if exact else 'nearly'} a combination of the others"
            effect = (
                "the rows alone cannot tell them apart"
                if exact
                else f"their weights are up to {worst**0.5:,.0f} times less sure"
            )
            remedy = "to read the weights, --drop one" if len(names) <= 6 else single
            if all(name in self.categorical for name in names) and 2 * len(group) <= sum(
                one in names for one in self.columns
            ):
                remedy = "nor do the weights of other labels"
            message = f"{listing(terms)} {cause}, so {effect}. Predictions do not suffer; {remedy}."
            if len(names) > 1:
                found.setdefault(names, Finding("collinear", message, names))
        return list(found.values())

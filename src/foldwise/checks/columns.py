"""Columns that repeat one another."""

from dataclasses import dataclass

import numpy as np

from foldwise.errors import listing
from foldwise.linalg.moments import Products
from foldwise.results import Finding
from foldwise.solvers.collinearity import Collinearity, collinearity
from foldwise.tables.dataset import Chunk
from foldwise.terms.category import Category
from foldwise.terms.contrasts import Contrast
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
    def of(cls, design: Design, sample: Chunk) -> Overlap | None:
        if design.width > 2 * MOST_COLUMNS:
            return None
        moments = Products.of(design.encode(sample.frame), sample.y[:, None], sample.weight)
        places, terms, columns, varies = [], [], [], moments.spread() > 0
        for term, span in design.spans:
            for place, name in term.independent_columns().items():
                if term.reads and varies[span.start + place]:
                    places.append(span.start + place)
                    terms.append(name)
                    columns.append(term.source.column if term.source else term.name)
        if not 0 < len(places) <= MOST_COLUMNS:
            return None
        return cls(
            terms,
            columns,
            {term.source.column for term, _ in design.spans_of(Category) if term.source.aspect == "category"},
            collinearity(moments.select(np.array(places))),
        )

    def findings(self, rows: int, penalised: bool, asked_for: bool) -> list[Finding]:
        """For a model whose coefficients are shown. `penalised` is whether it shrinks them already.

        Where a formula `asked_for` the terms, or labels serve to control for one number, some overlap is intended.
        The standard errors show its cost, so only an exact one is reported.
        """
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
            drop = "--drop one" if {*terms} == {*names} else f"--drop {' or '.join(names)}"
            remedy = f"to read the weights, {'leave one out' if asked_for else drop}" if len(names) <= 6 else single
            remedy += ", and repeat that while an overlap remains" * (2 < len(names) <= 6)
            remedy = remedy[0].upper() + remedy[1:]
            if all(name in self.categorical for name in names) and 2 * len(group) <= sum(
                one in names for one in self.columns
            ):
                remedy = "The weights of other labels are not affected"
            message = f"{listing(terms)} {cause}, so {effect}. That alone does not harm predictions. {remedy}."
            controls = sum(name not in self.categorical for name in names) == 1
            if len(names) > 1 and (exact or not (asked_for or controls)):
                found.setdefault(names, Finding("collinear", message, names))
        return list(found.values())


def absorbed_finding(lost: list[Contrast], by_effects: bool) -> Finding:
    terms, columns = [one.term for one in lost], [one.column or "" for one in lost]
    has = "it has no coefficient" if len(terms) == 1 else "they have no coefficients"
    cause = "The fixed effects, alone or with earlier terms," if by_effects else "The intercept and the other terms"
    remedy = "Such a term can be estimated only with fewer fixed effects." * by_effects
    return Finding(
        "absorbed",
        f"{cause} account for all of {listing(terms)}, so {has}. {remedy}".strip(),
        tuple(dict.fromkeys(columns)),
    )

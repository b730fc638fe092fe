"""The products of pairs of numbers, as one term."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats, Integers
from foldwise.terms.design import Design
from foldwise.terms.number import Number
from foldwise.terms.survey import Survey
from foldwise.terms.term import Layout, Term


@dataclass(frozen=True)
class Interactions(Term):
    """The product of each pair of some earlier columns, which are first tamed and standardised."""

    source = None

    columns: Integers  # their places in the design
    bounds: Floats  # (2, columns)
    centre: Floats
    unit: Floats

    @classmethod
    def fit(cls, design: Design, survey: Survey) -> Interactions | None:
        """Among the design's tame numbers. None if fewer than two of those vary."""
        found = []
        for term, span in design.spans_of(Number):
            if term.bounds:
                values, weight = term.observed(survey)
                if np.ptp(values := term.tamed(values)):
                    centre = np.average(values, weights=weight)
                    unit = np.average((values - centre) ** 2, weights=weight) ** -0.5
                    found.append((span.start, term.bounds, centre, unit))
        if len(found) < 2:
            return None
        columns, bounds, centres, units = map(np.array, zip(*found, strict=True))
        return cls(columns, bounds.T, centres, units)

    @property
    def name(self) -> str:
        return "interactions"

    @property
    def width(self) -> int:
        return len(self.columns) * (len(self.columns) - 1) // 2

    @property
    def derived_from(self) -> Integers:
        return self.columns[np.transpose(np.triu_indices(len(self.columns), 1))]

    def write(self, frame: pl.DataFrame, out: Floats, earlier: Floats) -> None:
        scores = ((np.clip(earlier[:, self.columns], *self.bounds) - self.centre) * self.unit).T
        first, second = np.triu_indices(len(scores), 1)
        np.multiply(scores[first], scores[second], out=out.T)

    def amend(self, layout: Layout, span: slice) -> None:
        layout.degree[span], layout.standardised[span] = 2, True

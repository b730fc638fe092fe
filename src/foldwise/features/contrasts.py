"""Coefficients in the table's own units, as exact combinations of a design's weights."""

from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from foldwise.features.curves import Polynomial
from foldwise.features.design import Design
from foldwise.features.terms import Category, Number
from foldwise.linalg.arrays import Floats, Mask
from foldwise.linalg.compensated import Double

INTERCEPT = "intercept"
Amounts = dict[int, Fraction | float]


@dataclass(frozen=True)
class Contrast:
    """A combination of the weights and, in the place after them, the prediction at the centre."""

    term: str
    column: str | None
    amounts: Amounts

    def estimate(self, coefficients: Double) -> float:
        """Summed exactly, since ordinary powers are small differences of large terms."""
        high, low = coefficients.high[:, 0], coefficients.low[:, 0]
        if len(self.amounts) == 1:
            ((place, amount),) = self.amounts.items()
            return float(amount * high[place])
        return float(sum(Fraction(a) * (Fraction(high[j]) + Fraction(low[j])) for j, a in self.amounts.items()))


def contrasts(design: Design, used: Mask, centre: Floats, intercept: bool) -> list[Contrast]:
    """The intercept, each number's powers, and each label against its column's commonest label.

    With no intercept, the labels of the first category stand in for it.
    """
    constant: Amounts = defaultdict(Fraction)
    constant.update({j: -Fraction(centre[j]) for j in np.flatnonzero(used).tolist() if centre[j]})
    constant[design.width] = Fraction(1)
    found: list[Contrast] = []
    carriers: list[Contrast] = []
    for term, span in design.spans():
        if not used[span.start]:
            continue
        if isinstance(term, Number):
            found += _powers(term, span, int(used[span][: len(term.fill)].sum()), constant)
        elif intercept or carriers:
            constant[span.start + term.reference] += 1
            found += _levels(term, span, span.start + term.reference)
        else:
            found += (carriers := _levels(term, span, None))
    if intercept:
        return [Contrast(INTERCEPT, None, constant), *found]
    for carrier in carriers:
        carrier.amounts.update(constant)
    return found


def matrix(found: list[Contrast], width: int) -> Floats:
    """(contrasts, width + 1)."""
    rows = np.zeros((len(found), width + 1))
    for row, contrast in zip(rows, found, strict=True):
        row[list(contrast.amounts)] = list(contrast.amounts.values())
    return rows


def _powers(term: Number, span: slice, degree: int, constant: Amounts) -> list[Contrast]:
    amounts: list[Amounts] = [{span.start: 1}, *({} for _ in range(degree - 1))]
    if term.origin:
        constant[span.start] -= Fraction(term.origin)
    if isinstance(term.curve, Polynomial) and degree > 1:
        for place, powers in enumerate(term.curve.powers(term.origin)[: degree - 1], span.start + 1):
            if powers[0]:
                constant[place] += powers[0]
            for power, amount in enumerate(powers[1:]):
                amounts[power][place] = amount
    names = [term.name, *(f"{term.name}^{power}" for power in range(2, degree + 1))]
    if term.marked:
        names.append(f"{term.source.name} is missing")
        amounts.append({span.stop - 1: 1})
    return [Contrast(name, term.source.column, amount) for name, amount in zip(names, amounts, strict=True)]


def _levels(term: Category, span: slice, reference: int | None) -> list[Contrast]:
    against: Amounts = {} if reference is None else {reference: -1}
    return [
        Contrast(f"{term.name}={level}", term.source.column, {place: 1, **against})
        for place, level in enumerate(term.levels, span.start)
        if place != reference
    ]

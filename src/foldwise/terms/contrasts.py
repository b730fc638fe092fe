"""Coefficients in the table's own units, as exact combinations of a design's weights."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from foldwise.linalg.arrays import Floats, Integers, Mask
from foldwise.linalg.compensated import Double
from foldwise.terms.curves import Polynomial
from foldwise.terms.design import Design
from foldwise.terms.terms import Category, Number

INTERCEPT = "intercept"
Amounts = dict[int, Fraction | float]


@dataclass(frozen=True)
class Contrast:
    """A combination of the weights and, in the place after them, the prediction at the centre."""

    term: str
    column: str | None
    amounts: Amounts

    def estimate(self, coefficients: Double) -> float:
        """Summed with extra digits, since ordinary powers are small differences of large terms."""
        if len(self.amounts) == 1:
            ((place, amount),) = self.amounts.items()
            return float(amount * coefficients.high[place, 0])
        low = [float(a - Fraction(float(a))) if isinstance(a, Fraction) else 0.0 for a in self.amounts.values()]
        amounts = Double(np.array(list(self.amounts.values()), dtype=np.float64), np.array(low))
        return float((amounts * coefficients[list(self.amounts), 0]).sum().high)


def contrasts(design: Design, used: Mask, centre: Floats, intercept: bool) -> list[Contrast]:
    """The intercept, each number's powers, and each label against its column's commonest label.

    With no intercept, the labels of the first category stand in for it.
    """
    constant: Amounts = {j: -value for j, value in enumerate((centre * used).tolist()) if value} | {design.width: 1}
    found: list[Contrast] = []
    carriers: list[Contrast] = []
    in_use = used.tolist()
    for term, span in design.spans():
        if not in_use[span.start]:
            continue
        if isinstance(term, Number):
            found += _powers(term, span, sum(in_use[span][: len(term.fill)]), constant)
        elif intercept or carriers:
            _add(constant, span.start + term.reference, Fraction(1))
            found += _levels(term, span, span.start + term.reference)
        else:
            found += (carriers := _levels(term, span, None))
    if intercept:
        return [Contrast(INTERCEPT, None, constant), *found]
    for carrier in carriers:
        carrier.amounts.update(constant)
    return found


def matrix(found: list[Contrast], width: int) -> tuple[Integers, Floats]:
    """The weights that they touch, and their amounts of those and of the prediction at the centre."""
    places = sorted({place for contrast in found for place in contrast.amounts} - {width})
    column, rows = {place: j for j, place in enumerate([*places, width])}, np.zeros((len(found), len(places) + 1))
    for row, contrast in enumerate(found):
        for place, amount in contrast.amounts.items():
            rows[row, column[place]] = amount
    return np.array(places, dtype=int), rows


def _add(amounts: Amounts, place: int, more: Fraction) -> None:
    amounts[place] = Fraction(amounts.get(place, 0)) + more


def _powers(term: Number, span: slice, degree: int, constant: Amounts) -> list[Contrast]:
    amounts: list[Amounts] = [{span.start: 1}, *({} for _ in range(degree - 1))]
    if term.origin:
        _add(constant, span.start, -Fraction(term.origin))
    if isinstance(term.curve, Polynomial) and degree > 1:
        for place, powers in enumerate(term.curve.powers(term.origin)[: degree - 1], span.start + 1):
            if powers[0]:
                _add(constant, place, powers[0])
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

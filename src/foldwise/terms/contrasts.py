"""Coefficients in the table's own units, as exact combinations of a design's weights."""

from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from foldwise.linalg.arrays import Floats, Integers
from foldwise.linalg.compensated import Double

INTERCEPT = "intercept"
type Amounts = dict[int, Fraction | float]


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


@dataclass
class Baseline:
    """The prediction where every number is zero and every category has its reference label, as terms build it up.

    It is reported as the intercept. With no intercept, the labels of the first category carry it instead.
    """

    amounts: Amounts
    intercept: bool
    carriers: list[Contrast] = field(default_factory=list)

    def add(self, place: int, more: Fraction) -> None:
        self.amounts[place] = Fraction(self.amounts.get(place, 0)) + more


def matrix(found: list[Contrast], width: int) -> tuple[Integers, Floats]:
    """The places of the weights that the contrasts use, and a row of amounts for each, with the centre's last."""
    places = sorted({place for contrast in found for place in contrast.amounts} - {width})
    column, rows = {place: j for j, place in enumerate([*places, width])}, np.zeros((len(found), len(places) + 1))
    for row, contrast in enumerate(found):
        for place, amount in contrast.amounts.items():
            rows[row, column[place]] = amount
    return np.array(places, dtype=int), rows

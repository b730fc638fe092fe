"""Arithmetic with about twice the digits of float64, each number being an unevaluated sum of two."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from foldwise.linalg.arrays import Floats


@dataclass(frozen=True)
class Double:
    high: Floats
    low: Floats

    @classmethod
    def of(cls, values: Any) -> Double:
        high = np.asarray(values, dtype=np.float64)
        return cls(high, np.zeros_like(high))

    def __add__(self, other: Double) -> Double:
        total = exact_sum(self.high, other.high)
        return exact_sum(total.high, total.low + (self.low + other.low))

    def __sub__(self, other: Double) -> Double:
        return self + Double(-other.high, -other.low)

    def __mul__(self, other: Double) -> Double:
        product = self.high * other.high
        (a, b), (c, d) = _split(self.high), _split(other.high)
        error = ((a * c - product) + a * d + b * c) + b * d
        return exact_sum(product, error + (self.high * other.low + self.low * other.high))

    def __getitem__(self, index: Any) -> Double:
        return Double(self.high[index], self.low[index])

    def sum(self) -> Double:
        """The sum over the first axis, which must not be empty."""
        if len(self.high) == 1:
            return self[0]
        half = len(self.high) // 2
        total = (self[:half] + self[half : 2 * half]).sum()
        return total + self[-1] if len(self.high) % 2 else total


def exact_sum(a: Floats, b: Floats) -> Double:
    total = a + b
    part = total - a
    return Double(total, (a - (total - part)) + (b - part))


class SplitMatrix:
    """A matrix split into a coarse part and a remainder, for accurate products at the speed of BLAS.

    The coarse parts of both operands are rounded to so few bits that their product is exact. Only the products with
    the far smaller remainders have rounding error, which gains about 20 bits.
    """

    def __init__(self, matrix: Double) -> None:
        self.bits = (53 - max(matrix.high.shape).bit_length()) // 2
        self.unit = _power_of_two(matrix.high)
        self.coarse, self.fine = _on_grid(matrix, self.unit, self.bits)

    def times(self, right: Double) -> Double:
        unit = self.unit[:, None]
        return self._product(self.coarse, self.fine, Double(right.high * unit, right.low * unit))

    def transposed_times(self, right: Double) -> Double:
        product = self._product(self.coarse.T, self.fine.T, right)
        return Double(product.high * self.unit[:, None], product.low * self.unit[:, None])

    def _product(self, coarse: Floats, fine: Floats, right: Double) -> Double:
        unit = _power_of_two(right.high)
        head, tail = _on_grid(right, unit, self.bits)
        return exact_sum(coarse @ head * unit, (coarse @ tail + fine @ (head + tail)) * unit)


class SplitSparse(SplitMatrix):
    """A `SplitMatrix` for a matrix in SciPy's CSR form."""

    def __init__(self, matrix: Any) -> None:
        self.bits = (53 - max(matrix.shape).bit_length()) // 2
        largest = np.zeros((1, matrix.shape[1]))
        np.maximum.at(largest[0], matrix.indices, np.abs(matrix.data))
        self.unit = _power_of_two(largest)
        parts = _on_grid(Double.of(matrix.data), self.unit[matrix.indices], self.bits)
        self.coarse, self.fine = (type(matrix)((part, matrix.indices, matrix.indptr), matrix.shape) for part in parts)


def _split(values: Floats) -> tuple[Floats, Floats]:
    """Split each value into two halves of 26 bits, so that products of halves are exact."""
    spread = values * (2.0**27 + 1)
    high = spread - (spread - values)
    return high, values - high


def _power_of_two(matrix: Floats) -> Floats:
    """For each column, a power of two above all its entries."""
    largest = np.maximum(matrix.max(axis=0), -matrix.min(axis=0))
    _, exponent = np.frexp(largest)
    return np.asarray(np.ldexp(1.0, exponent))


def _on_grid(matrix: Double, unit: Floats, bits: int) -> tuple[Floats, Floats]:
    fine = matrix.high / unit
    shift = 0.75 * 2.0 ** (54 - bits)
    coarse = fine + shift
    coarse -= shift
    fine -= coarse
    fine += matrix.low / unit
    return coarse, fine

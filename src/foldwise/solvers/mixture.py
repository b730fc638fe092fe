"""A kernel that suits itself to the columns: a smooth and a rough Matern kernel, plus a linear one.

    k(a, b) = sum_c amplitude_c matern_c(|scales_c * (a - b)|) + linear * a.b

`mixture_learning` finds its scales and amplitudes.
"""

from dataclasses import dataclass

import numpy as np

from foldwise.linalg.arrays import Floats
from foldwise.solvers.kernels import blocks_in_cache, fill_in_blocks

REACH = 5.0  # inputs are clipped to this many standard deviations, so that no row is far from all others
SOFTENING = 1e-6  # smooths the rough kernel's corner at zero, where distances from dot products have few digits


@dataclass(frozen=True)
class Mixture:
    embedding: Floats  # (columns, extra): makes extra inputs, each of which gives a category's labels numeric values
    scales: Floats  # (kernels, columns + extra); the last kernel is the rough one
    amplitudes: Floats  # (kernels,)
    linear: Floats  # (columns,): each column's scale in the linear kernel

    @property
    def metric(self) -> Floats:
        """(columns,): roughly how far a unit step in each column moves a row, in the kernel's own distance."""
        width = len(self.linear)
        direct = np.linalg.norm(self.scales[:, :width] * np.sqrt(self.amplitudes)[:, None], axis=0)
        embedded = np.abs(self.embedding) @ self.scales[0, width:]
        return np.asarray(np.hypot(direct, embedded))

    def coordinates(self, x: Floats) -> Floats:
        """(rows, columns + extra). Rows that are near each other in these are alike to the kernel."""
        steepness = np.append(np.full(len(self.scales) - 1, 3), 1) * self.amplitudes
        return np.asarray(inputs(x, self.embedding) * np.sqrt(steepness @ np.square(self.scales)))

    def __call__(self, a: Floats, b: Floats) -> Floats:
        right, kernels = self._extended(b), len(self.scales)
        lefts = self._lefts(right if b is a else self._extended(a))
        used = np.flatnonzero(self.linear)
        first, second = a[:, used] * np.square(self.linear[used]), b[:, used]

        def fill(rows: slice, out: Floats) -> None:
            # Among one set of rows the matrix is symmetric, so only its lower half is computed.
            columns = slice(rows.stop if b is a else None)
            block = first[rows] @ second[columns].T
            for place, (amplitude, left) in enumerate(zip(self.amplitudes, lefts, strict=True)):
                values, _ = matern(left[rows] @ right[columns].T, rough=place == kernels - 1, slope=False)
                values *= amplitude
                block += values
            out[:, columns] = block
            if b is a:
                out.base[: rows.start, rows] = block[:, : rows.start].T  # type: ignore[index]

        return fill_in_blocks(fill, len(a), len(b), 100 + 5 * a.shape[1])

    def summed(self, points: Floats, dual: Floats) -> MixtureSum:
        return MixtureSum(self, self._extended(points), dual, np.square(self.linear)[:, None] * (points.T @ dual))

    def _lefts(self, extended: Floats) -> list[Floats]:
        """For each kernel, the matrix whose product with other extended rows gives its squared distances to them."""
        lefts, kernels = [], len(self.scales)
        for place, squares in enumerate(np.square(self.scales)):  # the inputs are centred already
            lefts.append(left := np.zeros_like(extended))
            np.multiply(extended[:, : -kernels - 1], -2 * squares, out=left[:, : -kernels - 1])
            left[:, place - kernels - 1], left[:, -1] = 1, extended[:, place - kernels - 1]
        return lefts

    def _extended(self, x: Floats) -> Floats:
        """The inputs, then each kernel's squared length of them, and then a one."""
        (kernels, width), plain = self.scales.shape, x.shape[1]
        found = np.empty((len(x), width + kernels + 1), order="F" if x.flags.f_contiguous else "C")
        np.clip(x, -REACH, REACH, out=found[:, :plain])
        np.clip(x @ self.embedding, -REACH, REACH, out=found[:, plain:width])
        found[:, width:-1], found[:, -1] = np.square(found[:, :width]) @ np.square(self.scales.T), 1
        return found


@dataclass(frozen=True)
class MixtureSum:
    """The function k(x, points) @ dual. It never forms the kernel matrix, and its linear part is a single product."""

    kernel: Mixture
    extended: Floats  # the points
    dual: Floats  # (points, outputs)
    line: Floats  # (columns, outputs)

    def __call__(self, x: Floats) -> Floats:
        found, lefts = x @ self.line, self.kernel._lefts(self.kernel._extended(x))
        for rows in blocks_in_cache(len(x), len(self.dual)):
            for amplitude, left in zip(self.kernel.amplitudes, lefts, strict=True):
                values, _ = matern(left[rows] @ self.extended.T, rough=left is lefts[-1], slope=False)
                found[rows] += amplitude * (values @ self.dual)
        return found


def inputs(x: Floats, embedding: Floats) -> Floats:
    return np.clip(np.hstack([x, x @ embedding]), -REACH, REACH)


def matern(squares: Floats, rough: bool, slope: bool) -> tuple[Floats, Floats]:
    """The kernel at these squared distances and, if asked, -2 times its derivative. It overwrites `squares`."""
    if rough:
        squares += SOFTENING
    else:
        squares *= 3
    r = np.sqrt(np.clip(squares, 0, 700**2, out=squares), out=squares)
    decay = np.negative(r)
    np.exp(decay, out=decay)
    if rough:
        return decay, np.divide(decay, r, out=r) if slope else r
    r += 1
    r *= decay
    return r, 3 * decay if slope else decay

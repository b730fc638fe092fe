"""A kernel that suits itself to the columns: a smooth and a rough Matern kernel, plus a linear one.

    k(a, b) = sum_c amplitude_c matern_c(|scales_c * (a - b)|) + linear * a.b

`mixture_learning` finds its scales and amplitudes.
"""

from dataclasses import dataclass

import numpy as np

from foldwise.linalg.arrays import Floats
from foldwise.solvers.kernels import fill_in_blocks, for_distances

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
        return np.asarray(np.hypot(direct, np.abs(self.embedding) @ self.scales[0, width:]))

    def coordinates(self, x: Floats) -> Floats:
        """(rows, columns + extra). Rows that are near each other in these are alike to the kernel."""
        steepness = np.append(np.full(len(self.scales) - 1, 3), 1) * self.amplitudes
        return np.asarray(inputs(x, self.embedding) * np.sqrt(steepness @ np.square(self.scales)))

    def __call__(self, a: Floats, b: Floats) -> Floats:
        left = inputs(a, self.embedding)
        right = left if b is a else inputs(b, self.embedding)
        pairs = [for_distances(left * scales, right * scales, 1.0) for scales in self.scales]
        used = np.flatnonzero(self.linear)
        first, second = a[:, used] * self.linear[used], b[:, used] * self.linear[used]

        def fill(rows: slice, out: Floats) -> None:
            # Among one set of rows the matrix is symmetric, so only its lower half is computed.
            columns = slice(rows.stop if b is a else None)
            block = first[rows] @ second[columns].T
            for place, (amplitude, (u, v)) in enumerate(zip(self.amplitudes, pairs, strict=True)):
                values, _ = matern(u[rows] @ v[columns].T, rough=place == len(pairs) - 1, slope=False)
                values *= amplitude
                block += values
            out[:, columns] = block
            if b is a:
                out.base[: rows.start, rows] = block[:, : rows.start].T  # type: ignore[index]

        return fill_in_blocks(fill, len(a), len(b), 100 + 5 * a.shape[1])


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

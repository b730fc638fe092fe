"""Kernel functions."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from foldwise.errors import FoldwiseError, suggestion
from foldwise.linalg.arrays import Floats, Mask, row_squares, runs
from foldwise.linalg.threads import each

KERNELS = ("rbf", "matern", "laplacian", "polynomial", "linear")
BLOCK_ENTRIES = 60_000


@dataclass(frozen=True)
class Kernel:
    """A kernel function of two rows, a and b. With d the Euclidean distance and r = sqrt(2 nu gamma) d:

    linear      a.b                       polynomial  (gamma a.b + coef0)^degree
    rbf         exp(-gamma d^2)           laplacian   exp(-gamma |a - b|_1)
    matern      exp(-r) times 1, 1 + r or 1 + r + r^2 / 3, for nu = 0.5, 1.5 or 2.5
    """

    name: str
    gamma: float = 1.0
    degree: float = 3
    coef0: float = 1.0
    nu: float = 1.5

    def __post_init__(self) -> None:
        if self.name not in KERNELS:
            raise FoldwiseError(f"There is no kernel {self.name!r}. {suggestion(str(self.name), KERNELS)}")
        if not 0 < self.gamma < np.inf:
            raise FoldwiseError(f"A kernel's gamma must be positive and finite, but it is {self.gamma!r}.")
        if self.nu not in (0.5, 1.5, 2.5):
            raise FoldwiseError(f"The Matern kernel's nu is 0.5, 1.5 or 2.5, not {self.nu!r}.")

    def suited_to(self, variances: Floats) -> Kernel:
        """This kernel with the gamma that puts typical rows one unit apart, given the columns' variances."""
        typical = {"laplacian": np.sqrt(4 * variances / np.pi).sum(), "polynomial": variances.sum()}
        return replace(self, gamma=1 / (float(typical.get(self.name, 2 * variances.sum())) or 1.0))

    def __call__(self, a: Floats, b: Floats) -> Floats:
        """The kernel matrix, (rows of a, rows of b)."""
        if self.name == "linear":
            return a @ b.T
        if self.name == "rbf" or (self.name == "matern" and self.nu > 0.5):
            a, b = for_distances(a, b, -self.gamma if self.name == "rbf" else 2 * self.nu * self.gamma)
        return fill_in_blocks(lambda rows, out: self._fill(a[rows], b, out), len(a), len(b), 40 + a.shape[1])

    def diagonal(self, x: Floats) -> Floats:
        squares: Floats = np.square(x).sum(axis=1)
        if self.name == "polynomial":
            return (self.gamma * squares + self.coef0) ** self.degree
        return squares if self.name == "linear" else np.ones(len(x))

    def _fill(self, a: Floats, b: Floats, out: Floats) -> None:
        if self.name == "laplacian" or (self.name == "matern" and self.nu == 0.5):
            # These kernels have a corner at distance zero. Near it, a distance computed from dot products keeps
            # only half its digits, so the distances are computed from differences.
            from scipy.spatial.distance import cdist

            cdist(a, b, "cityblock" if self.name == "laplacian" else "euclidean", out=out)
            out *= -self.gamma if self.name == "laplacian" else -np.sqrt(self.gamma)
            np.exp(out, out=out)
            return
        np.matmul(a, b.T, out=out)
        if self.name == "polynomial":
            out[:] = (self.gamma * out + self.coef0) ** self.degree
        elif self.name == "rbf":
            np.exp(np.clip(out, -700, 0, out=out), out=out)
        else:
            r = np.sqrt(np.clip(out, 0, 700**2, out=out))
            out *= 1 / 3 if self.nu == 2.5 else 0
            out += r + 1
            out *= np.exp(-r, out=r)


def standardisation(x: Floats, weight: Floats, scaled: Mask) -> tuple[Floats, Floats]:
    """Each column's centre and unit. A constant column gets a unit of zero."""
    share = weight / weight.sum()
    origin = x[share.argmax()]  # subtracting an actual row makes a constant column exactly zero
    rest = x - origin
    rest -= (offset := share @ rest)
    variance = np.einsum("i,ij,ij->j", share, rest, rest)
    return origin + offset, np.where(variance > 0, np.where(scaled, variance, 1), np.inf) ** -0.5


def blocks_in_cache(rows: int, columns: int) -> list[slice]:
    """Runs of a matrix's rows that are small enough to stay in cache."""
    return runs(rows, max(BLOCK_ENTRIES // max(columns, 1), 64))


def fill_in_blocks(fill: Callable[[slice, Floats], None], rows: int, columns: int, work: float) -> Floats:
    """Build a matrix that `fill` writes one block of rows at a time, so that each block stays in cache.

    `work` is the number of operations for each entry.
    """
    out, blocks = np.empty((rows, columns)), blocks_in_cache(rows, columns)
    for _ in each(lambda block: fill(block, out[block]), blocks, out.size * work):
        pass
    return out


def squared_distances(a: Floats, b: Floats) -> Floats:
    left, right = for_distances(a, b, 1.0)
    return left @ right.T


def for_distances(a: Floats, b: Floats, factor: float) -> tuple[Floats, Floats]:
    """Two matrices such that left @ right.T holds factor * |a - b|^2 for each pair of rows.

    The rows are centred first, so that a large common offset costs no digits.
    """
    few = np.sort(b[:: len(b) // 8 + 1], axis=0)
    centre = few[len(few) // 2].astype(np.float64)
    a, b = a - centre, b - centre
    left = np.column_stack([a, row_squares(a), np.ones(len(a))])
    return left, factor * np.column_stack([-2 * b, np.ones(len(b)), row_squares(b)])

"""Nystrom features, which turn a large kernel problem back into ridge on a few columns.

For landmarks L, the features k(x, L) K_LL^(-1/2) have the kernel as their product wherever the landmarks
span it. A pass costs 3 * rows * landmarks^2.
"""

from dataclasses import dataclass

import numpy as np

from foldwise.linalg.arrays import Floats
from foldwise.linalg.moments import Moments
from foldwise.linalg.spectrum import positive_solve
from foldwise.solvers.expansion import Expansion
from foldwise.solvers.kernels import Kernel, squared_distances
from foldwise.solvers.linear import Linear
from foldwise.tables.blocks import Mapped, Rows

DEFAULT_LANDMARKS = 1000


@dataclass(frozen=True)
class Nystrom:
    kernel: Kernel
    centre: Floats
    unit: Floats
    points: Floats
    whitening: Floats  # (landmarks, features)

    @classmethod
    def of(cls, kernel: Kernel, centre: Floats, unit: Floats, points: Floats) -> "Nystrom":
        values, vectors = np.linalg.eigh(kernel(points, points))
        kept = values > 1e-10 * values[-1]
        # A rotation changes no fit. It evens out the features' sizes, which would call for a far slower decomposition.
        places = np.arange(kept.sum()) + 0.5
        rotation = np.sqrt(2 / len(places)) * np.cos(np.pi / len(places) * np.outer(places, places))
        return cls(kernel, centre, unit, points, vectors[:, kept] / np.sqrt(values[kept]) @ rotation)

    def __call__(self, x: Floats) -> Floats:
        return self.kernel((x - self.centre) * self.unit, self.points) @ self.whitening

    def rows(self, rows: Rows) -> Mapped:
        return Mapped(rows, self, self.whitening.shape[1])

    def expansion(self, model: Linear) -> Expansion:
        dual = self.whitening @ model.weights
        return Expansion(self.kernel, self.centre, self.unit, self.points, dual, model.intercept)


def fit_on_landmarks(moments: Moments, penalty: Floats) -> Linear:
    """Ridge on the features at one penalty, from the products of k(x, L) as they are, and alpha * K_LL.

    Not whitening the rows cuts the pass to a third.
    """
    matrix = moments.x + penalty
    matrix.flat[:: len(matrix) + 1] += 1e-13 * matrix.trace()
    return Linear(moments.mean[: moments.width], positive_solve(matrix, moments.y), moments.mean[moments.width :])


def landmarks(x: Floats, weight: Floats, count: int, seed: int) -> Floats:
    """The centres of a few rounds of k-means on a sample, which cover the rows far better than a draw."""
    random = np.random.default_rng(seed)
    sample = random.choice(len(x), min(len(x), 8 * count), replace=False)
    x, weight = np.asarray(x[sample], dtype=np.float64), weight[sample]
    centres = x[np.sort(np.unique(x @ random.normal(size=x.shape[1]), return_index=True)[1])[:count]]
    for _ in range(4):
        pieces = np.array_split(x, len(x) // 500 + 1)
        nearest = np.concatenate([squared_distances(piece, centres).argmin(axis=1) for piece in pieces])
        totals, mass = np.zeros_like(centres), np.bincount(nearest, weight, len(centres))[:, None]
        np.add.at(totals, nearest, x * weight[:, None])
        np.divide(totals, mass, out=centres, where=mass > 0)
    return centres

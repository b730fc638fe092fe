"""A fitted sum of kernels."""

from dataclasses import dataclass

import numpy as np

from foldwise.linalg.arrays import Floats, runs
from foldwise.linalg.threads import each
from foldwise.solvers.kernels import Kernel
from foldwise.solvers.mixture import Mixture


@dataclass(frozen=True)
class Expansion:
    """level + sum_i dual_i k(z, point_i), with z = (x - centre) * unit."""

    kernel: Kernel | Mixture
    centre: Floats
    unit: Floats
    points: Floats  # (points, columns), already centred and scaled
    dual: Floats  # (points, outputs)
    level: Floats

    def predict(self, x: Floats) -> Floats:
        """In blocks, so that memory does not grow with rows times points."""
        pieces = runs(len(x), max(500_000 // len(self.points), 500)) or [slice(0)]

        def at(rows: slice) -> Floats:
            return self.kernel((x[rows] - self.centre) * self.unit, self.points) @ self.dual + self.level

        return np.concatenate(list(each(at, pieces, 50 * len(x) * len(self.points))))

"""A fitted sum of kernels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foldwise.linalg.arrays import Floats, runs
from foldwise.linalg.threads import each
from foldwise.solvers.kernels import Kernel
from foldwise.solvers.mixture import Mixture, MixtureSum


@dataclass(frozen=True)
class ScaledKernel:
    """A kernel of the scaled rows z = (x - centre) * unit."""

    kernel: Kernel | Mixture
    centre: Floats  # (columns,)
    unit: Floats

    def scaled(self, x: Floats) -> Floats:
        return (x - self.centre) * self.unit

    def __call__(self, x: Floats, points: Floats) -> Floats:
        """(rows, points). The points are scaled already."""
        return self.kernel(self.scaled(x), points)

    def diagonal(self, x: Floats) -> Floats:
        """Each row's kernel with itself."""
        assert isinstance(self.kernel, Kernel)
        return self.kernel.diagonal(self.scaled(x))


@dataclass(frozen=True)
class Expansion:
    """level + sum_i dual_i k(x, point_i)."""

    kernel: ScaledKernel
    points: Floats  # (points, columns), scaled
    dual: Floats  # (points, outputs)
    level: Floats  # (outputs,)

    def predict(self, x: Floats) -> Floats:
        """(rows, outputs), found in blocks so that memory does not grow with rows times points."""
        blocks = runs(len(x), max(500_000 // len(self.points), 500)) or [slice(0)]

        def at(rows: slice) -> Floats:
            if self._summed:
                return self._summed(self.kernel.scaled(x[rows])) + self.level
            return np.asarray(self.kernel(x[rows], self.points) @ self.dual + self.level)

        return np.concatenate(list(each(at, blocks, 50 * len(x) * len(self.points))))

    @cached_property
    def _summed(self) -> MixtureSum | None:
        kernel = self.kernel.kernel
        return kernel.summed(self.points, self.dual) if isinstance(kernel, Mixture) else None

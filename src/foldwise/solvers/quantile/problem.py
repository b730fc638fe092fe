"""The linear programme that the solvers share."""

from dataclasses import dataclass

import numpy as np

from foldwise.linalg.arrays import EPSILON, Floats, Mask
from foldwise.solvers.quantile.sparse_columns import SparseColumns

# A residual this small, relative to the fitted values, cannot be told from zero.
ROUNDING = 32 * EPSILON


@dataclass(frozen=True)
class Problem:
    """Minimise sum weight * rho(y - z @ beta) over beta. The columns of z are roughly orthonormal."""

    z: Floats | SparseColumns  # (rows, rank)
    y: Floats  # (rows,)
    weight: Floats  # (rows,)
    quantile: float
    tilt: Floats  # (rank,) among equally good solutions, take the one with least tilt @ beta

    def products(self, weight: Floats) -> Floats:
        """z' diag(weight) z."""
        if isinstance(self.z, SparseColumns):
            return self.z.products(weight)
        scaled = self.z * np.sqrt(weight)[:, None]
        return np.asarray(scaled.T @ scaled)


def pinball_slope(above: Mask, quantile: float) -> Floats:
    """The slope of rho for rows that lie above the plane (true) or below it (false)."""
    return np.array([quantile - 1.0, quantile]).take(above)


def pinball_loss(residual: Floats, weight: Floats, quantile: float) -> float:
    return float(weight @ np.maximum(quantile * residual, (quantile - 1) * residual))


def order_statistic(values: Floats, share: float) -> float:
    """The value with that share of the others below it: a quantile without interpolation, and quick."""
    place = min(int(share * len(values)), len(values) - 1)
    return float(np.partition(values, place)[place])


def typical_size(values: Floats) -> float:
    """The median magnitude of the values that are not zero, or 1 if there are none."""
    sizes = np.abs(values[values != 0])
    return order_statistic(sizes, 0.499) if len(sizes) else 1.0

"""Coordinates in which the design has full rank and orthonormal columns, whatever its units and offsets."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, qr

from foldwise.linalg.arrays import EPSILON, Floats
from foldwise.linalg.moments import Imprecise, Moments, Products, with_enough_digits
from foldwise.solvers.quantile.passes import uniform
from foldwise.tables.blocks import Rows
from foldwise.tables.summaries import summarise

# A column is dependent when the others explain all but this share of its spread.
DEPENDENT = 1e-12
# Cross-products square the condition number, so they are trusted only if it is below this limit.
WELL_CONDITIONED = 1e4


@dataclass(frozen=True)
class Coordinates:
    """z = [1, (x - centre) @ axes], without the 1 if there is no intercept, so that z'Wz / sum(W) = I.

    The axes span the row space of the standardised columns: every beta maps to weights of least norm.
    """

    centre: Floats  # (d,)
    spread: Floats  # (d,) root mean square about the centre
    axes: Floats  # (d, rank - intercept)
    root: Floats  # (rank - intercept, d) takes weights back to beta: root @ axes = I
    intercept: bool
    weight: float  # of all the rows

    @property
    def rank(self) -> int:
        return int(self.axes.shape[1]) + self.intercept

    @property
    def tilt(self) -> Floats:
        """A pseudo-random direction, fixed in standardised columns, that breaks ties between equally good fits."""
        generic = uniform(np.arange(len(self.centre)), stream=0) - 0.5
        return np.concatenate([np.ones(int(self.intercept)), (generic * self.spread) @ self.axes])

    def whiten(self, x: Floats) -> Floats:
        """z, shaped (rows, rank), in Fortran order, where scaling the rows is fastest."""
        z = np.ones((self.rank, len(x)))
        np.matmul(self.axes.T, (x - self.centre).T, out=z[int(self.intercept) :])
        return z.T

    def level(self, beta: Floats) -> float:
        return float(beta[0]) if self.intercept else 0.0

    def weights(self, beta: Floats) -> Floats:
        return np.asarray(self.axes @ beta[int(self.intercept) :])

    def fitted(self, x: Floats, beta: Floats) -> Floats:
        """z @ beta, without forming z. `beta` may have several columns."""
        x, origin = self._nearby(x)
        weights = self.weights(beta)
        return np.asarray(x @ weights + (beta[: int(self.intercept)].sum(axis=0) - origin @ weights))

    def weighted_sum(self, x: Floats, weight: Floats) -> Floats:
        """weight @ z for weights shaped (sums, rows), without forming z."""
        x, origin = self._nearby(x)
        mass = weight.sum(axis=1, keepdims=True)
        return np.hstack([mass[:, : int(self.intercept)], (weight @ x - mass * origin) @ self.axes])

    def _nearby(self, x: Floats) -> tuple[Floats, Floats]:
        # Centring costs more than the product that follows, and saves digits only at a large offset.
        if np.all((np.abs(self.centre) <= 8 * self.spread) | (self.spread == 0)):
            return np.asarray(x, np.float64), self.centre
        return x - self.centre, np.zeros_like(self.centre)


def find_coordinates(rows: Rows, intercept: bool) -> Coordinates:
    """Find the coordinates in one pass of O(n d^2). Nearly dependent columns need a second, with QR factors."""
    return with_enough_digits(lambda kind: coordinates_from(summarise(rows, kind), intercept), rows.count, rows.width)


def coordinates_from(moments: Moments, intercept: bool) -> Coordinates:
    most = moments.count - intercept
    moments = moments if intercept else moments.about_zero()
    spread = np.sqrt(np.maximum(moments.spread(), 0) / moments.weight)
    centre = moments.mean[: moments.width]
    noise = DEPENDENT * spread + 2 * EPSILON * np.abs(centre)
    spread[spread <= noise] = 0
    live = np.flatnonzero(spread)
    scale, second = spread[live], moments.select(live).x
    factors: tuple[Floats, Floats]
    if len(live) == 0:
        factors = np.zeros((0, 0)), np.zeros((0, 0))
    elif isinstance(moments, Products):
        factors = _cholesky(second / moments.weight / np.outer(scale, scale))
    else:
        factors = _row_space(second / np.sqrt(moments.weight) / scale, noise[live] / scale, most)
    root, axes = np.zeros((len(factors[0]), len(spread))), np.zeros((len(spread), len(factors[0])))
    root[:, live], axes[live] = factors[0] * scale, factors[1] / scale[:, None]
    return Coordinates(centre, spread, axes, root, intercept, moments.weight)


def _cholesky(correlation: Floats) -> tuple[Floats, Floats]:
    """The Cholesky factor and its inverse."""
    root, failed = lapack.dpotrf(correlation)
    if failed or np.abs(inverse := lapack.dtrtri(root)[0]).max() > WELL_CONDITIONED:
        raise Imprecise
    return root, inverse


def _row_space(factor: Floats, noise: Floats, most: int) -> tuple[Floats, Floats]:
    """The rows of a pivoted QR factor that exceed the columns' rounding error, and their pseudo-inverse."""
    triangle, order = qr(factor / noise, mode="r", pivoting=True, check_finite=False)
    rank = min(int(np.count_nonzero(np.abs(np.diag(triangle)) > 1)), most)
    root = triangle[:rank, np.argsort(order)] * noise
    if rank == 0:
        return root, root.T
    span, square = qr(root.T, mode="economic", check_finite=False)
    return root, span @ lapack.dtrtri(square)[0].T

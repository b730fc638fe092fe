"""Coordinates in which the design has full rank and orthonormal columns, whatever its units and offsets."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, qr

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import EPSILON, Floats
from foldwise.models.quantile.passes import uniform, weights_of
from foldwise.tables.blocks import Block, Rows

# A column is dependent when the others explain all but this share of its spread.
DEPENDENT = 1e-12
# Cross-products square the condition number, so they are trusted only up to this one.
WELL_CONDITIONED = 1e4


@dataclass(frozen=True)
class Coordinates:
    """z = [1, (x - centre) @ axes], without the 1 if there is no intercept, so that z'Wz / sum(W) = I.

    The axes span the row space of the standardised columns: every beta maps to weights of least norm.
    """

    centre: Floats  # (d,)
    spread: Floats  # (d,) root mean square about the centre
    axes: Floats  # (d, rank - intercept)
    intercept: bool
    weight: float  # of all the rows

    @property
    def rank(self) -> int:
        return int(self.axes.shape[1]) + self.intercept

    @property
    def tilt(self) -> Floats:
        """A direction that ranks equally good fits: generic, and fixed in standardised columns."""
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
        return self.axes @ beta[int(self.intercept) :]

    def fitted(self, x: Floats, beta: Floats) -> Floats:
        """z @ beta, without forming z."""
        x, origin = self._nearby(x)
        weights = self.weights(beta)
        return x @ weights + (self.level(beta) - origin @ weights)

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


@dataclass(frozen=True)
class _Scatter:
    weight: float
    mean: Floats  # (d,)
    products: Floats  # (d, d) about the mean, or only the diagonal (d,) when there are more columns than rows


def find_coordinates(rows: Rows, intercept: bool) -> Coordinates:
    """One pass of O(n d^2), and a second with QR factors if the columns are dependent or nearly so."""
    wide = rows.width >= rows.count
    with np.errstate(over="ignore", invalid="ignore"):
        scatter = rows.reduce(lambda block: _scatter(block, intercept, wide), _merge)
    if not np.isfinite(scatter.products).all():
        raise FoldwiseError("A column holds a value that is missing, infinite or beyond 1e150. Correct it.")
    centre, products = scatter.mean, scatter.products / scatter.weight
    spread = np.sqrt(np.maximum(products if wide else np.diag(products), 0))
    noise = DEPENDENT * spread + 2 * EPSILON * np.abs(centre)
    spread[spread <= noise] = 0
    live = np.flatnonzero(spread)
    axes = np.zeros((0, 0)) if len(live) == 0 else None
    if axes is None and not wide:
        axes = _cholesky_axes(products[np.ix_(live, live)] / np.outer(spread[live], spread[live]))
    if axes is None:
        factor = rows.reduce(
            lambda block: _triangle((block.x - centre)[:, live] * np.sqrt(weights_of(block))[:, None]),
            lambda left, right: _triangle(np.vstack([left, right])),
        )
        factor = factor / np.sqrt(scatter.weight) / spread[live]
        axes = _row_space_axes(factor, noise[live] / spread[live], rows.count - intercept)
    all_axes = np.zeros((rows.width, axes.shape[1]))
    all_axes[live] = axes / spread[live, None]
    return Coordinates(centre, spread, all_axes, intercept, scatter.weight)


def _scatter(block: Block, centred: bool, diagonal: bool) -> _Scatter:
    weight = weights_of(block)
    mass = float(weight.sum())
    share = weight / mass if centred and mass else np.zeros_like(weight)
    mean = share @ block.x
    x = block.x - mean
    drift = share @ x  # the rounding error of the mean, which would give a constant column some spread
    if block.weight is not None:
        x *= np.sqrt(weight)[:, None]
    if diagonal:
        return _Scatter(mass, mean + drift, np.einsum("ij,ij->j", x, x) - mass * drift**2)
    return _Scatter(mass, mean + drift, x.T @ x - mass * np.outer(drift, drift))


def _merge(left: _Scatter, right: _Scatter) -> _Scatter:
    if not left.weight or not right.weight:
        return left if left.weight else right
    share, step = right.weight / (left.weight + right.weight), right.mean - left.mean
    between = left.weight * share * (step**2 if left.products.ndim == 1 else np.outer(step, step))
    products = left.products + right.products + between
    return _Scatter(left.weight + right.weight, left.mean + share * step, products)


def _triangle(x: Floats) -> Floats:
    return np.asarray(np.linalg.qr(x, mode="r")) if len(x) > x.shape[1] else x


def _cholesky_axes(correlation: Floats) -> Floats | None:
    factor, failed = lapack.dpotrf(correlation)
    if failed:
        return None
    axes: Floats = lapack.dtrtri(factor)[0]
    return axes if np.abs(axes).max() < WELL_CONDITIONED else None


def _row_space_axes(factor: Floats, noise: Floats, most: int) -> Floats:
    """The pseudo-inverse of the rows of a pivoted triangle that stand above each column's rounding noise."""
    triangle, order = qr(factor / noise, mode="r", pivoting=True, check_finite=False)
    rank = min(int(np.count_nonzero(np.abs(np.diag(triangle)) > 1)), most)
    if rank == 0:
        return np.zeros((len(noise), 0))
    span, square = qr((triangle[:rank, np.argsort(order)] * noise).T, mode="economic", check_finite=False)
    return np.asarray(span @ lapack.dtrtri(square)[0].T)

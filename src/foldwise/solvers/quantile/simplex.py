"""The simplex method with long steps (Barrodale and Roberts), which ends on an optimal vertex and proves it.

A vertex is the plane through `rank` rows, which are its basis. An edge moves the plane up or down off one of them.
The loss along an edge is convex and piecewise linear, so its minimum is a weighted quantile of the points where
other rows cross the plane. A vertex with no falling edge is optimal. A pivot costs one product with z.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import Floats, Integers, Mask
from foldwise.linalg.devices import column_products
from foldwise.solvers.quantile.interior import approach
from foldwise.solvers.quantile.passes import uniform
from foldwise.solvers.quantile.problem import ROUNDING, Problem, pinball_slope, typical_size
from foldwise.solvers.quantile.sparse_columns import SparseColumns

# Tied rows would make the pivots cycle, so the targets are jittered by this share of the size of beta. The vertex
# that is found is then checked on the true targets, and the next jitter is tried if it is not optimal for them.
JITTERS = (1e-12, 1e-13, 1e-14, 1e-15, 1e-16)
# An edge whose slope is below this share of the largest possible is flat.
FLAT = 1e-12
# In orthonormal columns, a row that adds this much to the others' span is clearly independent of them.
INDEPENDENT = 1e-3


@dataclass(frozen=True)
class Vertex:
    beta: Floats  # (rank,)
    basis: Integers  # (rank,) the rows that the plane passes through
    inverse: Floats  # (rank, rank) of z[basis]: column j is the edge that moves the plane off row basis[j]


def solve(problem: Problem, start: Floats | None = None) -> Vertex:
    """The optimal vertex, or the one of least tilt if there are several."""
    z, y, weight = problem.z, problem.y, problem.weight
    count, rank = z.shape
    if rank == 0:
        return Vertex(np.zeros(0), np.arange(0), np.zeros((0, 0)))
    if rank == count:
        return _vertex(problem, np.arange(count))
    estimate = approach(problem, start)
    vertex = _vertex(problem, nearest_basis(z, y - z @ estimate.beta))
    # Tied rows fall on each side in the proportion that the dual estimate asks for.
    jitter = estimate.above - uniform(np.arange(count), stream=1)
    size = float(np.linalg.norm(estimate.beta)) or typical_size(y)
    for share in JITTERS:
        residual = y - z @ vertex.beta + share * size * jitter
        residual[vertex.basis] = 0
        vertex, above = _descend(problem, vertex, residual)
        # The duality gap is the weighted distance of the rows that are not on the side assumed.
        residual = y - z @ vertex.beta
        gap = weight @ np.maximum(np.where(above, -residual, residual), 0)
        size = float(np.linalg.norm(vertex.beta)) or size
        if gap <= ROUNDING * size * weight.sum():
            return vertex
    raise _unproved()


def nearest_basis(z: Floats | SparseColumns, residual: Floats) -> Integers:
    """Independent rows close to the plane, chosen by the pivoting of an LU factorisation.

    It tries the nearest few first, along with the nearest row of each label.
    """
    count, rank = z.shape
    distance, tried = np.clip(np.abs(residual) / typical_size(residual), 1e-7, 1e2), 2 * rank + 50
    of_labels = z.leading_rows(1 / distance) if isinstance(z, SparseColumns) else np.zeros(0, int)
    while True:
        rows = np.union1d(np.argpartition(distance, min(tried, count) - 1)[:tried], of_labels)
        factor, swaps, _ = lapack.dgetrf(z[rows] / distance[rows, None], overwrite_a=True)
        for place, other in enumerate(swaps):
            rows[place], rows[other] = rows[other], rows[place]
        if tried >= count or (np.abs(factor.diagonal()) * distance[rows[:rank]]).min() > INDEPENDENT:
            return rows[:rank]
        tried *= 8


def _vertex(problem: Problem, basis: Integers) -> Vertex:
    z, y = problem.z[basis], problem.y[basis]
    factor, swaps, singular = lapack.dgetrf(z)
    if singular:
        raise _unproved()
    beta, inverse = lapack.dgetrs(factor, swaps, y)[0], lapack.dgetri(factor, swaps)[0]
    return Vertex(beta + inverse @ (y - z @ beta), basis, inverse)


def _descend(problem: Problem, vertex: Vertex, residual: Floats) -> tuple[Vertex, Mask]:
    """Pivot until a freshly factorised vertex has no falling edge. Also gives the side of each row."""
    above = residual > 0
    for attempt in range(200):
        # Slopes at the very limit of flatness can make tie-breaking by the tilt cycle, so later attempts omit it.
        basis = _pivot(problem, vertex, residual, above, tilted=attempt < 100)
        if basis is None:
            return vertex, above
        vertex = _vertex(problem, basis)
    raise _unproved()


def _pivot(problem: Problem, vertex: Vertex, residual: Floats, above: Mask, tilted: bool) -> Integers | None:
    """Make a run of pivots, updating `residual` and `above`. Return the new basis, or None if none was needed."""
    z, weight, quantile = problem.z, problem.weight, problem.quantile
    basis, inverse = vertex.basis.copy(), vertex.inverse.copy(order="F")
    force = weight * pinball_slope(above, quantile)
    force[basis] = 0
    gradient = force @ z
    flat = FLAT * quantile * (1 - quantile) * weight.sum()
    for pivots in range(50 + len(basis)):
        length = np.sqrt(column_products(inverse, inverse))
        # The tilt nudges each slope by the margin of flatness, which decides only the flat edges.
        nudge = flat * length * np.sign(problem.tilt @ inverse)
        pull, held = gradient @ inverse - tilted * nudge, weight[basis]
        slopes = np.minimum((1 - quantile) * held - pull, quantile * held + pull)
        if not tilted:
            slopes += flat * length
        edge = int(np.argmin(slopes / length))
        if slopes[edge] >= 0:
            return basis if pivots else None
        upwards = bool(pull[edge] > (0.5 - quantile) * held[edge])
        rate = z @ (inverse[:, edge] if upwards else -inverse[:, edge])
        rate[basis] = 0
        crossed = _crossings(residual, rate, above, weight, -slopes[edge], 1e-11 * length[edge])
        entering, leaving = crossed[-1], basis[edge]
        distance = max(residual[entering] / rate[entering], 0.0)
        residual -= distance * rate
        residual[entering], residual[leaving] = 0, -distance if upwards else distance
        above[crossed] ^= True
        above[leaving], basis[edge] = not upwards, entering
        changed = np.append(crossed, leaving)
        new_force = weight[changed] * pinball_slope(above[changed], quantile) * (changed != entering)
        gradient += (new_force - force[changed]) @ (members := z[changed])
        force[changed] = new_force
        row = members[-2] @ inverse
        column = inverse[:, edge] / row[edge]
        row[edge] -= 1
        inverse = blas.dger(-1.0, column, row, a=inverse, overwrite_a=True)
    return basis


def _crossings(residual: Floats, rate: Floats, above: Mask, weight: Floats, fall: float, noise: float) -> Integers:
    """The rows that the moving plane meets, in order, up to the one at which the loss stops falling."""
    ahead = np.flatnonzero(((rate > 0) == above) & (np.abs(rate) > noise))
    if len(ahead) == 0:
        raise _unproved()
    when = residual[ahead] / rate[ahead]
    for most in (24, len(ahead)):  # The first few usually settle it, which saves a full sort.
        first = np.argpartition(when, most)[:most] if most < len(ahead) else np.arange(len(ahead))
        met = ahead[first[np.argsort(when[first])]]
        stop = int(np.searchsorted(np.cumsum(weight[met] * np.abs(rate[met])), fall))
        if stop < len(met):
            break
    return met[: stop + 1]


def _unproved() -> FoldwiseError:
    return FoldwiseError(
        "Rounding error kept the quantile fit from being proved optimal. "
        "Drop nearly dependent columns, or correct values and weights of extreme size."
    )

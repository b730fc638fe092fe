"""Reduce a tall problem to a small one with the same solution (after Portnoy and Koenker, 1997).

A fit to a sample, improved by Newton steps over all the rows, gives a plane near the optimum. The rows in a
band around it are kept, and the others are pooled into one row above and one below. As rho(sum) <= sum(rho),
with equality when the signs agree, the small problem's solution is optimal for all the rows if it splits no
pool. A pass checks that; if some are split, their parts become pools and the small problem is solved again.
Passes cost O(n d); sample and band hold O(sqrt(n rank)) rows.
"""

from dataclasses import dataclass, replace

import numpy as np

from foldwise.linalg.arrays import Floats, Integers, Mask, row_squares, search_sorted
from foldwise.solvers.quantile.coordinates import Coordinates
from foldwise.solvers.quantile.passes import select, total, uniform
from foldwise.solvers.quantile.problem import (
    ROUNDING,
    Problem,
    order_statistic,
    pinball_slope,
    typical_size,
)
from foldwise.solvers.quantile.simplex import nearest_basis, solve
from foldwise.tables.blocks import Block, Rows, concatenate

MOST_NEWTON_STEPS = 8
MOST_CUTS = 30


@dataclass(frozen=True)
class Task:
    """The whole problem. Coefficients `beta` are in whitened coordinates, for the target less `shift`."""

    rows: Rows
    coordinates: Coordinates
    quantile: float
    shift: float = 0.0

    def target(self, block: Block) -> Floats:
        return np.subtract(block.y[:, 0], self.shift, dtype=np.float64)

    def problem(self, block: Block) -> Problem:
        z = self.coordinates.whiten(block.x)
        return Problem(z, self.target(block), block.weights, self.quantile, self.coordinates.tilt)


@dataclass(frozen=True)
class Plane:
    """A trial fit, and the measure of a row's distance from it."""

    task: Task
    beta: Floats
    jitter: float  # spreads out tied rows, so that a narrow band can hold only some of them
    uneven: bool  # whether leverages differ enough to be worth computing

    def residual(self, block: Block) -> Floats:
        residual = self.task.target(block) - self.task.coordinates.fitted(block.x, self.beta)
        return residual + self.jitter * (uniform(block.number, stream=2) - 0.5) if self.jitter else residual

    def distance(self, block: Block, residual: Floats) -> Floats:
        """|residual| over the root of leverage, since the plane is least certain at outlying rows."""
        if not self.uneven:
            return np.abs(residual)
        return np.asarray(np.abs(residual) / np.sqrt(_leverage(self.task.coordinates, block) + 1e-12))


@dataclass(frozen=True)
class Pools:
    """The band of rows near the plane, and the sums of the other rows in pools.

    A cut is an earlier solution of the small problem. It splits each pool by which rows have crossed to its other side.
    """

    band: Block
    keys: Integers  # (pools,) rising; one bit gives the side of the plane, and one for each cut says if it is crossed
    sums: Floats  # (pools, 3 + rank) the weighted sums of 1, |residual from the last cut|, y and z

    @property
    def gap(self) -> float:
        """The loss that pooling hid from the last cut.

        For each pool that the cut splits, this counts the smaller of the two parts' sums of absolute residuals.
        """
        split = self.keys[1:] // 2 == self.keys[:-1] // 2
        return float(np.minimum(self.sums[1:, 1], self.sums[:-1, 1])[split].sum())

    def problem(self, task: Task) -> Problem:
        band, means = task.problem(self.band), self.sums / self.sums[:, :1]
        assert isinstance(band.z, np.ndarray)
        z, y = np.asfortranarray(np.vstack([band.z, means[:, 3:]])), np.append(band.y, means[:, 2])
        return replace(band, z=z, y=y, weight=np.append(band.weight, self.sums[:, 0]))


def band_rows(count: int, rank: int) -> int:
    """The size of sample and band that balances their cost against that of further passes."""
    return int(max(1.5 * np.sqrt(count * rank), 20 * rank, 1000))


def solve_tall(task: Task, size: int, sample: Block, start: Floats | None) -> Floats | None:
    """The optimum, or None if a band of about `size` rows is too small to find it. `sample` is a uniform sample."""
    uneven = not _represents(task, sample)
    pilot = _leverage_sample(task, size) if uneven else sample
    problem = task.problem(pilot)
    if uneven and _spectrum(problem)[0] < 1e-3:
        return None
    plane = Plane(task, solve(problem).beta if start is None else start, 0.0, uneven)
    magnitude = float(np.linalg.norm(plane.beta)) or typical_size(problem.y)
    if np.count_nonzero(np.abs(plane.residual(pilot)) < 1e-13 * magnitude) > len(plane.beta) + size // 100:
        plane = replace(plane, jitter=1e-9 * magnitude)
        step = solve(replace(problem, y=plane.residual(pilot)), np.zeros_like(plane.beta)).beta
        plane = replace(plane, beta=plane.beta + step)
    share = size / task.rows.count
    plane = _newton(plane, sample, share)
    kept = pilot.number[nearest_basis(problem.z, plane.residual(pilot))]  # so that the band has full rank
    pools = _pool(plane, [], kept, _cutoff(plane, sample, share))
    cuts = [solve(pools.problem(task), plane.beta).beta]
    crossed = total(task.rows, lambda block: _count_crossed(plane, cuts[0], block, pools.band.number))
    if crossed == 0:
        return cuts[0]
    # Tied rows cross in a few large groups, which further cuts find quickly. If many untied rows cross, the plane
    # is too poor, and the caller tries again with a wider band.
    if crossed > 2 * size and not plane.jitter:
        return None
    while len(cuts) < MOST_CUTS and len(pools.keys) < 2 * size:
        pools = _pool(plane, cuts, pools.band.number, cutoff=None)
        if pools.gap <= ROUNDING * np.linalg.norm(cuts[-1]) * task.coordinates.weight:
            return cuts[-1]
        cuts.append(solve(pools.problem(task), cuts[-1]).beta)
    return None


def _leverage(coordinates: Coordinates, block: Block) -> Floats:
    """Each row's leverage if it had the mean weight, relative to the mean leverage."""
    z = coordinates.whiten(block.x)
    return row_squares(z) / coordinates.rank


def _spectrum(problem: Problem) -> Floats:
    return np.asarray(np.linalg.eigvalsh(problem.products(problem.weight / problem.weight.sum())))


def _represents(task: Task, sample: Block) -> bool:
    """Whether a uniform sample covers every direction, and has no row with far more influence than the others."""
    problem = task.problem(sample)
    assert isinstance(problem.z, np.ndarray)
    influence = row_squares(problem.z) * problem.weight
    return bool(len(influence) and _spectrum(problem)[0] > 0.5 and influence.max() < 20 * influence.mean())


def _leverage_sample(task: Task, size: int) -> Block:
    """Rows drawn in proportion to leverage and weighted to match, so that rare categories are all there."""

    def chance(block: Block) -> Floats:
        share = block.weights / task.coordinates.weight
        return np.asarray(np.minimum(size * share * (_leverage(task.coordinates, block) + 0.25), 1))

    sample = select(task.rows, lambda block: uniform(block.number, stream=3) < chance(block))
    return replace(sample, weight=sample.weights / chance(sample))


def _cutoff(plane: Plane, sample: Block, share: float) -> float:
    """The distance within which that share of the rows lies, not counting those on the plane."""
    distance = plane.distance(sample, plane.residual(sample))
    return order_statistic(distance, share + np.mean(distance < 1e-6 * order_statistic(distance, 0.1)))


def _newton(plane: Plane, sample: Block, share: float) -> Plane:
    """Step by H^-1 sum w rho'(r) z, where H = sum w z z' [|r| < h] / 2h, until the steps are small."""
    task, coordinates = plane.task, plane.task.coordinates
    window_share = min(3 * share, task.quantile, 1 - task.quantile)
    step, fall = np.zeros_like(plane.beta), 0.0
    for _ in range(MOST_NEWTON_STEPS):
        window = _cutoff(replace(plane, uneven=False), sample, window_share)
        if window == 0:
            break
        sums = total(task.rows, lambda block: _derivatives(plane, block, window))  # noqa: B023
        gradient, hessian = sums[0], sums[1:]
        if (rise := -gradient @ step) > 0.5 * fall:
            # The last step went well past the minimum along its line, so go back to the secant's root.
            back = rise / (rise + fall) * step
            plane, step = replace(plane, beta=plane.beta - back), step - back
            continue
        # Adding a little of the mean curvature bounds the step in a direction that has no rows in the window.
        hessian += 0.1 * window_share * coordinates.weight * np.eye(len(step))
        step = 2 * window * np.linalg.solve(hessian, gradient)
        fall = float(gradient @ step)
        plane = replace(plane, beta=plane.beta + step)
        moves = plane.distance(sample, coordinates.fitted(sample.x, step))
        if order_statistic(moves, 0.7) < 0.8 * _cutoff(plane, sample, share):
            break
    return plane


def _derivatives(plane: Plane, block: Block, window: float) -> Floats:
    coordinates, residual, weight = plane.task.coordinates, plane.residual(block), block.weights
    force = weight * pinball_slope(residual > 0, plane.task.quantile)
    near = np.flatnonzero(np.abs(residual) < window)
    z = coordinates.whiten(block.x[near]) * np.sqrt(weight[near])[:, None]
    return np.vstack([coordinates.weighted_sum(block.x, force[None]), z.T @ z])


def _pool(plane: Plane, cuts: list[Floats], kept: Integers, cutoff: float | None) -> Pools:
    """Keep these rows and any within the cutoff. Pool the others by their sides of the plane and the cuts."""
    task, coordinates = plane.task, plane.task.coordinates

    def summarise(block: Block) -> tuple[list[Block], Integers, Floats]:
        residual, y, near = plane.residual(block), task.target(block), _among(block.number, kept)
        if cutoff is not None:
            near |= plane.distance(block, residual) <= cutoff
        above, weight = residual > 0, block.weights * ~near
        key = above.astype(np.int64)
        for cut in cuts:
            residual = y - coordinates.fitted(block.x, cut)
            key = 2 * key + _crosses(above, residual, cut)
        # Nearly all rows stay on their side of every cut, so those two pools are summed by matrix products.
        steady = np.array([0, 1 << len(cuts)])
        member = (key == steady[:, None]).astype(np.float64) * weight
        values = np.array([np.ones(len(y)), np.abs(residual), y])
        sums = np.column_stack([*(member @ row for row in values), coordinates.weighted_sum(block.x, member)])
        moved = np.flatnonzero((key & (steady[1] - 1) > 0) & ~near)
        others = np.hstack([values[:, moved].T, coordinates.whiten(block.x[moved])]) * weight[moved, None]
        band = block.take(np.flatnonzero(near))
        return [band], *_sum_by(np.append(steady, key[moved]), np.vstack([sums, others]))

    bands, keys, sums = task.rows.reduce(
        summarise, lambda a, b: (a[0] + b[0], *_sum_by(np.append(a[1], b[1]), np.vstack([a[2], b[2]])))
    )
    return Pools(concatenate(bands), keys[sums[:, 0] > 0], sums[sums[:, 0] > 0])


def _crosses(above: Mask, residual: Floats, cut: Floats) -> Mask:
    rounding = 0.5 * ROUNDING * float(np.linalg.norm(cut))
    return (above & (residual < -rounding)) | (~above & (residual > rounding))


def _count_crossed(plane: Plane, cut: Floats, block: Block, band: Integers) -> Floats:
    crossed = _crosses(plane.residual(block) > 0, Plane(plane.task, cut, 0.0, False).residual(block), cut)
    return np.array(float(np.count_nonzero(crossed & ~_among(block.number, band))))


def _sum_by(keys: Integers, values: Floats) -> tuple[Integers, Floats]:
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return distinct, np.add.reduceat(values[order], starts)


def _among(number: Integers, wanted: Integers) -> Mask:
    """`np.isin` for rising numbers, of which few are wanted."""
    found = np.zeros(len(number), dtype=bool)
    if len(number):
        places = np.minimum(search_sorted(number, wanted), len(number) - 1)
        found[places[number[places] == wanted]] = True
    return found

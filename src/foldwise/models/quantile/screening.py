"""Reduce a tall problem to a small one with the same solution (after Portnoy and Koenker, 1997).

A fit to a sample, improved by Newton steps over all the rows, gives a plane near the optimum. The rows in a
band around it are kept, and the others are pooled into one row above and one below. As rho(sum) <= sum(rho),
with equality when the signs agree, the small problem's solution is optimal for all the rows if no pooled row
has changed sides. A last pass checks that. Passes cost O(n d); sample and band hold O(sqrt(n rank)) rows.
"""

from dataclasses import dataclass, replace

import numpy as np

from foldwise.linalg.arrays import Floats, Integers, Mask
from foldwise.models.quantile.coordinates import Coordinates
from foldwise.models.quantile.passes import join, select, total, uniform, weights_of
from foldwise.models.quantile.problem import (
    ROUNDING,
    Problem,
    order_statistic,
    pinball_slope,
    typical_size,
)
from foldwise.models.quantile.simplex import nearest_basis, solve
from foldwise.tables.blocks import Block, Rows

MOST_NEWTON_STEPS = 8
MOST_REPAIRS = 6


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
        return Problem(z, self.target(block), weights_of(block), self.quantile, self.coordinates.tilt)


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


def band_rows(count: int, rank: int) -> int:
    """The size of sample and band that balances their cost against that of further passes."""
    return int(max(1.5 * np.sqrt(count * rank), 20 * rank, 500))


def solve_tall(task: Task, size: int, sample: Block, start: Floats | None) -> Floats | None:
    """The optimum, or None if a band of about `size` rows does not reveal it. `sample` is uniform."""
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
    cutoff, beta = _cutoff(plane, sample, share), plane.beta
    for _ in range(MOST_REPAIRS):
        problem, band = _pool(plane, cutoff, kept)
        beta = solve(problem, beta).beta
        wrong, gap = _misplaced(plane, beta, band, most=2 * size)
        if gap <= ROUNDING * np.linalg.norm(beta) * task.coordinates.weight:
            return beta
        if len(wrong) >= 2 * size:
            break
        kept = np.union1d(kept, wrong)
    return None


def _leverage(coordinates: Coordinates, block: Block) -> Floats:
    """Of each row if it had the mean weight, relative to the mean leverage."""
    z = coordinates.whiten(block.x)
    return np.asarray(np.einsum("ij,ij->i", z, z) / coordinates.rank)


def _spectrum(problem: Problem) -> Floats:
    return np.asarray(np.linalg.eigvalsh((problem.z.T * (problem.weight / problem.weight.sum())) @ problem.z))


def _represents(task: Task, sample: Block) -> bool:
    """Whether a uniform sample sees every direction, with no row that matters far more than the others."""
    problem = task.problem(sample)
    influence = np.einsum("ij,ij,i->i", problem.z, problem.z, problem.weight)
    return bool(len(influence) and _spectrum(problem)[0] > 0.5 and influence.max() < 20 * influence.mean())


def _leverage_sample(task: Task, size: int) -> Block:
    """Rows drawn in proportion to leverage and weighted to match, so that rare categories are all there."""

    def chance(block: Block) -> Floats:
        share = weights_of(block) / task.coordinates.weight
        return np.asarray(np.minimum(size * share * (_leverage(task.coordinates, block) + 0.25), 1))

    sample = select(task.rows, lambda block: uniform(block.number, stream=3) < chance(block))
    return replace(sample, weight=weights_of(sample) / chance(sample))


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
        # A little of the mean curvature keeps a direction with no rows in the window from running away.
        hessian += 0.02 * window_share * coordinates.weight * np.eye(len(step))
        step = 2 * window * np.linalg.solve(hessian, gradient)
        fall = float(gradient @ step)
        plane = replace(plane, beta=plane.beta + step)
        moves = plane.distance(sample, coordinates.fitted(sample.x, step))
        if order_statistic(moves, 0.7) < 0.8 * _cutoff(plane, sample, share):
            break
    return plane


def _derivatives(plane: Plane, block: Block, window: float) -> Floats:
    coordinates, residual, weight = plane.task.coordinates, plane.residual(block), weights_of(block)
    force = weight * pinball_slope(residual > 0, plane.task.quantile)
    near = np.flatnonzero(np.abs(residual) < window)
    z = coordinates.whiten(block.x[near]) * np.sqrt(weight[near])[:, None]
    return np.vstack([coordinates.weighted_sum(block.x, force[None]), z.T @ z])


def _pool(plane: Plane, cutoff: float, kept: Integers) -> tuple[Problem, Integers]:
    """The small problem, with the mean rows above and below the band, and the numbers of the band's rows."""
    task = plane.task

    def summarise(block: Block) -> tuple[list[Block], Floats]:
        residual = plane.residual(block)
        near = (plane.distance(block, residual) <= cutoff) | _among(block.number, kept)
        sides = np.array([(residual > 0) & ~near, (residual <= 0) & ~near]) * weights_of(block)
        sums = [sides.sum(axis=1), sides @ task.target(block), task.coordinates.weighted_sum(block.x, sides)]
        return [block.take(np.flatnonzero(near))], np.column_stack(sums)

    blocks, sums = task.rows.reduce(summarise, lambda left, right: (left[0] + right[0], left[1] + right[1]))
    band, sums = join(blocks), sums[sums[:, 0] > 0]
    problem, means = task.problem(band), sums / sums[:, :1]
    z = np.asfortranarray(np.vstack([problem.z, means[:, 2:]]))
    y, weight = np.append(problem.y, means[:, 1]), np.append(problem.weight, sums[:, 0])
    return replace(problem, z=z, y=y, weight=weight), band.number


def _misplaced(plane: Plane, beta: Floats, band: Integers, most: int) -> tuple[Integers, float]:
    """Up to `most` pooled rows that `beta` puts on the other side, and the duality gap from them all."""
    solution = replace(plane, beta=beta, jitter=0.0)

    def summarise(block: Block) -> tuple[Integers, float]:
        residual = solution.residual(block)
        moved = np.where(plane.residual(block) > 0, residual < 0, residual > 0)
        wrong = np.flatnonzero(moved & ~_among(block.number, band))
        return block.number[wrong[:most]], float(weights_of(block)[wrong] @ np.abs(residual[wrong]))

    return plane.task.rows.reduce(
        summarise, lambda left, right: (np.append(left[0], right[0])[:most], left[1] + right[1])
    )


def _among(number: Integers, wanted: Integers) -> Mask:
    """`np.isin` for rising numbers, of which few are wanted."""
    found = np.zeros(len(number), dtype=bool)
    if len(number):
        places = np.minimum(np.searchsorted(number, wanted), len(number) - 1)
        found[places[number[places] == wanted]] = True
    return found

"""A primal-dual interior-point method (Frisch-Newton, with Mehrotra's corrector) that nears the optimum.

The dual programme is: maximise y'a subject to z'a = (1 - tau) z'w and 0 <= a <= w. With s = w - a and the
residual split as above - below, the central path is a * below = s * above = mu, which is followed towards
mu = 0. An iteration costs one weighted cross-product, O(n rank^2), and about ten are needed.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from foldwise.linalg.arrays import Floats
from foldwise.solvers.quantile.problem import Problem, order_statistic, typical_size

MOST_ITERATIONS = 40
# The duality gap, in typical weighted residuals, at which the rows of the optimal vertex stand out.
CLOSE = 1e-3
SIDES = np.array([[1.0], [-1.0]])


@dataclass(frozen=True)
class Estimate:
    beta: Floats  # (rank,)
    above: Floats  # (rows,) a / w: near 1 above the plane, near 0 below it, and in between on it


def approach(problem: Problem, start: Floats | None) -> Estimate:
    """Come close to the optimum. How close affects only the speed, since the simplex method finishes from anywhere."""
    z, weight = problem.z, problem.weight
    beta = _first_guess(problem) if start is None else start
    residual = problem.y - z @ beta
    # Rows tied with the starting plane say nothing of how far it has to move.
    size = first_size = typical_size(weight * residual * (np.abs(residual) > 1e-8 * np.linalg.norm(beta)))
    dual, parts = _centred(residual, weight, size * (0.5 if start is None else 0.1))  # [a, s], [below, above]
    wanted = (1 - problem.quantile) * (weight @ z)
    for _ in range(MOST_ITERATIONS):
        gap = np.vdot(dual, parts)
        # Residuals shrink as the fit improves, so their size is measured again. If most rows are tied, they shrink
        # without end, so the size has a floor.
        if gap < CLOSE * size:
            size = max(typical_size(weight * (parts[1] - parts[0])), 1e-6 * first_size)
        if not CLOSE * size < gap < 1e6 * first_size * dual.size:
            break
        ratio = parts / dual
        curvature = 1 / (ratio[0] + ratio[1])
        normal = problem.products(curvature)
        normal.flat[:: len(beta) + 1] *= 1 + 1e-13
        factor, failed = lapack.dpotrf(normal.T, overwrite_a=True, clean=False)
        if failed:
            break
        aim = -parts  # the wanted change in dual * parts, divided by dual
        for corrector in (False, True):
            pull = aim[0] - aim[1]
            step = lapack.dpotrs(factor, (curvature * pull + dual[0]) @ z - wanted)[0]
            dual_step = SIDES * (curvature * (pull - z @ step))
            parts_step = aim - ratio * dual_step
            dual_length, length = _longest(dual, dual_step), _longest(parts, parts_step)
            next_dual, next_parts = dual + dual_length * dual_step, parts + length * parts_step
            if not corrector:
                mu = min(np.vdot(next_dual, next_parts) / gap, 1) ** 3 * gap / dual.size
                aim = (mu - dual_length * dual_step * parts_step) / dual - parts
        dual, parts, beta = next_dual, next_parts, beta + length * step
    return Estimate(beta, dual[0] / weight)


def _first_guess(problem: Problem) -> Floats:
    """Least squares on the target with its outliers clipped, then shifted to the quantile of its residuals."""
    limit = 10 * typical_size(problem.y)
    share = problem.weight / problem.weight.sum()
    beta: Floats = (share * np.clip(problem.y, -limit, limit)) @ problem.z
    beta += order_statistic(problem.y - problem.z @ beta, problem.quantile) * (share @ problem.z)
    return beta


def _centred(residual: Floats, weight: Floats, mu: float) -> tuple[Floats, Floats]:
    """The point with these residuals at which every product dual * parts is mu.

    A row that is far from the plane starts close to its bound.
    """
    unit, half = mu / weight, np.abs(residual) / 2
    lesser = unit * (1 + unit / (np.hypot(unit, half) + half))
    parts = lesser + np.maximum(-SIDES * residual, 0)
    return mu / parts, parts


def _longest(values: Floats, step: Floats) -> float:
    """Nearly the longest share of the step, up to all of it, that keeps the values positive."""
    return 0.999 / max(-float((step / values).min()), 0.999)

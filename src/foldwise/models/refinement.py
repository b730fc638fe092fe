"""Iterative refinement: correct the weights by the gradient that remains, computed with extra digits.

Each step is one pass. It multiplies the error by about `Path.rounding`, so one or two reach the exact
solution for the float64 input, whatever the size of the residuals.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from foldwise.linalg.arrays import Floats, dense
from foldwise.linalg.compensated import Double, SplitMatrix, exact_sum
from foldwise.linalg.moments import Factors, Products
from foldwise.models.linear import Linear
from foldwise.models.path import Path, Specification, ridge_point
from foldwise.tables.blocks import Block, Rows

TOLERATED = 1e-11  # the estimated relative error past which a pass is spent on refinement
MOST_STEPS = 6


@dataclass(frozen=True)
class Solution:
    centre: Floats  # (columns,)
    coefficients: Double  # (columns + 1, targets): the weights, then the prediction at the centre
    squared_error: Floats  # (targets,), weighted
    refined: bool

    @property
    def model(self) -> Linear:
        return Linear(self.centre, self.coefficients.high[:-1], self.coefficients.high[-1])

    @property
    def intercept(self) -> Floats:
        if not self.refined:
            return self.model.intercept
        return (self.coefficients * Double.of(np.append(-self.centre, 1.0)[:, None])).sum().high


def solve(rows: Rows | None, path: Path, alpha: Floats | float = 0.0, *, always: bool = False) -> Solution:
    """The path's fit to `rows`, refined if it needs it (or `always`). The path must not impute."""
    model, training = path.model(alpha), path.training
    coefficients = Double.of(np.vstack([model.weights, model.level]))
    kept = path.shrinkage(np.atleast_1d(alpha)).T
    penalty = alpha * path.strength[:, None]
    total = training.target_spread()
    # At the optimum, |y|^2 = |residual|^2 + penalty + w'X'y.
    error = total - (kept * path.projection**2).sum(axis=0) - (penalty * model.weights**2).sum(axis=0)
    if isinstance(training, Factors):
        error = training.rest + np.square(training.y - training.x @ model.weights).sum(axis=0)
    size = total + training.spread() @ model.weights**2
    cancelled = not np.any(alpha) and (1e-16 * size > TOLERATED * error).any()
    if rows is None or not (always or cancelled or path.rounding > TOLERATED):
        return Solution(model.centre, coefficients, np.maximum(error, 0), refined=False)

    offset = training.offset[: training.width]
    previous = np.inf
    for _ in range(MOST_STEPS):
        found = rows.reduce(partial(_gradient, model.centre, coefficients), Double.__add__)
        error, total_residual = found.high[-1], found.high[-2] * path.intercept
        gradient = (found[:-2] - Double.of(penalty) * coefficients[:-1]).high
        along = path.directions.T @ (gradient - offset[:, None] * total_residual)
        gain = (kept * along**2).sum(axis=0) + total_residual**2 / training.weight
        if gain.sum() >= previous:
            break
        step = path.directions @ (kept * along)
        coefficients += Double.of(np.vstack([step, total_residual / training.weight - offset @ step]))
        error, previous = (error if np.any(alpha) else error - gain), gain.sum()
        if isinstance(training, Products) and (gain * path.rounding**2 <= 1e-42 * size).all():
            break
    return Solution(model.centre, coefficients, np.maximum(error, 0), refined=True)


def solve_chosen(rows: Rows, path: Path, specification: Specification, alpha: Floats | float) -> Solution:
    """`solve` at a penalty chosen along the path. Cholesky is blind to the columns' sizes, which the path's
    decomposition is not, so it can spare the pass of refinement."""
    if path.rounding > TOLERATED and np.ndim(alpha) == 0:
        path = ridge_point(path.training, specification, float(alpha))
    return solve(rows, path, alpha)


def _gradient(centre: Floats, coefficients: Double, block: Block) -> Double:
    """(columns + 2, targets): X'Wr for centred X, then sum(Wr), then r'Wr."""
    x = np.ones((len(block.y), len(centre) + 1))
    x[:, :-1] = dense(block.x)
    centred = exact_sum(x, np.append(-centre, 0.0))
    if block.rounding is not None:
        centred.low[:, :-1] += block.rounding
    design = SplitMatrix(centred)
    residual = Double.of(block.y) - design.times(coefficients)
    weighted = residual if block.weight is None else residual * Double.of(block.weight[:, None])
    gradient = design.transposed_times(weighted)
    error = (weighted.high * residual.high).sum(axis=0)
    return Double(np.vstack([gradient.high, error]), np.vstack([gradient.low, 0 * error]))

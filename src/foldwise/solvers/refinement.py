"""Iterative refinement: correct the weights by the gradient that remains, computed with extra digits.

Each step takes one pass over the rows. It multiplies the error by about `Path.rounding`, so one or two steps reach
the exact solution for the float64 input, whatever the size of the residuals.
"""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from foldwise.linalg.arrays import Floats, dense, is_sparse
from foldwise.linalg.compensated import Double, SplitMatrix, SplitSparse, exact_sum
from foldwise.linalg.devices import column_products, on_device, times
from foldwise.linalg.moments import Factors, Moments, Products
from foldwise.solvers.linear import Linear
from foldwise.solvers.path import Path
from foldwise.tables.blocks import Block, Rows, kept_sparse

TOLERATED = 1e-11  # the estimated relative error past which a pass is spent on refinement
MOST_STEPS = 6


@dataclass(frozen=True)
class Solution:
    """A linear fit to all the rows. The fields after `model` are filled in only by a fit from moments."""

    model: Linear
    squared_error: Floats = field(default_factory=lambda: np.zeros(0))  # (targets,), weighted
    path: Path | None = None
    refined: Double | None = None  # the coefficients with extra digits, if they were refined
    moments: Moments | None = None  # the summary of the rows, to which more rows can be added

    @property
    def coefficients(self) -> Double:
        """(columns + 1, targets): the weights, then the prediction at the centre."""
        return self.refined or Double.of(np.vstack([self.model.weights, self.model.level]))

    @property
    def intercept(self) -> Floats:
        if self.refined is None:
            return self.model.intercept
        return (self.refined * Double.of(np.append(-self.model.centre, 1.0)[:, None])).sum().high


def solve(rows: Rows | None, path: Path, alpha: Floats | float = 0.0, *, always: bool = False) -> Solution:
    """The fit at `alpha` along the path, which must not impute missing values.

    It is refined against `rows` if it may have lost digits, or if `always` is set. A fit on a device is never refined.
    """
    model, training = path.model(alpha), path.training
    weights, kept = model.weights, path.shrinkage(np.atleast_1d(alpha)).T
    if isinstance(training, Factors):
        residuals = training.y - training.x @ weights
        error = training.rest + column_products(residuals, residuals)
    else:
        # At the optimum, |y|^2 = |residual|^2 + penalty + w'X'y.
        error = training.rest - alpha * times(path.strength, weights**2) - column_products(weights, training.y)
    size = training.target_spread() + times(training.spread(), weights**2)
    interpolates = len(path.softness) + path.intercept >= training.count  # then there is no error to measure
    cancelled = not (np.any(alpha) or interpolates) and (1e-16 * size > TOLERATED * error).any()
    found = Solution(model, np.maximum(error, 0), path)
    if rows is None or on_device(weights) or not (always or cancelled or path.rounding > TOLERATED):
        return found

    offset, penalty = training.offset[: training.width], alpha * path.strength[:, None]
    coefficients, previous = found.coefficients, np.inf
    for _ in range(MOST_STEPS):
        sums = kept_sparse(rows).reduce(partial(_gradient, model.centre, coefficients), Double.__add__)
        error, total_residual = sums.high[-1], sums.high[-2] * path.intercept
        gradient = (sums[:-2] - Double.of(penalty) * coefficients[:-1]).high
        along = path.directions.T @ (gradient - offset[:, None] * total_residual)
        gain = (kept * along**2).sum(axis=0) + total_residual**2 / training.weight
        if gain.sum() >= previous:
            break
        step = path.directions @ (kept * along)
        coefficients += Double.of(np.vstack([step, total_residual / training.weight - offset @ step]))
        error, previous = (error if np.any(alpha) else error - gain), gain.sum()
        if isinstance(training, Products) and (gain * path.rounding**2 <= 1e-42 * size).all():
            break
    model = Linear(model.centre, coefficients.high[:-1], coefficients.high[-1])
    return Solution(model, np.maximum(error, 0), path, coefficients)


def _gradient(centre: Floats, coefficients: Double, block: Block) -> Double:
    """(columns + 2, targets): X'Wr for centred X, then sum(Wr), then r'Wr."""
    # Sparse columns that need no centring stay sparse. The others, and a column of ones, are dense.
    sparse = is_sparse(block.x)
    full = np.flatnonzero(centre) if sparse else np.arange(len(centre))
    x = np.ones((len(block.y), len(full) + 1))
    x[:, :-1] = dense(block.x[:, full]) if sparse else block.x
    centred = exact_sum(x, np.append(-centre[full], 0.0))
    if block.rounding is not None:
        centred.low[:, :-1] += block.rounding
    parts = [(np.append(full, len(centre)), SplitMatrix(centred))]
    if sparse and len(others := np.flatnonzero(centre == 0)):
        parts.append((others, SplitSparse(block.x[:, others] if len(full) else block.x)))

    residual = Double.of(block.y)
    for columns, matrix in parts:
        residual -= matrix.times(coefficients[columns])
    weighted = residual if block.weight is None else residual * Double.of(block.weight[:, None])
    sums = Double.of(np.zeros((len(centre) + 2, block.y.shape[1])))
    for columns, matrix in parts:
        gradient = matrix.transposed_times(weighted)
        sums.high[columns], sums.low[columns] = gradient.high, gradient.low
    sums.high[-1] = (weighted.high * residual.high).sum(axis=0)
    return sums

"""The exact quantile regression fit."""

from dataclasses import dataclass

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import Floats
from foldwise.linalg.moments import Moments
from foldwise.linalg.threads import one_blas_thread, one_core
from foldwise.solvers.linear import Linear
from foldwise.solvers.quantile.coordinates import Coordinates, coordinates_from, find_coordinates
from foldwise.solvers.quantile.passes import select, total, uniform
from foldwise.solvers.quantile.problem import Problem, order_statistic, pinball_loss
from foldwise.solvers.quantile.screening import Task, band_rows, solve_tall
from foldwise.solvers.quantile.simplex import solve
from foldwise.solvers.quantile.sparse_columns import SparseCoordinates, sparse_coordinates
from foldwise.tables.blocks import ArrayRows, Block, Rows


@dataclass(frozen=True)
class QuantileFit:
    """The prediction is (x - centre) @ weights + level."""

    centre: Floats  # (d,)
    weights: Floats  # (d,)
    level: float
    loss: float  # the weighted sum of pinball losses
    rank: int  # counting the intercept

    @property
    def model(self) -> Linear:
        return Linear(self.centre, self.weights[:, None], np.array([self.level]))

    def predict(self, x: Floats) -> Floats:
        return np.asarray((x - self.centre) @ self.weights + self.level)


def fit_quantile(
    rows: Rows,
    quantile: float = 0.5,
    *,
    intercept: bool = True,
    start: QuantileFit | None = None,
    factors: Moments | None = None,
) -> QuantileFit:
    """Minimise sum w rho(y - prediction), where rho(r) = r (quantile - [r < 0]), exactly.

    If the columns are dependent, the weights have least norm in standardised units. Ties between equally good planes
    are broken by a fixed direction in those units. Two arguments therefore change only the time taken: `start`, a
    fit to similar rows, and `factors`, the rows' QR summary, which saves the first pass.

    A tall problem costs one pass of O(n d^2) and about six of O(n d). Any other costs about fifteen products of
    O(n d^2). Where most columns are indicators, only the first pass costs that much.
    """
    if not 0 < quantile < 1:
        raise FoldwiseError(f"The quantile is {quantile}. Give a number between 0 and 1, such as 0.5.")
    if rows.count == 0:
        raise FoldwiseError("There are no rows to fit. Give at least one row with a positive weight.")
    size = band_rows(rows.count, rows.width + intercept)
    if 4 * size >= rows.count:
        rows = ArrayRows(rows.gather())
    # Passes over few entries are too short to gain from threads.
    with one_core() if rows.count * rows.width < 5e6 else one_blas_thread():
        coordinates = coordinates_from(factors, intercept) if factors else find_coordinates(rows, intercept)
        if (sparse := sparse_coordinates(rows, coordinates)) is not None:
            return _sparsely(rows, sparse, quantile, start)
        # Each failure doubles the band, so the search ends, at worst with all the rows.
        while 4 * size < rows.count and coordinates.rank:
            share = size / rows.count
            sample = select(rows, lambda block: uniform(block.number, stream=4) < share)  # noqa: B023
            task = _task(rows, coordinates, quantile, sample)
            beta = solve_tall(task, size, sample, _warm_start(task, start))
            if beta is not None:
                return _finish(task, beta)
            size, start = 2 * size, None
        if coordinates.rank == 0:
            return _finish(Task(rows, coordinates, quantile), np.zeros(0))
        block = rows.gather()
        task = _task(rows, coordinates, quantile, block)
        return _finish(task, solve(task.problem(block), _warm_start(task, start)).beta)


def _sparsely(rows: Rows, sparse: SparseCoordinates, quantile: float, start: QuantileFit | None) -> QuantileFit:
    z, block = sparse.rows(rows)
    task, turn = _task(rows, sparse.whitened, quantile, block), sparse.to_whitened
    beta = _warm_start(task, start)
    problem = Problem(z, task.target(block), block.weights, quantile, sparse.whitened.tilt @ turn)
    return _finish(task, turn @ solve(problem, None if beta is None else np.linalg.solve(turn, beta)).beta)


def _task(rows: Rows, coordinates: Coordinates, quantile: float, sample: Block) -> Task:
    """Measure the target from its median, so that an offset costs no digits."""
    shift = order_statistic(sample.y[:, 0], 0.5) if coordinates.intercept else 0.0
    return Task(rows, coordinates, quantile, shift)


def _warm_start(task: Task, start: QuantileFit | None) -> Floats | None:
    if start is None:
        return None
    coordinates = task.coordinates
    level = [float(start.predict(coordinates.centre)) - task.shift] * coordinates.intercept
    return np.append(level, coordinates.root @ start.weights)


def _finish(task: Task, beta: Floats) -> QuantileFit:
    coordinates = task.coordinates

    def loss_of(block: Block) -> Floats:
        residual = task.target(block) - coordinates.fitted(block.x, beta)
        return np.array(pinball_loss(residual, block.weights, task.quantile))

    level, loss = coordinates.level(beta) + task.shift, float(total(task.rows, loss_of))
    return QuantileFit(coordinates.centre, coordinates.weights(beta), level, loss, coordinates.rank)

"""Quantile regression as a solver."""

from dataclasses import replace

import numpy as np

from foldwise.linalg.arrays import Floats, Mask
from foldwise.linalg.moments import Factors
from foldwise.solvers.folded import FoldedRows
from foldwise.solvers.linear import Linear
from foldwise.solvers.path import Prepared, Specification, ridge_point
from foldwise.solvers.penalties import Penalties
from foldwise.solvers.quantile.fit import QuantileFit, fit_quantile
from foldwise.solvers.solver import Solver
from foldwise.solvers.squared_error import merger
from foldwise.tables.blocks import ArrayRows, Block, Mapped
from foldwise.tables.summaries import summarise


class QuantileSolver(Solver):
    """Solves each training set exactly, starting from the last one's solution. There is no penalty."""

    def __init__(self, data: FoldedRows, specification: Specification, quantile: float) -> None:
        super().__init__(data, Penalties(np.zeros(1)))
        self.specification, self.quantile = specification, quantile
        self._fits: dict[bytes, tuple[QuantileFit, Linear]] = {}
        self._last: QuantileFit | None = None
        self._merge = merger(data.summaries(Factors))

    def fit(self, among: Mask, alphas: Floats) -> Linear:
        return self._solved(among)[1]

    def solve(self) -> QuantileFit:
        """The fit to all the rows."""
        return self._solved(self.data.everything)[0]

    def _solved(self, among: Mask) -> tuple[QuantileFit, Linear]:
        if (key := among.tobytes()) not in self._fits:
            specification, intercept = self.specification, self.specification.intercept
            rows, factors = self.data.subset(among), self._merge(among)
            # The design fills missing values with the means of all the rows. Only a smaller training set has to
            # replace those with its own means.
            fewer = rows.count < self.data.rows.count
            ready = Prepared.of(factors, specification if fewer else replace(specification, marker=None))
            markers, amounts, kept = ready.markers, ready.fills, ready.used
            if len(markers):
                rows = Mapped(rows, lambda x: x + x[:, markers] @ amounts, rows.width)
                factors = factors.sheared(markers, amounts)
            if powers := specification.powers:
                settled = ridge_point(factors, Specification(intercept, powers=powers).unpenalised(), 0.0).strength > 0
                kept = kept & settled
            # Filling can leave a column that varies only by rounding, and these rows may not settle every power.
            if factors.spread()[~kept].any():
                rows = Mapped(rows, lambda x: x * kept, rows.width)
                factors = summarise(rows, Factors)
            self._last = fit_quantile(rows, self.quantile, intercept=intercept, start=self._last, factors=factors)
            self._fits[key] = self._last, self._last.model.imputing(markers, amounts)
        return self._fits[key]


def fit_penalised_quantile(block: Block, quantile: float, alpha: float, intercept: bool) -> Linear:
    """Minimise the mean pinball loss plus alpha |w|_1.

    |w| is the pinball loss of w plus that of -w, so the penalty is two more rows for each column.
    """
    count, width = block.x.shape
    centre = np.average(block.x, axis=0, weights=block.weights) * intercept
    extra = np.eye(width, width + 1)
    x = np.vstack([np.column_stack([block.x - centre, np.full(count, intercept)]), extra, -extra])
    y = np.append(block.y, np.zeros(2 * width))
    weight = np.append(block.weights, np.full(2 * width, alpha * block.weights.sum()))
    found = fit_quantile(ArrayRows.of(x, y, weight), quantile, intercept=False).weights
    return Linear(centre, found[:-1, None], found[-1:])

"""A fitted linear function."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foldwise.linalg.arrays import Floats, Integers
from foldwise.linalg.devices import beside, on_device, stacked, times


@dataclass(frozen=True)
class Linear:
    """(x - centre) @ weights + level. Centring first keeps a large offset from costing digits."""

    centre: Floats  # (columns,)
    weights: Floats  # (columns, outputs)
    level: Floats  # (outputs,)

    @classmethod
    def joined(cls, models: Sequence[Linear]) -> Linear:
        """One function whose outputs are those of all the models, side by side."""
        if len(models) == 1:
            return models[0]
        centre = np.median([model.centre for model in models], axis=0)
        levels = [model.level + times(centre - model.centre, model.weights) for model in models]
        return cls(centre, stacked([model.weights for model in models], axis=1), np.concatenate(levels))

    def imputing(self, markers: Integers, fills: Floats) -> Linear:
        """Given that this function takes the imputed rows X + X[:, markers] @ fills, the one that takes X itself."""
        moved, weights = fills @ self.weights, self.weights.copy()
        weights[markers] += moved
        return Linear(self.centre, weights, self.level + self.centre[markers] @ moved)

    @property
    def intercept(self) -> Floats:
        return self.level - times(self.centre, self.weights)

    def predict(self, x: Floats) -> Floats:
        """The function's values, (rows, outputs)."""
        if not on_device(x) and self._hardly_cancels(x):
            # Not centring saves a copy of x. If there are only a few outputs, they are stored by column, so that
            # NumPy's inner loops run along the long axis.
            values: Floats = (self.weights.T @ x.T).T if 1 < len(self.level) < min(len(x), 64) else x @ self.weights
            values += self.intercept
            return values
        found: Floats = (x - beside(x, self.centre)) @ self.weights + beside(x, self.level)
        return found

    def _hardly_cancels(self, x: Floats) -> bool:
        if x.size < 20_000:
            return False  # centring so small an array costs less than this test
        sizes = np.abs(self.weights)
        typical = np.abs(x[:16] - self.centre).mean(axis=0)
        return bool((np.abs(self.centre) @ sizes <= 64 * (typical @ sizes + np.abs(self.level))).all())

"""A fitted linear function."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foldwise.linalg.arrays import Floats


@dataclass(frozen=True)
class Linear:
    """(x - centre) @ weights + level. Centring first keeps a large offset from costing digits."""

    centre: Floats  # (columns,)
    weights: Floats  # (columns, outputs)
    level: Floats  # (outputs,)

    @classmethod
    def joined(cls, models: Sequence["Linear"]) -> "Linear":
        """One function with the outputs of them all."""
        centre = np.median([model.centre for model in models], axis=0)
        levels = [model.level + (centre - model.centre) @ model.weights for model in models]
        return cls(centre, np.hstack([model.weights for model in models]), np.concatenate(levels))

    @property
    def intercept(self) -> Floats:
        return self.level - self.centre @ self.weights

    def predict(self, x: Floats) -> Floats:
        """(rows, outputs)."""
        shift = np.abs(self.centre) @ np.abs(self.weights)
        typical = np.abs(x[:16] - self.centre).mean(axis=0) if len(x) else self.centre
        if (shift <= 64 * (typical @ np.abs(self.weights) + np.abs(self.level))).all():
            return x @ self.weights + self.intercept  # few digits cancel, so spare the copy
        return (x - self.centre) @ self.weights + self.level

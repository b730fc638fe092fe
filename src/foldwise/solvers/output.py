"""The step from a fitted function's value to a prediction in the target's units."""

from dataclasses import dataclass

import numpy as np

from foldwise.linalg.arrays import Floats


@dataclass(frozen=True)
class Output:
    """Undoes a transform of the target, and caps predictions at `low` and `high`."""

    low: float = -np.inf
    high: float = np.inf
    power: float = 1.0  # the function predicts the target to this power, or at zero its logarithm
    factor: float = 1.0  # corrects the bias of transforming back
    least: float = -np.inf  # what the target cannot go below or above by its nature, as a count or a share cannot
    most: float = np.inf

    def __call__(self, values: Floats) -> Floats:
        restored = self.restored(self.clipped(values))
        return self.bounded(restored if self.power == 1 else self.factor * restored)

    def bounded(self, y: Floats) -> Floats:
        return np.asarray(np.clip(y, self.least, self.most)) if np.isfinite(self.least) else y

    def clipped(self, values: Floats) -> Floats:
        """The function's values, kept to those that give a prediction within the limits."""
        if not np.isfinite(self.low):
            return values
        return np.asarray(np.clip(values, *self.transformed(np.array([self.low, self.high]) / self.factor)))

    def transformed(self, y: Floats) -> Floats:
        """Targets on the scale that the function predicts."""
        return y**self.power if self.power else np.log(y)

    def restored(self, values: Floats) -> Floats:
        """The inverse of `transformed`."""
        return values if self.power == 1 else values ** (1 / self.power) if self.power else np.exp(values)

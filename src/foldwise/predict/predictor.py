"""A fitted model of a table: the design, the function of its matrix, and the way back to the target's units."""

from dataclasses import dataclass

import numpy as np

from foldwise.linalg.arrays import Floats
from foldwise.solvers.expansion import Expansion
from foldwise.solvers.linear import Linear
from foldwise.terms.design import Design


@dataclass(frozen=True)
class Output:
    """From the function's value to a prediction."""

    low: float = -np.inf
    high: float = np.inf
    power: float = 1.0  # the function predicts the target to this power, or at zero its logarithm
    factor: float = 1.0  # corrects the bias of transforming back

    def __call__(self, values: Floats) -> Floats:
        held = self.held(values)
        return held if self.power == 1 else self.factor * (held ** (1 / self.power) if self.power else np.exp(held))

    def held(self, values: Floats) -> Floats:
        """The function's values, kept to those that give a prediction within the limits."""
        if not np.isfinite(self.low):
            return values
        return np.asarray(np.clip(values, *self.inverse(np.array([self.low, self.high]) / self.factor)))

    def inverse(self, y: Floats) -> Floats:
        return y**self.power if self.power else np.log(y)


@dataclass(frozen=True)
class Model:
    design: Design
    function: Linear | Expansion
    output: Output

    @property
    def straight(self) -> bool:
        """Whether the prediction is a weighted sum of the terms' own columns."""
        return isinstance(self.function, Linear) and self.design.interactions is None and self.output.power == 1

    def predict(self, x: Floats) -> Floats:
        return self.output(self.function.predict(x)[:, 0])

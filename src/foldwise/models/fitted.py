"""A fitted model of a table: the design, the function of its matrix, and the way back to the target's units."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from foldwise.features.design import Design
from foldwise.linalg.arrays import Floats
from foldwise.models.kernels import Expansion
from foldwise.models.linear import Linear


@dataclass(frozen=True)
class Output:
    """From the function's value to a prediction."""

    low: float = -np.inf
    high: float = np.inf
    log: bool = False  # whether the function gives the logarithm, with its bias already corrected

    def __call__(self, values: Floats) -> Floats:
        if self.log:
            return np.exp(np.clip(values, np.log(self.low), np.log(self.high)))
        return np.clip(values, self.low, self.high) if np.isfinite(self.low) else values


@dataclass(frozen=True)
class Model:
    design: Design
    function: Linear | Expansion
    output: Output

    def predict(self, frame: pl.DataFrame) -> Floats:
        return self.predict_encoded(self.design.encode(frame))

    def predict_encoded(self, x: Floats) -> Floats:
        return self.output(self.function.predict(x)[:, 0])

"""A transform of the target that can be undone, such as the log in log(wage + 1)."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats
from foldwise.tables.expressions import Expression


@dataclass(frozen=True)
class Step:
    operation: Literal["add", "multiply", "power", "log", "exp"]
    constant: float = 0.0

    def apply(self, y: Floats) -> Floats:
        match self.operation:
            case "add":
                return y + self.constant
            case "multiply":
                return y * self.constant
            case "power":
                return np.asarray((y if self.constant % 1 == 0 else np.maximum(y, 0)) ** self.constant)
        return np.log(np.maximum(y, 0)) if self.operation == "log" else np.exp(y)

    def undo(self, z: Floats) -> Floats:
        """A value that the step never gives is undone as the nearest one that it does."""
        match self.operation:
            case "add":
                return z - self.constant
            case "multiply":
                return z / self.constant
            case "power":
                return np.asarray(np.maximum(z, 0) ** (1 / self.constant))
        return np.exp(z) if self.operation == "log" else np.log(np.maximum(z, 0))


NAMED = {
    "I": [],
    "negate": [Step("multiply", -1)],
    "log": [Step("log")],
    "log2": [Step("log"), Step("multiply", 1 / math.log(2))],
    "log10": [Step("log"), Step("multiply", 1 / math.log(10))],
    "log1p": [Step("add", 1), Step("log")],
    "sqrt": [Step("power", 0.5)],
    "exp": [Step("exp")],
}


@dataclass(frozen=True)
class Transform:
    steps: tuple[Step, ...]

    def apply(self, y: Floats) -> Floats:
        with np.errstate(all="ignore"):
            for step in self.steps:
                y = step.apply(y)
        return y

    def undo(self, z: Floats) -> Floats:
        with np.errstate(all="ignore"):
            for step in reversed(self.steps):
                z = step.undo(z)
        return z

    def undo_interval(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        ends = self.undo(low), self.undo(high)
        return ends if self.rises else ends[::-1]

    @property
    def rises(self) -> bool:
        return sum(step.operation in ("multiply", "power") and step.constant < 0 for step in self.steps) % 2 == 0

    @property
    def bends(self) -> list[Step]:
        """The steps that are not linear."""
        return [step for step in self.steps if step.operation not in ("add", "multiply")]


def split_response(response: Expression) -> tuple[Expression, Transform | None]:
    """The target in its original units, and the transform of it that is the response.

    Whatever cannot be undone, such as a ratio of two columns, stays part of the target. So do the constants that
    scale such a ratio, since they give it its units, as in deaths / people * 10000.
    """
    steps: list[Step] = []
    in_its_units = response, steps
    while len(varying := [one for one in response.arguments if one.reads]) == 1:
        if (outer := _steps(response, varying[0])) is None:
            break
        steps, bends = outer + steps, Transform(tuple(outer)).bends or response.operation == "I"
        response = varying[0]
        in_its_units = (response, steps) if bends else in_its_units
    if response.operation != "column":
        response, steps = in_its_units
    return response, Transform(tuple(steps)) if steps else None


def _steps(whole: Expression, inner: Expression) -> list[Step] | None:
    if whole.operation in NAMED:
        return NAMED[whole.operation]
    constant = sum(
        one.cells(pl.DataFrame(height=1))[0] for one in whole.arguments if one is not inner and one.operation != "text"
    )
    first = whole.arguments[0] is inner
    match whole.operation:
        case "+":
            return [Step("add", constant)]
        case "*" if constant:
            return [Step("multiply", constant)]
        case "/" if constant:
            return [Step("multiply", 1 / constant)] if first else [Step("power", -1), Step("multiply", constant)]
        case "^" if constant and first:
            return [Step("power", constant)] * (constant != 1)
    return None

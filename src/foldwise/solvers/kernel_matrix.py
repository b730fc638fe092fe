"""Held-out residuals and the search over widths for kernel ridge."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from foldwise.linalg.arrays import Floats, Integers
from foldwise.solvers.dual import Dual, DualPath
from foldwise.solvers.kernels import fill_in_pieces

Pair = tuple[Integers, Integers]  # training rows and held-out rows

WIDTH_FACTOR = 4.0
WIDTH_STEPS = (-3, 8)


class KernelProblem:
    """A kernel matrix over all the rows, from which any of them can be held out."""

    def __init__(self, matrix: Floats, y: Floats, weight: Floats | None, intercept: bool) -> None:
        self.matrix, self.y, self.weight, self.intercept = matrix, y, weight, intercept

    def on(self, rows: Integers) -> Dual:
        weight = None if self.weight is None else self.weight[rows]
        return Dual.of(_corner(self.matrix, rows, rows), self.y[rows], weight, self.intercept)

    @cached_property
    def path(self) -> DualPath:
        return Dual.of(self.matrix.copy(), self.y, self.weight, self.intercept).path()

    def residuals(self, pairs: Sequence[Pair], alphas: Floats) -> list[Floats]:
        """Each pair's held-out residuals, (rows, alphas, targets).

        Training sets come from the one decomposition of all the rows, or each from its own, whichever is cheaper.
        """
        count = len(self.y)
        sets = {train.tobytes(): train for train, _ in pairs}
        outside = {key: np.setdiff1d(np.arange(count), train) for key, train in sets.items()}
        irregular = {train.tobytes() for train, test in pairs if np.isin(test, train).any()}
        keys = [k for k in sets if len(sets[k]) + len(outside[k]) == count < 1.6 * len(sets[k]) and k not in irregular]
        # Measured costs, in units of count^3.
        held = np.array([len(outside[key]) / count for key in keys])
        shared = 8.5 * ("path" not in vars(self)) + len(alphas) * (1.6 * min(held @ held, 1) + (held**3).sum())
        found: dict[bytes, Floats] = {}
        if shared < (2.8 + 8 * len(alphas) * self.y.shape[1] / count) * ((1 - held) ** 3).sum():
            found = dict(zip(keys, self.path.held_out(alphas, [outside[key] for key in keys]), strict=True))
        own = {}
        for key in sets.keys() - found.keys():
            problem = self.on(sets[key])
            own[key] = problem.expansion(problem.solved_in_place(alphas))

        def of(train: Integers, test: Integers) -> Floats:
            if (key := train.tobytes()) in found:
                return found[key][np.searchsorted(outside[key], test)]
            return self.missed(train, test, *own[key])

        return [of(*pair) for pair in pairs]

    def missed(self, train: Integers, test: Integers, dual: Floats, level: Floats) -> Floats:
        """The residuals of an expansion in the training rows."""
        return np.asarray(self.y[test, None] - level - np.tensordot(_corner(self.matrix, test, train), dual, 1))


def _corner(matrix: Floats, rows: Integers, columns: Integers) -> Floats:
    def fill(some: slice, out: Floats) -> None:
        matrix[rows[some]].take(columns, axis=1, out=out, mode="clip")  # the other modes copy

    return fill_in_pieces(fill, len(rows), len(columns), work=0)


def climb(best_error: Callable[[int], float]) -> range:
    """Steps of gamma, a factor of four apart about the data's own, extended while the best is on an edge."""
    errors = {step: best_error(step) for step in (-1, 0, 1)}
    while True:
        best, low, high = min(errors, key=errors.__getitem__), min(errors), max(errors)
        step = best + (best == high) - (best == low)
        gains = step != best and errors[best] < 0.999 * errors[2 * best - step]
        if not (gains and WIDTH_STEPS[0] <= step <= WIDTH_STEPS[1]):
            return range(low, high + 1)
        errors[step] = best_error(step)

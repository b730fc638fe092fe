"""Held-out residuals of ridge in its dual form, from one kernel matrix over all the rows."""

from collections.abc import Sequence

import numpy as np

from foldwise.linalg.arrays import Floats, Integers
from foldwise.solvers.dual import Dual, DualSolution
from foldwise.solvers.kernels import fill_in_blocks

type Pair = tuple[Integers, Integers]  # training rows and held-out rows


class KernelMatrix:
    """A kernel matrix, (rows, rows), with the targets and weights of its rows."""

    def __init__(self, matrix: Floats, y: Floats, weight: Floats | None, intercept: bool) -> None:
        self.matrix, self.y, self.weight, self.intercept = matrix, y, weight, intercept

    def on(self, rows: Integers) -> Dual:
        """The problem of these training rows, in a matrix of its own."""
        weight = None if self.weight is None else self.weight[rows]
        return Dual.of(_submatrix(self.matrix, rows, rows), self.y[rows], weight, self.intercept)

    def residuals(self, train: Integers, test: Integers, dual: Floats, level: Floats) -> Floats:
        """What an expansion in the training rows leaves of the held-out targets, (rows, alphas, targets)."""
        return np.asarray(self.y[test, None] - level - np.tensordot(_submatrix(self.matrix, test, train), dual, 1))

    def refitted(self, pairs: Sequence[Pair], alphas: Floats) -> list[Floats]:
        """Each pair's held-out residuals, from a decomposition of each distinct training set."""
        expansions = {}
        for key, train in {train.tobytes(): train for train, _ in pairs}.items():
            problem = self.on(train)
            expansions[key] = problem.expansion(problem.solved_in_place(alphas))
        return [self.residuals(train, test, *expansions[train.tobytes()]) for train, test in pairs]


def downdated(solution: DualSolution, pairs: Sequence[Pair], alphas: Floats) -> list[Floats]:
    """Each pair's held-out residuals, from the one decomposition of all the rows."""
    every = np.arange(len(solution.problem.y))
    outside = {train.tobytes(): np.setdiff1d(every, train) for train, _ in pairs}
    found = dict(zip(outside, solution.held_out(alphas, list(outside.values())), strict=True))

    def own(key: bytes, test: Integers) -> Floats:
        return found[key] if np.array_equal(outside[key], test) else found[key][np.searchsorted(outside[key], test)]

    return [own(train.tobytes(), test) for train, test in pairs]


def _submatrix(matrix: Floats, rows: Integers, columns: Integers) -> Floats:
    def fill(some: slice, out: Floats) -> None:
        matrix[rows[some]].take(columns, axis=1, out=out, mode="clip")  # the other modes copy

    return fill_in_blocks(fill, len(rows), len(columns), work=0)

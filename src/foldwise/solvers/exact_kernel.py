"""Solvers that hold the whole kernel matrix. They need rows^2 memory and rows^3 time."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.linalg.arrays import Floats, Integers, Mask
from foldwise.linalg.arrays import runs as runs_of
from foldwise.linalg.threads import one_blas_thread
from foldwise.solvers.dual import Dual, DualPath, DualSolution, linear_kernel
from foldwise.solvers.expansion import Expansion, ScaledKernel
from foldwise.solvers.folded import FoldedRows
from foldwise.solvers.kernel_matrix import KernelMatrix, Pair, downdated
from foldwise.solvers.linear import Linear
from foldwise.solvers.penalties import Penalties
from foldwise.solvers.scores import Scores, Scoring, residuals_of
from foldwise.solvers.solver import Solver
from foldwise.solvers.splits import CrossValidation, Split, all_splits

MOST_UNTHREADED_ROWS = 1000  # decompositions of larger matrices gain from BLAS's own threads
RESIDUAL_ENTRIES = 2**24  # residuals are found for a few penalties at a time, to bound memory when targets are many


class DualSolver[Fitted: (Linear, Expansion)](Solver):
    """Ridge in its dual form. A subclass says what the kernel is, and what function the coefficients make."""

    def __init__(self, data: FoldedRows, penalties: Penalties | None, intercept: bool) -> None:
        super().__init__(data, penalties)
        self.block, self.intercept = data.block, intercept
        self._solution: DualSolution | None = None

    @abstractmethod
    def _kernel(self, rows: Integers | slice) -> Floats:
        """A new matrix of the kernel among these rows."""

    @abstractmethod
    def function(self, problem: Dual, solved: Floats, rows: Integers | slice = slice(None)) -> Fitted:
        """The fitted function, given G y for the problem of these rows."""

    def problem(self, rows: Integers | slice = slice(None)) -> Dual:
        block = self.block
        weight = None if block.weight is None else block.weight[rows]
        return Dual.of(self._kernel(rows), block.y[rows], weight, self.intercept)

    @cached_property
    def matrix(self) -> KernelMatrix:
        return KernelMatrix(self._kernel(slice(None)), self.block.y, self.block.weight, self.intercept)

    @property
    def path(self) -> DualPath:
        """The eigendecomposition of all the rows."""
        if not isinstance(self._solution, DualPath):
            block = self.block
            self._solution = Dual.of(self.matrix.matrix.copy(), block.y, block.weight, self.intercept).path()
        return self._solution

    @property
    def solution(self) -> DualSolution:
        """The cheapest decomposition of all the rows that serves every penalty."""
        if self._solution is None and self._one_penalty:
            self._solution = self.problem().solution_at(self.penalties.alphas[0])
        return self._solution or self.path

    def fit(self, among: Mask, alphas: Floats) -> Fitted:
        rows = slice(None) if self.data.is_everything(among) else self.data.positions(among)
        with self._threads():
            if isinstance(rows, slice) and self._solution:
                return self.function(self._solution.problem, self._solution.paired(alphas))
            problem = self.problem(rows)
            return self.function(problem, problem.paired(alphas), rows)

    def left_out(self, among: Mask, alphas: Floats) -> Floats:
        """Each row's leave-one-out residual, (rows, alphas, targets)."""
        whole = self.data.is_everything(among)
        return (self.solution if whole else self.matrix.on(self.data.positions(among)).path()).leave_one_out(alphas)

    @property
    def _one_penalty(self) -> bool:
        return len(self.penalties.alphas) == 1

    def _threads(self) -> AbstractContextManager[Any]:
        small = self.block.count <= MOST_UNTHREADED_ROWS and self.block.x.shape[1] <= MOST_UNTHREADED_ROWS
        return one_blas_thread() if small else nullcontext()

    def _few_at_a_time(self) -> list[Floats]:
        alphas = self.penalties.alphas
        return [alphas[some] for some in runs_of(len(alphas), max(RESIDUAL_ENTRIES // self.block.y.size, 1))]

    def _scored(self, residuals: Floats, rows: Integers, train: Mask, scoring: Scoring, batches: int = 1) -> Scores:
        block, output = self.block.targets(rows), scoring.output(train)
        if output.power != 1 or np.isfinite(output.low):
            residuals = residuals_of(output, block.y, block.y[:, None] - residuals)
        return scoring.loss.scores(residuals, block, batches)

    def _training_error(self, scoring: Scoring) -> Floats:
        residuals = self.solution.training_residuals(self.penalties.alphas)
        return self._scored(residuals, np.arange(self.block.count), self.data.everything, scoring).mse

    def _leave_one_out(self, among: Mask, scoring: Scoring) -> Scores:
        rows, batches = self.data.positions(among), scoring.batches
        found = [
            self._scored(self.left_out(among, some), rows, among, scoring, batches) for some in self._few_at_a_time()
        ]
        return Scores.joined(found, axis=1)

    def _held_out(self, runs: Sequence[CrossValidation], scoring: Scoring) -> Scores:
        splits = all_splits(runs)
        tests = [self.data.positions(split.test) for split in splits]

        def at(alphas: Floats) -> Scores:
            found = zip(self.residuals(splits, alphas), tests, splits, strict=True)
            return Scores.joined([self._scored(one, test, split.train, scoring) for one, test, split in found])

        return Scores.joined([at(alphas) for alphas in self._few_at_a_time()], axis=1)

    def residuals(self, splits: Sequence[Split], alphas: Floats) -> list[Floats]:
        """Each split's held-out residuals, (rows, alphas, targets)."""
        pairs = [(self.data.positions(split.train), self.data.positions(split.test)) for split in splits]
        shared = self._worth_downdating(pairs, len(alphas))
        some, others = ([pair for pair, one in zip(pairs, shared, strict=True) if one == yes] for yes in (1, 0))
        downdates = iter(downdated(self.solution, some, alphas) if some else ())
        refits = iter(self.matrix.refitted(others, alphas) if others else ())
        return [next(downdates if one else refits) for one in shared]

    def _worth_downdating(self, pairs: Sequence[Pair], alphas: int) -> list[bool]:
        """Which training sets cost less from the decomposition of all the rows than from their own."""
        count, targets = self.block.y.shape
        # A bootstrap repeats rows, and some splitters hold out rows that they also train on.
        irregular = {train.tobytes() for train, test in pairs if not np.diff(train).all() or np.isin(test, train).any()}
        shares = {train.tobytes(): 1 - len(train) / count for train, _ in pairs if train.tobytes() not in irregular}
        if not self._one_penalty:
            # The costs were measured, in units of rows^3. Past three eighths held out, a refit is always cheaper.
            shares = {key: share for key, share in shares.items() if share < 0.375}
            held = np.array(list(shares.values()))
            shared = 8.5 * (self._solution is None) + alphas * (1.6 * min(held @ held, 1) + (held**3).sum())
            if shared >= (2.8 + 8 * alphas * targets / count) * ((1 - held) ** 3).sum():
                shares = {}
        return [train.tobytes() in shares for train, _ in pairs]


class ExactKernel(DualSolver[Expansion]):
    """Kernel ridge, whose fit is a sum of kernels at the training rows."""

    def __init__(self, data: FoldedRows, penalties: Penalties, intercept: bool, kernel: ScaledKernel) -> None:
        super().__init__(data, penalties, intercept)
        self.kernel, self.points = kernel, kernel.scaled(self.block.x)

    def _kernel(self, rows: Integers | slice) -> Floats:
        points = self.points[rows]
        return self.kernel.kernel(points, points)

    def function(self, problem: Dual, solved: Floats, rows: Integers | slice = slice(None)) -> Expansion:
        return Expansion(self.kernel, self.points[rows], *problem.expansion(solved))


class PrecomputedKernel(DualSolver[Linear]):
    """The rows are the kernel matrix itself, so a fit is linear in a new row's kernel with the training rows."""

    def _kernel(self, rows: Integers | slice) -> Floats:
        return np.array(self.block.x[rows][:, rows], dtype=np.float64)

    def function(self, problem: Dual, solved: Floats, rows: Integers | slice = slice(None)) -> Linear:
        dual, level = problem.expansion(solved)
        weights = np.zeros((self.block.count, dual.shape[1]))
        weights[rows] = dual
        return Linear(np.zeros(len(weights)), weights, level)


class LinearKernel(DualSolver[Linear]):
    """Plain ridge from the products of the rows, which may be sparse."""

    def along(self, penalties: Penalties) -> LinearKernel:
        """This solver and its decomposition, for penalties that were chosen from that."""
        solver = LinearKernel(self.data, penalties, self.intercept)
        solver._products, solver._solution = self._products, self._solution
        return solver

    @cached_property
    def _products(self) -> tuple[Floats, Floats]:
        return linear_kernel(self.block.x, self.intercept)

    @cached_property
    def matrix(self) -> KernelMatrix:
        return KernelMatrix(self._products[1], self.block.y, self.block.weight, self.intercept)

    def _kernel(self, rows: Integers | slice) -> Floats:
        return np.array(self._products[1][rows][:, rows])

    def function(self, problem: Dual, solved: Floats, rows: Integers | slice = slice(None)) -> Linear:
        x = self.block.x if isinstance(rows, slice) else self.block.x[rows]
        return problem.linear(solved, x, self._products[0])

"""Kernel ridge on an array as it stands: the kernel's centre and width, the solver, and the finished fit."""

from dataclasses import dataclass, replace

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import Floats, runs
from foldwise.solvers.choice import KernelBudget, kernel_solver, ridge_solver
from foldwise.solvers.exact_kernel import ExactKernel, PrecomputedKernel
from foldwise.solvers.expansion import Expansion, ScaledKernel
from foldwise.solvers.folded import FoldedRows
from foldwise.solvers.kernels import Kernel
from foldwise.solvers.linear import Linear
from foldwise.solvers.nystrom import Nystrom, landmarks
from foldwise.solvers.path import Specification
from foldwise.solvers.penalties import Penalties
from foldwise.solvers.process import ExactProcess, FeatureProcess
from foldwise.solvers.ridge import PrimalRidge, RidgeProblem

type KernelSolver = ExactKernel | PrecomputedKernel | Nystrom | PrimalRidge


@dataclass(frozen=True)
class KernelFit:
    function: Expansion | Linear
    dual: Floats  # (training rows or landmarks, targets)
    level: Floats  # (targets,)
    alphas: Floats  # (targets,)
    noise_variance: Floats  # (targets,), by maximum likelihood
    process: ExactProcess | FeatureProcess | None

    def std(self, x: Floats) -> Floats:
        """The standard deviation of a new row under the Gaussian process, (rows, targets)."""
        if self.process is None:
            raise FoldwiseError("A variance needs k(x, x), which a precomputed kernel does not give.")
        if not self.alphas.all():
            raise FoldwiseError("A predictive variance needs a positive alpha.")
        variance = np.concatenate([self.process.variance(x[rows]) for rows in runs(len(x), 2000)])
        return np.asarray(np.sqrt(self.noise_variance * (1 + variance)))


@dataclass(frozen=True)
class KernelProblem:
    data: FoldedRows
    intercept: bool
    kernel: Kernel | None  # with the gamma that suits the rows; None if the rows are a precomputed kernel
    centre: Floats
    landmarks: Floats | None = None

    @classmethod
    def of(
        cls, data: FoldedRows, intercept: bool, kernel: Kernel | None, budget: KernelBudget, seed: int
    ) -> KernelProblem:
        block, count = data.block, data.rows.count
        if kernel is None:
            budget.require_memory(count)
            return cls(data, intercept, None, np.zeros(0))
        mean = np.asarray(block.weights @ block.x / block.weights.sum())
        spread: Floats = data.rows.reduce(lambda part: part.weights @ np.square(part.x - mean), np.add)
        # Distances do not depend on the centre, nor does the linear kernel's fit if it has an intercept.
        centre = mean * (kernel.name != "polynomial" and (intercept or kernel.name != "linear"))
        problem = cls(data, intercept, kernel.suited_to(spread / block.weights.sum() + (mean - centre) ** 2), centre)
        if problem.is_ridge:
            return problem
        if budget.is_exact(count):
            budget.require_memory(count)
            return problem
        return replace(problem, landmarks=landmarks(block.x, block.weights, budget.landmarks, seed) - centre)

    @property
    def is_ridge(self) -> bool:
        """Whether the columns are the kernel's exact features, and fewer than the rows."""
        return self.kernel is not None and self.kernel.name == "linear" and len(self.centre) < self.data.rows.count

    @property
    def gamma(self) -> float:
        return self.kernel.gamma if self.kernel else 1.0

    def default_penalties(self) -> Penalties:
        if self.is_ridge:
            return ridge_solver(FoldedRows.whole(self.data.rows), RidgeProblem(Specification())).penalties
        block = self.data.block
        diagonal = block.x.diagonal() if self.kernel is None else self._scaled(self.gamma).diagonal(block.x)
        return Penalties.for_kernel(float(block.weights @ diagonal), exact=self.landmarks is None)

    def solver(self, gamma: float, penalties: Penalties) -> KernelSolver:
        if self.kernel is None:
            return PrecomputedKernel(self.data, penalties, self.intercept)
        if self.is_ridge:
            return ridge_solver(self.data, RidgeProblem(Specification(self.intercept), penalties))
        return kernel_solver(self.data, penalties, self.intercept, self._scaled(gamma), self.landmarks)

    def fit(self, solver: KernelSolver, alphas: Floats) -> KernelFit:
        """Fit all the rows, at a penalty for each target."""
        block, freedom = self.data.block, max(self.data.rows.count - self.intercept, 1)
        if isinstance(solver, ExactKernel | PrecomputedKernel):
            function, process = solver.fit(self.data.everything, alphas), None
            dual = function.dual if isinstance(function, Expansion) else function.weights
            if isinstance(function, Expansion):
                process = ExactProcess(function.kernel, function.points, block.weights.copy(), self.intercept, alphas)
            centred = block.y - self.intercept * np.average(block.y, axis=0, weights=block.weights)
            return KernelFit(
                function, dual, function.level, alphas, alphas * (dual * centred).sum(0) / freedom, process
            )

        path = solver.path
        line, explained = path.model(alphas), (path.shrinkage(alphas).T * path.projection**2).sum(axis=0)
        noise = np.maximum(path.training.target_spread() - explained, 0) / freedom
        if isinstance(solver, Nystrom):
            expansion, features = solver.expansion(line), FeatureProcess(solver.kernel, solver.features, path, alphas)
            return KernelFit(expansion, expansion.dual, expansion.level, alphas, noise, features)
        dual = block.weights[:, None] * (block.y - line.predict(block.x)) / np.where(alphas > 0, alphas, np.nan)
        # The columns miss nothing of the uncentred linear kernel.
        uncentred = replace(self._scaled(self.gamma), centre=np.zeros_like(self.centre))
        level = line.predict(self.centre[None])[0]
        return KernelFit(line, dual, level, alphas, noise, FeatureProcess(uncentred, _widened, path, alphas))

    def _scaled(self, gamma: float) -> ScaledKernel:
        assert self.kernel is not None
        return ScaledKernel(replace(self.kernel, gamma=gamma), self.centre, np.ones_like(self.centre))


def _widened(x: Floats) -> Floats:
    return np.asarray(x, dtype=np.float64)

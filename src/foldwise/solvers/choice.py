"""The one place that picks a solver, for the search and the estimators alike.

| Rows | Ridge solver |
|---|---|
| more rows than columns, or anything that the others cannot do | `PrimalRidge` |
| more columns than rows, penalised as they stand | `WideRidge` |
| more columns than rows, scaled or filled by each training set | `StandardisedWideRidge` |
| sparse with thousands of columns, for one fit | iteration, by `solve_sparse` |

A kernel is exact up to a number of rows that depends on how often it must be decomposed, and uses landmarks past that.
"""

from dataclasses import dataclass

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import Floats, is_sparse
from foldwise.linalg.devices import on_device
from foldwise.linalg.memory import require_memory
from foldwise.solvers.exact_kernel import ExactKernel
from foldwise.solvers.expansion import ScaledKernel
from foldwise.solvers.folded import FoldedRows
from foldwise.solvers.nystrom import Nystrom
from foldwise.solvers.path import Specification
from foldwise.solvers.penalties import Penalties
from foldwise.solvers.refinement import Solution
from foldwise.solvers.ridge import PrimalRidge, RidgeProblem
from foldwise.solvers.wide import StandardisedWideRidge, WideRidge
from foldwise.tables.blocks import ArrayRows

MOST_SPARSE_COLUMNS = 2000  # past this, one fit is quicker by iteration than from moments
MOST_VALIDATED_SPARSE_COLUMNS = 10_000  # each summary then takes 0.8 GB
MOST_SPARSE_DUAL_ROWS = 5000


@dataclass(frozen=True)
class KernelBudget:
    """How large a kernel may be. Each budget allows several seconds of decompositions on two cores."""

    most_exact_rows: int
    landmarks: int
    matrices: int  # of (rows, rows), that the exact form holds at once
    local_rows: int = 0  # in each local solve beside the landmarks

    def is_exact(self, rows: int) -> bool:
        return rows <= self.most_exact_rows

    def require_memory(self, rows: int) -> None:
        remedy = "Use landmarks (the default at this size), or fewer rows."
        require_memory(8.0 * self.matrices * rows**2, f"The exact kernel form for {rows:,} rows", remedy)


ONE_FIT = KernelBudget(15_000, 1000, 2)  # one Cholesky factor
WIDTH_SEARCH = KernelBudget(5000, 1000, 8)  # an eigendecomposition for each width
NESTED_WIDTH_SEARCH = KernelBudget(2000, 600, 8)  # the same again in each outer fold
# An inverse in each outer fold, at each --effort.
LEARNED = {
    "quick": KernelBudget(1000, 300, 4, 400),
    "normal": KernelBudget(2500, 400, 4, 800),
    "deep": KernelBudget(8000, 1500, 4, 2000),
}


def require_summary_memory(rows: int, columns: int, subfolds: int) -> None:
    """Refuse a fit from summaries that would not fit in memory. The numbers of copies were measured."""
    needed = 8.0 * columns * ((2 * subfolds + 20) * columns if rows > columns else 10 * rows)
    remedy = "Use fewer folds, or fewer columns with --features or --drop."
    require_memory(needed, f"Validating {rows:,} rows of {columns:,} terms in {subfolds:,} parts", remedy)


def ridge_solver(data: FoldedRows, problem: RidgeProblem) -> PrimalRidge:
    """The solver that cross-validates this problem quickest."""
    rows, specification = data.rows, problem.specification
    if _suits_dual(data, problem):
        return (WideRidge if specification.as_given else StandardisedWideRidge)(data, problem)
    if _is_sparse(data) and rows.width > MOST_VALIDATED_SPARSE_COLUMNS:
        raise FoldwiseError(
            f"Exact cross-validation of {rows.count:,} by {rows.width:,} sparse values would need too "
            "much memory. Use Ridge, which iterates, in a grid search."
        )
    return PrimalRidge(data, problem)


def solve_ridge(rows: ArrayRows, specification: Specification, alphas: Floats) -> Solution:
    """One fit to all the rows, at one penalty or at one for each target."""
    data, problem = FoldedRows.whole(rows), RidgeProblem(specification, Penalties(alphas))
    if not (_is_sparse(data) and rows.width > MOST_SPARSE_COLUMNS):
        return ridge_solver(data, problem).solve(alphas)
    if specification.free is not None:
        raise FoldwiseError(f"unpenalized needs dense input, or at most {MOST_SPARSE_COLUMNS} sparse columns.")
    from foldwise.solvers.sparse import solve_sparse

    def iterated(steps: int) -> Solution | None:
        line = solve_sparse(rows.block, np.broadcast_to(alphas, rows.block.y.shape[1]), specification.intercept, steps)
        return Solution(line) if line else None

    found = None
    if _suits_dual(data, problem) and len(alphas) == 1:
        # Iterate first, for about half as long as the direct solve would take.
        steps = 8 * rows.count**2 // ((rows.block.x.size + 4 * rows.width) * rows.block.y.shape[1] + 50_000)
        found = (iterated(min(steps, 300)) if steps > 50 else None) or WideRidge(data, problem).solve_dual(alphas)
    if found := found or iterated(20 * min(rows.count, rows.width) + 100):
        return found
    raise FoldwiseError("The sparse solver did not converge: columns are nearly dependent. Raise alpha.")


def kernel_solver(
    data: FoldedRows,
    penalties: Penalties,
    intercept: bool,
    kernel: ScaledKernel,
    landmarks: Floats | None,
    *,
    rough: bool = False,
) -> ExactKernel | Nystrom:
    """Exact where there are no landmarks, which a `KernelBudget` decides. For `rough`, see `Nystrom`."""
    if landmarks is None:
        return ExactKernel(data, penalties, intercept, kernel)
    return Nystrom(data, penalties, intercept, kernel, landmarks, rough=rough)


def _is_sparse(data: FoldedRows) -> bool:
    return isinstance(data.rows, ArrayRows) and is_sparse(data.rows.block.x)


def _suits_dual(data: FoldedRows, problem: RidgeProblem) -> bool:
    """The dual form needs a penalty on every column, and rows that are NumPy's or SciPy's."""
    rows, specification = data.rows, problem.specification
    used = rows.width if specification.used is None else np.count_nonzero(specification.used)
    penalised = specification.free is None and (problem.penalties is None or problem.penalties.alphas.all())
    elsewhere = isinstance(rows, ArrayRows) and on_device(rows.block.x)
    too_many = _is_sparse(data) and rows.count > MOST_SPARSE_DUAL_ROWS
    return bool(used > rows.count > 1 and penalised and not (problem.log_target or elsewhere or too_many))

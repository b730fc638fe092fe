"""Ridge and least squares by LSMR, for sparse matrices with too many columns to form X'X.

Centring and scaling are applied inside the products, so the matrix stays sparse.
"""

from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsmr

from foldwise.linalg.arrays import Floats
from foldwise.linalg.threads import one_blas_thread
from foldwise.solvers.linear import Linear
from foldwise.tables.blocks import Block


def solve_sparse(block: Block, alphas: Floats, intercept: bool, steps: int) -> Linear | None:
    """Solve with one penalty for each target. Return None if LSMR does not converge within `steps`.

    A penalty of zero gives the fit of least norm in standardised columns.
    """
    x: Any = block.x
    weight, (count, width) = block.weights, x.shape
    root, total = np.sqrt(weight), weight.sum()
    centre, level = weight @ x / total * intercept, weight @ block.y / total * intercept
    spread = _spread(x, weight, centre)
    used = np.flatnonzero(spread > 1e-28 * total * centre**2)
    x, spread, means = x if len(used) == width else x[:, used], spread[used], centre[used]
    # With more columns than rows, most directions are determined by the penalty alone. Giving the rarely filled
    # columns a common scale keeps the singular values of those directions together, so they cost LSMR one step.
    rare = np.sort(spread)[-count // 10] if len(used) > count else 0.0
    transposed = x.T

    def solve(y: Floats, alpha: float) -> Floats | None:
        unit = (np.maximum(spread, rare if alpha else 0.0) + alpha) ** -0.5
        damping = np.sqrt(alpha) * unit

        def forward(v: Floats) -> Floats:
            weights = unit * v
            return np.concatenate([root * (x @ weights - means @ weights), damping * v])

        def backward(u: Floats) -> Floats:
            top = root * u[:count]
            return np.asarray(unit * (transposed @ top - means * top.sum()) + damping * u[count:])

        operator = LinearOperator((count + len(used), len(used)), forward, backward, dtype=np.float64)
        right = np.concatenate([root * y, np.zeros(len(used))])
        found, stop = lsmr(operator, right, atol=1e-14, btol=1e-14, conlim=0, maxiter=steps)[:2]
        return None if stop == 7 else np.asarray(found * unit)

    weights = np.zeros((width, len(alphas)))
    with one_blas_thread():
        for target, alpha in enumerate(alphas if len(used) else ()):
            if (found := solve(block.y[:, target] - level[target], alpha)) is None:
                return None
            weights[used, target] = found
    return Linear(centre, weights, level)


def _spread(x: Any, weight: Floats, centre: Floats) -> Floats:
    """Each column's sum of squares about its centre.

    Where the quick formula would lose digits, the stored entries and the zeros are summed separately.
    """
    total = weight.sum()
    spread: Floats = weight @ type(x)((x.data**2, x.indices, x.indptr), x.shape) - total * centre**2
    if len(far := np.flatnonzero(spread < total * centre**2)):
        entries = x[:, far].tocoo()
        empty = np.maximum(total - np.bincount(entries.col, weight[entries.row], len(far)), 0)
        empty[np.bincount(entries.col, minlength=len(far)) == len(weight)] = 0
        squares = weight[entries.row] * (entries.data - centre[far][entries.col]) ** 2
        spread[far] = np.bincount(entries.col, squares, len(far)) + empty * centre[far] ** 2
    return spread

"""Ridge and least squares by LSMR, for sparse matrices with too many columns for their moments.

Centring and scaling are applied inside the products, so the matrix stays sparse.
"""

from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsmr

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import Floats
from foldwise.models.linear import Linear
from foldwise.tables.blocks import Block


def solve_sparse(block: Block, alphas: Floats, intercept: bool) -> Linear:
    """One penalty for each target. At zero, the fit of least norm in standardised columns."""
    x: Any = block.x
    weight, (count, width) = block.weights, x.shape
    root, total = np.sqrt(weight), weight.sum()
    centre, level = weight @ x / total * intercept, weight @ block.y / total * intercept
    # Sum the filled and the empty cells apart, so that nothing cancels.
    cell_weight = np.repeat(weight, np.diff(x.indptr))
    empty = np.maximum(total - np.bincount(x.indices, cell_weight, width), 0)
    empty[np.bincount(x.indices, minlength=width) == count] = 0
    spread = np.bincount(x.indices, cell_weight * (x.data - centre[x.indices]) ** 2, width) + empty * centre**2
    varies = spread > 1e-28 * total * centre**2

    def solve(y: Floats, alpha: float) -> Floats:
        unit = np.where(varies, spread + alpha, np.inf) ** -0.5
        damping = np.sqrt(alpha) * unit

        def forward(v: Floats) -> Floats:
            return np.concatenate([root * (x @ (unit * v) - centre @ (unit * v)), damping * v])

        def backward(u: Floats) -> Floats:
            top = root * u[:count]
            return np.asarray(unit * (top @ x - centre * top.sum()) + damping * u[count:])

        operator = LinearOperator((count + width, width), forward, backward, dtype=np.float64)
        right = np.concatenate([root * y, np.zeros(width)])
        found, stop = lsmr(operator, right, atol=1e-14, btol=1e-14, conlim=0, maxiter=20 * min(x.shape) + 100)[:2]
        if stop == 7:
            raise FoldwiseError("The sparse solver did not converge: columns are nearly dependent. Raise alpha.")
        return np.asarray(found * unit)

    weights = [solve(y, alpha) for y, alpha in zip((block.y - level).T, alphas, strict=True)]
    return Linear(centre, np.stack(weights, axis=1), level)

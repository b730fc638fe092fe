"""Operations on sparse rows, in SciPy's CSR form, that keep them sparse."""

from typing import Any

import numpy as np

from foldwise.linalg.arrays import Floats, Mask

# A direction is weak if its eigenvalue is below this share of the largest. Cross-products give weak directions
# inaccurately, so those are computed from the rows.
WEAK = 1e-3
MOST_DENSE_ENTRIES = 20_000_000


def mostly_filled(x: Any) -> Mask:
    """The columns that can be centred without making x much denser."""
    return np.asarray(2 * np.bincount(x.indices, minlength=x.shape[1]) > x.shape[0])


def shifted(x: Any, origin: Floats) -> Any:
    """x - origin, for an origin that is zero in the mostly empty columns."""
    return x - type(x)(np.ones((x.shape[0], 1))) @ type(x)(origin[None]) if origin.any() else x


def split_by_strength(
    x: Any, offset: Floats, root: Floats, y: Floats, products: Floats
) -> tuple[Floats, Floats, Floats, Floats] | None:
    """Block Gram-Schmidt on X = root * (x - offset), given X'X. None if too many directions are weak.

    Let Q be an orthonormal basis of the strong directions, which is never formed, and let W hold the weak ones. The
    result is Q'X, Q'Y, the part of [XW | Y] outside Q's span, and the matrix that maps W back to X's columns.
    """
    varies = np.flatnonzero(products.diagonal() > 0)
    size = np.sqrt(products.diagonal()[varies, None])
    squares, vectors = np.linalg.eigh(products[np.ix_(varies, varies)] / size / size.T)
    weak = int(np.count_nonzero(squares < WEAK * squares.max(initial=0)))
    if weak * len(y) > MOST_DENSE_ENTRIES:
        return None
    forward, back = np.zeros((2, len(offset), len(varies)))
    forward[varies], back[varies] = vectors / size, vectors * size
    values = np.sqrt(squares[weak:])
    basis = forward[:, weak:] / values

    def times(right: Floats) -> Floats:
        return np.asarray(root * (x @ right - offset @ right))

    outside, inside = np.hstack([times(forward[:, :weak]), y]), np.zeros((len(values), weak + y.shape[1]))
    for _ in range(2):  # the second round removes the rounding error of the first
        weighted = root * outside
        along = basis.T @ (x.T @ weighted - np.outer(offset, weighted.sum(axis=0)))
        outside -= times(basis @ along)
        inside += along
    upper = (back[:, weak:] * values).T + inside[:, :weak] @ back[:, :weak].T
    return upper, inside[:, weak:], outside, back[:, :weak].T

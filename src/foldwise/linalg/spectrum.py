"""Decompositions of a summary, which also decide its numerical rank."""

from dataclasses import dataclass

import numpy as np
import scipy

from foldwise.linalg.arrays import EPSILON, Floats, Mask
from foldwise.linalg.devices import beside, eigh, namespace, svd, take, to_numpy, zeros
from foldwise.linalg.moments import Imprecise, Moments, Products
from foldwise.linalg.threads import for_scipy

# Past this condition number of X'X, fewer than about half the digits would survive in cross-products.
CONDITION_LIMIT = 1e8
# Past this ratio between columns' sums of squares, an ordinary decomposition loses the small columns' digits.
GRADED = 1e5


@dataclass(frozen=True)
class Spectrum:
    """The thin singular value decomposition X diag(unit) = U diag(values) vectors'."""

    values: Floats  # (rank,)
    vectors: Floats  # (columns, rank)
    projection: Floats  # (rank, targets): U'Y
    rounding: float  # about the relative error of a solution


def spectrum(moments: Moments, unit: Floats, binary: Mask, floor: float = 0.0) -> Spectrum:
    """Decompose the columns, each multiplied by its entry of `unit`. No column may be constant.

    `floor` is the smallest penalty that will be added to the squared singular values. `binary` marks the columns of
    zeros and ones. A dependence among those is known to be exact, so it need not be confirmed with QR factors.
    """
    spread = moments.spread() * unit**2
    if not len(spread):
        return Spectrum(np.zeros(0), zeros(moments.x, 0, 0), zeros(moments.x, 0, len(moments.rest)), EPSILON)
    if spread.max() > (GRADED if isinstance(moments, Products) else GRADED**2) * spread.min():
        sizes = np.sqrt(spread)
        return _regraded(spectrum(moments, unit / sizes, binary, floor / spread.max()), sizes)
    if isinstance(moments, Products):
        return _of_products(moments, unit, binary, floor)
    return _of_factors(moments, unit)


def inverse_root(matrix: Floats) -> tuple[Floats, float] | None:
    """A matrix B with B B' = inverse(matrix), by Cholesky, and its relative error. None if it is ill-conditioned."""
    unit = matrix.diagonal() ** -0.5
    balanced = matrix * unit * unit[:, None]
    with for_scipy(2 / 3 * len(matrix) ** 3):
        upper, failed = scipy.linalg.lapack.dpotrf(balanced)
        reciprocal = 0 if failed else scipy.linalg.lapack.dpocon(upper, np.abs(balanced).sum(axis=0).max())[0]
        if reciprocal * CONDITION_LIMIT < 1:
            return None
        return unit[:, None] * scipy.linalg.lapack.dtrtri(upper, overwrite_c=True)[0], EPSILON / reciprocal


def positive_solve(matrix: Floats, right: Floats) -> Floats:
    """Solve a positive definite system. It uses NumPy's Cholesky, which lets other threads run, unlike SciPy's."""
    return np.asarray(scipy.linalg.lapack.dpotrs(np.linalg.cholesky(matrix).T, right)[0])


def inverse_factor(matrix: Floats) -> Floats:
    """The lower triangular R with R' R = matrix^-1.

    It works by halves, so that most of the time goes to NumPy's products, which let other threads run.
    """
    if (size := len(matrix)) <= 100:
        return np.asarray(scipy.linalg.lapack.dtrtri(np.linalg.cholesky(matrix).T, overwrite_c=True)[0].T)
    first, second, root = slice(size // 2), slice(size // 2, None), np.zeros((size, size))
    root[first, first] = top = inverse_factor(matrix[first, first])
    across = matrix[second, first] @ top.T
    root[second, second] = bottom = inverse_factor(matrix[second, second] - across @ across.T)
    np.matmul(bottom, -across @ top, out=root[second, first])
    return root


def _of_products(moments: Products, unit: Floats, binary: Mask, floor: float) -> Spectrum:
    scale = beside(moments.x, unit)
    squares, vectors = eigh(moments.x * scale * scale[:, None])
    noise = squares[-1] * EPSILON * max(len(unit), 64)
    if weak := int(np.count_nonzero((squares + floor) * CONDITION_LIMIT < squares[-1])):
        if squares[weak - 1] > noise or np.square(to_numpy(vectors[:, :weak])[~binary]).sum() > 1e-14:
            raise Imprecise
        squares, vectors = squares[weak:], vectors[:, weak:]
    values = np.sqrt(np.maximum(squares, squares[-1] * EPSILON))
    projection = (vectors.T * scale) @ moments.y / beside(scale, values[:, None])
    return Spectrum(values, vectors, projection, EPSILON * squares[-1] / (squares[0] + floor))


def _of_factors(moments: Moments, unit: Floats) -> Spectrum:
    root = moments.x * beside(moments.x, unit)
    centred = bool(moments.origin.any() or moments.offset.any())
    rank = moments.count - centred
    if 2 * root.shape[0] < len(unit) and rank > 0:
        # With far more columns than rows, decomposing XX' is much cheaper. It is used if it is well conditioned.
        squares, left = eigh(root @ root.T)
        squares, left = squares[-rank:], left[:, -rank:]
        if squares[0] * CONDITION_LIMIT > 100 * squares[-1]:
            values = np.sqrt(squares)
            rounding = EPSILON * squares[-1] / squares[0]
            return Spectrum(values, root.T @ (left / beside(root, values)), left.T @ moments.y, rounding)
    xp = namespace(root)
    left, values, right = svd(root)
    # A direction is dropped if rounding error could explain it. That error comes from the decomposition, and from
    # the entries of X themselves, in proportion to their size.
    entries = beside(root, np.sqrt(moments.weight) * np.abs(moments.mean[: len(unit)]) * unit)
    values, blur = to_numpy(values), to_numpy(xp.linalg.vector_norm(right * entries, axis=1))
    kept = np.flatnonzero((values > EPSILON * (128 * values[0] + 16 * blur)) | (np.arange(len(values)) == 0))
    rounding = EPSILON * values[0] / values[kept[-1]]
    return Spectrum(values[kept], take(right, kept).T, take(left, kept, 1).T @ moments.y, rounding)


def _regraded(balanced: Spectrum, sizes: Floats) -> Spectrum:
    """The spectrum of columns of these sizes, given the spectrum of the same columns scaled to equal size.

    It uses Jacobi's SVD, which keeps the small singular values accurate.
    """
    basis, projection = to_numpy(balanced.vectors), balanced.projection  # only LAPACK has this method
    root = sizes[:, None] * basis * balanced.values  # (columns, rank)
    values, vectors, turn, work, _, info = scipy.linalg.lapack.dgejsv(root, joba=2, jobu=0, jobv=0, jobr=0, jobp=0)
    if info:
        raise np.linalg.LinAlgError("Jacobi's SVD did not converge")
    values *= work[0] / work[1]
    # A large column has tiny entries in the weak directions, below the rounding of `vectors`. The inverse
    # of the balanced decomposition gives those to full relative accuracy.
    if len(sizes) <= 2 * len(values):
        inverse = basis / balanced.values / sizes[:, None] @ turn * values
        null = np.linalg.qr(basis, "complete")[0][:, len(values) :]
        null = np.where(np.linalg.norm(null, axis=1) > 1e-9, 1 / sizes, 0)[:, None] * null
        # With its largest rows first, a pivoted QR keeps every row's digits, however their sizes differ.
        order = np.argsort(-np.abs(null).max(axis=1, initial=0))
        null[order] = scipy.linalg.qr(null[order], mode="economic", pivoting=True)[0]
        inverse -= null @ (null.T @ inverse)
        vectors = np.where(sizes[:, None] > values, inverse, root @ turn / values)
    return Spectrum(values, beside(projection, vectors), beside(projection, turn.T) @ projection, balanced.rounding)

"""Ridge in its (rows, rows) form, for kernels and for more columns than rows.

Let K be the kernel matrix, centred for the unpenalised intercept and scaled by root weights, and
G = (K + alpha I)^-1. The dual coefficients are G y, and for any held-out set H the residuals of the fit
without H are (G_HH)^-1 (G y)_H. So one eigendecomposition, at rows^3, serves every penalty and every fold.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from scipy import linalg

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import EPSILON, Floats, Integers, Mask, is_sparse, row_squares, runs
from foldwise.linalg.sparse import mostly_filled, shifted
from foldwise.linalg.spectrum import CONDITION_LIMIT, positive_solve
from foldwise.linalg.threads import each, for_scipy
from foldwise.solvers.linear import Linear


@dataclass(frozen=True)
class Dual:
    """The centred, weighted problem of one training set."""

    matrix: Floats  # (rows, rows)
    y: Floats  # (rows, targets)
    root: Floats  # (rows,): root weights
    share: Floats  # (rows,): each row's part in a mean; zero without an intercept
    kernel_means: Floats
    target_means: Floats

    @classmethod
    def of(cls, kernel: Floats, y: Floats, weight: Floats | None, intercept: bool) -> Dual:
        """Takes over `kernel`, to spare a copy."""
        root = np.ones(len(y)) if weight is None else np.sqrt(weight)
        share = root**2 / (root @ root) * intercept
        means, levels = times_vector(kernel, share), share @ y
        if not np.isfinite(means).all() or not np.isfinite(kernel.trace()):
            raise FoldwiseError("The kernel matrix contains NaN or infinity. Remove or rescale extreme values.")
        half = means - (share @ means) / 2
        kernel -= half
        kernel -= half[:, None]
        if weight is not None:
            kernel *= root
            kernel *= root[:, None]
        return cls(kernel, (y - levels) * root[:, None], root, share, means, levels)

    def expansion(self, solved: Floats) -> tuple[Floats, Floats]:
        """From G y, (rows, ..., targets): the coefficients of the uncentred kernel, and the level."""
        dual = (solved.T * self.root).T
        dual -= np.multiply.outer(self.share, dual.sum(axis=0))
        return dual, self.target_means - np.tensordot(self.kernel_means, dual, 1)

    def linear(self, solved: Floats, x: Any, centre: Floats) -> Linear:
        """The weights of a fit with the kernel that `linear_kernel` gives."""
        dual, level = self.expansion(solved)
        pieces = _centred_pieces(x, centre)
        return Linear(centre, np.concatenate([piece.T @ dual for piece in pieces]), level)

    def paired(self, alphas: Floats) -> Floats:
        """G y, (rows, outputs): one target at each of the penalties, or each target at its own."""
        targets = self.y.shape[1]
        if targets == 1 < len(alphas):
            return self.solved_in_place(alphas)[:, :, 0]
        solved, alphas = np.empty_like(self.y), np.broadcast_to(alphas, targets)
        for alpha in np.unique(alphas):
            solved[:, alphas == alpha] = self.solve(alpha, self.y[:, alphas == alpha])
        return solved

    def solve(self, alpha: float, right: Floats) -> Floats:
        """G @ right, by Cholesky unless the penalty is too small to keep that safe."""
        if not self.suits_cholesky(alpha):
            path = self.path()
            inverse = np.where(path.values > 0, path.values + alpha, np.inf) ** -1.0
            found: Floats = path.vectors @ (inverse[:, None] * (path.vectors.T @ right))
            return found
        # Where float32 keeps two digits or more, its factor takes half the time, and refinement restores the rest.
        rough = alpha > 1e-5 * self.matrix.trace() and len(right) > 1000 * right.shape[1]
        factor = self.cholesky(alpha, np.float32 if rough else np.float64), True
        if not rough:
            return np.asarray(linalg.cho_solve(factor, right / alpha, check_finite=False))
        solved, rest, left, before = np.zeros_like(right), right, 1.0, np.inf
        whole = np.abs(right).max(axis=0) + 1e-300
        while 16 * EPSILON < left < before / 4:
            solved += linalg.cho_solve(factor, (rest / whole).astype(np.float32), check_finite=False) * (whole / alpha)
            rest = right - np.stack([times_vector(self.matrix, one) for one in solved.T], 1) - alpha * solved
            left, before = np.abs(rest / whole).max(), left
        return solved

    def suits_cholesky(self, alpha: float) -> bool:
        """Whether the penalty keeps the rounded matrix positive."""
        return bool(alpha > 1e-11 * self.matrix.trace())

    def cholesky(self, alpha: float, dtype: Any) -> Floats:
        """The Cholesky factor of K / alpha + I, in the lower triangle."""
        scaled = np.empty_like(self.matrix, dtype=dtype)
        np.multiply(self.matrix, 1 / alpha, out=scaled, casting="same_kind")
        np.fill_diagonal(scaled, scaled.diagonal() + 1)
        try:
            with for_scipy(len(scaled) * scaled.nbytes / 24):
                return np.asarray(linalg.cho_factor(scaled.T, lower=True, overwrite_a=True, check_finite=False)[0])
        except np.linalg.LinAlgError:
            raise _indefinite() from None

    def solved_in_place(self, alphas: Floats) -> Floats:
        """G y, (rows, alphas, targets), from one tridiagonalisation: a third of an eigendecomposition's cost.

        It uses up the matrix, to spare a copy.
        """
        count, targets = self.y.shape
        if count < 3 or not self.suits_cholesky(alphas.min()):
            return self.path().solved(alphas)
        lapack = linalg.lapack
        packed, diagonal, beside, scalars, _ = lapack.dsytrd(self.matrix.T, True, 64 * count, overwrite_a=True)
        # The reflectors are all but the first row. Seen one entry on, they need no copy, and end in a row of zeros.
        packed[0] = 0
        reflectors = packed.ravel("F")[1 : 1 - count].reshape(count, count - 1, order="F")

        def turned(columns: Floats, transposed: str) -> Floats:
            rest = np.roll(columns, -1, axis=0)
            work = 64 * rest.shape[1] + 4160 if rest.shape[1] > 4 else rest.shape[1]  # few columns gain from no blocks
            rest = lapack.dormqr("L", transposed, reflectors, scalars, rest, work)[0]
            return np.asarray(np.roll(rest, 1, axis=0))

        right = turned(self.y, "T")
        solutions = [lapack.dptsv(diagonal + alpha, beside, right)[2:] for alpha in alphas]
        if any(failed for _, failed in solutions):
            raise _indefinite()
        return turned(np.hstack([solution for solution, _ in solutions]), "N").reshape(count, len(alphas), targets)

    def solution_at(self, alpha: float) -> DualSolution:
        """G for one penalty, by Cholesky where that is safe. It uses up the matrix, to spare a copy."""
        if not self.suits_cholesky(alpha):
            return self.path()
        matrix, constant = self.matrix, self.root / np.linalg.norm(self.root) * self.share.any()
        size = matrix.diagonal().mean()
        matrix.flat[:: len(matrix) + 1] += alpha
        # Lifting the constant's eigenvalue from alpha keeps its removal from cancelling.
        matrix += np.outer(constant, size * constant)
        try:
            half = linalg.lapack.dtrtri(np.linalg.cholesky(matrix).T, overwrite_c=True)[0]
        except np.linalg.LinAlgError:
            raise _indefinite() from None
        half = linalg.blas.dger(-1.0, constant, times_vector(half.T, constant), a=half, overwrite_a=True)
        return DualPoint(self, half)

    def path(self) -> DualPath:
        matrix, centred = self.matrix, self.share.any()
        if centred:
            # Centring leaves the constant with eigenvalue zero. Move it clear of the rest, and drop it.
            size = np.abs(matrix.diagonal()).max() or 1.0
            matrix = matrix - np.outer(self.root * (size / (self.root @ self.root)), self.root)
        values, vectors = np.linalg.eigh(matrix)
        values, vectors = values[int(centred) :], vectors[:, int(centred) :]
        largest = max(values.max(initial=0), np.abs(self.kernel_means).max() * (self.root @ self.root))
        if values.min(initial=0) < -1e-6 * largest:
            raise _indefinite()
        values[values < 16 * EPSILON * largest] = 0
        return DualPath(self, values, np.ascontiguousarray(vectors), vectors.T @ self.y)


@dataclass(frozen=True)
class DualSolution(ABC):
    """G, less the constant direction, in a form from which the residuals of any fit to fewer rows follow."""

    problem: Dual

    @abstractmethod
    def solved(self, alphas: Floats) -> Floats:
        """G y, (rows, alphas, targets)."""

    @abstractmethod
    def paired(self, alphas: Floats) -> Floats:
        """G y, (rows, outputs): one target at each of the penalties, or each target at its own."""

    @abstractmethod
    def _diagonal(self, alphas: Floats) -> Floats:
        """The diagonal of G, (rows, alphas)."""

    @abstractmethod
    def _blocks(self, alpha: float, sets: Sequence[Integers]) -> Iterator[Floats]:
        """G_HH for each set H."""

    def training_residuals(self, alphas: Floats) -> Floats:
        """(rows, alphas, targets)."""
        return self.solved(alphas) * alphas[:, None] / self.problem.root[:, None, None]

    def leave_one_out(self, alphas: Floats) -> Floats:
        """Residuals, (rows, alphas, targets)."""
        return self.solved(alphas) / (self._diagonal(alphas) * self.problem.root[:, None])[:, :, None]

    def held_out(self, alphas: Floats, sets: Sequence[Integers]) -> list[Floats]:
        """For each set, the residuals of the fit without it, (its rows, alphas, targets)."""
        solved, root = self.solved(alphas), self.problem.root

        def at(place: int) -> list[Floats]:
            blocks = zip(self._blocks(alphas[place], sets), sets, strict=True)
            return [positive_solve(block, solved[rows, place]) for block, rows in blocks]

        by_alpha = list(each(at, range(len(alphas)), work=len(alphas) * len(root) ** 3 / 10))
        return [
            np.stack(residuals, axis=1) / root[rows, None, None]
            for rows, *residuals in zip(sets, *by_alpha, strict=True)
        ]


@dataclass(frozen=True)
class DualPoint(DualSolution):
    """G = half @ half.T, for the one penalty that it was made for. Only the blocks that are needed get formed."""

    half: Floats

    def solved(self, alphas: Floats) -> Floats:
        return self.paired(alphas)[:, None]

    def paired(self, alphas: Floats) -> Floats:
        return self.half @ (self.half.T @ self.problem.y)

    def _diagonal(self, alphas: Floats) -> Floats:
        return row_squares(self.half)[:, None]

    def _blocks(self, alpha: float, sets: Sequence[Integers]) -> Iterator[Floats]:
        half = self.half
        if sum(len(rows) ** 2 for rows in sets) > len(half) ** 2:  # the sets overlap so much that G costs less
            inverse = half @ half.T
            return (inverse[rows][:, rows] for rows in sets)
        return ((part := half[rows]) @ part.T for rows in sets)


@dataclass(frozen=True)
class DualPath(DualSolution):
    """The eigendecomposition of K, which holds for every penalty."""

    values: Floats
    vectors: Floats
    projection: Floats  # (rank, targets)

    def solved(self, alphas: Floats) -> Floats:
        scaled = self.projection[:, None] / (self.values[:, None] + alphas)[:, :, None]
        return np.tensordot(self.vectors, scaled, 1)

    def paired(self, alphas: Floats) -> Floats:
        found: Floats = self.vectors @ (self.projection / (self.values[:, None] + alphas))
        return found

    def held_out(self, alphas: Floats, sets: Sequence[Integers]) -> list[Floats]:
        """With many targets, it is quicker to find the matrices that take their projection to the residuals."""
        (rank, targets), held = self.projection.shape, sum(map(len, sets))
        if 2 * targets < rank or held > len(self.vectors):
            return super().held_out(alphas, sets)

        def of(rows: Integers) -> Floats:
            own, matrices = self.vectors[rows], np.empty((len(rows), len(alphas), rank))
            for place, alpha in enumerate(alphas):
                scaled = own / (self.values + alpha)
                inverse = positive_solve(scaled @ own.T, np.eye(len(rows))) / self.problem.root[rows, None]
                matrices[:, place] = inverse @ scaled
            return (matrices.reshape(-1, rank) @ self.projection).reshape(len(rows), len(alphas), targets)

        return list(each(of, sets, work=held * len(alphas) * rank * targets))

    def too_coarse(self, alphas: Floats, limit: float = CONDITION_LIMIT) -> Mask:
        """The penalties at which products of rows leave too few digits."""
        return np.asarray((self.values.min(initial=np.inf) + alphas) * limit < self.values.max(initial=0))

    def degrees_of_freedom(self, alphas: Floats) -> Floats:
        return np.asarray((self.values / (self.values + alphas[:, None])).sum(axis=1) + self.problem.share.any())

    def _diagonal(self, alphas: Floats) -> Floats:
        return np.asarray(np.square(self.vectors) @ (1 / (self.values[:, None] + alphas)))

    def _blocks(self, alpha: float, sets: Sequence[Integers]) -> Iterator[Floats]:
        return DualPoint(self.problem, self.vectors * (self.values + alpha) ** -0.5)._blocks(alpha, sets)


def times_vector(kernel: Floats, vector: Floats) -> Floats:
    """kernel @ vector, without waking NumPy's threads, which would triple the time of SciPy's next factorisation."""
    return np.asarray(np.einsum("ij,j->i", kernel, vector) if 10_000 < kernel.size < 1e7 else kernel @ vector)


def linear_kernel(x: Any, intercept: bool) -> tuple[Floats, Floats]:
    """A centre, and the products of the rows about it. It is zero unless the offset would cost digits."""
    centre = np.zeros(x.shape[1])
    if is_sparse(x):
        if intercept:
            centre = x.mean(axis=0) * mostly_filled(x)
        x = shifted(x, centre)
        return centre, (x @ x.T).toarray()
    with np.errstate(over="ignore", invalid="ignore"):
        few = x[:: len(x) // 8 + 1]
        if intercept and np.square(few.mean(axis=0)).sum() > 16 * few.var(axis=0).sum():
            centre = x.mean(axis=0, dtype=np.float64)
        return centre, reduce(operator.iadd, (piece @ piece.T for piece in _centred_pieces(x, centre)))


def standardised_kernel(x: Floats, centre: Floats, unit: Floats) -> Floats:
    """The products of the rows of (x - centre) * unit."""

    def products(columns: slice) -> Floats:
        piece = x[:, columns] - centre[columns]
        piece *= unit[columns]
        found: Floats = piece @ piece.T
        return found

    return reduce(operator.iadd, map(products, runs(len(unit), max(500_000 // len(x), len(x)))))


def _centred_pieces(x: Any, centre: Floats) -> Iterator[Floats]:
    """Runs of columns, so that x is never copied whole."""
    if is_sparse(x):
        yield shifted(x, centre)
    elif x.dtype == np.float64 and not centre.any():
        yield x
    else:
        yield from (x[:, columns] - centre[columns] for columns in runs(len(centre), 2048))


def _indefinite() -> FoldwiseError:
    return FoldwiseError(
        "The kernel matrix is not positive semi-definite. Check a precomputed kernel, or give a polynomial "
        "kernel a whole degree and a coef0 of zero or more."
    )

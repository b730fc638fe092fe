"""The Nystrom method, which turns a large kernel problem back into ridge on a few columns.

With landmarks L, the fit is k(x, L) a, under the penalty alpha a' K_LL a. Whitening the features by K_LL^(-1/2) makes
that plain ridge, with all its penalties, leave-one-out and variances, at 3 * rows * landmarks^2 a pass.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from foldwise.linalg.arrays import Floats, Mask
from foldwise.linalg.moments import Products
from foldwise.linalg.spectrum import positive_solve
from foldwise.linalg.threads import one_blas_thread
from foldwise.solvers.expansion import Expansion, ScaledKernel
from foldwise.solvers.folded import FoldedRows
from foldwise.solvers.kernels import squared_distances
from foldwise.solvers.linear import Linear
from foldwise.solvers.path import Path, Specification
from foldwise.solvers.penalties import Penalties
from foldwise.solvers.ridge import PrimalRidge, RidgeProblem
from foldwise.solvers.scores import Scores, Scoring
from foldwise.solvers.solver import SQUARED_ERROR, Solver
from foldwise.solvers.splits import CrossValidation, Split, all_splits, spans
from foldwise.solvers.squared_error import merged


class Nystrom(Solver):
    """Kernel ridge on landmarks, which are scaled rows, (landmarks, columns).

    `rough` is for one penalty that is not tiny, with an intercept. It skips the whitening, which cuts the pass to a
    third but leaves fewer digits.
    """

    def __init__(
        self,
        data: FoldedRows,
        penalties: Penalties | None,
        intercept: bool,
        kernel: ScaledKernel,
        points: Floats,
        *,
        rough: bool = False,
    ) -> None:
        super().__init__(data, penalties)
        self.kernel, self.points = kernel, points
        among_landmarks = kernel.kernel(points, points)
        self.whitening = None if rough else _whitening(among_landmarks)
        self.features: Callable[[Floats], Floats] = partial(_features, kernel, points, self.whitening)
        self._ridge: PrimalRidge | _LandmarkRidge
        if self.whitening is None:
            self._ridge = _LandmarkRidge(data.mapped(self.features, len(points)), self.penalties, among_landmarks)
        else:
            problem = RidgeProblem(Specification(intercept), penalties)
            self._ridge = PrimalRidge(data.mapped(self.features, self.whitening.shape[1]), problem)

    @property
    def path(self) -> Path:
        """The ridge path of all the rows on the whitened features."""
        assert isinstance(self._ridge, PrimalRidge)
        return self._ridge.path

    def validate(self, runs: Sequence[CrossValidation], scoring: Scoring = SQUARED_ERROR) -> list[Scores]:
        return self._ridge.validate(runs, scoring)

    def fit(self, among: Mask, alphas: Floats) -> Expansion:
        return self.expansion(self._ridge.fit(among, alphas))

    def expansion(self, line: Linear) -> Expansion:
        """A linear function of the features, as a sum of kernels."""
        dual = line.weights if self.whitening is None else self.whitening @ line.weights
        return Expansion(self.kernel, self.points, dual, line.intercept)


class _LandmarkRidge(Solver):
    """Ridge on k(x, L) as it stands, by one Cholesky factor for each training set."""

    def __init__(self, data: FoldedRows, penalties: Penalties, among_landmarks: Floats) -> None:
        super().__init__(data, penalties)
        self.penalty = penalties.alphas.item() * among_landmarks
        self._fits: dict[bytes, Linear] = {}

    def fit(self, among: Mask, alphas: Floats) -> Linear:
        if (key := among.tobytes()) not in self._fits:
            with self._threads():
                moments = merged(self.data.summaries(Products), among)
                matrix, width = moments.x + self.penalty, moments.width
                matrix.flat[:: width + 1] += 1e-13 * matrix.trace()  # K_LL may be singular to rounding
                self._fits[key] = Linear(moments.mean[:width], positive_solve(matrix, moments.y), moments.mean[width:])
        return self._fits[key]

    def validate(self, runs: Sequence[CrossValidation], scoring: Scoring = SQUARED_ERROR) -> list[Scores]:
        """The features are dear, so the training error comes from the same pass as the held-out errors."""
        everything = self.data.everything
        with self._threads():
            self.data.summaries(Products)
            scores = self._refitted([*all_splits(runs), Split(everything, everything)], scoring)
        training = scores.batches(slice(-1, None)).mse
        return [replace(scores.batches(span), training=training) for span in spans(runs)]

    def _threads(self) -> AbstractContextManager[Any]:
        return one_blas_thread()

    def _fitting_work(self) -> float:
        return len(self.penalty) ** 3 / 3


def _features(kernel: ScaledKernel, points: Floats, whitening: Floats | None, x: Floats) -> Floats:
    return kernel(x, points) if whitening is None else kernel(x, points) @ whitening


def _whitening(matrix: Floats) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    kept = values > 1e-10 * values[-1]
    # A rotation changes no fit. It evens out the features' sizes, which spares a far slower decomposition.
    places = np.arange(kept.sum()) + 0.5
    rotation = np.sqrt(2 / len(places)) * np.cos(np.pi / len(places) * np.outer(places, places))
    return np.asarray(vectors[:, kept] / np.sqrt(values[kept]) @ rotation)


def landmarks(x: Floats, weight: Floats, count: int, seed: int) -> Floats:
    """The centres of a few rounds of k-means on a sample, which cover the rows far better than a draw."""
    random = np.random.default_rng(seed)
    sample = random.choice(len(x), min(len(x), 8 * count), replace=False)
    x, weight = np.asarray(x[sample], dtype=np.float64), weight[sample]
    centres = x[np.sort(np.unique(x @ random.normal(size=x.shape[1]), return_index=True)[1])[:count]]
    for _ in range(4):
        pieces = np.array_split(x, len(x) // 500 + 1)
        nearest = np.concatenate([squared_distances(piece, centres).argmin(axis=1) for piece in pieces])
        totals, mass = np.zeros_like(centres), np.bincount(nearest, weight, len(centres))[:, None]
        np.add.at(totals, nearest, x * weight[:, None])
        np.divide(totals, mass, out=centres, where=mass > 0)
    return centres

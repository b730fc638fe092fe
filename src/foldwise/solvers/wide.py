"""Ridge on more columns than rows, in its dual form.

Products of rows square the condition number. Where they leave too few digits, both solvers go back to the QR factors
of `PrimalRidge`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from foldwise.linalg.arrays import Floats, Integers, Mask
from foldwise.linalg.spectrum import CONDITION_LIMIT
from foldwise.linalg.threads import each
from foldwise.solvers.dual import DualPath, standardised_kernel
from foldwise.solvers.exact_kernel import LinearKernel
from foldwise.solvers.folded import FoldedRows
from foldwise.solvers.kernel_matrix import KernelMatrix
from foldwise.solvers.leave_one_out import LARGE_SHARE
from foldwise.solvers.linear import Linear
from foldwise.solvers.path import Path, Prepared, ridge_path
from foldwise.solvers.penalties import Penalties
from foldwise.solvers.refinement import Solution
from foldwise.solvers.ridge import PrimalRidge, RidgeProblem
from foldwise.solvers.scores import Scores, Scoring
from foldwise.solvers.solver import SQUARED_ERROR
from foldwise.solvers.splits import CrossValidation, Split, all_splits, per_training_set, spans
from foldwise.tables.blocks import Block

RANKING_LIMIT = 1e13  # the condition number up to which scores keep about three digits
MOST_KEPT = 10  # decompositions of training sets that will be fitted again


class WideRidge(PrimalRidge):
    """For columns that are penalised as they stand. One product of the rows serves every training set."""

    def __init__(self, data: FoldedRows, problem: RidgeProblem) -> None:
        super().__init__(data, problem)
        self._rows = LinearKernel(data, problem.penalties, problem.specification.intercept)
        self._validated = False

    @cached_property
    def _dual(self) -> LinearKernel | None:
        """The dual solver, if the products of the rows have enough digits for every penalty."""
        path, values = self._rows.path, self._rows.path.values
        least = 2 * values.max() / CONDITION_LIMIT * (not values.all())
        floor = max(least, self._floor(self.data.block.weights.sum()))
        penalties = self.problem.penalties or Penalties.spanning(values[values > 0], floor)
        return None if path.too_coarse(penalties.alphas).any() else self._rows.along(penalties)

    @property
    def penalties(self) -> Penalties:
        return self.problem.penalties or (self._dual.penalties if self._dual else super().penalties)

    def validate(self, runs: Sequence[CrossValidation], scoring: Scoring = SQUARED_ERROR) -> list[Scores]:
        self._validated = True
        if self._dual is None:
            return super().validate(runs, scoring)
        # As in the primal form, scores are those of the fit before any limits on its output.
        return self._dual.validate(runs, replace(scoring, output=SQUARED_ERROR.output))

    def degrees_of_freedom(self, alphas: Floats) -> Floats:
        return (self._dual.path if self._dual else self.path).degrees_of_freedom(alphas)

    def solve(self, alpha: Floats | float) -> Solution:
        return self.solve_dual(np.atleast_1d(alpha)) or super().solve(alpha)

    def solve_dual(self, alphas: Floats) -> Solution | None:
        """None if the products of the rows would leave too few digits."""
        if self._validated:
            return Solution(self._dual.fit(self.data.everything, alphas)) if self._dual else None
        if len(alphas) == 1 and alphas[0] * CONDITION_LIMIT > (problem := self._rows.problem()).matrix.trace():
            return Solution(self._rows.function(problem, problem.paired(alphas)))
        return None


@dataclass(frozen=True)
class Scaling:
    """A training set's columns are (X + X[:, markers] @ fills - centre) * unit."""

    markers: Integers
    fills: Floats
    centre: Floats
    unit: Floats

    @classmethod
    def of(cls, ready: Prepared) -> Scaling:
        unit = np.where(ready.used, ready.strength, np.inf) ** -0.5
        return cls(ready.markers, ready.fills, ready.imputed.mean[: len(unit)], unit)

    def imputed(self, x: Floats) -> Floats:
        return x + x[:, self.markers] @ self.fills if len(self.markers) else x


class StandardisedWideRidge(PrimalRidge):
    """For columns that each training set scales or fills for itself.

    That changes every product of rows, so a training set costs rows^2 * columns and one decomposition.
    """

    def __init__(self, data: FoldedRows, problem: RidgeProblem) -> None:
        super().__init__(data, problem)
        self._kept: dict[bytes, tuple[DualPath, Scaling]] = {}

    def fit(self, among: Mask, alphas: Floats) -> Linear:
        if among.tobytes() not in self._kept:
            return super().fit(among, alphas)
        path, scaling = self._kept[among.tobytes()]
        x = scaling.imputed(self.data.block.take(self.data.positions(among)).x)
        line = path.problem.linear(path.paired(alphas), x, scaling.centre)
        return replace(line, weights=line.weights * scaling.unit[:, None] ** 2).imputing(scaling.markers, scaling.fills)

    def final_path(self, alpha: float) -> Path:
        return self._whole_path()

    def _whole_path(self) -> Path:
        """It comes from factors, which hold for any penalty, so it also serves the final fit."""
        if self._whole is None:
            self._whole = ridge_path(self.moments(self.data.everything), replace(self.specification, marker=None))
        return self._whole

    def _default_penalties(self) -> Penalties:
        """The dual form scores the smallest penalties only roughly, so they count only if they may be the best."""
        penalties, eigenvalues = super()._default_penalties(), 1 / self.path.softness
        rough = (penalties.alphas + eigenvalues.min(initial=np.inf)) * CONDITION_LIMIT < 2 * eigenvalues.max(initial=0)
        return replace(penalties, rough=int(rough.sum()))

    def _held_out(self, runs: Sequence[CrossValidation], scoring: Scoring) -> Scores:
        splits, block = all_splits(runs), self.data.block
        wanted = [run.among for run in runs[1:]] or [split.train for split in splits[:MOST_KEPT]]
        score = partial(self._score, self.penalties.alphas, scoring, {among.tobytes() for among in wanted})
        self.moments(self.data.everything)  # the threads below share the summaries that this makes
        parts, rough = zip(*per_training_set(score, splits, block.count * block.x.size), strict=True)
        scores = Scores.joined(parts)
        for span in spans(runs):
            if np.array(rough[span])[:, self.penalties.reached(scores.batches(span).mean_loss[:, 0])].any():
                self._kept.clear()
                return super()._held_out(runs, scoring)
        return scores

    def _left_out(self, runs: Sequence[CrossValidation], scoring: Scoring) -> list[Scores]:
        """The shortcut keeps each run's scales. Where one row has much say in those, the general form refits it."""
        block, alphas = self.data.block, self.penalties.alphas

        def score(run: CrossValidation) -> Scores | None:
            rows = block.take(self.data.positions(run.among))
            scaling, matrix = self._matrix(run.among, rows)
            path = matrix.on(np.arange(rows.count)).path()
            self._kept[run.among.tobytes()] = path, scaling
            scores = scoring.loss.scores(path.leave_one_out(_ranked(path, alphas)), rows, scoring.batches)
            rough = path.too_coarse(alphas)[self.penalties.reached(scores.mean_loss[:, 0])].any()
            sizes = path.problem.matrix.diagonal()
            return None if rough or sizes.max() > LARGE_SHARE * sizes.sum() else scores

        self.moments(self.data.everything)  # the threads below share the summaries that this makes
        found = [*filter(None, each(score, runs, len(runs) * block.count * block.x.size))]
        if len(found) == len(runs):
            return found
        self._kept.clear()
        return super()._left_out(runs, scoring)

    def _matrix(self, among: Mask, rows: Block) -> tuple[Scaling, KernelMatrix]:
        """The products of these rows, as the training set of these subfolds scales them."""
        scaling = Scaling.of(Prepared.of(self.moments(among), self.specification))
        products = standardised_kernel(scaling.imputed(rows.x), scaling.centre, scaling.unit)
        return scaling, KernelMatrix(products, rows.y, rows.weight, self.specification.intercept)

    def _score(
        self, alphas: Floats, scoring: Scoring, wanted: set[bytes], splits: list[Split]
    ) -> list[tuple[Scores, Mask]]:
        """Score splits that share a training set, and say which penalties have lost digits."""
        block, among = self.data.block, splits[0].train
        (scaling, matrix), train = self._matrix(among, block), self.data.positions(among)
        path = matrix.on(train).path()
        if among.tobytes() in wanted:
            self._kept[among.tobytes()] = path, scaling
        fits = path.problem.expansion(path.solved(_ranked(path, alphas)))
        return [
            (scoring.loss.scores(matrix.residuals(train, test, *fits), block.targets(test)), path.too_coarse(alphas))
            for test in (self.data.positions(split.test) for split in splits)
        ]


def _ranked(path: DualPath, alphas: Floats) -> Floats:
    """A penalty too rough even to rank is NaN. `argmin` takes its score for the best, which forces exact scores."""
    return np.where(path.too_coarse(alphas, RANKING_LIMIT), np.nan, alphas)

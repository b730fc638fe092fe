"""Ridge and least squares from the moments of the columns.

One pass costs rows * columns^2 and summarises each subfold. A training set then costs one decomposition, columns^3,
and its squared error on any other subfolds at every penalty follows from their summaries.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from foldwise.linalg.arrays import Floats, Mask
from foldwise.linalg.devices import on_device
from foldwise.linalg.moments import Factors, Imprecise, Moments, Products
from foldwise.solvers.folded import FoldedRows
from foldwise.solvers.leave_one_out import leave_one_out
from foldwise.solvers.linear import Linear
from foldwise.solvers.path import Path, Specification, path_for, ridge_path, ridge_point
from foldwise.solvers.penalties import Penalties
from foldwise.solvers.refinement import TOLERATED, Solution, solve
from foldwise.solvers.scores import Scores, Scoring, residuals_of
from foldwise.solvers.solver import Solver
from foldwise.solvers.splits import CrossValidation, all_splits, spans
from foldwise.solvers.squared_error import decomposition_work, held_out_errors, merger, squared_error
from foldwise.tables.blocks import Block
from foldwise.tables.summaries import Summaries

LEAST_SPARE_SHARE = 0.2  # of the rows, counted as residual degrees of freedom however many the fit uses


@dataclass(frozen=True)
class RidgeProblem:
    """A ridge model, whichever solver fits it. Least squares is ridge with the one penalty zero."""

    specification: Specification
    penalties: Penalties | None = None  # None follows the spectrum of the rows
    floor: float = 0.0  # the least default penalty, as a share of the standardised columns' total spread
    log_target: bool = False  # the rows hold log(y), so a fit is corrected for the bias of transforming back


class PrimalRidge(Solver):
    """Work starts on cross-products. Once those have proved too coarse, this solver stays with QR factors."""

    def __init__(self, data: FoldedRows, problem: RidgeProblem) -> None:
        super().__init__(data, problem.penalties)
        self.problem, self.specification = problem, problem.specification
        # A penalty makes up for the rank that centring takes from as many rows as columns.
        penalised = problem.penalties is not None and problem.penalties.alphas.all()
        self._kind: type[Moments] = Products if data.rows.count + penalised > data.rows.width else Factors
        self._mergers: dict[type[Moments], Callable[[Mask], Moments]] = {}
        self._whole: Path | None = None

    @property
    def penalties(self) -> Penalties:
        if self._penalties is None:
            self._penalties = self._default_penalties()
        return self._penalties

    @property
    def path(self) -> Path:
        """The path of all the rows, which holds for every one of the penalties."""
        return self.precisely(self._whole_path)

    def precisely[Result](self, work: Callable[[], Result]) -> Result:
        """Do the work, and again on factors if it raises `Imprecise`."""
        with self._threads():
            try:
                return work()
            except Imprecise:
                self._kind, self._whole = Factors, None
                return work()

    def moments(self, among: Mask) -> Moments:
        if (kind := self._kind) not in self._mergers:
            self._mergers[kind] = merger(self.data.summaries(kind))
        return self._mergers[kind](among)

    def fit(self, among: Mask, alphas: Floats) -> Linear:
        def work() -> Linear:
            moments = self.moments(among)
            path, taken = self._along(moments, alphas)
            model = path.model(taken)
            return replace(model, level=model.level + self._bias(moments, path, taken))

        return self.precisely(work)

    def solve(self, alpha: Floats | float) -> Solution:
        """Fit all the rows, and refine the weights if they need it. Many targets get one penalty, or one each."""

        def work() -> Solution:
            moments, path = self.moments(self.data.everything), self._whole
            if path is None:
                path = path_for(moments, self.specification, np.atleast_1d(alpha))
            elif path.rounding > TOLERATED and np.ndim(alpha) == 0 and not on_device(path.directions):
                # Cholesky does not suffer from columns of unequal size, so it may spare the pass of refinement.
                path = ridge_point(moments, self.specification, float(alpha))
            return replace(solve(self.data.rows, path, alpha), moments=moments)

        return self.precisely(work)

    def final_path(self, alpha: float) -> Path:
        """A path for inference on all the rows. Their design already holds their own means in missing cells."""
        return ridge_path(self.moments(self.data.everything), replace(self.specification, marker=None), alpha)

    def degrees_of_freedom(self, alphas: Floats) -> Floats:
        return self.path.degrees_of_freedom(alphas)

    @property
    def _summaries(self) -> Summaries:
        return self.data.summaries(self._kind)

    def _whole_path(self) -> Path:
        if self._whole is None:
            moments = self.moments(self.data.everything)
            floor = self._floor(moments.weight) if self._penalties is None else self._penalties.alphas.min()
            self._whole = ridge_path(moments, self.specification, floor)
        return self._whole

    def _floor(self, weight: float) -> float:
        return self.problem.floor * weight * self.data.rows.width

    def _default_penalties(self) -> Penalties:
        path = self.path
        return Penalties.spanning(1 / path.softness[path.softness > 0], self._floor(path.training.weight))

    def _along(self, moments: Moments, alphas: Floats) -> tuple[Path, Floats]:
        """A training set's path, and the penalties to take along it."""
        if self.problem.log_target:  # its bias needs the degrees of freedom, which the quicker path does not give
            return ridge_path(moments, self.specification, alphas.min()), alphas
        return path_for(moments, self.specification, alphas), alphas

    def _penalties_along(self, path: Path) -> Floats:
        return self.penalties.alphas

    def _fitting_work(self) -> float:
        return decomposition_work(self._summaries)

    def _training_error(self, scoring: Scoring) -> Floats:
        if self.problem.log_target:
            return super()._training_error(scoring)
        alphas = self.penalties.alphas

        def work() -> Floats:
            moments = self.moments(self.data.everything)
            path, taken = (self._whole_path(), alphas) if len(alphas) > 1 else self._along(moments, alphas)
            return squared_error(path, taken, moments).checked() / moments.weight

        return self.precisely(work)

    def _held_out(self, runs: Sequence[CrossValidation], scoring: Scoring) -> Scores:
        if scoring.loss.quantile is not None or self.problem.log_target:
            return super()._held_out(runs, scoring)
        splits, alphas = all_splits(runs), self.penalties.alphas

        def work() -> Scores:
            errors = held_out_errors(self._summaries, splits, lambda moments: self._along(moments, alphas))
            for span in spans(runs):
                reduce(operator.add, errors[span]).checked()
            weights = np.zeros(len(self.data.sizes))
            weights[list(self._summaries)] = [summary.weight for summary in self._summaries.values()]
            held = np.array([weights[split.test].sum() for split in splits])
            return Scores.of_squares(np.stack([error.total for error in errors]), held)

        return self.precisely(work)

    def _leave_one_out(self, among: Mask, scoring: Scoring) -> Scores:
        floor, output, logged = self.penalties.alphas.min(), scoring.output(among), self.problem.log_target
        loss, batches, whole = scoring.loss, scoring.batches, self.data.is_everything(among)

        def work() -> Scores:
            moments = self.moments(among)
            path = self._whole_path() if whole else ridge_path(moments, self.specification, floor)
            alphas = self._penalties_along(path)
            bias = self._bias(moments, path, alphas)

            def tally(block: Block, residuals: Floats) -> Scores:
                if logged:
                    residuals = residuals_of(output, block.y, block.y[:, None] - residuals + np.reshape(bias, (-1, 1)))
                return loss.scores(residuals, block, batches)

            return leave_one_out(self.data.subset(among), path, self.specification, alphas, tally)

        return self.precisely(work)

    def _bias(self, moments: Moments, path: Path, alphas: Floats) -> Floats | float:
        """What to add to a fit of logarithms, since exp(their mean) falls short by the factor exp(variance / 2)."""
        if not self.problem.log_target:
            return 0.0
        spare = np.maximum(1 - path.degrees_of_freedom(alphas) / moments.count, LEAST_SPARE_SHARE)
        return np.asarray(squared_error(path, alphas, moments).total[:, 0] / moments.weight / spare / 2)

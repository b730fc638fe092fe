"""A linear model with a penalty for each band of its columns, which each training set chooses by REML."""

import operator
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
import scipy

from foldwise.linalg.arrays import Floats, Integers, Mask
from foldwise.linalg.moments import Moments, Products
from foldwise.linalg.threads import each
from foldwise.solvers.fixed_effects import WithEffects
from foldwise.solvers.folded import FoldedRows
from foldwise.solvers.linear import Linear
from foldwise.solvers.penalties import Penalties
from foldwise.solvers.reml import FREE, Equations, Penalised, reml
from foldwise.solvers.ridge import LEAST_SPARE_SHARE
from foldwise.solvers.scores import Scores, Scoring, residuals_of, score_rows
from foldwise.solvers.solver import Solver
from foldwise.solvers.splits import CrossValidation, Split, all_splits, per_training_set
from foldwise.solvers.squared_error import CANCELLATION_LIMIT, merger
from foldwise.solvers.uncertainty import Uncertainty
from foldwise.tables.blocks import ArrayRows, Block
from foldwise.tables.keyed_sums import KeyedSums
from foldwise.tables.summaries import Summaries, merge_summaries, summarise_subfolds

DEPENDENT = 1e-11  # a free column is dropped if the others leave under this share of its variance
ROUGHLY = 0.1  # the tolerance of a fit that only scores a candidate


@dataclass(frozen=True)
class AdditiveProblem:
    band: Integers  # of each column, or FREE
    standardised: Mask  # whether a column's penalty follows its spread
    labels: int = 0  # how many there are, if one more column numbers labels that are shrunk too
    log_target: bool = False
    exact_scores: bool = True  # or else a split's search starts from, and ends near, that of the rows around it
    pooling: float = 0.0  # see `Equations`
    dropped: Mask | None = None  # free columns that are left out
    levels: tuple[slice, ...] = ()  # the free indicators of each column of labels, which leave out its reference


@dataclass(frozen=True)
class AdditiveFit:
    """The fit to one training set."""

    solved: Penalised
    converged: bool
    moments: Moments
    columns: Integers  # of the design, that the equations have after their column of ones
    unit: Floats  # what each of those was multiplied by
    seen: Integers  # the labels that have rows
    problem: AdditiveProblem

    def placed(self, values: Floats) -> Floats:
        """From a row for each column that was solved for, to one for each weight and then the level at the mean."""
        kept = self.solved.kept[1:] - 1
        whole = np.zeros((len(self.problem.band) + 1, values.shape[1]))
        whole[self.columns[kept]], whole[-1] = values[1:] * self.unit[kept, None], values[0]
        return whole

    @cached_property
    def line(self) -> Linear:
        weights, mean = self.placed(self.solved.weights[:, None]), self.moments.mean
        for span in self.problem.levels:
            # A label that these rows lack gets the mean effect of the others, as a new label does.
            seen, sees_reference = mean[span] > 0, mean[span].sum() < 1 - 1e-12
            average = weights[span][seen].sum() / (seen.sum() + sees_reference)
            weights[span][~seen] = average
            weights[span] -= average * (not sees_reference)
        return Linear(mean[: len(weights) - 1], weights[:-1], weights[-1] + mean[-1])

    @cached_property
    def freedom(self) -> float:
        """The effective degrees of freedom, the intercept included."""
        return float(self.solved.column_freedom.sum() + self.solved.label_freedom)

    @cached_property
    def function(self) -> Linear | WithEffects:
        line = self.line
        if self.problem.log_target:  # exp(the mean of the logs) falls short by the factor exp(variance / 2)
            spare = max(1 - self.freedom / self.moments.count, LEAST_SPARE_SHARE)
            line = replace(line, level=line.level + self.solved.squared_error / self.moments.weight / spare / 2)
        if not self.problem.labels:
            return line
        effects = np.zeros((self.problem.labels + 1, 1))
        effects[self.seen, 0] = self.solved.effects
        return WithEffects(line, (effects,))

    @property
    def uncertainty(self) -> Uncertainty:
        """The posterior of the weights, given the penalties."""
        noise, freedom = np.array([self.solved.noise_variance]), max(self.moments.count - self.freedom, 1)
        return Uncertainty(self.line.centre, self.placed(self.solved.root)[None], np.sqrt(noise), noise, freedom)

    def freedom_of(self, amounts: Floats, bands: Sequence[int]) -> Floats:
        """The degrees of freedom of combinations of the weights and the level, given that these bands are estimated."""
        solved = amounts @ self.placed(np.eye(len(self.solved.kept)))
        return self.solved.combined_freedom(solved, bands, self.uncertainty.degrees_of_freedom)


class AdditiveSolver(Solver):
    def __init__(self, data: FoldedRows, problem: AdditiveProblem) -> None:
        super().__init__(data, Penalties(np.zeros(1)))
        self.problem = problem
        self._fits: dict[bytes, AdditiveFit] = {}

    def fit(self, among: Mask, alphas: Floats) -> Linear | WithEffects:
        with self._threads():
            return self.solved(among).function

    def without(self, columns: Mask) -> AdditiveSolver:
        """A solver that leaves these columns out, and shares this one's summaries."""
        other, band = copy(self), self.problem.band.copy()
        band[dropped := columns[: len(band)]] = FREE
        band[band != FREE] = np.unique(band[band != FREE], return_inverse=True)[1]
        other.problem, other._fits = replace(self.problem, band=band, dropped=dropped), {}
        return other

    def solved(self, among: Mask) -> AdditiveFit:
        if (key := among.tobytes()) not in self._fits:
            self._fits[key] = self._solve(among)
        return self._fits[key]

    @cached_property
    def _summaries(self) -> tuple[Summaries, tuple[Integers, Floats] | None]:
        """Each subfold's moments, and the sums by subfold and label."""
        if not (labels := self.problem.labels):
            return self.data.summaries(Products), None

        def on_block(block: Block) -> tuple[Summaries, KeyedSums]:
            assert block.subfold is not None
            columns = [*block.x.T[:-1], block.y[:, 0]]
            columns = [block.weights, *(columns if block.weight is None else (one * block.weight for one in columns))]
            keys = block.subfold.T.astype(np.int64) * labels + block.x[:, -1].astype(np.int64)
            sums = reduce(operator.add, (KeyedSums.of(repeat, columns) for repeat in keys))
            return summarise_subfolds(ArrayRows(replace(block, x=block.x[:, :-1])), Products), sums

        summaries, sums = self.data.rows.reduce(on_block, lambda a, b: (merge_summaries(a[0], b[0]), a[1] + b[1]))
        return summaries, sums.total()

    @cached_property
    def _moments(self) -> Callable[[Mask], Moments]:
        return merger(self._summaries[0])

    def _solve(self, among: Mask, start: AdditiveFit | None = None) -> AdditiveFit:
        problem, moments = self.problem, self._moments(among)
        spread, band = moments.spread(), problem.band
        used = spread > moments.weight * (1e-15 * moments.mean[:-1]) ** 2
        if problem.dropped is not None:
            used &= ~problem.dropped
        if len(free := np.flatnonzero(used & (band == FREE))):
            # Of columns that tie, the earlier ones stay, so that rounding does not decide.
            unit = spread[free] ** -0.5 * np.linspace(1, 1 - 1e-6, len(free))
            _, order, rank, _ = scipy.linalg.lapack.dpstrf(moments.x[free][:, free] * unit * unit[:, None], DEPENDENT)
            used[free[order[rank:] - 1]] = False
        # A penalised column that is constant in these rows stays, so that every training set has the same bands.
        columns = np.flatnonzero(used | (band != FREE))
        unit = np.where(problem.standardised, np.sqrt(moments.weight / np.where(used, spread, np.inf)), 1.0)[columns]
        products = np.zeros((len(columns) + 2,) * 2)
        products[0, 0], products[-1, -1] = moments.weight, moments.rest[0]
        products[1:-1, 1:-1] = moments.x.take(columns, 0).take(columns, 1) * unit * unit[:, None]
        products[1:-1, -1] = products[-1, 1:-1] = moments.y[columns, 0] * unit
        seen: Integers = np.zeros(0, dtype=int)
        by_label = None
        if problem.labels:
            seen, sums = self._label_sums(among, moments.mean)
            by_label = np.vstack([sums[0], sums[1 + columns] * unit[:, None], sums[-1]])
        equations = Equations(products, moments.count, np.append(FREE, band[columns]), by_label, problem.pooling)
        solved, converged = reml(equations, start.solved.logs, ROUGHLY) if start else reml(equations)
        return AdditiveFit(solved, converged, moments, columns, unit, seen, problem)

    def _label_sums(self, among: Mask, centre: Floats) -> tuple[Integers, Floats]:
        """The labels that these subfolds have, and each one's weight and sums of the centred columns and target."""
        assert self._summaries[1]
        (keys, sums), labels = self._summaries[1], self.problem.labels
        wanted = among[keys // labels]
        seen, sums = KeyedSums.of(keys[wanted] % labels, sums[:, wanted]).total()
        sums[1:] -= centre[:, None] * sums[0]
        return seen, sums

    def _squared_error(self, fit: AdditiveFit, split: Split) -> tuple[float, float, float]:
        """The error on the held-out rows, the size of the terms that cancelled in it, and their weight."""
        rows, weights, level = self._moments(split.test), fit.line.weights[:, 0], fit.solved.weights[0]
        gap = rows.mean_from(fit.moments)
        error = rows.rest[0] - 2 * weights @ rows.y[:, 0] + weights @ rows.x @ weights
        error += rows.weight * (gap[-1] - gap[:-1] @ weights - level) ** 2
        if isinstance(fit.function, WithEffects):
            seen, sums = self._label_sums(split.test, fit.moments.mean)
            effects = fit.function.effects[0][seen, 0]
            error += effects @ (sums[0] * effects - 2 * np.concatenate([[-level], -weights, [1]]) @ sums)
        return error, rows.rest[0] + rows.spread() @ np.square(weights), rows.weight

    def _fitting_work(self) -> float:
        return 20.0 * len(self.problem.band) ** 3

    def _training_error(self, scoring: Scoring) -> Floats:
        everything = self.data.everything
        return self._scores([Split(everything, everything)], [self.solved(everything)], scoring).mse

    def _held_out(self, runs: Sequence[CrossValidation], scoring: Scoring) -> Scores:
        self._moments(self.data.everything)  # the pass is made here, and not once by each thread

        def exactly(splits: Sequence[Split]) -> list[AdditiveFit]:
            return per_training_set(lambda same: [self.solved(same[0].train)] * len(same), splits, self._fitting_work())

        if self.problem.exact_scores:
            return self._scores(all_splits(runs), exactly(all_splits(runs)), scoring)
        around = exactly([Split(run.among, run.among) for run in runs])
        pairs = [(split.train, fit) for run, fit in zip(runs, around, strict=True) for split in run.splits or ()]
        fits = each(
            lambda pair: self._solve(*pair), pairs, len(pairs) * work if (work := self._fitting_work()) > 2e7 else 0
        )
        return self._scores(all_splits(runs), list(fits), scoring)

    def _scores(self, splits: Sequence[Split], fits: Sequence[AdditiveFit], scoring: Scoring) -> Scores:
        """From the moments where those hold enough digits, and otherwise from a pass."""
        if scoring.loss.quantile is None and not self.problem.log_target:
            errors, sizes, weights = np.array([*map(self._squared_error, fits, splits, strict=True)]).T
            if (sizes <= CANCELLATION_LIMIT * errors).all():
                return Scores.of_squares(errors[:, None, None], weights)

        def residuals(split: Split, fit: AdditiveFit) -> Callable[[Block], Floats]:
            output, function = scoring.output(split.train), fit.function
            return lambda block: residuals_of(output, block.y, function.predict(block.x)[:, :, None])

        return score_rows(self.data.rows, splits, [*map(residuals, splits, fits, strict=True)], scoring.loss)

    def _leave_one_out(self, among: Mask, scoring: Scoring) -> Scores:
        """The shortcut keeps the penalties that all these rows chose. It needs no eliminated labels."""
        fit, output, loss, batches = self.solved(among), scoring.output(among), scoring.loss, scoring.batches
        line, function, root = fit.line, fit.function, fit.placed(fit.solved.root)

        def on_block(block: Block) -> Scores:
            leverage = block.weights * np.square((block.x - line.centre) @ root[:-1] + root[-1]).sum(axis=1)
            moved = (block.y - line.predict(block.x)) * (leverage / np.maximum(1 - leverage, 1e-9))[:, None]
            return loss.scores(
                residuals_of(output, block.y, (function.predict(block.x) - moved)[:, :, None]), block, batches
            )

        return self.data.subset(among).reduce(on_block, Scores.__add__)

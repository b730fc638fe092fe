"""Ridge on more columns than rows, where each training set is solved in its (rows, rows) form.

Standardising anew changes every product of rows, so a training set costs rows^2 * columns and one decomposition.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from foldwise.linalg.arrays import Floats, Integers, Mask
from foldwise.linalg.moments import Moments
from foldwise.linalg.spectrum import CONDITION_LIMIT
from foldwise.predict.predictor import Model
from foldwise.search.families.family import Candidate, all_splits, spans
from foldwise.search.families.ridge import Form, RidgeFamily
from foldwise.search.study import Encoded, Study
from foldwise.solvers.dual import DualPath, standardised_kernel
from foldwise.solvers.kernel_matrix import KernelProblem
from foldwise.solvers.path import Path, Prepared, Specification
from foldwise.solvers.penalties import Penalties
from foldwise.solvers.splits import CrossValidation, Split, per_training_set
from foldwise.solvers.squared_error import merged
from foldwise.tables.summaries import Summaries

RANKING_LIMIT = 1e13  # the condition number up to which scores keep about three digits


def ridge_family(study: Study, encoded: Encoded, form: Form) -> RidgeFamily:
    """A log target and least squares are left to the general form."""
    used = np.count_nonzero(encoded.design.anatomy.degree <= (form.degree or np.inf))
    wide = used > encoded.rows.count and not encoded.log_target
    penalised = form.model in ("ridge", "kernel") and (form.penalties is None or form.penalties.alphas.all())
    return (WideFamily if wide and penalised else RidgeFamily)(study, encoded, form)


@dataclass(frozen=True)
class Scaling:
    """A training set's columns are (X + X[:, markers] @ fills - centre) * unit."""

    markers: Integers
    fills: Floats
    centre: Floats
    unit: Floats

    @classmethod
    def of(cls, ready: Prepared) -> "Scaling":
        unit = np.where(ready.used, ready.strength, np.inf) ** -0.5
        return cls(ready.markers, ready.fills, ready.imputed.mean[: len(unit)], unit)

    def imputed(self, x: Floats) -> Floats:
        return x + x[:, self.markers] @ self.fills if len(self.markers) else x


class WideFamily(RidgeFamily):
    def __init__(self, study: Study, encoded: Encoded, form: Form) -> None:
        super().__init__(study, encoded, form)
        self.block = encoded.rows.gather()
        self._kept: dict[bytes, tuple[DualPath, Scaling]] = {}  # the outer folds' training sets
        self._whole: Path | None = None

    def fit(self, subfolds: Mask, candidate: Candidate) -> Model:
        if subfolds.tobytes() not in self._kept:
            return super().fit(subfolds, candidate)
        path, scaling = self._kept[subfolds.tobytes()]
        solved = path.solved(np.array([candidate.alpha]))[:, 0]
        line = path.problem.linear(
            solved, scaling.imputed(self.block.take(self.block.within(subfolds)).x), scaling.centre
        )
        line = replace(line, weights=line.weights * scaling.unit[:, None] ** 2).imputing(scaling.markers, scaling.fills)
        return Model(self.encoded.design, line, self._output(subfolds))

    def _whole_path(self, moments: Moments, specification: Specification, floor: float) -> Path:
        """One serves the contest and the final fit: it is of factors, which hold for any penalty, and the design
        already has these rows' means in its missing subfolds."""
        self._whole = self._whole or super()._whole_path(moments, replace(specification, marker=None), floor)
        return self._whole

    def _default_penalties(self, eigenvalues: Floats, floor: float) -> Penalties:
        """Products of rows score the least only roughly. Exact scores cost far more, and are for where those win."""
        penalties = super()._default_penalties(eigenvalues, floor)
        coarse = (penalties.alphas + eigenvalues.min(initial=np.inf)) * CONDITION_LIMIT < 2 * eigenvalues.max(initial=0)
        return replace(penalties, dear=int(coarse.sum()))

    def _split_sums(self, contests: Sequence[CrossValidation], subfolds: Summaries) -> list[Floats]:
        assert self.penalties is not None
        work = self.block.count * self.block.x.size
        scored = per_training_set(partial(self._score, subfolds), all_splits(contests), work)
        sums, rough = (np.stack(part) for part in zip(*scored, strict=True))
        for span in spans(contests):
            if rough[span, self.penalties.reached(sums[span, 0].sum(axis=0))].any():
                self._kept.clear()
                return super()._split_sums(contests, subfolds)
        return [sums[span] for span in spans(contests)]

    def _score(self, subfolds: Summaries, splits: list[Split]) -> list[tuple[Floats, Mask]]:
        """The splits share their training set. Each gets its sums, and which of those are rough.

        A sum too rough even to rank is NaN, which `argmin` takes for the best.
        """
        assert self.penalties is not None
        block, alphas, among = self.block, self.penalties.alphas, splits[0].train
        scaling, train = Scaling.of(Prepared.of(merged(subfolds, among), self.specification)), block.within(among)
        matrix = standardised_kernel(scaling.imputed(block.x), scaling.centre, scaling.unit)
        problem = KernelProblem(matrix, block.y, block.weight, self.specification.intercept)
        path = problem.on(train).path()
        if any(np.array_equal(fold.split.train, among) for fold in self.study.plan.outer):
            self._kept[among.tobytes()] = path, scaling
        expansion = path.problem.expansion(
            path.solved(np.where(path.too_coarse(alphas, RANKING_LIMIT), np.nan, alphas))
        )
        tests = [block.within(split.test) for split in splits]
        missed = [(problem.missed(train, test, *expansion)[:, :, 0], block.weights[test]) for test in tests]
        return [(self.study.loss.sums(*pair), path.too_coarse(alphas)) for pair in missed]

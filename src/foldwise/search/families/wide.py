"""Ridge on more columns than rows, where each training set is solved in its (rows, rows) form.

Standardising anew changes every product of rows, so a training set costs rows^2 * columns and one decomposition.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from foldwise.linalg.arrays import Floats, Mask
from foldwise.linalg.moments import Imprecise
from foldwise.models.dual import DualPath, standardised_kernel
from foldwise.models.fitted import Model
from foldwise.search.families.family import Candidate, all_splits, spans
from foldwise.search.families.ridge import Form, RidgeFamily
from foldwise.search.study import Encoded, Study
from foldwise.tables.summaries import Cells
from foldwise.validation.dual import KernelProblem
from foldwise.validation.splits import Contest, Split, per_training_set


def ridge_family(study: Study, encoded: Encoded, form: Form) -> RidgeFamily:
    """Imputed means, unused powers, a log target and least squares are left to the general form."""
    anatomy, rows = encoded.design.anatomy, encoded.rows
    plain = (anatomy.marker < 0).all() and (anatomy.degree <= (form.degree or np.inf)).all() and not encoded.log_target
    penalised = form.model in ("ridge", "kernel") and (form.penalties is None or form.penalties.alphas.all())
    return (WideFamily if rows.width > rows.count and plain and penalised else RidgeFamily)(study, encoded, form)


@dataclass(frozen=True)
class Trained:
    path: DualPath
    centre: Floats
    unit: Floats


class WideFamily(RidgeFamily):
    def __init__(self, study: Study, encoded: Encoded, form: Form) -> None:
        super().__init__(study, encoded, form)
        self.block = encoded.rows.gather()
        self._kept: dict[bytes, Trained] = {}  # the outer folds' training sets

    def fit(self, cells: Mask, candidate: Candidate) -> Model:
        if (trained := self._kept.get(cells.tobytes())) is None:
            return super().fit(cells, candidate)
        solved = trained.path.solved(np.array([candidate.alpha]))[:, 0]
        line = trained.path.problem.linear(solved, self.block.take(self.block.within(cells)).x, trained.centre)
        line = replace(line, weights=line.weights * trained.unit[:, None] ** 2)
        return Model(self.encoded.design, line, self._output(cells))

    def _split_sums(self, contests: Sequence[Contest], cells: Cells) -> list[Floats]:
        try:
            sums = np.stack(per_training_set(self._score, all_splits(contests), self.block.count * self.block.x.size))
        except Imprecise:
            return super()._split_sums(contests, cells)
        return [sums[span] for span in spans(contests)]

    def _score(self, splits: list[Split]) -> list[Floats]:
        """The splits share their training set."""
        assert self.penalties is not None
        block, specification, alphas, cells = self.block, self.specification, self.penalties.alphas, splits[0].train
        train = block.within(cells)
        share = block.weights * np.isin(np.arange(block.count), train)
        centre, unit, matrix = standardised_kernel(block.x, share, specification.intercept, specification.standardised)
        problem = KernelProblem(matrix, block.y, block.weight, specification.intercept)
        path = problem.on(train).path()
        if path.too_coarse(alphas):
            raise Imprecise
        if any(np.array_equal(fold.split.train, cells) for fold in self.study.plan.outer):
            self._kept[cells.tobytes()] = Trained(path, centre, unit)
        expansion = path.problem.expansion(path.solved(alphas))
        tests = [block.within(split.test) for split in splits]
        return [
            self.study.loss.sums(problem.missed(train, test, *expansion)[:, :, 0], block.weights[test])
            for test in tests
        ]

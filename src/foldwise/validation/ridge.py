"""Cross-validation of ridge on arrays: the pooled held-out error of every penalty and target."""

import operator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from foldwise.linalg.arrays import Floats, Integers, Mask
from foldwise.linalg.moments import Moments, with_enough_digits
from foldwise.models.path import Path, Specification, path_for, ridge_path
from foldwise.tables.blocks import Block, Rows
from foldwise.tables.summaries import summarise, summarise_by
from foldwise.validation.dual import KernelProblem, Pair
from foldwise.validation.leave_one_out import leave_one_out
from foldwise.validation.penalties import Penalties
from foldwise.validation.scoring import held_out_errors, merged
from foldwise.validation.splits import Split


@dataclass(frozen=True)
class Folds:
    """Splits of rows in memory. Cells may overlap, as long as those in one set do not."""

    cells: list[Integers | range]
    splits: list[Split]
    whole: Mask  # cells that hold each row once

    def pairs(self) -> list[Pair]:
        def rows(among: Mask) -> Integers:
            return np.sort(np.concatenate([self.cells[cell] for cell in np.flatnonzero(among)]))

        return [(rows(split.train), rows(split.test)) for split in self.splits]


@dataclass(frozen=True)
class Validated:
    path: Path  # of all the rows
    penalties: Penalties
    mse: Floats  # (alphas, targets)


def validate_ridge(rows: Rows, folds: Folds | None, specification: Specification, given: Penalties | None) -> Validated:
    """`folds` of None is leave-one-out."""

    def work(kind: type[Moments]) -> Validated:
        cells = summarise_by(rows, lambda block: (block, folds.cells), kind) if folds else {}
        whole = merged(cells, folds.whole) if folds else summarise(rows, kind)
        path = ridge_path(whole, specification, given.alphas.min() if given else 0.0)
        penalties = given or Penalties.spanning(1 / path.softness[path.softness > 0])
        if folds is None:
            total = leave_one_out(rows, path, specification, penalties.alphas, _squares)
            return Validated(path, penalties, total / whole.weight)
        alphas = penalties.alphas
        found = held_out_errors(cells, folds.splits, lambda rows: (path_for(rows, specification, alphas), alphas))
        errors = reduce(operator.add, found)
        weight = sum(cells[cell].weight for split in folds.splits for cell in np.flatnonzero(split.test).tolist())
        return Validated(path, penalties, errors.checked() / weight)

    return with_enough_digits(work, rows.count, rows.width)


def validate_dual(problem: KernelProblem, folds: Folds | None, penalties: Penalties) -> Floats:
    """The mean squared error, (alphas, targets)."""
    weight = np.ones(len(problem.y)) if problem.weight is None else problem.weight
    pairs = folds.pairs() if folds else []
    held = np.concatenate([test for _, test in pairs]) if folds else np.arange(len(weight))
    step = max(2**24 // problem.y.size, 1)  # penalties at a time, to bound memory when targets are many
    errors = []
    for start in range(0, len(penalties.alphas), step):
        alphas = penalties.alphas[start : start + step]
        residuals = np.concatenate(problem.residuals(pairs, alphas)) if folds else problem.path.leave_one_out(alphas)
        errors.append(np.tensordot(weight[held] / weight[held].sum(), np.square(residuals), 1))
    return np.concatenate(errors)


def _squares(block: Block, residuals: Floats) -> Floats:
    shape = residuals.shape[1:]
    squares = np.square(residuals, out=residuals).reshape(len(residuals), shape[0] * shape[1])
    return (block.weights @ squares).reshape(shape)

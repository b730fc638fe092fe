"""Cross-validation of ridge on arrays: the pooled held-out error of every penalty and target."""

import operator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain, islice

import numpy as np

from foldwise.linalg.arrays import Floats, Integers, Mask, runs
from foldwise.linalg.devices import reshaped, times
from foldwise.linalg.moments import Moments, with_enough_digits
from foldwise.solvers.kernel_matrix import KernelProblem, Pair
from foldwise.solvers.leave_one_out import leave_one_out
from foldwise.solvers.path import Path, Specification, path_for, ridge_path
from foldwise.solvers.penalties import Penalties
from foldwise.solvers.splits import Split
from foldwise.solvers.squared_error import held_out_errors, merged
from foldwise.tables.blocks import Block, Rows
from foldwise.tables.summaries import summarise, summarise_by


@dataclass(frozen=True)
class Folds:
    """Splits of rows in memory. Summaries may overlap, as long as those in one set do not."""

    subfolds: list[Integers | range]
    splits: list[Split]
    whole: Mask  # subfolds that hold each row once

    def pairs(self) -> list[Pair]:
        def rows(among: Mask) -> Integers:
            return np.sort(np.concatenate([self.subfolds[subfold] for subfold in np.flatnonzero(among)]))

        return [(rows(split.train), rows(split.test)) for split in self.splits]

    def inner(self) -> list[list[Split]]:
        """For each split, the others as they fall within its training rows. Some may have none."""
        within = (
            [Split(other.train & outer.train, other.test & outer.train) for other in self.splits]
            for outer in self.splits
        )
        return [[split for split in splits if split.train.any() and split.test.any()] for splits in within]


@dataclass(frozen=True)
class Nested:
    """Sums of squared errors for each outer split that has inner ones, (splits, alphas, targets)."""

    inner: Floats
    outer: Floats
    weight: float  # of the outer splits' held-out rows


@dataclass(frozen=True)
class Validated:
    path: Path  # of all the rows
    penalties: Penalties
    mse: Floats  # (alphas, targets)
    nested: Nested | None = None


def validate_ridge(
    rows: Rows, folds: Folds | None, specification: Specification, given: Penalties | None, nested: bool = False
) -> Validated:
    """`folds` of None is leave-one-out."""

    def work(kind: type[Moments]) -> Validated:
        subfolds = summarise_by(rows, lambda block: (block, folds.subfolds), kind) if folds else {}
        whole = merged(subfolds, folds.whole) if folds else summarise(rows, kind)
        path = ridge_path(whole, specification, given.alphas.min() if given else 0.0)
        penalties = given or Penalties.spanning(1 / path.softness[path.softness > 0])
        if folds is None:
            total = leave_one_out(rows, path, specification, penalties.alphas, _squares)
            return Validated(path, penalties, total / whole.weight)
        alphas, inner = penalties.alphas, folds.inner() if nested else []
        splits = [*folds.splits, *chain(*inner)]
        found = iter(held_out_errors(subfolds, splits, lambda rows: (path_for(rows, specification, alphas), alphas)))
        outer = list(islice(found, len(folds.splits)))
        weights = np.array([split.test for split in folds.splits]) @ [
            subfolds[k].weight for k in range(len(folds.subfolds))
        ]
        validated = Validated(path, penalties, reduce(operator.add, outer).checked() / weights.sum())
        if not (places := [place for place, splits in enumerate(inner) if splits]):
            return validated
        choosing = np.stack([reduce(operator.add, islice(found, len(inner[place]))).checked() for place in places])
        scored = np.stack([outer[place].total for place in places])
        return replace(validated, nested=Nested(choosing, scored, weights[places].sum()))

    return with_enough_digits(work, rows.count, rows.width)


def validate_dual(problem: KernelProblem, folds: Folds | None, penalties: Penalties) -> Floats:
    """The mean squared error, (alphas, targets)."""
    weight = np.ones(len(problem.y)) if problem.weight is None else problem.weight
    pairs = folds.pairs() if folds else []
    held = np.concatenate([test for _, test in pairs]) if folds else np.arange(len(weight))
    step = max(2**24 // problem.y.size, 1)  # penalties at a time, to bound memory when targets are many
    errors = []
    for some in runs(len(penalties.alphas), step):
        alphas = penalties.alphas[some]
        residuals = np.concatenate(problem.residuals(pairs, alphas)) if folds else problem.path.leave_one_out(alphas)
        errors.append(np.tensordot(weight[held] / weight[held].sum(), np.square(residuals), 1))
    return np.concatenate(errors)


def _squares(block: Block, residuals: Floats) -> Floats:
    rows, alphas, targets = residuals.shape
    residuals *= residuals
    return times(block.weights, reshaped(residuals, rows, alphas * targets)).reshape(alphas, targets)

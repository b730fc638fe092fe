"""Leave-one-out residuals of a ridge path, by the shortcut residual / (1 - leverage).

With u a row's coordinates and f the shrinkage, its leverage is weight * (1 / total weight + u^2 . f).
The shortcut is exact while the penalty stays the same. It loses its digits as leverage nears one, and a
standardised penalty changes when a row holds much of a column's spread, so such rows are refitted.
Costs one pass of 2 * rows * columns^2.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, TypeVar

import numpy as np

from foldwise.linalg.arrays import Floats, Integers, dense
from foldwise.linalg.moments import Moments, with_enough_digits
from foldwise.models.path import Path, Specification, ridge_path
from foldwise.tables.blocks import Block, Rows, concatenate
from foldwise.tables.summaries import summarise, summarise_sets

Total = TypeVar("Total", Floats, list[Any])

PIECE_CELLS = 100_000
NEAR_ONE = 1e-5  # where 1 - leverage is smaller, the shortcut keeps fewer than ten digits
LARGE_SHARE = 0.25
REFIT_WORK = 3e10  # operations allowed for refits, the neediest rows first


def leave_one_out(
    rows: Rows,
    path: Path,
    specification: Specification,
    alphas: Floats,
    tally: Callable[[Block, Floats], Total],
) -> Total:
    """Add up `tally(block, residuals)` over all rows, the residuals being (rows, alphas, targets)."""
    shortcut = _Shortcut(path, specification, alphas)
    # Few enough rows at a time to stay in cache, and to bound memory when targets are many.
    step = max(min(2**22 // (len(alphas) * path.projection.shape[1]), max(PIECE_CELLS // (rows.width + 1), 500)), 16)

    def on_block(whole: Block) -> tuple[Total, list[tuple[Block, Floats, Floats]]]:
        totals, needy = [], []
        for start in range(0, len(whole.y), step):
            block = whole if len(whole.y) <= step else whole.take(slice(start, start + step))
            residuals, need = shortcut.residuals(block)
            if need.any():
                special, usual = np.flatnonzero(need), np.flatnonzero(need == 0)
                needy.append((block.take(special), residuals[special], need[special]))
                block, residuals = block.take(usual), residuals[usual]
            totals.append(tally(block, residuals))
        return reduce(operator.add, totals), needy

    total, needy = rows.reduce(on_block, lambda a, b: (a[0] + b[0], a[1] + b[1]))
    if not needy:
        return total
    blocks, residual_parts, needs = zip(*needy, strict=True)
    block, residuals = concatenate(blocks), np.concatenate(residual_parts)
    affordable = int(REFIT_WORK / (10 * rows.width * min(rows.width, rows.count) ** 2 + 1e6))
    chosen = np.sort(np.argsort(-np.concatenate(needs), kind="stable")[: max(affordable, 3)])
    residuals[chosen] = _refitted(rows, block.take(chosen), shortcut)
    return total + tally(block, residuals)


@dataclass(frozen=True)
class _Shortcut:
    path: Path
    specification: Specification
    alphas: Floats

    @cached_property
    def lost(self) -> Floats:
        """(rank, alphas): one minus the shrinkage, without the cancellation."""
        return self.path.softness[:, None] * self.alphas * self.path.shrinkage(self.alphas).T

    def residuals(self, block: Block) -> tuple[Floats, Floats]:
        """The residuals, and each row's need of a refit, which is zero for most.

        Both residual and 1 - leverage are their least squares value plus what the penalty takes away.
        """
        path, alphas, weight = self.path, self.alphas, block.weights
        along = path.coordinates(block.x)
        squares = np.square(along)
        unexplained = path.centred_targets(block.y) - along @ path.projection
        slack = 1 - weight * (path.intercept_leverage + squares @ np.ones(squares.shape[1]))
        interpolates = squares.shape[1] + path.intercept >= path.training.count
        alone = np.flatnonzero((slack < 1e-12) | interpolates)
        unexplained[alone], slack[alone] = 0, 0
        if block.weight is not None:
            squares *= weight[:, None]

        above, below = path.combine(along, self.lost.T), squares @ self.lost
        above += unexplained[:, None]
        below += slack[:, None]
        standardised = np.any(self.specification.standardised)
        exact = interpolates and (alphas.all() or not standardised) and path.softness.all()
        need = (below[:, alphas.argmin()] < NEAR_ONE) * float(not exact)
        if len(alone) and not alphas.all():
            # At alpha = 0 both vanish. The limit of their ratio is the fit of least norm.
            corner = np.ix_(alone, alphas == 0)
            above[corner] = path.combine(along[alone], path.softness[None])
            below[corner] = squares[alone] @ path.softness[:, None]
        if standardised and (alphas.any() or need.any()):
            share = self._share(block)
            need += share * ((need > 0) | alphas.any() & (share > LARGE_SHARE))
        with np.errstate(divide="ignore", invalid="ignore"):  # only in rows that are refitted
            above /= below[:, :, None]
        return above, need

    def _share(self, block: Block) -> Floats:
        """The largest part of a standardised column's spread that leaves with each row."""
        training = self.path.training
        counted = self.specification.standardised & (self.path.strength > 0)
        gaps = np.square(dense(block.x) - training.mean[: training.width])
        gaps *= np.divide(1, training.spread(), out=np.zeros(training.width), where=counted)
        rest = np.maximum(1 - block.weights * self.path.intercept_leverage, 1e-12)
        return np.asarray(gaps.max(axis=1, initial=0) * block.weights / rest)


def _refitted(rows: Rows, special: Block, shortcut: _Shortcut) -> Floats:
    """Fit without each special row in turn, from those rows and one summary of all the others."""
    kind, alphas = type(shortcut.path.training), shortcut.alphas

    def summary(block: Block, among: Integers) -> list[Moments]:
        return list(summarise_sets(block, [among], kind).values())

    others = rows.reduce(
        lambda block: summary(block, np.flatnonzero(~np.isin(block.number, special.number))),
        lambda a, b: [Moments.merge(*a, *b)] if a or b else [],
    )
    residuals = []
    for row in range(len(special.y)):
        training = Moments.merge(*others, *summary(special, np.delete(np.arange(len(special.y)), row)))
        path = ridge_path(training, shortcut.specification, alphas.min())
        fitted = path.combine(path.coordinates(special.x[row : row + 1]), path.shrinkage(alphas))
        residuals.append(path.centred_targets(special.y[row]) - fitted[0])
    return np.array(residuals)


def residuals_left_out(rows: Rows, specification: Specification, alpha: float) -> Floats:
    """Every row's leave-one-out residual at one penalty, (rows, targets), in order."""

    def work(kind: type[Moments]) -> list[Any]:
        path = ridge_path(summarise(rows, kind), specification, alpha)
        return leave_one_out(rows, path, specification, np.array([alpha]), lambda b, r: [(b.number, r[:, 0])])

    numbers, residuals = map(np.concatenate, zip(*with_enough_digits(work, rows.count, rows.width), strict=True))
    return np.asarray(residuals[np.argsort(numbers)])

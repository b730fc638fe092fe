"""Leave-one-out residuals of a ridge path, by the shortcut residual / (1 - leverage).

With u a row's coordinates and f the shrinkage, its leverage is weight * (1 / total weight + u^2 . f).
The shortcut is exact as long as leaving the row out does not change the penalty. Two kinds of row are refitted
instead: those with leverage near one, where the shortcut loses its digits, and those that hold much of a
standardised column's spread, because leaving them out changes that column's scale and so its penalty.
Costs one pass of 2 * rows * columns^2.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from foldwise.linalg.arrays import EPSILON, Floats, Integers, dense
from foldwise.linalg.devices import beside, namespace, room, stacked, take, to_numpy
from foldwise.linalg.moments import Moments, with_enough_digits
from foldwise.solvers.path import Path, Specification, ridge_path
from foldwise.solvers.scores import Scores
from foldwise.tables.blocks import Block, Rows, concatenate
from foldwise.tables.summaries import summarise, summarise_sets

BLOCK_ENTRIES = 100_000
NEAR_ONE = 1e-5  # where 1 - leverage is smaller, the shortcut keeps fewer than ten digits
LARGE_SHARE = 0.25
REFIT_WORK = 3e10  # the operations allowed for refits; the rows that need one most are refitted first


def leave_one_out[Total: (Scores, list[Any])](
    rows: Rows,
    path: Path,
    specification: Specification,
    alphas: Floats,
    tally: Callable[[Block, Floats], Total],
) -> Total:
    """Add up `tally(block, residuals)` over all rows, the residuals being (rows, alphas, targets)."""
    shortcut = _Shortcut(path, specification, alphas)
    outputs = len(alphas) * path.projection.shape[1]

    def on_block(whole: Block) -> tuple[Total, list[tuple[Block, Floats, Floats]]]:
        # Smaller blocks stay in cache, and bound the memory when there are many targets.
        step = min(room(whole.x, 2**22) // outputs, max(room(whole.x, BLOCK_ENTRIES) // (rows.width + 1), 500))
        totals, needy = [], []
        for block in whole.cut(max(step, 16)):
            residuals, need = shortcut.residuals(block)
            if need.any():
                special, usual = np.flatnonzero(need), np.flatnonzero(need == 0)
                needy.append((block.take(special), take(residuals, special), need[special]))
                block, residuals = block.take(usual), take(residuals, usual)
            totals.append(tally(block, residuals))
        return reduce(operator.add, totals), needy

    total, needy = rows.reduce(on_block, lambda a, b: (a[0] + b[0], a[1] + b[1]))
    if not needy:
        return total
    blocks, residuals, needs = zip(*needy, strict=True)
    affordable = int(REFIT_WORK / (10 * rows.width * min(rows.width, rows.count) ** 2 + 1e6))
    chosen, others = map(np.sort, np.split(np.argsort(-np.concatenate(needs), kind="stable"), [max(affordable, 3)]))
    block = concatenate(blocks)
    total = total + tally(block.take(others), take(stacked(residuals), others))
    return total + tally(block.take(chosen), _refitted(rows, block.take(chosen), shortcut))


@dataclass(frozen=True)
class _Shortcut:
    path: Path
    specification: Specification
    alphas: Floats

    @cached_property
    def lost(self) -> Floats:
        """(rank, alphas): one minus the shrinkage, computed without a subtraction that would lose digits."""
        return self.path.softness[:, None] * self.alphas * self.path.shrinkage(self.alphas).T

    @cached_property
    def factors(self) -> tuple[Floats, Floats | None]:
        """Two thin factors of `lost` if it has low rank to within rounding, or else `lost` itself and None.

        It has low rank when the eigenvalues lie in a narrow range.
        """
        size, training = self.lost.max(axis=0, initial=0), self.path.training
        if training.count * self.lost.size < 1e8 or self.path.projection.shape[1] > 1 or not size.all():
            return self.lost, None
        left, values, right = np.linalg.svd(self.lost / size, full_matrices=False)
        rank = int(np.count_nonzero(values > 4 * EPSILON * values[0]))
        return (left[:, :rank] * values[:rank], right[:rank] * size) if 3 * rank < len(values) else (self.lost, None)

    def residuals(self, block: Block) -> tuple[Floats, Floats]:
        """The leave-one-out residuals, and how much each row needs a refit, which is zero for most rows.

        The residual and 1 - leverage are each computed as their least squares value plus a term for the penalty.
        """
        path, alphas, xp = self.path, self.alphas, namespace(block.y)
        along, (lost, spreading) = path.coordinates(block.x), self.factors
        unexplained, above = path.centred_targets(block.y) - along @ path.projection, path.combine(along, lost.T)
        limit = None if alphas.all() else path.combine(along, path.softness[None])
        along *= along if block.weight is None else along * beside(along, block.weight[:, None])
        squares, below = along, along @ beside(along, lost)
        if spreading is not None:
            above, below = (above[:, :, 0] @ beside(along, spreading))[:, :, None], below @ beside(along, spreading)
        leverage = to_numpy(squares @ beside(along, np.ones(len(path.softness))))
        slack = 1 - leverage - block.weights * path.intercept_leverage
        interpolates = len(path.softness) + path.intercept >= path.training.count
        if (alone := (slack < 1e-12) | interpolates).any():
            unexplained, slack = unexplained * beside(along, ~alone[:, None] * 1.0), slack * ~alone
        above += unexplained[:, None, :]
        below += beside(along, slack[:, None])

        standardised = np.any(self.specification.standardised)
        exact = interpolates and (alphas.all() or not standardised) and path.softness.all()
        need = (to_numpy(below[:, int(alphas.argmin())]) < NEAR_ONE) * float(not exact)
        if alone.any() and limit is not None:
            # At alpha = 0, these rows have zero for both the residual and 1 - leverage. The limit of the ratio
            # is the residual of the fit of least norm.
            corner = beside(along, np.outer(alone, alphas == 0))
            above = xp.where(corner[:, :, None], limit, above)
            below = xp.where(corner, squares @ beside(along, path.softness[:, None]), below)
        if standardised and (alphas.any() or need.any()):
            share = self._share(block)
            need += share * ((need > 0) | alphas.any() & (share > LARGE_SHARE))
        with np.errstate(divide="ignore", invalid="ignore"):  # a zero divisor occurs only in rows that are refitted
            above /= below[:, :, None]
        return above, need

    def _share(self, block: Block) -> Floats:
        """For each row, the largest share of any standardised column's spread that is lost by leaving it out."""
        training = self.path.training
        counted = self.specification.standardised & (self.path.strength > 0)
        gaps = np.square(dense(block.x) - training.mean[: training.width])
        gaps *= np.divide(1, training.spread(), out=np.zeros(training.width), where=counted)
        rest = np.maximum(1 - block.weights * self.path.intercept_leverage, 1e-12)
        return np.asarray(gaps.max(axis=1, initial=0) * block.weights / rest)


def _refitted(rows: Rows, special: Block, shortcut: _Shortcut) -> Floats:
    """The residual of each special row from a real fit without it.

    Each fit merges the other special rows with one summary of all the ordinary rows.
    """
    kind, alphas = type(shortcut.path.training), shortcut.alphas

    def summary(block: Block, among: Integers) -> list[Moments]:
        return list(summarise_sets(block, [among], kind).values())

    others = rows.reduce(
        lambda block: summary(block, np.flatnonzero(~np.isin(block.number, special.number))),
        lambda a, b: [Moments.merge(*a, *b)] if a or b else [],
    )
    residuals = []
    for row in range(special.count):
        training = Moments.merge(*others, *summary(special, np.delete(np.arange(special.count), row)))
        path, held = ridge_path(training, shortcut.specification, alphas.min()), special.take(slice(row, row + 1))
        fitted = path.combine(path.coordinates(held.x), path.shrinkage(alphas))
        residuals.append(path.centred_targets(held.y) - fitted)
    return stacked(residuals)


def residuals_left_out(rows: Rows, specification: Specification, alpha: float) -> Floats:
    """Every row's leave-one-out residual at one penalty, (rows, targets), in order."""

    def work(kind: type[Moments]) -> list[Any]:
        path = ridge_path(summarise(rows, kind), specification, alpha)
        return leave_one_out(rows, path, specification, np.array([alpha]), lambda b, r: [(b.number, r[:, 0])])

    numbers, residuals = map(np.concatenate, zip(*with_enough_digits(work, rows.count, rows.width), strict=True))
    return np.asarray(residuals[np.argsort(numbers)])

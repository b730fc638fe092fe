"""Exact local solves, which add back the detail that a kernel's landmarks miss.

The rows are cut into leaves of near neighbours, and each leaf is padded with the rows around it. There, kernel ridge is
solved exactly for the residuals of the fit on landmarks. A new row takes the correction of the leaf that it falls in,
so predictions make small jumps at the edges of leaves. The cost is padded^3 for each leaf, and so linear in the rows.

One inverse G for each leaf also gives its correction without any set of rows H: G r - G[:, H] G[H, H]^-1 (G r)[H].
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from foldwise.linalg.arrays import Floats, Integers, Mask, runs
from foldwise.linalg.spectrum import inverse_factor, positive_solve
from foldwise.linalg.threads import each
from foldwise.solvers.expansion import Expansion
from foldwise.solvers.mixture import Mixture, MixtureSum
from foldwise.solvers.partition import Partition, Surroundings
from foldwise.tables.blocks import Block
from foldwise.tables.runners import Runner
from foldwise.terms.design import Design

DIMENSIONS = 24  # in which rows are placed to find their neighbours
AXIS_ROWS = 2000  # that set those dimensions
LEAF_SHARE = 0.45  # of a padded leaf's rows, the most that are its own
ROWS_AT_ONCE = 4000
KEPT_ENTRIES = 4_000_000


@dataclass(frozen=True)
class LocalExpansion:
    """A fit on landmarks, plus a sum of kernels at the training rows in and around a row's leaf."""

    overall: Expansion  # its kernel is a `Mixture`
    design: Design
    rows: Floats  # the training rows, packed by the design
    axes: Floats  # from the kernel's coordinates to those of the partition
    partition: Partition
    members: Integers  # (leaves, padded): places in `rows`
    dual: Floats  # (leaves, padded)

    def predict(self, x: Floats) -> Floats:
        return self.overall.predict(x) + self.correction(x)[:, None]

    def correction(self, x: Floats) -> Floats:
        kernel, found = self.overall.kernel, np.zeros(len(x))
        places = np.concatenate([_placed(self.overall, self.axes, x[some]) for some in _runs(len(x))])
        leaves = [(leaf, rows) for leaf, rows in enumerate(self.partition.leaves(places)) if len(rows)]

        def correct(item: tuple[int, Integers]) -> None:
            leaf, rows = item
            function = self._on_leaf(leaf)
            for some in _runs(len(rows)):
                found[rows[some]] = function(kernel.scaled(x[rows[some]]))[:, 0]

        list(each(correct, leaves, 50 * len(x) * self.dual.shape[1]))
        return found

    def _on_leaf(self, leaf: int) -> MixtureSum:
        """One leaf's correction. Preparing it costs as much as predicting some tens of rows, so a few are kept."""
        if (found := self._kept.get(leaf)) is None:
            kernel = self.overall.kernel
            assert isinstance(kernel.kernel, Mixture)
            points = kernel.scaled(self.design.unpacked(self.rows[self.members[leaf]]))
            found = kernel.kernel.summed(points, self.dual[leaf, :, None])
            if len(self._kept) * points.size < KEPT_ENTRIES:
                self._kept[leaf] = found
        return found

    @cached_property
    def _kept(self) -> dict[int, MixtureSum]:
        return {}

    def weighted(self, weight: float) -> LocalExpansion | Expansion:
        return replace(self, dual=weight * self.dual) if weight else self.overall


@dataclass(frozen=True)
class LocalFit:
    """Each array has a row for each training row."""

    function: LocalExpansion
    overall: Floats  # (rows, fits): the values of the fits on landmarks
    corrections: Floats  # (rows, fits): by the rows that each was trained on
    left_out: Floats  # (rows,): the last fit's correction, by all the other rows


@dataclass(frozen=True)
class LocalProblem:
    """`overall` has an output for each set of subfolds in `trains`, and a last one for all the rows."""

    overall: Expansion
    design: Design
    block: Block  # packed by the design
    trains: Sequence[Mask]
    alpha: float

    def solve(self, padded: int, runner: Runner) -> LocalFit:
        values, axes, places = self._surveyed()
        partition = Partition.of(places, int(LEAF_SHARE * padded))
        leaves = partition.leaves(places)
        surroundings, residuals = Surroundings(places, leaves, min(padded, len(places))), self.block.y - values

        def on_leaf(leaf: int) -> list[tuple[Integers, Floats, Floats]]:
            members = surroundings(leaf)
            return [(members, *self._solved(leaves[leaf], members, residuals[members]))]

        members, duals, by_leaf = zip(*runner(on_leaf, operator.add, range(len(leaves))), strict=True)
        corrections = np.empty((len(places), values.shape[1] + 1))
        corrections[np.concatenate(leaves)] = np.concatenate(by_leaf)
        overall = replace(self.overall, dual=self.overall.dual[:, -1:], level=self.overall.level[-1:])
        function = LocalExpansion(
            overall, self.design, self.block.x, axes, partition, np.array(members, np.int32), np.array(duals)
        )
        return LocalFit(function, values, corrections[:, :-1], corrections[:, -1])

    @cached_property
    def _trained(self) -> Mask:
        """(rows, trains)."""
        assert self.block.subfold is not None
        return np.array([train[self.block.subfold].any(axis=1) for train in self.trains], bool).T.reshape(
            self.block.count, -1
        )

    def _surveyed(self) -> tuple[Floats, Floats, Floats]:
        """The values of the fits on landmarks, the axes along which the rows lie furthest apart, and their places."""
        rows, kernel = self.block.x, self.overall.kernel
        assert isinstance(kernel.kernel, Mixture)
        some = kernel.kernel.coordinates(kernel.scaled(self.design.unpacked(rows[:: len(rows) // AXIS_ROWS + 1])))
        some -= some.mean(axis=0)
        axes = np.linalg.eigh(some.T @ some)[1][:, -DIMENSIONS:]
        axes = axes * np.sign(axes[np.abs(axes).round(6).argmax(axis=0), np.arange(axes.shape[1])])

        def on_rows(some: slice) -> tuple[Floats, Floats]:
            x = self.design.unpacked(rows[some])
            return self.overall.predict(x), _placed(self.overall, axes, x)

        values, places = zip(*each(on_rows, _runs(len(rows)), np.inf), strict=True)
        return np.concatenate(values), axes, np.concatenate(places)

    def _solved(self, own: Integers, members: Integers, residuals: Floats) -> tuple[Floats, Floats]:
        """The dual for all the rows, and the leaf's own rows' corrections: each fit's, and then that of `left_out`."""
        kernel, block = self.overall.kernel, self.block
        points = kernel.scaled(self.design.unpacked(block.x[members]))
        matrix, noise = kernel.kernel(points, points), self.alpha / block.weights[members]
        fits = len(own) <= len(members)
        across = matrix[: len(own)].copy() if fits else None
        matrix.flat[:: len(members) + 1] += noise
        root = inverse_factor(matrix)
        dual = root.T @ (root @ residuals)
        for place, trained in enumerate(self._trained[members].T):
            if not trained.all():
                held = root[:, ~trained]
                dual[:, place] -= root.T @ (held @ positive_solve(held.T @ held, dual[~trained, place]))
        if across is None:
            function = Expansion(kernel, points, dual, np.zeros(1))
            found = np.concatenate([function.predict(self.design.unpacked(block.x[own[k]])) for k in _runs(len(own))])
        else:
            found = across @ dual
        left_out, count = found[:, -1].copy(), min(len(own), len(members))
        left_out[:count] = residuals[:count, -1] - dual[:count, -1] / np.square(root[:, :count]).sum(axis=0)
        return dual[:, -1].copy(), np.column_stack([found, left_out])


def _placed(overall: Expansion, axes: Floats, x: Floats) -> Floats:
    assert isinstance(overall.kernel.kernel, Mixture)
    return overall.kernel.kernel.coordinates(overall.kernel.scaled(x)) @ axes


def _runs(rows: int) -> list[slice]:
    return runs(rows, ROWS_AT_ONCE) or [slice(0)]

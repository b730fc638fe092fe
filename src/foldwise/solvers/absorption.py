"""Fixed effects of any number of factors, fitted to many columns at once without a matrix of indicators.

Let D hold the indicators. Each column v gets the effects u that solve D'WD u = D'Wv, and v - Du is v within the labels.
One pass gives D'Wv, which is sums by label, and D'WD, which is sparse joint weights. The factor with most labels has a
diagonal block d, so it is eliminated exactly. With C its joint weights with the other factors, and G their own block,

    S = G - C' C / d,    S u_rest = sums_rest - C' (sums_first / d),    u_first = (sums_first - C u_rest) / d.

S is decomposed if it is small, and is otherwise solved by conjugate gradients with a diagonal preconditioner.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import scipy

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import Floats, Integers, search_sorted
from foldwise.linalg.devices import column_products
from foldwise.tables.keyed_sums import KeyedSums

MOST_DECOMPOSED = 600  # labels; past this, iterating is quicker
MOST_FILL = 20  # S is formed if it takes no more than this many products for each entry of C
TOLERANCE = 1e-12  # of the residual, as a share of the column's spread between labels
PROBES = 8


@dataclass(frozen=True)
class LabelSums:
    """What a pass gathers: each factor's weights and weighted sums by label, and each pair's joint weights."""

    factors: list[KeyedSums]
    pairs: list[KeyedSums]

    @classmethod
    def of(
        cls, codes: Sequence[Integers], sizes: Sequence[int], columns: Sequence[Floats], weight: Floats | None
    ) -> LabelSums:
        weights = np.ones(len(codes[0])) if weight is None else weight
        weighted = [weights, *(columns if weight is None else (column * weight for column in columns))]
        pairs = (codes[a] * sizes[b] + codes[b] for a, b in combinations(range(len(codes)), 2))
        return cls([KeyedSums.of(one, weighted) for one in codes], [KeyedSums.of(one, [weights]) for one in pairs])

    def __add__(self, other: LabelSums) -> LabelSums:
        factors = [a + b for a, b in zip(self.factors, other.factors, strict=True)]
        return LabelSums(factors, [a + b for a, b in zip(self.pairs, other.pairs, strict=True)])


class Absorption:
    """The effects of each factor on each column, over one set of rows."""

    def __init__(self, sums: LabelSums, sizes: Sequence[int]) -> None:
        tables = [one.table(size) for one, size in zip(sums.factors, sizes, strict=True)]
        self.weights = [table[0] for table in tables]  # of each factor's labels
        self._sums, self._joint = [table[1:] for table in tables], {}
        for (a, b), pair in zip(combinations(range(len(sizes)), 2), sums.pairs, strict=True):
            keys, (weight,) = pair.total()
            starts = search_sorted(keys, np.arange(sizes[a] + 1) * sizes[b])
            self._joint[a, b] = scipy.sparse.csr_array((weight, keys % sizes[b], starts), (sizes[a], sizes[b]))
            self._joint[b, a] = self._joint[a, b].T
        self.counts = [int(np.count_nonzero(weights)) for weights in self.weights]  # of labels that have rows
        # A factor adds nothing if each label of a finer one lies within one of its own, as towns do within regions.
        self._order: list[int] = []
        for factor in np.argsort(self.counts)[::-1].tolist():
            if not any(self._joint[finer, factor].nnz == self.counts[finer] for finer in self._order):
                self._order.append(factor)
        first, *rest = self._order
        self._inverse = np.divide(1, self.weights[first], out=np.zeros(sizes[first]), where=self.weights[first] > 0)
        self._schur = None
        if rest:
            cross = scipy.sparse.hstack([self._joint[first, other] for other in rest], format="csr")
            own = [
                [self._joint[a, b] if a != b else scipy.sparse.diags_array(self.weights[a]) for b in rest] for a in rest
            ]
            self._schur = _Schur(scipy.sparse.block_array(own, format="csr"), cross, self._inverse)

    @cached_property
    def effects(self) -> list[Floats]:
        """For each factor, (columns, labels). A column's effects add up to its fitted values."""
        first, *rest = self._order
        found = [np.zeros_like(sums) for sums in self._sums]
        found[first] = self._sums[first] * self._inverse
        if self._schur:
            means, weights = found[first], self.weights[first]
            grand = self._sums[first].sum(axis=1, keepdims=True) / weights.sum()
            right = np.hstack([self._sums[other] for other in rest]).T - self._schur.cross.T @ means.T
            # Rounding in the sums puts a floor under the residual, in proportion to the columns' size.
            floor = (TOLERANCE**2 * np.square(means - grand) + 1e-29 * np.square(means)) @ weights
            solution = self._schur.solve(right, floor)
            means -= (self._schur.cross @ solution).T * self._inverse
            edges = np.cumsum([len(self.weights[other]) for other in rest])[:-1]
            for other, part in zip(rest, np.split(solution, edges), strict=True):
                found[other] = np.ascontiguousarray(part.T)
        return found

    @cached_property
    def means(self) -> Floats:
        return np.asarray(self._sums[0].sum(axis=1) / self.weights[0].sum())

    @cached_property
    def explained(self) -> Floats:
        """The part of the columns' centred cross-products that the effects account for, (columns, columns)."""
        total = np.zeros((len(self.means),) * 2)
        for effects, sums, weights in zip(self.effects, self._sums, self.weights, strict=True):
            centred = effects - (effects @ weights / weights.sum())[:, None]
            total += centred @ (sums - self.means[:, None] * weights).T
        return (total + total.T) / 2

    @cached_property
    def rank(self) -> int:
        """How many of the effects the rows determine, which is the rank of D."""
        if not self._schur:
            return self.counts[self._order[0]]
        first, second, *others = self._order
        if self._schur.is_small:
            return self.counts[first] + len(self._schur.basis.T)
        # Two factors lose one effect for each set of labels that no row links to the rest.
        graph = scipy.sparse.block_array([[None, self._joint[first, second]], [self._joint[second, first], None]])
        empty = sum(len(self.weights[one]) - self.counts[one] for one in (first, second))
        lost = scipy.sparse.csgraph.connected_components(graph, directed=False)[0] - empty
        if others:
            later = np.concatenate([np.zeros_like(self.weights[second]), *(self.weights[other] for other in others)])
            lost += self._schur.nullity_among(np.flatnonzero(later))
        return int(sum(self.counts[one] for one in self._order) - lost)

    def within(self, codes: Sequence[Integers], columns: Sequence[Floats], out: Floats) -> None:
        """Write each column less its effects into `out`, (columns, rows)."""
        for place, column in enumerate(columns):
            for factor in self._order:
                column = np.subtract(column, self.effects[factor][place].take(codes[factor]), out=out[place])

    def leverage(self, codes: Sequence[Integers]) -> Floats:
        """What the effects add to the leverage of each row of weight one. It needs one factor, or a small S."""
        first, *rest = self._order
        leverage = self._inverse[codes[first]]
        if self._schur:
            basis, starts = self._schur.basis, np.cumsum([0, *(len(self.weights[other]) for other in rest)])
            along = sum(basis[start + codes[other]] for other, start in zip(rest, starts, strict=False))
            along = along - (self._schur.cross[codes[first]] @ basis) * leverage[:, None]
            leverage = leverage + np.einsum("ij,ij->i", along, along)
        return np.asarray(leverage)

    @property
    def has_leverage(self) -> bool:
        return self._schur is None or self._schur.is_small


class _Schur:
    """S = own - cross' diag(inverse) cross, which is singular."""

    def __init__(self, own: Any, cross: Any, inverse: Floats) -> None:
        self.cross, self._own, self._inverse = cross, own, inverse
        self.is_small = own.shape[0] <= MOST_DECOMPOSED

    @cached_property
    def _scaled(self) -> Any:
        return (scipy.sparse.diags_array(self._inverse) @ self.cross).tocsr()

    @cached_property
    def _matrix(self) -> Any:
        return (self._own - self.cross.T.tocsr() @ self._scaled).tocsr()

    @cached_property
    def basis(self) -> Floats:
        """B such that B B' is a generalised inverse of S."""
        weights = self._own.diagonal()
        unit = np.divide(1, np.sqrt(weights), out=np.zeros(len(weights)), where=weights > 0)
        if 4 * self.cross.nnz > math.prod(self.cross.shape):  # as in a panel of people and years
            cross = self.cross.toarray()
            matrix = self._own.toarray() - (cross.T * self._inverse) @ cross
        else:
            matrix = self._matrix.toarray()
        values, vectors = np.linalg.eigh(matrix * unit * unit[:, None])
        return np.asarray(unit[:, None] * vectors[:, values > 1e-11] / np.sqrt(values[values > 1e-11]))

    @cached_property
    def _times(self) -> Callable[[Floats], Floats]:
        if np.square(np.diff(self.cross.indptr), dtype=float).sum() <= MOST_FILL * self.cross.nnz:
            return lambda u: self._matrix @ u
        return lambda u: self._own @ u - self.cross.T @ (self._scaled @ u)

    def solve(self, right: Floats, floor: Floats) -> Floats:
        """(labels, columns). Iteration ends for a column once its preconditioned squared residual is under `floor`."""
        if self.is_small:
            return np.asarray(self.basis @ (self.basis.T @ right))
        weights = self._own.diagonal()
        diagonal = weights - self.cross.multiply(self._scaled).sum(axis=0)
        unit = np.divide(1, diagonal, out=np.zeros(len(diagonal)), where=diagonal > 1e-11 * weights)[:, None]
        solution, residual = np.zeros_like(right, order="C"), np.array(right, order="C")
        direction = unit * residual
        size = column_products(residual, direction)
        floor = np.maximum(floor, TOLERANCE**2 * size)
        for _ in range(20 * len(right)):
            if not (active := size > floor).any():
                return solution
            image = self._times(direction)
            step = np.divide(size, column_products(direction, image), out=np.zeros(len(size)), where=active)
            solution += step * direction
            residual -= step * image
            scaled, before = unit * residual, size
            size = column_products(residual, scaled)
            direction = scaled + np.divide(size, before, out=np.zeros(len(size)), where=active) * direction
        raise FoldwiseError(
            "The fixed effects did not converge, since few rows link their labels. Absorb fewer columns."
        )

    def nullity_among(self, places: Integers) -> int:
        """The dimension of S's null space, as seen in these labels.

        For a random u, solving S v = S u leaves u - v in the null space. Such vectors are drawn until they repeat.
        """
        random, found = np.random.default_rng(0), np.zeros((len(places), 0))
        while (rank := int((np.linalg.svd(found, compute_uv=False) > 1e-5).sum())) == found.shape[1]:
            drawn = random.normal(size=(self._own.shape[0], max(PROBES, rank)))
            found = np.hstack([found, (drawn - self.solve(self._times(drawn), np.zeros(1)))[places]])
        return rank

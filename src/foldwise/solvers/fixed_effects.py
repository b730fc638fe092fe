"""Least squares and ridge with fixed effects, which are not penalised.

The slopes are those of the columns within the labels (Frisch, Waugh and Lovell). One pass gives the effects of every
column and the columns' cross-products, from which the effects' share is subtracted. Where that leaves too few digits, a
second pass summarises the rows less their effects. An error in the effects then changes the slopes only by its square.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import Floats, Integers, Mask
from foldwise.linalg.moments import Imprecise, Moments, Products, with_enough_digits
from foldwise.solvers.absorption import Absorption, LabelSums
from foldwise.solvers.folded import FoldedRows
from foldwise.solvers.linear import Linear
from foldwise.solvers.path import Path, Specification, ridge_path
from foldwise.solvers.penalties import Penalties
from foldwise.solvers.solver import Solver
from foldwise.tables.blocks import ArrayRows, Block, Rows, gathered
from foldwise.tables.summaries import summarise

ABSORBED = 1e-9  # a column is absorbed if under this share of its spread about its mean is left
ROUNDING = 1e-13  # or under this share of its size
LEAST_LEFT = 1e-4  # of any combination's sum of squares; subtracting more would leave under about ten digits
LEAST_BLOCK = 50_000  # rows. A block also has as many as there are labels, so that its sums cost less than its rows


@dataclass(frozen=True)
class WithEffects:
    """A linear function of the first columns, plus the effect of the label that each later column numbers."""

    line: Linear
    effects: tuple[Floats, ...]  # (labels + 1, outputs), with a mean of zero over the rows; the last is zero

    def predict(self, x: Floats) -> Floats:
        width = len(self.line.centre)
        values = self.line.predict(x[:, :width])
        for effects, codes in zip(self.effects, x.T[width:], strict=True):
            values += effects.take(codes.astype(np.intp), axis=0)
        return values


def codes_and_columns(block: Block, factors: int) -> tuple[list[Integers], list[Floats]]:
    """The last columns of x are the numbers of the labels. The target comes after the others."""
    columns = list(block.x.T)
    return [codes.astype(np.intp) for codes in columns[-factors:]], [*columns[:-factors], block.y[:, 0]]


def absorption_of(rows: Rows, sizes: Sequence[int]) -> tuple[Absorption, Moments]:
    """The effects, and the cross-products of the other columns and the target."""
    if isinstance(rows, ArrayRows):
        rows = replace(rows, step=max(LEAST_BLOCK, *sizes))

    def summaries(block: Block) -> tuple[LabelSums, Moments]:
        codes, columns = codes_and_columns(block, len(sizes))
        others = ArrayRows(replace(block, x=block.x[:, : -len(sizes)]))
        return LabelSums.of(codes, sizes, columns, block.weight), summarise(others, Products)

    sums, products = rows.reduce(summaries, lambda a, b: (a[0] + b[0], a[1].merge(b[1])))
    return Absorption(sums, sizes), products


@dataclass(frozen=True)
class WithinRows:
    """Rows less their effects, without the columns that number the labels."""

    rows: Rows
    absorption: Absorption

    @property
    def count(self) -> int:
        return self.rows.count

    @property
    def width(self) -> int:
        return self.rows.width - len(self.absorption.weights)

    def reduce[Summary](
        self, summarise: Callable[[Block], Summary], merge: Callable[[Summary, Summary], Summary]
    ) -> Summary:
        absorption = self.absorption  # a local, so that what is sent to a worker does not include the rows
        return self.rows.reduce(lambda block: summarise(within(absorption, block)), merge)

    def gather(self) -> Block:
        return gathered(self)


def within(absorption: Absorption, block: Block) -> Block:
    codes, columns = codes_and_columns(block, len(absorption.weights))
    absorption.within(codes, columns, out := np.empty((len(columns), block.count)))
    return replace(block, x=out[:-1].T, y=out[-1:].T)


class WithinFit:
    """One training set: its effects, and the path of the slopes."""

    def __init__(self, rows: Rows, sizes: Sequence[int], specification: Specification, floor: float) -> None:
        self.absorption, self.products = absorption_of(rows, sizes)
        self.absorption.effects  # noqa: B018  # solved here, before any thread asks for them
        self.rows = WithinRows(rows, self.absorption)

        def solved(kind: type[Moments]) -> Path:
            moments = self._subtracted() if kind is Products else summarise(self.rows, kind)
            used = self.products.spread() > 0 if kind is Products else self._left(moments)
            return ridge_path(moments, replace(specification, intercept=False, used=used), floor)

        self.path = with_enough_digits(solved, rows.count, self.rows.width)

    def function(self, weights: Floats) -> WithEffects:
        """The whole model with these slopes, (columns, outputs)."""
        amounts, effects = np.vstack([-weights, np.ones(weights.shape[1])]), []
        for by_column, label_weights in zip(self.absorption.effects, self.absorption.weights, strict=True):
            values = by_column.T @ amounts
            values -= label_weights @ values / label_weights.sum()
            effects.append(np.vstack([values * (label_weights > 0)[:, None], np.zeros(weights.shape[1])]))
        means = self.absorption.means
        return WithEffects(Linear(means[:-1], weights, np.full(weights.shape[1], means[-1])), tuple(effects))

    def _subtracted(self) -> Moments:
        """The cross-products within the labels."""
        whole = self.products
        joint = np.block([[whole.x, whole.y], [whole.y.T, whole.rest]])
        varies, left = joint.diagonal() > 0, joint - self.absorption.explained
        left *= varies * varies[:, None]
        # The labels' sums are not centred, so their rounding grows with the means too.
        size = np.sqrt(joint.diagonal() + np.abs(whole.mean) * np.sqrt(whole.weight * joint.diagonal().clip(0)))[varies]
        if np.linalg.eigvalsh(left[varies][:, varies] / size / size[:, None]).min(initial=1) < LEAST_LEFT:
            raise Imprecise
        zero = np.zeros(len(left))
        return replace(whole, origin=zero, offset=zero, x=left[:-1, :-1], y=left[:-1, -1:], rest=left[-1, -1:])

    def _left(self, moments: Moments) -> Mask:
        """The columns that neither the effects, nor the effects and earlier columns, account for."""
        least = ABSORBED**2 * self.products.spread() + ROUNDING**2 * moments.weight * self.absorption.means[:-1] ** 2
        left = moments.spread() > least
        basis = np.zeros((len(moments.x), 0))
        for place in np.flatnonzero(left):
            rest = moments.x[:, place] - basis @ (basis.T @ moments.x[:, place])
            rest -= basis @ (basis.T @ rest)
            left[place] = rest @ rest > least[place]
            basis = np.column_stack([basis, rest / np.linalg.norm(rest)]) if left[place] else basis
        return np.asarray(left)


class FixedEffects(Solver):
    """`sizes` counts the labels of each of the last columns, and `specification` is of the others."""

    def __init__(
        self, data: FoldedRows, penalties: Penalties | None, specification: Specification, sizes: Sequence[int]
    ) -> None:
        super().__init__(data, penalties)
        self.specification, self.sizes = specification, sizes
        self._single_fits: dict[tuple[bytes, float], WithEffects] = {}

    @property
    def penalties(self) -> Penalties:
        if self._penalties is None:
            if not len(softness := self.whole.path.softness):
                raise FoldwiseError("The fixed effects leave ridge no column to penalise. Use --model ols.")
            self._penalties = Penalties.spanning(1 / softness)
        return self._penalties

    @cached_property
    def whole(self) -> WithinFit:
        return self._within(self.data.everything)

    def fit(self, among: Mask, alphas: Floats) -> WithEffects:
        """A fit at one penalty is kept, since a fold is scored and then predicted."""
        key = among.tobytes(), float(alphas[0])
        if len(alphas) == 1 and key in self._single_fits:
            return self._single_fits[key]
        found = self.whole if self.data.is_everything(among) else self._within(among)
        function = found.function(found.path.weights(alphas))
        return self._single_fits.setdefault(key, function) if len(alphas) == 1 else function

    def _within(self, among: Mask) -> WithinFit:
        with self._threads():
            return WithinFit(self.data.subset(among), self.sizes, self.specification, 0.0)

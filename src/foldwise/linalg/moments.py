"""Mergeable summaries of rows: the weight, the means and the centred second moments of [X | Y].

`Products` holds cross-products, which are fast to make but square the condition number. `Factors` holds
their square root, from QR. Work starts on products, and is repeated on factors if it raises `Imprecise`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import numpy as np
from scipy import linalg

from foldwise.linalg.arrays import Floats, Integers, dense

Result = TypeVar("Result")

CACHED_CELLS = 90_000


class Imprecise(ArithmeticError):
    """Cross-products would leave too few correct digits."""


@dataclass(frozen=True)
class Moments(ABC):
    """The mean is kept as `origin + offset`, the origin being a value among the data, so that a large
    common offset costs no digits and a constant column has a spread of exactly zero."""

    count: int
    weight: float
    origin: Floats  # (columns + targets,)
    offset: Floats  # (columns + targets,)
    x: Floats  # (r, columns)
    y: Floats  # (r, targets)
    rest: Floats  # (targets,)

    @classmethod
    @abstractmethod
    def of(cls, x: Floats, y: Floats, weight: Floats | None) -> Self:
        """Summarise one block of at least one row."""

    @abstractmethod
    def joined(self, others: Sequence[Self], rows: Floats) -> Self:
        """Add the second moments of the others, and of further rows of [X | Y] taken as they are."""

    @abstractmethod
    def spread(self) -> Floats:
        """Each column's weighted sum of squares about its mean."""

    @abstractmethod
    def target_spread(self) -> Floats: ...

    @abstractmethod
    def cross(self, columns: Integers) -> Floats:
        """These rows of X'X."""

    @abstractmethod
    def _mapped(self, apply: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
        """`x` and `y` after a linear map of the columns."""

    @property
    def width(self) -> int:
        return int(self.x.shape[1])

    @property
    def mean(self) -> Floats:
        return self.origin + self.offset

    def mean_from(self, other: "Moments") -> Floats:
        return (self.origin - other.origin) + (self.offset - other.offset)

    def merge(self, *others: Self) -> Self:
        """The summary of all these rows together. Only sums of squares are added, so nothing cancels."""
        if not others:
            return self
        weights = np.array([part.weight for part in (self, *others)])
        means = np.stack([(part.origin - self.origin) + part.offset for part in (self, *others)])
        offset = weights @ means / weights.sum()
        merged = self.joined(others, np.sqrt(weights)[:, None] * (means - offset))
        count = self.count + sum(part.count for part in others)
        return replace(merged, count=count, weight=float(weights.sum()), offset=offset)

    def about_zero(self) -> Self:
        """Moments about zero instead of the mean, for a model with no intercept."""
        zero = np.zeros_like(self.origin)
        return replace(self.joined([], np.sqrt(self.weight) * self.mean[None]), origin=zero, offset=zero)

    def select(self, columns: Integers) -> Self:
        if len(columns) == self.width:
            return self
        x, y = self._mapped(lambda matrix: matrix[:, columns])
        kept = np.concatenate([columns, np.arange(self.width, len(self.origin))])
        return replace(self, x=x, y=y, origin=self.origin[kept], offset=self.offset[kept])

    def sheared(self, sources: Integers, amounts: Floats) -> Self:
        """The moments of X + X[:, sources] @ amounts."""
        x, y = self._mapped(lambda matrix: matrix + matrix[:, sources] @ amounts)
        offset = self.offset.copy()
        offset[: self.width] += self.mean[sources] @ amounts
        return replace(self, x=x, y=y, offset=offset)


class Products(Moments):
    """`x` is X'X, `y` is X'Y and `rest` is the diagonal of Y'Y. Costs rows * columns^2."""

    @classmethod
    def of(cls, x: Floats, y: Floats, weight: Floats | None) -> Self:
        origin = _typical_row(x, y)
        moments = cls._about(origin, x, y, weight)
        spread = np.concatenate([moments.spread(), moments.rest])
        astray = moments.weight * moments.offset**2 > 64 * spread
        if astray.any():
            moments = cls._about(np.where(astray, moments.mean, origin), x, y, weight)
        return moments

    @classmethod
    def _about(cls, origin: Floats, x: Any, y: Floats, weight: Floats | None) -> Self:
        count, width = x.shape
        root = None if weight is None else np.sqrt(weight)[:, None]
        # A column of ones beside the targets gets the column sums from the same product as X'Y.
        right = np.ones((count, y.shape[1] + 1))
        np.subtract(y, origin[width:], out=right[:, :-1])
        if root is not None:
            right *= root
        if isinstance(x, np.ndarray):
            # Shifting a few rows at a time keeps them in the fastest cache until they are multiplied.
            step = max(CACHED_CELLS // (width + 1), 2 * width)
            buffer = np.empty_like(x[:step], dtype=np.float64)
            xx, xy = np.zeros((width, width)), np.zeros((right.shape[1], width))
            for start in range(0, count, step):
                rows = slice(start, start + step)
                part = np.subtract(x[rows], origin[:width], out=buffer[: count - start])
                if root is not None:
                    part *= root[rows]
                xx += part.T @ part
                xy += right[rows].T @ part
            xy = xy.T
        else:
            x = x - type(x)(np.ones((count, 1))) @ type(x)(origin[None, :width])
            x = x if root is None else x.multiply(root).tocsr()
            xx, xy = (x.T @ x).toarray(), x.T @ right
        sums = np.concatenate([xy[:, -1], right[:, -1] @ right])
        total = float(sums[-1])
        offset = sums[:-1] / total
        scaled = offset * np.sqrt(total)
        left, targets = scaled[:width, None], scaled[width:]
        xx -= left * left.T
        yy = np.einsum("ij,ij->j", right[:, :-1], right[:, :-1]) - targets**2
        return cls(count, total, origin, offset, xx, xy[:, :-1] - left * targets, yy)

    def joined(self, others: Sequence[Self], rows: Floats) -> Self:
        left, right = rows[:, : self.width], rows[:, self.width :]
        x, y, rest = left.T @ left, left.T @ right, np.einsum("ij,ij->j", right, right)
        for part in (self, *others):
            x += part.x
            y += part.y
            rest += part.rest
        return replace(self, x=x, y=y, rest=rest)

    def spread(self) -> Floats:
        return self.x.diagonal()

    def target_spread(self) -> Floats:
        return self.rest

    def cross(self, columns: Integers) -> Floats:
        return self.x[columns]

    def _mapped(self, apply: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
        return apply(apply(self.x).T), apply(self.y.T).T


class Factors(Moments):
    """With centred X = QR: `x` is R, `y` is Q'Y, and `rest` is the sum of squares of Y outside Q.

    With no more rows than columns the rows are their own factor, and nothing is (columns, columns).
    """

    @classmethod
    def of(cls, x: Any, y: Floats, weight: Floats | None) -> Self:
        x = dense(x)
        origin = _typical_row(x, y)
        rows = np.hstack([x, y]) - origin
        offset = np.average(rows, axis=0, weights=weight)
        rows -= offset
        if weight is not None:
            rows *= np.sqrt(weight)[:, None]
        total = float(len(rows) if weight is None else weight.sum())
        return cls(len(rows), total, origin, offset, *_triangular(rows, x.shape[1]))

    @classmethod
    def like(cls, moments: Moments) -> Moments:
        """The same summary as factors. What cross-products have lost stays lost."""
        if isinstance(moments, cls):
            return moments
        size = np.sqrt(np.where(moments.spread() > 0, moments.spread(), 1))
        squares, vectors = np.linalg.eigh(moments.x / size / size[:, None])
        kept = squares > 1e-13 * squares[-1]
        values, basis = np.sqrt(squares[kept])[:, None], vectors[:, kept].T * (moments.spread() > 0)
        y = (basis / size) @ moments.y / values
        rest = np.maximum(moments.rest - np.square(y).sum(axis=0), 0)
        return cls(moments.count, moments.weight, moments.origin, moments.offset, values * basis * size, y, rest)

    def joined(self, others: Sequence[Self], rows: Floats) -> Self:
        parts = (self, *others)
        stacked = np.block([[part.x, part.y] for part in parts] + [[rows]])
        x, y, rest = _triangular(stacked, self.width)
        return replace(self, x=x, y=y, rest=sum((part.rest for part in parts), rest))

    def spread(self) -> Floats:
        return np.asarray(np.einsum("ij,ij->j", self.x, self.x))

    def target_spread(self) -> Floats:
        return np.asarray(self.rest + np.square(self.y).sum(axis=0))

    def cross(self, columns: Integers) -> Floats:
        return self.x[:, columns].T @ self.x

    def _mapped(self, apply: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
        return apply(self.x), self.y


def with_enough_digits(work: Callable[[type[Moments]], Result], rows: int, width: int) -> Result:
    """Do the work on products, and again on factors if that proves too coarse."""
    if rows > width:
        try:
            return work(Products)
        except Imprecise:
            pass
    return work(Factors)


def _typical_row(x: Any, y: Floats) -> Floats:
    """The median of three rows: no one wild cell moves it. Mostly empty sparse columns stay at zero."""
    picks = [0, len(y) // 2, -1]
    if isinstance(x, np.ndarray):
        few = x[picks]
    else:
        few = x[picks].toarray() * (2 * np.bincount(x.indices, minlength=x.shape[1]) > len(y))
    a, b, c = np.concatenate([few, y[picks]], axis=1, dtype=np.float64)
    return np.asarray(np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c)))


def _triangular(rows: Floats, width: int) -> tuple[Floats, Floats, Floats]:
    x, y = rows[:, :width], rows[:, width:]
    if len(rows) <= width:
        return x, y, np.zeros(y.shape[1])
    if width == 0:
        return x[:0], y[:0], np.square(y).sum(axis=0)
    reflectors, blocks, _ = linalg.lapack.dgeqrt(min(32, width), x)
    turned, _ = linalg.lapack.dgemqrt(reflectors, blocks, y, trans="T")
    return np.triu(reflectors[:width]), turned[:width].copy(), np.square(turned[width:]).sum(axis=0)

"""Mergeable summaries of rows: the weight, the means and the centred second moments of [X | Y].

`Products` holds cross-products, which are fast to make but square the condition number. `Factors` holds
their square root, from QR. Work starts on products, and is repeated on factors if it raises `Imprecise`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np
import scipy

from foldwise.linalg.arrays import Floats, Integers, dense, is_sparse, runs
from foldwise.linalg.devices import (
    beside,
    column_products,
    eigh,
    inner,
    namespace,
    on_device,
    stacked,
    take,
    times,
    to_numpy,
    zeros,
)
from foldwise.linalg.sparse import mostly_filled, shifted, split_by_strength

CACHED_ENTRIES = 90_000


class Imprecise(ArithmeticError):
    """Cross-products would leave too few correct digits."""


@dataclass(frozen=True)
class Moments(ABC):
    """A summary of rows.

    The mean is kept as `origin + offset`, where the origin is a value among the data. That way, a column that is far
    from zero loses no digits, and a constant column has a spread of exactly zero.
    """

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
        """Add the second moments of the other summaries, and those of extra rows of [X | Y] without centring them."""

    @abstractmethod
    def spread(self) -> Floats:
        """Each column's weighted sum of squares about its mean."""

    @abstractmethod
    def target_spread(self) -> Floats: ...

    @abstractmethod
    def cross(self, columns: Integers) -> Floats:
        """The rows of X'X that belong to these columns."""

    @abstractmethod
    def _mapped(self, apply: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
        """`x` and `y` after a linear map of the columns."""

    @property
    def width(self) -> int:
        return int(self.x.shape[1])

    @property
    def mean(self) -> Floats:
        return self.origin + self.offset

    def mean_from(self, other: Moments) -> Floats:
        return (self.origin - other.origin) + (self.offset - other.offset)

    def merge(self, *others: Self) -> Self:
        """The summary of all these rows together. Only sums of squares are added, so nothing cancels."""
        if not others:
            return self
        parts = (self, *others)
        weights = np.array([part.weight for part in parts])
        means = (np.array([part.origin for part in parts]) - self.origin) + np.array([part.offset for part in parts])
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
        x, y = self._mapped(lambda matrix: take(matrix, columns, 1))
        kept = np.concatenate([columns, np.arange(self.width, len(self.origin))])
        return replace(self, x=x, y=y, origin=self.origin[kept], offset=self.offset[kept])

    def sheared(self, sources: Integers, amounts: Floats) -> Self:
        """The moments of X + X[:, sources] @ amounts."""
        x, y = self._mapped(lambda matrix: matrix + take(matrix, sources, 1) @ beside(matrix, amounts))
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
        (count, width), targets = x.shape, y.shape[1]
        root = None if weight is None else beside(x, np.sqrt(weight)[:, None])
        # A column of ones beside the targets gets the column sums from the same product as X'Y.
        right = zeros(y, count, targets + 1)
        right[:, :-1], right[:, -1] = y - beside(y, origin[width:]), 1.0
        if root is not None:
            right *= root
        if is_sparse(x):
            x = shifted(x, origin[:width])
            x = x if root is None else x.multiply(root).tocsr()
            xx, xy = (x.T @ x).toarray(), x.T @ right
        else:
            xx, yx, shift = zeros(x, width, width), zeros(x, targets + 1, width), beside(x, origin[:width])
            # Shifting a few rows at a time keeps them in the fastest cache until they are multiplied.
            step = max(CACHED_ENTRIES // (width + 1), 2 * width)
            for rows in runs(count, count if on_device(x) else step):
                part = x[rows, :] - shift
                if root is not None:
                    part *= root[rows, :]
                xx += inner(part, part)
                yx += inner(right[rows, :], part)
            xy = yx.T
        sums = np.concatenate([to_numpy(xy[:, -1]), to_numpy(inner(right[:, -1:], right)[0, :])])
        total = float(sums[-1])
        offset = sums[:-1] / total
        scaled = offset * np.sqrt(total)
        left, levels = beside(x, scaled[:width, None]), scaled[width:]
        xx -= left * left.T
        yy = column_products(right[:, :-1], right[:, :-1]) - levels**2
        return cls(count, total, origin, offset, xx, xy[:, :-1] - left * beside(x, levels), yy)

    def joined(self, others: Sequence[Self], rows: Floats) -> Self:
        left, right = beside(self.x, rows[:, : self.width]), rows[:, self.width :]
        x, y, rest = left.T @ left, left.T @ beside(left, right), column_products(right, right)
        for part in (self, *others):
            x += part.x
            y += part.y
            rest += part.rest
        return replace(self, x=x, y=y, rest=rest)

    def spread(self) -> Floats:
        return to_numpy(namespace(self.x).linalg.diagonal(self.x)) if on_device(self.x) else self.x.diagonal()

    def target_spread(self) -> Floats:
        return self.rest

    def cross(self, columns: Integers) -> Floats:
        return to_numpy(take(self.x, columns))

    def _mapped(self, apply: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
        return apply(apply(self.x).T), apply(self.y.T).T


class Factors(Moments):
    """With centred X = QR: `x` is R, `y` is Q'Y, and `rest` is the sum of squares of the part of Y outside Q's span.

    If there are no more rows than columns, the centred rows serve as R, so no (columns, columns) matrix is formed.
    """

    @classmethod
    def of(cls, x: Any, y: Floats, weight: Floats | None) -> Self:
        count, width = x.shape
        if is_sparse(x) and count > 4 * width:
            return cls._of_sparse(x, y, weight)
        x = dense(x)
        origin = _typical_row(x, y)
        rows = stacked([x, y], axis=1) - beside(x, origin)
        total = float(count if weight is None else weight.sum())
        offset = times(np.ones(count) if weight is None else weight, rows) / total
        rows -= beside(x, offset)
        if weight is not None:
            rows *= beside(x, np.sqrt(weight)[:, None])
        return cls(count, total, origin, offset, *_triangular(rows[:, :width], rows[:, width:]))

    @classmethod
    def _of_sparse(cls, x: Any, y: Floats, weight: Floats | None) -> Self:
        products, (count, width) = Products.of(x, y, weight), x.shape
        origin, offset = products.origin, products.offset
        if not np.isfinite(products.x).all():
            return cls(**vars(products))  # the caller sees that it is not finite, and raises the error
        root = np.ones((count, 1)) if weight is None else np.sqrt(weight)[:, None]
        centred = root * ((y - origin[width:]) - offset[width:])
        if not (split := split_by_strength(shifted(x, origin[:width]), offset[:width], root, centred, products.x)):
            blocks = runs(count, 4 * width)
            return reduce(cls.merge, (cls.of(x[at], y[at], None if weight is None else weight[at]) for at in blocks))
        strong, inside, outside, back = split
        weak, turned, rest = _triangular(outside[:, : len(back)], outside[:, len(back) :])
        factor = stacked([strong, weak @ back])
        return cls(count, products.weight, origin, offset, factor, stacked([inside, turned]), rest)

    @classmethod
    def like(cls, moments: Moments) -> Moments:
        """Convert a summary to factors. This does not restore the digits that cross-products have already lost."""
        if isinstance(moments, cls):
            return moments
        varies = moments.spread() > 0
        size = beside(moments.x, np.sqrt(np.where(varies, moments.spread(), 1)))
        squares, vectors = eigh(moments.x / size / size[:, None])
        kept = np.flatnonzero(squares > 1e-13 * squares[-1])
        values = beside(size, np.sqrt(squares[kept])[:, None])
        basis = take(vectors, kept, 1).T * beside(size, varies * 1.0)
        y = (basis / size) @ moments.y / values
        rest = np.maximum(moments.rest - column_products(y, y), 0)
        return cls(moments.count, moments.weight, moments.origin, moments.offset, values * basis * size, y, rest)

    def joined(self, others: Sequence[Self], rows: Floats) -> Self:
        parts = (self, *others)
        rows = beside(self.x, rows)
        x, y, rest = _triangular(
            stacked([*(part.x for part in parts), rows[:, : self.width]]),
            stacked([*(part.y for part in parts), rows[:, self.width :]]),
        )
        return replace(self, x=x, y=y, rest=sum((part.rest for part in parts), rest))

    def spread(self) -> Floats:
        return column_products(self.x, self.x)

    def target_spread(self) -> Floats:
        return self.rest + column_products(self.y, self.y)

    def cross(self, columns: Integers) -> Floats:
        return to_numpy(take(self.x, columns, 1).T @ self.x)

    def _mapped(self, apply: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
        return apply(self.x), self.y


def with_enough_digits[Result](work: Callable[[type[Moments]], Result], rows: int, width: int) -> Result:
    """Do the work on `Products`, and repeat it on `Factors` if it raises `Imprecise`."""
    if rows > width:
        try:
            return work(Products)
        except Imprecise:
            pass
    return work(Factors)


def _typical_row(x: Any, y: Floats) -> Floats:
    """The median of three rows, which a single outlier cannot move. It is zero in sparse, mostly empty columns."""
    picks = np.array([0, y.shape[0] // 2, y.shape[0] - 1])
    few = to_numpy(dense(take(x, picks)))
    if is_sparse(x):
        few = few * mostly_filled(x)
    a, b, c = np.concatenate([few, to_numpy(take(y, picks))], axis=1, dtype=np.float64)
    low, high = np.minimum(a, b), np.maximum(a, b)
    return np.asarray(np.clip(c, low, high))


def _triangular(x: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
    count, width = x.shape
    if count <= width:
        return x, y, np.zeros(y.shape[1])
    if width == 0:
        return x[:0, :], y[:0, :], column_products(y, y)
    if on_device(x):
        basis, upper = namespace(x).linalg.qr(x)
        inside = basis.T @ y
        outside = y - basis @ inside
    else:
        reflectors, blocks, _ = scipy.linalg.lapack.dgeqrt(min(32, width), x)
        turned, _ = scipy.linalg.lapack.dgemqrt(reflectors, blocks, y, trans="T")
        upper, inside, outside = np.triu(reflectors[:width]), turned[:width].copy(), turned[width:]
    return upper, inside, column_products(outside, outside)

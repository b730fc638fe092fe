"""The one pass: rows in, a summary per subfold out."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import Integers, is_sparse
from foldwise.linalg.devices import on_device
from foldwise.linalg.moments import Moments, Products
from foldwise.linalg.threads import each
from foldwise.tables.blocks import ArrayRows, Block, Mapped, Rows, block_rows

type Summaries = dict[int, Moments]  # an empty subfold has no entry
type Sets = Sequence[Integers | range]


def summarise(rows: Rows, kind: type[Moments]) -> Moments:
    """The summary of all the rows."""
    return summarise_by(rows, lambda block: (block, [range(block.count)]), kind)[0]


def summarise_subfolds(rows: Rows, kind: type[Moments]) -> Summaries:
    """The summary of each subfold that `Block.subfold` names."""

    def by_subfold(block: Block) -> tuple[Block, Sets]:
        assert block.subfold is not None
        if not (labels := block.subfold.ravel()).any():
            return block, [range(block.count)]
        order, ends = np.argsort(labels, kind="stable") // block.subfold.shape[1], np.bincount(labels).cumsum()
        if len(order) > block.count:
            return block, np.split(order, ends[:-1])
        # Designs lie in memory by columns, where one gather of all the subfolds costs less than one for each.
        return block.take(order), [range(*span) for span in pairwise([0, *ends])]

    return summarise_by(rows, by_subfold, kind)


def summarise_by(rows: Rows, sets: Callable[[Block], tuple[Block, Sets]], kind: type[Moments]) -> Summaries:
    """The summary of each set that the function picks from a block. Arrays count as one block."""
    source, transform, width = (
        (rows.rows, rows.transform(), rows.width) if isinstance(rows, Mapped) else (rows, None, 0)
    )

    def on_block(block: Block) -> Summaries:
        return summarise_sets(*sets(block), kind, transform, width)

    if isinstance(source, ArrayRows):
        return on_block(source.block)
    return source.reduce(on_block, merge_summaries)


def merge_summaries(a: Summaries, b: Summaries) -> Summaries:
    return a | b | {subfold: a[subfold].merge(b[subfold]) for subfold in a.keys() & b}


def summarise_sets(
    block: Block,
    sets: Sets,
    kind: type[Moments],
    transform: Callable[[Block], Block] | None = None,
    width: int = 0,
) -> Summaries:
    """The summary of each set of a block's rows, made from pieces small enough to stay in cache."""
    step = block_rows(width) if transform else block.step
    sparse = is_sparse(block.x)
    most = step * (max(100 // block.y.shape[1], 4) if sparse else 1)
    width = width or block.x.shape[1]
    # Products of a run of rows copy nothing, so longer pieces only spare merges.
    in_place = kind is Products and not (transform or sparse or on_device(block.x)) and block.y.shape[1] < width
    pieces = []
    for subfold, rows in enumerate(sets):
        longer = 5 if in_place and isinstance(rows, range) else 1
        count = max(round(len(rows) / most / longer), min(len(rows), 1))
        count += count % 2 * (len(sets) == 1 and len(rows) > step and (kind is Products or not sparse))
        pieces += [(subfold, rows[len(rows) * i // count : len(rows) * (i + 1) // count]) for i in range(count)]

    def on_piece(piece: tuple[int, Integers | range]) -> Moments:
        rows = piece[1]
        part = block.take(slice(rows.start, rows.stop) if isinstance(rows, range) else rows)
        part = transform(part) if transform else part
        with np.errstate(over="ignore", invalid="ignore"):
            moments = kind.of(part.x, part.y, part.weight)
            require_finite(moments.spread().sum() + moments.target_spread().sum())
        return moments

    waiting: dict[int, list[Moments]] = {}
    work = sum(map(len, sets)) * (width + 10) * (width + block.y.shape[1])
    for moments, (subfold, _) in zip(each(on_piece, pieces, work), pieces, strict=True):
        parts = waiting.setdefault(subfold, [])
        parts.append(moments)
        if len(parts) * moments.x.shape[0] * len(moments.origin) > 300_000 or len(parts) > 16:
            parts[:] = [Moments.merge(*parts)]
    return {subfold: Moments.merge(*parts) for subfold, parts in waiting.items()}


def require_finite(total: float) -> None:
    """Refuse the input if this sum over all of it is not finite."""
    if not np.isfinite(total):
        raise FoldwiseError(
            "The input contains NaN, infinity, or a value too large to square (past 1e150). "
            "Remove, fill or rescale such values."
        )

"""A plan from folds that the user gives: a column of fold labels, or any splitter's pairs of rows.

Splits that hold out different rows make up one repeat. Within it, rows that every split treats alike form a subfold.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import Integers, Mask
from foldwise.solvers.splits import CrossValidation, Split
from foldwise.validation.plans import MOST_FOLDS, Assignment, OuterFold, Plan

MOST_SPLITS = 100
PARTS = 4  # that a training set is cut into to choose a model, unless it is itself a few folds

type Pair = tuple[Mask, Mask]  # which of the table's rows train, and which are held out


def checked_pairs(pairs: Sequence[tuple[Integers, Integers]], rows: int) -> list[Pair]:
    found: list[Pair] = []
    for pair in pairs:
        train, test = masks = np.zeros((2, rows), dtype=bool)
        try:
            for mask, places in zip(masks, map(np.asarray, pair), strict=True):
                mask[places] = True
                repeated = places.dtype != bool and mask.sum() < len(places)
                if repeated:
                    raise FoldwiseError("A split has a row twice, as a bootstrap does. Use folds without repeats.")
        except FoldwiseError:
            raise
        except IndexError, TypeError, ValueError:
            raise FoldwiseError(f"Each split must be two lists of row numbers below {rows:,}: train, test.") from None
        if (train & test).any():
            raise FoldwiseError("A split holds out rows that it also trains on, so its error would be too low.")
        found.append((train, test))
    return found


def given_plan(pairs: Sequence[Pair], description: str) -> Plan:
    if not pairs:
        raise FoldwiseError("The splitter gave no splits. If it is a generator, it may have been used up already.")
    repeats: list[list[Pair]] = []
    for pair in pairs:
        if not repeats or any((pair[1] & test).any() for _, test in repeats[-1]):
            repeats.append([])
        repeats[-1].append(pair)
    layouts, start = [], 0
    for own in repeats:
        layouts.append(layout := _Repeat.of(own, start))
        start += len(layout.first)
    if start > MOST_FOLDS:
        raise FoldwiseError(f"These splits cut the rows into {start:,} parts, and the limit is {MOST_FOLDS:,}.")
    outer = [layout.outer(pair, start) for layout, own in zip(layouts, repeats, strict=True) for pair in own]
    subfolds = np.stack([layout.subfold for layout in layouts], axis=1).astype(np.uint16)
    selection = CrossValidation(np.arange(start) < len(layouts[0].first), tuple(fold.split for fold in outer))
    return Plan(Assignment((), lambda chunk: subfolds[chunk.row]), selection, tuple(outer), description, len(repeats))


@dataclass(frozen=True)
class _Repeat:
    subfold: Integers  # of each row
    first: Integers  # a row of each subfold
    inner: Integers  # each subfold's fold within a training set
    start: int

    @classmethod
    def of(cls, pairs: Sequence[Pair], start: int) -> _Repeat:
        kind = np.zeros(len(pairs[0][0]), dtype=int)
        for train, test in pairs:
            kind = np.unique(3 * kind + ~test + train, return_inverse=True)[1]
        part = kind
        if len(pairs) < 3 or not all((train | test).all() for train, test in pairs):
            # Neighbouring rows stay together, as they are the likeliest to share a group or a time.
            order, sizes = np.argsort(kind, kind="stable"), np.bincount(kind)
            place = np.argsort(order) - (sizes.cumsum() - sizes)[kind]
            part = place * PARTS // sizes[kind]
        _, first, subfold = np.unique(kind * (part.max() + 1) + part, return_index=True, return_inverse=True)
        return cls(subfold + start, first, part[first], start)

    def outer(self, pair: Pair, total: int) -> OuterFold:
        def placed(mask: Mask) -> Mask:
            return np.pad(mask, (self.start, total - self.start - len(mask)))

        train, test = pair[0][self.first], pair[1][self.first]
        held = [train & (self.inner == fold) for fold in np.unique(self.inner[train])]
        splits = tuple(Split(placed(train & ~one), placed(one)) for one in held)
        return OuterFold(Split(placed(train), placed(test)), CrossValidation(placed(train), splits))

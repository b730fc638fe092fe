"""Sums of rows by a key, such as their cluster, that merge across blocks in time and memory linear in the keys."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy

from foldwise.linalg.arrays import Floats, Integers

FEW_ENTRIES = 100_000
ROOM = 4  # keys are counted in a table if that has no more than this many entries for each row


@dataclass(frozen=True)
class KeyedSums:
    """Pieces of keys, each rising, and of their sums, (columns, keys). A key may be in several pieces."""

    keys: list[Integers]
    sums: list[Floats]

    @classmethod
    def of(cls, keys: Integers, columns: Sequence[Floats] | Floats) -> KeyedSums:
        """`columns` has a vector of the rows' values for each sum."""
        low = keys.min()
        if (span := int(keys.max() - low) + 1) > ROOM * len(keys):
            distinct, places = np.unique(keys, return_inverse=True)
            return cls([distinct], [_summed(places, columns, len(distinct))])
        places = np.subtract(keys, low, dtype=np.intp)
        sums = _summed(places, columns, span)
        seen = np.flatnonzero(np.bincount(places))
        return cls([seen + low], [sums if len(seen) == span else sums[:, seen]])

    def __add__(self, other: KeyedSums) -> KeyedSums:
        """Pieces are added up only once the later ones hold as many keys as the first, which bounds the time."""
        both = KeyedSums(self.keys + other.keys, self.sums + other.sums)
        if sum(map(len, both.keys[1:])) < len(both.keys[0]):
            return both
        keys, sums = both.total()
        return KeyedSums([keys], [sums])

    def total(self) -> tuple[Integers, Floats]:
        """The distinct keys in rising order, and their sums."""
        if len(self.keys) == 1:
            return self.keys[0], self.sums[0]
        keys, sums = np.concatenate(self.keys), np.concatenate(self.sums, axis=1)
        return (keys, sums) if (np.diff(keys) > 0).all() else KeyedSums.of(keys, sums).total()

    def table(self, count: int) -> Floats:
        """(columns, count): the sums of the keys from zero, with zeros for those that no row has."""
        keys, sums = self.total()
        if len(keys) == count:
            return sums
        table = np.zeros((len(sums), count))
        table[:, keys] = sums
        return table


def _summed(places: Integers, columns: Sequence[Floats] | Floats, count: int) -> Floats:
    """On many rows, a product with sparse indicators is about twice as quick as counting."""
    sums, rows = np.empty((len(columns), count)), len(places)
    if rows * len(columns) < FEW_ENTRIES:
        add = partial(np.bincount, places)
    else:
        add = scipy.sparse.csc_array((np.ones(rows), places, np.arange(rows + 1)), (count, rows)).dot
    for place, column in enumerate(columns):
        sums[place] = add(column)
    return sums

"""What the passes over the rows share: sums, selection, and sampling by row number."""

from collections.abc import Callable
from operator import add

import numpy as np

from foldwise.linalg.arrays import Floats, Integers, Mask
from foldwise.tables.blocks import Block, Rows, concatenate


def uniform(number: Integers, stream: int) -> Floats:
    """A draw from [0, 1) for each row that depends only on its number and the stream (SplitMix64)."""
    bits = (number.astype(np.uint64) + np.uint64((stream << 48) + 1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray((bits >> np.uint64(11)).view(np.int64) * 2.0**-53)


def total(rows: Rows, summarise: Callable[[Block], Floats]) -> Floats:
    """One pass that adds up an array per block."""
    return rows.reduce(summarise, np.add)


def select(rows: Rows, chosen: Callable[[Block], Mask]) -> Block:
    """One pass that copies out the chosen rows."""
    blocks: list[Block] = rows.reduce(lambda block: [block.take(np.flatnonzero(chosen(block)))], add)
    return concatenate(blocks)

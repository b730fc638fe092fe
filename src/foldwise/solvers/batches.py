"""Splits the targets into batches that are small enough for their summaries to fit in memory."""

from collections.abc import Callable
from dataclasses import replace

from foldwise.linalg.arrays import runs
from foldwise.tables.blocks import ArrayRows

BATCH_BYTES = 2**32
WORKING_COPIES = 8  # copies of a summary that a fit needs, in addition to one for each subfold


def in_batches(fit: Callable[[list[ArrayRows]], None], rows: ArrayRows, summaries: int) -> None:
    """Fit with the targets cut into batches, and again with smaller ones if memory runs out.

    Each batch repeats the work on X, so the first try has at least as many targets as a summary has rows.
    """
    block, height = rows.block, min(rows.count, rows.width)
    targets = block.y.shape[1]
    size = min(max(BATCH_BYTES // (8 * height * (summaries + WORKING_COPIES)), height), targets)
    while True:
        try:
            return fit([ArrayRows(replace(block, y=block.y[:, some])) for some in runs(targets, size)])
        except (MemoryError, RuntimeError) as error:
            if size == 1 or "memory" not in repr(error).lower():  # torch raises a RuntimeError for this
                raise
            size = (size + 3) // 4

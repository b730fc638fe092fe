"""The loss that selects, and sums of it over held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from foldwise.linalg.arrays import Floats
from foldwise.solvers.splits import Split
from foldwise.tables.blocks import Block, Rows

BATCHES = 200  # leave-one-out losses are summed in this many batches, for their standard errors


@dataclass(frozen=True)
class Loss:
    """Squared error or, given a quantile, twice the pinball loss: at the median, absolute error."""

    quantile: float | None = None

    def of(self, residuals: Floats) -> Floats:
        if self.quantile is None:
            return np.square(residuals)
        return np.asarray(np.abs(residuals) + (2 * self.quantile - 1) * residuals)

    def sums(self, residuals: Floats, weight: Floats) -> Floats:
        """From (rows, candidates) to (3, candidates): the sums of loss, squared error and weight."""
        squared = weight @ np.square(residuals)
        loss = squared if self.quantile is None else weight @ self.of(residuals)
        return np.stack([loss, squared, np.full_like(loss, weight.sum())])

    def batch_sums(self, residuals: Floats, block: Block) -> Floats:
        """(BATCHES, 3, candidates)."""
        batch = (block.number % BATCHES).astype(np.uint8)
        order, sizes = np.argsort(batch, kind="stable"), np.bincount(batch, minlength=BATCHES)
        # Row r of a batch goes to place (batch, r) of a table, whose spare places have no weight.
        places, weight = np.zeros((2, BATCHES, sizes.max(initial=0)))
        filled = np.arange(weight.shape[1]) < sizes[:, None]
        places[filled], weight[filled] = order, block.weights[order]
        dealt, share = residuals[places.astype(int)], weight[:, None]
        squared = share @ np.square(dealt)
        loss = squared if self.quantile is None else share @ self.of(dealt)
        return np.concatenate([loss, squared, np.broadcast_to(share.sum(axis=2, keepdims=True), loss.shape)], axis=1)


def score_rows(
    rows: Rows, splits: Sequence[Split], residuals: Sequence[Callable[[Block], Floats]], loss: Loss
) -> Floats:
    """One pass that gives each split's sums, (splits, 3, candidates), from its function of held-out rows."""
    sharing: dict[bytes, list[int]] = {}
    for place, split in enumerate(splits):
        sharing.setdefault(split.test.tobytes(), []).append(place)
    groups = [(splits[places[0]].test, places) for places in sharing.values()]

    def on_block(block: Block) -> Floats:
        sums: dict[int, Floats] = {}
        for subfolds, places in groups:
            held = block.take(block.within(subfolds))
            sums |= {place: loss.sums(residuals[place](held), held.weights) for place in places}
        return np.stack([sums[place] for place in range(len(residuals))])

    return rows.reduce(on_block, np.add)

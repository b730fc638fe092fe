"""The loss that selects a model, and its sums over held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from foldwise.linalg.arrays import Floats, Mask
from foldwise.linalg.devices import reshaped, times
from foldwise.solvers.output import Output
from foldwise.solvers.splits import Split
from foldwise.tables.blocks import Block, Rows


@dataclass(frozen=True)
class Scores:
    """Weighted sums of held-out errors. A batch is a split, or some of the rows that were left out in turn."""

    loss: Floats  # (batches, penalties, targets)
    squared: Floats  # the same shape; under squared loss, the same array
    weight: Floats  # (batches,)
    training: Floats | None = None  # (penalties, targets): the mean squared error on the rows fitted, if asked for

    @classmethod
    def of_squares(cls, squared: Floats, weight: Floats) -> Scores:
        return cls(squared, squared, weight)

    @classmethod
    def joined(cls, parts: Sequence[Scores], axis: int = 0) -> Scores:
        """Side by side along the batches, the penalties or the targets."""
        if len(parts) == 1:
            return parts[0]
        squared = np.concatenate([part.squared for part in parts], axis)
        shared = all(part.loss is part.squared for part in parts)
        loss = squared if shared else np.concatenate([part.loss for part in parts], axis)
        if axis == 0:
            return cls(loss, squared, np.concatenate([part.weight for part in parts]))
        trained = [part.training for part in parts if part.training is not None]
        return cls(loss, squared, parts[0].weight, np.concatenate(trained, axis - 1) if trained else None)

    def __add__(self, other: Scores) -> Scores:
        squared = self.squared + other.squared
        loss = squared if self.loss is self.squared else self.loss + other.loss
        return Scores(loss, squared, self.weight + other.weight)

    def batches(self, some: slice | Mask) -> Scores:
        squared = self.squared[some]
        loss = squared if self.loss is self.squared else self.loss[some]
        return replace(self, loss=loss, squared=squared, weight=self.weight[some])

    def penalties(self, some: Mask) -> Scores:
        training = None if self.training is None else self.training[some]
        squared = self.squared[:, some]
        return Scores(squared if self.loss is self.squared else self.loss[:, some], squared, self.weight, training)

    @property
    def mean_loss(self) -> Floats:
        """(penalties, targets)."""
        return np.asarray(self.loss.sum(axis=0) / self.weight.sum())

    @property
    def mse(self) -> Floats:
        """(penalties, targets)."""
        return np.asarray(self.squared.sum(axis=0) / self.weight.sum())


@dataclass(frozen=True)
class Loss:
    """Squared error or, given a quantile, twice the pinball loss, which at the median is absolute error."""

    quantile: float | None = None

    def of(self, residuals: Floats) -> Floats:
        if self.quantile is None:
            return np.square(residuals)
        return np.asarray(np.abs(residuals) + (2 * self.quantile - 1) * residuals)

    def scores(self, residuals: Floats, block: Block, batches: int = 1) -> Scores:
        """Sum the block's residuals, (rows, penalties, targets). A row's number decides its batch."""
        count, penalties, targets = residuals.shape
        flat, weight = reshaped(residuals, count, penalties * targets), block.weights[None]
        if batches > 1:
            # Row r of a batch goes to place (batch, r) of a table, whose spare places have no weight.
            batch = (block.number % batches).astype(np.min_scalar_type(batches))
            order, sizes = np.argsort(batch, kind="stable"), np.bincount(batch, minlength=batches)
            places, weight = np.zeros((2, batches, sizes.max(initial=0)))
            filled = np.arange(weight.shape[1]) < sizes[:, None]
            places[filled], weight[filled] = order, block.weights[order]
            flat = flat[places.astype(int)]

        def summed(values: Floats) -> Floats:
            return times(weight[:, None] if batches > 1 else weight, values).reshape(batches, penalties, targets)

        squared = summed(flat * flat)
        return Scores(squared if self.quantile is None else summed(self.of(flat)), squared, weight.sum(axis=1))


@dataclass(frozen=True)
class Scoring:
    """How a solver is to score its fits."""

    loss: Loss = Loss()
    output: Callable[[Mask], Output] = lambda _: Output()  # for the fit to each set of subfolds
    batches: int = 1  # leave-one-out losses are summed in this many, which gives them a standard error
    training: bool = False  # whether to find the error on the training rows too


def residuals_of(output: Output, y: Floats, fitted: Floats) -> Floats:
    """In the target's own units. `y` is (rows, targets), and `fitted` (rows, penalties, targets) on y's scale."""
    return output.restored(y)[:, None] - output(fitted)


def score_rows(
    rows: Rows, splits: Sequence[Split], residuals: Sequence[Callable[[Block], Floats]], loss: Loss
) -> Scores:
    """Score each split in one pass, given a function for each that turns its held-out rows into residuals."""
    sharing: dict[bytes, list[int]] = {}
    for place, split in enumerate(splits):
        sharing.setdefault(split.test.tobytes(), []).append(place)
    groups = [(splits[places[0]].test, places) for places in sharing.values()]

    def on_block(block: Block) -> Scores:
        found: dict[int, Scores] = {}
        for subfolds, places in groups:
            within = block.within(subfolds)
            held = block if len(within) == block.count else block.take(within)
            found |= {place: loss.scores(residuals[place](held), held) for place in places}
        return Scores.joined([found[place] for place in range(len(residuals))])

    return rows.reduce(on_block, Scores.__add__)

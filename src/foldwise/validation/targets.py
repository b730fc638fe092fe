"""The target's count, mean and range in each subfold."""

from dataclasses import dataclass

import numpy as np

from foldwise.linalg.arrays import Floats, Integers, Mask
from foldwise.tables.dataset import Chunk, Dataset
from foldwise.validation.plans import Plan

NEAR = 0.25  # targets press against a bound if the nearest is within this share of the mean's distance from it
PERCENT, PILE_ROWS, PILE_SHARE = 100.0, 3, 0.01


@dataclass(frozen=True)
class TargetSummary:
    """Every array has an entry for each subfold, and every method takes a mask of subfolds."""

    sizes: Integers
    sums: Floats  # (4, subfolds): of the weight, the weighted target, the log of the weight, and the full percentages
    low: Floats
    high: Floats

    @classmethod
    def of(cls, dataset: Dataset, plan: Plan) -> TargetSummary:
        count, assignment = len(plan.everything), plan.assignment

        def summarise(chunk: Chunk) -> TargetSummary:
            sizes, sums, weight = np.zeros(count, dtype=int), np.zeros((4, count)), chunk.weights
            full = (chunk.y == PERCENT) & (plan.times is None)  # in a series, 100 may be the base of a rising index
            if count == 1:
                logs = 0.0 if chunk.weight is None else np.log(weight).sum()
                sums[:, 0] = weight.sum(), weight @ chunk.y, logs, full.sum()
                return cls(sizes + len(weight), sums, chunk.y.min(keepdims=True), chunk.y.max(keepdims=True))
            low, high = np.full(count, np.inf), np.full(count, -np.inf)
            for subfold in assignment(chunk).T.astype(np.intp):
                sizes += np.bincount(subfold, minlength=count)
                sums += [np.bincount(subfold, one, count) for one in (weight, weight * chunk.y, np.log(weight), full)]
                np.minimum.at(low, subfold, chunk.y)
                np.maximum.at(high, subfold, chunk.y)
            return cls(sizes, sums, low, high)

        return dataset.reduce(assignment.names, summarise, cls.__add__)

    def __add__(self, other: TargetSummary) -> TargetSummary:
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return TargetSummary(self.sizes + other.sizes, self.sums + other.sums, low, high)

    def rows(self, among: Mask) -> int:
        return int(self.sizes[among].sum())

    def weight(self, among: Mask) -> float:
        return float(self.sums[0, among].sum())

    def mean(self, among: Mask) -> float:
        return float(self.sums[1, among].sum() / self.weight(among))

    def log_weights(self, among: Mask) -> float:
        return float(self.sums[2, among].sum())

    def bounds(self, among: Mask) -> tuple[float, float]:
        """Zero if no target is negative and the targets press against it, and one if they are shares that do.

        Many quantities end near 100 by chance, so percentages must pile up at just that value.
        """
        (low, high), mean = self.extent(among), self.mean(among)
        if low >= 0 and high == PERCENT and self.sums[3, among].sum() >= max(PILE_ROWS, PILE_SHARE * self.rows(among)):
            return 0.0, PERCENT
        at_zero, at_one = 0 <= low <= NEAR * mean, low >= 0 and 0 <= 1 - high <= NEAR * (1 - mean)
        return 0.0 if at_zero or at_one else -np.inf, 1.0 if at_one else np.inf

    def extent(self, among: Mask) -> tuple[float, float]:
        return float(self.low[among].min()), float(self.high[among].max())

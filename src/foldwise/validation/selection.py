"""Choosing among candidates by their held-out losses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from foldwise.linalg.arrays import Floats, Integers, Mask

Rule = Literal["best", "simplest", "paired"]

PAIRED_REACH = 1.0  # standard errors of the difference within which the automatic search prefers simplicity


@dataclass(frozen=True)
class Ranking:
    """Weighted sums of loss, (batches, candidates), where a batch is a fold or some left-out rows."""

    loss: Floats
    weight: Floats  # (batches,)
    repeats: int = 1  # repeats reuse the rows, so they do not shrink a standard error
    negligible: float = 0.0  # a difference in loss that is only rounding

    @property
    def mean(self) -> Floats:
        return np.asarray(self.loss.sum(axis=0) / self.weight.sum())

    def std_error(self, against: int | None = None) -> Floats:
        """Of each mean loss, or of its difference from one candidate's on the same rows."""
        loss = self.loss if against is None else self.loss - self.loss[:, against, None]
        batches, total = len(loss), self.weight.sum()
        if batches < 2:
            return np.zeros(loss.shape[1])
        deviation = (loss - np.outer(self.weight, loss.sum(axis=0) / total)) / total
        return np.asarray(np.linalg.norm(deviation, axis=0) * np.sqrt(self.repeats * batches / (batches - 1)))

    def within(self, reach: Floats | float) -> Mask:
        return np.asarray(self.mean <= self.mean.min() * (1 + 1e-10) + self.negligible + reach)

    def tied(self) -> Mask:
        """Which candidates cannot be told from the best: within two standard errors of the difference."""
        return self.within(np.maximum(2 * self.std_error(int(self.mean.argmin())), 1e-3 * self.mean.min()))

    def choose(self, rule: Rule, family: Integers, complexity: Sequence[tuple[float, ...]]) -> int:
        """The simplest of the candidates that the rule counts as good enough."""
        mean, best = self.mean, int(self.mean.argmin())
        if rule == "paired":
            lowest = np.full(family.max() + 1, np.inf)
            np.minimum.at(lowest, family, mean)
            good = self.within(PAIRED_REACH * self.std_error(best)) & (mean == lowest[family])
            return min(np.flatnonzero(good).tolist(), key=lambda place: (complexity[place][0], mean[place]))
        good = self.within(self.std_error()[best] if rule == "simplest" else 0.0)
        return min(np.flatnonzero(good).tolist(), key=complexity.__getitem__)

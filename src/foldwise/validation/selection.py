"""Choosing among candidates by their held-out losses."""

from dataclasses import dataclass, replace

import numpy as np

from foldwise.linalg.arrays import Floats, Integers, Mask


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
        return np.asarray(np.hypot.reduce(deviation, axis=0) * np.sqrt(self.repeats * batches / (batches - 1)))

    @property
    def effective_rows(self) -> float:
        """How many rows of Gaussian noise would measure the lowest loss as well as these batches do."""
        best = int(self.mean.argmin())
        doubt = float(self.std_error()[best])
        return 2 * (float(self.mean[best]) / doubt) ** 2 if doubt else np.inf

    def among(self, places: Integers) -> Ranking:
        return replace(self, loss=self.loss[:, places])

    def within(self, reach: Floats | float) -> Mask:
        return np.asarray(self.mean <= self.mean.min() * (1 + 1e-10) + self.negligible + reach)

    def doubt(self, best: int | None = None) -> Floats:
        """The standard error of each difference from the best. Being erratic earns no more than the best's own."""
        best = int(self.mean.argmin()) if best is None else best
        return np.asarray(np.minimum(self.std_error(best), self.std_error()[best]))

    def tied(self) -> Mask:
        """Which candidates cannot be told from the best."""
        return self.within(np.maximum(2 * self.doubt(), 1e-3 * self.mean.min()))

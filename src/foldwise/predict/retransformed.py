"""A model of a transformed target, such as log(wage), that predicts in the target's original units.

Undoing a transform at the fitted value gives about the median. The mean comes from undoing it at the fitted value plus
each training residual, and averaging (Duan's smearing estimate).
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import scipy

from foldwise.linalg.arrays import Floats, Mask
from foldwise.predict.predictor import Model, Predictor
from foldwise.tables.dataset import Chunk
from foldwise.terms.design import Design
from foldwise.terms.formulas.transform import Transform
from foldwise.terms.survey import quantiles

SHIFTS = 40


@dataclass(frozen=True)
class Retransformed(Predictor):
    inner: Model
    transform: Transform
    shifts: Floats  # a few values that stand for the residuals
    low: float = -np.inf  # on the fitted scale, if undoing the transform would blow up not far past the training rows
    high: float = np.inf

    @classmethod
    def fit(cls, inner: Model, transform: Transform, sample: Chunk, of_mean: bool) -> Retransformed:
        """`sample` has training rows with transformed targets. A quantile, unlike a mean, needs no correction."""
        sample, bends = inner.design.affordable(sample), transform.bends
        bounded = any(step.operation == "exp" or step.constant < 0 for step in bends)
        found = cls(inner, transform, np.zeros(1), *((sample.y.min(), sample.y.max()) if bounded else ()))
        if not (of_mean and bends):
            return found
        residual, weight = sample.y - inner.predict(sample.frame), sample.weights
        if [step.operation for step in bends] == ["log"]:
            # One shift is exact here, since it comes out of the exponential as a factor.
            outer = Transform(transform.steps[transform.steps.index(bends[0]) + 1 :])
            scale = np.diff(outer.apply(np.array([0.0, 1.0])))
            return replace(found, shifts=scale * scipy.special.logsumexp(residual / scale, b=weight / weight.sum()))
        # With the residuals' own mean and variance, these are exact for a square root.
        shifts = quantiles(residual, weight, (np.arange(SHIFTS) + 0.5) / SHIFTS)
        mean = np.average(residual, weights=weight)
        spread = np.sqrt(np.average(np.square(residual - mean), weights=weight))
        return replace(found, shifts=mean + (shifts - shifts.mean()) * spread / (shifts.std() or 1))

    @property
    def design(self) -> Design:  # type: ignore[override]
        return self.inner.design

    def evaluate(self, x: Floats, frame: pl.DataFrame) -> tuple[Floats, Mask]:
        values, capped = self.inner.evaluate(x, frame)
        return self.smeared(values), capped | (values < self.low) | (values > self.high)

    def imputed(self, frame: pl.DataFrame) -> Floats:
        return self.inner.imputed(frame)

    def given_doubt(self, x: Floats, frame: pl.DataFrame, prediction: Floats, variance: Floats | float) -> Floats:
        """A mean is averaged over that doubt too, by Gauss-Hermite quadrature."""
        if not self.shifts.any():
            return prediction
        values, (nodes, weights) = self.inner.evaluate(x, frame)[0], np.polynomial.hermite_e.hermegauss(7)
        mean = weights @ [self.smeared(values + node * np.sqrt(variance)) for node in nodes] / weights.sum()
        return np.where((variance > 0) & ~np.isnan(prediction), mean, prediction)

    def around(self, x: Floats, prediction: Floats, reach: Floats, of_mean: bool) -> tuple[Floats, Floats]:
        values = np.where(np.isnan(prediction), np.nan, self.inner.evaluate(x)[0])
        if not of_mean:
            return self.transform.undo_interval(values - reach, values + reach)
        ends = self.smeared(values - reach), self.smeared(values + reach)
        return ends if self.transform.rises else ends[::-1]

    @property
    def stored_entries(self) -> int:
        return self.inner.stored_entries

    def smeared(self, values: Floats) -> Floats:
        undone = (self.transform.undo(np.clip(values + shift, self.low, self.high)) for shift in self.shifts)
        return np.asarray(sum(undone) / len(self.shifts))

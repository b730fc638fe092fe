"""Prediction intervals from out-of-fold residuals, wider where errors are larger.

The size of the residuals is traced along the prediction: in bins, or on few rows by a straight line. Residuals
divided by that size are then ranked, and an interval reaches to the rank that a new row would pass with the chance
asked for (split conformal).
"""

from dataclasses import dataclass

import numpy as np
import scipy

from foldwise.linalg.arrays import Floats
from foldwise.solvers.uncertainty import checked_level
from foldwise.terms.survey import quantiles

ROWS_PER_BIN = 70
LEAST_BINS, MOST_BINS = 3, 20
MOST_RANKS = 2000
RATIOS = np.logspace(-2, 2, 41)  # of the size at the highest prediction to that at the lowest
CLEAR_GAIN = 2.0  # in log-likelihood; even Gaussian errors pass it about once in a hundred


@dataclass(frozen=True)
class Spread:
    """How large the residuals are along the prediction, and how they are distributed about that size."""

    shift: float  # from the prediction to the middle of the interval; zero unless a quantile is predicted
    knots: Floats  # rising predictions
    sizes: Floats  # of the residuals there
    scores: Floats  # evenly spaced ranks of residual / size
    count: int

    @classmethod
    def of(cls, prediction: Floats, residual: Floats, weight: Floats, count: int, off_centre: bool) -> "Spread":
        shift = float(quantiles(residual, weight, [0.5])[0]) if off_centre else 0.0
        error, bins = np.abs(residual - shift), min(count // ROWS_PER_BIN, MOST_BINS)
        if bins < LEAST_BINS:
            knots, sizes = _sizes_on_a_line(prediction, error, weight, count)
        else:
            knots, sizes = _sizes_in_bins(prediction, error, weight, bins)
        ranks = min(count, MOST_RANKS)
        scores = quantiles(error / np.interp(prediction, knots, sizes), weight, np.arange(1, ranks + 1) / ranks)
        return cls(shift, knots, sizes, scores, count)

    def size(self, prediction: Floats) -> Floats:
        return np.asarray(np.interp(prediction, self.knots, self.sizes))

    def reach(self, prediction: Floats, level: float) -> Floats:
        """Half the width of the interval."""
        return self._score(level) * self.size(prediction)

    def _score(self, level: float) -> float:
        share = checked_level(level) * (self.count + 1) / self.count
        ranks = len(self.scores)
        score = np.interp(share * ranks, np.arange(ranks + 1), np.append(0, self.scores))
        if share > 1:
            # Too few rows to see so far into the tail, so continue as Student's t does.
            far, seen = scipy.special.stdtrit(self.count, (1 + np.array([level, level / share])) / 2)
            score *= far / seen
        return float(score)


@dataclass(frozen=True)
class Calibration:
    plain: Spread
    weighted: Spread | None = None  # of residual * sqrt(weight), where the weights prove to be precisions

    @classmethod
    def of(cls, prediction: Floats, actual: Floats, weight: Floats, count: int, off_centre: bool) -> "Calibration":
        """`count` is the number of distinct rows, which repeats do not raise.

        Weights are taken for counts of rows, unless heavier rows have the smaller errors that precisions imply.
        """
        residual, root, equal = actual - prediction, np.sqrt(weight), np.ones(len(weight))
        if np.ptp(weight) and _cost(residual, 1 / root, equal) < _cost(residual, equal, equal):
            return cls(*(Spread.of(prediction, one, equal, count, off_centre) for one in (residual, residual * root)))
        return cls(Spread.of(prediction, residual, weight, count, off_centre))

    def interval(self, prediction: Floats, level: float, weight: Floats | None = None) -> tuple[Floats, Floats]:
        """The low and high ends. A weight of NaN is one that is not known."""
        middle, reach = prediction + self.plain.shift, self.plain.reach(prediction, level)
        if self.weighted and weight is not None:
            known, root = ~np.isnan(weight), np.sqrt(weight)
            middle = np.where(known, prediction + self.weighted.shift / root, middle)
            reach = np.where(known, self.weighted.reach(prediction, level) / root, reach)
        return middle - reach, middle + reach


def _sizes_in_bins(prediction: Floats, error: Floats, weight: Floats, bins: int) -> tuple[Floats, Floats]:
    knots, sizes = np.empty(bins), np.empty(bins)
    for place, rows in enumerate(np.array_split(np.argsort(prediction), bins)):
        knots[place] = prediction[rows[len(rows) // 2]]
        # The upper part of the errors matters to an interval, but not its few wildest.
        sizes[place] = quantiles(error[rows], weight[rows], np.linspace(0.6, 0.96, 19)).mean()
    return knots, np.maximum(sizes, 0.02 * sizes.mean() or 1.0)


def _sizes_on_a_line(prediction: Floats, error: Floats, weight: Floats, count: int) -> tuple[Floats, Floats]:
    """Sizes that follow a line, if that fits clearly better than one size even without the largest error."""
    ends, others = np.array([prediction.min(), prediction.max()]), error < error.max()
    if np.ptp(ends) and error[others].any():
        lines = 1 + np.outer(RATIOS - 1, (prediction - ends[0]) / np.ptp(ends))
        costs = np.array([_cost(error[others], line[others], weight[others]) for line in lines])
        if count * (costs[len(RATIOS) // 2] - costs.min()) > CLEAR_GAIN:
            return ends, np.array([1, RATIOS[np.argmin([_cost(error, line, weight) for line in lines])]])
    return ends[:1], np.ones(1)


def _cost(residual: Floats, size: Floats, weight: Floats) -> float:
    """The mean negative log-likelihood of Laplace errors in proportion to these sizes, less a constant."""
    return float(np.log(weight @ (np.abs(residual) / size) + 1e-300) + weight @ np.log(size) / weight.sum())

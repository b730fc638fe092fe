"""Prediction intervals from out-of-fold residuals, wider where errors are larger.

The size of the residuals is traced along the prediction. Residuals divided by that size are then ranked, and
an interval reaches to the rank that a new row would pass with the chance asked for (split conformal).
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from foldwise.features.survey import quantiles
from foldwise.linalg.arrays import Floats
from foldwise.models.uncertainty import checked_level

ROWS_PER_BIN = 70
MOST_BINS = 20
MOST_RANKS = 2000


@dataclass(frozen=True)
class Calibration:
    shift: float  # from the prediction to the middle of the interval; zero unless a quantile is predicted
    knots: Floats  # rising predictions
    sizes: Floats  # of the residuals there
    scores: Floats  # evenly spaced ranks of residual / size
    count: int

    @classmethod
    def of(cls, prediction: Floats, actual: Floats, weight: Floats, count: int, off_centre: bool) -> "Calibration":
        """`count` is the number of distinct rows, which repeats do not raise."""
        shift = float(quantiles(actual - prediction, weight, [0.5])[0]) if off_centre else 0.0
        order = np.argsort(prediction)
        prediction, weight, error = (
            prediction[order],
            weight[order],
            np.abs(actual - prediction - shift)[order],
        )
        bins = int(np.clip(count // ROWS_PER_BIN, 1, MOST_BINS))
        knots, sizes = np.empty(bins), np.empty(bins)
        for place, rows in enumerate(np.array_split(np.arange(len(error)), bins)):
            knots[place] = prediction[rows[len(rows) // 2]]
            # The upper part of the errors matters to an interval, but not its few wildest.
            sizes[place] = quantiles(error[rows], weight[rows], np.linspace(0.6, 0.96, 19)).mean()
        sizes = np.maximum(sizes, 0.02 * sizes.mean() or 1.0)
        ranks = min(count, MOST_RANKS)
        scores = quantiles(error / np.interp(prediction, knots, sizes), weight, np.arange(1, ranks + 1) / ranks)
        return cls(shift, knots, sizes, scores, count)

    def interval(self, prediction: Floats, level: float) -> tuple[Floats, Floats]:
        share = checked_level(level) * (self.count + 1) / self.count
        ranks = len(self.scores)
        score = np.interp(share * ranks, np.arange(ranks + 1), np.append(0, self.scores))
        if share > 1:
            # Too few rows to see so far into the tail, so continue as Student's t does.
            far, seen = special.stdtrit(self.count, (1 + np.array([level, level / share])) / 2)
            score *= far / seen
        reach = score * np.interp(prediction, self.knots, self.sizes)
        return prediction + self.shift - reach, prediction + self.shift + reach

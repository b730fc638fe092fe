"""Predictions for new rows, with intervals and flags."""

from dataclasses import dataclass, field
from statistics import NormalDist

import numpy as np
import polars as pl

from foldwise.errors import FoldwiseError, suggestion
from foldwise.linalg.arrays import Floats
from foldwise.predict.flags import Neighbourhood, in_words, unknown_variance, unusual, without_infinities
from foldwise.predict.predictor import Model
from foldwise.solvers.uncertainty import Uncertainty
from foldwise.tables.table import Column
from foldwise.validation.calibration import Calibration

INTERVALS = ("calibrated", "row", "mean")


@dataclass(frozen=True)
class Forecaster:
    columns: tuple[Column, ...]  # that the model reads
    model: Model
    calibration: Calibration
    neighbourhood: Neighbourhood | None
    uncertainty: Uncertainty | None  # for the intervals that assume the model is right
    missing: tuple[str, ...]  # the training file's own markers of a missing cell
    weights: Column | None = None  # new rows may have it too, and their intervals then follow it
    usual_weight: float = 1.0  # that of a row with the training rows' mean noise variance
    gaps: dict[str, Floats] = field(default_factory=dict)  # for a number, a stretch where the curve met no rows
    stakes: dict[str, float] = field(default_factory=dict)  # for a term, the spread of its part in a prediction

    def check(self, interval: str) -> None:
        if interval not in INTERVALS:
            raise FoldwiseError(f"There is no interval {interval!r}. {suggestion(interval, INTERVALS)}")
        if interval != "calibrated" and self.uncertainty is None:
            raise FoldwiseError(f"An interval for the {interval} needs --model ols or bayes. Leave --interval out.")

    def predict(self, frame: pl.DataFrame, rows: int, level: float, interval: str) -> pl.DataFrame:
        """`rows` stands beside the frame, which has no height if the model reads no columns."""
        frame, infinite = without_infinities(frame, self.columns)
        with np.errstate(over="ignore", invalid="ignore"):
            x = self.model.design.encode(frame) if self.columns else np.empty((rows, 0))
            values = self.model.function.predict(x)[:, 0]
            flags = unusual(self.model.design, frame, x, self.gaps, self.stakes, self.neighbourhood) | {
                "the prediction is capped": np.abs(values - self.model.output.held(values)) > 0
            }
            if infinite:
                unusable = np.any(list(infinite.values()), axis=0)
                values[unusable], flags = np.nan, infinite | {text: mask & ~unusable for text, mask in flags.items()}
            prediction, weight = self.model.output(values), self._weight(frame, rows)
            if self.uncertainty is None or interval == "calibrated":
                low, high = self.calibration.interval(prediction, level, weight)
            else:
                noise = self.uncertainty.noise_variance / np.nan_to_num(weight, nan=self.usual_weight)
                variance = self.uncertainty.mean_variance(x)[:, 0] + (interval == "row") * noise
                reach = self.uncertainty.quantile(level) * np.sqrt(variance)
                low, high = prediction - reach, prediction + reach
            if np.any(unknown := unknown_variance(flags, self.stakes)):
                half = (high - low) / 2
                more = np.hypot(half, NormalDist().inv_cdf((1 + level) / 2) * np.sqrt(unknown)) - half
                low, high = low - more, high + more
            low = np.maximum(low, 0) if self.model.output.power < 1 else low
        columns = {"prediction": prediction, "low": low, "high": high}
        numbers = [pl.Series(name, cells, nan_to_null=bool(np.isnan(cells.sum()))) for name, cells in columns.items()]
        return pl.DataFrame([*numbers, in_words(flags, rows)])

    def _weight(self, frame: pl.DataFrame, rows: int) -> Floats:
        """NaN where it is not given."""
        if not (self.weights and self.weights.name in frame):
            return np.full(rows, np.nan)
        weight = frame.get_column(self.weights.name).to_numpy()
        return np.where(np.isfinite(weight) & (weight > 0), weight, np.nan)

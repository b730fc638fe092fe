"""Predictions for new rows, with intervals and flags."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from foldwise.errors import FoldwiseError, suggestion
from foldwise.features.design import Design
from foldwise.features.terms import Number
from foldwise.linalg.arrays import Floats, Integers, Mask
from foldwise.models.fitted import Model
from foldwise.models.uncertainty import Uncertainty
from foldwise.tables.dataset import Chunk
from foldwise.tables.table import Column
from foldwise.validation.calibration import Calibration

INTERVALS = ("calibrated", "row", "mean")
MOST_FLAGS = 3  # named for one row


@dataclass(frozen=True)
class Neighbourhood:
    """The ellipsoid that holds the training rows' numbers, with room to spare."""

    columns: Integers
    centre: Floats
    whitening: Floats  # scaled so that the surface is at length one

    @classmethod
    def of(cls, design: Design, sample: Chunk) -> "Neighbourhood | None":
        spans = design.spans()
        columns = np.array([s.start for term, s in spans if isinstance(term, Number) and term.low < term.high], int)
        if not 2 <= len(columns) <= min(100, len(sample.y) // 5):
            return None
        x = design.encode(design.affordable(sample).thinned(20_000).frame)[:, columns]
        x -= (centre := x.mean(axis=0))
        unit = 1 / np.where(x.any(axis=0), x.std(axis=0), np.inf)
        values, vectors = np.linalg.eigh((x * unit).T @ (x * unit) / len(x))
        whitening = unit[:, None] * vectors / np.sqrt(np.maximum(values, 1e-10))
        return cls(columns, centre, whitening / (2 * np.linalg.norm(x @ whitening, axis=1).max() or 1))

    def outside(self, x: Floats) -> Mask:
        along = (x[:, self.columns] - self.centre) @ self.whitening
        return np.asarray(np.einsum("ij,ij->i", along, along) > 1)


@dataclass(frozen=True)
class Forecaster:
    columns: tuple[Column, ...]  # that the model reads
    model: Model
    calibration: Calibration
    neighbourhood: Neighbourhood | None
    uncertainty: Uncertainty | None  # for the intervals that assume the model is right
    missing: tuple[str, ...]  # the training file's own markers of a missing cell

    def check(self, interval: str) -> None:
        if interval not in INTERVALS:
            raise FoldwiseError(f"There is no interval {interval!r}. {suggestion(interval, INTERVALS)}")
        if interval != "calibrated" and self.uncertainty is None:
            raise FoldwiseError(f"An interval for the {interval} needs --model ols or bayes. Leave --interval out.")

    def predict(self, frame: pl.DataFrame, rows: int, level: float, interval: str) -> pl.DataFrame:
        """`rows` stands beside the frame, which has no height if the model reads no columns."""
        design = self.model.design
        flags: dict[str, Mask] = {}
        for column in self.columns:
            cells = frame.get_column(column.name)
            if column.kind == "number" and (infinite := cells.is_infinite()).any():
                flags[f"{column.name} is infinite"] = infinite.fill_null(False).to_numpy()
                frame = frame.with_columns(cells.scatter(infinite.arg_true(), None))
        unusable = np.any([np.zeros(rows, dtype=bool), *flags.values()], axis=0)
        incomplete = np.zeros(rows, dtype=bool)
        for term in design.terms:
            for problem, mask in term.flags(frame).items():
                if (mask := mask & ~unusable).any():
                    flags[f"{term.source.name} is {problem}"] = mask
            if isinstance(term, Number) and (cells := frame.get_column(term.source.column)).has_nulls():
                incomplete |= cells.is_null().to_numpy()

        with np.errstate(over="ignore", invalid="ignore"):
            x = design.encode(frame) if self.columns else np.empty((rows, 0))
            prediction = np.where(unusable, np.nan, self.model.predict(x))
            if self.neighbourhood:
                noted = np.any([incomplete, *flags.values()], axis=0)
                flags["these values are unusual together"] = self.neighbourhood.outside(x) & ~noted
            if self.uncertainty is None or interval == "calibrated":
                low, high = self.calibration.interval(prediction, level)
                low = np.maximum(low, 0) if self.model.output.power < 1 else low
            else:
                variance = self.uncertainty.mean_variance(x) + (interval == "row") * self.uncertainty.noise_variance
                reach = self.uncertainty.quantile(level) * np.sqrt(variance[:, 0])
                low, high = prediction - reach, prediction + reach
        numbers = pl.DataFrame({"prediction": prediction, "low": low, "high": high}, nan_to_null=True)
        return numbers.with_columns(flags=_words(flags, rows))


def _words(flags: dict[str, Mask], rows: int) -> pl.Series:
    """The first few flags of each row, joined; empty where there are none."""
    words, counts = np.full(rows, "", dtype=object), np.zeros(rows, dtype=int)
    for text, mask in flags.items():
        words[mask & (counts == 0)] = text
        words[mask & (counts > 0) & (counts < MOST_FLAGS)] += f"; {text}"
        words[mask & (counts == MOST_FLAGS)] += "; and more"
        counts += mask
    flagged = np.flatnonzero(counts)
    return pl.repeat("", rows, eager=True).scatter(flagged, pl.Series(words[flagged].tolist(), dtype=pl.String))

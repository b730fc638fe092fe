"""A weighted average of a few models' predictions."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats, Mask, runs
from foldwise.predict.predictor import Predictor
from foldwise.tables.dataset import Chunk
from foldwise.terms.design import Design


@dataclass(frozen=True)
class Blend(Predictor):
    """Each member is capped by itself, and the weights are positive and sum to one, so the blend is capped too."""

    design: Design  # a column for each input, by which new rows are flagged; the members have designs of their own
    members: tuple[Predictor, ...]
    weights: Floats

    def evaluate(self, x: Floats, frame: pl.DataFrame) -> tuple[Floats, Mask]:
        prediction, capped = np.zeros(len(x)), np.zeros(len(x), dtype=bool)
        for member, weight in zip(self.members, self.weights, strict=True):
            for rows in runs(len(x), member.design.rows_in(8_000_000, least=5000)):
                values, beyond = member.evaluate(member.design.encode(frame[rows]), frame[rows])
                prediction[rows] += weight * values
                capped[rows] |= beyond
        return prediction, capped

    def predict(self, frame: pl.DataFrame) -> Floats:
        return self.evaluate(np.empty((frame.height, 0)), frame)[0]  # its own columns serve only for flags

    def imputed(self, frame: pl.DataFrame) -> Floats:
        return np.tensordot(self.weights, [member.imputed(frame) for member in self.members], 1)

    def guarded(self, sample: Chunk, fills: bool = True) -> Blend:
        members = tuple(member.guarded(sample, fills) for member in self.members)
        design = self.design.for_new_rows(sample, curved=False) if fills else self.design
        return replace(self, design=design, members=members)

    @property
    def designs(self) -> list[Design]:
        return [member.design for member in self.members]

    @property
    def least(self) -> float:
        return min(member.least for member in self.members)

    @property
    def stored_entries(self) -> int:
        return sum(member.stored_entries for member in self.members)

"""Terms: each turns one or more columns of a table into adjacent columns of a design matrix."""

import re
import unicodedata
from dataclasses import dataclass

import numpy as np
import polars as pl

from foldwise.features.curves import Polynomial, Ramps, Spline
from foldwise.features.sources import Source
from foldwise.linalg.arrays import Floats, Integers, Mask
from foldwise.tables.table import name_key

OTHER = "(other)"
MISSING = "(missing)"


def label_key(label: str) -> str:
    """What the spellings of one label share, whatever their case, padding, full-width letters or last full stop."""
    return re.sub(r"(?<=[^\W\d])\.$", "", name_key(unicodedata.normalize("NFKC", label)))


@dataclass(frozen=True)
class Logarithm:
    """log(x + shift), continued as a straight line below `low` so that every number has one."""

    shift: float
    low: float

    def __call__(self, x: Floats) -> Floats:
        inside = np.maximum(x, self.low)
        return np.asarray(np.log(inside + self.shift) + np.maximum((x - inside) / (self.low + self.shift), -1))


@dataclass(frozen=True)
class Number:
    """The number, then its curve, then a marker of missing cells if the table had any."""

    source: Source
    low: float
    high: float
    fill: Floats  # what stands for a missing cell in the number and its curve: their means
    marked: bool
    origin: float = 0.0  # subtracted first, where that is exact, so that an offset costs no digits
    logarithm: Logarithm | None = None
    curve: Polynomial | Spline | Ramps | None = None
    bounds: tuple[float, float] | None = None  # the curve is held level outside these

    @property
    def name(self) -> str:
        if self.logarithm is None:
            return self.source.name
        return f"log({self.source.name}{f' + {self.logarithm.shift:g}' if self.logarithm.shift else ''})"

    @property
    def width(self) -> int:
        return len(self.fill) + self.marked

    def values(self, frame: pl.DataFrame) -> Floats:
        return self.straightened(self.source.numbers(frame))

    def straightened(self, numbers: Floats) -> Floats:
        if self.logarithm is not None:
            return self.logarithm(numbers)
        return numbers - self.origin if self.origin else numbers

    def tamed(self, values: Floats) -> Floats:
        return values if self.bounds is None else np.clip(values, *self.bounds)

    def write(self, frame: pl.DataFrame, out: Floats) -> None:
        self.write_values(self.values(frame), out, frame.get_column(self.source.column).has_nulls())

    def write_values(self, values: Floats, out: Floats, incomplete: bool = False) -> None:
        out[:, 0] = values
        if self.curve is not None:
            out[:, 1 : len(self.fill)] = self.curve.columns(self.tamed(values))
        if self.marked:
            out[:, -1] = np.isnan(values)
        if incomplete:
            out[np.isnan(values), : len(self.fill)] = self.fill

    def flags(self, frame: pl.DataFrame, written: Floats) -> dict[str, Mask]:
        numbers, margin = self.source.numbers(frame), 0.1 * (self.high - self.low)
        if self.low - margin <= numbers.min(initial=np.inf) and numbers.max(initial=-np.inf) <= self.high + margin:
            return {}
        outside = (numbers < self.low - margin) | (numbers > self.high + margin)
        return {"outside the training range": outside, "missing": np.isnan(numbers) & (not self.marked)}


@dataclass(frozen=True)
class Category:
    """An indicator for each label, and one for all the others if they are pooled.

    Every label has its own, so no fit depends on which is the reference; that only serves to report.
    """

    source: Source
    labels: tuple[str, ...]  # the empty label is a missing cell
    reference: int
    pooled: bool
    unseen: float = 0.0  # each indicator's value for a new label; with no intercept, they must still sum to one

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def width(self) -> int:
        return len(self.labels) + self.pooled

    @property
    def levels(self) -> list[str]:
        return [label or MISSING for label in self.labels] + [OTHER] * self.pooled

    def codes(self, frame: pl.DataFrame) -> Integers:
        """Each row's place among the labels, or one past the last."""
        cells = self.source.labels(frame)
        if not (found := cells.cast(pl.Enum(self.labels), strict=False)).has_nulls():
            return found.to_physical().to_numpy().astype(np.int16)
        places = {key(label): place for key in (label_key, str) for place, label in enumerate(self.labels)}
        spellings = cells.unique().to_list()
        codes = np.array([places.get(one, places.get(label_key(one), len(self.labels))) for one in spellings], int)
        return np.asarray(codes[cells.cast(pl.Enum(spellings)).to_physical().to_numpy()])

    def write(self, frame: pl.DataFrame, out: Floats) -> None:
        codes = self.codes(frame)
        np.equal(np.arange(self.width, dtype=codes.dtype)[:, None], codes, out=out.T, casting="unsafe")
        if self.unseen:
            out[codes == self.width] = self.unseen

    def flags(self, frame: pl.DataFrame, written: Floats) -> dict[str, Mask]:
        """`written` is this term's columns of the design, which often show at once that every label is known."""
        if not self.unseen and written[:, : len(self.labels)].sum() == len(written):
            return {}
        unknown = self.codes(frame) == len(self.labels)
        empty = frame.get_column(self.source.column).alias("").is_null().to_numpy()
        problem = "a rare or unseen category" if self.pooled else "an unseen category"
        return {problem: unknown & ~empty, "missing": unknown & empty}


@dataclass(frozen=True)
class Interactions:
    """The product of each pair of some of the design's columns, tamed and standardised."""

    columns: Integers
    bounds: Floats  # (2, columns)
    centre: Floats
    unit: Floats

    @property
    def width(self) -> int:
        return len(self.columns) * (len(self.columns) - 1) // 2

    def write(self, x: Floats) -> None:
        """Fill the last columns of the matrix from its first."""
        scores = ((np.clip(x[:, self.columns], *self.bounds) - self.centre) * self.unit).T
        first, second = np.triu_indices(len(scores), 1)
        np.multiply(scores[first], scores[second], out=x.T[-self.width :])

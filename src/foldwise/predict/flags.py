"""Flags for new rows that are unlike the training rows."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats, Integers, Mask
from foldwise.linalg.devices import column_products
from foldwise.predict.predictor import Model
from foldwise.tables.dataset import Chunk
from foldwise.tables.table import Column
from foldwise.terms.design import Design
from foldwise.terms.survey import Survey
from foldwise.terms.terms import Number

MOST_FLAGS = 3  # named for one row
SELDOM = 0.05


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
        along = x.T[self.columns]  # designs lie in memory by columns
        along -= self.centre[:, None]
        along = self.whitening.T @ along
        return column_products(along, along) > 1


def unusual(
    design: Design,
    frame: pl.DataFrame,
    x: Floats,
    gaps: dict[str, Floats],
    stakes: dict[str, float],
    neighbourhood: Neighbourhood | None,
) -> dict[str, Mask]:
    flags: dict[str, Mask] = {}
    incomplete = []
    for term, span in design.spans():
        flags |= {f"{term.source.name} is {fault}": mask for fault, mask in term.flags(frame, x[:, span]).items()}
        if isinstance(term, Number) and (gap := gaps.get(term.source.name)) is not None:
            numbers = term.source.numbers(frame)
            flags[f"{term.source.name} is far from any training value"] = (gap[0] < numbers) & (numbers < gap[1])
        if isinstance(term, Number) and frame.get_column(term.source.column).has_nulls():
            incomplete.append(np.isnan(term.source.numbers(frame)))
            if term.source.name in stakes:
                flags[f"{term.source.name} is missing"] = incomplete[-1]
    if neighbourhood and (outside := neighbourhood.outside(x)).any():
        flags["these values are unusual together"] = outside & ~np.any([~outside, *incomplete, *flags.values()], 0)
    return flags


def stakes(design: Design, sample: Chunk, importances: pl.DataFrame) -> dict[str, float]:
    """How far off a prediction may be for want of each term, where held-out rows too seldom lacked it to show that."""
    sizes = dict(importances.select("term", "importance").iter_rows())
    return {
        term.source.name: sizes[term.source.name]
        for term in design.terms
        if not (isinstance(term, Number) and term.marked)
        or sample.frame.get_column(term.source.column).null_count() < SELDOM * len(sample.y)
    }


def unknown_variance(flags: dict[str, Mask], stakes: dict[str, float]) -> Floats | float:
    """What each row's missing numbers and unseen labels add to the variance of its error."""
    faults = ((*text.rpartition(" is ")[::2], mask) for text, mask in flags.items())
    lacking = ("missing", "an unseen category")
    return sum((stakes[name] ** 2 * mask for name, fault, mask in faults if fault in lacking and name in stakes), 0.0)


def gaps(model: Model, survey: Survey) -> dict[str, Floats]:
    """The middle of each number's widest gap, if that is a third of its range. A straight line needs no rows there."""
    found = {}
    for term in () if survey.sampled else model.design.terms:
        if isinstance(term, Number) and (term.curve or term.logarithm or not model.straight):
            values = np.sort(term.source.numbers(survey.sample.frame))
            steps = np.nan_to_num(np.diff(values))
            if steps.max(initial=0) > (span := term.high - term.low) / 3:
                found[term.source.name] = values[steps.argmax() :][:2] + np.array([0.1, -0.1]) * span
    return found


def without_infinities(frame: pl.DataFrame, columns: tuple[Column, ...]) -> tuple[pl.DataFrame, dict[str, Mask]]:
    """The frame with those cells missing, and a flag for each column that had any."""
    flags = {}
    for cells in (frame.get_column(column.name) for column in columns if column.kind == "number"):
        if not math.isfinite(cells.sum()) and (infinite := np.isinf(cells.to_numpy())).any():
            flags[f"{cells.name} is infinite"] = infinite
            frame = frame.with_columns(cells.scatter(np.flatnonzero(infinite), None))
    return frame, flags


def in_words(flags: dict[str, Mask], rows: int) -> pl.Series:
    """The first few flags of each row, joined; empty where there are none. Rows with the same flags share a text."""
    texts: list[tuple[str, ...]] = [()]
    kind = np.zeros(rows, dtype=np.uint32)
    for text, mask in flags.items():
        if len(flagged := np.flatnonzero(mask)):
            before, which = np.unique(kind[flagged], return_inverse=True)
            kind[flagged] = len(texts) + which
            for words in [texts[place] for place in before]:
                texts.append((*words, text) if len(words) < MOST_FLAGS else (*words[:MOST_FLAGS], "and more"))
    return pl.Series("flags", ["; ".join(words) for words in texts]).gather(kind)

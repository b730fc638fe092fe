"""Importances and effects of the table's own columns, for a model in which one column can feed several terms."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats, runs
from foldwise.predict.explanation import (
    EFFECT_COLUMNS,
    GRID_POINTS,
    LONE_GRID_POINTS,
    MOST_CURVES,
    PROBED_ROWS,
    probed_rows,
)
from foldwise.predict.predictor import Predictor
from foldwise.predict.retransformed import Retransformed
from foldwise.tables.dataset import Chunk
from foldwise.tables.expressions import Expression, as_text, with_computed
from foldwise.terms.absorbed import Absorbed
from foldwise.terms.category import MOST_DRAWN
from foldwise.terms.number import Number
from foldwise.terms.sources import Source
from foldwise.validation.calibration import Calibration

AVERAGED_ROWS = 64


class ColumnProbe:
    """`Probe`, but it changes a column of the table and works out every term again."""

    def __init__(self, predictor: Predictor, computed: Sequence[Expression], sample: Chunk, seed: int) -> None:
        by_name, design = {one.name: one for one in computed}, predictor.design
        self.reads = {name: by_name[name].reads if name in by_name else [name] for name in design.names}
        self.names = list(dict.fromkeys(name for read in self.reads.values() for name in read))
        self.predictor, self.computed, self.sample = (
            predictor,
            [by_name[one] for one in self.reads if one in by_name],
            sample,
        )
        self.rows = sample.frame[probed_rows(sample, PROBED_ROWS[1], seed)]
        self.rows = pl.DataFrame([self.rows.get_column(name) for name in self.names or self.rows.columns[:1]])
        self.seed, self.usual = seed, self._predict(self.rows)

    def importances(self) -> pl.DataFrame:
        """The root mean squared change in the prediction when a column is shuffled, over root two."""
        rolled = np.roll(np.arange(self.rows.height), 1)
        frames = [self.rows.with_columns(cells[rolled]) for cells in map(self.rows.get_column, self.names)]
        changes = np.ma.masked_invalid(np.reshape(self._each(frames), (-1, self.rows.height)) - self.usual)
        sizes = np.sqrt(np.square(changes).mean(axis=1).filled(0) / 2)
        names = dict.fromkeys(("term", "column"), pl.Series(self.names, dtype=pl.String))
        return pl.DataFrame(names | {"importance": sizes}).sort("importance", descending=True, maintain_order=True)

    def sizes(self, importances: pl.DataFrame) -> dict[str, float]:
        """The importance of each source on the scale that was fitted, from those of the columns that it is made of."""
        if isinstance(self.predictor, Retransformed):
            importances = ColumnProbe(self.predictor.inner, self.computed, self.sample, self.seed).importances()
        by_column = dict(importances.select("column", "importance").iter_rows())
        sources = (part.source for part in self.predictor.design.parts if part.source)
        return {one.name: max(by_column[name] for name in self.reads[one.column]) for one in sources}

    def effects(self, importances: pl.DataFrame, calibration: Calibration) -> pl.DataFrame:
        """The mean prediction as one column runs through its values and the others keep theirs."""
        alone, points, frames = len(self.names) == 1, [], []
        count = 1 if alone else min(self.rows.height, AVERAGED_ROWS)
        absorbed = {name for term, _ in self.predictor.design.spans_of(Absorbed) for name in self.reads[term.name]}
        for name in [name for name in importances["term"] if name not in absorbed][:MOST_CURVES]:
            cells, found = self._grid(name, LONE_GRID_POINTS if alone else GRID_POINTS)
            rows = self.rows[np.tile(np.arange(count), len(cells))]
            frames.append(rows.with_columns(cells[np.repeat(np.arange(len(cells)), count)].alias(name)))
            points += found
        curves = self._each(frames).reshape(-1, count).mean(axis=1)
        if len(self.names) > 1:
            curves += self.usual.mean() - self.usual[:count].mean()  # a few rows give the shape, and all give the level
        table = pl.DataFrame([*pl.DataFrame(points, EFFECT_COLUMNS, orient="row"), pl.Series("prediction", curves)])
        if not (alone and frames):
            return table
        ends = calibration.interval(curves, 0.9, None, calibration.factor(with_computed(frames[0], self.computed)))
        return table.with_columns(low=calibration.bounded(ends[0]), high=calibration.bounded(ends[1]))

    def _grid(self, name: str, count: int) -> tuple[pl.Series, list[tuple[str, str, float | None, str | None]]]:
        """Values to try: evenly spaced ones, or the commonest if the column serves as labels."""
        cells = self.sample.frame.get_column(name).alias("value").drop_nulls()
        uses = [part for part in self.predictor.design.parts if name in self.reads[part.reads[0]]]
        if cells.dtype == pl.String or not all(isinstance(part, Number) for part in uses):
            counts = cells.head(10_000).value_counts().sort("count", "value", descending=[True, False])
            common = counts["value"].head(MOST_DRAWN).sort()
            return common, [(name, "category", None, label) for label in as_text(common)]
        ends, dated = cells.to_physical().to_numpy(), cells.dtype.is_temporal()
        grid = pl.Series(name, np.linspace(ends.min(), ends.max(), count))
        grid = grid.cast(pl.Int64).cast(cells.dtype) if dated else grid
        numbers = Source(name, "days" if dated else "number").numbers(grid.to_frame())
        return grid, [(name, "date" if dated else "number", x, None) for x in numbers.tolist()]

    def _each(self, frames: list[pl.DataFrame]) -> Floats:
        return self._predict(pl.concat(frames)) if frames else np.zeros(0)

    def _predict(self, frame: pl.DataFrame) -> Floats:
        steps = runs(frame.height, self.predictor.design.rows_in(2_000_000, least=1000))
        with np.errstate(all="ignore"):  # a changed row may leave an expression undefined
            return np.concatenate([self.predictor.predict(with_computed(frame[some], self.computed)) for some in steps])

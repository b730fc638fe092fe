"""Effects and slopes: the model's mean prediction over the training rows, as one column changes and the rest stay."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats, search_sorted
from foldwise.linalg.threads import each
from foldwise.predict.date_moves import date_step, to_reach, years_later
from foldwise.predict.doubt import Doubt
from foldwise.predict.importance import LONG_GROUP
from foldwise.predict.on_columns import OnColumns
from foldwise.predict.probe import Change, Probe
from foldwise.results import PREDICTION_LEVEL
from foldwise.tables.dataset import Chunk
from foldwise.tables.expressions import as_text, with_computed
from foldwise.tables.table import DAY
from foldwise.terms.absorbed import Absorbed
from foldwise.terms.category import MISSING
from foldwise.terms.coded import MANY_CODES, Codes
from foldwise.terms.sources import MONTH_SLACK, MONTHS, YEAR, Source
from foldwise.validation.calibration import Calibration

TOLERANCE = 0.003  # of the target's standard deviation, for the standard error of averaging over only some rows
MOST_ROWS, MOST_CELLS = 6000, 3_000_000  # budgets, for the rows that are averaged over
MOST_CURVES, MOST_COSTLY_CURVES, MOST_BANDS = 100, 16, 12
MOST_SLOPES, MOST_COSTLY_SLOPES = 1000, 40
MOST_LABELS = 30
GRID_POINTS, LONE_GRID_POINTS = 21, 120  # the second is for the curve of a model with one input

POINT = {"term": pl.String, "kind": pl.String, "x": pl.Float64, "label": pl.String, "share": pl.Float64}
EFFECTS = POINT | {"column": pl.String} | dict.fromkeys(("prediction", "band_low", "band_high"), pl.Float64)
SLOPES = {"column": pl.String, "step": pl.Float64, "label": pl.String, "against": pl.String}
SLOPES |= dict.fromkeys(("share", "slope", "low", "high"), pl.Float64)


@dataclass(frozen=True)
class Curve:
    term: str
    kind: str
    numbers: Sequence[float | None]
    labels: Sequence[str | None]
    shares: Floats  # of the rows that are at each point, or nearer to it than to another
    cells: Sequence[pl.Series]  # that put the rows at each point


@dataclass(frozen=True)
class Effects:
    model: OnColumns
    sample: Chunk  # with the target in its own units
    importances: pl.DataFrame
    doubt: Doubt | None
    calibration: Calibration
    _slopes: dict[str, list[tuple[object, ...]]] = field(default_factory=dict)

    def curves(self) -> pl.DataFrame:
        probe, alone = self._probe, len(self.model.columns) == 1

        def tables(place: int) -> Iterator[pl.DataFrame]:
            for curve in self._curves_of(name := self._columns[place], LONE_GRID_POINTS if alone else GRID_POINTS):
                labelled = curve.kind == "category" and curve.term == name
                changes = [Change([one], support=self._rows_with(one) if labelled else np.inf) for one in curve.cells]
                moves, errors = probe.mean_moves(changes, self._tolerance)
                reach = self._reach(changes, errors) if place < MOST_BANDS else np.nan
                points = {"term": curve.term, "kind": curve.kind, "x": curve.numbers, "label": curve.labels}
                ends = {"prediction": (mean := probe.mean + moves), "band_low": mean - reach, "band_high": mean + reach}
                yield pl.DataFrame(points | {"share": curve.shares, "column": name} | ends, EFFECTS)

        places = range(min(len(self._columns), MOST_CURVES if self.model.is_separable else MOST_COSTLY_CURVES))
        found = each(lambda place: list(tables(place)), places, self._work)
        table = pl.concat([pl.DataFrame(schema=EFFECTS), *chain.from_iterable(found)]).fill_nan(None)
        return self._with_intervals(table) if alone and table["term"].n_unique() == 1 else table

    def slopes(self, terms: int | None = None) -> pl.DataFrame:
        """The slopes of every column, or of those in the first few terms."""
        leading = self.importances["term"].unique(maintain_order=True)[:terms]
        wanted = set(self.importances.filter(pl.col("term").is_in(leading.to_list()))["column"])
        names = self._columns[: MOST_SLOPES if self.model.is_separable else MOST_COSTLY_SLOPES]
        rows = [*chain.from_iterable(each(self._slopes_of, [name for name in names if name in wanted], self._work))]
        return pl.DataFrame(rows, SLOPES, orient="row").fill_nan(None)

    def _slopes_of(self, name: str) -> list[tuple[object, ...]]:
        if name not in self._slopes:
            rows: list[tuple[object, ...]] = []
            if found := list(self._label_steps(name) if self._is_labels(name) else self._number_step(name)):
                steps, changes = zip(*found, strict=True)
                moves, errors = self._probe.mean_moves(changes, self._tolerance)
                reach = np.broadcast_to(self._reach(changes, errors), len(moves))
                rows += [(name, *step, a, a - b, a + b) for step, a, b in zip(steps, moves, reach, strict=True)]
            self._slopes[name] = rows
        return self._slopes[name]

    @cached_property
    def _probe(self) -> Probe:
        most = int(np.clip(MOST_CELLS // (len(self.model.columns) + 1), 200, MOST_ROWS))
        return Probe.spread_over(self.model, self.sample, 4 * most if self.model.is_separable else most)

    @property
    def _work(self) -> float:
        """Columns are worked on side by side where predictions are costly."""
        return float(self._probe.count * self.model.predictor.stored_entries)

    @cached_property
    def _tolerance(self) -> float:
        return TOLERANCE * float(np.sqrt(np.cov(self.sample.y, aweights=self.sample.weight, ddof=0)))

    @cached_property
    def _columns(self) -> list[str]:
        """By falling importance. Fixed effects are not listed, and one column of a spectrum cannot change alone."""
        model = self.model
        absorbed = {name for term, _ in model.predictor.design.spans_of(Absorbed) for name in model.reads[term.name]}
        names = self.importances.filter(pl.len().over("term") <= LONG_GROUP)["column"]
        return [name for name in names if name not in absorbed and self._cells(name).is_not_null().any()]

    def _cells(self, name: str) -> pl.Series:
        return self.sample.frame.get_column(name).alias("")

    def _sources(self, name: str) -> list[Source]:
        sources = (part.source for part in self.model.predictor.design.parts if part.source)
        return [source for source in sources if name in self.model.reads[source.column]]

    def _is_labels(self, name: str) -> bool:
        codes = (term for design in self.model.predictor.designs for term, _ in design.spans_of(Codes))
        coded = any(term.of == name and term.width < MANY_CODES for term in codes)
        return (
            coded
            or self._cells(name).dtype == pl.String
            or any(one.aspect == "category" for one in self._sources(name))
        )

    def _reach(self, changes: Sequence[Change], errors: Floats) -> Floats | float:
        return self.doubt.reach(self._probe, changes, errors) if self.doubt else np.nan

    def _curves_of(self, name: str, count: int) -> Iterator[Curve]:
        if self._is_labels(name):
            values, shares = self._commonest(self._cells(name))
            labels, source = as_text(values).fill_null(MISSING).to_list(), Source(name, "category")
            order = sorted(range(len(labels)), key=lambda place: source.place(labels[place]))
            cells = [values[place : place + 1].alias(name) for place in order]
            yield Curve(name, "category", [None] * len(order), [labels[k] for k in order], shares[order], cells)
        elif self._cells(name).dtype.is_temporal():
            yield from self._date_curves(name, count)
        elif self._has_months(name):
            yield from self._decimal_year_curves(name, count)
        else:
            grid, shares = self._grid(self._cells(name).to_numpy(), count)
            cells = [pl.Series(name, [value]) for value in grid]
            yield Curve(name, "number", grid.tolist(), [None] * len(grid), shares, cells)

    def _date_curves(self, name: str, count: int) -> Iterator[Curve]:
        """Along the dates, each row keeps any month, weekday and hour that the model reads. Those get curves too."""
        aspects, cells = {one.aspect for one in self._sources(name)}, self._probe.rows.get_column(name).alias("")
        times, kept = cells.to_physical(), self._kept(name)

        def dates(microseconds: pl.Series) -> pl.Series:
            return microseconds.cast(cells.dtype).alias(name)

        days = (trend := Source(name, "days")).numbers(self.sample.frame)
        if "month" in aspects:
            # The rows then fill the year around each point, which must lie among the training rows' dates.
            own, ends = trend.numbers(self._probe.rows), (np.nanmin(days) + YEAR / 2, np.nanmax(days) - YEAR / 2)
            grid, shares = self._grid(np.clip(days, *ends), count)
            moved = [years_later(cells, np.round((day - own) / YEAR), kept).alias(name) for day in grid]
            present = self._probe.shares * np.isfinite(own)
            grid = np.array([np.nan_to_num(trend.numbers(one.to_frame())) @ present / present.sum() for one in moved])
        else:
            grid, shares = self._grid(days, count)
            moved = [dates(times + (round(day * DAY) - times + kept // 2) // kept * kept) for day in grid]
        yield Curve(
            trend.name if aspects - {"days"} else name, "date", grid.tolist(), [None] * len(grid), shares, moved
        )
        for source in (Source(name, aspect) for aspect in ("month", "weekday", "hour") if aspect in aspects):
            labels, shares = self._commonest(source.labels(self.sample.frame).replace("", None), with_missing=False)
            order = sorted(range(len(labels)), key=lambda place: source.place(labels[place]))
            moved = [dates(times + to_reach(cells, source, labels[place], kept)) for place in order]
            yield Curve(source.name, "category", [None] * len(order), labels[order].to_list(), shares[order], moved)

    def _kept(self, name: str) -> int:
        """A date keeps any weekday and hour that the model reads if it moves by a multiple of these microseconds."""
        aspects = {one.aspect for one in self._sources(name)}
        return 7 * DAY if "weekday" in aspects else DAY if "hour" in aspects else 1

    def _has_months(self, name: str) -> bool:
        return any(one.aspect == "month" for one in self._sources(name))

    def _decimal_year_curves(self, name: str, count: int) -> Iterator[Curve]:
        """Along the years each row keeps its month, and along the months its year."""
        source, own = Source(name, "month"), self._probe.rows.get_column(name)
        year = (own + MONTH_SLACK / 12).floor()
        grid, shares = self._grid(np.floor(self._cells(name).to_numpy() + MONTH_SLACK / 12), count)
        yield Curve(name, "number", grid.tolist(), [None] * len(grid), shares, [own - year + one for one in grid])
        labels, shares = self._commonest(source.texts(self.sample.frame), with_missing=False)
        order = np.argsort(places := np.array([*map(MONTHS.index, labels)]))
        moved = [year + place / 12 for place in places[order]]
        yield Curve(source.name, "category", [None] * len(order), labels[order].to_list(), shares[order], moved)

    def _commonest(self, cells: pl.Series, with_missing: bool = True) -> tuple[pl.Series, Floats]:
        """The commonest values, from the most to the least, and their shares of the rows."""
        table = pl.DataFrame({"value": cells, "share": self.sample.weights / self.sample.weights.sum()})
        table = (table if with_missing else table.drop_nulls()).group_by("value").sum()
        table = table.with_columns(pl.col("share").round(12))  # they were summed in no fixed order
        table = table.sort("share", "value", descending=[True, False]).head(MOST_LABELS)
        return table["value"], table["share"].to_numpy()

    def _grid(self, values: Floats, count: int) -> tuple[Floats, Floats]:
        """Every value if they are few. Otherwise the points run from end to end, closer together where the rows are."""
        present = np.isfinite(values)
        values, weights = values[present], self.sample.weights[present] / self.sample.weights.sum()
        if len(grid := np.unique(values)) > count + 10:
            spread = (grid - grid[0]) / np.ptp(grid) + search_sorted(np.sort(values), grid) / len(values)
            whole, grid = not (grid % 1).any(), np.interp(np.linspace(0, spread[-1], count), spread, grid)
            grid = np.unique(grid.round() if whole else grid)
        return grid, np.bincount(np.searchsorted((grid[1:] + grid[:-1]) / 2, values), weights, len(grid)).astype(float)

    def _number_step(self, name: str) -> Iterator[tuple[tuple[float, None, None, float], Change]]:
        """A row that the step would take past the highest value steps up to its own value instead."""
        cells, dated = self._probe.rows.get_column(name).alias(""), self._cells(name).dtype.is_temporal()
        source = Source(name, "days" if dated else "number")
        seen, own = source.numbers(self.sample.frame), source.numbers(self._probe.rows)
        if np.ptp(seen := seen[np.isfinite(seen)]) and (present := np.isfinite(own)).any():
            seasonal = self._has_months(name)
            step = date_step(seen, seasonal) if dated else 1.0 if seasonal else plain_step(seen)
            signs = np.where((own + step > seen.max()) & (own - step >= seen.min()), -1.0, 1.0)
            moved = cells.to_physical() + pl.Series((signs * step * DAY).astype(int) if dated else signs * step)
            moved = years_later(cells, signs, self._kept(name)) if dated and step == YEAR else moved
            counted = signs * present / (self._probe.shares @ present)  # the mean is over the rows that have a value
            yield (
                (step, None, None, float(self._probe.shares @ present)),
                Change([moved.cast(cells.dtype).alias(name)], counted),
            )

    def _label_steps(self, name: str) -> Iterator[tuple[tuple[None, str, str, float], Change]]:
        values, shares = self._commonest(self._cells(name))
        values, labels = values.alias(name), as_text(values).fill_null(MISSING)
        at_start = self._rows_with(start := values[:1])
        for place in range(1, len(labels)):
            label = values[place : place + 1]
            change = Change([label], start=start, support=min(self._rows_with(label), at_start))
            yield (None, labels[place], labels[0], shares[place]), change

    def _rows_with(self, label: pl.Series) -> int:
        return int(self._cells(label.name).eq_missing(label).sum())

    def _with_intervals(self, table: pl.DataFrame) -> pl.DataFrame:
        """With one input, the curve is the prediction itself, and new rows have their intervals around it."""
        (curve,) = self._curves_of(self.model.columns[0], LONE_GRID_POINTS)
        rows = with_computed(pl.concat([cells[:1] for cells in curve.cells]).to_frame(), self.model.computed)
        prediction, factor = table["prediction"].to_numpy(), self.calibration.factor(rows)
        ends = self.calibration.interval(prediction, PREDICTION_LEVEL, None, factor)
        low, high = self.calibration.finished(*ends, prediction, PREDICTION_LEVEL)
        return table.with_columns(low=low, high=high)


def plain_step(values: Floats) -> float:
    """A power of ten near half the standard deviation, but at least one for whole numbers."""
    step = float(f"1e{round(np.log10(values.std() / 2))}")
    return step if (values % 1).any() else max(step, 1.0)

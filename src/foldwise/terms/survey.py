"""A first pass, which does not look at the target: each column's range, mean and labels, and a sample of the rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from operator import or_

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import Floats, Integers, runs
from foldwise.tables.dataset import Chunk, Dataset, join_chunks, refuse_cells
from foldwise.tables.table import Column
from foldwise.terms.labels import Labels
from foldwise.terms.numbering import Numbering
from foldwise.terms.sources import CYCLES, WAVES, YEAR, Source, are_months, sources_of

MOST_LABELS = 500  # that a survey lists. Past this, the automatic search pools labels and least squares absorbs them
MOST_INDICATORS = 5000  # for one column
SAMPLE_CELLS = 2_000_000
SAMPLE_ROWS = (10_000, 100_000)
LEAST_CYCLE_HOURS = 12  # times that span less of the day, as race times do, come nowhere near going round
BATCH_CELLS = 50_000  # short columns are summarised this many cells at a time, which spares calls for each
LARGEST = 1e140  # squares of larger values could overflow


@dataclass(frozen=True)
class Extent:
    """A numeric source over all rows."""

    low: float
    high: float
    rise: float  # from the low to the mean
    incomplete: bool


@dataclass(frozen=True)
class Survey:
    columns: tuple[Column, ...]  # the features
    sources: tuple[Source, ...]
    extents: dict[Source, Extent]
    labels: dict[Source, Labels]
    sample: Chunk
    sampled: bool  # whether the sample leaves rows out
    dataset: Dataset
    beside: tuple[str, ...]  # the sample's other columns
    of_fold: bool = False  # if so, a formula that suits all the rows is not refused for what these rows lack
    _numberings: dict[str, Numbering] = field(default_factory=dict)

    @property
    def width(self) -> int:
        """About how many columns a design with every label has. Labels too many to list are counted in the sample."""
        listed = (
            self.labels[one].listed or one.labels(self.sample.frame).unique() for one in self.sources if not one.numeric
        )
        return sum(one.numeric for one in self.sources) + sum(map(len, listed))

    def numbering(self, column: str) -> Numbering:
        """The distinct values of any of the dataset's columns, which takes a pass the first time."""
        if column not in self._numberings:
            self._numberings[column] = Numbering.of(self.dataset, column)
        return self._numberings[column]

    def every_label(self, source: Source) -> Labels:
        """The labels with none left unlisted, which may take a pass."""
        if (found := self.labels[source]).listed is not None:
            return found
        if (count := self.numbering(source.column).count) > MOST_INDICATORS:
            raise FoldwiseError(
                f"{source.name!r} has {count:,} labels, and this model needs a column for each, up to "
                f"{MOST_INDICATORS:,}. Leave it out with --drop. Or use --model ols, which absorbs such a column "
                "unless it is in an interaction, or --model auto without a formula, which pools its rarer labels."
            )
        listed = self.dataset.reduce([source.column], lambda chunk: frozenset(source.labels(chunk.frame).unique()), or_)
        return Labels(source, self.sample, listed, found.literal)

    def of_columns(self, columns: Sequence[Column]) -> Survey | None:
        """The survey of these columns, if each of them was surveyed as it stands."""
        known = {column.name: column for column in self.columns}
        if any(known.get(column.name) is not column for column in columns):
            return None
        return self.without(known.keys() - {column.name for column in columns})

    def without(self, names: Collection[str]) -> Survey:
        kept = tuple(column for column in self.columns if column.name not in names)
        return replace(self, columns=kept, sources=tuple(one for one in self.sources if one.column not in names))


@dataclass(frozen=True)
class _Tally:
    numbers: Floats  # (sources, 5): low, high, weighted sum above the low, weight, missing cells
    labels: list[frozenset[str] | None]
    sample: list[Chunk]

    def __add__(self, other: _Tally) -> _Tally:
        numbers = self.numbers + other.numbers
        numbers[:, 0] = np.minimum(self.numbers[:, 0], other.numbers[:, 0])
        numbers[:, 1] = np.maximum(self.numbers[:, 1], other.numbers[:, 1])
        for part in (self.numbers, other.numbers):
            seen = part[:, 3] > 0
            numbers[seen, 2] += part[seen, 3] * (part[seen, 0] - numbers[seen, 0])
        labels = [
            None if a is None or b is None or len(a | b) > MOST_LABELS else a | b
            for a, b in zip(self.labels, other.labels, strict=True)
        ]
        return _Tally(numbers, labels, self.sample + other.sample)


def survey(dataset: Dataset, columns: Sequence[Column], seed: int, beside: Sequence[str] = ()) -> Survey:
    """The sample also holds the columns `beside`."""
    sources = [source for column in columns for source in sources_of(column)]
    numeric = [source for source in sources if source.numeric]
    categorical = [source for source in sources if not source.numeric]
    most = int(np.clip(SAMPLE_CELLS // max(len(columns), 1), *SAMPLE_ROWS))
    sampled = dataset.sample_positions(most, seed)

    def tally(chunk: Chunk) -> _Tally:
        numbers = _extents(numeric, chunk)
        found = [source.labels(chunk.frame).unique() for source in categorical]
        labels = [frozenset(values) if len(values) <= MOST_LABELS else None for values in found]
        return _Tally(numbers, labels, [chunk.take(sampled(chunk))])

    total = dataset.reduce([*(column.name for column in columns), *beside], tally, _Tally.__add__)
    extents = {
        source: Extent(low, high, summed / weight if weight else 0.0, missing > 0)
        for source, (low, high, summed, weight, missing) in zip(numeric, total.numbers.tolist(), strict=True)
    }

    def informative(source: Source) -> bool:
        if source.aspect in WAVES:
            hours = extents[Source(source.column, "number")]
            return hours.high - hours.low > LEAST_CYCLE_HOURS
        if source.aspect not in CYCLES:
            return True
        if years := extents.get(number := Source(source.column, "number")):
            long = YEAR * (years.high - years.low) >= CYCLES[source.aspect]
            return long and len(set(labels[source] or ()) - {""}) > 1 and are_months(number.numbers(sample.frame))
        days = extents[trend := Source(source.column, "days")]
        if source.aspect == "weekday" and not (np.diff(np.unique(trend.numbers(sample.frame))) < 28).any():
            return False  # months and quarters fall on any weekday
        return days.high - days.low >= CYCLES[source.aspect] and len(set(labels[source] or ()) - {""}) > 1

    labels = dict(zip(categorical, total.labels, strict=True))
    sample = join_chunks(total.sample)
    literal = {column.name for column in columns if column.literal}
    counted = {source: Labels(source, sample, listed, source.column in literal) for source, listed in labels.items()}
    kept = tuple(filter(informative, sources))
    return Survey(tuple(columns), kept, extents, counted, sample, dataset.count > most, dataset, tuple(beside))


def is_far(low: float, high: float) -> bool:
    """Whether values are within a factor of two of one another, which makes their differences exact."""
    return 0 < low <= high <= 2 * low or 2 * high <= low <= high < 0


def quantiles(values: Floats, weight: Floats, shares: Floats | Sequence[float]) -> Floats:
    """Values of the data, as if each row were repeated by its weight."""
    if np.ptp(weight):
        order = np.argsort(values)
        values, below = values[order], np.cumsum(weight[order])
    else:
        values, below = np.sort(values), np.arange(1.0, len(values) + 1)  # several times as quick
    return np.asarray(values[np.searchsorted(below, np.asarray(shares) * below[-1] * (1 - 1e-12))])


def refuse_infinite(source: Source, chunk: Chunk) -> None:
    if source.numeric:
        remedy = "Correct or empty that cell, or leave the column out with --drop."
        refuse_cells(source.column, np.isinf(source.numbers(chunk.frame)), chunk.row, "is infinite", remedy)


def _extents(sources: Sequence[Source], chunk: Chunk) -> Floats:
    """The numbers of a `_Tally`."""
    found, count = np.empty((len(sources), 5)), len(chunk.y)
    for some in runs(len(sources), BATCH_CELLS // count + 1):
        columns = [source.numbers(chunk.frame) for source in sources[some]]
        values = np.stack(columns) if columns[1:] else columns[0][None]
        total = np.full(len(values), count if chunk.weight is None else chunk.weight.sum(), float)
        missing: Integers | int = 0
        low, high = values.min(axis=1), values.max(axis=1)
        if np.isnan(low).any():
            absent = np.isnan(values)
            low, high = np.fmin.reduce(values, 1, initial=np.inf), np.fmax.reduce(values, 1, initial=-np.inf)
            total, missing, values = ~absent @ chunk.weights, absent.sum(axis=1), np.where(absent, low[:, None], values)
        for place in np.flatnonzero((low < -LARGEST) | (high > LARGEST)).tolist():
            refuse_infinite(source := sources[some][place], chunk)
            raise FoldwiseError(f"Column {source.column!r} has values past {LARGEST:g}. Change its units.")
        with np.errstate(invalid="ignore"):  # a column with no values has an infinite low
            if np.any(missing) or (np.abs(low) > high - low).any():
                values, base = values - low[:, None], 0
            else:
                base = low * total
            summed = (values.sum(axis=1) if chunk.weight is None else values @ chunk.weight) - base
        found[some] = np.column_stack(np.broadcast_arrays(low, high, np.where(total > 0, summed, 0), total, missing))
    return found

"""A Dask data frame or array as a source, with a part for each partition."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from foldwise.errors import FoldwiseError
from foldwise.tables.reading.foreign import converted
from foldwise.tables.reading.parts import Extremes, ScannedPart, Source


@dataclass(frozen=True)
class Partition:
    collection: Any  # a Dask data frame of one partition
    rows: int

    def read(self, positions: Sequence[int], text: Collection[int]) -> list[pl.Series]:
        from distributed import futures_of

        if not (distinct := sorted(set(positions))):
            return []
        # Computing it where it is needed keeps the rows from travelling, unless the cluster holds them already.
        wanted = self.collection.iloc[:, distinct]
        frame = wanted.compute(scheduler=None if futures_of(self.collection) else "synchronous")
        if len(frame) != self.rows:
            raise FoldwiseError("A Dask partition changed while it was being read. Persist the data frame first.")
        columns = dict(zip(distinct, converted(frame)[1].get_columns(), strict=True))
        return [columns[position] for position in positions]


def open_partitions(data: Any) -> Source:
    if not hasattr(data, "columns"):
        if getattr(data, "ndim", 0) != 2:
            raise FoldwiseError("A Dask table is a data frame, or an array of rows and columns.")
        data = data.to_dask_dataframe(columns=[f"column_{j + 1}" for j in range(data.shape[1])])
    heights = data.map_partitions(len).compute().tolist()

    def scan(positions: Sequence[int], text: Collection[int]) -> Iterator[ScannedPart]:
        start = 1
        for number, rows in enumerate(heights):
            part = Partition(data.partitions[number], rows)
            yield ScannedPart(part, part.read(positions, text), range(start, start := start + rows))

    def extremes(positions: Sequence[int]) -> list[Extremes]:
        import dask

        columns = data.iloc[:, list(positions)].astype("float64")
        lows, highs = dask.compute(columns.min(), columns.max())  # type: ignore[attr-defined, no-untyped-call]
        return list(zip(lows.tolist(), highs.tolist(), strict=True))

    textual = {j for j, dtype in enumerate(data.dtypes) if dtype.name in ("category", "str", "string")}
    numeric = {j for j, dtype in enumerate(data.dtypes) if dtype.kind in "iuf"}
    return Source("the table", list(map(str, data.columns)), scan, numeric=numeric, textual=textual, extremes=extremes)

"""Sources whose columns have types: frames in memory, Parquet files and lazy frames."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from foldwise.errors import FoldwiseError
from foldwise.tables.reading.parts import Batch, Piece, Source, Stamp, part_rows
from foldwise.tables.reading.store import Store


@dataclass(frozen=True)
class FrameSlice:
    frame: pl.DataFrame

    @property
    def rows(self) -> int:
        return self.frame.height

    def read(self, positions: Sequence[int], text: Collection[int]) -> list[pl.Series]:
        return [self.frame.to_series(position) for position in positions]


@dataclass(frozen=True)
class ParquetSlice:
    stamp: Stamp
    store: Store  # keeps the file, where that is a temporary copy
    start: int
    rows: int

    def read(self, positions: Sequence[int], text: Collection[int]) -> list[pl.Series]:
        self.stamp.check()
        if not (distinct := sorted(set(positions))):
            return []
        frame = _scan(self.stamp.path).slice(self.start, self.rows).select(pl.nth(distinct)).collect()
        columns = dict(zip(distinct, frame.get_columns(), strict=True))
        return [columns[position] for position in positions]


def open_frame(data: Any, store: Store) -> Source:
    label = "the table"
    if isinstance(data, pl.LazyFrame):
        # The query runs once: a slice of it might run it from the top, and give its rows in another order.
        rows = part_rows(len(data.collect_schema())) // 4
        data.sink_parquet(path := store.new_path(), compression="lz4", statistics=False, row_group_size=rows)
        return open_parquet(path, label, store)
    names, frame = (data.columns, data) if isinstance(data, pl.DataFrame) else converted(data)
    return _typed(label, names, frame, frame.height, lambda *cut: FrameSlice(frame.slice(*cut)))


def open_parquet(path: Path, label: str, store: Store) -> Source:
    stamp = Stamp.of(path)
    head, height = _scan(path).head(1).collect(), _scan(path).select(pl.len()).collect().item()
    return _typed(label, head.columns, head, height, partial(ParquetSlice, stamp, store))


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)


def _typed(label: str, names: list[str], head: pl.DataFrame, height: int, cut: Callable[[int, int], Piece]) -> Source:
    def scan(positions: Sequence[int], text: Collection[int]) -> Iterator[Batch]:
        for start in range(0, height, step := part_rows(len(names))):
            piece = cut(start, min(step, height - start))
            yield Batch(piece, piece.read(positions, text), range(start + 1, start + piece.rows + 1))

    # A column that starts with a gap may be wholly empty, which only a survey shows.
    numeric = {
        j
        for j, column in enumerate(head.get_columns() if height else ())
        if column.dtype.is_numeric() and (first := column.item(0)) is not None and first == first
    }
    return Source(label, names, scan, numeric)


def converted(data: Any) -> tuple[list[str], pl.DataFrame]:
    """The names and columns of a dict, or of another library's frame. Nothing here needs pyarrow."""
    import narwhals as nw

    if isinstance(data, Mapping):
        names, columns = list(data), [_column(name, values) for name, values in data.items()]
        if len(lengths := {len(column) for column in columns}) > 1:
            raise FoldwiseError(f"The columns differ in length, from {min(lengths)} to {max(lengths)} cells.")
    elif nw.dependencies.is_pandas_like_dataframe(data):
        names = list(data.columns)  # narwhals refuses names that repeat
        frame = nw.from_native(data.set_axis(list(map(str, range(len(names)))), axis=1), eager_only=True)
        columns = [_column(column.name, column.to_native()) for column in frame.iter_columns()]
    elif hasattr(data, "__arrow_c_stream__"):
        columns = pl.DataFrame(data).get_columns()
        names = [column.name for column in columns]
    else:
        raise FoldwiseError(
            f"Cannot read a table from {type(data).__name__!r}. Pass a path, a list of paths, a polars, "
            "pandas or Arrow table, or a dict of columns."
        )
    return list(map(str, names)), pl.DataFrame([column.alias(str(j)) for j, column in enumerate(columns)])


def _column(name: object, values: Any) -> pl.Series:
    import narwhals as nw

    if isinstance(values, str | bytes | Mapping) or not hasattr(values, "__len__"):
        raise FoldwiseError(f"Column {name!r} must be a list of cells, as in [{values!r}].")
    if nw.dependencies.is_pandas_like_series(values):
        series = nw.from_native(values, series_only=True)
        dtype = series.dtype
        if dtype.is_float() or dtype == nw.Datetime or (dtype.is_integer() and not series.null_count()):
            values = series.to_numpy()
        else:
            values = [None if gap else v for v, gap in zip(series.to_list(), series.is_null(), strict=True)]
        if dtype in (nw.Categorical, nw.Enum):
            return pl.Series([None if v is None else str(v) for v in values], dtype=pl.Categorical)
    if isinstance(values, np.ndarray) and values.dtype.kind == "M":
        values = values.astype("datetime64[us]")
    if isinstance(values, pl.Series) or (isinstance(values, np.ndarray) and values.dtype != object):
        return pl.Series(values)
    values = list(values)
    if len({type(value) for value in values if value is not None}) > 1:
        values = [None if value is None else str(value) for value in values]  # read as a file's cells are
    return pl.Series(values)

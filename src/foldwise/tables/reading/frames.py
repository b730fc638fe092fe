"""Sources whose columns have types: frames in memory, Parquet files and lazy frames."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import runs
from foldwise.tables.reading.parts import Batch, Piece, Source, Stamp, part_rows
from foldwise.tables.reading.store import Store

ONE_PIECE_CELLS = 500_000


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


def open_frame(data: Any, store: Store, spare: Callable[[list[str]], list[str]]) -> Source:
    """`spare` picks the columns that will not be used."""
    label = "the table"
    if isinstance(data, pl.LazyFrame):
        # The query runs once: a slice of it might run it from the top, and give its rows in another order.
        names = (schema := data.collect_schema()).names()
        unused, text = set(spare(names)), {name for name in names if schema[name] == pl.String}
        unused -= text if text - unused else set()  # spare text may show how the other text is spelt
        data = data.with_columns(pl.lit(None, pl.Boolean).alias(name) for name in unused)
        rows = part_rows(len(names)) // 4
        data.sink_parquet(path := store.new_path(), compression="lz4", statistics=False, row_group_size=rows)
        return open_parquet(path, label, store)
    names, frame = (data.columns, data) if isinstance(data, pl.DataFrame) else converted(data)
    # Columns of float64 are read in place, so parts can be longer, which spares calls for each column.
    copied = max(sum(dtype != pl.Float64 for dtype in frame.dtypes), frame.width // 6)
    return _typed(label, names, frame, frame.height, lambda *cut: FrameSlice(frame.slice(*cut)), part_rows(copied))


def open_parquet(path: Path, label: str, store: Store) -> Source:
    stamp = Stamp.of(path)
    head, height = _scan(path).head(1).collect(), _scan(path).select(pl.len()).collect().item()
    source = _typed(label, head.columns, head, height, partial(ParquetSlice, stamp, store), part_rows(head.width))
    return replace(source, columnar=True)


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)


def _typed(
    label: str, names: list[str], head: pl.DataFrame, height: int, cut: Callable[[int, int], Piece], most_rows: int
) -> Source:
    def scan(positions: Sequence[int], text: Collection[int]) -> Iterator[Batch]:
        count = math.ceil(height / most_rows) or 1
        count += count % 2 * (height * len(names) > ONE_PIECE_CELLS and height > 10_000)  # to keep two cores busy
        for rows in runs(height, math.ceil(height / count) or 1):
            piece = cut(start := rows.start, rows.stop - start)
            yield Batch(piece, piece.read(positions, text), range(start + 1, start + piece.rows + 1))

    # A column that starts with a gap may be wholly empty, which only a survey shows.
    numeric = {
        j
        for j, column in enumerate(head.get_columns() if height else ())
        if column.dtype.is_numeric() and (first := column.item(0)) is not None and first == first
    }
    textual = {j for j, dtype in enumerate(head.dtypes) if dtype in (pl.String, pl.Categorical, pl.Enum)}
    return Source(label, names, scan, numeric, textual=textual)


def converted(data: Any) -> tuple[list[str], pl.DataFrame]:
    """The names and columns of a dict, or of another library's frame. Nothing here needs pyarrow."""
    import narwhals as nw

    if isinstance(data, Mapping):
        names, columns = list(data), [_column(name, values) for name, values in data.items()]
        if len(lengths := {len(column) for column in columns}) > 1:
            raise FoldwiseError(f"The columns differ in length, from {min(lengths)} to {max(lengths)} cells.")
    elif nw.dependencies.is_pandas_like_dataframe(data):
        names, columns = list(data.columns), [_column(name, column) for name, column in data.items()]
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
        if values.dtype.name in ("category", "str", "string"):
            codes, labels = values.factorize()
            text = pl.Series(
                [None, *map(str, labels)], dtype=pl.Categorical if values.dtype == "category" else pl.String
            )
            return text.gather(codes + 1)
        if values.dtype.kind in "fiu" and not values.hasnans:
            values = values.to_numpy()
        elif values.dtype.kind == "f":
            values = values.to_numpy(getattr(values.dtype, "numpy_dtype", values.dtype), na_value=np.nan)
        elif (series := nw.from_native(values, series_only=True)).dtype == nw.Datetime:
            values = series.to_numpy()
        else:
            values = [None if gap else cell for cell, gap in zip(values.tolist(), values.isna().tolist(), strict=True)]
    if isinstance(values, np.ndarray) and values.dtype.kind == "M":
        values = values.astype("datetime64[us]")
    if isinstance(values, pl.Series) or (isinstance(values, np.ndarray) and values.dtype != object):
        return pl.Series(values)
    values = list(values)
    if len(set(map(type, values)) - {type(None)}) > 1:
        values = [None if value is None else str(value) for value in values]  # read as a file's cells are
    return pl.Series(values)

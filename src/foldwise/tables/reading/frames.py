"""Sources whose columns have types: frames in memory, Parquet files and lazy frames."""

import math
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from foldwise.errors import listing
from foldwise.linalg.arrays import runs
from foldwise.tables.reading.columns.codes import could_be_code
from foldwise.tables.reading.foreign import converted, fixed_offsets_allowed, has_fixed_offset, native
from foldwise.tables.reading.parts import Extremes, RawPart, ScannedPart, Source, Stamp, part_rows
from foldwise.tables.reading.store import Store

ONE_PART_CELLS = 500_000

FIRST_ROWS = 50_000  # whose extremes show where a code could lie


@dataclass(frozen=True)
class FrameSlice:
    frame: pl.DataFrame

    @property
    def rows(self) -> int:
        return self.frame.height

    def read(self, positions: Sequence[int], text: Collection[int]) -> list[pl.Series]:
        return [self.frame.to_series(position) for position in positions]


@dataclass(frozen=True)
class ParquetFile:
    stamp: Stamp
    store: Store  # keeps the file, where that is a temporary copy
    folders: dict[str, str | None]  # the columns that the names of its folders give

    def scan(self) -> pl.LazyFrame:
        self.stamp.check()
        frame = pl.scan_parquet(self.stamp.path, glob=False, hive_partitioning=False)
        return frame.with_columns(pl.lit(value, pl.String).alias(name) for name, value in self.folders.items())


@dataclass(frozen=True)
class ParquetSlice:
    file: ParquetFile
    start: int
    rows: int

    def read(self, positions: Sequence[int], text: Collection[int]) -> list[pl.Series]:
        frame = self.file.scan()
        if not (distinct := sorted(set(positions))):
            return []
        columns = frame.slice(self.start, self.rows).select(pl.nth(distinct)).collect().get_columns()
        found = dict(zip(distinct, map(native, columns), strict=True))
        return [found[position] for position in positions]


def open_frame(data: Any, store: Store, spare: Callable[[list[str]], list[str]]) -> Source:
    """Open a table in memory, or a lazy one. `spare` picks the columns that will not be used."""
    label = "the table"
    if isinstance(data, pl.LazyFrame):
        # The query runs once: a slice of it might run it from the top, and give its rows in another order.
        names = (schema := data.collect_schema()).names()
        unused, text = set(spare(names)), {name for name in names if schema[name] == pl.String}
        unused -= text if text - unused else set()  # spare text may show how the other text is spelt
        return _copied(data.with_columns(pl.lit(None, pl.Boolean).alias(name) for name in unused), label, store)
    names, frame = converted(data)
    # Columns of float64 are read in place, so parts can be longer, which spares calls for each column.
    copied = max(sum(dtype != pl.Float64 for dtype in frame.dtypes), frame.width // 6)

    def extremes(positions: Sequence[int]) -> list[Extremes]:
        return [(cells.min(), cells.max()) for cells in map(frame.to_series, positions)]  # type: ignore[misc]

    source = _typed(
        label, names, frame.dtypes, frame.height, lambda *cut: FrameSlice(frame.slice(*cut)), part_rows(copied)
    )
    return replace(source, extremes=extremes)


def open_parquet(path: Path, label: str, store: Store, folders: dict[str, str | None] | None = None) -> Source:
    """Open a Parquet file, with a column for each folder above it that is named like region=north."""
    file = ParquetFile(Stamp.of(path), store, {})
    with fixed_offsets_allowed():
        schema = file.scan().collect_schema()
        if zoned := [j for j, dtype in enumerate(schema.dtypes()) if has_fixed_offset(dtype)]:
            # polars reads no column of such a file outside this block, so the rest of the job uses a copy.
            return _copied(
                file.scan().with_columns(pl.nth(zoned).map_batches(native, pl.String, is_elementwise=True)),
                label,
                store,
                _folders(path),
            )
    folders = _folders(path) if folders is None else folders
    file = replace(file, folders={name: value for name, value in folders.items() if name not in schema})
    schema, height = file.scan().collect_schema(), file.scan().select(pl.len()).collect().item()

    def extremes(positions: Sequence[int]) -> list[Extremes]:
        """Past the first rows, only values far enough out to be codes count, so that statistics can skip the rest."""
        found = _extremes(file.scan().head(FIRST_ROWS), positions)
        if height <= FIRST_ROWS:
            return found
        far = pl.any_horizontal(could_be_code(pl.nth(at), *ends) for at, ends in zip(positions, found, strict=True))
        later = _extremes(file.scan().filter(far), positions)
        known = ([end for end in (*a, *b) if end is not None and end == end] for a, b in zip(found, later, strict=True))
        return [(min(ends, default=None), max(ends, default=None)) for ends in known]

    source = _typed(label, schema.names(), schema.dtypes(), height, partial(ParquetSlice, file), part_rows(len(schema)))
    notes = [f"Read {listing(map(repr, file.folders))} from the names of the folders."] if file.folders else []
    return replace(source, extremes=extremes, notes=notes)


def _extremes(frame: pl.LazyFrame, positions: Sequence[int]) -> list[Extremes]:
    wanted = pl.nth(positions)
    row = frame.select(wanted.min().name.prefix("<"), wanted.max().name.prefix(">")).collect(engine="streaming").row(0)
    return list(zip(row[: len(positions)], row[len(positions) :], strict=True))


def _copied(frame: pl.LazyFrame, label: str, store: Store, folders: dict[str, str | None] | None = None) -> Source:
    rows = part_rows(len(frame.collect_schema())) // 4
    frame.sink_parquet(path := store.new_path(), compression="lz4", statistics=False, row_group_size=rows)
    return open_parquet(path, label, store, folders or {})


def _folders(path: Path) -> dict[str, str | None]:
    found: dict[str, str | None] = {}
    for folder in path.absolute().parents:
        if not (named := re.fullmatch(r"([^=]+)=(.*)", folder.name)):
            break
        value = None if named[2] == "__HIVE_DEFAULT_PARTITION__" else unquote(named[2])
        found = {unquote(named[1]): value} | found
    return found


def _typed(
    label: str,
    names: list[str],
    dtypes: Sequence[pl.DataType],
    height: int,
    cut: Callable[[int, int], RawPart],
    most_rows: int,
) -> Source:
    def scan(positions: Sequence[int], text: Collection[int]) -> Iterator[ScannedPart]:
        count = math.ceil(height / most_rows) or 1
        count += count % 2 * (height * len(names) > ONE_PART_CELLS and height > 10_000)  # to keep two cores busy
        for rows in runs(height, math.ceil(height / count) or 1):
            part = cut(start := rows.start, rows.stop - start)
            yield ScannedPart(part, part.read(positions, text), range(start + 1, start + part.rows + 1))

    numeric = {j for j, dtype in enumerate(dtypes) if dtype.is_numeric()}
    textual = {j for j, dtype in enumerate(dtypes) if dtype in (pl.String, pl.Categorical, pl.Enum)}
    return Source(label, names, scan, numeric=numeric, textual=textual)

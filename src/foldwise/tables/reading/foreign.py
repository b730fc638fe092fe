"""Other libraries' tables and types, as polars columns. Nothing here needs pyarrow."""

import json
import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime, time, timedelta
from typing import Any

import numpy as np
import polars as pl

from foldwise.errors import FoldwiseError

_LENIENT = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"
_LOCK = threading.RLock()
# pandas numbers its periods from 1970. These are the steps of the frequencies that follow the calendar.
_PERIODS = {"Y-DEC": (12, "mo"), "Q-DEC": (3, "mo"), "M": (1, "mo"), "D": (1, "d"), "h": (1, "h"), "min": (1, "m")}


def converted(data: Any) -> tuple[list[str], pl.DataFrame]:
    """Return the names and columns of a dict or of any library's frame."""
    if isinstance(data, pl.DataFrame):
        if not any(isinstance(dtype, pl.BaseExtension) for dtype in data.dtypes):
            return data.columns, data
        return data.columns, pl.DataFrame([native(column).alias(column.name) for column in data])

    import narwhals as nw

    if isinstance(data, Mapping) or nw.dependencies.is_pandas_like_dataframe(data):
        names, columns = list(data.keys()), [_column(name, values) for name, values in data.items()]
        if len(lengths := {len(column) for column in columns}) > 1:
            raise FoldwiseError(f"The columns differ in length, from {min(lengths)} to {max(lengths)} cells.")
    elif hasattr(data, "__arrow_c_stream__"):
        with fixed_offsets_allowed():
            frame = pl.DataFrame(data)
            names, columns = frame.columns, [native(column) for column in frame]
    else:
        raise FoldwiseError(
            f"Cannot read a table from {type(data).__name__!r}. Pass a path, a list of paths, a polars, "
            "pandas or Arrow table, or a dict of columns."
        )
    return list(map(str, names)), pl.DataFrame([column.alias(str(j)) for j, column in enumerate(columns)])


@contextmanager
def fixed_offsets_allowed() -> Iterator[None]:
    """Let polars load a time zone such as +05:30, on which it otherwise panics. It has only this switch for that."""
    with _LOCK:
        before, os.environ[_LENIENT] = os.environ.get(_LENIENT), "1"
        try:
            yield
        finally:
            del os.environ[_LENIENT]
            os.environ.update({} if before is None else {_LENIENT: before})


def has_fixed_offset(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.Datetime) and (dtype.time_zone or " ")[0] in "+-"


def native(cells: pl.Series) -> pl.Series:
    """Return a column that came from Arrow or Parquet in a type that polars can work with."""
    dtype = cells.dtype
    if isinstance(dtype, pl.Datetime) and has_fixed_offset(dtype):
        zone = dtype.time_zone or ""
        minutes = int(zone[0] + "1") * (60 * int(zone[1:3]) + int(zone[-2:]))
        local = cells.alias("").to_physical().cast(pl.Datetime(dtype.time_unit)) + timedelta(minutes=minutes)
        return local.cast(pl.String) + zone
    if not isinstance(dtype, pl.BaseExtension):
        return cells
    stored = cells.alias("").ext.storage()
    if dtype.ext_name() != "pandas.period":
        return stored
    if not (period := _PERIODS.get(json.loads(dtype.ext_metadata() or "{}").get("freq"))):
        return cells
    steps = (stored * period[0]).cast(pl.String) + period[1]
    return pl.select(pl.lit(datetime(1970, 1, 1)).dt.offset_by(pl.lit(steps))).to_series()


def _column(name: object, values: Any) -> pl.Series:
    """Convert one column. One that polars cannot hold is kept as objects, which matter only if it is used."""
    import narwhals as nw

    if isinstance(values, str | bytes | Mapping) or not hasattr(values, "__len__"):
        raise FoldwiseError(f"Column {name!r} must be a list of cells, as in [{values!r}].")
    with suppress(TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
        return _series(_from_pandas(values) if nw.dependencies.is_pandas_like_series(values) else values)
    return _objects(values)


def _from_pandas(values: Any) -> Any:
    import narwhals as nw

    if values.dtype.name in ("category", "str", "string"):
        codes, labels = values.factorize()
        text = pl.Series([None, *map(str, labels)], dtype=pl.Categorical if values.dtype == "category" else pl.String)
        return text.gather(codes + 1)
    if values.dtype.name.startswith("period"):
        values = values.dt.to_timestamp()
    if values.dtype.kind in "fiu" and not values.hasnans:
        return values.to_numpy()
    if values.dtype.kind == "f":
        return values.to_numpy(getattr(values.dtype, "numpy_dtype", values.dtype), na_value=np.nan)
    if values.dtype.kind in "mM":
        series = nw.from_native(values, series_only=True)
        if not (zone := getattr(series.dtype, "time_zone", None)):
            if series.dtype in (nw.Datetime, nw.Duration):
                return series.to_numpy()
        else:
            with suppress(pl.exceptions.PolarsError):  # a zone with no name is kept as each cell's offset
                utc = _series(values.dt.tz_convert(None).to_numpy())
                return utc.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    return [None if gap else cell for cell, gap in zip(values.tolist(), values.isna().tolist(), strict=True)]


def _series(values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return native(values)
    if isinstance(values, np.ndarray) and values.dtype != object:
        unit = {"M": "datetime64[us]", "m": "timedelta64[us]"}.get(values.dtype.kind)
        return pl.Series(values.astype(unit) if unit else values)
    values = list(values)
    types = set(map(type, values)) - {type(None)}
    if any(issubclass(one, tuple | list | dict | set | np.ndarray) for one in types):
        return _objects(values)
    if any(issubclass(one, datetime | time) for one in types):
        zones = {getattr(value, "tzinfo", None) for value in values if value is not None}
        if len(zones) > 1 or (not hasattr(zone := zones.pop(), "key") and zone is not None):
            types.add(str)  # polars would move these to UTC, and lose the local time
    if len(types) > 1:
        values = [None if value is None else str(value) for value in values]  # read as a file's cells are
    return pl.Series(values)


def _objects(values: Any) -> pl.Series:
    return pl.Series(list(values), dtype=pl.Object)

"""The model file: one zip of JSON and .npy arrays. It holds data only, so opening one runs no code.

Records are written field by field, and read back against their type annotations. Any change to a stored
record therefore raises `FORMAT`. A new field needs a default that keeps the meaning of older files, which lack it;
any other change needs a migration of the old document in `read`.
"""

import json
import math
import types
import zipfile
import zlib
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np
import polars as pl

from foldwise.errors import FoldwiseError
from foldwise.tables.writing import replacing

Record = TypeVar("Record")

FORMAT = 3
DOCUMENT = "model.json"
MOST_BYTES = 2**31
INLINE = 16  # arrays up to this size go in the JSON, where they cost less than a zip entry


def write(record: object, path: Path) -> None:
    arrays: list[np.typing.NDArray[Any]] = []
    document = {"foldwise_format": FORMAT, "fit": _encoded(record, arrays)}
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(DOCUMENT), json.dumps(document, allow_nan=False), zipfile.ZIP_DEFLATED)
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as entry:
                np.save(entry, array, allow_pickle=False)


def read(kind: type[Record], path: Path) -> Record:
    try:
        with zipfile.ZipFile(path) as archive:
            if (size := sum(entry.file_size for entry in archive.infolist())) > MOST_BYTES:
                raise FoldwiseError(f"{path} unpacks to {size / 2**30:.1f} GiB, past the limit of 2 GiB for a model.")
            document = json.loads(archive.read(DOCUMENT))
            if (found := document["foldwise_format"]) > FORMAT:
                raise FoldwiseError(
                    f"{path} has model format {found}, from a newer foldwise; this one reads up to {FORMAT}. "
                    "Upgrade foldwise."
                )
            record: Record = _decoded(document["fit"], kind, archive)
            return record
    except FoldwiseError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise FoldwiseError(f"Cannot read the model {path}: {error.strerror}. Check the path.") from None
    except (
        *(
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            OSError,
            MemoryError,
            RuntimeError,
            pl.exceptions.PolarsError,
        ),
        *(ValueError, LookupError, TypeError, AttributeError, StopIteration),
    ):
        raise FoldwiseError(
            f"{path} is damaged, or is not a foldwise model. Make one with: foldwise fit DATA --target COL --out MODEL"
        ) from None


def _encoded(value: Any, arrays: list[np.typing.NDArray[Any]]) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, np.ndarray):
        if value.ndim == 1 and value.size <= INLINE and value.dtype == np.float64:
            return _encoded(value.tolist(), arrays)
        arrays.append(value)
        return f"{len(arrays) - 1}.npy"
    if isinstance(value, pl.DataFrame):
        return {column.name: _encoded_column(column, arrays) for column in value}
    if is_dataclass(value):
        stored = {field.name: _encoded(getattr(value, field.name), arrays) for field in fields(value)}
        return {"type": type(value).__name__} | stored
    if isinstance(value, dict):
        return {key: _encoded(item, arrays) for key, item in value.items()}
    return [_encoded(item, arrays) for item in value] if isinstance(value, tuple | list) else value


def _encoded_column(column: pl.Series, arrays: list[np.typing.NDArray[Any]]) -> Any:
    """Text is a list and numbers are an array. Only floats are ever missing, and NaN stands for that."""
    if column.dtype == pl.String:
        return column.to_list()
    if column.dtype.is_integer() and column.has_nulls():
        return {"integers": column.to_list()}
    arrays.append(column.to_numpy())
    return f"{len(arrays) - 1}.npy"


_hints = cache(get_type_hints)


def _decoded(value: Any, hint: Any, archive: zipfile.ZipFile) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, types.UnionType):
        if value is None and type(None) in arguments:
            return None
        named = (one for one in arguments if not is_dataclass(one) or getattr(one, "__name__", "") == value["type"])
        return _decoded(value, next(named), archive)
    if hint is pl.DataFrame:
        return pl.DataFrame([_decoded_column(name, cells, archive) for name, cells in value.items()])
    if isinstance(hint, type) and is_dataclass(hint):
        return hint(
            **{name: _decoded(value[name], one, archive) for name, one in _hints(hint).items() if name in value}
        )
    if origin is tuple:
        return tuple(_decoded(item, arguments[0], archive) for item in value)
    if origin is dict:
        return {key: _decoded(item, arguments[1], archive) for key, item in value.items()}
    if hint is float:
        return float(value)
    if hint in (int, bool, str) or origin is Literal:
        if not (value in arguments if origin else isinstance(value, hint)):
            raise TypeError(value)
        return value
    return _array(value, archive)


def _decoded_column(name: str, cells: Any, archive: zipfile.ZipFile) -> pl.Series:
    if isinstance(cells, str):
        return pl.Series(name, _array(cells, archive), nan_to_null=True)
    return (
        pl.Series(name, cells, pl.String) if isinstance(cells, list) else pl.Series(name, cells["integers"], pl.Int64)
    )


def _array(value: Any, archive: zipfile.ZipFile) -> np.typing.NDArray[Any]:
    if isinstance(value, list):
        return np.array(value, dtype=np.float64)
    with archive.open(value) as entry:
        return np.lib.format.read_array(entry, allow_pickle=False)

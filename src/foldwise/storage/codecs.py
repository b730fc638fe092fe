"""The building blocks of the schema. Each codec writes one kind of value as JSON, and reads it back strictly."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foldwise.results import Deferred

type Store = Callable[[NDArray[Any]], str]  # keeps an array beside the document, and gives its name
type Fetch = Callable[[str], NDArray[Any]]

MOST_INLINE = 16  # a vector up to this long goes in the document, where it costs less than an entry of the zip


class SchemaError(ValueError):
    """A document does not follow the schema. The message says where."""


class Codec(ABC):
    @abstractmethod
    def write(self, value: Any, store: Store) -> Any: ...

    @abstractmethod
    def read(self, stored: Any, fetch: Fetch) -> Any: ...


def _expect(stored: Any, kind: type) -> Any:
    if type(stored) is not kind:
        raise SchemaError(f"a {type(stored).__name__} stands where a {kind.__name__} belongs")
    return stored


@dataclass(frozen=True)
class Scalar(Codec):
    kind: type[int] | type[bool] | type[str]

    def write(self, value: Any, store: Store) -> Any:
        return self.kind(value)

    def read(self, stored: Any, fetch: Fetch) -> Any:
        return _expect(stored, self.kind)


class Float(Codec):
    """JSON has no infinity or NaN, so those are written as text."""

    def write(self, value: Any, store: Store) -> Any:
        return float(value) if math.isfinite(value) else str(value)

    def read(self, stored: Any, fetch: Fetch) -> Any:
        return float(stored if stored in ("inf", "-inf", "nan") or type(stored) is int else _expect(stored, float))


class Choice(Codec):
    def __init__(self, *words: str) -> None:
        self.words = words

    def write(self, value: Any, store: Store) -> Any:
        return self._checked(value)

    def read(self, stored: Any, fetch: Fetch) -> Any:
        return self._checked(stored)

    def _checked(self, word: Any) -> Any:
        if word not in self.words:
            raise SchemaError(f"{word!r} is not one of {', '.join(self.words)}")
        return word


@dataclass(frozen=True)
class Maybe(Codec):
    codec: Codec

    def write(self, value: Any, store: Store) -> Any:
        return None if value is None else self.codec.write(value, store)

    def read(self, stored: Any, fetch: Fetch) -> Any:
        return None if stored is None else self.codec.read(stored, fetch)


@dataclass(frozen=True)
class Later(Codec):
    """A codec that is not defined yet, for a record that holds another of its own kind."""

    codec: Callable[[], Codec]

    def write(self, value: Any, store: Store) -> Any:
        return self.codec().write(value, store)

    def read(self, stored: Any, fetch: Fetch) -> Any:
        return self.codec().read(stored, fetch)


@dataclass(frozen=True)
class WhenWanted(Codec):
    """A `Deferred` value, which is worked out in order to be written."""

    codec: Codec

    def write(self, value: Any, store: Store) -> Any:
        return self.codec.write(value.value, store)

    def read(self, stored: Any, fetch: Fetch) -> Any:
        return Deferred.of(self.codec.read(stored, fetch))


@dataclass(frozen=True)
class Many(Codec):
    """A tuple."""

    codec: Codec

    def write(self, value: Any, store: Store) -> Any:
        return [self.codec.write(item, store) for item in value]

    def read(self, stored: Any, fetch: Fetch) -> Any:
        return tuple(self.codec.read(item, fetch) for item in _expect(stored, list))


@dataclass(frozen=True)
class ByName(Codec):
    """A dictionary whose keys are data, such as the names of columns."""

    codec: Codec

    def write(self, value: Any, store: Store) -> Any:
        return {name: self.codec.write(item, store) for name, item in value.items()}

    def read(self, stored: Any, fetch: Fetch) -> Any:
        return {name: self.codec.read(item, fetch) for name, item in _expect(stored, dict).items()}


@dataclass(frozen=True)
class Array(Codec):
    dimensions: int
    dtype: type[np.generic] = np.float64

    def write(self, value: Any, store: Store) -> Any:
        if self.dtype is np.float64 and self.dimensions == 1 and len(value) <= MOST_INLINE:
            return Many(FLOAT).write(value.tolist(), store)
        return store(np.asarray(value, self.dtype))

    def read(self, stored: Any, fetch: Fetch) -> Any:
        array = fetch(stored) if isinstance(stored, str) else np.array(Many(FLOAT).read(stored, fetch), np.float64)
        if array.ndim != self.dimensions or array.dtype.kind != np.dtype(self.dtype).kind:
            raise SchemaError(f"an array of {array.dtype} with {array.ndim} dimensions does not belong here")
        return array


TEXT, INTEGER, BOOLEAN, FLOAT = Scalar(str), Scalar(int), Scalar(bool), Float()
VECTOR, MATRIX = Array(1), Array(2)


class Table(Codec):
    """A frame. Columns of text are lists, and others are arrays in which NaN is a missing cell.

    A frame may have no columns at all, and may lack the `optional` ones.
    """

    def __init__(self, optional: tuple[str, ...] = (), **columns: type) -> None:
        self.columns, self.optional = columns, optional

    def write(self, value: Any, store: Store) -> Any:
        def written(column: pl.Series) -> Any:
            listed = column.dtype == pl.String or (column.dtype.is_integer() and column.has_nulls())
            return column.to_list() if listed else store(column.to_numpy())

        self._check(value.columns)
        return {column.name: written(column) for column in value}

    def read(self, stored: Any, fetch: Fetch) -> Any:
        def column(name: str, cells: Any) -> pl.Series:
            kind = self.columns[name]
            values = (
                Array(1, np.dtype(kind).type).read(cells, fetch) if isinstance(cells, str) else _expect(cells, list)
            )
            return pl.Series(name, values, pl.DataType.from_python(kind), nan_to_null=True)

        self._check(list(_expect(stored, dict)))
        return pl.DataFrame([column(name, cells) for name, cells in stored.items()])

    def _check(self, names: list[str]) -> None:
        if names:
            _check_names("a table", {*names, *self.optional}, set(self.columns))


class Cells(Codec):
    """A few rows of the user's own columns: each one's kind, and its cells. Dates count microseconds from 1970."""

    KINDS: ClassVar[dict[str, Any]] = {"number": pl.Float64, "category": pl.String, "date": pl.Datetime("us")}

    def write(self, value: Any, store: Store) -> Any:
        kinds = [next(kind for kind, dtype in self.KINDS.items() if cells.dtype == dtype) for cells in value]
        return [[cells.name, kind, cells.to_physical().to_list()] for cells, kind in zip(value, kinds, strict=True)]

    def read(self, stored: Any, fetch: Fetch) -> Any:
        return pl.DataFrame([pl.Series(name, cells, self.KINDS[kind]) for name, kind, cells in _expect(stored, list)])


@dataclass(frozen=True)
class Attribute:
    """A field whose name in the class differs from its key in the file."""

    name: str
    codec: Codec


class Record(Codec):
    """A dataclass, as an object with a `type` tag and exactly these keys.

    Tags and keys are part of the file format, and stay as they are when a class or an attribute is renamed. Every
    attribute must be stored or named in `unsaved`, which is checked as soon as the schema is imported.
    """

    def __init__(self, tag: str, kind: Any, /, unsaved: tuple[str, ...] = (), **keys: Codec | Attribute) -> None:
        self.tag, self.kind = tag, kind
        self.keys = {key: one if isinstance(one, Attribute) else Attribute(key, one) for key, one in keys.items()}
        covered = {*(attribute.name for attribute in self.keys.values()), *unsaved}
        _check_names(f"the schema of {kind.__name__}", covered, {field.name for field in fields(kind)})

    def write(self, value: Any, store: Store) -> Any:
        written = {key: one.codec.write(getattr(value, one.name), store) for key, one in self.keys.items()}
        return {"type": self.tag} | written

    def read(self, stored: Any, fetch: Fetch) -> Any:
        if (tag := _expect(stored, dict).get("type")) != self.tag:
            raise SchemaError(f"a record of type {tag!r} stands where {self.tag!r} belongs")
        _check_names(f"a record of type {tag!r}", stored.keys() - {"type"}, set(self.keys))
        return self.kind(**{one.name: one.codec.read(stored[key], fetch) for key, one in self.keys.items()})


class OneOf(Codec):
    """Any of several records, told apart by their tags."""

    def __init__(self, *records: Record) -> None:
        self.records = list(records)

    def write(self, value: Any, store: Store) -> Any:
        for record in self.records:
            if type(value) is record.kind:
                return record.write(value, store)
        raise SchemaError(f"{type(value).__name__} has no record in the schema")

    def read(self, stored: Any, fetch: Fetch) -> Any:
        for record in self.records:
            if _expect(stored, dict).get("type") == record.tag:
                return record.read(stored, fetch)
        raise SchemaError(f"there is no record of type {stored.get('type')!r}")


def _check_names(what: str, found: set[str], expected: set[str]) -> None:
    if found != expected:
        unknown, lacking = sorted(found - expected), sorted(expected - found)
        raise SchemaError(f"{what} has the unknown field {unknown[0]!r}" if unknown else f"{what} lacks {lacking[0]!r}")

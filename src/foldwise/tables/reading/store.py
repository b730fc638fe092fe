"""Temporary storage for parsed columns and for unpacked copies of the input, which are slow to make again."""

import io
import tempfile
import threading
import weakref
from collections.abc import Hashable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from shutil import rmtree
from typing import IO

import numpy as np
import polars as pl

MEMORY_BYTES = 40_000_000


class Store:
    """Keeps columns in memory up to a budget, and the rest in a temporary file.

    That file has no name, so it cannot outlive the process. A pickled store arrives empty.
    """

    def __init__(self) -> None:
        self._held: dict[Hashable, list[pl.Series]] = {}
        self._spilt: dict[Hashable, list[tuple[int, int, bool]]] = {}  # offset, size, whether raw floats
        self._bytes = 0.0
        self._copies = 0
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type[Store], tuple[()]]:
        return Store, ()

    def new_path(self) -> Path:
        """Return a path for a file that lasts as long as this store, or until the process exits."""
        self._copies += 1
        return self._folder / str(self._copies)

    def put(self, key: Hashable, columns: list[pl.Series]) -> None:
        self._held.pop(key, None)
        self._bytes += sum(_size(column) for column in columns)
        if self._bytes <= MEMORY_BYTES:
            self._held[key] = columns
            return
        self._spilt.pop(key, None)
        with suppress(OSError):  # on a full disk, the columns are parsed again when they are needed
            self._spilt[key] = [self._write(column) for column in columns]

    def get(self, key: Hashable, positions: Sequence[int]) -> list[pl.Series] | None:
        if key in self._held:
            return [self._held[key][position] for position in positions]
        if key in self._spilt:
            return [self._read(*self._spilt[key][position]) for position in positions]
        return None

    @cached_property
    def _folder(self) -> Path:
        folder = tempfile.mkdtemp(prefix="foldwise-")
        weakref.finalize(self, rmtree, folder, ignore_errors=True)
        return Path(folder)

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def _write(self, column: pl.Series) -> tuple[int, int, bool]:
        raw = column.dtype == pl.Float64
        data = column.to_numpy().data if raw else column.to_frame("cells").write_ipc(None).getbuffer()
        with self._lock:
            offset = self._file.seek(0, io.SEEK_END)
            if self._file.write(data) != data.nbytes:
                raise OSError("the disk is full")
        return offset, data.nbytes, raw

    def _read(self, offset: int, size: int, raw: bool) -> pl.Series:
        data = np.empty(size, np.uint8)
        with self._lock:
            self._file.seek(offset)
            self._file.readinto(data)  # type: ignore[attr-defined]
        return pl.Series(data.view(np.float64)) if raw else pl.read_ipc(data.tobytes()).to_series()


def _size(column: pl.Series) -> float:
    """Return the bytes in memory. polars' estimate leaves out the 16-byte view of each string."""
    return column.estimated_size() + (16 * len(column) if column.dtype == pl.String else 0)

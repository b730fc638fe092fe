"""The model file: one zip of JSON and .npy arrays. It holds data only, so opening one runs no code."""

import io
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foldwise.errors import FoldwiseError
from foldwise.storage.codecs import SchemaError
from foldwise.storage.migrations import MIGRATIONS
from foldwise.storage.schema import FORMAT, SAVED, Saved
from foldwise.tables.writing import replacing

DOCUMENT = "model.json"
LEAST_COMPRESSED = 20_000  # bytes of an array
MOST_BYTES = 2**31
REMEDY = "Make one with: foldwise fit DATA --target COL --out MODEL"
UNREADABLE_ZIP = (zipfile.BadZipFile, zlib.error, EOFError, OSError, MemoryError, RuntimeError)
UNREADABLE_DOCUMENT = (ValueError, LookupError, TypeError, AttributeError, pl.exceptions.PolarsError)


def write(saved: Saved, path: Path) -> None:
    arrays: dict[str, NDArray[Any]] = {}

    def store(array: NDArray[Any]) -> str:
        arrays[name := f"{len(arrays)}.npy"] = array
        return name

    document = {"foldwise_format": FORMAT, "fit": SAVED.write(saved, store)}
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(DOCUMENT), json.dumps(document, allow_nan=False), zipfile.ZIP_DEFLATED)
        for name, array in arrays.items():
            info = zipfile.ZipInfo(name)
            info.compress_type = zipfile.ZIP_DEFLATED if array.nbytes > LEAST_COMPRESSED else zipfile.ZIP_STORED
            with archive.open(info, "w", force_zip64=True) as entry:
                np.save(entry, array, allow_pickle=False)


def read(path: Path) -> Saved:
    try:
        with zipfile.ZipFile(path) as archive:

            def fetch(name: str) -> NDArray[Any]:
                # The entry is read whole, so that its checksum is verified before NumPy parses it.
                return np.lib.format.read_array(io.BytesIO(archive.read(name)), allow_pickle=False)

            saved: Saved = SAVED.read(_current_document(archive, path), fetch)
            return saved
    except FoldwiseError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise FoldwiseError(f"Cannot read the model {path}: {error.strerror}. Check the path.") from None
    except (*UNREADABLE_ZIP, *UNREADABLE_DOCUMENT) as error:
        cause = f": {error}" if isinstance(error, SchemaError) else ""
        raise FoldwiseError(f"{path} is damaged, or is not a foldwise model{cause}. {REMEDY}") from None


def _current_document(archive: zipfile.ZipFile, path: Path) -> Any:
    if (size := sum(entry.file_size for entry in archive.infolist())) > MOST_BYTES:
        raise FoldwiseError(f"{path} unpacks to {size / 2**30:.1f} GiB, past the limit of 2 GiB for a model.")
    document = json.loads(archive.read(DOCUMENT))
    if (found := document.pop("foldwise_format")) > FORMAT:
        raise FoldwiseError(
            f"{path} has model format {found}, from a newer foldwise; this one reads up to {FORMAT}. Upgrade foldwise."
        )
    if found < min(MIGRATIONS):
        raise FoldwiseError(f"{path} has model format {found}, which no release of foldwise wrote. {REMEDY}")
    fit = document.pop("fit")
    if document:
        raise SchemaError(f"it has the unknown field {min(document)!r}")
    for number in range(found, FORMAT):
        fit = MIGRATIONS[number](fit)
    return fit

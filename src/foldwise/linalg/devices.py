"""Operations on the matrices of other array libraries, such as torch and CuPy, which stay on their own device.

The ridge code follows one rule. A matrix of rows, cross-products, directions or weights is kept on the device of X,
and is used only through the array API standard. Vectors, masks and tables of errors are small, and are NumPy arrays.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from foldwise.linalg.arrays import Floats, Integers, is_sparse

DEVICE_ENTRIES = 2**24


def on_device(x: Any) -> bool:
    return not (isinstance(x, np.ndarray) or is_sparse(x))


def namespace(x: Any) -> Any:
    if not on_device(x):
        return np
    from array_api_compat import array_namespace

    return array_namespace(x)


def room(x: Any, cached: int) -> int:
    """How many entries to work on at once: many on an accelerator, or else `cached`, which fits a CPU's cache."""
    return DEVICE_ENTRIES if on_device(x) else cached


def beside(x: Any, values: Any) -> Floats:
    """Move NumPy values to the array library and the device of x."""
    if on_device(x):
        values = namespace(x).asarray(np.array(values), device=x.device)  # torch takes no reversed or read-only view
    moved: Floats = values
    return moved


def to_numpy(x: Any) -> Floats:
    if isinstance(x, np.ndarray):
        return x
    from array_api_compat import is_cupy_array, is_torch_array, to_device

    if is_torch_array(x) or is_cupy_array(x):
        return np.asarray(to_device(x, "cpu"))
    return np.array(np.from_dlpack(x, device="cpu"))  # a copy, since the view may be read-only


def zeros(x: Any, *shape: int) -> Floats:
    """A float64 array of zeros, in the array library and on the device of x."""
    xp = namespace(x)
    made: Floats = xp.zeros(shape, dtype=xp.float64, device=getattr(x, "device", None))
    return made


def take(x: Any, places: Integers | slice, axis: int = 0) -> Floats:
    if isinstance(places, slice):
        found: Floats = x[(slice(None),) * axis + (places,) + (slice(None),) * (x.ndim - axis - 1)]
    elif on_device(x):
        found = namespace(x).take(x, beside(x, places.astype(np.int64)), axis=axis)
    elif is_sparse(x) or not x.flags.forc:
        found = x[(slice(None),) * axis + (places,)]
    else:
        # `take` is quicker than indexing, and quickest along the axis that is contiguous.
        found = x.take(places, axis) if x.flags.c_contiguous else x.T.take(places, x.ndim - 1 - axis).T
    return found


def stacked(parts: Sequence[Floats], axis: int = 0) -> Floats:
    joined: Floats = namespace(parts[0]).concat(list(parts), axis=axis)
    return joined


def reshaped(x: Floats, *shape: int) -> Floats:
    found: Floats = namespace(x).reshape(x, shape)
    return found


def inner(a: Floats, b: Floats) -> Floats:
    """The product a'b.

    Small products use `np.dot`, because NumPy's `@` blocks other threads if the result has 500 entries or fewer.
    """
    return a.T @ b if on_device(a) or a.shape[1] * b.shape[1] > 500 else np.asarray(np.dot(a.T, b))


def column_products(a: Floats, b: Floats) -> Floats:
    """The sum down each column of a * b."""
    return to_numpy(namespace(a).sum(a * b, axis=0) if on_device(a) else np.einsum("ij,ij->j", a, b))


def times(small: Floats, matrix: Floats) -> Floats:
    """The product small @ matrix, where `small` and the result are NumPy arrays and `matrix` may be on a device."""
    return to_numpy(beside(matrix, small) @ matrix)


def svd(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """The thin SVD. On CUDA, torch's default driver loses small singular values, so gesvd is used instead."""
    if matrix.shape[0] < matrix.shape[1]:  # LAPACK is up to twice as quick on the tall transpose
        right, values, left = svd(matrix.T)
        return left.T, values, right.T
    method = {"driver": "gesvd"} if getattr(matrix, "is_cuda", False) else {}
    try:
        left, values, right = namespace(matrix).linalg.svd(matrix, full_matrices=False, **method)
    except np.linalg.LinAlgError:  # divide and conquer can fail where many singular values are equal, as with labels
        left, values, right = scipy.linalg.svd(matrix, full_matrices=False, lapack_driver="gesvd")
    return left, values, right


def eigh(matrix: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues, as a NumPy array in rising order, and the eigenvectors."""
    values, vectors = namespace(matrix).linalg.eigh(matrix)
    return to_numpy(values), vectors

"""The kinds of array used throughout."""

from typing import Any, Literal

import numpy as np

# The shape is spelt out because NumPy's own alias leaves it as Any, which makes mypy try every overload of a call.
type Floats = np.ndarray[tuple[int, ...], np.dtype[np.float64]]
type Integers = np.ndarray[tuple[int, ...], np.dtype[np.integer[Any]]]
type Mask = np.ndarray[tuple[int, ...], np.dtype[np.bool_]]

EPSILON = float(np.finfo(np.float64).eps)


def is_sparse(x: Any) -> bool:
    return hasattr(x, "toarray")  # scipy.sparse.issparse would cost the import of that package


def dense(x: Any) -> Floats:
    found: Floats = x.toarray() if is_sparse(x) else x
    return found


def runs(count: int, step: int) -> list[slice]:
    """Consecutive slices, each of length at most `step`, that cover `range(count)`."""
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def row_squares(x: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", x, x))


def search_sorted(ordered: Floats | Integers, values: Any, side: Literal["left", "right"] = "left") -> Integers:
    """`np.searchsorted`, whose own types accept only an array that is known to have one dimension."""
    return np.asarray(ordered.ravel().searchsorted(values, side))

"""Names for the kinds of array used throughout."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

EPSILON = float(np.finfo(np.float64).eps)


def dense(x: Any) -> Floats:
    """A block as a NumPy array, if it is a SciPy sparse one."""
    return x if isinstance(x, np.ndarray) else np.asarray(x.toarray())

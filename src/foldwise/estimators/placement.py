"""Input from other array libraries: what stays on its device, and what is brought to NumPy."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from typing import Any, cast

import array_api_compat as compat
import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.linalg.devices import beside, namespace, on_device, to_numpy


def stays_on_device(x: Any) -> bool:
    """Whether x is worked on in its own library. Lazy or immutable arrays (Dask, JAX) are converted to NumPy."""
    foreign = compat.is_array_api_obj(x) and not isinstance(x, np.ndarray | np.generic)
    return foreign and compat.is_writeable_array(x) and not compat.is_lazy_array(x)


def on_host(values: Any) -> Any:
    if not stays_on_device(values):
        return values
    floating = namespace(values).isdtype(values.dtype, "real floating")  # NumPy lacks some, such as bfloat16
    return to_numpy(_real(_untracked(values)) if floating else values)


def same_place(a: Any, b: Any) -> bool:
    return namespace(a) is namespace(b) and (not on_device(a) or a.device == b.device)


def moved_to(x: Any, values: Any) -> Any:
    """Move the values to the array library and the device of x."""
    if stays_on_device(values) and same_place(x, values):
        return _untracked(values)
    return beside(x, np.asarray(on_host(values), dtype=np.float64))


def on_its_device[Method: Callable[..., Any]](method: Method) -> Method:
    """Make X's device the current one while the method runs.

    CuPy creates arrays on the current device, even when it is asked for another.
    """

    @wraps(method)
    def call(self: Any, X: Any, *rest: Any, **named: Any) -> Any:
        with X.device if compat.is_cupy_array(X) else nullcontext():
            return method(self, X, *rest, **named)

    return cast(Method, call)


def checked_features(x: Any) -> Any:
    xp = namespace(x)
    if "float64" not in xp.__array_namespace_info__().dtypes(device=x.device):
        raise FoldwiseError(f"foldwise computes in float64, which the device {x.device} lacks. Move X to the CPU.")
    if x.ndim != 2 or 0 in x.shape:
        raise FoldwiseError(f"X needs at least one row and one column, but its shape is {tuple(x.shape)}.")
    return _real(_untracked(x))


def checked_targets(y: Any, x: Any) -> Any:
    """Check the targets, and move them to the array library and the device of x."""
    y = _real(moved_to(x, y))
    if y.ndim not in (1, 2) or y.shape[0] != x.shape[0] or 0 in y.shape:
        raise FoldwiseError(f"y has shape {tuple(y.shape)}, but needs a row for each of X's {x.shape[0]}.")
    return y


def _real(values: Any) -> Any:
    """Convert to floats, refusing complex numbers. float32 is kept, and is widened later one block at a time."""
    xp = namespace(values)
    if xp.isdtype(values.dtype, "complex floating"):
        raise FoldwiseError("Complex numbers are not supported. Split them into real and imaginary parts.")
    return values if values.dtype in (xp.float32, xp.float64) else xp.astype(values, xp.float64)


def _untracked(values: Any) -> Any:
    return values.detach() if compat.is_torch_array(values) else values

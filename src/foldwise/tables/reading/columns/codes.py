"""Numbers that stand for a missing value, such as -999."""

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import cast

import numpy as np
import polars as pl

_NINES = [
    *("9" * n + tail for n in range(2, 10) for tail in ("", ".9", ".99", ".999")),
    *("9" * n + last for n in range(2, 9) for last in "678"),  # surveys tell "refused" from "does not know"
    *(digit * n for n in range(3, 10) for digit in "78"),
]
_WRITTEN = [*(sign * float(code) for code in _NINES for sign in (1, -1)), -9.0, -9.9, -9.99, -32767.0, -32768.0]
_WRITTEN += [32767.0, 65535.0, 1e20, 1e30, -1e30, 9.969209968386869e36, -3.4028234663852886e38]  # instruments, grids
# float32 holds most of these inexactly, and rounds the longest to ordinary numbers such as a million.
CODES = frozenset([*_WRITTEN, *(float(np.float32(code)) for code in _WRITTEN if not 1e4 < abs(code) < 1e10)])


def could_be_code(column: pl.Expr, low: float | None, high: float | None) -> pl.Expr:
    """Return where a value could be a code, given the extremes of some of the column's values."""
    if low is None or high is None or not math.isfinite(width := float(high) - float(low)):
        return column.is_not_null()
    # A plain `>` is true of NaN, which a Parquet file's statistics leave out, so it would let polars skip nothing.
    return (column < (0.0 if low >= 0 else float(low) - width)) | column.is_between(high + width, 1e300, closed="right")


@dataclass
class Span:
    """The extremes of a column's values. Any extreme that looks like a code is counted apart from them."""

    low: float = math.inf
    high: float = -math.inf
    suspects: Counter[float] = field(default_factory=Counter)

    @classmethod
    def of(cls, values: pl.Series) -> Span:
        span = cls()
        while values.null_count() < len(values):
            ends = cast(float, values.min()), cast(float, values.max())
            if (suspect := next((end for end in ends if end in CODES), None)) is None:
                return cls(*ends, span.suspects)
            rest = (values := values.alias("").drop_nulls()).filter(values != suspect)
            span.suspects[suspect], values = len(values) - len(rest), rest
        return span

    def add(self, other: Span) -> None:
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        if other.suspects:
            self.suspects.update(other.suspects)

    def without_codes(self, real: Collection[float] = ()) -> Span:
        """Return the span of the real values, whose suspects are the codes. The `real` values are never codes."""
        span = Span(self.low, self.high)
        for suspect in sorted(self.suspects, key=abs):
            kept = any(math.isclose(suspect, value, rel_tol=1e-9) for value in real)
            if not kept and span._is_far(suspect) and (self.suspects[suspect] > 1 or span.suspects):
                span.suspects[suspect] = self.suspects[suspect]
            else:
                span.add(Span(suspect, suspect))
        return span

    def _is_far(self, value: float) -> bool:
        """Whether a value that looks like a code is too far from the others to be one of them.

        Short codes, such as 99, are often real values too, so they must be further out than long ones.
        """
        width, size = self.high - self.low, max(abs(self.low), abs(self.high))
        if not width > 0:
            return False
        if value < 0 <= self.low:
            return True
        if value > 0 and all(f"{end:g}"[-1] == "9" and end > 1 for end in (self.low, self.high)):
            return False  # prices such as 9.99, 19.99 and 99.99
        gap = max(self.low - value, value - self.high)
        return gap > (1 if abs(value) > 100 else 4) * width and (abs(value) > 2 * size or value < 0 < self.high)

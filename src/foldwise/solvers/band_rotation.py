"""Narrows each band that has more columns than there are rows, without changing any banded ridge fit.

A band's penalty is the same in every direction, so its weights lie in the span of its rows. With the centred band
equal to R'Q', the narrow matrix R' can stand in for it, and Q turns the weights back. That costs rows^2 * columns
once, where the search would otherwise pay it for every set of ratios.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from foldwise.linalg.arrays import EPSILON, Floats, Integers, dense
from foldwise.linalg.devices import beside, column_products, namespace, stacked, take, times
from foldwise.linalg.memory import require_memory
from foldwise.solvers.linear import Linear
from foldwise.tables.blocks import ArrayRows
from foldwise.tables.summaries import require_finite

COPIES = 5  # of the dense rows, that a fit holds at once


@dataclass(frozen=True)
class Rotation:
    rows: ArrayRows  # with the narrowed bands side by side
    band: Integers  # the band of each of their columns
    bases: list[Floats | None]  # Q for each band, or None if it was narrow already
    places: Integers  # where each original column is when the bands are side by side
    centre: Floats  # (original columns,)

    @classmethod
    def of(cls, rows: ArrayRows, bands: Sequence[Integers], intercept: bool) -> Rotation:
        work = f"Banded ridge on {rows.count:,} rows of {rows.width:,} columns, which are made dense,"
        require_memory(8.0 * COPIES * rows.count * rows.width, work, "Use fewer columns, or RidgeCV.")
        x, centre, parts, bases = rows.block.x, np.zeros(rows.width), [], []
        for columns in bands:
            part, basis = dense(take(x, columns, 1)), None
            xp = namespace(part)
            part = xp.astype(part, xp.float64, copy=False)
            with np.errstate(over="ignore", invalid="ignore"):
                mean = times(np.full(rows.count, 1 / rows.count), part)
            require_finite(mean.sum())
            centre[columns] = mean * intercept
            part = part - beside(part, centre[columns])
            if len(columns) > rows.count:
                part, basis = _narrowed(part)
            parts.append(part)
            bases.append(basis)
        band = np.repeat(np.arange(len(bands)), [part.shape[1] for part in parts])
        narrowed = ArrayRows(replace(rows.block, x=stacked(parts, axis=1)))
        return cls(narrowed, band, bases, np.argsort(np.concatenate(bands)), centre)

    def restored(self, model: Linear) -> Linear:
        """The same function, of the original columns."""
        parts = [take(model.weights, np.flatnonzero(self.band == band)) for band in range(len(self.bases))]
        turned = [part if basis is None else basis @ part for part, basis in zip(parts, self.bases, strict=True)]
        return Linear(self.centre, take(stacked(turned), self.places), model.intercept)


def _narrowed(band: Floats) -> tuple[Floats, Floats]:
    """R' and Q, without the directions that hold only rounding error, of which centring always leaves one."""
    basis, upper = namespace(band).linalg.qr(band.T)
    sizes = np.sqrt(column_products(upper.T, upper.T))
    kept = np.flatnonzero(sizes >= 8 * EPSILON * len(sizes) * sizes.max())
    return take(upper, kept).T, take(basis, kept, 1)

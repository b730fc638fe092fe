"""Splits a linear function's R2 among bands of its columns.

Centre the target y and each band's prediction f_b on the rows that are scored, and let f be the sum of the f_b. Then

    |y|^2 - |y - f|^2 = sum_b f_b'(2y - f),

which gives each band what it explains alone, less half of what it predicts in common with the others. R2 also loses
the squared mean of the residuals. That belongs to no band, and is divided in proportion to |f_b|^2.
"""

from collections.abc import Sequence

import numpy as np

from foldwise.linalg.arrays import Floats, Integers, is_sparse
from foldwise.linalg.devices import beside, room, take, times
from foldwise.solvers.linear import Linear
from foldwise.tables.blocks import Block
from foldwise.tables.summaries import require_finite


def split_r2(model: Linear, bands: Sequence[Integers], block: Block) -> Floats:
    """(bands, targets). A constant target has no variance to explain, and gets zeros."""
    targets, total = len(model.level), block.weights.sum()
    weights = [take(model.weights, columns) for columns in bands]
    pieces = block.cut(max(room(block.y, 2**22) // max(len(bands) * targets, len(model.centre)), 16))
    first = times(np.ones(1), _widened(block.y[:1, :]))  # measuring from it keeps a constant target's spread at zero
    with np.errstate(over="ignore", invalid="ignore"):
        centre = sum(times(piece.weights / total, _widened(piece.x)) for piece in pieces)
    require_finite(float(np.sum(centre)))
    level = first + sum(times(piece.weights / total, piece.y - beside(piece.y, first)) for piece in pieces)

    explained, sizes, spread = np.zeros((len(bands), targets)), np.zeros((len(bands), targets)), np.zeros(targets)
    for piece in pieces:
        parts = [
            _centred_product(take(piece.x, columns, 1), np.take(centre, columns), own)
            for columns, own in zip(bands, weights, strict=True)
        ]
        y = piece.y - beside(piece.y, level)
        partner = 2 * y - sum(parts[1:], parts[0])
        explained += [times(piece.weights, part * partner) for part in parts]
        sizes += [times(piece.weights, part**2) for part in parts]
        spread += times(piece.weights, y**2)

    bias = level - model.level - times(centre - model.centre, model.weights)
    sizes[:, ~sizes.any(axis=0)] = 1
    explained -= total * bias**2 * sizes / sizes.sum(axis=0)
    return np.asarray(explained / np.where(spread > 0, spread, np.inf))


def _widened(values: Floats) -> Floats:
    """As float64, since some array libraries do not multiply matrices of different types."""
    return values if is_sparse(values) else values * beside(values, np.ones(1))


def _centred_product(x: Floats, centre: Floats, weights: Floats) -> Floats:
    return x @ weights - centre @ weights if is_sparse(x) else (x - beside(x, centre)) @ weights

"""The squared error of a whole ridge path on any rows, from their summary alone."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from foldwise.linalg.arrays import Floats, Mask, runs
from foldwise.linalg.devices import beside, column_products, namespace, reshaped, room, take, times, to_numpy
from foldwise.linalg.moments import Imprecise, Moments, Products
from foldwise.solvers.path import Path
from foldwise.solvers.splits import Split, per_training_set
from foldwise.tables.summaries import Summaries

# The error is computed as a difference of sums of squares. If those are more than this many times the error,
# fewer than nine of its digits may be right.
CANCELLATION_LIMIT = 5e5
RUN = 6
FEW_OUTPUTS = 100  # up to this many penalties times targets, it is quickest to score each one directly

type Fitter = Callable[[Moments], tuple[Path, Floats]]  # a training set's path, and the penalties to score


@dataclass(frozen=True)
class SquaredError:
    """The weighted sums of squared errors, (alphas, targets)."""

    total: Floats
    size: Floats  # the size of the terms that cancelled in `total`

    def __add__(self, other: SquaredError) -> SquaredError:
        return SquaredError(self.total + other.total, self.size + other.size)

    def checked(self) -> Floats:
        if (self.size > CANCELLATION_LIMIT * self.total).any():
            raise Imprecise
        return self.total


def merged(subfolds: Summaries, among: Mask) -> Moments:
    return Moments.merge(*(subfolds[subfold] for subfold in np.flatnonzero(among).tolist() if subfold in subfolds))


def merger(subfolds: Summaries) -> Callable[[Mask], Moments]:
    """A function that does the work of `merged`, quickly, for many sets of subfolds.

    Runs of consecutive subfolds are merged once and cached, so a set costs about log(subfolds) merges.
    """

    @cache
    def run(start: int, size: int) -> list[Moments]:
        if size == 1:
            return [subfolds[start]] if start in subfolds else []
        parts = [part for at in range(start, start + size, size // RUN) for part in run(at, size // RUN)]
        return [Moments.merge(*parts)] if parts else []

    def covering(among: Mask, start: int, size: int) -> list[Moments]:
        inside = among[start : start + size]
        if not (count := np.count_nonzero(inside)) or count == len(inside):
            return run(start, size) if count else []
        return [part for at in range(start, start + size, size // RUN) for part in covering(among, at, size // RUN)]

    def merge(among: Mask) -> Moments:
        if len(among) <= RUN**2:
            return merged(subfolds, among)
        return Moments.merge(*covering(among, 0, RUN ** math.ceil(math.log(len(among) + 1, RUN))))

    return merge


def held_out_errors(subfolds: Summaries, splits: Sequence[Split], fit: Fitter) -> list[SquaredError]:
    """Each split's error at every penalty, from one decomposition for each distinct training set."""
    merge = merger(subfolds)

    def score(group: list[Split]) -> list[SquaredError]:
        path, alphas = fit(merge(group[0].train))
        return [squared_error(path, alphas, merge(split.test)) for split in group]

    return per_training_set(score, splits, decomposition_work(subfolds))


def decomposition_work(subfolds: Summaries) -> float:
    sample = next(iter(subfolds.values()))
    return 10.0 * int(sample.x.shape[0]) ** 2 * len(sample.origin)


def squared_error(path: Path, alphas: Floats, rows: Moments) -> SquaredError:
    """The error at each penalty: that of the centred rows, plus the total weight times the mean residual squared."""
    kept, directions, projection = path.shrinkage(alphas), path.directions, path.projection
    gap = rows.mean_from(path.training)
    bias = gap[rows.width :] - times(kept * times(gap[: rows.width], directions), projection)
    total, targets = rows.weight * bias**2, projection.shape[1]
    if not isinstance(rows, Products):
        turned, count = rows.x @ directions, rows.x.shape[0]
        for some in runs(len(alphas), max(room(turned, 2**21) // max(count * targets, 1), 1)):
            residual = reshaped(rows.y[:, None, :] - path.combine(turned, kept[some]), count, total[some].size)
            total[some] += column_products(residual, residual).reshape(-1, targets)
        return SquaredError(total + rows.rest, np.zeros_like(total))
    total += rows.rest - 2 * times(kept, projection * (directions.T @ rows.y))
    if total.size > max(2 * len(path.softness), FEW_OUTPUTS) and len(alphas) > 3:
        total += _quadratic_by_partial_fractions(path, kept, directions.T @ rows.x @ directions)
    else:
        weights = reshaped(path.combine(directions, kept), rows.width, total.size)
        total += column_products(weights, rows.x @ weights).reshape(total.shape)
    size = rows.rest + times(kept**2 * times(rows.spread(), directions**2), projection**2)
    return SquaredError(total, size)


def _quadratic_by_partial_fractions(path: Path, kept: Floats, scatter: Floats) -> Floats:
    """sum_ij T_ij (f_i p_i)(f_j p_j) for every penalty, at the cost of one.

    With f = 1 / (1 + alpha m), f_i f_j = (m_i f_i - m_j f_j) / (m_i - m_j), so the double sum is linear
    in f. Pairs whose m are too close to divide by are summed as they are.
    """
    xp, softness, projection = namespace(scatter), beside(scatter, path.softness), path.projection
    gaps = softness[:, None] - softness
    close = xp.abs(gaps) <= 2e-3 * (softness[:, None] + softness)
    coupling = 2 * softness[:, None] * scatter / xp.where(close, xp.inf, gaps)
    total = times(kept, projection * (coupling @ projection))
    pairs = xp.nonzero(xp.triu(close))
    entries = to_numpy(scatter[pairs])
    first, second = (to_numpy(places).astype(int) for places in pairs)
    for some in runs(len(first), max(room(scatter, 2**19) // projection.shape[1], 1)):
        i, j = first[some], second[some]
        total += times(
            kept[:, i] * kept[:, j] * entries[some] * (1 + (i != j)), take(projection, i) * take(projection, j)
        )
    return total

"""The ridge path: every penalty's weights, for every target, from one decomposition of a summary.

Ridge minimises |y - Xw|^2 + alpha * sum(strength_j * w_j^2). Take directions B that make the centred
columns XB orthonormal and the penalty diagonal, B' diag(strength) B = diag(softness). Then

    w(alpha) = B @ (projection / (1 + alpha * softness)),    projection = (XB)'y.

Least squares is alpha = 0. The decomposition costs columns^3, and each penalty columns^2.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from foldwise.linalg.arrays import EPSILON, Floats, Integers, Mask, is_sparse
from foldwise.linalg.devices import beside, on_device, reshaped, stacked, take, times, to_numpy, zeros
from foldwise.linalg.moments import Imprecise, Moments, Products
from foldwise.linalg.sparse import shifted
from foldwise.linalg.spectrum import CONDITION_LIMIT, inverse_root, spectrum
from foldwise.solvers.linear import Linear

MANY_MARKERS = 100  # past this, what imputation adds is kept as a sparse matrix


@dataclass(frozen=True)
class Specification:
    """Which columns of a design a model uses, and how. Each array has an entry per column of the design."""

    intercept: bool = True
    used: Mask | None = None  # None: all
    standardised: Mask | bool = False  # penalised after scaling to unit variance on the training rows
    free: Mask | None = None  # not penalised
    marker: Integers | None = None  # the column that is 1 where this one is missing, or -1
    fill: Floats | None = None  # what the design holds where a cell is missing
    powers: tuple[Integers, ...] = ()  # the columns of each polynomial, by rising degree
    relative: Floats | float = 1.0  # multiplies the penalty

    @property
    def as_given(self) -> bool:
        """Whether every training set uses all the columns as they stand, with no scales or fills of its own."""
        imputes = self.marker is not None and self.marker.max(initial=-1) >= 0
        scales = np.any(self.standardised) or np.any(self.relative != 1)
        return not (scales or imputes) and (self.used is None or bool(self.used.all()))

    def unpenalised(self) -> Specification:
        """Least squares, which among equally good weights takes the least norm in standardised columns."""
        return replace(self, standardised=True, free=None)


@dataclass(frozen=True)
class Prepared:
    """What a training set settles before any solve: its means for missing cells, and its columns' scales."""

    training: Moments  # about zero if there is no intercept
    markers: Integers
    fills: Floats  # (markers, columns): the imputed rows are X + X[:, markers] @ fills
    imputed: Moments
    used: Mask  # the columns that vary, of those asked for
    strength: Floats

    @classmethod
    def of(cls, moments: Moments, specification: Specification) -> Prepared:
        training = moments if specification.intercept else moments.about_zero()
        used = np.ones(moments.width, dtype=bool) if specification.used is None else specification.used
        markers, fills = _imputation(moments, specification, used)
        imputed, used = _sheared(training, markers, fills, used)
        strength = np.where(specification.standardised, imputed.spread() / moments.weight, 1.0) * used
        return cls(training, markers, fills, imputed, used, strength * specification.relative)


@dataclass(frozen=True)
class Path:
    training: Moments  # about zero if there is no intercept
    intercept: bool
    directions: Floats  # (columns, rank)
    projection: Floats  # (rank, targets)
    softness: Floats  # (rank,): 1 / eigenvalue, or 0 where nothing is penalised
    strength: Floats  # (columns,)
    rounding: float  # about the relative error of the weights

    def shrinkage(self, alphas: Floats) -> Floats:
        """(alphas, rank): the share of each direction's least squares fit that is kept."""
        return 1 / (1 + alphas[:, None] * self.softness)

    def weights(self, alpha: Floats | float) -> Floats:
        """(columns, targets), at one penalty or at one for each target."""
        return self.directions @ (self._moved(self.shrinkage(np.atleast_1d(alpha)).T) * self.projection)

    def model(self, alpha: Floats | float) -> Linear:
        training, width, weights = self.training, self.training.width, self.weights(alpha)
        level = training.mean[width:] - times(training.offset[:width], weights)
        return Linear(training.origin[:width], weights, level)

    def coordinates(self, x: Floats) -> Floats:
        """(rows, rank): rows of X, centred, along the directions."""
        training, width = self.training, self.training.width
        origin = self._moved(training.origin[:width])
        along: Floats = (shifted(x, origin) if is_sparse(x) else x - origin) @ self.directions
        along -= self._moved(training.offset[:width]) @ self.directions
        return along

    def leverage(self, along: Floats, weight: Floats, alpha: float = 0.0) -> Floats:
        """Of the training rows with these coordinates: weight * (1 / total weight + along^2 . shrinkage)."""
        leverage = weight * (np.square(along) @ self.shrinkage(np.array([alpha]))[0] + self.intercept_leverage)
        found: Floats = np.where(leverage > 1 - 1e-10, 1, leverage)
        return found

    def centred_targets(self, y: Floats) -> Floats:
        width = self.training.width
        return (y - self._moved(self.training.origin[width:])) - self._moved(self.training.offset[width:])

    def combine(self, along: Floats, shares: Floats) -> Floats:
        """(rows, alphas, targets): along @ (share * projection) for each row of shares, (alphas, rank)."""
        (rows, rank), alphas, targets = along.shape, len(shares), self.projection.shape[1]
        shares = self._moved(shares)
        if targets <= rows:
            product = along @ reshaped(shares.T[:, :, None] * self.projection[:, None, :], rank, alphas * targets)
        else:
            product = reshaped(along[:, None, :] * shares, rows * alphas, rank) @ self.projection
        return reshaped(product, rows, alphas, targets)

    def degrees_of_freedom(self, alphas: Floats) -> Floats:
        """The trace of the hat matrix, the intercept included."""
        return np.asarray(self.shrinkage(alphas).sum(axis=1) + self.intercept)

    @property
    def intercept_leverage(self) -> float:
        return self.intercept / self.training.weight

    def _moved(self, values: Floats) -> Floats:
        return beside(self.directions, values)


def ridge_path(moments: Moments, specification: Specification, floor: float = 0.0) -> Path:
    """The path for every penalty from `floor` up."""
    return _path(moments, specification, floor, single=False)


def ridge_point(moments: Moments, specification: Specification, alpha: float) -> Path:
    """A path that holds only at `alpha`, by Cholesky where that is safe, which is ten times as quick."""
    return _path(moments, specification, alpha, single=True)


def path_for(moments: Moments, specification: Specification, alphas: Floats) -> Path:
    """The cheaper of the two that serves these penalties."""
    return _path(moments, specification, alphas.min(), single=len(alphas) == 1)


def _path(moments: Moments, specification: Specification, floor: float, single: bool) -> Path:
    path = _any_path(moments, specification, floor, single)
    if (spare := _undetermined_powers(path, specification)).any():
        used = ~spare if specification.used is None else specification.used & ~spare
        return _any_path(moments, replace(specification, used=used), floor, single)
    return path


def _undetermined_powers(path: Path, specification: Specification) -> Mask:
    """The powers beyond what the training rows' distinct values allow, which a fit to those rows alone never has.

    The fit of least norm would keep them, and then predict a held-out value tamely, as the final model will not.
    """
    spare = np.zeros(len(path.strength), dtype=bool)
    if specification.powers and path.softness.all():
        settled = path.strength * (np.square(path.directions) @ (1 / path.softness)) > 1 - 1e-6
        for columns in specification.powers:
            if not settled[columns].all():
                alone = replace(specification, used=np.isin(np.arange(len(spare)), columns), marker=None)
                rank = len(_any_path(path.training, alone, 0.0, single=True).softness)
                spare[columns[max(rank, 1) :]] = True
    return spare


def _any_path(moments: Moments, specification: Specification, floor: float, single: bool) -> Path:
    width = moments.width
    mean = moments.mean[:width]
    binary = np.abs(moments.spread() - moments.weight * mean * (1 - mean)) <= 1e-11 * moments.spread()
    ready = Prepared.of(moments, specification)
    imputed, used, strength = ready.imputed, ready.used, ready.strength

    # Unpenalised columns are fitted first, and taken out of the others.
    first = None
    remainder = imputed
    if specification.free is not None and (free := np.flatnonzero(used & specification.free)).size:
        first = _decomposed(imputed, free, imputed.spread(), binary, 0.0, single=True)
        root = to_numpy(take(first.directions, free))
        explained = -root @ (root.T @ imputed.cross(free))
        strength[free] = 0
        remainder, used = _sheared(imputed, free, explained, used & ~specification.free)

    path = _decomposed(remainder, np.flatnonzero(used), strength, binary, floor, single)
    if first is not None:
        directions = path.directions + _placed(beside(moments.x, explained) @ path.directions, free, width)
        path = replace(
            path,
            directions=stacked([first.directions, directions], axis=1),
            projection=stacked([first.projection, path.projection]),
            softness=np.concatenate([np.zeros_like(first.softness), path.softness]),
            rounding=max(first.rounding, path.rounding),
        )
    if len(ready.markers):
        path.directions[ready.markers] += ready.fills @ path.directions
    return replace(path, training=ready.training, intercept=specification.intercept)


def _imputation(moments: Moments, specification: Specification, used: Mask) -> tuple[Integers, Floats]:
    """Filling with the training mean adds (mean - fill) * marker to a column: the markers and amounts."""
    if specification.marker is None or specification.fill is None or specification.marker.max(initial=-1) < 0:
        return np.zeros(0, dtype=int), np.zeros((0, moments.width))
    columns = np.flatnonzero(used & (specification.marker >= 0))
    markers, which = np.unique(specification.marker[columns], return_inverse=True)
    present = 1 - moments.mean[specification.marker[columns]]
    gap = (moments.origin[columns] - specification.fill[columns]) + moments.offset[columns]
    moves, shape = np.divide(gap, present, out=np.zeros_like(gap), where=present > 1e-12), (len(markers), moments.width)
    if len(markers) > MANY_MARKERS:
        return markers, scipy.sparse.csr_array((moves, (which, columns)), shape)
    amounts = np.zeros(shape)
    amounts[which, columns] = moves
    return markers, amounts


def _sheared(moments: Moments, sources: Integers, amounts: Floats, used: Mask) -> tuple[Moments, Mask]:
    """The moments of X + X[:, sources] @ amounts, and which of the used columns then vary."""
    noise = moments.weight * (2 * EPSILON * moments.mean[: moments.width]) ** 2
    if len(sources):
        before = moments.spread() + moments.spread()[sources] @ amounts**2
        moments = moments.sheared(sources, amounts)
        if isinstance(moments, Products) and (used & (moments.spread() * CONDITION_LIMIT < 100 * before)).any():
            raise Imprecise
        noise += before * (256 * EPSILON) ** 2
    return moments, used & (moments.spread() > noise)


def _decomposed(
    moments: Moments, columns: Integers, strength: Floats, binary: Mask, floor: float, single: bool
) -> Path:
    chosen = moments.select(columns)
    solved = None
    if single and isinstance(chosen, Products) and len(columns) and not on_device(chosen.x):
        solved = inverse_root(chosen.x + np.diag(floor * strength[columns]))
    softness: Floats
    projection: Floats
    if solved:
        narrow, rounding = solved
        projection, softness = narrow.T @ chosen.y, np.zeros(len(columns))
    else:
        unit = strength[columns] ** -0.5
        found = spectrum(chosen, unit, binary[columns], floor)
        narrow = beside(moments.x, unit[:, None]) * found.vectors / beside(moments.x, found.values)
        projection, softness, rounding = found.projection, found.values**-2.0, found.rounding
    return Path(moments, True, _placed(narrow, columns, moments.width), projection, softness, strength, rounding)


def _placed(rows: Floats, places: Integers, count: int) -> Floats:
    """`count` rows, which are zero but at these rising places."""
    if len(places) == count:
        return rows
    source = np.full(count, len(places))
    source[places] = np.arange(len(places))
    return take(stacked([rows, zeros(rows, 1, rows.shape[1])]), source)

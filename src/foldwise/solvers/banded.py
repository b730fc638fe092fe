"""Banded ridge: a penalty for each band of columns and each target, chosen by cross-validation.

Each target's weights minimise |y - Xw|^2 + sum_b alpha * ratio_b * |w_b|^2. For one set of ratios that is ordinary
ridge, so one decomposition of each training set scores every alpha for every target, and all the sets share one pass
over the rows. Every target keeps the best that it has seen. The sets are tried in this order:

1. equal penalties, and penalties in proportion to the bands' variances;
2. whichever set `Forecast` expects to help the targets most, for as long as it expects a gain;
3. each band left out, and each band alone;
4. steps in one band at a time, from any set that many targets have chosen.

The last two rely on held-out errors alone, so they correct the forecast where rows are not independent.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import Floats, Integers
from foldwise.linalg.devices import beside, namespace, times, zeros
from foldwise.solvers.band_evidence import Forecast
from foldwise.solvers.band_rotation import Rotation
from foldwise.solvers.batches import in_batches
from foldwise.solvers.choice import ridge_solver
from foldwise.solvers.folded import FoldedRows
from foldwise.solvers.linear import Linear
from foldwise.solvers.path import Specification
from foldwise.solvers.penalties import Penalties
from foldwise.solvers.ridge import PrimalRidge, RidgeProblem
from foldwise.solvers.splits import CrossValidation
from foldwise.tables.blocks import ArrayRows, Rows

PER_DECADE = 4  # ratios lie on a lattice of powers of ten, so that rounding errors do not steer the search
STEPS = (10.0, 10.0**0.5)
POPULAR = 0.25  # the share of the targets from which a set of ratios is worth steps of its own
PROPOSALS = 24  # how many targets' ideal ratios are compared for each set that is tried
TIE = 1e-9  # a smaller relative gain may be a rounding error


@dataclass(frozen=True)
class BandedProblem:
    band: Integers  # (columns,): each column's band, numbered from zero with none empty
    intercept: bool
    penalties: Penalties | None  # for the least penalised band; None follows the spectrum of the rows
    tolerance: float  # the least relative gain in error, averaged over the targets, that is worth a set of ratios
    most_trials: int

    @property
    def bands(self) -> list[Integers]:
        """The columns of each band."""
        return [np.flatnonzero(self.band == band) for band in range(self.band.max() + 1)]


@dataclass(frozen=True)
class BandedFit:
    model: Linear
    penalties: Floats  # (bands, targets), infinite where a band is left out
    mse: Floats  # (targets,), held out
    trials: int  # how many sets of ratios were scored


class BandSearch:
    """The best fit so far for each target. Memory does not grow with the number of sets that are tried."""

    def __init__(self, data: FoldedRows, selection: CrossValidation, problem: BandedProblem) -> None:
        self.data, self.selection, self.problem, self.bands = data, selection, problem, problem.bands
        bands, targets = len(self.bands), data.block.y.shape[1]
        self.tried: list[tuple[float, ...]] = []
        self.choice, self.mse = np.zeros(targets, dtype=int), np.full(targets, np.inf)
        self.penalties, self.weights = np.ones((bands, targets)), zeros(data.block.y, data.rows.width, targets)
        self.forecast = Forecast.blank(bands, targets)
        self.remaining = np.zeros(targets)  # the forecast gain that no set of ratios has yet put to the test

    def run(self) -> BandedFit:
        self._try(np.ones(len(self.bands)))
        whole, width = self._whole, self.data.rows.width
        if len(self.bands) > 1:
            variances = np.array([whole.spread()[columns].mean() for columns in self.bands])
            natural = np.where(variances > 0, variances, np.inf)
            # Variances that are nearly equal would only repeat the first trial.
            if variances.max() > STEPS[-1] * natural.min():
                self._try(natural)
            self._follow_forecast()
            for alone in np.eye(len(self.bands), dtype=bool):
                self._try(np.where(alone, np.inf, natural))
                self._try(np.where(alone, natural, np.inf))
            self._follow_forecast()
            for step in STEPS:
                while sum(self._try(ratios) for ratios in self._neighbours(step)) > self.problem.tolerance:
                    self._follow_forecast()
        level = whole.mean[width:] - times(whole.offset[:width], self.weights)
        return BandedFit(Linear(whole.origin[:width], self.weights, level), self.penalties, self.mse, len(self.tried))

    def _follow_forecast(self) -> None:
        while self.remaining.mean() > self.problem.tolerance:
            # The targets that stand to gain most are the likeliest to have their ideal ratios considered.
            marks = (np.arange(PROPOSALS) + 0.5) / PROPOSALS * self.remaining.sum()
            askers = np.unique(np.searchsorted(self.remaining.cumsum(), marks))
            wishes = [_on_lattice(ratios) for ratios in self.forecast.penalties[:, askers].T]
            excesses = [self.forecast.least_excess(ratios) for ratios in wishes]
            gains = np.maximum(self.remaining - np.array(excesses), 0).mean(axis=1)
            if gains[best := int(gains.argmax())] <= self.problem.tolerance:
                return
            self.remaining = np.minimum(self.remaining, excesses[best])
            self._try(wishes[best])

    def _neighbours(self, step: float) -> Iterator[Floats]:
        """Each popular set of ratios with one band's changed. A step starts from where the steps before it led."""
        for band in range(len(self.bands)):
            for factor in (step, 1 / step):
                for popular in np.flatnonzero(np.bincount(self.choice) >= POPULAR * len(self.choice)):
                    ratios = np.array(self.tried[popular])
                    # A band that was left out comes back under a heavy penalty.
                    start = ratios[band] if np.isfinite(ratios[band]) else 100 * ratios[np.isfinite(ratios)].max()
                    ratios[band] = start * factor
                    yield ratios

    def _try(self, ratios: Floats) -> float:
        """Score a set of ratios, keep it for the targets that it suits best, and return their mean relative gain."""
        ratios = _on_lattice(ratios)
        if np.isinf(ratios).all() or tuple(ratios) in self.tried:
            return 0.0
        if len(self.tried) == self.problem.most_trials:
            raise FoldwiseError(
                f"The search for the bands' penalties did not converge in max_iter={len(self.tried)} sets of ratios. "
                f"Raise max_iter, raise tol from {self.problem.tolerance:g}, or use fewer bands."
            )
        solver, unit = self._solver(ratios[self.problem.band])
        errors = solver.validate([self.selection])[0].mse
        reached = solver.penalties.reached(errors)
        mse, alphas = errors[reached].min(axis=0), solver.penalties.alphas[reached][errors[reached].argmin(axis=0)]
        better = mse < self.mse * (1 - TIE)
        self.tried.append(tuple(ratios))
        if not len(targets := np.flatnonzero(better)):
            return 0.0

        path, penalties = solver.path, ratios[:, None] * alphas
        if len(self.tried) == 1:
            self._whole = path.training
        weights = path.weights(alphas) * beside(self.weights, unit[:, None])
        self.weights = namespace(weights).where(beside(weights, better), weights, self.weights)
        # Where leaving a band out has helped against the forecast, the forecast of that band is not to be trusted.
        surprised = better & (self.forecast.excess(penalties) > self.forecast.excess(self.penalties))
        self.forecast.ideal[np.outer(ratios == np.inf, surprised)] = 0
        self.forecast.revise(path, self.bands, ratios, targets, alphas[targets])
        self.remaining[targets] = self.forecast.excess(penalties)[targets]
        gain = (1 - mse[targets] / self.mse[targets]).sum() / len(mse)
        self.choice[targets], self.mse[targets] = len(self.tried) - 1, mse[targets]
        self.penalties[:, targets] = penalties[:, targets]
        return float(gain)

    def _solver(self, relative: Floats) -> tuple[PrimalRidge, Floats]:
        """Ridge with each column's penalty multiplied up, and the factors that turn its weights into those of X."""
        data, used = self.data, np.isfinite(relative)
        specification = Specification(self.problem.intercept)
        unit: Floats = np.ones(len(relative))
        if data.rows.width <= data.rows.count:
            specification = replace(specification, used=used, relative=np.where(used, relative, 1))
        else:
            # The dual form takes columns as they stand, and shrinking a column has the effect of a heavier penalty.
            block, unit = data.block, relative**-0.5
            rows = ArrayRows(replace(block, x=block.x * beside(block.x, unit)))
            data = FoldedRows(rows, data.sizes, data.everything, data.members)
        return ridge_solver(data, RidgeProblem(specification, self.problem.penalties)), unit


def fit_banded(
    rows: ArrayRows, dealt: Callable[[Rows], FoldedRows], selection: CrossValidation, problem: BandedProblem
) -> BandedFit:
    """Search for the penalties and fit all the rows. `dealt` deals rows into the subfolds that `selection` names."""
    rotation = Rotation.of(rows, problem.bands, problem.intercept) if rows.width > rows.count else None
    if rotation:
        rows, problem = rotation.rows, replace(problem, band=rotation.band)
    fits: list[BandedFit] = []

    def search(batches: list[ArrayRows]) -> None:
        fits[:] = [BandSearch(dealt(batch), selection, problem).run() for batch in batches]

    in_batches(search, rows, len(selection.among))
    model = Linear.joined([fit.model for fit in fits])
    return BandedFit(
        rotation.restored(model) if rotation else model,
        np.concatenate([fit.penalties for fit in fits], axis=1),
        np.concatenate([fit.mse for fit in fits]),
        max(fit.trials for fit in fits),
    )


def _on_lattice(ratios: Floats) -> Floats:
    """The nearest ratios on the lattice, with the least of them one."""
    if np.isinf(ratios).all():
        return ratios
    steps = np.round(PER_DECADE * np.log10(ratios / ratios.min()))
    return np.asarray(10.0 ** (steps / PER_DECADE))

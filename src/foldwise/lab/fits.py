"""The lab's fits: a polynomial in one column at every degree, penalty and loss, on several small samples.

The terms are powers of the column, which is scaled to run from -1 to 1. The penalty acts on the standardised terms,
so it damps the swings of a high degree before it flattens the trend. Absolute loss takes no penalty, as in `fit`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foldwise.lab.samples import Samples, wave
from foldwise.linalg.arrays import Floats, Integers
from foldwise.linalg.moments import Factors
from foldwise.linalg.threads import one_blas_thread
from foldwise.solvers.linear import Linear
from foldwise.solvers.path import Specification, ridge_path
from foldwise.solvers.quantile.fit import fit_quantile
from foldwise.tables.blocks import ArrayRows

DRAWS = 10
TELLING_DRAWS = 2  # This many of the draws are picked because they overfit, so that the lab can open on one.
FOLDS = 5
MOST_DEGREE = 10
CLEAR_RISE = 1.6  # Overfitting is easy to see once the held-out error is this many times its lowest.
ALPHAS = np.array([0, 1e-4, 1e-3, 1e-2, 0.1, 1, 10, 100])
SETTINGS = [*(("squared", alpha) for alpha in ALPHAS.tolist()), ("absolute", 0.0)]


@dataclass(frozen=True)
class Lab:
    samples: Samples
    ends: tuple[float, float]  # of the column, which the terms put at -1 and 1
    coefficients: Floats  # (settings, degrees, draws, powers), from the power zero
    errors: Floats  # (settings, degrees, draws, 3): the training, held-out and cross-validated RMSE

    @classmethod
    def of(cls, samples: Samples) -> Lab:
        """Fit every curve, and put first the sample that shows overfitting most clearly."""
        x = samples.training[:, 0]
        top = min(MOST_DEGREE, min(len(np.unique(one)) for one in x) - 1, x.shape[1] // 2)
        samples = samples.only(_kept_draws(samples, top))
        shape = (len(SETTINGS), top + 1, DRAWS)
        lab = cls(samples, (float(x.min()), float(x.max())), np.zeros((*shape, top + 1)), np.empty((*shape, 3)))
        with one_blas_thread():
            for degree, draw in np.ndindex(top + 1, DRAWS):
                (x, y), (new_x, new_y) = samples.training[draw], samples.held_out[draw]
                models = _fits(terms := lab.powers(x)[:, 1 : degree + 1], y)
                missed = new_y[:, None] - _predicted(models, lab.powers(new_x)[:, 1 : degree + 1])
                parts = y[:, None] - _predicted(models, terms), missed, _out_of_fold(terms, y)
                lab.errors[:, degree, draw] = np.column_stack([np.sqrt(np.square(part).mean(axis=0)) for part in parts])
                weights = [np.vstack([model.intercept, model.weights]) for model in models]
                lab.coefficients[:, degree, draw, : degree + 1] = np.hstack(weights).T
        order = np.roll(np.arange(DRAWS), -_clearest(lab.errors[0]))
        return cls(samples.only(order), lab.ends, lab.coefficients[:, :, order], lab.errors[:, :, order])

    def powers(self, x: Floats) -> Floats:
        low, high = self.ends
        return np.vander(2 * (x - low) / (high - low or 1) - 1, self.coefficients.shape[-1], increasing=True)

    def curves(self, x: Floats) -> Floats:
        """The predictions of every fit at these points, with shape (settings, degrees, draws, points)."""
        return self.coefficients @ self.powers(x).T

    @property
    def common(self) -> tuple[float, float]:
        """The stretch of the column that every sample's training rows span."""
        x = self.samples.training[:, 0]
        return float(x.min(axis=1).max()), float(x.max(axis=1).min())

    @property
    def measured(self) -> Floats:
        """The held-out rows within that stretch, (2, rows). Bias and spread are measured at these."""
        rows, (low, high) = np.hstack([*self.samples.held_out]), self.common
        inside = (low <= rows[0]) & (rows[0] <= high)
        return np.asarray(rows[:, inside] if inside.any() else rows)

    @property
    def spread(self) -> Floats:
        """(settings, degrees): the square root of the mean variance between the samples' fits."""
        return np.asarray(np.sqrt(self.curves(self.measured[0]).var(axis=2, ddof=1).mean(axis=-1)))

    @property
    def bias(self) -> Floats:
        """(settings, degrees): how far the average fit is from the truth or, for a table, from its noisy rows."""
        x, y = self.measured
        gaps = self.curves(x).mean(axis=2) - (y if self.samples.rows else wave(x))
        return np.asarray(np.sqrt(np.square(gaps).mean(axis=-1)))


def _kept_draws(samples: Samples, top: int) -> Integers:
    """Keep the first few samples as they were drawn, and add those whose error rises by about `CLEAR_RISE`."""

    def rise(draw: int) -> float:
        """The held-out error at the top degree, over the lowest at any."""
        (x, y), (new_x, new_y) = samples.training[draw], samples.held_out[draw]
        old, new = (np.vander((one - x.mean()) / (np.ptp(x) or 1), top + 1, increasing=True) for one in (x, new_x))
        errors = [np.std(new_y - new[:, :k] @ np.linalg.lstsq(old[:, :k], y)[0]) for k in range(1, top + 2)]
        return float(errors[-1] / (min(errors) or 1))

    others = range(DRAWS - TELLING_DRAWS, len(samples.training))
    telling = sorted(others, key=lambda draw: abs(rise(draw) - CLEAR_RISE))[:TELLING_DRAWS]
    return np.array([*range(others.start), *telling])


def _clearest(errors: Floats) -> int:
    """Find a draw that clearly overfits at the top degree, and in which cross-validation picks a good degree."""
    held_out, crossed = errors[:, :, 1], errors[:, :, 2]
    lowest = held_out.min(axis=0) + 1e-300
    rise, regret = held_out[-1] / lowest, held_out[crossed.argmin(axis=0), np.arange(DRAWS)] / lowest
    return int((np.minimum(rise, CLEAR_RISE) - 2 * regret + 0.2 * np.minimum(held_out[0] / lowest, 1.5)).argmax())


def _fits(x: Floats, y: Floats) -> list[Linear]:
    """The ridge fit and the absolute-loss fit. Together they have one output for each of the `SETTINGS`."""
    path = ridge_path(Factors.of(x, y[:, None], None), Specification(standardised=True))
    return [path.model(ALPHAS), fit_quantile(ArrayRows.of(x, y, None)).model]


def _predicted(models: Sequence[Linear], x: Floats) -> Floats:
    return np.hstack([model.predict(x) for model in models])


def _out_of_fold(x: Floats, y: Floats) -> Floats:
    """The out-of-fold residuals, (rows, settings). The two end rows always train, so that no fold extrapolates."""
    place = np.arange(len(y))
    folds = [(place % FOLDS == fold) & (place > 0) & (place < len(y) - 1) for fold in range(FOLDS)]
    return np.vstack([y[held, None] - _predicted(_fits(x[~held], y[~held]), x[held]) for held in folds if held.any()])

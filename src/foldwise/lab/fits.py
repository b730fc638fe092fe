"""The lab's fits: a polynomial in one column at every degree, penalty and loss, on several small samples.

The terms are powers of the column, which is scaled to run from -1 to 1. The penalty acts on the standardised terms,
so it damps the swings of a high degree before it flattens the trend. Absolute loss takes no penalty, as in `fit`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import Floats
from foldwise.linalg.moments import Factors
from foldwise.linalg.threads import one_blas_thread
from foldwise.search.options import Options
from foldwise.search.roles import Roles
from foldwise.solvers.linear import Linear
from foldwise.solvers.path import Specification, ridge_path
from foldwise.solvers.quantile.fit import fit_quantile
from foldwise.tables.blocks import ArrayRows
from foldwise.tables.dataset import Dataset
from foldwise.tables.table import Table
from foldwise.terms.survey import survey

DRAWS = 10
FOLDS = 5
MOST_DEGREE = 10
TRAINING_ROWS, HELD_OUT_ROWS, LEAST_ROWS = 30, 100, 12
GRID = 101
ALPHAS = np.array([0, 1e-4, 1e-3, 1e-2, 0.1, 1, 10, 100])
SETTINGS = [*(("squared", alpha) for alpha in ALPHAS.tolist()), ("absolute", 0.0)]


@dataclass(frozen=True)
class Lab:
    feature: str
    target: str
    rows: int | None  # how many rows the samples were drawn from; None for the built-in curve
    training: Floats  # (draws, 2, rows): x, then y
    held_out: Floats
    grid: Floats
    truth: Floats | None  # the true curve along the grid, or None if it is not known
    curves: Floats  # (settings, degrees, draws, grid)
    errors: Floats  # (settings, degrees, draws, 3): training, held-out, cross-validated; RMSE or mean absolute

    @property
    def average(self) -> Floats:
        """(settings, degrees, grid): the curve averaged over the draws."""
        return np.asarray(self.curves.mean(axis=2))

    @property
    def spread(self) -> Floats:
        """(settings, degrees): the square root of the variance between draws, which is first averaged over the grid."""
        return np.asarray(np.sqrt(self.curves.var(axis=2, ddof=1).mean(axis=-1)))

    @property
    def bias(self) -> Floats | None:
        """(settings, degrees): the root mean squared gap from the average curve to the truth."""
        return None if self.truth is None else np.sqrt(np.square(self.average - self.truth).mean(axis=-1))


def built_in(seed: int) -> Lab:
    """A sine wave, with noise whose tails are heavy enough for the two losses to differ."""
    random, shape = np.random.default_rng(seed), (DRAWS, TRAINING_ROWS + HELD_OUT_ROWS)
    x = random.uniform(size=shape)
    # Each equal interval of x gets one training row. Otherwise extrapolation into gaps would dominate the errors.
    x[:, :TRAINING_ROWS] = (x[:, :TRAINING_ROWS] + [random.permutation(TRAINING_ROWS) for _ in x]) / TRAINING_ROWS

    def wave(x: Floats) -> Floats:
        return np.asarray(np.sin(2 * np.pi * x))

    y = wave(x) + random.laplace(scale=0.25, size=shape)
    return _lab("x", "y", None, np.stack([x, y], axis=1), TRAINING_ROWS, wave)


def from_table(table: Table, options: Options) -> Lab:
    """The lab for one column of a table. Each draw takes a new random sample of training and held-out rows."""
    roles = Roles.of(table, options)
    (feature,), target = roles.features, roles.target
    if feature.kind != "number":
        raise FoldwiseError(
            f"The lab draws a curve, and {feature.name!r} is a {feature.kind}. Choose a column of numbers."
        )
    sample = survey(Dataset.of(table, target.name, None), roles.features, options.seed).sample
    pairs = np.stack([sample.frame[feature.name].to_numpy(), sample.y])
    pairs = pairs[:, ~np.isnan(pairs[0])]
    if (count := pairs.shape[1]) < LEAST_ROWS:
        raise FoldwiseError(
            f"The lab needs {LEAST_ROWS} rows with both {feature.name!r} and {target.name!r}, but there are {count}. "
            "Add rows, or leave out the table for the built-in curve."
        )
    random, training = np.random.default_rng(options.seed), min(TRAINING_ROWS, 2 * count // 3)
    draws = np.stack([pairs[:, random.permutation(count)[: training + HELD_OUT_ROWS]] for _ in range(DRAWS)])
    for column, values in zip((feature, target), draws.swapaxes(0, 1), strict=True):
        if not np.ptp(values):
            raise FoldwiseError(f"{column.name!r} is {values[0, 0]:g} in every row drawn. Choose a column that varies.")
    return _lab(feature.name, target.name, count, draws, training)


def _lab(
    feature: str,
    target: str,
    rows: int | None,
    draws: Floats,
    training: int,
    truth: Callable[[Floats], Floats] | None = None,
) -> Lab:
    x = draws[:, 0]
    grid, top = np.linspace(x.min(), x.max(), GRID), min(MOST_DEGREE, len(np.unique(x)) - 1)

    def powers(x: Floats, degree: int) -> Floats:
        return np.vander(np.interp(x, grid[[0, -1]], [-1, 1]), degree + 1, increasing=True)[:, 1:]

    curves = np.empty((len(SETTINGS), top + 1, DRAWS, GRID))
    errors = np.empty((*curves.shape[:3], 3))
    with one_blas_thread():
        for degree, draw in np.ndindex(top + 1, DRAWS):
            terms, y = powers(x[draw], degree), draws[draw, 1]
            models = _fits(terms[:training], y[:training])
            residuals = y[:, None] - _predicted(models, terms)
            parts = residuals[:training], residuals[training:], _out_of_fold(terms[:training], y[:training])
            errors[:, degree, draw] = np.column_stack([_error(part) for part in parts])
            curves[:, degree, draw] = _predicted(models, powers(grid, degree)).T
    known = truth(grid) if truth else None
    return Lab(feature, target, rows, draws[..., :training], draws[..., training:], grid, known, curves, errors)


def _fits(x: Floats, y: Floats) -> list[Linear]:
    """The ridge fit and the absolute-loss fit. Together they have one output for each of the `SETTINGS`."""
    path = ridge_path(Factors.of(x, y[:, None], None), Specification(standardised=True))
    return [path.model(ALPHAS), fit_quantile(ArrayRows.of(x, y, None)).model]


def _predicted(models: Sequence[Linear], x: Floats) -> Floats:
    return np.hstack([model.predict(x) for model in models])


def _out_of_fold(x: Floats, y: Floats) -> Floats:
    """The out-of-fold residuals, (rows, settings). The rows come in random order, so the folds need no shuffle."""
    folds = [np.arange(len(y)) % FOLDS == fold for fold in range(FOLDS)]
    return np.vstack([y[held, None] - _predicted(_fits(x[~held], y[~held]), x[held]) for held in folds])


def _error(residuals: Floats) -> Floats:
    return np.append(np.sqrt(np.square(residuals[:, :-1]).mean(axis=0)), np.abs(residuals[:, -1]).mean())

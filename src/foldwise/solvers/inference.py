"""Inference for least squares and ridge. Weights are precisions, and n counts the rows.

classical   Cov = s^2 (X'WX)^-1,  s^2 = SSE / (n - rank)
robust      Cov = (X'WX)^-1 M (X'WX)^-1, with M built from the scores g_i = w_i r_i x_i:
  hc3       sum of g g' / (1 - leverage)^2
  cluster   sum over groups of (sum g)(sum g)', times G / (G - 1) * (n - 1) / (n - rank). Clustered two ways, it is
            the sum of both, less that of their combinations, and G is the smaller count
  hac       Newey-West: products of each time's sum with its neighbours', under Bartlett weights
"""

import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np
from scipy import special

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import Floats, dense
from foldwise.solvers.absorption import Absorption
from foldwise.solvers.fixed_effects import codes_and_columns, within
from foldwise.solvers.linear import Linear
from foldwise.solvers.path import Path
from foldwise.solvers.uncertainty import Span, Uncertainty, coefficient_root
from foldwise.tables.blocks import Block, Rows
from foldwise.tables.keyed_sums import KeyedSums

StdErrors = Literal["classical", "hc3", "cluster", "hac"]


def classical(path: Path, squared_error: Floats, alpha: float = 0.0, absorbed: int = 0) -> Uncertainty:
    """The classical sampling covariance. With a penalty, it describes the weights' variance but not their bias.

    `absorbed` counts the fixed effects that were taken out of the rows.
    """
    kept = path.shrinkage(np.array([alpha]))[0]
    freedom = path.training.count - path.intercept - absorbed - (kept * (2 - kept)).sum()
    noise = squared_error / freedom if freedom > 1e-6 else np.full_like(squared_error, np.nan)
    centre, root = path.training.origin[: path.training.width], coefficient_root(path, kept)
    return Uncertainty(centre, root[None], np.sqrt(noise), noise, freedom, None if alpha else Span.of(path))


def statistics(path: Path, squared_error: Floats, log_weights: float, absorbed: int = 0) -> dict[str, Floats]:
    """Summary statistics for each target of a least squares fit. With no intercept, R2 is uncentred."""
    n, slopes = path.training.count, len(path.softness)
    terms, total = slopes + path.intercept + absorbed, path.training.target_spread()
    freedom = n - terms or np.nan
    with np.errstate(divide="ignore", invalid="ignore"):
        noise = squared_error / freedom
        log_likelihood = (log_weights - n * (np.log(2 * np.pi * squared_error / n) + 1)) / 2
        f = np.square(path.projection).sum(axis=0) / slopes / noise
        return {
            "r2": 1 - squared_error / total,
            "adjusted_r2": 1 - noise / (total / (n - path.intercept)),
            "squared_error": squared_error,
            "noise_variance": noise,
            "noise_variance_ml": squared_error / n,
            "residual_sd": np.sqrt(noise),
            "log_likelihood": log_likelihood,
            "aic": 2 * terms - 2 * log_likelihood,
            "bic": np.log(n) * terms - 2 * log_likelihood,
            "f": f,
            "f_p_value": special.fdtrc(slopes, freedom, f),
            "degrees_of_freedom": np.full_like(noise, terms),
        }


def influence(
    block: Block, path: Path, model: Linear, noise: Floats, alpha: float = 0.0, absorption: Absorption | None = None
) -> dict[str, Floats]:
    """Each row's residual, leverage and Cook's distance, and its residual when left out, each (rows, targets).

    The last two are NaN at leverage one.
    """
    along, residual = coordinates_and_residuals(block, path, model, absorption)
    leverage = _leverage(block, along, path, alpha, absorption)
    slack = np.where(leverage < 1, 1 - leverage, np.nan)
    left_out = residual / slack
    with np.errstate(divide="ignore", invalid="ignore"):
        distance = block.weights[:, None] * left_out**2 * leverage / noise
        distance /= path.degrees_of_freedom(np.array([alpha])) + (absorption.rank if absorption else 0)
    return {
        "residual": residual,
        "leverage": leverage + 0 * residual,
        "cooks_distance": distance,
        "loo_residual": left_out,
    }


def coordinates_and_residuals(
    block: Block, path: Path, model: Linear, absorption: Absorption | None = None
) -> tuple[Floats, Floats]:
    """Each row in coordinates where X'WX is the identity, (rows, rank + 1), and its residuals, (rows, targets).

    The last coordinate is the intercept's. Given an absorption, the path and the model are of the rows within labels.
    """
    block = within(absorption, block) if absorption else block
    along = np.empty((block.count, len(path.softness) + 1), order="F")
    along[:, -1] = path.intercept_leverage**0.5
    if absorption:  # these rows are centred already
        np.matmul(path.directions.T, block.x.T, out=along.T[:-1])
        return along, block.y - block.x @ model.weights
    along[:, :-1] = path.coordinates(block.x)
    return along, block.y - model.predict(dense(block.x))


def robust(
    rows: Rows,
    path: Path,
    model: Linear,
    usual: Uncertainty,
    kind: StdErrors,
    absorption: Absorption | None = None,
    nested: int = 0,
) -> Uncertainty:
    """Replace the usual covariance with a sandwich estimate. `Block.subfold` numbers the groups or the times.

    `nested` counts the absorbed effects that lie within clusters, and so cost those no degrees of freedom.
    """
    if kind == "classical" or np.isnan(usual.noise_variance).all():
        return usual

    def scores(block: Block) -> Floats:
        """Each row's score, (targets, rank + 1, rows)."""
        along, residual = coordinates_and_residuals(block, path, model, absorption)
        residual = residual if block.weight is None else residual * block.weight[:, None]
        if kind == "hc3":
            slack = 1 - _leverage(block, along, path, 0.0, absorption)
            # A row of leverage one always has a residual of zero, so it is given one of typical size instead.
            typical = np.sqrt(block.weights[:, None] * usual.noise_variance)
            residual = np.divide(residual, slack, out=typical, where=slack > 0)
        return np.asarray(residual.T[:, None] * along.T)

    freedom = usual.degrees_of_freedom
    if kind == "hc3":
        return sandwich(usual, rows.reduce(lambda block: (found := scores(block)) @ found.mT, operator.add), freedom)
    sums, *more = summed_scores(rows, scores, len(usual.scale))
    if (units := min(one.shape[2] for one in (sums, *more))) < 2:
        raise FoldwiseError(f"{kind!r} standard errors need at least two groups or times, but there is one.")
    meat = sums @ sums.mT + (more[0] @ more[0].mT - more[1] @ more[1].mT if more else 0)
    if kind == "cluster":
        return sandwich(usual, meat * units / (units - 1) * (rows.count - 1) / (freedom + nested), units - 1)
    lags = min(int(4 * (units / 100) ** (2 / 9)), units - 1)
    for lag in range(1, lags + 1):
        product = sums[:, :, lag:] @ sums[:, :, :-lag].mT
        meat += (1 - lag / (lags + 1)) * (product + product.mT)
    return sandwich(usual, meat, freedom)


def sandwich(usual: Uncertainty, meat: Floats, degrees_of_freedom: float) -> Uncertainty:
    """`meat` is the scores' covariance for each target. A negative variance, as two ways can give, counts as zero."""
    values, vectors = np.linalg.eigh(meat)
    values = np.where(values > 1e-15 * values[:, -1:], values, 0)
    root = usual.root @ (vectors * np.sqrt(values)[:, None])
    return replace(usual, root=root, scale=np.ones_like(usual.scale), degrees_of_freedom=degrees_of_freedom)


def summed_scores(rows: Rows, scores: Callable[[Block], Floats], targets: int) -> list[Floats]:
    """(targets, rank + 1, units) for each way to number the rows and then, if there are two, for both at once."""

    def on_block(block: Block) -> list[KeyedSums]:
        ways = [block.number] if block.subfold is None else list(block.subfold.T)
        # Scores take several steps, which are quicker on pieces that stay in cache.
        found = np.concatenate([scores(piece) for piece in block.cut(block.step)], axis=2).reshape(-1, block.count)
        return [KeyedSums.of(keys, found) for keys in (ways if len(ways) == 1 else [*ways, ways[0] * 2**32 + ways[1]])]

    totals = (one.total()[1] for one in rows.reduce(on_block, lambda a, b: list(map(operator.add, a, b, strict=True))))
    return [sums.reshape(targets, -1, sums.shape[1]) for sums in totals]


def _leverage(block: Block, along: Floats, path: Path, alpha: float, absorption: Absorption | None) -> Floats:
    """(rows, 1)."""
    leverage = path.leverage(along[:, :-1], block.weights, alpha)
    if absorption:
        leverage = leverage + block.weights * absorption.leverage(codes_and_columns(block, len(absorption.weights))[0])
    return np.where(leverage > 1 - 1e-10, 1, leverage)[:, None]

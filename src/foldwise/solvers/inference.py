"""Inference for least squares and ridge. Weights are precisions, and n counts the rows.

classical   Cov = s^2 (X'WX)^-1,  s^2 = SSE / (n - rank)
robust      Cov = (X'WX)^-1 M (X'WX)^-1, with M built from the scores g_i = w_i r_i x_i:
  hc3       sum of g g' / (1 - leverage)^2
  cluster   sum over groups of (sum g)(sum g)', times G / (G - 1) * (n - 1) / (n - rank)
  hac       Newey-West: products of each time's sum with its neighbours', under Bartlett weights
"""

import operator
from dataclasses import replace
from typing import Literal

import numpy as np
from scipy import special

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import Floats, Integers, dense
from foldwise.solvers.linear import Linear
from foldwise.solvers.path import Path
from foldwise.solvers.uncertainty import Span, Uncertainty, coefficient_root
from foldwise.tables.blocks import Block, Rows

StdErrors = Literal["classical", "hc3", "cluster", "hac"]


def classical(path: Path, squared_error: Floats, alpha: float = 0.0) -> Uncertainty:
    """The classical sampling covariance. With a penalty, it describes the weights' variance but not their bias."""
    kept = path.shrinkage(np.array([alpha]))[0]
    freedom = path.training.count - path.intercept - (kept * (2 - kept)).sum()
    noise = squared_error / freedom if freedom > 1e-6 else np.full_like(squared_error, np.nan)
    centre, root = path.training.origin[: path.training.width], coefficient_root(path, kept)
    return Uncertainty(centre, root[None], np.sqrt(noise), noise, freedom, None if alpha else Span.of(path))


def statistics(path: Path, squared_error: Floats, log_weights: float) -> dict[str, Floats]:
    """Summary statistics for each target of a least squares fit. With no intercept, R2 is uncentred."""
    n, slopes = path.training.count, len(path.softness)
    terms, total = slopes + path.intercept, path.training.target_spread()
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


def influence(block: Block, path: Path, model: Linear, noise: Floats, alpha: float = 0.0) -> dict[str, Floats]:
    """Each row's residual, leverage and Cook's distance, and its residual when left out, each (rows, targets).

    The last two are NaN at leverage one.
    """
    residual = block.y - model.predict(dense(block.x))
    leverage = path.leverage(path.coordinates(block.x), block.weights, alpha)[:, None]
    slack = np.where(leverage < 1, 1 - leverage, np.nan)
    left_out = residual / slack
    with np.errstate(divide="ignore", invalid="ignore"):
        distance = block.weights[:, None] * left_out**2 * leverage / noise
        distance /= path.degrees_of_freedom(np.array([alpha]))
    return {
        "residual": residual,
        "leverage": leverage + 0 * residual,
        "cooks_distance": distance,
        "loo_residual": left_out,
    }


def robust(rows: Rows, path: Path, model: Linear, usual: Uncertainty, kind: StdErrors) -> Uncertainty:
    """Replace the usual covariance with a sandwich estimate. `Block.subfold` numbers the groups or the times."""
    if kind == "classical" or np.isnan(usual.noise_variance).all():
        return usual

    def scores(block: Block) -> Floats:
        """Each row's score, (targets, rows, rank + 1), in coordinates where X'WX is the identity."""
        along = path.coordinates(block.x)
        residual = (block.y - model.predict(dense(block.x))) * block.weights[:, None]
        if kind == "hc3":
            slack = 1 - path.leverage(along, block.weights)[:, None]
            # A row of leverage one always has a residual of zero, so it is given one of typical size instead.
            typical = np.sqrt(block.weights[:, None] * usual.noise_variance)
            residual = np.divide(residual, slack, out=typical, where=slack > 0)
        constant = np.full(len(along), path.intercept_leverage**0.5)
        return np.asarray(residual.T[:, :, None] * np.column_stack([along, constant]))

    freedom = usual.degrees_of_freedom
    if kind == "hc3":
        meat = rows.reduce(lambda block: (found := scores(block)).mT @ found, operator.add)
    else:
        _, sums = _by_unit(*rows.reduce(lambda block: _unit_sums(block, scores(block)), _joined))
        units = sums.shape[1]
        if units < 2:
            raise FoldwiseError(f"{kind!r} standard errors need at least two groups or times, but there is one.")
        meat = sums.mT @ sums
        if kind == "cluster":
            meat *= units / (units - 1) * (rows.count - 1) / freedom
            freedom = units - 1
        else:
            lags = min(int(4 * (units / 100) ** (2 / 9)), units - 1)
            for lag in range(1, lags + 1):
                product = sums[:, lag:].mT @ sums[:, :-lag]
                meat += (1 - lag / (lags + 1)) * (product + product.mT)
    values, vectors = np.linalg.eigh(meat)
    root = usual.root @ (vectors * np.sqrt(np.maximum(values, 0))[:, None])
    return replace(usual, root=root, scale=np.ones_like(usual.scale), degrees_of_freedom=freedom)


def _unit_sums(block: Block, scores: Floats) -> tuple[list[Integers], list[Floats]]:
    units, sums = _by_unit([block.number if block.subfold is None else block.subfold[:, 0]], [scores])
    return [units], [sums]


def _joined(
    a: tuple[list[Integers], list[Floats]], b: tuple[list[Integers], list[Floats]]
) -> tuple[list[Integers], list[Floats]]:
    """Join two lists of sums by group or time.

    They are added up only once the later entries are as many as those of the first, which bounds time and memory.
    """
    units, sums = a[0] + b[0], a[1] + b[1]
    if sum(map(len, units[1:])) < len(units[0]):
        return units, sums
    folded = _by_unit(units, sums)
    return [folded[0]], [folded[1]]


def _by_unit(units: list[Integers], scores: list[Floats]) -> tuple[Integers, Floats]:
    labels = np.concatenate(units)
    order = np.argsort(labels, kind="stable")
    labels, ordered = labels[order], np.concatenate(scores, axis=1).take(order, axis=1)
    starts = np.flatnonzero(np.append(True, labels[1:] != labels[:-1]))
    return labels[starts], ordered if len(starts) == len(labels) else np.add.reduceat(ordered, starts, axis=1)

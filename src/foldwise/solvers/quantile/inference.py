"""The Laplace likelihood of a quantile fit, and a covariance that allows for uneven noise."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from foldwise.linalg.arrays import EPSILON, Floats
from foldwise.linalg.moments import with_enough_digits
from foldwise.solvers.path import Specification, ridge_path
from foldwise.solvers.quantile.coordinates import Coordinates, find_coordinates
from foldwise.solvers.quantile.fit import QuantileFit
from foldwise.solvers.quantile.passes import total, uniform
from foldwise.solvers.uncertainty import Span, Uncertainty
from foldwise.tables.blocks import Block, Rows
from foldwise.tables.summaries import summarise

# The window of the density estimate is placed from about this many residuals at most.
WINDOW_SAMPLE = 100_000


@dataclass(frozen=True)
class QuantileInference:
    scale: float  # twice the mean pinball loss: at the median, the weighted mean absolute residual
    log_likelihood: float
    covariance: Floats  # (d + 1, d + 1) of the level, then the weights


def quantile_inference(rows: Rows, fit: QuantileFit, quantile: float, *, intercept: bool = True) -> QuantileInference:
    """Inference for a fit to these rows, in four or five passes of at most O(n d^2).

    Weights are precisions. Row i has the density tau (1 - tau) / s_i exp(-rho(r) / s_i), where s_i is
    scale / 2 over the row's weight relative to the mean weight.

    The covariance does not assume that density. It is Powell's sandwich tau (1 - tau) H^-1 J H^-1, where
    J = sum w^2 z z', H = sum w f z z', and f is a row's density at the plane. With dependent columns it holds
    for estimable contrasts. It is NaN unless the rows outnumber the rank by at least two.
    """
    coordinates = find_coordinates(rows, intercept)
    # Row 0 gives the level at the fit's centre and the others the weights, from whitened coefficients.
    to_terms = np.zeros((rows.width + 1, coordinates.rank))
    to_terms[0], to_terms[1:, int(intercept) :] = coordinates.whiten(fit.centre[None])[0], coordinates.axes
    if rows.count < coordinates.rank + 2:
        covariance = np.full((rows.width + 1, rows.width + 1), np.nan)
        covariance[0] = covariance[:, 0] = np.nan if intercept else 0
    else:
        covariance = to_terms @ _sandwich(rows, fit, quantile, coordinates) @ to_terms.T
    return QuantileInference(*laplace_likelihood(rows, fit, quantile), covariance)


def laplace_likelihood(rows: Rows, fit: QuantileFit, quantile: float) -> tuple[float, float]:
    """The scale and the log-likelihood."""

    def sums(block: Block) -> Floats:
        return np.array([len(block.y), 0] if block.weight is None else [block.weight.sum(), np.log(block.weight).sum()])

    weight, logs = total(rows, sums)
    mean_loss, unevenness = fit.loss / weight, logs - rows.count * np.log(weight / rows.count)
    per_row = np.log(quantile * (1 - quantile) / mean_loss) - 1 if mean_loss else np.inf
    return float(2 * mean_loss), float(rows.count * per_row + unevenness)


def quantile_uncertainty(rows: Rows, fit: QuantileFit, inference: QuantileInference, intercept: bool) -> Uncertainty:
    """The covariance as an `Uncertainty`, which also records what dependent columns leave undetermined."""
    covariance = np.roll(inference.covariance, -1, axis=(0, 1))
    known = np.isfinite(covariance).all()
    size = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1))
    values, vectors = np.linalg.eigh(np.nan_to_num(covariance) / size / size[:, None])
    root = size[:, None] * vectors * np.sqrt(np.maximum(values, 0))
    span = None
    if fit.rank < rows.width + intercept:
        specification = Specification(intercept).unpenalised()
        path = with_enough_digits(lambda kind: ridge_path(summarise(rows, kind), specification), rows.count, rows.width)
        offset = (path.training.origin[:-1] - fit.centre) + path.training.offset[:-1]
        span = replace(Span.of(path), offset=offset)
    scale, noise = np.array([1.0 if known else np.nan]), np.array([2 * inference.scale**2])
    return Uncertainty(fit.centre, root[None], scale, noise, rows.count - fit.rank, span)


def _sandwich(rows: Rows, fit: QuantileFit, quantile: float, coordinates: Coordinates) -> Floats:
    """Powell's sandwich. The density f is estimated as [low <= r <= high] / (high - low), in a window about zero."""
    rounding = 1e3 * EPSILON * np.linalg.norm(fit.weights * coordinates.spread) + 4 * EPSILON * abs(fit.level)

    def residual_of(block: Block) -> Floats:
        residual = block.y[:, 0] - fit.predict(block.x)
        return np.where(np.abs(residual) > rounding, residual, 0.0)

    sample = rows.reduce(
        lambda block: residual_of(block)[uniform(block.number, stream=5) * rows.count < WINDOW_SAMPLE],
        np.append,
    )
    # The fit passes through some rows whatever the density is, so only the other rows are used to estimate it.
    free = np.sort(sample[sample != 0])
    if len(free) == 0:
        return np.zeros((coordinates.rank, coordinates.rank))
    middle = int(np.searchsorted(free, 0))
    # The full bandwidth reaches into the tails of a small sample, where it gave 95% intervals 99% coverage.
    half_width = 0.6 * min(_hall_sheather(rows.count, quantile), quantile, 1 - quantile)
    reach = max(round(half_width * len(free)), 2)
    window = free[max(middle - reach, 0) : middle + reach]
    low, high = min(float(window[0]), 0.0), max(float(window[-1]), 0.0)
    inside = int(np.count_nonzero((free >= low) & (free <= high)))
    mean_share = max(inside - 1, 1) / (len(free) + 1)
    # If the window has few rows for each coefficient, H is noisy, so it is shrunk towards its value for even noise.
    trust = 1 / (1 + 2 * coordinates.rank / (mean_share * rows.count))

    def products(block: Block) -> Floats:
        z, weight, residual = coordinates.whiten(block.x), block.weights, residual_of(block)
        share = np.where((residual >= low) & (residual <= high), mean_share * len(free) / inside, 0)
        share = np.where(residual == 0, mean_share, trust * share + (1 - trust) * mean_share)
        bread, meat = z * np.sqrt(weight * share / (high - low))[:, None], z * weight[:, None]
        return np.array([bread.T @ bread, meat.T @ meat])

    bread, meat = total(rows, products)
    inverse = np.linalg.inv(bread)
    return np.asarray(quantile * (1 - quantile) * inverse @ meat @ inverse)


def _hall_sheather(count: int, quantile: float) -> float:
    """Hall and Sheather's bandwidth for 95% intervals, as a share of the rows on each side of the plane."""
    point = ndtri(quantile)
    squared_density = np.exp(-(point**2)) / (2 * np.pi)
    return float((1.5 * ndtri(0.975) ** 2 * squared_density / (2 * point**2 + 1) / count) ** (1 / 3))

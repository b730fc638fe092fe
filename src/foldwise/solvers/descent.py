"""Gradient descent on the sum of squared errors: w <- w + 2 step X'(y - Xw).

It converges if and only if step < 1 / (largest eigenvalue of X'X). A step on all the rows needs only X'X and X'y.
Once one pass has computed those, each step costs columns^2, however many rows there are.
"""

from dataclasses import dataclass

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import Floats
from foldwise.linalg.moments import Products
from foldwise.solvers.linear import Linear
from foldwise.tables.blocks import ArrayRows
from foldwise.tables.summaries import summarise


@dataclass(frozen=True)
class Schedule:
    step: float | None  # None chooses a safe one
    scale: bool  # descend in standardised columns
    intercept: bool
    batch_size: int | None
    most_passes: int
    tolerance: float


@dataclass(frozen=True)
class Descent:
    model: Linear
    losses: Floats  # the mean squared error at the start and after each pass
    step: float
    converged: bool


def descend(rows: ArrayRows, schedule: Schedule, random: np.random.RandomState) -> Descent:
    """Start from zero weights. The intercept is the weight of a column of ones."""
    moments, width, block = summarise(rows, Products), rows.width, rows.block
    centred = schedule.scale and schedule.intercept
    about = moments if centred else moments.about_zero()
    centre, base = about.mean[:width], about.mean[width:]
    spread = about.spread() / moments.weight
    unit = np.where(spread > 0, spread, np.inf) ** -0.5 if schedule.scale else np.ones(width)
    sums = moments.weight * moments.mean_from(about) * schedule.intercept
    edge = sums[:width] * unit
    gram = np.block([[about.x * unit * unit[:, None], edge[:, None]], [edge, moments.weight * schedule.intercept]])
    moment = np.append(about.y[:, 0] * unit, sums[width])
    eigenvalues = np.maximum(np.linalg.eigvalsh(gram), 1e-300)
    safe = 1 / eigenvalues[-1]

    size = min(schedule.batch_size or rows.count, rows.count)
    if size < rows.count:
        # A mini-batch's loss can curve more sharply than that of all the rows. The longest row bounds the excess.
        longest = np.max((np.square(block.x - centre) @ unit**2 + schedule.intercept) * block.weights)
        automatic = 0.5 / (eigenvalues[-1] + longest * rows.count / size)
    else:
        automatic = 1 / (eigenvalues[-1] + max(eigenvalues[0], eigenvalues[-1] / 20))
    step = schedule.step or automatic
    if step * eigenvalues[-1] >= 1:
        raise _diverges(step, f"The largest safe step is just under {safe:.6g}")

    w = np.zeros(width + 1)
    gradient, losses, converged = moment, [about.rest[0]], False
    while len(losses) <= schedule.most_passes and not converged:
        if size == rows.count:
            w += 2 * step * gradient
        else:
            for batch in np.array_split(random.permutation(rows.count), -(-rows.count // size)):
                part = block.take(batch)
                x = (part.x - centre) * unit
                with np.errstate(over="ignore", invalid="ignore"):
                    residual = (part.y[:, 0] - base - x @ w[:-1] - w[-1]) * part.weights
                    estimate = np.append(residual @ x, residual.sum() * schedule.intercept)
                    w += 2 * step * rows.count / len(batch) * estimate
            if not np.abs(w).max() < 1e100 or w @ gram @ w > 1e4 * losses[0]:
                raise _diverges(step, f"The largest step that is safe for any such batch is {2 * automatic:.6g}")
        gradient = moment - gram @ w
        losses.append(max(about.rest[0] - w @ (moment + gradient), 0))
        converged = gradient @ gradient <= schedule.tolerance**2 * (moment @ moment)
        if size < rows.count and schedule.step is None and losses[-1] >= losses[-2]:
            # The noise of the batches now hides the slope, and only a shorter step gets closer.
            step *= 0.7
            converged = converged or step < automatic * 1e-4
    model = Linear(centre, (w[:-1] * unit)[:, None], base + w[-1])
    return Descent(model, np.array(losses) / moments.weight, schedule.step or automatic, bool(converged))


def _diverges(step: float, limit: str) -> FoldwiseError:
    return FoldwiseError(f"Gradient descent diverges with step={step:g}. {limit}; step=None chooses one.")

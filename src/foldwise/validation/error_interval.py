"""An interval for the error that the fitted model will have on new rows.

It starts from the usual t interval for the log of the pooled squared error, and mends three faults. The forms
below come from least squares. Their constants were set on simulations and on samples of real tables, and
benchmarks/coverage.py and benchmarks/claims.py check them on fresh ones.

Held-out errors share their training rows, and the fitted model's own error varies too. Both grow with g, the
ratio of columns to rows, and the ratio of held-out to training error is 1 / (1 - g)^2 for any model's
effective g. So the variance is multiplied by 1 + 2 g / (1 - g). A penalty steadies the fit, and halves that 2.

A fold trains on a share of the rows, so the final model is better, by up to (1 - g) / (1 - g * share). For a kernel,
nesting measures that gain, as the change in the winner's score, and the low end allows for the larger of the two.

Squared errors are skewed, and a sample more often lacks a large one than has too many. The interval reaches
further up, the more so where the skew exceeds that of Gaussian errors. For the same reason their variance is
poorly known, which costs a few degrees of freedom. Where a few errors rule the sum, no interval is reliable, and the
estimate is marked as heavy-tailed.

Where a few rows or groups hold much of the weight, they count for fewer: see `standard_error`.

Forward in time, early folds train on so little that their errors overstate the final model's. So the interval
comes from the later held-out rows.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from foldwise.linalg.arrays import Floats

LEVEL = 0.9
HEAVY = 0.15  # of the relative standard error times the excess skew; one row with half of the squared error gives 0.4
MOST_SHARE = 0.9  # of the weight that one cluster is taken to hold, which keeps an interval finite
EARLY = 0.3  # the share of forward folds that the interval leaves out


@dataclass(frozen=True)
class Refitting:
    """How the scored models relate to the final one. By default they are the final one."""

    optimism: float = 1.0  # held-out over training error
    share: float = 1.0  # of the rows, that a fold trains on
    penalised: bool = False  # then a small training error says much less about instability
    gain: float = 1.0  # the winner's score on all the rows, over the winners' scores within the outer folds


def forward_interval(clusters: Floats, refitting: Refitting) -> tuple[float, float]:
    """The clusters are in time order, and `refitting.share` is that of the later folds."""
    clusters = clusters[:, clusters[0] > 0]
    late = clusters[:, int(clusters.shape[1] * EARLY) :]
    if late.shape[1] < 3 or not late[1].any():
        return rmse_interval(clusters, refitting)
    fall = late[1].sum() / late[0].sum() / (clusters[1].sum() / clusters[0].sum())
    return rmse_interval(late, replace(refitting, optimism=refitting.optimism * fall))


def rmse_interval(clusters: Floats, refitting: Refitting) -> tuple[float, float]:
    """From the weight and squared error of independent rows or groups, (2, clusters)."""
    weight, squared = clusters[:, clusters[0] > 0]
    count, total = len(weight), squared.sum()
    if not total > 0:
        return 0.0, 0.0
    if count < 3:
        return 0.0, np.inf
    _, skew, excess = _moments(weight, squared)
    size, worth = standard_error(squared / total - weight / weight.sum(), weight)
    g = 1 - np.clip(refitting.optimism, 1, 2 if refitting.penalised else 9) ** -0.5
    inflation = 1 + (1 if refitting.penalised else 2) * g / (1 - g)
    reach = special.stdtrit(max(worth - 5, 2), (1 + LEVEL) / 2) * size * np.sqrt(inflation)
    centre = 0.7 * np.log((1 - g) / (1 - g * refitting.share))
    further = min(reach * (1.5 * skew + 2 * excess), 2)
    lowest = min(centre, np.log(np.clip(refitting.gain, 0.3, 1))) - reach
    ends = total / weight.sum() * np.exp([lowest, max(centre + reach + further, 0)])
    return float(np.sqrt(ends[0])), float(np.sqrt(ends[1]))


def standard_error(influence: Floats, weight: Floats) -> tuple[float, float]:
    """The standard error of a weighted mean, and the number of equal clusters that would make it as well known.

    `influence` is each cluster's weighted deviation from the mean, over the total weight. A heavy cluster draws the
    mean towards itself, so its deviation is enlarged to match (CR2). The number is Satterthwaite's.
    """
    share = weight / weight.sum()
    size = np.sqrt(np.square(influence) @ (1 / (1 - np.minimum(share, MOST_SHARE))))
    return float(size), float((share @ share) ** 2 / np.sum(share**4))


def is_heavy_tailed(clusters: Floats) -> bool:
    """Whether a few huge errors rule the sum of squares, so that other rows could give quite another RMSE."""
    weight, squared = clusters[:, clusters[0] > 0]
    if not squared.sum() > 0:
        return False
    size, _, excess = _moments(weight, squared)
    return size * excess > HEAVY


def _moments(weight: Floats, squared: Floats) -> tuple[float, float, float]:
    """The mean squared error's relative standard error, its skew, and the part of that beyond Gaussian errors'."""
    influence = squared / squared.sum() - weight / weight.sum()
    size = float(np.linalg.norm(influence))
    skew = max(float(((influence / (size or 1)) ** 3).sum()), 0.0)
    return size, skew, max(skew - 2 / len(weight) ** 0.5, 0.0)

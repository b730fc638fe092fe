"""An interval for the error that the fitted model will have on new rows."""

import numpy as np
from scipy import special

from foldwise.linalg.arrays import Floats

LEVEL = 0.9


def rmse_interval(clusters: Floats, optimism: float = 1.0) -> tuple[float, float]:
    """From the weight and squared error of independent rows or groups, (2, clusters).

    The interval is on the log scale, about the pooled error. Two things are added to the usual one.
    Held-out errors share their training rows, and the fitted model's own error varies too. For least squares
    with a share g of columns to rows, that multiplies the variance by (1 + g) / (1 - g), and the ratio of
    held-out to training error, `optimism`, is 1 / (1 - g)^2. And squared errors are skewed, so a sample
    more often lacks a large one than has too many: the interval reaches further up than down.
    """
    weight, squared = clusters[:, clusters[0] > 0]
    count, total = len(weight), squared.sum()
    if not total > 0:
        return 0.0, 0.0
    if count < 2:
        return 0.0, np.inf
    influence = squared / total - weight / weight.sum()
    size = np.linalg.norm(influence) or 1.0
    skew, peak = ((influence / size) ** 3).sum(), ((influence / size) ** 4).sum()
    inflation = 2 * np.sqrt(np.clip(optimism, 1, 6)) - 1
    std_error = np.linalg.norm(influence) * np.sqrt(count / (count - 1) * inflation)
    reach = special.stdtrit(count - 1, (1 + LEVEL) / 2) * std_error
    ends = total / weight.sum() * np.exp([-reach, reach * (1 + max(skew, 0) + 0 * peak)])
    return float(np.sqrt(ends[0])), float(np.sqrt(ends[1]))

"""Intervals for a mean, and for the difference between two models' errors on the same rows."""

import numpy as np
from scipy import special

from foldwise.linalg.arrays import Floats
from foldwise.validation.error_interval import LEVEL, standard_error


def mean_interval(weight: Floats, sums: Floats) -> tuple[float, float, float]:
    """The mean and its interval, from the weight and the weighted sum of each independent row or group."""
    sums, weight = sums[weight > 0], weight[weight > 0]
    mean, count = float(sums.sum() / weight.sum()), len(weight)
    if count < 2:
        return mean, -np.inf, np.inf
    error, worth = standard_error((sums - mean * weight) / weight.sum(), weight)
    reach = float(special.stdtrit(max(worth - 1, min(count - 1, 2)), (1 + LEVEL) / 2) * error)
    return mean, mean - reach, mean + reach


def rmse_difference(weight: Floats, squared: Floats, first: Floats) -> tuple[float, float, float]:
    """How far one RMSE is above the first, and the interval of that, from sums of squared errors.

    Both models miss on the same hard rows, so this is far surer than their separate intervals would suggest.
    """
    own, other = (np.sqrt(one.sum() / weight.sum()) for one in (squared, first))
    # To first order, a row's share of an RMSE is half of (its squared error / the RMSE + the RMSE).
    shares = [(one / (rmse or 1) + weight * rmse) / 2 for one, rmse in ((squared, own), (first, other))]
    return mean_interval(weight, shares[0] - shares[1])

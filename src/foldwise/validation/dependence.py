"""How alike the rows of a cluster are, and so how many independent rows they are worth."""

import numpy as np
import scipy

from foldwise.linalg.arrays import Floats, Integers


def intraclass_correlation(values: Floats, cluster: Integers, chance: float = 1.0) -> float:
    """The share of the variance that lies between clusters, by one-way analysis of variance.

    It is zero unless the F test's p-value is under `chance`.
    """
    sizes, values = np.bincount(cluster), values - values.mean()
    sums, sizes = np.bincount(cluster, values)[sizes > 0], sizes[sizes > 0]
    rows, count, between = len(values), len(sizes), (sums**2 / sizes).sum()
    if not 1 < count < rows or not between:
        return 0.0
    ratio = between / (count - 1) / max((values @ values - between) / (rows - count), 1e-12 * between)
    if ratio <= 1 or scipy.special.fdtrc(count - 1, rows - count, ratio) >= chance:
        return 0.0
    typical = (rows - sizes @ sizes / rows) / (count - 1)
    return float((ratio - 1) / (ratio - 1 + typical))


def effective_rows(values: Floats, cluster: Integers) -> float:
    """The number of independent rows whose mean would be as well known (Kish's design effect)."""
    sizes = np.bincount(cluster)
    return float(len(values) / (1 + (sizes @ sizes / len(values) - 1) * intraclass_correlation(values, cluster)))

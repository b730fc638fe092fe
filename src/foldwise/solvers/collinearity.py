"""Collinearity among standardised columns: the spectrum, variance inflation, and the groups behind them."""

from dataclasses import dataclass

import numpy as np

from foldwise.linalg.arrays import Floats, Integers
from foldwise.linalg.moments import Moments

INFLATED = 30.0  # the other columns explain 97% of this one


@dataclass(frozen=True)
class Collinearity:
    eigenvalues: Floats  # of the correlation matrix, falling; zero where columns are exactly dependent
    inflation: Floats  # for each column: 1 / (1 - R2 on the others), or infinity
    groups: list[Integers]  # columns that carry the same information

    @property
    def condition_number(self) -> float:
        """Of the standardised design: the square root of the ratio of its extreme eigenvalues."""
        return float(np.sqrt(self.eigenvalues[0] / self.eigenvalues[-1])) if self.eigenvalues[-1] else np.inf


def collinearity(moments: Moments) -> Collinearity:
    """Measure the collinearity of the columns, none of which may be constant. Costs columns^3."""
    unit = moments.spread() ** -0.5
    correlation = moments.cross(np.arange(len(unit))) * unit * unit[:, None]
    values, vectors = np.linalg.eigh(correlation)
    floor = 1e-13 * values[-1]
    empty = values < floor
    precision = (vectors / np.maximum(values, floor)) @ vectors.T
    dependent = np.square(vectors[:, empty]).sum(axis=1) > 1e-10
    inflation = np.where(dependent, np.inf, np.square(vectors[:, ~empty]) @ (1 / values[~empty]))

    # Two columns are linked if they are strongly correlated once all the others are held fixed.
    size = np.sqrt(precision.diagonal())
    inflated = inflation >= INFLATED
    linked = (np.abs(precision) > 0.5 * size * size[:, None]) & (inflated | inflated[:, None])
    label = np.arange(len(unit))
    while ((lowest := np.where(linked, label, label[:, None]).min(axis=1)) < label).any():
        label = lowest[lowest]
    # A group's exact dependence may involve columns outside it, as in spectroscopy data. If so, all the groups
    # with dependent columns are merged into one.
    firsts = np.unique(label[dependent])
    if any(np.linalg.eigvalsh(correlation[np.ix_(label == first, label == first)])[0] > floor for first in firsts):
        label[np.isin(label, firsts)] = firsts[0]
    groups = [np.flatnonzero(label == first) for first in np.unique(label[inflated])]
    return Collinearity(np.where(empty, 0, values)[::-1], inflation, [group for group in groups if len(group) > 1])

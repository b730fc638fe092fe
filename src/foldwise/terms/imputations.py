"""Values that a missing number might have had.

A curved model's prediction at the likeliest value can be far from its mean prediction: the middle of a U is its lowest
point. So such a model predicts the row with each of some imputed values, and averages. For any model, the spread of
those predictions widens the row's interval.
"""

from dataclasses import dataclass

import numpy as np

from foldwise.linalg.arrays import Floats, Integers

DRAWS = 32
MOST_STRAIGHT_COLUMNS = 300  # past which a straight model keeps no draws, since they would outweigh it


@dataclass(frozen=True)
class Imputations:
    columns: Integers  # their places in the design
    draws: Floats  # (DRAWS, columns)
    averaged: bool  # false for a straight model, whose mean prediction is that at the likeliest values

    @classmethod
    def fit(cls, columns: Integers, x: Floats, averaged: bool) -> Imputations:
        """`x` holds these columns of the training rows.

        Each column's draws are evenly spaced quantiles. They are ordered as random mixtures of all the rows are, so
        that they vary together as the columns do, and yet say nothing of any one row.
        """
        levels = np.quantile(x, (np.arange(DRAWS) + 0.5) / DRAWS, axis=0, method="inverted_cdf")
        x = np.clip(x, levels[0], levels[-1])
        mixtures = np.random.default_rng(0).normal(size=(DRAWS, len(x))) @ (x - x.mean(axis=0))
        ranks = mixtures.argsort(axis=0).argsort(axis=0)
        return cls(columns, np.take_along_axis(levels, ranks, axis=0), averaged)

    def around(self, column: int, likeliest: Floats, unknown: Floats) -> Floats:
        """(rows, DRAWS), where the other columns leave the share `unknown` of this one's variance.

        No value is further out than both the draws and the likeliest one. If the draws repeat, as codes do, then a
        value among them moves to the nearest.
        """
        draws, middle = self.draws[:, self.columns.tolist().index(column)], likeliest[:, None]
        values = middle + np.sqrt(np.clip(unknown, 0, 1))[:, None] * (draws - draws.mean())
        if len(levels := np.unique(draws)) < DRAWS:
            nearest = levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, values)]
            values = np.where((levels[0] < values) & (values < levels[-1]), nearest, values)
        return np.asarray(np.clip(values, np.minimum(levels[0], middle), np.maximum(levels[-1], middle)))

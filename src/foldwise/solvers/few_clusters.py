"""Clustered errors that hold with few or uneven clusters: CR2, with degrees of freedom that follow each hypothesis.

Work is in coordinates where X'WX is the identity. Cluster g has the share M_g of that, and the summed score s_g.
Bell and McCaffrey's CR2 is the sum of (A_g s_g)(A_g s_g)', with A_g = (I - M_g)^(-1/2). It is unbiased if the noise is
in fact independent. Its own variance in that case gives the degrees of freedom: Satterthwaite's for one hypothesis, and
Pustejovsky and Tipton's approximate Hotelling test for several.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foldwise.linalg.arrays import Floats
from foldwise.tables.blocks import Block, Rows

MOST_CLUSTERS = 2000
MOST_ENTRIES = 4_000_000  # in all the M_g, which a saved model holds
LEAST_SEEN = 0.75  # of a variance. With that share, a 95% interval still covers 91%
MOST_WORK = 3e9  # in clusters * columns^3, which is the cost of their decompositions


def is_affordable(clusters: int, columns: int) -> bool:
    return clusters <= MOST_CLUSTERS and clusters * columns**2 <= MOST_ENTRIES and clusters * columns**3 <= MOST_WORK


@dataclass(frozen=True)
class Clusters:
    shares: Floats  # (clusters, rank, rank): the M_g

    @cached_property
    def adjustment(self) -> Floats:
        """The A_g. A direction that one cluster alone determines has no residual, and is left out."""
        values, vectors = np.linalg.eigh(self.shares)
        root = np.where(values < 1 - 1e-9, np.maximum(1 - values, 1e-9) ** -0.5, 0)
        return np.asarray((vectors * root[:, None]) @ vectors.mT)

    def degrees_of_freedom(self, combinations: Floats) -> Floats:
        """Satterthwaite's, for each row of coordinates. Any columns that those lack count as zero.

        It is NaN for a combination that rests largely on single clusters, whose variance no residual can show.
        """
        adjusted, moved = self._adjusted(combinations)
        own = np.einsum("cgk,cgk->cg", adjusted, moved) - np.einsum("cgk,cgk->cg", moved, moved)
        shared = moved @ moved.mT if moved.shape[1] < moved.shape[2] else moved.mT @ moved
        across = np.square(shared).sum(axis=(1, 2)) - np.square(np.square(moved).sum(axis=2)).sum(axis=1)
        seen = own.sum(axis=1) > LEAST_SEEN * np.square(combinations).sum(axis=1)
        variance = np.square(own).sum(axis=1) + across
        return np.asarray(own.sum(axis=1) ** 2 / np.where(seen & (variance > 0), variance, np.nan))

    def joint_degrees_of_freedom(self, combinations: Floats) -> float:
        """Those of the Wishart matrix that matches the covariance of these orthonormal combinations."""
        adjusted, moved = self._adjusted(combinations)
        own = np.einsum("sgk,tgk->gst", adjusted, moved)
        values, vectors = np.linalg.eigh(own.sum(axis=0) - np.einsum("sgk,tgk->st", moved, moved))
        if not values[0] > LEAST_SEEN:
            return np.nan
        turn = vectors / np.sqrt(values)
        moved, own, count = np.einsum("st,sgk->gtk", turn, moved), turn.T @ own @ turn, len(combinations)
        variance, flat = 0.0, moved.reshape(-1, moved.shape[2])
        for cluster, mine in enumerate(moved):
            shared = -(flat @ mine.T).reshape(-1, count, count)
            shared[cluster] += own[cluster]
            variance += np.einsum("hst,hts->", shared, shared) + np.square(np.trace(shared, axis1=1, axis2=2)).sum()
        return float(count * (count + 1) / variance)

    def _adjusted(self, combinations: Floats) -> tuple[Floats, Floats]:
        """A_g c and M_g A_g c, each (combinations, clusters, rank)."""
        adjusted = self.adjustment[:, :, : combinations.shape[1]] @ combinations.T
        return adjusted.transpose(2, 0, 1), (self.shares @ adjusted).transpose(2, 0, 1)


def adjusted_scores(
    rows: Rows, columns: Callable[[Block], Floats], rank: int, way: int, count: int
) -> tuple[Clusters, Floats]:
    """The clusters, and their scores A_g s_g, (clusters, rank).

    `columns` gives a block's `rank` coordinates, then any columns that are orthogonal to those and were absorbed, and
    last its residuals. `Block.subfold[:, way]` numbers the `count` clusters.
    """

    def products(block: Block) -> Floats:
        assert block.subfold is not None
        order = np.argsort(cluster := block.subfold[:, way], kind="stable")
        values = (columns(block) * np.sqrt(block.weights)[:, None])[order]
        return np.array(
            [part.T @ part for part in np.split(values, np.bincount(cluster, minlength=count).cumsum()[:-1])]
        )

    found = rows.reduce(products, operator.add)
    values, vectors = np.linalg.eigh(found[:, rank:-1, rank:-1].sum(axis=0))
    kept = values > 1e-10 * values.max(initial=0)
    turn = np.zeros((found.shape[1], rank + kept.sum()))
    turn[:rank, :rank], turn[rank:-1, rank:] = np.eye(rank), vectors[:, kept] / np.sqrt(values[kept])
    clusters = Clusters(turn.T @ found @ turn)
    return clusters, np.einsum("gij,gj->gi", clusters.adjustment[:, :rank], found[:, -1] @ turn)

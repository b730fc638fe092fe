"""A cheap forecast of each target's error at any penalties of the bands, which tells the search what to try next.

Seen from one fit, with the other bands held as they are, a band acts like q directions that share one eigenvalue e.
A penalty keeps the share s = e / (e + penalty) of their least squares fit. If that fit is z times as large as noise
would make it, in squares, the evidence is greatest at s* = max(0, 1 - 1 / z), and any other share adds about

    q * z * (s - s*)^2 / rows

to the logarithm of the squared error on new rows. With H the band's block of (X'X + penalties)^-1 X'X, matching
q * s = trace(H) and q * s^2 = trace(H^2) gives q and s. The forecast only proposes: cross-validation decides.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from foldwise.linalg.arrays import EPSILON, Floats, Integers
from foldwise.linalg.devices import beside, column_products, take, times
from foldwise.solvers.path import Path

SCALES = 32  # how many overall sizes of the penalties a forecast compares


@dataclass(frozen=True)
class Forecast:
    """Each array is (bands, targets), and is revised in place."""

    eigenvalue: Floats  # e
    ideal: Floats  # s*
    cost: Floats  # q * z / rows

    @classmethod
    def blank(cls, bands: int, targets: int) -> Forecast:
        return cls(np.ones((bands, targets)), np.zeros((bands, targets)), np.zeros((bands, targets)))

    def revise(self, path: Path, bands: Sequence[Integers], ratios: Floats, targets: Integers, alphas: Floats) -> None:
        """Learn from these targets' fits along the path. A band that the path leaves out keeps its old forecast."""
        rows, projection = path.training.count, take(path.projection, targets, 1)
        distinct, which = np.unique(alphas, return_inverse=True)
        shares = path.shrinkage(distinct)  # (distinct, rank)
        kept, spread = beside(projection, shares[which].T), path.training.target_spread()[targets]
        squared = np.maximum(spread - column_products(kept * (2 - kept), projection**2), EPSILON * spread)
        noise = squared / np.maximum(rows - path.degrees_of_freedom(distinct)[which], 1e-6)
        noise[noise <= 0] = np.inf  # a constant target has nothing to gain
        along = kept * projection * beside(projection, np.sqrt(path.softness)[:, None])
        for band, columns in enumerate(bands):
            if not path.strength[columns].any():
                continue
            scale = np.sqrt(path.strength[columns, None] / path.softness)
            vectors = take(path.directions, columns) * beside(projection, scale)  # the band's rows of the eigenvectors
            overlap, weights = vectors.T @ vectors, vectors @ along
            trace = np.maximum(shares @ column_products(vectors, vectors), EPSILON**2)[which]
            share = (times(shares, overlap**2) * shares).sum(axis=1)[which] / trace
            share = np.clip(share, EPSILON, 1 - EPSILON)
            size = alphas * column_products(weights, weights) / (noise * trace * (1 - share))
            self.eigenvalue[band, targets] = alphas * ratios[band] * share / (1 - share)
            self.ideal[band, targets] = 1 - 1 / np.clip(size, 1, 1 / EPSILON)
            self.cost[band, targets] = trace / share * size / rows

    @property
    def penalties(self) -> Floats:
        """The penalties that look best. They are infinite for a band that seems to be noise."""
        with np.errstate(divide="ignore"):
            return np.asarray(self.eigenvalue * (1 / self.ideal - 1))

    def excess(self, penalties: Floats) -> Floats:
        """(targets,): what these penalties, (bands, targets) or (bands, 1), add to the logarithm of the error."""
        gap = self.eigenvalue / (self.eigenvalue + penalties) - self.ideal
        return np.asarray(np.einsum("bt,bt,bt->t", self.cost, gap, gap))

    def least_excess(self, ratios: Floats) -> Floats:
        """(targets,): the excess of the best penalties that are in these ratios."""
        used = np.isfinite(ratios)
        wanted = self.penalties[used] / ratios[used, None]
        if not len(wanted := wanted[np.isfinite(wanted)]):
            return self.excess(np.full((len(ratios), 1), np.inf))
        scales = np.geomspace(wanted.min(), wanted.max(), SCALES)
        return np.asarray(np.min([self.excess(scale * ratios[:, None]) for scale in scales], axis=0))

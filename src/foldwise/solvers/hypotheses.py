"""The sampling distribution of the reported coefficients, and Wald tests of linear hypotheses about them."""

from dataclasses import dataclass

import numpy as np
import scipy

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import Floats
from foldwise.results import WaldTest
from foldwise.solvers.few_clusters import Clusters

LEVEL = 0.95


@dataclass(frozen=True)
class Sampling:
    """The covariance is root @ root.T. A coefficient that the rows do not determine has a row of NaN."""

    root: Floats  # (coefficients, rank)
    degrees_of_freedom: float
    biased: bool  # by a penalty, so that no test holds
    # With few clusters, the degrees of freedom depend on the hypothesis.
    coordinates: Floats | None = None  # (coefficients, rank): each one, where X'WX is the identity
    clusters: tuple[Clusters, ...] = ()  # for each way of clustering
    own_freedom: Floats | None = None  # of each coefficient, with shrunken labels; a test takes the least involved
    resampled: bool = False  # whether the whole covariance rests on a few refits, and not just its scale

    @property
    def covariance(self) -> Floats:
        return self.root @ self.root.T

    def refuse_bias(self) -> None:
        if self.biased:
            raise FoldwiseError(
                "These coefficients are shrunk by a penalty, so no test of them holds. Use --model ols."
            )

    def test(self, amounts: Floats, estimates: Floats, values: Floats) -> WaldTest:
        """Test amounts @ estimates = values. The rows of `amounts` must be independent.

        F is NaN if the covariance has too low a rank for the hypotheses, as with fewer clusters than those.
        """
        involved, count = amounts.any(axis=0), len(amounts)
        amounts = amounts[:, involved]
        root, gap = amounts @ self.root[involved], amounts @ estimates[involved] - values
        size, f, freedom = np.linalg.norm(root, axis=1), np.nan, self.degrees_of_freedom
        if (size > 0).all() and count <= root.shape[1]:
            turn, singular, _ = np.linalg.svd(root / size[:, None], full_matrices=False)
            if singular[-1] > 1e-13 * singular[0] and count <= freedom:
                f = float(np.square(turn.T @ (gap / size) / singular).sum() / count)
        if self.own_freedom is not None:
            freedom = float(self.own_freedom[involved].min(initial=freedom))
        if (self.resampled or self.coordinates is not None) and not np.isnan(f):
            wishart = freedom  # such a covariance calls for Hotelling's distribution
            if self.coordinates is not None:
                basis = np.linalg.qr((amounts @ self.coordinates[involved]).T)[0].T
                wishart = float(np.min([way.joint_degrees_of_freedom(basis) for way in self.clusters]))
            freedom = wishart - count + 1
            f, freedom = (f * freedom / wishart, freedom) if freedom > 0 else (np.nan, np.nan)
        p_value = (
            scipy.special.fdtrc(count, freedom, f) if freedom != np.inf else scipy.special.chdtrc(count, count * f)
        )
        if count > 1:
            return WaldTest(f, count, freedom, float(p_value))
        estimate, error = float(gap[0]), float(size[0])
        reach = float(scipy.special.stdtrit(freedom, (1 + LEVEL) / 2)) * error
        return WaldTest(f, 1, freedom, float(p_value), estimate, error, estimate - reach, estimate + reach)

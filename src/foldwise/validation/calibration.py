"""Prediction intervals from out-of-fold residuals, wider where errors are larger.

The size of the residuals is traced along the prediction: in bins, or on few rows by a straight line. Factors for
the features and the distance ahead multiply it. Residuals divided by that size are then ranked, and an interval reaches
to the rank that a new row would pass with the chance asked for (split conformal).
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import scipy

from foldwise.linalg.arrays import Floats, Integers, runs
from foldwise.solvers.uncertainty import checked_level
from foldwise.terms.design import Design
from foldwise.terms.formulas.transform import Transform
from foldwise.terms.survey import Survey, quantiles
from foldwise.validation.dependence import effective_rows
from foldwise.validation.error_size import DistanceFactor, FeatureFactor, WeightFactor, laplace_cost
from foldwise.validation.units import TimeUnits, row_keys

ROWS_PER_BIN = 70
LEAST_BINS, MOST_BINS = 3, 20
MOST_RANKS = 2000
# However many they are, past errors tell of future ones no better than this many independent rows would. It was set on
# real series, whose errors drift. On a series that never changes, 90% intervals then cover a few points more.
MOST_PAST_ROWS = 20
RATIOS = np.logspace(-2, 2, 41)  # of the size at the highest prediction to that at the lowest
CLEAR_GAIN = 2.0  # in log-likelihood; even Gaussian errors pass it about once in a hundred


@dataclass(frozen=True)
class Spread:
    """How large the residuals are along the prediction, and how they are distributed about that size."""

    shift: float  # from the prediction to the middle of the interval; zero unless a quantile is predicted
    knots: Floats  # rising predictions
    sizes: Floats  # of the residuals there
    scores: Floats  # evenly spaced ranks of residual / size
    count: int  # of independent rows that they are worth

    @classmethod
    def of(
        cls,
        prediction: Floats,
        residual: Floats,
        weight: Floats,
        count: int,
        off_centre: bool,
        factor: Floats | float = 1.0,
        forward: bool = False,
    ) -> Spread:
        """`factor` is what the size of each row's residual is already known to be multiplied by.

        Forward in time, small errors at some predictions may only mark a calm spell. So there, sizes below the usual
        one are raised halfway to it, on the log scale, once the scores have been ranked.
        """
        shift = float(quantiles(residual, weight, [0.5])[0]) if off_centre else 0.0
        error, bins = np.abs(residual - shift) / factor, min(count // ROWS_PER_BIN, MOST_BINS)
        if bins < LEAST_BINS:
            knots, sizes = _sizes_on_a_line(prediction, error, weight, count)
        else:
            knots, sizes = _sizes_in_bins(prediction, error, weight, bins)
        ranks = min(count, MOST_RANKS)
        scores = quantiles(error / np.interp(prediction, knots, sizes), weight, np.arange(1, ranks + 1) / ranks)
        if forward:
            typical = float(np.interp(prediction, knots, sizes).mean())
            sizes = np.maximum(sizes, (sizes * typical) ** 0.5)
        return cls(shift, knots, sizes, scores, count)

    def size(self, prediction: Floats) -> Floats:
        return np.asarray(np.interp(prediction, self.knots, self.sizes))

    def reach(self, prediction: Floats, level: float) -> Floats:
        """Half the width of the interval."""
        return self._score(level) * self.size(prediction)

    def _score(self, level: float) -> float:
        share = checked_level(level) * (self.count + 1) / self.count
        ranks = len(self.scores)
        # Where many ranks stand for each independent row, the worst such row is not the very worst of its ranks.
        highest = ranks - max(ranks / self.count - 1, 0) / 3
        score = np.interp(min(share * ranks, highest), np.arange(ranks + 1), np.append(0, self.scores))
        if share > 1:
            # Too few rows to see so far into the tail, so continue as Student's t does.
            far, seen = scipy.special.stdtrit(self.count, (1 + np.array([level, level / share])) / 2)
            score *= far / seen
        return float(score)


@dataclass(frozen=True)
class HeldOutRows:
    """The rows that intervals are calibrated on."""

    prediction: Floats
    actual: Floats
    weight: Floats
    count: int  # of distinct rows, which repeats do not raise
    cluster: Integers | None = None  # of rows whose errors may be alike: a group, or a forward fold
    ahead: Floats | None = None  # how many steps each was forecast
    frame: pl.DataFrame | None = None  # their features

    def are_counted(self, features: list[str]) -> bool:
        """Whether this is a table of frequencies: its weights are whole, and its rows repeat their features."""
        if self.frame is None or not np.ptp(self.weight) or (self.weight % 1).any():
            return False
        return not features or len(np.unique(row_keys(self.frame, tuple(features)))) <= self.count / 2


@dataclass(frozen=True)
class Calibration:
    plain: Spread
    weighted: Spread | None = None  # of residual / by_weight(weight), where the errors prove to follow the weights
    by_weight: WeightFactor | None = None
    features: FeatureFactor | None = None
    distance: DistanceFactor | None = None
    least: float = -np.inf  # the target's natural bounds
    most: float = np.inf
    transform: Transform | None = None  # of the target, if the residuals were measured on that scale
    quantile: float = 0.5  # that is predicted. A mean counts as the median

    @classmethod
    def of(
        cls, rows: HeldOutRows, off_centre: bool, survey: Survey, design: Design, times: TimeUnits | None
    ) -> Calibration:
        """`survey` is of the training rows, `design` the predictor's, and `times` those that the folds followed.

        Every row's error is equal evidence of their size, however much it weighed in the fit. A new row with no weight
        may be light or heavy, so its interval is made to hold for whichever of those err more. But if the weights
        count cases, then such a row is one more case.
        """
        prediction, residual = rows.prediction, rows.actual - rows.prediction
        equal: Floats = np.ones(len(residual))
        first, even, by_weight = Spread.of(prediction, residual, equal, rows.count, off_centre), residual, None
        for _ in range(2 if np.ptp(rows.weight) else 0):  # weights and predictions often rise together
            shift = first.shift * (by_weight(rows.weight) if by_weight else 1)
            by_weight = WeightFactor.fit(rows.weight, np.abs(residual - shift) / first.size(prediction))
            even = residual / by_weight(rows.weight) if by_weight else residual
            first = Spread.of(prediction, even, equal, rows.count, off_centre)
        errors, factor = np.abs(even - first.shift) / first.size(prediction), equal
        distance = features = None
        if times and rows.ahead is not None:
            distance = DistanceFactor.fit(times, rows.ahead, errors)
            factor = distance.at(rows.ahead)
            # Numbers drift, so the size of past errors along them says little of the future. Labels keep their meaning.
            survey = replace(survey, sources=tuple(one for one in survey.sources if one.aspect == "category"))
        frame = None if (counted := rows.are_counted(design.names)) else rows.frame
        if frame is not None and (found := FeatureFactor.fit(survey, design, frame, errors / factor)):
            features, factor = found[0], factor * found[1]

        def spread(values: Floats, weight: Floats) -> Spread:
            made = first
            if not (values is even and factor is equal and weight is equal):
                count = max(min(rows.count, round(float(weight.sum() ** 2 / (weight @ weight)))), 2)  # Kish's
                made = Spread.of(prediction, values, weight, count, off_centre, factor, times is not None)
            if rows.cluster is None:
                return made
            # Where whole clusters miss together, the tail of the errors is known from fewer rows than there are.
            scaled = np.abs(values - made.shift) / made.size(prediction) / factor
            worth = min(effective_rows(scaled, rows.cluster), MOST_PAST_ROWS if times else np.inf, made.count)
            return replace(made, count=max(round(worth), 2))

        by_cases = counted or (by_weight and by_weight.power < 0)
        plain = spread(residual, rows.weight if by_cases else equal)
        return cls(plain, spread(even, equal) if by_weight else None, by_weight, features, distance)

    @property
    def reads(self) -> list[str]:
        """The columns that intervals follow, where a row has them."""
        return [
            *(self.features.design.names if self.features else ()),
            *(self.distance.columns if self.distance else ()),
        ]

    def factor(self, frame: pl.DataFrame) -> Floats | float:
        """How much wider than usual at its prediction each row's interval is."""
        return (self.features(frame) if self.features else 1.0) * (self.distance(frame) if self.distance else 1.0)

    def interval(
        self, prediction: Floats, level: float, weight: Floats | None = None, factor: Floats | float = 1.0
    ) -> tuple[Floats, Floats]:
        """The low and high ends. A weight of NaN is one that is not known."""
        prediction = self.transform.apply(prediction) if self.transform else prediction
        middle, reach = prediction + self.plain.shift, self.plain.reach(prediction, level)
        if self.weighted and self.by_weight and weight is not None:
            known, size = ~np.isnan(weight), self.by_weight(weight)
            middle = np.where(known, prediction + self.weighted.shift * size, middle)
            reach = np.where(known, self.weighted.reach(prediction, level) * size, reach)
        reach *= factor
        ends = middle - reach, middle + reach
        return self.transform.undo_interval(*ends) if self.transform else ends

    def outwards(self, prediction: Floats, variance: Floats, imputed: Floats) -> Floats:
        """A quantile moves away from the middle if the row's error has this further variance, on the fitted scale.

        That error has the shape of the row's `imputed` predictions, (rows, draws).
        """
        normal = scipy.special.ndtri((np.arange(imputed.shape[1]) + 0.5) / imputed.shape[1])
        further = (imputed - imputed.mean(axis=1)[:, None]) * np.sqrt(variance / imputed.var(axis=1))[:, None]
        noise = abs(self.plain.shift / scipy.special.ndtri(self.quantile)) * normal
        sums = ((further[rows, :, None] + noise).reshape(-1, noise.size**2) for rows in runs(len(further), 2000))
        move = np.concatenate([np.quantile(one, self.quantile, axis=1) for one in sums])
        move -= np.quantile(noise.repeat(noise.size), self.quantile)
        return self.transform.undo(self.transform.apply(prediction) + move) if self.transform else prediction + move

    def finished(self, low: Floats, high: Floats, prediction: Floats, level: float) -> tuple[Floats, Floats]:
        """The ends within the target's bounds. They reach a predicted quantile that lies between their own levels."""
        if 0 < abs(self.quantile - 0.5) <= level / 2:
            low, high = np.minimum(low, prediction), np.maximum(high, prediction)
        return self.bounded(low), self.bounded(high)

    def bounded(self, ends: Floats) -> Floats:
        return np.asarray(np.clip(ends, self.least, self.most)) if np.isfinite(self.least) else ends


def _sizes_in_bins(prediction: Floats, error: Floats, weight: Floats, bins: int) -> tuple[Floats, Floats]:
    """Equal predictions are dealt out at random, since the order of the rows may follow the target."""
    knots, sizes = np.empty(bins), np.empty(bins)
    shuffled = np.random.default_rng(0).permutation(len(prediction))
    for place, rows in enumerate(np.array_split(shuffled[np.argsort(prediction[shuffled], kind="stable")], bins)):
        knots[place] = prediction[rows[len(rows) // 2]]
        # The upper part of the errors matters to an interval, but not its few wildest.
        sizes[place] = quantiles(error[rows], weight[rows], np.linspace(0.6, 0.96, 19)).mean()
    knots, same = np.unique(knots, return_inverse=True)
    sizes = np.bincount(same, sizes) / np.bincount(same)
    return knots, np.maximum(sizes, 0.02 * sizes.mean() or 1.0)


def _sizes_on_a_line(prediction: Floats, error: Floats, weight: Floats, count: int) -> tuple[Floats, Floats]:
    """Sizes that follow a line, if that fits clearly better than one size even without the largest error."""
    ends, others = np.array([prediction.min(), prediction.max()]), error < error.max()
    if np.ptp(ends) and error[others].any():
        lines = 1 + np.outer(RATIOS - 1, (prediction - ends[0]) / np.ptp(ends))
        costs = np.array([laplace_cost(error[others], line[others], weight[others]) for line in lines])
        if count * (costs[len(RATIOS) // 2] - costs.min()) > CLEAR_GAIN:
            return ends, np.array([1, RATIOS[np.argmin([laplace_cost(error, line, weight) for line in lines])]])
    return ends[:1], np.ones(1)

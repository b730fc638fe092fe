"""What makes errors larger or smaller, beside the prediction: a row's weight, its features, and the distance ahead."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats, Integers, Mask
from foldwise.linalg.devices import column_products
from foldwise.linalg.moments import Factors
from foldwise.solvers.linear import Linear
from foldwise.solvers.path import Specification, ridge_path
from foldwise.tables.dataset import Chunk
from foldwise.terms.curves import Ramps
from foldwise.terms.design import Design
from foldwise.terms.number import Knots
from foldwise.terms.numbering import Numbering
from foldwise.terms.recipes import EveryColumn
from foldwise.terms.survey import Survey
from foldwise.validation.calendar_parts import evened
from foldwise.validation.units import TimeUnits, time_keys

RECIPE = EveryColumn(Knots(Ramps, 5), most_labels=40)
MOST_SOURCES = 8
LEAST_ROWS = 60
PENALTIES = np.array([0.3, 1, 3, 10, 30, 100, 300])
STEPS = 6
CLEAR_GAIN = 3.0  # in held-out log-likelihood, over one size for all
LEAST_GAIN = 0.002  # in the same, for each row; less would change an interval by a few percent
WIDEST = 0.99  # errors are capped at this quantile, so that no single row sets a size
POWERS = np.linspace(0, 1, 11)
RANDOM_WALK = 0.5  # the power of the distance ahead with which a random walk's error grows
WEIGHT_POWERS = np.linspace(-0.5, 0.5, 11)  # precisions have 0.5, and a negative one means that heavy rows err more
LEVELLING = (0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 1.0)  # quantiles of the weights, past which errors may stop changing
MOST_WEIGHED_ROWS = 3000


@dataclass(frozen=True)
class WeightFactor:
    """Errors have the size (1 / weight + floor) ^ power.

    The mean of many cases is the usual example. Its noise falls with their number, but the model's own error stays.
    """

    power: float
    floor: float

    @classmethod
    def fit(cls, weight: Floats, errors: Floats) -> WeightFactor | None:
        """None unless the size of the errors clearly follows the weights."""
        weight, errors = (one[:: len(one) // MOST_WEIGHED_ROWS + 1] for one in (weight, errors))
        if not (np.ptp(weight) and errors.any()):
            return None
        floors, equal = [0.0, *(1 / np.quantile(weight, LEVELLING)).tolist()], np.ones(len(weight))
        tried = [cls(power, floor) for floor in floors for power in WEIGHT_POWERS.tolist()]
        costs = np.array([laplace_cost(errors, one(weight), equal) for one in tried])
        gain = len(weight) * (laplace_cost(errors, equal, equal) - costs.min())
        return tried[int(costs.argmin())] if gain > CLEAR_GAIN / 2 else None

    def __call__(self, weight: Floats) -> Floats:
        return np.asarray((1 / weight + self.floor) ** self.power)


@dataclass(frozen=True)
class FeatureFactor:
    """A gamma regression, with a log link and a ridge penalty, of the size of the errors on a few features."""

    design: Design
    function: Linear
    low: float  # the logarithms of the least and greatest factors among the training rows
    high: float

    @classmethod
    def fit(
        cls, survey: Survey, design: Design, frame: pl.DataFrame, errors: Floats
    ) -> tuple[FeatureFactor, Floats] | None:
        """The factor, and its value for each row when that row is left out. None if the features do not matter.

        `design` is the predictor's, and `errors` are absolute errors over their size along the prediction.
        """
        errors = np.minimum(errors, np.quantile(errors, WIDEST))
        if len(errors) < LEAST_ROWS or not np.ptp(errors) or not survey.sources:
            return None
        if not (names := _related(design, frame, errors, {source.name for source in survey.sources})):
            return None
        errors = errors / errors.mean()
        small = Design(
            tuple(RECIPE.terms(replace(survey, sources=tuple(one for one in survey.sources if one.name in names))))
        )
        x = small.encode(frame)
        x[:, _has_curve(small)] = 0  # the ramps already span the number, and stay level past it
        # Under a log link the working weights are constant, so one decomposition serves every step and penalty.
        path = ridge_path(Factors.of(x, errors[:, None], None), Specification(standardised=small.layout.standardised))
        along, kept = path.coordinates(x), path.shrinkage(PENALTIES).T
        logs = np.zeros((len(errors), len(PENALTIES)))
        for _ in range(STEPS):
            working = logs + np.minimum(errors[:, None] * np.exp(-logs) - 1, 4)
            logs = working.mean(axis=0) + along @ (amounts := kept * (along.T @ working))
        leverage = np.minimum(1 / len(errors) + np.square(along) @ kept, 0.9)
        left_out = logs - leverage / (1 - leverage) * (working - logs)
        costs = (left_out + errors[:, None] * np.exp(-left_out)).sum(axis=0)
        best = int(costs.argmin())
        if len(errors) - costs[best] < max(CLEAR_GAIN, LEAST_GAIN * len(errors)):
            return None
        line = Linear(path.training.mean[:-1], path.directions @ amounts[:, [best]], working[:, [best]].mean(axis=0))
        return cls(small, line, float(logs[:, best].min()), float(logs[:, best].max())), np.exp(left_out[:, best])

    def __call__(self, frame: pl.DataFrame) -> Floats:
        return np.exp(np.clip(self.function.predict(self.design.encode(frame))[:, 0], self.low, self.high))


@dataclass(frozen=True)
class SeriesEnds:
    """When each series was last seen. A model's level for one that ended early is that much older."""

    column: str
    numbering: Numbering
    times: Floats  # for each series, and then the latest of all, which serves for a new one

    @classmethod
    def of(cls, survey: Survey, column: str, times: TimeUnits) -> SeriesEnds | None:
        """None if they all run to the end."""
        numbering = survey.numbering(column)

        def latest(chunk: Chunk) -> Integers:
            found = np.zeros(numbering.count + 1, dtype=int)
            np.maximum.at(found, numbering.codes(chunk.frame, column), times.numbers(chunk))
            return found

        ends: Integers = survey.dataset.reduce([column, *times.names], latest, np.maximum)
        ends[-1] = times.count - 1
        return cls(column, numbering, evened(times.times[ends], times.cycles)) if np.ptp(ends) else None


@dataclass(frozen=True)
class DistanceFactor:
    """Errors grow as a power of the steps ahead, and past the validated steps at least as a random walk's do."""

    columns: tuple[str, ...]  # that give the time
    cycles: tuple[int, ...]  # of its parts, if it is a year and its parts
    last: float  # the latest training time
    step: float  # the usual distance between two times
    furthest: int
    power: float
    ends: SeriesEnds | None = None

    @classmethod
    def fit(cls, times: TimeUnits, ahead: Floats, errors: Floats) -> DistanceFactor:
        second, last = evened(times.times[[1, -1]], cycles := times.cycles).tolist()  # the first may stand for no time
        step = (last - second) / max(times.count - 2, 1) or 1.0
        tried = [cls(times.names, cycles, last, step, int(ahead.max()), power) for power in POWERS.tolist()]
        return min(tried, key=lambda one: laplace_cost(errors, one.at(ahead), np.ones(len(errors))))

    def at(self, ahead: Floats) -> Floats:
        start = 1 + self.furthest / 10  # the first steps have the noise of a row, however near they are
        within = ((np.clip(ahead, 1, self.furthest) + start) / (self.furthest / 2 + start)) ** self.power
        return np.asarray(within * np.maximum(ahead / self.furthest, 1) ** max(self.power, RANDOM_WALK))

    def __call__(self, frame: pl.DataFrame) -> Floats | float:
        """A row with no time gets the factor of a row halfway to the furthest step."""
        ahead = self.ahead(frame)
        return 1.0 if ahead is None else self.at(np.nan_to_num(ahead, nan=self.furthest / 2))

    def ahead(self, frame: pl.DataFrame) -> Floats | None:
        """How many usual steps each row lies after the last training time of its series, if the rows say."""
        if not self.columns or not all(name in frame for name in self.columns):
            return None
        ends = self.ends
        last = ends.times[ends.numbering.codes(frame, ends.column)] if ends and ends.column in frame else self.last
        return np.asarray((evened(time_keys(frame, self.columns).to_numpy(), self.cycles) - last) / self.step)


def laplace_cost(residual: Floats, size: Floats, weight: Floats) -> float:
    """The mean negative log-likelihood of Laplace errors in proportion to these sizes, less a constant."""
    return float(np.log(weight @ (np.abs(residual) / size) + 1e-300) + weight @ np.log(size) / weight.sum())


def _has_curve(design: Design) -> Mask:
    """For each column, whether it is a number that has a curve after it."""
    return np.asarray(np.append(design.layout.curved[1:], False) & design.layout.standardised)


def _related(design: Design, frame: pl.DataFrame, errors: Floats, among: set[str]) -> list[str]:
    """The sources along which the errors change, or along whose distance from the middle they do, beyond chance."""
    every = len(errors) // design.rows_in(300_000, least=500) + 1
    x, errors = design.encode(frame[::every]), errors[::every] - errors[::every].mean()
    x -= x.mean(axis=0)
    evidence = np.zeros(design.width)
    for _ in range(2):
        squares = np.maximum(column_products(x, x), 1e-300)
        evidence = np.maximum(evidence, (errors @ x) ** 2 / squares)
        x = np.abs(x, out=x)
        x -= x.mean(axis=0)
    by_chance = errors.var() * max(2 * np.log(2 * design.width + 1), 6)
    strongest = (
        {source.name: evidence[span].max() for source, _, span in design.inputs}
        if evidence.max(initial=0) > by_chance
        else {}
    )
    return sorted(
        (name for name, size in strongest.items() if size > by_chance / 2 and name in among), key=strongest.__getitem__
    )[-MOST_SOURCES:]

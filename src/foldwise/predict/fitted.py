"""The fitted model that a user keeps: a predictor, with what its intervals and flags need."""

import math
from dataclasses import dataclass
from itertools import count
from statistics import NormalDist

import numpy as np
import polars as pl

from foldwise.errors import FoldwiseError, suggestion
from foldwise.linalg.arrays import Floats, Integers
from foldwise.predict.contributions import contributions, refuse_to_explain
from foldwise.predict.domain import Domain
from foldwise.predict.drift import Profile
from foldwise.predict.on_columns import OnColumns
from foldwise.predict.predictor import Predictor
from foldwise.predict.reference import Reference
from foldwise.results import Deferred
from foldwise.solvers.hypotheses import Sampling
from foldwise.solvers.uncertainty import Uncertainty
from foldwise.tables.expressions import Expression, with_computed
from foldwise.tables.table import Column
from foldwise.terms.numbering import Numbering
from foldwise.terms.term import Concern, Flag, Flags
from foldwise.validation.calibration import Calibration

SPARE_STEPS = 2  # past the horizon, which are not flagged, since weekends and short months make steps uneven
INTERVALS = ("calibrated", "row", "mean")


@dataclass(frozen=True)
class Predictions:
    """An entry for each row. NaN is a row that gets no prediction."""

    prediction: Floats
    low: Floats
    high: Floats
    flags: Flags


@dataclass(frozen=True)
class FittedModel:
    columns: tuple[Column, ...]  # that the predictor reads, as the training table had them
    missing: tuple[str, ...]  # the user's own markers of a missing cell
    predictor: Predictor
    domain: Domain
    calibration: Calibration
    uncertainty: Uncertainty | None  # for the intervals that assume the model is right
    weights: Column | None  # new rows may have this column too, and their intervals then follow it
    usual_weight: float  # the weight of a row with the training rows' mean noise variance
    others: tuple[Column, ...] = ()  # that intervals follow where new rows have them: a time, or what weights come from
    new_subjects: NewSubjects | None = None
    computed: tuple[Expression, ...] = ()  # further columns, which a formula or the weights are made of
    target: Column | None = None  # as an inverse prediction reads it
    sampling: Sampling | None = None  # of the coefficients that are shown
    # Release 0.1.0 saved neither of these.
    reference: Deferred[Reference] | None = None
    profile: Deferred[Profile] | None = None

    @property
    def on_columns(self) -> OnColumns:
        return OnColumns(self.predictor, self.computed)

    @property
    def optional(self) -> list[Column]:
        """The columns that are read if new rows have them."""
        computed = {one.name for one in self.computed}
        return [column for column in (self.weights, *self.others) if column and column.name not in computed]

    @property
    def stored_entries(self) -> int:
        return self.predictor.stored_entries + (self.new_subjects.model.stored_entries if self.new_subjects else 0)

    def check(self, interval: str) -> None:
        if interval not in INTERVALS:
            raise FoldwiseError(f"There is no interval {interval!r}. {suggestion(interval, INTERVALS)}")
        if interval != "calibrated" and self.uncertainty is None:
            needs = "needs --model ols, bayes or additive, with no fixed effects and no column of very many labels"
            raise FoldwiseError(f"An interval for the {interval} {needs}. Leave --interval out.")

    def predict(self, frame: pl.DataFrame, level: float, interval: str) -> Predictions:
        found = self._own(frame, level, interval)
        if not (self.new_subjects and len(new := self._of_new_subjects(frame, found, interval))):
            return found
        other = self.new_subjects.model.predict(frame[new], level, interval)
        found.prediction[new], found.low[new], found.high[new] = other.prediction, other.low, other.high
        for flag in dict.fromkeys([*found.flags, *other.flags]):
            if flag.source != self.new_subjects.column:
                found.flags.setdefault(flag, np.zeros(frame.height, dtype=bool))[new] = other.flags.get(flag, False)
        return found

    def check_explainable(self) -> None:
        refuse_to_explain(self.on_columns, self.reference.value if self.reference else None)
        if self.new_subjects:
            self.new_subjects.model.check_explainable()

    def explain(self, frame: pl.DataFrame, found: Predictions, interval: str) -> Floats:
        """For the rows that `predict` found these for: the baseline, then a contribution for each of `columns`."""
        table, names = np.zeros((frame.height, 1 + len(self.columns))), [column.name for column in self.columns]
        frame = _without_infinities(frame, frame.columns, "infinite")[0]
        new = self._of_new_subjects(frame, found, interval)
        served = [(self, np.setdiff1d(np.arange(frame.height), new))]
        for model, rows in served + ([(self.new_subjects.model, new)] if self.new_subjects else []):
            assert model.reference
            own, reference, places = model.on_columns, model.reference.value, dict(zip(names, count(1)))
            columns, table[rows, 0] = np.array([places[name] for name in own.columns], int), reference.baseline
            table[rows[:, None], columns] = contributions(own, reference, frame[rows], found.prediction[rows])
        return np.where(np.isnan(found.prediction)[:, None], np.nan, table)

    def _of_new_subjects(self, frame: pl.DataFrame, found: Predictions, interval: str) -> Integers:
        """The rows that the model for new subjects predicts."""
        if not (self.new_subjects and interval == "calibrated"):
            return np.zeros(0, dtype=int)
        column, known = self.new_subjects.column, self.new_subjects.known
        about = (rows for flag, rows in found.flags.items() if flag.source == column)
        flagged = np.flatnonzero(np.any([np.zeros(len(found.low), dtype=bool), *about], axis=0))
        return flagged[known.codes(frame[flagged], column) == known.count] if known else flagged

    def _own(self, frame: pl.DataFrame, level: float, interval: str) -> Predictions:
        numbers = [column.name for column in self.columns if column.kind == "number"]
        frame, infinite = _without_infinities(frame, numbers, "infinite")
        if self.computed:
            needed = [one.name for one in self.computed if one.name in self.predictor.design.names]
            frame, undefined = _without_infinities(with_computed(frame, self.computed), needed, "undefined")
            infinite |= undefined
        with np.errstate(over="ignore", invalid="ignore"):
            x = self.predictor.design.encode(frame)
            prediction, capped = self.predictor.evaluate(x, frame)
            flags = self.domain.flags(self.predictor.design, frame, x) | {Flag("capped"): capped}
            flags = self._with_horizon(flags, frame)
            if infinite:
                unusable = np.any(list(infinite.values()), axis=0)
                prediction[unusable] = np.nan
                flags = infinite | {flag: rows & ~unusable for flag, rows in flags.items()}
            low, high = self._interval(frame, x, prediction, level, interval)
            if np.any(unknown := self.domain.unknown_variance(self.predictor.design, frame, x, flags)):
                prediction, unknown = self._doubted(frame, x, prediction, np.array(unknown))
                low, high = self._widened(low, high, NormalDist().inv_cdf((1 + level) / 2) * np.sqrt(unknown))
        if interval == "calibrated":
            low, high = self.calibration.finished(low, high, prediction, level)
            if np.isfinite(self.calibration.least):  # a named model is not kept within the bounds
                flags[Flag("impossible")] = np.abs(prediction - self.calibration.bounded(prediction)) > 1e-9
        return Predictions(prediction, np.maximum(low, self.predictor.least, out=low), high, flags)

    def _doubted(self, frame: pl.DataFrame, x: Floats, prediction: Floats, unknown: Floats) -> tuple[Floats, Floats]:
        """The predictions once the variance that `unknown` cells add is allowed for, and the whole of that variance."""
        gappy = np.flatnonzero(unknown)
        imputed = self.predictor.imputed(frame[gappy])
        # The domain adds up each column's own part, which falls short where several correlate.
        unknown[gappy] = np.maximum(unknown[gappy], together := imputed.var(axis=1, ddof=1))
        prediction = self.predictor.given_doubt(x, frame, prediction, unknown)
        if self.calibration.quantile != 0.5 and len(rows := gappy[varied := together > 0]):
            prediction[rows] = self.calibration.outwards(prediction[rows], unknown[rows], imputed[varied])
        return prediction, unknown

    def _with_horizon(self, flags: Flags, frame: pl.DataFrame) -> Flags:
        """A forecast is meant to leave the range of its times, so what counts is how far ahead it was validated."""
        distance = self.calibration.distance
        if not distance or (ahead := distance.ahead(frame)) is None:
            return flags
        sources = (part.source for part in self.predictor.design.parts if part.source)
        of_time = {Flag("outside", one.name) for one in sources if one.column in distance.columns}
        flags = {flag: rows & (ahead < 0) if flag in of_time else rows for flag, rows in flags.items()}
        return {Flag("horizon", *distance.columns[:1]): ahead > distance.furthest + SPARE_STEPS} | flags

    def _widened(self, low: Floats, high: Floats, reach: Floats | float) -> tuple[Floats, Floats]:
        """Add an independent error with this reach, on the scale that was fitted."""
        if not (transform := self.calibration.transform):
            more = np.hypot(half := (high - low) / 2, reach) - half
            return low - more, high + more
        first, second = transform.apply(low), transform.apply(high)
        middle, half = (first + second) / 2, np.hypot((second - first) / 2, reach)
        wider, used = transform.undo_interval(middle - half, middle + half), (reach > 0) & np.isfinite(middle)
        return np.where(used, wider[0], low), np.where(used, wider[1], high)

    def _interval(
        self, frame: pl.DataFrame, x: Floats, prediction: Floats, level: float, interval: str
    ) -> tuple[Floats, Floats]:
        weight = self.weight(frame)
        if self.uncertainty is None or interval == "calibrated":
            return self.calibration.interval(prediction, level, weight, self.calibration.factor(frame))
        reach = self.reach(x, np.nan_to_num(weight, nan=self.usual_weight) if interval == "row" else np.inf, level)
        return self.predictor.around(x, prediction, reach, interval == "mean")

    def reach(self, x: Floats, weight: Floats | float, level: float) -> Floats:
        """Half the width of the model's own interval for a row of this weight, on the scale that was fitted."""
        assert self.uncertainty
        variance = self.uncertainty.mean_variance(x)[:, 0] + self.uncertainty.noise_variance / weight
        return np.asarray(self.uncertainty.quantile(level) * np.sqrt(variance))

    def weight(self, frame: pl.DataFrame) -> Floats:
        """Each row's weight, or NaN where it has none."""
        if not (self.weights and self.weights.name in frame):
            return np.full(frame.height, np.nan)
        weight = frame.get_column(self.weights.name).to_numpy()
        return np.where(np.isfinite(weight) & (weight > 0), weight, np.nan)


@dataclass(frozen=True)
class NewSubjects:
    """The model for rows whose subject the main one does not know. It was validated on whole held-out subjects."""

    column: str
    model: FittedModel
    known: Numbering | None  # every subject, if the main model pools some and so cannot tell those from new ones


def _without_infinities(frame: pl.DataFrame, names: list[str], concern: Concern) -> tuple[pl.DataFrame, Flags]:
    """The frame with these columns' infinite cells missing, and a flag for each column that had any."""
    flags = {}
    for cells in map(frame.get_column, names):
        if cells.dtype.is_float() and not math.isfinite(cells.sum()) and (infinite := np.isinf(cells.to_numpy())).any():
            flags[Flag(concern, cells.name)] = infinite
            frame = frame.with_columns(cells.scatter(np.flatnonzero(infinite), None))
    return frame, flags

"""Inverse prediction: the value of a model's one feature at which it predicts a given response.

The interval holds every value whose prediction interval holds the response, as in Fieller's method for a line.
"""

from collections.abc import Callable

import numpy as np
import polars as pl

from foldwise.errors import FoldwiseError, listing
from foldwise.linalg.arrays import Floats, Integers, Mask, runs
from foldwise.predict.fitted import FittedModel, Predictions
from foldwise.predict.retransformed import Retransformed
from foldwise.tables.expressions import with_computed
from foldwise.terms.number import Number
from foldwise.terms.term import Flag

POINTS = 129  # across the training range
FARTHEST = 64  # in training ranges: how far out the curve is followed while it keeps its direction
HALVINGS = 56


class InverseCurve:
    """Work is on the scale that was fitted, turned over if need be so that the curve rises."""

    def __init__(self, model: FittedModel) -> None:
        if model.target is None:
            raise FoldwiseError(
                "This model was saved by release 0.1.0, which kept too little to invert it. Fit it again."
            )
        if (
            len(model.columns) != 1
            or not all(isinstance(part, Number) for part in model.predictor.design.parts)
            or not model.columns[0].span
        ):
            has = listing(repr(column.name) for column in model.columns) or "none"
            raise FoldwiseError(
                f"--inverse needs a model of one column that it uses as a number, but this one reads {has}."
            )
        self.model, self.target, self.feature, self.sign = model, model.target, model.columns[0], 1.0
        outer = model.predictor
        self.inner = outer.inner if isinstance(outer, Retransformed) else outer
        self.transform = outer.transform if isinstance(outer, Retransformed) else None
        low, high = self.feature.span
        inside, out = np.linspace(low, high, POINTS), (high - low) * np.geomspace(1 / POINTS, FARTHEST, POINTS // 2)
        # Logarithms and weights bend most near the low end, so the points also crowd towards that, and towards zero.
        crowded = np.geomspace(low, inside[1], POINTS // 2) if low > 0 else inside
        towards_zero = low * np.geomspace(1e-9, 1, POINTS // 2) if low > 0 else inside
        grid = np.unique(np.concatenate([low - out, towards_zero, crowded, inside, high + out]))
        first, last = np.searchsorted(grid, [low, high])
        self.sign = float(np.sign(np.diff(self._curve(np.array([low, high])))[0]))
        with np.errstate(invalid="ignore"):
            stops = np.flatnonzero(~(np.diff(curve := self._curve(grid)) > 0) | ~np.isfinite(curve[1:] + curve[:-1]))
        if len(turns := stops[(first <= stops) & (stops < last)]):
            turn = turns[0] if turns[0] > first else turns[-1] + 1
            raise FoldwiseError(
                f"The curve is level or turns back near {self.feature.name} = {grid[turn]:.4g}, so a response "
                "there has no single inverse. Fit a simpler curve, or only the rows on one side of that."
            )
        kept = slice(stops[stops < first].max(initial=-1) + 1, stops[stops >= last].min(initial=len(grid)) + 1)
        self.grid, self.curve = grid[kept], curve[kept]

    def fitted_scale(self, response: Floats) -> Floats:
        return self.transform.apply(response) if self.transform else response

    def predict(self, response: Floats, replicates: Integers, weight: Floats, level: float) -> Predictions:
        """`response` is each sample's mean on the fitted scale, and `weight` that of one replicate, or NaN."""
        y, found = self.sign * response, np.full((3, len(response)), np.nan)
        reached = (self.curve[0] <= y) & (y <= self.curve[-1])
        for some in (np.flatnonzero(reached)[run] for run in runs(int(reached.sum()), 2000)):
            found[:, some] = self._solved(y[some], replicates[some], weight[some], level)
        (low, high), name = self.feature.span, self.target.name
        flags = {
            Flag("missing", name): np.isnan(y),
            Flag("unreached", name): ~reached & ~np.isnan(y),
            Flag("outside", self.feature.name): np.abs(found[0] - (low + high) / 2) > (0.5 + 1e-9) * (high - low),
            Flag("unbounded"): np.isinf(found[1:]).any(axis=0),
        }
        frame = self._frame(found[0])
        for source, (start, end) in self.model.domain.gaps.items():
            flags[Flag("gap", source)] = (start < (own := frame.get_column(source).to_numpy())) & (own < end)
        return Predictions(found[0], found[1], found[2], flags)

    def _solved(self, y: Floats, replicates: Integers, weight: Floats, level: float) -> Floats:
        grid, above = self.grid, np.clip(np.searchsorted(self.curve, y), 1, len(self.grid) - 1)
        estimate = _bisected(lambda x: self._curve(x) <= y, grid[above - 1], grid[above])
        weight, ends = np.where(np.isnan(weight), self._weight_at(estimate, y), weight), []
        for side in (-1, 1):

            def holds(x: Floats, side: int = side) -> Mask:
                return np.asarray(side * (self._edge(x, -side, replicates, weight, level) - y) <= 0)

            # Step outwards in doubling strides, to the first value whose interval misses the response.
            inner, outer, end = estimate, estimate, grid[-1] if side > 0 else grid[0]
            for share in 0.5 ** np.arange(24, -1, -1):
                inner = np.where(inside := holds(outer), outer, inner)
                outer = np.where(inside, estimate + share * (end - estimate), outer)
            ends.append(np.where(holds(outer), side * np.inf, _bisected(holds, inner, outer)))
        return np.array([estimate, *ends])

    def _weight_at(self, estimate: Floats, y: Floats) -> Floats:
        """What the weights' expression gives there. Failing that, what uneven held-out errors imply, or NaN."""
        model, spread, frame = self.model, self.model.calibration.plain, self._frame(estimate)
        response = self.transform.undo(self.sign * y) if self.transform else self.sign * y
        weight = model.weight(with_computed(frame.with_columns(pl.Series(self.target.name, response)), model.computed))
        if not (model.uncertainty and np.ptp(spread.sizes)):
            return weight
        variance = np.square(spread.size(self.sign * y)) * np.mean(np.square(spread.scores))
        return np.where(np.isnan(weight), model.uncertainty.noise_variance / variance, weight)

    def _edge(self, x: Floats, side: int, replicates: Integers, weight: Floats, level: float) -> Floats:
        """The upper or lower edge of the prediction band for the mean of the replicates."""
        model, frame = self.model, self._frame(x)
        with np.errstate(all="ignore"):
            values = self.inner.evaluate(rows := self.inner.design.encode(frame), frame)[0]
            if model.uncertainty:
                reach = model.reach(rows, np.nan_to_num(weight, nan=model.usual_weight) * replicates, level)
                return self.sign * values + side * reach
            # Held-out errors do not tell the curve's error from a row's noise, so replicates do not narrow these.
            prediction = model.predictor.evaluate(rows, frame)[0]
            ends = model.calibration.interval(prediction, level, weight, model.calibration.factor(frame))
            return np.asarray(np.sort(self.sign * self.fitted_scale(np.array(ends)), axis=0)[int(side > 0)])

    def _curve(self, x: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return self.sign * self.inner.predict(self._frame(x))

    def _frame(self, x: Floats) -> pl.DataFrame:
        return with_computed(pl.DataFrame({self.feature.name: x}), self.model.computed)


def _bisected(holds: Callable[[Floats], Mask], inside: Floats, outside: Floats) -> Floats:
    """Where a condition stops holding, between values at which it does and does not."""
    for _ in range(HALVINGS):
        held = holds(middle := (inside + outside) / 2)
        inside, outside = np.where(held, middle, inside), np.where(held, outside, middle)
    return inside

"""Predictors: whatever turns rows of a table into predictions in the target's units."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats, Integers, Mask, runs
from foldwise.predict.fallback import Fallback
from foldwise.solvers.expansion import Expansion
from foldwise.solvers.fixed_effects import WithEffects
from foldwise.solvers.linear import Linear
from foldwise.solvers.local import LocalExpansion
from foldwise.solvers.output import Output
from foldwise.solvers.solver import Function
from foldwise.tables.dataset import Chunk
from foldwise.terms.design import Design
from foldwise.terms.imputations import DRAWS
from foldwise.terms.number import Number
from foldwise.terms.product import Product

MOST_JOINED = 12  # up to this many, giving every row each linear model's prediction costs less than sorting the rows


class Predictor(ABC):
    """A new kind needs `design` and `evaluate`, and a record in the model file's schema.

    Held-out errors, intervals, flags, importances and effects are all found through these methods.
    """

    design: Design

    @abstractmethod
    def evaluate(self, x: Floats, frame: pl.DataFrame) -> tuple[Floats, Mask]:
        """Each row's prediction, and whether it was capped. `x` is the design matrix of the rows in `frame`."""

    def predict(self, frame: pl.DataFrame) -> Floats:
        return self.evaluate(self.design.encode(frame), frame)[0]

    def imputed(self, frame: pl.DataFrame) -> Floats:
        """The predictions of each row's imputed versions, (rows, DRAWS), on the scale that was fitted.

        They are zero for a row that has none.
        """
        return np.zeros((frame.height, DRAWS))

    def given_doubt(self, x: Floats, frame: pl.DataFrame, prediction: Floats, variance: Floats | float) -> Floats:
        """The prediction, where the value on the scale that was fitted has this further variance."""
        return prediction

    def around(self, x: Floats, prediction: Floats, reach: Floats, of_mean: bool) -> tuple[Floats, Floats]:
        """The ends of an interval that reaches this far each way on the scale that was fitted."""
        return prediction - reach, prediction + reach

    def guarded(self, sample: Chunk, fills: bool = True) -> Predictor:
        """This predictor, ready for rows that are unlike this sample of its training rows.

        `fills` is whether those rows may lack numbers that no training row did.
        """
        return self

    @property
    def designs(self) -> list[Design]:
        """The designs that its predictions come from."""
        return [self.design]

    @property
    def is_additive(self) -> bool:
        """Whether the prediction is a weighted sum of the columns of the inputs."""
        return False

    @property
    def least(self) -> float:
        """A value that the target cannot go below, as with a model of its logarithm."""
        return -np.inf

    @property
    def stored_entries(self) -> int:
        """How many numbers of training rows one prediction reads. It costs about that many operations."""
        return 0


@dataclass(frozen=True)
class Model(Predictor):
    """One function of one design."""

    design: Design
    function: Function
    output: Output
    fallback: Fallback | None = None  # for rows whose prediction is capped

    def evaluate(self, x: Floats, frame: pl.DataFrame | None = None) -> tuple[Floats, Mask]:
        prediction, capped = self.finish(self.function.predict(x)[:, 0], lambda rows: x[rows])
        for rows, imputed in () if frame is None or self._is_linear else self.design.imputed(frame):
            prediction[rows] = self.evaluate(imputed)[0].reshape(-1, DRAWS).mean(axis=1)
        return prediction, capped

    def imputed(self, frame: pl.DataFrame) -> Floats:
        found = np.zeros((frame.height, DRAWS))
        for rows, imputed in self.design.imputed(frame):
            found[rows] = self.evaluate(imputed)[0].reshape(-1, DRAWS)
        return found

    def finish(self, values: Floats, matrix: Callable[[Mask], Floats]) -> tuple[Floats, Mask]:
        """`evaluate`, given the function's values and a way to get some of their rows of the design matrix."""
        prediction, capped = self.output(values), np.abs(values - self.output.clipped(values)) > 0
        if self.fallback and capped.any():
            prediction[capped] = self.fallback.blended(matrix(capped), values[capped], self.output)
        return prediction, capped

    def guarded(self, sample: Chunk, fills: bool = True) -> Model:
        fallback = Fallback.fit(self.design, sample) if np.isfinite(self.output.low) and self.design.width else None
        design = self.design.for_new_rows(sample, curved=self._is_curved) if fills else self.design
        return replace(self, design=design, fallback=fallback)

    @property
    def _is_linear(self) -> bool:
        """Whether its mean prediction for some rows of the design matrix is its prediction for their mean."""
        return isinstance(self.function, Linear | WithEffects) and self.output.power == 1

    @property
    def _is_curved(self) -> bool:
        bends = self.design.layout.curved.copy()
        for term, span in self.design.spans:
            multiplies = isinstance(term, Product) and any(isinstance(part, Number) for part in term.parts)
            bends[span] |= multiplies or not term.reads
        if isinstance(self.function, Linear):
            bends &= self.function.weights[:, 0] != 0  # a design may have higher powers than the model uses
        return not self._is_linear or bool(bends.any())

    @property
    def is_additive(self) -> bool:
        separate = len(self.design.inputs) == len(self.design.terms)
        return separate and isinstance(self.function, Linear) and self.output.power == 1

    @property
    def least(self) -> float:
        return 0.0 if self.output.power < 1 else -np.inf

    @property
    def stored_entries(self) -> int:
        if isinstance(function := self.function, LocalExpansion):
            return function.overall.points.size + len(function.dual.T) * self.design.width
        return function.points.size if isinstance(function, Expansion) else 0


def predict_by_fold(frame: pl.DataFrame, fold: Integers, predictors: Sequence[Predictor]) -> Floats:
    """Each row's prediction by the predictor at the place that `fold` gives, or zero where that is -1."""
    prediction = np.zeros(len(fold))
    for design in dict.fromkeys(predictor.design for predictor in predictors):
        served = {place: one for place, one in enumerate(predictors) if one.design is design}
        wanted = np.flatnonzero(np.isin(fold, list(served))) if len(served) < len(predictors) else None
        rows, folds = (frame, fold) if wanted is None else (frame[wanted], fold[wanted])
        found, lines = np.zeros(len(folds)), _linear_models(list(served.values()))
        together = Linear.joined([line for line, _ in lines]) if lines else None
        for run in runs(len(folds), min(design.rows_in(3_000_000, least=5000), 50_000)):
            x = design.encode(rows[run])
            values = together.predict(x) if together else None
            for column, (place, predictor) in enumerate(served.items()):
                if len(own := np.flatnonzero(folds[run] == place)):
                    if values is None:
                        found[run.start + own] = predictor.evaluate(x[own], rows[run.start + own])[0]
                    else:
                        matrix = partial(_rows_of, x, own)
                        found[run.start + own] = lines[column][1].finish(values[own, column], matrix)[0]
        prediction[slice(None) if wanted is None else wanted] = found
    return prediction


def _rows_of(x: Floats, rows: Integers, some: Mask) -> Floats:
    return x[rows[some]]


def _linear_models(predictors: Sequence[Predictor]) -> list[tuple[Linear, Model]]:
    """Each one with its function, if they are few and all linear."""
    lines = [(one.function, one) for one in predictors if isinstance(one, Model) and isinstance(one.function, Linear)]
    imputes = any(one.design.averages for one in predictors)
    return lines if len(lines) == len(predictors) <= MOST_JOINED and not imputes else []

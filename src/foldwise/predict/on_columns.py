"""A predictor as a function of the table's own columns, which is how users think of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats, Integers, runs
from foldwise.predict.predictor import Model, Predictor
from foldwise.predict.retransformed import Retransformed
from foldwise.solvers.fixed_effects import WithEffects
from foldwise.solvers.linear import Linear
from foldwise.tables.expressions import Expression, with_computed
from foldwise.terms.term import Term


@dataclass(frozen=True)
class LinearModel:
    """A predictor whose prediction is link(level + the sum of its design's weighted columns)."""

    line: Linear
    effects: tuple[Floats, ...]  # for the last columns, which number labels
    link: Callable[[Floats], Floats]
    is_direct: bool  # whether the link only caps predictions

    @classmethod
    def of(cls, predictor: Predictor) -> LinearModel | None:
        model = predictor.inner if isinstance(predictor, Retransformed) else predictor
        if not (isinstance(model, Model) and isinstance(function := model.function, Linear | WithEffects)):
            return None
        line, effects = (function, ()) if isinstance(function, Linear) else (function.line, function.effects)
        if isinstance(predictor, Retransformed):
            return cls(line, effects, lambda values: predictor.smeared(model.output(values)), False)
        return cls(line, effects, model.output, model.output.power == 1)

    @property
    def level(self) -> float:
        return float(self.line.level[0])

    def weighted(self, x: Floats, span: slice = slice(0, None)) -> Floats:
        """Each column's share of the sum, for the columns in the span. It overwrites those of `x`."""
        x, centre = x[:, span], self.line.centre[span]
        x[:, : len(centre)] -= centre
        x[:, : len(centre)] *= self.line.weights[span, 0]
        for place in range(len(centre), x.shape[1]):
            x[:, place] = self.effects[span.start + place - len(self.line.centre)][x[:, place].astype(np.intp), 0]
        return x


def selected(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """polars' own selection would take a name like ^x$ for a pattern."""
    return frame if names == frame.columns else pl.DataFrame([*map(frame.get_column, names)])


class OnColumns:
    def __init__(self, predictor: Predictor, computed: Sequence[Expression]) -> None:
        by_name, names = {one.name: one for one in computed}, predictor.design.names if computed else ()
        self.predictor, self.computed = predictor, [by_name[name] for name in names if name in by_name]
        self.linear = LinearModel.of(predictor)

    @cached_property
    def reads(self) -> dict[str, list[str]]:
        """The table's columns behind each name that the design reads."""
        return {name: [name] for name in self.predictor.design.names} | {one.name: one.reads for one in self.computed}

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(chain.from_iterable(self.reads.values())))

    def own(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Only the columns that are read. If none are, one is kept, which says how many rows there are."""
        return selected(frame, self.columns or frame.columns[:1])

    def predict(self, frame: pl.DataFrame) -> Floats:
        return self._in_runs(self.predictor.predict, frame)

    def matrix(self, frame: pl.DataFrame) -> Floats:
        return self._in_runs(self.predictor.design.encode, frame)

    @property
    def is_separable(self) -> bool:
        """Whether the prediction is link(level + a part for each column)."""
        return self._owners is not None

    @property
    def is_additive(self) -> bool:
        """Whether, short of a cap, those parts add up to the prediction itself."""
        return bool(self.linear and self.linear.is_direct and self.is_separable)

    def parts(self, frame: pl.DataFrame) -> Floats:
        """For a separable predictor: (rows, columns)."""
        linear, owners = self.linear, self._owners
        assert linear and owners is not None
        order = np.argsort(owners, kind="stable")
        starts, in_order = np.flatnonzero(np.diff(owners[order], prepend=-1)), (np.diff(owners) >= 0).all()

        def summed(rows: pl.DataFrame) -> Floats:
            x = linear.weighted(self.predictor.design.encode(rows))
            x = x if in_order else x[:, order]
            return x if len(starts) == len(owners) else np.add.reduceat(x, starts, axis=1)

        return self._in_runs(summed, frame)

    def rewrite(self, x: Floats, cells: pl.Series) -> list[slice]:
        """For a separable predictor: write one column's terms into a design matrix, and say where they are."""
        frame, spans = with_computed(cells.to_frame(), self.computed), self._spans[cells.name]
        with np.errstate(all="ignore"):
            for term, span in spans:
                term.write(frame, x[:, span], x[:, : span.start])
        return [span for _, span in spans]

    def part(self, cells: pl.Series) -> Floats:
        """One column of `parts`, at the cost of that column alone."""
        assert self.linear
        x = np.empty((len(cells), self.predictor.design.width), order="F")
        return np.asarray(sum(self.linear.weighted(x, span).sum(axis=1) for span in self.rewrite(x, cells)))

    @cached_property
    def _spans(self) -> dict[str, list[tuple[Term, slice]]]:
        assert self._owners is not None
        found: dict[str, list[tuple[Term, slice]]] = {}
        for term, span in self.predictor.design.spans:
            found.setdefault(self.columns[self._owners[span.start]], []).append((term, span))
        return found

    @cached_property
    def _owners(self) -> Integers | None:
        """For each column of the design, the one column of the table that it is made of."""
        if not self.linear:
            return None
        places, owners = {name: place for place, name in enumerate(self.columns)}, list[int]()
        for term, _ in self.predictor.design.spans:
            own = {places[column] for name in term.reads for column in self.reads[name]}
            if not term.reads:
                own = {owners[place] for place in np.unique(term.derived_from)}
            if len(own) != 1:
                return None
            owners += [*own] * term.width
        return np.array(owners, dtype=int)

    def _in_runs(self, function: Callable[[pl.DataFrame], Floats], frame: pl.DataFrame) -> Floats:
        steps = runs(frame.height, self.predictor.design.rows_in(4_000_000, least=1000)) or [slice(0)]
        with np.errstate(all="ignore"):  # a changed row may leave an expression undefined
            found = [function(with_computed(frame[some] if steps[1:] else frame, self.computed)) for some in steps]
        return found[0] if len(found) == 1 else np.concatenate(found)

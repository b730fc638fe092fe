"""Training rows on which a predictor is tried with some columns changed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from foldwise.linalg.arrays import Floats, runs
from foldwise.predict.on_columns import OnColumns
from foldwise.tables.dataset import Chunk

FIRST_ROWS = 48  # on which every change is tried
WORK, PREDICTIONS = 6e9, (10_000, 80_000)  # a budget for one set of changes, in operations, and its limits
CELLS_AT_ONCE = 2_000_000
GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Change:
    """New cells for some columns: one for each of a probe's rows, or one for all."""

    cells: Sequence[pl.Series]
    signs: Floats | None = None  # -1 for a row whose change is to count backwards
    start: pl.Series | None = None  # one cell that all rows move from, in place of their own
    support: float = np.inf  # for a label, how many training rows have it, or have the start if those are fewer

    def of(self, rows: slice) -> Change:
        cells = [one if len(one) == 1 else one[rows] for one in self.cells]
        return Change(cells, None if self.signs is None else self.signs[rows], self.start)

    @property
    def origin(self) -> Change | None:
        return None if self.start is None else Change([self.start])


class Probe:
    def __init__(self, model: OnColumns, rows: pl.DataFrame, weights: Floats, usual: Floats | None = None) -> None:
        self.model, self.rows, self.shares = model, model.own(rows), weights / weights.sum()
        self.usual = model.predict(self.rows) if usual is None else usual

    @classmethod
    def spread_over(cls, model: OnColumns, sample: Chunk, most: int) -> Probe:
        """On up to `most` rows, in such an order that the first few of them already span the predictions."""
        sample = sample.thinned(4 * most)
        usual = model.predict(frame := model.own(sample.frame))
        rows = np.argsort(usual, kind="stable")[np.argsort((np.arange(len(usual)) + 0.5) * GOLDEN % 1)][:most]
        return cls(model, frame[rows], sample.weights[rows], usual[rows])

    def first(self, count: int, model: OnColumns | None = None) -> Probe:
        usual = None if model else self.usual[:count]
        return Probe(model or self.model, self.rows[:count], self.shares[:count], usual)

    @property
    def count(self) -> int:
        return len(self.usual)

    @property
    def budget(self) -> int:
        """How many predictions one set of changes may cost."""
        return int(np.clip(WORK / (self.model.predictor.stored_entries + 1), *PREDICTIONS))

    @property
    def mean(self) -> float:
        return float(self.shares @ self.usual)

    def moves(self, changes: Sequence[Change], rows: slice = slice(None)) -> Floats:
        """How far each change moves each of these rows' predictions, (changes, rows). They share any `start`."""
        origin = changes[0].origin if changes else None
        moves = self._moves([*changes, *filter(None, [origin])], rows)
        return moves[:-1] - moves[-1] if origin else moves

    def _moves(self, changes: Sequence[Change], rows: slice) -> Floats:
        changes, usual = [change.of(rows) for change in changes], self.usual[rows]
        if self.model.is_separable:
            found = self._by_parts(changes, rows)
        else:
            steps = runs(len(changes), CELLS_AT_ONCE // (len(usual) * self.rows.width) + 1)
            by_step = (self.model.predict(self.changed(changes[some], rows)) for some in steps)
            found = [one - usual for values in by_step for one in values.reshape(len(usual), -1).T]
        signed = [
            one if change.signs is None else one * change.signs for one, change in zip(found, changes, strict=True)
        ]
        return np.reshape(signed, (len(changes), len(usual)))

    def mean_moves(self, changes: Sequence[Change], tolerance: float) -> tuple[Floats, Floats]:
        """The mean of `moves` over all the rows, and its standard error, which is brought below the tolerance.

        Every change is tried on the first rows. Those moves are regressed on what is known of all the rows: their
        predictions, and their moves under a few of the changes. More of either is added until the error is small.
        """
        count = self.count if self.model.is_separable else min(max(FIRST_ROWS, 400 // len(changes)), self.count)
        moves, known = self.moves(changes, slice(count)), [np.ones(self.count), self.usual - self.mean]
        while count < self.count and np.isfinite(moves).all():
            basis, share = np.column_stack(known), self.shares[:count, None] / self.shares[:count].sum()
            unit = np.abs(basis).max(axis=0) + 1e-300
            fitted = np.linalg.lstsq(basis[:count] * share**0.5 / unit, moves.T * share**0.5)[0]
            left = moves.T - basis[:count] / unit @ fitted
            rare = 1 + FIRST_ROWS / count  # allows for large moves that have not been seen yet
            errors = (
                np.linalg.norm(share * left, axis=0) * np.sqrt(1 - count / self.count) * count / (count - len(known))
            )
            if rare * errors.max() <= tolerance or moves.size + (len(known) - 2) * self.count > self.budget:
                return self.shares @ basis / unit @ fitted, errors
            if self.count < moves.size and len(known) < count / 16:
                known.append(np.nan_to_num(self.moves([changes[int(errors.argmax())]])[0]))
            else:
                moves = np.hstack([moves, self.moves(changes, slice(count, count := min(2 * count, self.count)))])
        return moves @ self.shares[:count] / self.shares[:count].sum(), np.zeros(len(changes))

    def changed(self, changes: Sequence[Change], rows: slice = slice(None)) -> pl.DataFrame:
        """Each row under each of the changes, which have been cut to these rows."""
        frame = self.rows[rows]
        count, new = frame.height, dict[str, list[tuple[int, pl.Series]]]()
        for place, change in enumerate(changes):
            for cells in change.cells:
                new.setdefault(cells.name, []).append((place, cells))
        unchanged = pl.Series(repeated := np.arange(count, dtype=np.uint32).repeat(len(changes)))

        def column(cells: pl.Series) -> pl.Series:
            if cells.name not in new:
                return cells[unchanged]
            places, pool, start = repeated.copy(), [cells], count
            for place, values in new[cells.name]:
                places[place :: len(changes)] = start + np.arange(len(values))
                pool.append(values)
                start += len(values)
            return pl.concat(pool)[places]

        return pl.DataFrame([*map(column, frame)])

    @cached_property
    def _parts(self) -> tuple[Floats, dict[str, Floats]]:
        """For a separable model: the sum that goes into its link, and each column's part of that."""
        assert self.model.linear
        parts = self.model.parts(self.rows)
        return self.model.linear.level + parts.sum(axis=1), dict(zip(self.model.columns, parts.T, strict=True))

    def _by_parts(self, changes: Sequence[Change], rows: slice) -> list[Floats]:
        assert self.model.linear
        (total, parts), link, found = self._parts, self.model.linear.link, list[Floats]()
        usual = link(total[rows])
        for change in changes:
            shift = sum(self.model.part(cells) - parts[cells.name][rows] for cells in change.cells)
            found.append(link(total[rows] + shift) - usual)
        return found

"""What drives the chosen model. Beyond its importances, that is worked out only when it is first wanted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from foldwise.linalg.arrays import search_sorted
from foldwise.predict.contributions import MOST_COLUMNS, contributions
from foldwise.predict.doubt import Doubt
from foldwise.predict.drift import Profile
from foldwise.predict.effects import Effects
from foldwise.predict.importance import Group, group_name, importance_table, importances, overlapping
from foldwise.predict.on_columns import OnColumns, selected
from foldwise.predict.reference import Reference
from foldwise.predict.retransformed import Retransformed
from foldwise.results import Deferred, Drivers
from foldwise.search.assessment import Validation
from foldwise.search.job import Job
from foldwise.search.refit import Refit
from foldwise.tables.dataset import Chunk
from foldwise.tables.expressions import as_text
from foldwise.validation.calibration import Calibration

LEADING_TERMS = 5
WORST_MISSES, NAMED_COLUMNS = 3, 5
EXPLAINED: dict[str, Any] = {"row": pl.Int64} | dict.fromkeys(("actual", "prediction", "baseline"), pl.Float64)
EXPLAINED |= {"column": pl.String, "value": pl.String, "contribution": pl.Float64}


@dataclass(frozen=True)
class Examined:
    """A final predictor, and the surveyed rows with the target in its own units."""

    model: OnColumns
    sample: Chunk
    seed: int

    @classmethod
    def of(cls, job: Job, validation: Validation, final: Refit) -> Examined:
        sample, target = validation.training.survey.sample, job.roles.target.name
        if not validation.training.survey.sampled:  # these may be views of the user's arrays, which could change later
            sample = sample.take(np.arange(len(sample.y)))
        if job.options.resolved:
            sample = replace(sample, y=sample.frame[target].to_numpy())
        elif labels := [one.name for one in validation.training.survey.columns if one.kind == "category"]:
            # Numbered ids were read as numbers, but new rows give them as labels.
            texts = [as_text(sample.frame.get_column(name)).alias(name) for name in labels]
            sample = replace(sample, frame=sample.frame.with_columns(texts))
        return cls(OnColumns(final.predictor, job.roles.computed), sample, job.options.seed)

    @cached_property
    def _read(self) -> Chunk:
        """The sample with only the columns that the model reads."""
        return replace(self.sample, frame=self.model.own(self.sample.frame))

    @cached_property
    def groups(self) -> list[Group]:
        return overlapping(self._read.frame, self.model.columns)

    @cached_property
    def importances(self) -> pl.DataFrame:
        return importance_table(self.groups, importances(self.model, self._read, self.groups, self.seed))

    @cached_property
    def _by_column(self) -> dict[str, float]:
        return dict(self.importances.select("column", "importance").iter_rows())

    def sizes(self) -> dict[str, float]:
        """How far each source alone moves the value on the scale that was fitted, which a gap in it leaves unknown."""
        model, predictor = self.model, self.model.predictor
        by_column = self._by_column
        if isinstance(predictor, Retransformed) or (model.is_separable and len(self.groups) < len(model.columns)):
            inner = OnColumns(predictor.inner, model.computed) if isinstance(predictor, Retransformed) else model
            alone = importances(inner, self._read, [(name,) for name in model.columns], self.seed)
            by_column = dict(zip(model.columns, alone.tolist(), strict=True))
        sources = (part.source for part in predictor.design.parts if part.source)
        return {one.name: max(by_column[name] for name in model.reads[one.column]) for one in sources}

    @cached_property
    def reference(self) -> Deferred[Reference]:
        return Deferred(lambda: self.reference_of(self.model))

    @property
    def profile(self) -> Deferred[Profile]:
        return Deferred(lambda: Profile.of(selected(self.sample.frame, self.model.columns)))

    def reference_of(self, model: OnColumns) -> Reference:
        return Reference.of(model, self.sample, self._by_column, self.seed)


def drivers_of(
    job: Job, validation: Validation, examined: Examined, doubt: Doubt | None, calibration: Calibration
) -> Drivers:
    """Nothing that is deferred reads the table again, since its files or its cluster may be gone by then."""
    computed, assessed = job.roles.computed, validation.assessed
    effects = Effects(examined.model, examined.sample, examined.importances, doubt, calibration)
    by_fold = [OnColumns(one, computed) for one in assessed.predictors] if assessed else []
    held_out = assessed.held_out if assessed else pl.DataFrame()
    leading, explained = partial(effects.slopes, LEADING_TERMS), partial(_explained, examined, held_out, by_fold)
    return Drivers(Deferred(effects.curves), Deferred(effects.slopes), Deferred(leading), Deferred(explained))


def _explained(examined: Examined, held_out: pl.DataFrame, by_fold: Sequence[OnColumns]) -> pl.DataFrame:
    """A typical row and the worst misses, each explained by the model that predicted it when it was held out.

    Columns that overlap have one line and no value, since their separate contributions may be huge and cancel.
    """
    sample, found = examined.sample, list[tuple[object, ...]]()
    if by_fold and examined.model.columns and len(examined.model.columns) <= MOST_COLUMNS:
        rows = held_out.filter(pl.col("repeat") == 0, pl.col("row").is_in(sample.row))
        rows = rows.sort((pl.col("actual") - pl.col("prediction")).abs(), descending=True, maintain_order=True)
        # The typical row has a middling error, and a middling prediction among those.
        middling = rows.with_row_index("place")[2 * rows.height // 5 : 3 * rows.height // 5 + 1].sort(
            "prediction", "place"
        )
        chosen = dict.fromkeys([*middling["place"][middling.height // 2 :][:1], *range(min(WORST_MISSES, rows.height))])
        for row in (rows.row(place, named=True) for place in chosen):
            model, place = by_fold[row["fold"]], int(search_sorted(sample.row, row["row"]))
            frame, reference = sample.frame[place : place + 1], examined.reference.value
            if not model.columns or {*model.columns} - {*examined.model.columns}:
                continue  # the fold chose the mean, or kept a column that the whole table's search left out
            if any(frame[one.column].dtype == pl.String for one, _, _ in model.predictor.design.inputs if one.numeric):
                continue  # the fold took for a number what the whole table's search read as ids
            if model.is_additive or examined.model.is_additive:
                reference = examined.reference_of(model)
            (parts,) = contributions(model, reference, frame, np.array([row["prediction"]]))
            by_column = dict(zip(model.columns, parts.tolist(), strict=True))
            sums = [(group, sum(by_column.get(name, 0.0) for name in group)) for group in examined.groups]
            sums.sort(key=lambda pair: -abs(pair[1]))
            head, rest = (row["row"], row["actual"], row["prediction"], reference.baseline), sums[NAMED_COLUMNS:]
            for group, part in sums[:NAMED_COLUMNS]:
                value = "" if group[1:] else as_text(frame.get_column(group[0]))[0]
                found.append((*head, group_name(group), value, part))
            found += [(*head, None, None, sum(part for _, part in rest))] * bool(rest)
    return pl.DataFrame(found, EXPLAINED, orient="row")

"""What every model family works from: the rows, the plan of folds, and the designs built so far."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import Floats, Mask
from foldwise.linalg.moments import Moments
from foldwise.predict.predictor import Output
from foldwise.search.folding import Folding
from foldwise.search.options import Options
from foldwise.solvers.losses import Loss
from foldwise.solvers.splits import CrossValidation
from foldwise.tables.blocks import Rows, subset
from foldwise.tables.dataset import Chunk, Dataset
from foldwise.tables.summaries import Summaries, summarise_subfolds
from foldwise.terms.building import Builder, Recipe
from foldwise.terms.design import Design
from foldwise.terms.rows import DesignRows
from foldwise.terms.survey import Survey
from foldwise.validation.plans import Plan

MOST_SUMMARY_BYTES = 6e9
MOST_SETTINGS = 50


@dataclass(frozen=True)
class Census:
    """The target in each subfold."""

    sums: Floats  # (4, subfolds): rows, weight, weighted target, log weight
    low: Floats
    high: Floats

    def __add__(self, other: "Census") -> "Census":
        return Census(self.sums + other.sums, np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    def rows(self, subfolds: Mask) -> int:
        return int(self.sums[0, subfolds].sum())

    def weight(self, subfolds: Mask) -> float:
        return float(self.sums[1, subfolds].sum())

    def mean(self, subfolds: Mask) -> float:
        return float(self.sums[2, subfolds].sum() / self.weight(subfolds))

    def suits_logs(self, subfolds: Mask) -> bool:
        """Whether the targets are positive, and spread widely enough for a logarithm to differ from a line."""
        low, high = self.extent(subfolds)
        return 0 < 3 * low < high

    def extent(self, subfolds: Mask) -> tuple[float, float]:
        return float(self.low[subfolds].min()), float(self.high[subfolds].max())


class Encoded:
    """The rows under one design, and their summaries, made when first needed."""

    def __init__(self, design: Design, rows: Rows, subfolds: int, log_target: bool = False) -> None:
        self.design, self.rows, self.log_target, self._subfolds = design, rows, log_target, subfolds
        self._summaries: dict[type[Moments], Summaries] = {}

    def summaries(self, kind: type[Moments]) -> Summaries:
        if kind not in self._summaries:
            width = self.rows.width
            if self.rows.count > width and 8 * self._subfolds * width**2 > MOST_SUMMARY_BYTES:
                raise FoldwiseError(
                    f"{self._subfolds:,} folds of {width:,} columns need too much memory. Use fewer of either."
                )
            self._summaries[kind] = summarise_subfolds(self.rows, kind)
        return self._summaries[kind]


class Study:
    def __init__(self, dataset: Dataset, survey: Survey, folding: Folding, options: Options) -> None:
        plan, self.groups, self.times = folding.plan, folding.groups, folding.times
        self.dataset, self.survey, self.options = dataset, survey, options
        if len(weights := np.sort(survey.sample.weights)) > 1 and weights[-1] > 1e12 * weights[:-1].sum():
            raise FoldwiseError(
                f"One row's weight, {weights[-1]:g}, is over 1e12 times all the others together, which leaves "
                f"nothing to validate on. Check {dataset.weights!r}."
            )
        self.builder = Builder(survey, dataset.count)
        self.census = _census(dataset, plan)
        selection = self._playable(plan.selection)
        if selection.splits == ():
            raise FoldwiseError(
                f"With {plan.description}, no split has both training and held-out rows. Choose another --cv."
            )
        outer = [replace(fold, contest=self._playable(fold.contest)) for fold in plan.outer]
        outer = [fold for fold in outer if self.census.rows(fold.split.test) and fold.contest.splits != ()]
        self.plan = replace(plan, selection=selection, outer=tuple(outer))
        absolute = options.loss == "absolute" or (options.loss is None and options.model == "lad")
        self.loss = Loss((options.quantile or 0.5) if absolute else None)
        self._forecasts = self.times is not None or any(source.aspect == "days" for source in survey.sources)
        self.notes: list[str] = []
        self._encoded: dict[tuple[Recipe | None, bool], Encoded] = {}
        self._designs: dict[Recipe | None, Design] = {None: Design(())}

    @cached_property
    def everything(self) -> Mask:
        return self.plan.selection.subfolds

    @cached_property
    def replicated(self) -> bool:
        """Whether the rows repeat a few settings of the features, so that no fold holds a setting out."""
        sources, frame = self.survey.sources, self.survey.sample.frame
        if self.groups or self.times or not any(source.numeric for source in sources):
            return False
        columns = [frame.get_column(name) for name in dict.fromkeys(source.column for source in sources)]
        most = min(frame.height // 2, MOST_SETTINGS)
        return (
            all(column.head(2000).n_unique() <= most for column in columns) and pl.DataFrame(columns).n_unique() <= most
        )

    def design(self, recipe: Recipe | None) -> Design:
        """None is the design with no columns."""
        if recipe is not None and recipe not in self._designs:
            self._designs[recipe] = self.builder.design(recipe)
        return self._designs[recipe]

    def encoded(self, recipe: Recipe | None, log_target: bool = False) -> Encoded:
        if (recipe, log_target) not in self._encoded:
            rows = DesignRows(self.dataset, self.design(recipe), self.plan.assignment, log_target)
            often = self.options.model == "lad" or (self.options.model != "auto" and self.plan.selection.splits is None)
            self._encoded[recipe, log_target] = Encoded(rows.design, rows.kept(often), self.plan.subfolds, log_target)
        return self._encoded[recipe, log_target]

    def among(self, rows: Rows, subfolds: Mask) -> Rows:
        return subset(rows, subfolds, self.census.rows(subfolds))

    def output(self, subfolds: Mask, power: float = 1.0, straight: bool = False) -> Output:
        """The automatic search holds predictions within reach of the targets that it trained on."""
        if self.options.model != "auto":
            return Output()
        low, high = self.census.extent(subfolds)
        # A forecast along a straight trend is meant to leave the range that it has seen.
        margin = (high - low) * (20 if straight and self._forecasts else 1)
        return Output(low - margin if power == 1 else low / 4, high + margin, power)

    def _playable(self, contest: CrossValidation) -> CrossValidation:
        rows = self.census.rows
        if contest.splits is None:
            return contest if rows(contest.subfolds) > 1 else replace(contest, splits=())
        return replace(contest, splits=tuple(s for s in contest.splits if rows(s.train) and rows(s.test)))


def _census(dataset: Dataset, plan: Plan) -> Census:
    subfolds, assignment = plan.subfolds, plan.assignment

    def tally(chunk: Chunk) -> Census:
        sums, low, high = np.zeros((4, subfolds)), np.full(subfolds, np.inf), np.full(subfolds, -np.inf)
        weight = chunk.weights
        for subfold in assignment(chunk).T.astype(np.intp):
            sums += [
                np.bincount(subfold, values, subfolds) for values in (None, weight, weight * chunk.y, np.log(weight))
            ]
            np.minimum.at(low, subfold, chunk.y)
            np.maximum.at(high, subfold, chunk.y)
        return Census(sums, low, high)

    return dataset.reduce(assignment.names, tally, Census.__add__)

"""The training set that every family of models works from."""

from dataclasses import dataclass, replace

import numpy as np

from foldwise.linalg.arrays import Mask
from foldwise.solvers.choice import require_summary_memory
from foldwise.solvers.folded import FoldedRows
from foldwise.solvers.output import Output
from foldwise.solvers.splits import Split
from foldwise.tables.dataset import Chunk, Dataset
from foldwise.tables.runners import Threads
from foldwise.terms.design import Design
from foldwise.terms.recipes import EveryColumn, Recipe
from foldwise.terms.rows import DesignRows
from foldwise.terms.survey import Survey
from foldwise.validation.plans import Plan
from foldwise.validation.targets import TargetSummary

MOST_SAMPLED_WITHIN = 5000
LEAST_SHARE = 0.7


class Encoder:
    """Makes each recipe's design and rows once, so that families with the same terms share one pass."""

    def __init__(self, dataset: Dataset, survey: Survey, plan: Plan, targets: TargetSummary) -> None:
        self._dataset, self._survey, self._plan, self._targets = dataset, survey, plan, targets
        self._designs: dict[Recipe, Design] = {}
        self._rows: dict[tuple[Recipe, float], FoldedRows] = {}

    def design(self, recipe: Recipe) -> Design:
        if isinstance(recipe, EveryColumn) and recipe.most_labels and not self._survey.labels:
            recipe = replace(recipe, most_labels=None)  # with no labels to pool, the two are the same
        if recipe not in self._designs:
            self._designs[recipe] = recipe.design(self._survey, self._dataset.count)
        return self._designs[recipe]

    def rows(self, recipe: Recipe, power: float = 1.0, room: int = 1) -> FoldedRows:
        """Their targets are raised to the power, or at zero are logarithms."""
        if (key := (recipe, power)) not in self._rows:
            require_summary_memory(self._dataset.count, self.design(recipe).width, len(self._targets.sizes))
            target = (lambda y: y) if power == 1 else Output(power=power).transformed
            rows = DesignRows(self._dataset, self.design(recipe), self._plan.assignment, target)
            self._rows[key] = FoldedRows(rows.kept(room), self._targets.sizes, self._plan.everything)
        return self._rows[key]


@dataclass(frozen=True)
class TrainingSet:
    """The rows that are not test rows, what a survey found in them, and their folds."""

    dataset: Dataset
    survey: Survey
    plan: Plan
    targets: TargetSummary
    encoder: Encoder

    @classmethod
    def of(cls, dataset: Dataset, survey: Survey, plan: Plan) -> TrainingSet:
        targets = TargetSummary.of(dataset, plan)
        plan = plan.without_empty_splits(targets.sizes)
        return cls(dataset, survey, plan, targets, Encoder(dataset, survey, plan, targets))

    @property
    def everything(self) -> Mask:
        return self.plan.everything

    @property
    def is_local(self) -> bool:
        """Whether a pass over the rows uses one thread, so that other work may run beside it."""
        return len(self.dataset.parts) == 1 and isinstance(self.dataset.runner, Threads)

    def outer_set(self, split: Split) -> Mask | None:
        """The training set of the outer fold that holds out all that this split does, unless it is much the smaller.

        A costly model that has been fitted to that set can stand in for one fitted to the split's own.
        """
        sizes = self.targets.sizes
        for fold in () if self.plan.times else self.plan.outer:
            train = split.train & fold.split.train
            if (
                not (split.test & ~fold.split.test).any()
                and sizes[train].sum() > LEAST_SHARE * sizes[split.train].sum()
            ):
                return train
        return None

    def of_target(self, name: str) -> TrainingSet:
        """The same rows and folds with another target, which the survey's sample must hold."""
        if name == self.dataset.target:
            return self
        dataset, sample = replace(self.dataset, target=name), self.survey.sample
        surveyed = replace(self.survey, sample=replace(sample, y=sample.frame[name].to_numpy()), dataset=dataset)
        return replace(self, dataset=dataset, survey=surveyed, targets=TargetSummary.of(dataset, self.plan))

    def sample_within(self, among: Mask) -> Chunk:
        """The surveyed rows that are in these subfolds."""
        sample = self.survey.sample.thinned(MOST_SAMPLED_WITHIN)
        return sample.take(np.flatnonzero(among[self.plan.assignment(sample)].any(axis=1)))

    def within(self, among: Mask) -> Dataset:
        """The rows of these subfolds."""
        assignment = self.plan.assignment

        def wanted(chunk: Chunk) -> Mask:
            return np.asarray(among[assignment(chunk)].any(axis=1))

        return self.dataset.where(wanted, assignment.names)

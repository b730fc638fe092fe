"""Kernel ridge with a kernel learned from the rows, which is the most flexible model of the automatic search.

Learning looks at the target, so it is done again within each outer fold, on that fold's training rows alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from foldwise.linalg.arrays import Floats, Mask
from foldwise.linalg.moments import Products
from foldwise.linalg.threads import each, one_blas_thread
from foldwise.predict.predictor import Model
from foldwise.search import policy
from foldwise.search.families.family import Candidate, Family, Form, Scored
from foldwise.search.options import Options
from foldwise.search.training import TrainingSet
from foldwise.solvers.choice import LEARNED, kernel_solver
from foldwise.solvers.exact_kernel import ExactKernel
from foldwise.solvers.expansion import ScaledKernel
from foldwise.solvers.folded import FoldedRows
from foldwise.solvers.kernels import standardisation
from foldwise.solvers.mixture import Inputs, Mixture, learn
from foldwise.solvers.nystrom import landmarks
from foldwise.solvers.output import Output
from foldwise.solvers.path import Specification, ridge_point
from foldwise.solvers.penalties import Penalties
from foldwise.solvers.solver import Solver
from foldwise.solvers.splits import CrossValidation
from foldwise.tables.blocks import ArrayRows, Block, Rows
from foldwise.terms.category import Category
from foldwise.validation.targets import TargetSummary

TRANSFORMS = {1.0: "", 0.5: ", square-root target", 0.0: ", log target"}
LEARNING_WORK = 1e5  # roughly, for each sampled row


@dataclass(frozen=True)
class Learned:
    kernel: Mixture
    alpha: float
    output: Output


def suits_logs(targets: TargetSummary, among: Mask) -> bool:
    """Whether the targets are positive, and spread widely enough for a logarithm to differ from a line."""
    low, high = targets.extent(among)
    return 0 < policy.LOG_RANGE * low < high


class LearnedFamily(Family):
    def __init__(self, training: TrainingSet, options: Options, form: Form) -> None:
        super().__init__(training, options, form)
        rows, budget = training.dataset.count, LEARNED[options.effort or "normal"]
        share = np.clip((policy.FULL_LANDMARK_ROWS / rows) ** 0.5, policy.LEAST_LANDMARK_SHARE, 1)
        self._landmarks = None if budget.is_exact(rows) else int(budget.landmarks * share)
        most = min(policy.MOST_LEARNING_ROWS, policy.MOST_LEARNING_ENTRIES // self.design.width)
        sample = training.survey.sample.thinned(max(most, budget.most_exact_rows))
        x, subfold = self.design.encode(sample.frame), training.plan.assignment(sample)
        self._centre, self._unit = standardisation(x, sample.weights, self.design.layout.standardised)
        self._sample = Block(x, sample.y[:, None], sample.weight, sample.number, subfold)
        self._models: dict[bytes, Model] = {}

    @property
    def notes(self) -> list[str]:
        count = self._landmarks
        return [f"Kernel models use up to {count:,} landmarks (the Nystrom method)."] if count else []

    def compare(self, runs: Sequence[CrossValidation]) -> list[Scored]:
        work = LEARNING_WORK * self._sample.count
        with one_blas_thread():
            learned = list(zip(runs, each(lambda run: self._learned(run.among), runs, work), strict=True))
            # On landmarks each pass is parallel already.
            return list(each(lambda pair: self._scored(*pair), learned, 0 if self._landmarks else work))

    def fit(self, among: Mask, candidate: Candidate) -> Model:
        if among.tobytes() not in self._models:
            with one_blas_thread():
                self._keep(among, *self._solver(among, self._learned(among)))
        return self._models[among.tobytes()]

    def _scored(self, run: CrossValidation, learned: Learned) -> Scored:
        solver, output = self._solver(run.among, learned)
        (scores,) = solver.validate([run], replace(self.scoring, output=lambda _: output))
        self._keep(run.among, solver, output)
        transform = "learned scales" + TRANSFORMS[output.power]
        return Scored([Candidate(self, learned.alpha, None, transform, policy.KERNEL_OPTIMISM)], scores)

    def _solver(self, among: Mask, learned: Learned) -> tuple[Solver, Output]:
        """Transforming back falls short on average, so the output gets a factor that restores the total."""
        block, output, alphas = self._sample.take(self._sample.within(among)), learned.output, np.array([learned.alpha])
        kernel, points = ScaledKernel(learned.kernel, self._centre, self._unit), None
        rows: Rows = ArrayRows(replace(block, y=output.transformed(block.y)))
        if self._landmarks:
            rows, metric = (
                self.training.encoder.rows(self.form.recipe, output.power).subset(among),
                learned.kernel.metric,
            )
            points = (
                landmarks(kernel.scaled(block.x) * metric, block.weights, self._landmarks, self.options.seed) / metric
            )
        data = FoldedRows(rows, self.training.targets.sizes, among)
        solver = kernel_solver(data, Penalties(alphas), True, kernel, points, rough=True)
        if output.power != 1:
            if isinstance(solver, ExactKernel):
                fitted: Floats = data.block.y - solver.left_out(among, alphas)[:, 0]
            else:
                block = block.take(slice(None, None, 4))  # these are enough for a mean
                fitted = solver.fit(among, alphas).predict(block.x)
            output = replace(output, factor=float((block.weights @ block.y / (block.weights @ output(fitted)))[0]))
        return solver, output

    def _keep(self, among: Mask, solver: Solver, output: Output) -> None:
        self._models[among.tobytes()] = Model(self.design, solver.fit(among, solver.penalties.alphas), output)

    def _learned(self, among: Mask) -> Learned:
        block, layout = self._sample.take(self._sample.within(among)), self.design.layout
        x, y, weight = (block.x - self._centre) * self._unit, block.y[:, 0], block.weights
        output, weights = self._pilot(x, y, weight, among)

        # Each category's labels also get a place on a line, by their weights in the pilot fit.
        embedding = []
        for term, span in self.design.spans_of(Category):
            if 2 < term.width <= len(y) / policy.ROWS_PER_EMBEDDED_LABEL:
                places = np.zeros(self.design.width)
                places[span] = weights[span]
                if (spread := (x[:, span] @ places[span]).std()) > 0:
                    embedding.append(places / spread)

        # Neighbouring columns share a scale if they belong to one term, and are all or none of them its curve.
        first = np.append(True, (np.diff(layout.term) > 0) | np.diff(layout.curved) | layout.standardised[:-1])
        group = np.cumsum(np.append(first, np.ones(len(embedding), dtype=bool))) - 1
        start = np.append(
            np.where(layout.curved, policy.CURVE_SCALE, 1)[first], [policy.EMBEDDING_SCALE] * len(embedding)
        )
        given = Inputs(x, np.reshape(embedding, (-1, self.design.width)).T, group, start, ~layout.curved * 1.0)
        steps = policy.LEARNING_STEPS[self.options.effort or "normal"]
        return Learned(*learn(given, output.transformed(y), weight, steps, self.options.seed), output)

    def _pilot(self, x: Floats, y: Floats, weight: Floats, among: Mask) -> tuple[Output, Floats]:
        """A quick straight ridge fit decides how to transform the target. Its weights come with that decision."""
        targets = np.column_stack([y, np.log(y)] if suits_logs(self.training.targets, among) else [y])
        alpha = policy.PILOT_PENALTY * weight.mean()
        path = ridge_point(Products.of(x, targets, weight), Specification(used=~self.design.layout.curved), alpha)
        line, slack = path.model(alpha), 1 - path.leverage(path.coordinates(x), weight, alpha)
        left_out = targets - (targets - line.predict(x)) / np.maximum(slack, 1e-3)[:, None]
        power = 1.0
        if targets.shape[1] > 1:
            back = self.output(among, 0.0)(left_out[:, 1])
            logged, plain = (weight @ (y - one) ** 2 for one in (back * (weight @ y) / (weight @ back), left_out[:, 0]))
            power = 0.0 if logged < policy.LOG_TARGET_GAIN * plain else 0.5 if logged < plain else 1.0
        return self.output(among, power), line.weights[:, int(power < 1)]

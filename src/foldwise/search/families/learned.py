"""Kernel ridge with a kernel learned from the rows, which is the most flexible model of the automatic search.

Learning looks at the target, so it is done again within each outer fold, on that fold's training rows alone. A small
table is solved exactly. A large one is solved on landmarks and then locally, and the candidates differ in the weight
of those local solves.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from foldwise.linalg.arrays import Floats, Integers, Mask
from foldwise.linalg.arrays import runs as runs_of
from foldwise.linalg.moments import Products
from foldwise.linalg.threads import each, one_blas_thread
from foldwise.predict.predictor import Model
from foldwise.results import Member
from foldwise.search import policy
from foldwise.search.families.family import BATCHES, Candidate, Family, Form, Scored
from foldwise.search.options import Options
from foldwise.search.training import TrainingSet
from foldwise.solvers.choice import LEARNED
from foldwise.solvers.exact_kernel import ExactKernel
from foldwise.solvers.expansion import ScaledKernel
from foldwise.solvers.folded import FoldedRows
from foldwise.solvers.kernels import standardisation
from foldwise.solvers.local import LocalExpansion, LocalProblem
from foldwise.solvers.mixture import Mixture
from foldwise.solvers.mixture_learning import Inputs, learn
from foldwise.solvers.nystrom import Nystrom, landmarks
from foldwise.solvers.output import Output
from foldwise.solvers.path import Specification, ridge_point
from foldwise.solvers.penalties import Penalties
from foldwise.solvers.solver import Function
from foldwise.solvers.splits import CrossValidation, Split
from foldwise.tables.blocks import ArrayRows, Block, concatenate
from foldwise.terms.category import Category
from foldwise.terms.coded import Codes
from foldwise.terms.rows import DesignRows
from foldwise.validation.targets import TargetSummary

TRANSFORMS = {1.0: "", 0.5: ", square-root target", 0.0: ", log target"}
LOCAL_SOLVES = {0.0: "", 0.5: ", local solves at half weight", 1.0: ", local solves"}
LEARNING_WORK = 1e5  # roughly, for each sampled row


@dataclass(frozen=True)
class Learned:
    kernel: Mixture
    alpha: float
    output: Output


@dataclass(frozen=True)
class Solved:
    """The fits to one set of subfolds. Each array has a column for each candidate."""

    functions: Callable[[float], Function]  # at each weight of the local solves
    block: Block  # of these rows, with their own targets
    fitted: Floats
    left_out: Floats
    held_out: Mapping[bytes, Floats]  # by each split's key


def _finished(values: Floats, outputs: Sequence[Output]) -> Floats:
    return np.column_stack([output(column) for output, column in zip(outputs, values.T, strict=True)])


def suits_logs(targets: TargetSummary, among: Mask) -> bool:
    """Whether the targets are positive, and spread widely enough for a logarithm to differ from a line."""
    low, high = targets.extent(among)
    return 0 < policy.LOG_RANGE * low < high


class LearnedFamily(Family):
    def __init__(self, training: TrainingSet, options: Options, form: Form) -> None:
        super().__init__(training, options, form)
        rows, budget = training.dataset.count, LEARNED[options.effort or "normal"]
        self._budget, self._exact = budget, budget.is_exact(rows)
        self._local_weights = (0.0,) if self._exact else policy.LOCAL_WEIGHTS
        most = min(policy.MOST_LEARNING_ROWS, policy.MOST_LEARNING_ENTRIES // self.design.width)
        self._sample = sample = self.encoded(training.survey.sample.thinned(max(most, budget.most_exact_rows)))
        self._centre, self._unit = standardisation(sample.x, sample.weights, self.design.layout.standardised)
        self._models: dict[bytes, tuple[Callable[[float], Function], list[Output]]] = {}

    @property
    def notes(self) -> list[str]:
        landmarks, local = self._budget.landmarks, self._budget.local_rows
        note = (
            f"Kernel models use up to {landmarks:,} landmarks (the Nystrom method), and local solves of {local:,} rows."
        )
        return [] if self._exact else [note]

    def compare(self, runs: Sequence[CrossValidation]) -> list[Scored]:
        """A kernel scores too well on the rows that it was learned from. So where possible, the first run is scored
        with the outer folds' kernels, which never saw its held-out rows.
        """
        work, (first, *inner) = LEARNING_WORK * self._sample.count, runs
        sets, known = [*map(self.training.outer_set, first.splits or ())], {run.among.tobytes() for run in inner}
        borrowed = [one for one in sets if one is not None and one.tobytes() in known]
        fair = bool(sets) and len(borrowed) == len(sets)
        solving = [replace(first, splits=()) if fair else first, *inner]
        with one_blas_thread():
            learned = list(each(lambda run: self._learned(run.among), runs, work))
            # On a large table each pass is parallel already.
            side_by_side = self._exact or (self.training.is_local and not self.training.survey.sampled)
            solved = list(
                each(lambda pair: self._solve(*pair), [*zip(solving, learned, strict=True)], work * side_by_side)
            )
            if fair:
                pairs = [*zip(first.splits or (), borrowed, strict=True)]
                solved[0] = replace(solved[0], held_out=dict(each(lambda pair: self._predicted(*pair), pairs, work)))
        return [*map(self._scored, runs, learned, solved, [fair, *[False] * len(inner)], strict=True)]

    def shortlist(self, run: CrossValidation) -> Scored:
        """No score affects which candidates there are, so only the cheapest split is scored."""
        return super().shortlist(replace(run, splits=(run.splits or ())[-1:]))

    def _predicted(self, split: Split, among: Mask) -> tuple[bytes, Floats]:
        """The split's key, and the predictions of its held-out rows by the model of these subfolds."""
        (functions, outputs), rows = self._models[among.tobytes()], self._sample if self._exact else self._packed
        held, found = rows.x[rows.within(split.test)], list[Floats]([np.zeros((0, len(outputs)))])
        for some in runs_of(len(held), self.design.rows_in(8_000_000, least=5000)):
            function, x = functions(1.0), held[some] if self._exact else self.design.unpacked(held[some])
            if isinstance(function, LocalExpansion):
                values = function.overall.predict(x) + np.outer(function.correction(x), self._local_weights)
            else:
                values = function.predict(x)
            found.append(_finished(values, outputs))
        return split.key, np.concatenate(found)

    def fit(self, among: Mask, candidate: Candidate) -> Model:
        if among.tobytes() not in self._models:
            with one_blas_thread():
                self._solve(CrossValidation(among, ()), self._learned(among))
        functions, outputs = self._models[among.tobytes()]
        # The past of a table that is solved locally may be small enough to be solved exactly.
        weight = 0.0 if self._exact else candidate.setting
        return Model(self.design, functions(weight), outputs[self._local_weights.index(weight)])

    def like(self, member: Member) -> Candidate:
        """The scales and the penalty are learned anew. A model of a table that has since grown gets local solves."""
        with one_blas_thread():
            learned = self._learned(self.training.everything)
        return self._candidate(learned, 0.0 if self._exact else member.setting or 1.0)

    def _candidate(self, learned: Learned, weight: float) -> Candidate:
        transform = "learned scales" + LOCAL_SOLVES[weight] + TRANSFORMS[learned.output.power]
        return Candidate(self, learned.alpha, None, transform, setting=weight)

    def _scored(self, run: CrossValidation, learned: Learned, solved: Solved, fair: bool) -> Scored:
        block, held_out, loss = solved.block, solved.held_out, self.options.selecting_loss
        if run.splits is None:
            scores = loss.scores((block.y - solved.left_out)[:, :, None], block, BATCHES)
        else:
            scores = self.scores_of(run, block, held_out)
        training = loss.scores((block.y - solved.fitted)[:, :, None], block).mse
        surveyed = np.isin(block.number, self.training.survey.sample.number)
        kept = {split.key: held_out[split.key][surveyed[block.within(split.test)]] for split in run.splits or ()}
        candidates = [
            replace(
                self._candidate(learned, weight),
                optimism=policy.KERNEL_OPTIMISM,
                fair=fair,
                held_out={key: values[:, place] for key, values in kept.items()},
            )
            for place, weight in enumerate(self._local_weights)
        ]
        return Scored(candidates, replace(scores, training=training))

    def _solve(self, run: CrossValidation, learned: Learned) -> Solved:
        """Transforming back falls short on average, so each output gets a factor that restores the total."""
        kernel, output = ScaledKernel(learned.kernel, self._centre, self._unit), learned.output
        solved = (self._exactly if self._exact else self._locally)(run, learned, kernel)
        factors, block = np.ones(len(self._local_weights)), solved.block
        if output.power != 1:
            factors = block.weights @ block.y / (block.weights @ output(solved.left_out))
        outputs = [replace(output, factor=factor) for factor in factors.tolist()]
        self._models[run.among.tobytes()] = solved.functions, outputs
        held_out = {key: _finished(values, outputs) for key, values in solved.held_out.items()}
        fitted, left_out = (_finished(values, outputs) for values in (solved.fitted, solved.left_out))
        return replace(solved, fitted=fitted, left_out=left_out, held_out=held_out)

    def _exactly(self, run: CrossValidation, learned: Learned, kernel: ScaledKernel) -> Solved:
        block, alphas = self._sample.take(self._sample.within(run.among)), np.array([learned.alpha])
        y, splits = learned.output.transformed(block.y), run.splits or ()
        data = FoldedRows(ArrayRows(replace(block, y=y)), self.training.targets.sizes, run.among)
        solver = ExactKernel(data, Penalties(alphas), True, kernel)
        residuals = zip(splits, solver.residuals(splits, alphas), strict=True)
        held_out = {split.key: y[block.within(split.test)] - one[:, 0] for split, one in residuals}
        fitted = solver.solution.training_residuals(alphas)
        left_out = solver.left_out(run.among, alphas) if block.count > 1 else fitted  # an early fold may have one row
        function = solver.fit(run.among, alphas)
        return Solved(lambda _: function, block, y - fitted[:, 0], y - left_out[:, 0], held_out)

    def _locally(self, run: CrossValidation, learned: Learned, kernel: ScaledKernel) -> Solved:
        training, splits, alphas = self.training, run.splits or (), np.array([learned.alpha])
        sample, metric = self._sample.take(self._sample.within(run.among)), learned.kernel.metric
        points = landmarks(kernel.scaled(sample.x) * metric, sample.weights, self._budget.landmarks, self.options.seed)
        rows = training.encoder.rows(self.form.recipe, learned.output.power).subset(run.among)
        data = FoldedRows(rows, training.targets.sizes, run.among)
        solver = Nystrom(data, Penalties(alphas), True, kernel, points / metric, rough=True)
        trains = [split.train for split in splits]
        fits = [solver.fit(train, alphas) for train in (*trains, run.among)]
        overall = replace(
            fits[0], dual=np.hstack([one.dual for one in fits]), level=np.hstack([one.level for one in fits])
        )

        block = self._packed.take(self._packed.within(run.among))
        problem = LocalProblem(
            overall, self.design, replace(block, y=learned.output.transformed(block.y)), trains, learned.alpha
        )
        fit, weights = problem.solve(self._budget.local_rows, training.dataset.runner), np.array(self._local_weights)

        def values(rows: Integers | slice, place: int) -> Floats:
            return np.asarray(fit.overall[rows, place, None] + fit.corrections[rows, place, None] * weights)

        held_out = {split.key: values(block.within(split.test), place) for place, split in enumerate(splits)}
        left_out = fit.overall[:, -1:] + fit.left_out[:, None] * weights
        return Solved(fit.function.weighted, block, values(slice(None), -1), left_out, held_out)

    @cached_property
    def _packed(self) -> Block:
        """All the rows, with one number for each input."""
        design, rows = self.design, DesignRows(self.training.dataset, self.design, self.training.plan.assignment)
        return concatenate(rows.reduce(lambda block: [replace(block, x=design.packed(block.x))], operator.add))

    def _learned(self, among: Mask) -> Learned:
        block, layout = self._sample.take(self._sample.within(among)), self.design.layout
        x, y, weight = (block.x - self._centre) * self._unit, block.y[:, 0], block.weights
        output, weights = self._pilot(x, y, weight, among)

        # Each category's labels also get a place on a line, by their weights in the pilot fit.
        embedding = []
        for term, span in self.design.spans:
            if isinstance(term, Category | Codes) and 2 < term.width <= len(y) / policy.ROWS_PER_EMBEDDED_LABEL:
                places = np.zeros(self.design.width)
                places[span] = weights[span]
                if (spread := (x[:, span] @ places[span]).std()) > 0:
                    embedding.append(places / spread)

        # Neighbouring columns share a scale if they belong to one term, and are all or none of them its curve.
        first = np.append(True, (np.diff(layout.term) > 0) | np.diff(layout.curved) | layout.standardised[:-1])
        group = np.cumsum(np.append(first, np.ones(len(embedding), dtype=bool))) - 1
        extra = layout.curved.copy()  # the columns that say again what a number says
        for _, span in self.design.spans_of(Codes):
            extra[span] = True
        start = np.append(np.where(extra, policy.CURVE_SCALE, 1)[first], [policy.EMBEDDING_SCALE] * len(embedding))
        given = Inputs(x, np.reshape(embedding, (-1, self.design.width)).T, group, start, ~extra * 1.0)
        steps = np.clip(policy.STEPS_PER_ROOT_ROW * len(y) ** 0.5, *policy.LEARNING_STEPS)
        steps = round(steps * policy.LEARNING_EFFORT[self.options.effort or "normal"])
        return Learned(*learn(given, output.transformed(y), weight, steps, self.options.seed), output)

    def _pilot(self, x: Floats, y: Floats, weight: Floats, among: Mask) -> tuple[Output, Floats]:
        """A quick straight ridge fit decides how to transform the target. Its weights come with that decision.

        Absolute errors decide, since a line on the logarithm misses a few far rows by much more than a kernel would.
        """
        targets = np.column_stack([y, np.log(y)] if suits_logs(self.training.targets, among) else [y])
        alpha = policy.PILOT_PENALTY * weight.mean()
        path = ridge_point(Products.of(x, targets, weight), Specification(used=~self.design.layout.curved), alpha)
        line, slack = path.model(alpha), 1 - path.leverage(path.coordinates(x), weight, alpha)
        left_out = targets - (targets - line.predict(x)) / np.maximum(slack, 1e-3)[:, None]
        power = 1.0
        if targets.shape[1] > 1:
            back = self.output(among, 0.0)(left_out[:, 1])
            back *= (weight @ y) / (weight @ back)
            logged, plain = (weight @ np.abs(y - one) for one in (back, left_out[:, 0]))
            power = 0.0 if logged < policy.LOG_TARGET_GAIN * plain else 0.5 if logged < plain else 1.0
        return self.output(among, power), line.weights[:, int(power < 1)]

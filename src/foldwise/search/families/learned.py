"""Kernel ridge with a kernel learned from the rows, the most flexible model of the automatic search.

The kernel looks at the target, so it is learned anew inside every contest, from that contest's rows alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from foldwise.linalg.arrays import Floats, Mask
from foldwise.linalg.moments import Products
from foldwise.linalg.spectrum import positive_solve
from foldwise.linalg.threads import each
from foldwise.predict.predictor import Model, Output
from foldwise.search.families.family import Candidate, Family, Scores
from foldwise.search.study import Encoded, Study
from foldwise.solvers.dual import Dual
from foldwise.solvers.expansion import Expansion
from foldwise.solvers.kernels import standardisation
from foldwise.solvers.linear import Linear
from foldwise.solvers.mixture import Inputs, Mixture, learn
from foldwise.solvers.nystrom import fit_on_landmarks, landmarks
from foldwise.solvers.path import Specification, ridge_point
from foldwise.solvers.splits import CrossValidation
from foldwise.solvers.squared_error import merged
from foldwise.tables.blocks import Block, Mapped
from foldwise.tables.summaries import summarise_subfolds
from foldwise.terms.terms import Category, Number

MOST_LEARNING_ROWS = 20_000
TRANSFORMS = {1.0: "", 0.5: ", square-root target", 0.0: ", log target"}


@dataclass(frozen=True)
class Budget:
    steps: int
    most_exact_rows: int
    landmarks: int


@dataclass(frozen=True)
class Learned:
    kernel: Mixture
    alpha: float
    output: Output


class LearnedFamily(Family):
    tier = 100
    # In trials, held-out squared error exceeded the inner score by about the factor exp(25 / rows).
    flattery = 25.0

    def __init__(self, study: Study, encoded: Encoded, budget: Budget) -> None:
        self.study, self.encoded, self.budget = study, encoded, budget
        design, sample = encoded.design, study.survey.sample
        sample = sample.thinned(max(min(MOST_LEARNING_ROWS, 8_000_000 // design.width), budget.most_exact_rows))
        x = design.encode(sample.frame)
        self.centre, self.unit = standardisation(x, sample.weights, design.anatomy.standardised)
        subfolds = study.plan.assignment(sample)
        self.sample = Block((x - self.centre) * self.unit, sample.y[:, None], sample.weight, sample.number, subfolds)
        self.exact = study.dataset.count <= budget.most_exact_rows
        if not self.exact:
            study.notes.append(f"Kernel models use up to {budget.landmarks:,} landmarks (the Nystrom method).")
        self._models: dict[bytes, Model] = {}

    def compare(self, contests: Sequence[CrossValidation]) -> list[Scores]:
        work = 1e5 * len(self.sample.y)
        learned = list(each(lambda contest: self._learned(contest.subfolds), contests, work))
        if self.exact:
            return list(each(lambda pair: self._exact(*pair), list(zip(contests, learned, strict=True)), work))
        return [self._approximate(*pair) for pair in zip(contests, learned, strict=True)]

    def fit(self, subfolds: Mask, candidate: Candidate) -> Model:
        return self._models[subfolds.tobytes()]

    def _learned(self, subfolds: Mask) -> Learned:
        """A quick ridge fit decides how to transform the target, and places each category's labels on a line."""
        block, design = self.sample.take(self.sample.within(subfolds)), self.encoded.design
        y, weight, linear = block.y[:, 0], block.weights, np.ones(design.width, dtype=bool)
        group = np.zeros(design.width, dtype=int)
        start: list[float] = []
        for term, span in design.spans():
            group[span] = len(start)
            start.append(1.0)
            if isinstance(term, Number):
                curve = slice(span.start + 1, span.start + len(term.fill))
                linear[curve] = False
                for columns, size in ((curve, 0.3), (slice(curve.stop, span.stop), 1.0)):
                    if columns.start < columns.stop:
                        group[columns] = len(start)
                        start.append(size)

        targets = np.column_stack([y, np.log(y)] if self.study.census.suits_logs(subfolds) else [y])
        alpha = 2 * weight.mean()
        path = ridge_point(Products.of(block.x, targets, weight), Specification(used=linear), alpha)
        line, slack = path.model(alpha), 1 - path.leverage(path.coordinates(block.x), weight, alpha)
        left_out = targets - (targets - line.predict(block.x)) / np.maximum(slack, 1e-3)[:, None]
        power = 1.0
        if targets.shape[1] > 1:
            back = self.study.output(subfolds, 0.0)(left_out[:, 1])
            logged, plain = (weight @ (y - one) ** 2 for one in (back * (weight @ y) / (weight @ back), left_out[:, 0]))
            power = 0.0 if logged < 0.5 * plain else 0.5 if logged < plain else 1.0

        embedding = []
        for term, span in design.spans():
            if isinstance(term, Category) and 2 < term.width <= len(y) / 40:
                places = np.zeros(design.width)
                places[span] = line.weights[span, int(power < 1)]
                if (spread := (block.x[:, span] @ places[span]).std()) > 0:
                    embedding.append(places / spread)
        group = np.append(group, len(start) + np.arange(len(embedding)))
        sizes = np.array(start + [0.7] * len(embedding))
        given = Inputs(block.x, np.reshape(embedding, (-1, design.width)).T, group, sizes, linear * 1.0)
        output = self.study.output(subfolds, power)
        return Learned(*learn(given, output.inverse(y), weight, self.budget.steps, self.study.options.seed), output)

    def _exact(self, contest: CrossValidation, learned: Learned) -> Scores:
        block, loss, output = self.sample.take(self.sample.within(contest.subfolds)), self.study.loss, learned.output
        y, weight = output.inverse(block.y), block.weights
        problem = Dual.of(learned.kernel(block.x, block.x), y, block.weight, intercept=True)
        inverse = problem.inverse(learned.alpha)
        solved = inverse @ problem.y
        root = problem.root[:, None]
        left_out = y - solved / inverse.diagonal()[:, None] / root
        output = _unbiased(output, weight @ block.y, weight @ output(left_out))
        if contest.splits is None:
            sums = loss.batch_sums(block.y - output(left_out), block)
        else:
            found = []
            for split in contest.splits:
                out, test = np.setdiff1d(np.arange(len(y)), block.within(split.train)), block.within(split.test)
                residuals = positive_solve(inverse[out][:, out], solved[out]) / root[out]
                fitted = output(y[test] - residuals[np.searchsorted(out, test)])
                found.append(loss.sums(block.y[test] - fitted, weight[test]))
            sums = np.stack(found)
        trained = np.average((block.y - output(y - learned.alpha * solved / root)) ** 2, axis=0, weights=weight)
        return self._scores(contest, replace(learned, output=output), block.x, problem.expansion(solved), sums, trained)

    def _approximate(self, contest: CrossValidation, learned: Learned) -> Scores:
        study, kernel, output, centre, unit = self.study, learned.kernel, learned.output, self.centre, self.unit
        block = self.sample.take(self.sample.within(contest.subfolds))
        metric = np.linalg.norm(kernel.scales[:, : block.x.shape[1]] * np.sqrt(kernel.amplitudes)[:, None], axis=0)
        metric = np.hypot(metric, np.abs(kernel.embedding) @ kernel.scales[0, block.x.shape[1] :])
        points = landmarks(block.x * metric, block.weights, self.budget.landmarks, study.options.seed) / metric
        penalty = learned.alpha * kernel(points, points)

        def features(x: Floats) -> Floats:
            return kernel((x - centre) * unit, points)

        rows = study.among(self.encoded.rows, contest.subfolds)
        subfolds = summarise_subfolds(Mapped(rows, features, len(points), output.inverse), Products)

        splits = contest.splits or ()
        sets = [contest.subfolds, *(split.train for split in splits)]
        lines = list(each(lambda among: fit_on_landmarks(merged(subfolds, among), penalty), sets, np.inf))
        fits = Linear.joined(lines)
        whole = output(lines[0].predict(kernel(block.x[::4], points)))
        output = _unbiased(output, block.weights[::4] @ block.y[::4], block.weights[::4] @ whole)
        loss = study.loss

        def tally(part: Block) -> Floats:
            residuals = part.y - output(fits.predict(part.x))
            held = [np.arange(len(part.y)), *(part.within(split.test) for split in splits)]
            return np.stack([loss.sums(residuals[at, k, None], part.weights[at]) for k, at in enumerate(held)])

        sums: Floats = Mapped(rows, features, len(points)).reduce(tally, np.add)
        fitted = lines[0].weights, lines[0].intercept
        return self._scores(contest, replace(learned, output=output), points, fitted, sums[1:], sums[0, 1] / sums[0, 2])

    def _scores(
        self,
        contest: CrossValidation,
        learned: Learned,
        points: Floats,
        fitted: tuple[Floats, Floats],
        sums: Floats,
        trained: Floats,
    ) -> Scores:
        function = Expansion(learned.kernel, self.centre, self.unit, points, *fitted)
        self._models[contest.subfolds.tobytes()] = Model(self.encoded.design, function, learned.output)
        transform = "learned scales" + TRANSFORMS[learned.output.power]
        return Scores([Candidate(self, "kernel", alpha=learned.alpha, transform=transform)], sums, trained)


def _unbiased(output: Output, actual: Floats, predicted: Floats) -> Output:
    """Transforming back falls short on average. One factor restores the total."""
    return output if output.power == 1 else replace(output, factor=float(actual[0] / predicted[0]))

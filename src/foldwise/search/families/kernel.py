"""The kernel family: exact on small tables, through Nystrom features on large ones."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import Floats, Mask
from foldwise.predict.predictor import Model
from foldwise.search.families.family import Candidate, Family, Scores, all_splits, spans
from foldwise.search.families.ridge import Form, RidgeFamily
from foldwise.search.families.wide import ridge_family
from foldwise.search.study import Encoded, Study
from foldwise.solvers.dual import Dual
from foldwise.solvers.expansion import Expansion
from foldwise.solvers.kernel_matrix import WIDTH_FACTOR, KernelProblem, climb
from foldwise.solvers.kernels import Kernel, standardisation
from foldwise.solvers.linear import Linear
from foldwise.solvers.nystrom import Nystrom, landmarks
from foldwise.solvers.path import Specification
from foldwise.solvers.penalties import Penalties
from foldwise.solvers.splits import CrossValidation
from foldwise.terms.building import Recipe

MOST_EXACT_ROWS = 2000
LANDMARKS = 600


def kernel_family(study: Study) -> Family:
    options = study.options
    encoded = study.encoded(Recipe(intercept=options.intercept))
    if not encoded.design.width:
        raise FoldwiseError("A kernel needs at least one feature, and none is left. Check --features and --drop.")
    if options.kernel != "linear":
        return KernelFamily(study, encoded)
    # The columns are this kernel's exact features.
    penalties = Penalties.given(options.alpha, positive=True) if options.alpha else None
    return ridge_family(study, encoded, Form("kernel", None, transform="linear", penalties=penalties))


class KernelFamily(Family):
    """Numbers are standardised once, from the rows that are not test rows; that never sees the target.

    A row with a wild subfold has no say in the scales or landmarks, or it would tame its own held-out prediction.
    """

    tier = 100

    def __init__(self, study: Study, encoded: Encoded) -> None:
        self.study, self.encoded = study, encoded
        options, sample = study.options, encoded.design.affordable(study.survey.sample)
        x, numbers = encoded.design.encode(sample.frame), encoded.design.anatomy.standardised
        if (wild := _wild_rows(x[:, numbers])).any():
            x, sample = x[~wild], sample.take(np.flatnonzero(~wild))
        self.centre, self.unit = standardisation(x, sample.weights, numbers & options.standardize)
        z = (x - self.centre) * self.unit
        self.kernel = Kernel(options.kernel or "rbf").suited_to(np.average(z * z, axis=0, weights=sample.weights))
        trace = np.average(self.kernel.diagonal(z), weights=sample.weights) * study.census.weight(study.everything)
        given = options.alpha and Penalties.given(options.alpha, positive=True)
        self.exact = study.dataset.count <= MOST_EXACT_ROWS and not wild.any()
        self.penalties = given or Penalties.for_kernel(float(trace), self.exact)
        if self.exact:
            self.block = encoded.rows.gather()
            self.points: Floats = (self.block.x - self.centre) * self.unit
        else:
            self.points = landmarks(z, sample.weights, LANDMARKS, options.seed)
            study.notes.append(f"The kernel is approximated by Nystrom features on {len(self.points):,} landmarks.")
        self._approximations: dict[float, tuple[Nystrom, RidgeFamily]] = {}

    def compare(self, contests: Sequence[CrossValidation]) -> list[Scores]:
        @cache
        def at(step: int) -> list[Scores]:
            kernel = replace(self.kernel, gamma=self.kernel.gamma * WIDTH_FACTOR**step)
            found = self._exact(kernel, contests) if self.exact else self._approximate(kernel, contests)
            named = Candidate(self, "kernel", gamma=kernel.gamma, transform=kernel.name)
            return [replace(one, candidates=[replace(named, alpha=c.alpha) for c in one.candidates]) for one in found]

        def within(contest: int) -> Scores:
            steps = climb(lambda step: at(step)[contest].loss.min())
            return Scores.joined([at(step)[contest] for step in steps])

        return [within(contest) for contest in range(len(contests))]

    def fit(self, subfolds: Mask, candidate: Candidate) -> Model:
        kernel = replace(self.kernel, gamma=candidate.gamma or self.kernel.gamma)
        if not self.exact:
            features, family = self._approximations[kernel.gamma]
            model = family.fit(subfolds, candidate)
            assert isinstance(model.function, Linear)
            return replace(model, function=features.expansion(model.function))
        rows = self.block.within(subfolds)
        block, points = self.block.take(rows), self.points[rows]
        problem = Dual.of(kernel(points, points), block.y, block.weight, self.study.options.intercept)
        dual, level = problem.expansion(problem.solve(candidate.alpha or 0.0, problem.y))
        function = Expansion(kernel, self.centre, self.unit, points, dual, level)
        return Model(self.encoded.design, function, self.study.output(subfolds))

    def _exact(self, kernel: Kernel, contests: Sequence[CrossValidation]) -> list[Scores]:
        block, loss, alphas = self.block, self.study.loss, self.penalties.alphas
        problem = KernelProblem(kernel(self.points, self.points), block.y, block.weight, self.study.options.intercept)
        trained = np.average(problem.path.training_residuals(alphas)[:, :, 0] ** 2, axis=0, weights=block.weights)
        if contests[0].splits is None:
            sums = []
            for contest in contests:
                rows = block.within(contest.subfolds)
                path = problem.path if len(rows) == len(block.y) else problem.on(rows).path()
                sums.append(loss.batch_sums(path.leave_one_out(alphas)[:, :, 0], block.take(rows)))
        else:
            pairs = [(block.within(split.train), block.within(split.test)) for split in all_splits(contests)]
            found = zip(problem.residuals(pairs, alphas), pairs, strict=True)
            every = np.stack([loss.sums(residuals[:, :, 0], block.weights[test]) for residuals, (_, test) in found])
            sums = [every[span] for span in spans(contests)]
        candidates = [Candidate(self, "kernel", alpha=alpha) for alpha in alphas.tolist()]
        return [(scores := Scores(candidates, one, trained)).only(self.penalties.reached(scores.loss)) for one in sums]

    def _approximate(self, kernel: Kernel, contests: Sequence[CrossValidation]) -> list[Scores]:
        study, features = self.study, Nystrom.of(kernel, self.centre, self.unit, self.points)
        encoded = Encoded(self.encoded.design, features.rows(self.encoded.rows), study.plan.subfolds)
        form = Form("kernel", None, penalties=self.penalties, specification=Specification(study.options.intercept))
        family = RidgeFamily(study, encoded, form)
        self._approximations[kernel.gamma] = features, family
        return family.compare(contests)


def _wild_rows(x: Floats) -> Mask:
    """Those with a subfold further from the bulk of its column than ten times that bulk's width."""
    share = min(max(0.025, 2.5 / len(x)), 0.25)
    low, high = np.quantile(x, [share, 1 - share], axis=0)
    margin = np.where(high > low, 10 * (high - low), np.inf)
    wild = ((x < low - margin) | (x > high + margin)).any(axis=1)
    return np.asarray(wild & (wild.mean() < 0.1))

"""The named kernel: exact on small tables, and on landmarks on large ones."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import Floats, Mask
from foldwise.search import policy
from foldwise.search.families.family import Form, Kind, Lineup, ModelChoice, Scored, SolverFamily
from foldwise.search.families.linear import ridge_family
from foldwise.search.families.named import named_recipe
from foldwise.search.options import Options
from foldwise.search.training import TrainingSet
from foldwise.solvers.choice import NESTED_WIDTH_SEARCH, kernel_solver
from foldwise.solvers.expansion import ScaledKernel
from foldwise.solvers.kernel_search import search_widths, solvers_by_width
from foldwise.solvers.kernels import Kernel, standardisation
from foldwise.solvers.nystrom import landmarks
from foldwise.solvers.penalties import Penalties
from foldwise.solvers.solver import Solver
from foldwise.solvers.splits import CrossValidation

KERNEL_RIDGE = Kind(
    "kernel",
    "kernel ridge",
    "a weighted sum over similar rows",
    learns_slowly=True,
    picked=False,
    blend_share=policy.KERNEL_SHARE,
)


class KernelFamily(SolverFamily):
    """Numbers are standardised once, on the whole training set and without its targets.

    A row with a wild value has no say in the scales or landmarks. If it had, it would be predicted more tamely when
    held out than a new row like it will be.
    """

    shaped_by_rows = True

    def __init__(self, training: TrainingSet, options: Options, form: Form) -> None:
        super().__init__(training, options, form)
        sample = self.design.affordable(training.survey.sample)
        x, numbers = self.design.encode(sample.frame), self.design.layout.standardised
        if (wild := _wild_rows(x[:, numbers])).any():
            x, sample = x[~wild], sample.take(np.flatnonzero(~wild))
        self._centre, self._unit = standardisation(x, sample.weights, numbers & options.standardize)
        z, weight = (x - self._centre) * self._unit, sample.weights
        self._kernel = Kernel(form.transform).suited_to(np.average(z * z, axis=0, weights=weight))
        exact = NESTED_WIDTH_SEARCH.is_exact(training.dataset.count) and not wild.any()
        self._landmarks = None if exact else landmarks(z, weight, NESTED_WIDTH_SEARCH.landmarks, options.seed)
        trace = np.average(self._kernel.diagonal(z), weights=weight) * training.targets.weight(training.everything)
        self._penalties = Penalties.given(options.alpha) if options.alpha else Penalties.for_kernel(float(trace), exact)
        self._solvers = solvers_by_width(self._new_solver)

    def solver(self, gamma: float | None = None) -> Solver:
        return self._solvers(gamma or self._kernel.gamma)

    def _new_solver(self, gamma: float) -> Solver:
        kernel = ScaledKernel(replace(self._kernel, gamma=gamma), self._centre, self._unit)
        return kernel_solver(self.data, self._penalties, self.options.intercept, kernel, self._landmarks)

    def compare(self, runs: Sequence[CrossValidation]) -> list[Scored]:
        def named(gamma: float, scored: Scored) -> Scored:
            return replace(scored, candidates=[replace(one, gamma=gamma) for one in scored.candidates])

        return [
            Scored.joined([named(gamma, self.scored(self._penalties, scores)) for gamma, scores in by_width.items()])
            for by_width in search_widths(self.solver, self._kernel.gamma, runs, self.scoring)
        ]

    @property
    def notes(self) -> list[str]:
        if self._landmarks is None:
            return []
        return [f"The kernel is approximated by Nystrom features on {len(self._landmarks):,} landmarks."]


def _wild_rows(x: Floats) -> Mask:
    """The rows with a value far outside the bulk of its column."""
    share = min(max(0.025, 2.5 / len(x)), 0.25)  # of the rows at each end: at least two, where there are enough
    low, high = np.quantile(x, [share, 1 - share], axis=0)
    margin = np.where(high > low, policy.WILD_DISTANCE * (high - low), np.inf)
    wild = ((x < low - margin) | (x > high + margin)).any(axis=1)
    return np.asarray(wild & (wild.mean() < policy.MOST_WILD_SHARE))


def _lineup(training: TrainingSet, options: Options) -> Lineup:
    if not training.survey.sources:
        raise FoldwiseError("A kernel needs at least one feature, and none is left. Check --features and --drop.")
    if options.alpha:
        Penalties.given(options.alpha, positive=True)
    recipe, name = named_recipe(options), options.kernel or "rbf"
    family = ridge_family if name == "linear" else KernelFamily  # the columns are the linear kernel's exact features
    return Lineup([family(training, options, Form(KERNEL_RIDGE, recipe, policy.KERNEL_TIER, transform=name))])


def _is_large(rows: int, columns: int) -> bool:
    return not NESTED_WIDTH_SEARCH.is_exact(rows)


KERNEL = ModelChoice(_lineup, (KERNEL_RIDGE,), ("alpha", "kernel"), costly=_is_large)

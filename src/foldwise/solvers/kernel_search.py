"""The search over a kernel's width."""

from collections.abc import Callable, Sequence
from functools import cache

from foldwise.solvers.exact_kernel import DualSolver
from foldwise.solvers.scores import Scores, Scoring
from foldwise.solvers.solver import Solver
from foldwise.solvers.splits import CrossValidation

WIDTH_FACTOR = 4.0  # between one gamma and the next; the penalty makes up for what lies between
WIDTH_STEPS = (-3, 8)  # beyond these, the kernel is all but linear, or each row sees only itself
LEAST_GAIN = 0.999  # a step must lower the loss to this share of the last for the search to go on


def solvers_by_width[Made: Solver](solver_at: Callable[[float], Made]) -> Callable[[float], Made]:
    """Keep each width's solver for the final fit, unless it holds a whole kernel matrix, which is quick to remake."""
    kept: dict[float, Made] = {}

    def at(gamma: float) -> Made:
        solver = kept.get(gamma) or solver_at(gamma)
        if not isinstance(solver, DualSolver):
            kept[gamma] = solver
        return solver

    return at


def search_widths(
    solver_at: Callable[[float], Solver],
    start: float,
    runs: Sequence[CrossValidation],
    scoring: Scoring,
    gammas: Sequence[float] | None = None,
) -> list[dict[float, Scores]]:
    """For each cross-validation, the scores at each gamma that it tried.

    Unless `gammas` are given, each moves from `start` for as long as that lowers its own held-out loss.
    """

    @cache
    def at(gamma: float) -> list[tuple[Scores, float]]:
        solver = solver_at(gamma)
        found = solver.validate(runs, scoring)
        losses = (scores.mean_loss.mean(axis=1) for scores in found)
        return list(zip(found, (float(loss[solver.penalties.reached(loss)].min()) for loss in losses), strict=True))

    def within(run: int) -> dict[float, Scores]:
        tried = gammas or [start * WIDTH_FACTOR**step for step in climb(lambda k: at(start * WIDTH_FACTOR**k)[run][1])]
        return {gamma: at(gamma)[run][0] for gamma in tried}

    return [within(run) for run in range(len(runs))]


def climb(loss_at: Callable[[int], float]) -> range:
    """The steps to try: those next to zero, and further ones for as long as the best is on an edge."""
    losses = {step: loss_at(step) for step in (-1, 0, 1)}
    while True:
        best, low, high = min(losses, key=losses.__getitem__), min(losses), max(losses)
        step = best + (best == high) - (best == low)
        gains = step != best and losses[best] < LEAST_GAIN * losses[2 * best - step]
        if not (gains and WIDTH_STEPS[0] <= step <= WIDTH_STEPS[1]):
            return range(low, high + 1)
        losses[step] = loss_at(step)

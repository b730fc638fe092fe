"""The absolute-loss family."""

from functools import cached_property

import numpy as np

from foldwise.linalg.compensated import Double
from foldwise.predict.predictor import Model
from foldwise.results import Member
from foldwise.search import policy
from foldwise.search.estimation import Inferred
from foldwise.search.families.family import Candidate, Form, Kind, Lineup, ModelChoice, SolverFamily
from foldwise.search.families.named import named_degrees, named_recipe
from foldwise.search.options import Options
from foldwise.search.std_errors import StandardErrors
from foldwise.search.training import TrainingSet
from foldwise.solvers.path import Specification
from foldwise.solvers.quantile.inference import quantile_inference, quantile_uncertainty
from foldwise.solvers.quantile.solver import QuantileSolver
from foldwise.terms.recipes import NoColumns, Recipe

QUANTILE = Kind(
    "lad",
    "least absolute deviations",
    "least absolute deviations",
    penalised=False,
    has_coefficients=True,
    of_mean=False,
)


class QuantileFamily(SolverFamily):
    """One candidate, at one degree."""

    read_often = single = True

    def solver(self, gamma: float | None = None) -> QuantileSolver:
        return self._solver

    @cached_property
    def _solver(self) -> QuantileSolver:
        layout, powers = self.design.layout, self.design.layout.powers(int(self.design.layout.degree.max(initial=0)))
        specification = Specification(self.options.intercept, marker=layout.marker, fill=layout.fill, powers=powers)
        return QuantileSolver(self.data, specification, self.options.quantile or 0.5)

    def candidate(self, alpha: float) -> Candidate:
        quantile = self._solver.quantile
        return Candidate(self, transform="" if quantile == 0.5 else f"quantile {quantile:g}")

    def like(self, member: Member) -> Candidate:
        return self.candidate(0.0)

    def infer(self, candidate: Candidate) -> Inferred:
        rows, intercept, fit = self.data.rows, self.options.intercept, self._solver.solve()
        inference = quantile_inference(rows, fit, self._solver.quantile, intercept=intercept)
        statistics = {
            "laplace_scale": inference.scale,
            "log_likelihood": inference.log_likelihood,
            "pinball_loss": fit.loss,
            "degrees_of_freedom": fit.rank,
        }
        uncertainty = quantile_uncertainty(rows, fit, inference, intercept)
        return Inferred(
            Model(self.design, fit.model, self.output(self.training.everything)),
            Double.of(np.append(fit.weights, fit.level)[:, None]),
            self.design.contrasts(np.ones(rows.width, dtype=bool), uncertainty.centre, intercept),
            StandardErrors("sandwich", uncertainty),
            statistics,
        )


def is_affordable(rows: int, width: int, effort: float = 1.0) -> bool:
    """Whether a search tries absolute loss on a design of this shape."""
    return rows * (width + 10) ** 2 < policy.QUANTILE_WORK * effort


def quantile_form(recipe: Recipe, degree: int | None) -> Form:
    return Form(QUANTILE, recipe, (1 if degree is None else degree) + policy.QUANTILE_TIER, degree)


def _lineup(training: TrainingSet, options: Options) -> Lineup:
    recipes = {k: NoColumns() if k == 0 else named_recipe(options, k or 1) for k in named_degrees(options)}
    return Lineup([QuantileFamily(training, options, quantile_form(recipe, k)) for k, recipe in recipes.items()])


LAD = ModelChoice(_lineup, (QUANTILE,), ("degree", "quantile"), loss="absolute", shortcut=False)

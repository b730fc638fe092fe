"""The families that come from moments: the mean, least squares, ridge on any terms, and Bayesian ridge."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from foldwise.linalg.arrays import Floats
from foldwise.search import policy
from foldwise.search.estimation import Inferred, LinearProblem, infer_from_path
from foldwise.search.families.family import Candidate, Family, Form, Kind, Lineup, ModelChoice, SolverFamily
from foldwise.search.options import Options
from foldwise.search.training import TrainingSet
from foldwise.solvers.bayes import BayesianSolver, Posterior
from foldwise.solvers.choice import ridge_solver
from foldwise.solvers.leave_one_out import residuals_left_out
from foldwise.solvers.path import Path, Specification
from foldwise.solvers.penalties import Penalties
from foldwise.solvers.ridge import PrimalRidge, RidgeProblem
from foldwise.terms.recipes import EveryColumn, NoColumns, powers

MEAN = Kind("mean", "the mean", "the same guess for every row", has_coefficients=True, gaussian=True)
LEAST_SQUARES = Kind("ols", "least squares", "least squares", penalised=False, has_coefficients=True, gaussian=True)
PENALISED = Kind("ridge", "ridge", "least squares with a penalty on large coefficients", has_coefficients=True)
BAYESIAN = Kind(
    "bayes", "Bayesian ridge", "ridge with the penalty that the evidence favours", has_coefficients=True, gaussian=True
)
THE_MEAN = Form(MEAN, NoColumns(), tier=0, degree=0, straight=True)


class RidgeFamily(SolverFamily):
    def solver(self, gamma: float | None = None) -> PrimalRidge:
        return self._solver

    @cached_property
    def _solver(self) -> PrimalRidge:
        wide = self.options.choice.automatic and self.design.width > policy.WIDE
        problem = RidgeProblem(self.specification, self.penalties, policy.WIDE_FLOOR * wide, self.form.power == 0)
        return ridge_solver(self.data, problem)

    @property
    def _shrinks(self) -> bool:
        return self.form.kind.penalised and self.form.degree != 0

    @cached_property
    def penalties(self) -> Penalties | None:
        """None follows the spectrum of the rows."""
        if not self._shrinks:
            return Penalties(np.zeros(1))
        return Penalties.given(self.options.alpha) if self.options.alpha else None

    @cached_property
    def specification(self) -> Specification:
        layout, degree, options = self.design.layout, self.form.degree, self.options
        used, scaled = None if degree is None else layout.degree <= degree, layout.standardised & options.standardize
        specification = Specification(options.intercept, used, scaled, None, layout.marker, layout.fill)
        if self.penalties is None or self.penalties.alphas.any():
            return specification
        return replace(specification.unpenalised(), powers=layout.powers(degree or 1))

    @property
    def single(self) -> bool:
        return self.penalties is not None and len(self.penalties.alphas) == 1

    def candidate(self, alpha: float) -> Candidate:
        return super().candidate(alpha) if self._shrinks else Candidate(self)

    def infer(self, candidate: Candidate) -> Inferred:
        solver, alpha, output = self.solver(), candidate.alpha or 0.0, self.output(self.training.everything)
        problem = LinearProblem(self.training, self.design, self.data, replace(self.specification, marker=None), output)

        def work() -> Inferred:
            path = solver.final_path(alpha)
            return infer_from_path(problem, path, alpha, self._posterior(path), self.options.std_errors)

        return solver.precisely(work)

    def left_out(self, candidate: Candidate) -> Floats:
        return residuals_left_out(self.data.rows, self.specification, candidate.alpha or 0.0)[:, 0]

    def _posterior(self, path: Path) -> Posterior | None:
        return None


class BayesFamily(RidgeFamily):
    """One candidate, whose penalty each training set chooses by its own evidence."""

    @cached_property
    def _solver(self) -> BayesianSolver:
        return BayesianSolver(self.data, self.specification, self.options.noise_var, self.options.prior_var)

    @property
    def single(self) -> bool:
        """Leave-one-out keeps the penalty that all the rows chose, so that score needs nesting."""
        return (
            bool(self.options.noise_var and self.options.prior_var) or self.training.plan.selection.splits is not None
        )

    def candidate(self, alpha: float) -> Candidate:
        return Candidate(self, self._solver.posterior().alpha)

    def _posterior(self, path: Path) -> Posterior:
        return self._solver.posterior(path)


def _polynomials(family: type[Family], kind: Kind, training: TrainingSet, options: Options) -> Lineup:
    """Every degree comes from the summaries of the highest."""
    degrees = options.degree or (1,)
    recipe = EveryColumn(powers(max(degrees), orthogonal=not kind.penalised), options.intercept)
    return Lineup(
        [
            family(training, options, Form(kind, recipe, degree, degree))
            if degree
            else RidgeFamily(training, options, replace(THE_MEAN, recipe=recipe) if max(degrees) else THE_MEAN)
            for degree in degrees
        ]
    )


def _is_wide(rows: int, columns: int) -> bool:
    return columns > rows and rows**2 * columns > policy.COSTLY_WIDE_RIDGE


OLS = ModelChoice(partial(_polynomials, RidgeFamily, LEAST_SQUARES), (MEAN, LEAST_SQUARES), ("degree", "std_errors"))
RIDGE = ModelChoice(
    partial(_polynomials, RidgeFamily, PENALISED), (MEAN, PENALISED), ("degree", "alpha"), costly=_is_wide
)
BAYES = ModelChoice(
    partial(_polynomials, BayesFamily, BAYESIAN), (MEAN, BAYESIAN), ("degree", "noise_var", "prior_var")
)

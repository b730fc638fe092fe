"""The family of a linear model on any terms: the mean, least squares or ridge."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

import numpy as np

from foldwise.linalg.arrays import Floats
from foldwise.search import policy
from foldwise.search.estimation import Inferred, LinearProblem, infer_from_path
from foldwise.search.families.family import Candidate, SolverFamily
from foldwise.solvers.bayes import Posterior
from foldwise.solvers.choice import ridge_solver
from foldwise.solvers.leave_one_out import residuals_left_out
from foldwise.solvers.path import Path, Specification
from foldwise.solvers.penalties import Penalties
from foldwise.solvers.ridge import PrimalRidge, RidgeProblem


class RidgeFamily(SolverFamily):
    refits_from_moments = True

    def solver(self, gamma: float | None = None) -> PrimalRidge:
        return self._solver

    @cached_property
    def _solver(self) -> PrimalRidge:
        asked = self.asked.width
        wide = self.options.choice.automatic and asked > policy.WIDE
        floor = policy.WIDE_FLOOR * asked / self.design.width if wide else 0.0
        problem = RidgeProblem(self.specification, self.penalties, floor, self.form.power == 0)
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
        return replace(specification.unpenalised(), powers=layout.powers(degree or int(layout.degree.max(initial=1))))

    @property
    def single(self) -> bool:
        return self.penalties is not None and len(self.penalties.alphas) == 1

    def candidate(self, alpha: float) -> Candidate:
        return super().candidate(alpha) if self._shrinks else Candidate(self)

    def without(self, names: Collection[str]) -> RidgeFamily | None:
        other, own, kept = self.on(self.training), self.specification, ~self.design.reading(names)
        powers = tuple(columns for columns in own.powers if kept[columns].all())
        other.specification = replace(own, used=kept if own.used is None else kept & own.used, powers=powers)
        return other

    def infer(self, candidate: Candidate) -> Inferred:
        solver, alpha, output = self.solver(), candidate.alpha or 0.0, self.output(self.training.everything)
        problem = LinearProblem(self.training, self.design, self.data, replace(self.specification, marker=None), output)

        def work() -> Inferred:
            path = solver.final_path(alpha)
            return infer_from_path(problem, path, alpha, self._posterior(path), self.options)

        return solver.precisely(work)

    def left_out(self, candidate: Candidate) -> Floats:
        return residuals_left_out(self.data.rows, self.specification, candidate.alpha or 0.0)[:, 0]

    def _posterior(self, path: Path) -> Posterior | None:
        return None

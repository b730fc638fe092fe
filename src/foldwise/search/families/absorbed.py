"""Least squares or ridge with fixed effects, which are absorbed instead of being given a column each."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from foldwise.errors import FoldwiseError, listing
from foldwise.search import policy
from foldwise.search.estimation import Inferred, LinearProblem, infer_from_path
from foldwise.search.families.family import Candidate, Scored, SolverFamily
from foldwise.solvers.fixed_effects import FixedEffects
from foldwise.solvers.folded import FoldedRows
from foldwise.solvers.path import Specification
from foldwise.solvers.penalties import Penalties
from foldwise.solvers.splits import CrossValidation
from foldwise.terms.absorbed import Absorbed


class AbsorbedFamily(SolverFamily):
    """Its recipe is an `Absorbing` one."""

    def solver(self, gamma: float | None = None) -> FixedEffects:
        return self._solver

    @cached_property
    def data(self) -> FoldedRows:
        """Each fold reads the rows again, so with folds they are worth keeping."""
        return self.training.encoder.rows(self.recipe, room=policy.ROOM_WITH_EFFECTS if self.training.plan.outer else 1)

    @cached_property
    def _solver(self) -> FixedEffects:
        sizes = [term.numbering.count for term, _ in self.design.spans_of(Absorbed)]
        specification, penalties = Specification().unpenalised(), Penalties.given([0.0])
        if self.form.kind.penalised:
            specification = Specification(
                standardised=self.design.layout.standardised[: -len(sizes)] & self.options.standardize
            )
            penalties = Penalties.given(self.options.alpha) if self.options.alpha else None  # type: ignore[assignment]
        return FixedEffects(self.data, penalties, specification, sizes)

    @property
    def single(self) -> bool:
        return not self.form.kind.penalised or len(self.options.alpha or ()) == 1

    def compare(self, runs: Sequence[CrossValidation]) -> list[Scored]:
        self._refuse_saturation()
        return super().compare(runs)

    def infer(self, candidate: Candidate) -> Inferred:
        self._refuse_saturation()
        whole, specification = self._solver.whole, replace(self._solver.specification, intercept=False)
        output = self.output(self.training.everything)
        problem = LinearProblem(self.training, self.design, self.data, specification, output, whole)
        return infer_from_path(problem, whole.path, candidate.alpha or 0.0, None, self.options)

    def _refuse_saturation(self) -> None:
        if self._solver.whole.absorption.rank >= (rows := self.data.rows.count):
            names = listing(repr(term.name) for term, _ in self.design.spans_of(Absorbed))
            raise FoldwiseError(
                f"The labels of {names} give each of the {rows:,} rows a level of its own, which leaves nothing to "
                "estimate. Leave that column out, with --drop or from the formula."
            )

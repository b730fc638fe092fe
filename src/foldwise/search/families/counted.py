"""Ridge on far more labels than rows, which is fitted on counts of shared labels and never holds their indicators."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import scipy

from foldwise.linalg.arrays import Floats, Mask
from foldwise.linalg.compensated import Double
from foldwise.predict.predictor import Model
from foldwise.search.estimation import Inferred
from foldwise.search.families.family import Candidate, Family
from foldwise.search.families.ridge import RidgeFamily
from foldwise.solvers.linear import Linear
from foldwise.terms.category import Category
from foldwise.terms.label_counts import LabelCounts, WithLabelsCounted
from foldwise.terms.recipes import Recipe


class CountedRidgeFamily(RidgeFamily):
    """`design` is the narrow one, which ends with the counts. Fits are handed out in the design as it was asked for."""

    @property
    def recipe(self) -> Recipe:
        return WithLabelsCounted(self.form.recipe)

    def fit(self, among: Mask, candidate: Candidate) -> Model:
        line = self.solver().fit(among, np.array([candidate.alpha]))
        return Model(self.asked, self._widened(line), self.output(among))

    def without(self, names: Collection[str]) -> None:
        return None  # the counts mix all the categories

    def predictions(self, candidates: Sequence[Candidate]) -> Callable[[pl.DataFrame], Floats]:
        return Family.predictions(self, candidates)  # later rows may have labels that the counts do not know

    def infer(self, candidate: Candidate) -> Inferred:
        narrow = super().infer(candidate)
        line = narrow.model.function
        assert isinstance(line, Linear)
        wide, uncertainty = self._widened(line), narrow.errors.uncertainty
        root = np.vstack(self._by_anchor(line.centre, uncertainty.root[0, :-1], uncertainty.root[0, -1]))
        used = self.asked.layout.degree <= (self.form.degree or np.inf)
        return replace(
            narrow,
            model=replace(narrow.model, design=self.asked, function=wide),
            coefficients=Double.of(np.vstack([wide.weights, wide.level])),
            contrasts=self.asked.contrasts(used, wide.centre, self.options.intercept),
            errors=replace(narrow.errors, uncertainty=replace(uncertainty, centre=wide.centre, root=root[None])),
            basis=scipy.sparse.block_diag([self._basis, [[1.0]]], format="csr"),
        )

    @cached_property
    def _basis(self) -> Any:
        """From weights on the other columns and amounts of the anchors, to weights in the design asked for."""
        ((counts, _),) = self.design.spans_of(LabelCounts)
        labels = np.array([isinstance(term, Category) for term in self.asked.terms])[self.asked.layout.term]
        place = scipy.sparse.eye_array(self.asked.width, format="csc")
        return scipy.sparse.hstack([place[:, ~labels], place[:, labels] @ counts.anchors.T], format="csr")

    def _by_anchor(self, centre: Floats, weights: Floats, level: Floats) -> tuple[Floats, Floats]:
        """The same functions by amounts of the anchors, and their levels where the indicators are zero."""
        ((counts, span),) = self.design.spans_of(LabelCounts)
        return np.vstack([weights[: span.start], counts.by_anchor(weights[span])]), level - centre[span] @ weights[span]

    def _widened(self, line: Linear) -> Linear:
        weights, level = self._by_anchor(line.centre, line.weights, line.level)
        others = self.design.width - self.design.terms[-1].width
        return Linear(self._basis[:, :others] @ line.centre[:others], self._basis @ weights, level)

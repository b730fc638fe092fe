"""The errors of quick fits to the surveyed rows, in which the checks look for structure."""

from functools import cached_property

import numpy as np

from foldwise.linalg.arrays import Floats, Integers
from foldwise.linalg.moments import Products
from foldwise.linalg.threads import for_matrices
from foldwise.solvers.path import Specification, ridge_point
from foldwise.tables.dataset import Chunk
from foldwise.terms.design import Design
from foldwise.terms.recipes import EveryColumn
from foldwise.terms.survey import Survey

MOST_COLUMNS = 2000  # in a fit whose residuals are checked


class Residuals:
    """Nothing is fitted until errors are asked for, and then one summary serves every fit."""

    def __init__(self, survey: Survey, recipe: EveryColumn) -> None:
        self._survey, self._recipe = survey, recipe

    @cached_property
    def _design(self) -> Design:
        return Design(tuple(self._recipe.terms(self._survey)))

    @cached_property
    def sample(self) -> Chunk:
        """The rows that the errors belong to."""
        return self._design.affordable(self._survey.sample)

    @cached_property
    def _rows(self) -> tuple[Floats, Products]:
        x = self._design.encode(self.sample.frame)
        return x, Products.of(x, self.sample.y[:, None], self.sample.weight)

    def errors(self, column: str | None = None, subjects: Integers | None = None) -> Floats | None:
        """None if there are too many columns, or no errors.

        The fit leaves out `column`, whose values are numbered in `subjects`. It keeps straight any number that is
        constant for each of those, such as a patient's weight, since a curve in it could stand in for the subject.
        """
        design, y = self._design, self.sample.y
        if design.width > MOST_COLUMNS:
            return None
        alpha = (1e-4 if design.width > len(y) / 4 else 1e-6) * self.sample.weights.sum()
        with for_matrices(design.width):
            x, products = self._rows
            used = ~design.reading([column] if column else [])
            if subjects is not None:
                _, first, subject = np.unique(subjects, return_index=True, return_inverse=True)
                bends = design.layout.curved | (design.layout.degree > 1)
                used &= ~bends | (x != x[first[subject]]).any(axis=0)
            line = ridge_point(products, Specification(used=used, standardised=True), alpha).model(alpha)
            errors: Floats = y - line.predict(x)[:, 0]
        return errors if errors.std() > 1e-4 * y.std() else None

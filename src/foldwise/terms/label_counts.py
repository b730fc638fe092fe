"""Many labels as few columns, by counting the labels that rows share.

Ridge sees the indicators L of all the labels only through L L', which counts the labels that each pair of rows shares.
Let the anchors A be rows that span all the others, and T T' = A A' by Cholesky. Then Z = L A' T^-T has Z Z' = L L', so
ridge on Z is the same fit with no more columns than rows. Its weights v are A' T^-T v on the labels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import scipy

from foldwise.linalg.arrays import Floats
from foldwise.terms.category import Category
from foldwise.terms.contrasts import Baseline, Contrast
from foldwise.terms.recipes import Recipe
from foldwise.terms.survey import Survey
from foldwise.terms.term import Term


@dataclass(frozen=True)
class LabelCounts(Term):
    """The columns Z. They serve only to fit, and a model that is kept has the categories themselves."""

    source = None

    categories: tuple[Category, ...]
    anchors: Any  # A, sparse: (anchors, the categories' columns)
    factor: Floats  # T, lower triangular

    @classmethod
    def fit(cls, categories: tuple[Category, ...], frame: pl.DataFrame) -> LabelCounts:
        rows = _indicators(categories, frame)
        factor, order, rank, _ = scipy.linalg.lapack.dpstrf((rows @ rows.T).toarray(), lower=True, tol=1e-7)
        return cls(categories, rows[order[:rank] - 1], np.tril(factor[:rank, :rank]))

    @property
    def name(self) -> str:
        return "label counts"

    @property
    def width(self) -> int:
        return len(self.factor)

    @property
    def reads(self) -> list[str]:
        return [category.source.column for category in self.categories]

    def write(self, frame: pl.DataFrame, out: Floats, earlier: Floats) -> None:
        shared = (self.anchors @ _indicators(self.categories, frame).T).toarray()
        out[:] = scipy.linalg.solve_triangular(self.factor, shared, lower=True, overwrite_b=True).T

    def contrasts(self, span: slice, used: list[bool], baseline: Baseline) -> list[Contrast]:
        return []

    def by_anchor(self, weights: Floats) -> Floats:
        """T^-T v: weights on these columns, as amounts of each anchor's labels."""
        return np.asarray(scipy.linalg.solve_triangular(self.factor, weights, lower=True, trans="T"))


@dataclass(frozen=True)
class WithLabelsCounted(Recipe):
    """Another recipe's terms, with the categories last and counted. The survey's sample must hold every row."""

    recipe: Recipe

    def terms(self, survey: Survey) -> Sequence[Term]:
        terms = self.recipe.terms(survey)
        categories = tuple(term for term in terms if isinstance(term, Category))
        others = [term for term in terms if not isinstance(term, Category)]
        return [*others, LabelCounts.fit(categories, survey.sample.frame)]


def _indicators(categories: Sequence[Category], frame: pl.DataFrame) -> Any:
    """L, sparse, for rows whose labels are all known."""
    starts = np.cumsum([0, *(category.width for category in categories)])
    places = np.column_stack([category.codes(frame) for category in categories]) + starts[:-1]
    ends = np.arange(frame.height + 1) * len(categories)
    return scipy.sparse.csr_array((np.ones(places.size), places.ravel(), ends), (frame.height, starts[-1]))

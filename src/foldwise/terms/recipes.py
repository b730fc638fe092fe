"""Recipes say which terms a model wants, and shape them on any surveyed rows without looking at the target."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from foldwise.errors import FoldwiseError
from foldwise.terms.category import Category
from foldwise.terms.design import Design
from foldwise.terms.interactions import Interactions
from foldwise.terms.number import Knots, Number, Powers
from foldwise.terms.survey import Survey
from foldwise.terms.term import Term

# A design may have this many columns, or this many rows and any number of columns up to the second limit.
MOST_COLUMNS = 5_000
MOST_WIDE_COLUMNS = 200_000
MOST_DEGREE = 30


@dataclass(frozen=True)
class Recipe(ABC):
    """Equal recipes share one design, and so one pass over the rows."""

    @abstractmethod
    def terms(self, survey: Survey) -> Sequence[Term]: ...

    def design(self, survey: Survey, rows: int) -> Design:
        design = Design(tuple(self.terms(survey)))
        if design.width > (MOST_COLUMNS if rows > MOST_COLUMNS else MOST_WIDE_COLUMNS):
            raise FoldwiseError(
                f"Categories and powers expand the table to {design.width:,} columns. The limit is "
                f"{MOST_COLUMNS:,}, or {MOST_WIDE_COLUMNS:,} for up to {MOST_COLUMNS:,} rows. "
                "Lower --degree, or choose columns with --features or --drop."
            )
        return design


@dataclass(frozen=True)
class NoColumns(Recipe):
    """The recipe of a constant."""

    def terms(self, survey: Survey) -> Sequence[Term]:
        return ()


@dataclass(frozen=True)
class EveryColumn(Recipe):
    """A term for each surveyed source, with every number shaped in the same way."""

    curve: Powers | Knots | None = None
    intercept: bool = True
    logs: bool = False  # of skewed columns
    tame: bool = False
    interactions: bool = False
    most_labels: int | None = None  # past which the rarer ones are pooled

    def terms(self, survey: Survey) -> Sequence[Term]:
        terms = tuple(
            Number.fit(source, survey, self.curve, intercept=self.intercept, log_if_skewed=self.logs, tame=self.tame)
            if source.numeric
            else Category.fit(source, survey, self.most_labels, intercept=self.intercept)
            for source in survey.sources
        )
        products = Interactions.fit(Design(terms), survey) if self.interactions else None
        return (*terms, products) if products else terms


def powers(degree: int, orthogonal: bool = True) -> Powers | None:
    return Powers(degree, orthogonal) if degree > 1 else None


# The columns as given, with few enough labels to look them over together.
OVERVIEW = EveryColumn(most_labels=100)

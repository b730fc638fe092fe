"""From a survey to a design. Nothing here looks at the target."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import Floats
from foldwise.terms.curves import Polynomial, Ramps, Spline
from foldwise.terms.design import Design
from foldwise.terms.sources import Source
from foldwise.terms.survey import MOST_LEVELS, Survey, is_far, quantiles
from foldwise.terms.terms import Category, Interactions, Logarithm, Number, label_key

# A design may have this many columns, or this many rows and any number of columns up to the second limit.
MOST_COLUMNS = 5_000
MOST_WIDE_COLUMNS = 200_000


@dataclass(frozen=True)
class Recipe:
    degree: int = 1
    intercept: bool = True
    orthogonal: bool = True
    knots: int = 0  # splines in place of polynomials
    ramps: int = 0  # likewise
    logs: bool = False  # of skewed columns
    tame: bool = False
    interactions: bool = False
    most_levels: int = MOST_LEVELS


# The columns as given, with few enough labels to look them over together.
OVERVIEW = Recipe(most_levels=100)


class Builder:
    """Builds designs for one survey, sharing the work that they have in common."""

    def __init__(self, survey: Survey, rows: int) -> None:
        self.survey, self.rows = survey, rows
        self._categories: dict[tuple[Source, int], Category] = {}

    def design(self, recipe: Recipe) -> Design:
        terms = tuple(
            self._number(source, recipe) if source.numeric else self._category(source, recipe.most_levels)
            for source in self.survey.sources
        )
        if not recipe.intercept:
            terms = tuple(replace(t, unseen=1 / t.width) if isinstance(t, Category) else t for t in terms)
        design = Design(terms, self._interactions(Design(terms)) if recipe.interactions else None)
        if design.width > (MOST_COLUMNS if self.rows > MOST_COLUMNS else MOST_WIDE_COLUMNS):
            raise FoldwiseError(
                f"Categories and powers expand the table to {design.width:,} columns. The limit is "
                f"{MOST_COLUMNS:,}, or {MOST_WIDE_COLUMNS:,} for up to {MOST_COLUMNS:,} rows. "
                "Lower --degree, or choose columns with --features or --drop."
            )
        return design

    def _observed(self, term: Number) -> tuple[Floats, Floats]:
        values = term.values(self.survey.sample.frame)
        present = ~np.isnan(values)
        return values[present], self.survey.sample.weights[present]

    def _number(self, source: Source, recipe: Recipe) -> Number:
        extent = self.survey.extents[source]
        low, high = (extent.low, extent.high) if extent.low <= extent.high else (0.0, 0.0)
        origin = low if recipe.intercept and is_far(low, high) else 0.0
        mean = (low - origin) + min(extent.rise, high - low)
        term = Number(source, low, high, np.array([mean]), extent.incomplete, origin)
        if not (recipe.degree > 1 or recipe.knots or recipe.logs or recipe.tame):
            return term
        values, weight = self._observed(term)
        if not len(values):
            return term
        if (
            recipe.logs
            and source.aspect == "number"
            and not origin
            and (logarithm := straightening(values, weight, low))
        ):
            values = logarithm(values)
            term = replace(term, logarithm=logarithm, fill=np.array([np.average(values, weights=weight)]))
        if recipe.tame:
            term = replace(term, bounds=_fences(values, weight))
            values = term.tamed(values)
        curve: Polynomial | Spline | Ramps | None = None
        if recipe.knots:
            curve = Spline.fit(values, weight, recipe.knots)
        elif recipe.ramps:
            curve = Ramps.fit(values, weight, recipe.ramps)
        elif recipe.degree > 1:
            if (span := np.ptp(values)) and abs(np.log10(span)) * recipe.degree > 290:
                raise FoldwiseError(
                    f"Powers of {source.name!r} up to {recipe.degree} are beyond floating point. Change its units."
                )
            if self.survey.sampled and not recipe.tame:
                # The rare values that a sample lacks may be the ones that allow a higher degree.
                values = np.append(values, term.straightened(np.array([low, high])))
                weight = np.append(weight, [weight.mean()] * 2)
            curve = Polynomial.fit(values, weight, recipe.degree, recipe.intercept, recipe.orthogonal)
        if curve is None:
            return term
        means = np.average(curve.columns(values), axis=0, weights=weight)
        return replace(term, curve=curve, fill=np.append(term.fill, means))

    def _category(self, source: Source, most: int) -> Category:
        if (source, most) in self._categories:
            return self._categories[source, most]
        sample, listed = self.survey.sample, self.survey.labels[source]
        cells = source.labels(sample.frame).alias("label").to_frame().with_columns(weight=sample.weights)
        tallies = cells.group_by("label").agg(pl.sum("weight"), pl.len()).rows()
        weights: Counter[str] = Counter()
        rows: Counter[str] = Counter()
        spelling: dict[str, str] = {}
        unsampled = [(label, 0, 0) for label in listed or ()]
        for label, weight, count in sorted(tallies + unsampled, key=lambda tally: (-tally[1], tally[0])):
            label = spelling.setdefault(label_key(label), label)  # the commonest spelling stands for the rest
            weights[label] += weight
            rows[label] += count
        common = [label for label, _ in weights.most_common()]
        pooled = listed is None or len(common) > most
        if pooled:
            common = [label for label in common[: most - 1] if rows[label] > 1]
        labels = tuple(sorted(common, key=source.place))
        named = [label for label in common if label] or common
        term = Category(source, labels, labels.index(named[0]) if named else 0, pooled)
        return self._categories.setdefault((source, most), term)

    def _interactions(self, design: Design) -> Interactions | None:
        found = []
        for term, span in design.spans():
            if isinstance(term, Number) and term.bounds:
                values, weight = self._observed(term)
                if np.ptp(values := term.tamed(values)):
                    centre = np.average(values, weights=weight)
                    unit = np.average((values - centre) ** 2, weights=weight) ** -0.5
                    found.append((span.start, term.bounds, centre, unit))
        if len(found) < 2:
            return None
        columns, bounds, centres, units = map(np.array, zip(*found, strict=True))
        return Interactions(columns, bounds.T, centres, units)


def straightening(values: Floats, weight: Floats, low: float) -> Logarithm | None:
    """A logarithm for amounts that trail off to the right, if it makes them clearly more symmetric."""
    if low < 0 or len(np.unique(values)) < 3 or (before := _skewness(values, weight)) < 0.5:
        return None
    # Zeros get a shift in the column's own units, so that the result does not depend on those.
    positive = values > 0
    shift = 0.0 if low > 0 else float(quantiles(values[positive], weight[positive], [0.1])[0])
    logarithm = Logarithm(shift, low)
    return logarithm if abs(_skewness(logarithm(values), weight)) < before - 0.3 else None


def _skewness(values: Floats, weight: Floats) -> float:
    scores = (values - np.average(values, weights=weight)) / np.ptp(values)
    squares = scores * scores
    return float(np.average(squares * scores, weights=weight) / np.average(squares, weights=weight) ** 1.5)


def _fences(values: Floats, weight: Floats) -> tuple[float, float]:
    """The range of the values, less any that stand far from the rest. Light rows are not outliers for being light."""
    share = min(max(0.01, 2.5 / len(values)), 0.25)
    ends = np.array([quantiles(values, mass, [share, 1 - share]) for mass in (weight, np.ones(len(values)))])
    low, high = ends.min(), ends.max()
    margin = 1.5 * (high - low) or np.inf
    return float(max(values.min(), low - margin)), float(min(values.max(), high + margin))

"""Columns that give the target away, or that repeat one another."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from foldwise.errors import listing
from foldwise.linalg.arrays import Floats, Integers
from foldwise.linalg.moments import Products, with_enough_digits
from foldwise.results import Finding
from foldwise.solvers.collinearity import Collinearity, collinearity
from foldwise.solvers.path import Specification, ridge_path
from foldwise.tables.blocks import ArrayRows
from foldwise.tables.dataset import Chunk
from foldwise.tables.summaries import summarise
from foldwise.terms.category import Category
from foldwise.terms.design import Design
from foldwise.terms.number import Number

MOST_COLUMNS = 1000
GIVEAWAY = 0.995  # the share of the target's variance that one column must explain


@dataclass(frozen=True)
class Overlap:
    """Collinearity among the numbers and the labels other than each reference."""

    terms: list[str]
    columns: list[str]
    figures: Collinearity

    @classmethod
    def of(cls, design: Design, sample: Chunk) -> "Overlap | None":
        if design.width > 2 * MOST_COLUMNS:
            return None
        moments = Products.of(design.encode(sample.frame), sample.y[:, None], sample.weight)
        places, terms, columns, varies = [], [], [], moments.spread() > 0
        for source, term, span in design.inputs:
            for place, name in term.independent_columns().items():
                if varies[span.start + place]:
                    places.append(span.start + place)
                    terms.append(name)
                    columns.append(source.column)
        if not 0 < len(places) <= MOST_COLUMNS:
            return None
        return cls(terms, columns, collinearity(moments.select(np.array(places))))

    def findings(self, rows: int) -> list[Finding]:
        if len(self.terms) >= rows:
            message = (
                f"There are {len(self.terms):,} terms for {rows:,} rows, so the rows cannot settle each weight. "
                "Predictions can still be good; prefer ridge, and do not read single coefficients."
            )
            return [Finding("collinear", message)]
        found: dict[tuple[str, ...], Finding] = {}
        for group in self.figures.groups:
            names = tuple(dict.fromkeys(self.columns[place] for place in group))
            worst = self.figures.inflation[group].max()
            exact, terms = np.isinf(worst), [self.terms[place] for place in group]
            cause = f"carry {'exactly' if exact else 'nearly'} the same information"
            if len(group) > 2:
                cause = f"overlap: one is {'exactly' if exact else 'nearly'} a combination of the others"
            effect = (
                "the rows alone cannot tell them apart"
                if exact
                else f"their weights are up to {worst**0.5:,.0f} times less sure"
            )
            remedy = (
                "to read the weights, --drop one" if len(names) <= 6 else "prefer ridge, and do not read single weights"
            )
            if 2 * len(group) <= sum(column in names for column in self.columns):
                remedy = "nor do the weights of other labels"
            message = f"{listing(terms)} {cause}, so {effect}. Predictions do not suffer; {remedy}."
            if len(names) > 1:
                found.setdefault(names, Finding("collinear", message, names))
        return list(found.values())


def leaks(design: Design, sample: Chunk, target: str) -> list[Finding]:
    """A lone feature that predicts well is a calibration, and no leak."""
    sample = sample.thinned(2000)
    y, rows = sample.y, len(sample.y)
    if len(design.names) < 2 or rows < 12 or len(np.unique(y)) < 2:
        return []
    x = design.encode(sample.frame)
    numbers = [(term.source.column, span.start) for term, span in design.spans_of(Number)]
    names, values = [name for name, _ in numbers], x[:, [place for _, place in numbers]]
    explained = _explained(values, y)
    # A logarithm or another rising function of the target gives it away as surely as a copy does.
    incomplete = np.array([sample.frame.get_column(name).has_nulls() for name in names], dtype=bool)
    middle = np.argsort(y)[rows // 2]
    alike = ((values > values[middle]) == (y > y[middle])[:, None]).mean(axis=0)
    for place in np.flatnonzero((explained > 0.05) & incomplete | (explained > 0.4) | (np.abs(alike - 0.5) > 0.4)):
        present = sample.frame.get_column(names[place]).is_not_null().to_numpy()
        if present.sum() >= max(12, rows / 10) and np.ptp(y[present]):
            ranks = [pl.Series(cells[present]).rank().to_numpy() for cells in (values[:, place], y)]
            in_order = _explained(ranks[0][:, None], ranks[1])[0]
            explained[place] = max(
                _explained(values[present, place, None], y[present])[0], in_order * (in_order > 0.9995)
            )
    shares = dict(zip(names, explained.tolist(), strict=True))
    for term, span in design.spans_of(Category):
        if term.width < rows / 5:
            means = (y @ x[:, span]) / np.maximum(x[:, span].sum(axis=0), 1)
            shares[term.name] = float(_explained((x[:, span] @ means)[:, None], y)[0])
    found = [
        Finding(
            "leak",
            f"{name!r} alone explains {np.floor(share * 1e4) / 100:g}% of {target!r}. If it is not known before "
            f"{target!r} is, the error above is far too good: leave it out with --drop.",
            (name,),
        )
        for name, share in shares.items()
        if share >= GIVEAWAY
    ]
    owners = [source.column for source, term, _ in design.inputs for _ in range(term.width)]
    if (
        not found
        and len(culprits := tuple(dict.fromkeys(owners[j] for j in _summands(x, y, sample.frame, owners)))) > 1
    ):
        message = (
            f"{target!r} is all but exactly a sum of {listing(culprits)}. If those are not known before it is, "
            "the error above is far too good: leave them out with --drop."
        )
        found.append(Finding("leak", message, culprits))
    return found


def _explained(x: Floats, y: Floats) -> Floats:
    x, y = x - x.mean(axis=0), y - y.mean()
    return np.asarray((y @ x) ** 2 / np.maximum(np.einsum("ij,ij->j", x, x) * (y @ y), 1e-300))


def _summands(x: Floats, y: Floats, frame: pl.DataFrame, names: list[str]) -> Integers:
    """The columns of an exact linear formula for y, or of a sum with equal weights that is exact to rounding."""
    nothing = np.zeros(0, dtype=int)
    if not 2 <= len(names) <= min(MOST_COLUMNS, len(y) / 2):
        return nothing
    complete = np.ones(len(y), dtype=bool)
    for name in set(names):
        if 0 < (cells := frame.get_column(name)).null_count() < 0.05 * len(y):
            complete &= cells.is_not_null().to_numpy()
    rows = ArrayRows.of(x[complete], y[complete]) if complete.sum() >= 2 * len(names) else ArrayRows.of(x, y)
    path = with_enough_digits(
        lambda kind: ridge_path(summarise(rows, kind), Specification().unpenalised()), len(y), len(names)
    )
    total = path.training.target_spread()[0]
    unexplained = 1 - np.square(path.projection).sum() / total if total else 1.0
    weights = np.abs(path.weights(0.0)[:, 0])
    parts = np.flatnonzero(weights**2 * path.training.spread() > max(10 * unexplained, 1e-12) * total)
    if unexplained < 1e-10:
        return parts
    if unexplained < 1e-3 and len(parts) > 1:
        # Rounded parts leave a little over, so try the plain sum, or mean, of the columns that matter.
        signs = np.sign(path.weights(0.0)[parts, 0])
        if 1 - _explained((rows.block.x[:, parts] @ signs)[:, None], rows.block.y[:, 0])[0] < min(
            2 * unexplained, 1e-3
        ):
            return parts
    return nothing

"""Columns that give the target away: one alone, or several through a sum, a product or a ratio."""

import numpy as np
import polars as pl

from foldwise.errors import listing
from foldwise.linalg.arrays import Floats, Integers, Mask
from foldwise.linalg.devices import column_products
from foldwise.linalg.moments import with_enough_digits
from foldwise.results import Finding
from foldwise.solvers.linear import Linear
from foldwise.solvers.path import Specification, ridge_point
from foldwise.tables.blocks import ArrayRows
from foldwise.tables.dataset import Chunk
from foldwise.tables.summaries import summarise
from foldwise.terms.category import Category
from foldwise.terms.design import Design
from foldwise.terms.number import Number

MOST_ROWS, LEAST_ROWS, MOST_COLUMNS = 2000, 12, 1000
GIVEAWAY = 0.995  # the share of the target's variance that one column must explain
IN_ORDER = 0.9995  # or the share of the variance of its ranks
WITHOUT_TREND = 0.95  # and still, of its changes from row to row; a shared trend explains few of those
TRIMMED = 0.05  # the share of rows that a formula may miss, or that may be too huge to judge by
EXACT, ROUNDED = 1e-10, 1e-3  # the variance that any formula may leave, and that a plain sum or product may
SUM = "weighted sum or difference"
PROMISING = 0.9  # a formula that holds in nearly all rows explains at least this much of all of them


def leaks(design: Design, sample: Chunk, target: str) -> list[Finding]:
    """A lone feature that predicts well is a calibration, and no leak."""
    sample = sample.thinned(MOST_ROWS)
    if len(design.names) < 2 or len(sample.y) < LEAST_ROWS or not np.ptp(sample.y):
        return []
    x = design.encode(sample.frame)
    advice = f"before {target!r} is, the error above is far too good: leave"
    if alone := {name: share for name, share in _shares(design, x, sample).items() if share >= GIVEAWAY}:
        said = "{!r} alone explains {:g}% of {!r}. If it is not known {} it out with --drop."
        return [
            Finding("leak", said.format(name, np.floor(share * 1e4) / 100, target, advice), (name,))
            for name, share in alone.items()
        ]
    owners = [source.column for source, term, _ in design.inputs for _ in range(term.width)]
    for kind, columns in ((SUM, _summed_numbers), (SUM, _summands), ("product or ratio", _factors)):
        if len(names := tuple(dict.fromkeys(owners[place] for place in columns(design, x, sample)))) > 1:
            said = f"In nearly every row, {target!r} is a {kind} of {listing(names)}. If those are not known {advice}"
            return [Finding("leak", f"{said} them out with --drop.", names)]
    return []


def _shares(design: Design, x: Floats, sample: Chunk) -> dict[str, float]:
    """How much of the target each promising column explains by itself."""
    y = sample.y
    shares: dict[str, float] = {}
    numbers = [(term.source.column, span.start) for term, span in design.spans_of(Number)]
    values = x[:, [place for _, place in numbers]]
    explained, middle = _explained(values, y), np.argsort(y)[len(y) // 2]
    # A logarithm or another rising function of the target gives it away as surely as a copy does.
    alike = ((values > values[middle]) == (y > y[middle])[:, None]).mean(axis=0)
    incomplete = np.array([sample.frame.get_column(name).has_nulls() for name, _ in numbers], dtype=bool)
    for place in np.flatnonzero((explained > 0.05) & incomplete | (explained > 0.4) | (np.abs(alike - 0.5) > 0.4)):
        present = sample.frame.get_column(name := numbers[place][0]).alias("").is_not_null().to_numpy()
        if present.sum() >= max(LEAST_ROWS, len(y) / 10) and np.ptp(y[present]):
            shares[name] = max(_share_of_number(values[present, place], y[present]), shares.get(name, 0.0))
    for term, span in design.spans_of(Category):
        if term.width < len(y) / 5:
            means = (y @ x[:, span]) / np.maximum(x[:, span].sum(axis=0), 1)
            shares[term.name] = _robust_share(x[:, span] @ means, y)
    return shares


def _share_of_number(values: Floats, y: Floats) -> float:
    if (share := _robust_share(values, y)) >= GIVEAWAY:
        return share if _changes_agree(values, y) else 0.0
    own, target = (pl.Series(one).rank().to_numpy() for one in (values, y))
    share = _explained(own[:, None], target)[0]
    return float(share) if share > IN_ORDER and _changes_agree(own, target) else 0.0


def _robust_share(values: Floats, y: Floats) -> float:
    """The share of the variance explained, with or without the hugest rows, whichever is less."""
    usual = _usual(y)
    return float(min(_explained(values[:, None], y)[0], _explained(values[usual, None], y[usual])[0]))


def _changes_agree(values: Floats, y: Floats) -> bool:
    """Whether the two go together from one row to the next. In rows sorted by the target, that cannot be told."""
    steps = np.diff(y)
    return bool(
        (steps > 0).all() or (steps < 0).all() or _explained(np.diff(values)[:, None], steps)[0] >= WITHOUT_TREND
    )


def _usual(y: Floats) -> Mask:
    """The rows whose targets are not the furthest from the median, unless that would leave one value."""
    usual = (distance := np.abs(y - np.median(y))) <= np.quantile(distance, 1 - TRIMMED)
    return np.asarray(usual if np.ptp(y[usual]) else distance >= 0)


def _explained(x: Floats, y: Floats) -> Floats:
    x, y = x - x.mean(axis=0), y - y.mean()
    along = (y / (np.linalg.norm(y) or 1)) @ x
    squares = np.maximum(column_products(x, x), 1e-300)
    return np.asarray(along**2 / squares)


def _summed_numbers(design: Design, x: Floats, sample: Chunk) -> Integers:
    """Among the numbers alone, in the rows that have them all. Many labels or filled cells would hide such a sum."""
    numbers = [(term.source.column, span.start) for term, span in design.spans_of(Number)]
    if not 2 <= len(numbers) < min(design.width, MOST_COLUMNS):
        return np.zeros(0, dtype=int)
    rows = np.all([sample.frame.get_column(name).alias("").is_not_null().to_numpy() for name, _ in numbers], axis=0)
    places = np.array([place for _, place in numbers])
    return np.asarray(places[_formula(x[rows][:, places], sample.y[rows])] if rows.mean() > 0.5 else places[:0])


def _summands(design: Design, x: Floats, sample: Chunk) -> Integers:
    rows = _complete(design, sample)
    return _formula(x[rows], sample.y[rows])


def _factors(design: Design, x: Floats, sample: Chunk) -> Integers:
    """A product or a ratio is a sum of logarithms."""
    positive = [(term, span.start) for term, span in design.spans_of(Number) if term.low >= 0]
    if len(positive) < 2 or sample.y.min() < 0:
        return np.zeros(0, dtype=int)
    places = np.array([place for _, place in positive])
    values = x[:, places] + [term.origin for term, _ in positive]
    mostly = (values > 0).mean(axis=0) > 1 - TRIMMED
    rows = _complete(design, sample) & (sample.y > 0) & (values[:, mostly] > 0).all(axis=1)
    return np.asarray(places[mostly][_formula(np.log(values[rows][:, mostly]), np.log(sample.y[rows]))])


def _complete(design: Design, sample: Chunk) -> Mask:
    """The rows that have every column that is seldom missing."""
    complete = np.ones(len(sample.y), dtype=bool)
    for name in design.names if design.width <= MOST_COLUMNS else ():
        if 0 < (cells := sample.frame.get_column(name)).null_count() < TRIMMED * len(complete):
            complete &= cells.alias("").is_not_null().to_numpy()
    return complete if complete.sum() >= 2 * design.width else np.ones_like(complete)


def _formula(x: Floats, y: Floats) -> Integers:
    """The columns of a linear formula for y that is exact to y's last digit, or of a plain sum of rounded numbers.

    Each round leaves out the rows that the last one missed by most.
    """
    nothing = np.zeros(0, dtype=int)
    if not 2 <= x.shape[1] <= min(MOST_COLUMNS, len(y) / 2) or len(y) < LEAST_ROWS or not np.ptp(y):
        return nothing
    x, y = x[usual := _usual(y)], y[usual]
    kept, before = np.ones(len(y), dtype=bool), 2 * (1 - PROMISING)
    for _ in range(4):
        line = _least_squares(x[kept], y[kept])
        misses = np.abs(y - line.predict(x)[:, 0])
        unexplained = np.mean(misses[kept] ** 2) / y[kept].var() if np.ptp(y[kept]) else np.inf
        if unexplained < EXACT or unexplained > before / 2:
            break
        kept, before = misses <= np.quantile(misses, 1 - TRIMMED, method="higher"), unexplained
    if not unexplained < ROUNDED:
        return nothing
    x, y, weights = x[kept], y[kept], line.weights[:, 0]
    parts = np.flatnonzero(weights**2 * x.var(axis=0) > max(10 * unexplained, 1e-12) * y.var())
    last_digit = next((10.0**-places for places in range(8) if (y.round(places) == y).all()), 0.0)
    rounding = last_digit**2 / 12 / y.var()
    if unexplained < max(EXACT, 2 * rounding) or len(parts) < 2:
        return parts
    plain = x[:, parts] @ np.sign(weights[parts])
    return (
        parts
        if 1 - _explained(plain[:, None], y)[0] < min(2 * unexplained, ROUNDED) and _changes_agree(plain, y)
        else nothing
    )


def _least_squares(x: Floats, y: Floats) -> Linear:
    rows, specification = ArrayRows.of(x, y), Specification().unpenalised()
    return with_enough_digits(lambda kind: ridge_point(summarise(rows, kind), specification, 0.0), *x.shape).model(0.0)

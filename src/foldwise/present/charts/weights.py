"""A linear model's coefficients: how sure they are, their path along the penalty, and how their columns overlap."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from foldwise.errors import listing
from foldwise.present.charts import grammar as g
from foldwise.present.charts.grammar import PLACE, Figure, axis, by_row, labelled, layer, words
from foldwise.present.charts.trust import influence
from foldwise.present.text import clearest, has_own_coefficients, short
from foldwise.results import Result

MOST_LINES = 12
MOST_PATHS = 40
MOST_LISTED = 100
STRETCHES = 500


def weights(result: Result) -> Iterator[Figure]:
    yield from _coefficient_curve(result) if is_curve(result.coefficients) else _coefficients(result)
    yield from _ridge_path(result)
    yield from _spectrum(result)
    if not has_own_coefficients(result):
        yield from influence(result)


def is_curve(coefficients: pl.DataFrame) -> bool:
    """Whether to draw the coefficients as a curve. That suits many columns with one term each, as in a spectrum."""
    return coefficients["column"].n_unique() > max(MOST_LISTED - 1, 0.8 * coefficients.height)


def _coefficients(result: Result) -> Iterator[Figure]:
    terms = result.coefficients.filter(
        pl.col("column").is_not_null(), pl.col("std_error") > 0, pl.col("low").is_finite()
    )
    table = clearest(terms, MOST_LINES, result.named)
    if table.height < 2:
        return
    key = {"Clear of zero": g.BLUE, "Could be zero": g.GREY}
    table = labelled(table, table["term"]).with_columns(
        pl.col("estimate", "low", "high") / pl.col("std_error"),
        sign=pl.when(pl.col("low").sign() == pl.col("high").sign())
        .then(pl.lit("Clear of zero"))
        .otherwise(pl.lit("Could be zero")),
    )
    x, colour = axis("estimate", "Standard errors from zero"), g.keyed("sign", key)
    panel = by_row(
        table,
        g.guide("x", 0),
        layer(table, "rule", {"strokeWidth": 2}, x="low", x2="high", y=PLACE, color=colour),
        layer(table, "point", x=x, y=PLACE, color=colour),
        step=24 if table.height < 8 else 19,
    )
    reading = "Each coefficient and its 95% interval, divided by its standard error so that unlike units compare."
    reading += f" These are the clearest {table.height} of {terms.height}." * (terms.height > table.height)
    yield Figure("coefficients", "How sure each coefficient is", reading, [panel])


def _coefficient_curve(result: Result) -> Iterator[Figure]:
    terms = result.coefficients.filter(pl.col("column").is_not_null(), pl.col("estimate").is_finite())
    terms, count = terms.with_row_index("x", 1), terms.height
    if count < 2:
        return
    stretch, estimate = pl.col("x") // (count // STRETCHES + 1), pl.col("estimate")
    ranks = [estimate.rank("ordinal", descending=down).over(stretch) == 1 for down in (False, True)]
    drawn = terms.filter(pl.any_horizontal(ranks))
    x = axis("x", "Terms, in the table's order", {"domain": [1, count]}, labels=False, grid=False, titlePadding=26)
    y = axis("estimate", "Coefficient")
    names = []
    for place, align in ((0, "left"), (count // 2, "center"), (count - 1, "right")):
        row = terms[place].with_columns(label=pl.lit(short(terms["term"][place], 16)))
        style = {"align": align, "color": g.MUTED}
        names.append(layer(row, "text", style, x="x", y={"value": g.HEIGHT + 12}, text=words("label")))
    band = layer(drawn, "area", {"color": g.SKY, "opacity": 0.3}, x=x, y="low", y2="high")
    panel = g.chart(band, g.guide("y", 0), layer(drawn, "line", {"strokeWidth": 1.2}, x=x, y=y), *names)
    reading = f"All {count:,} coefficients, each in its own column's units. Peaks raise the prediction; dips lower it."
    reading += " The band is the 95% interval." * drawn["low"].is_not_null().any()
    reading += " Each stretch of terms is drawn by its highest and lowest." * (drawn.height < count)
    yield Figure("coefficients", "The coefficient curve", reading, [panel])


def _ridge_path(result: Result) -> Iterator[Figure]:
    if result.ridge_path.is_empty():
        return
    path = g.finite(result.ridge_path.select("term", "alpha", "standardised"))
    alpha = result.statistics.get("alpha") or 1.0
    here = path.filter(pl.col("alpha") == path["alpha"][int(np.abs(np.log(path["alpha"].to_numpy() / alpha)).argmin())])
    path = path.filter(pl.col("alpha") >= min([alpha, *here["alpha"]]) / 1e5)
    order = here.sort(pl.col("standardised").abs(), descending=True).select("term")
    if order.height < 2:
        return
    order = pl.concat([order[:4], order[4 :: order.height // MOST_PATHS + 1]])
    order = order.with_columns(label=pl.Series([short(term, 22) for term in order["term"]])).with_row_index("place")
    path, key = path.join(order, "term"), dict(zip(order["label"], (g.BLUE, g.ORANGE, g.GREEN, g.PINK), strict=False))
    x, y = g.log_axis("alpha", "Penalty alpha", path["alpha"]), axis("standardised", "Standardised coefficient")
    lines, named = {"x": x, "y": y, "detail": words("place")}, pl.col("place") < 4
    panel = g.chart(
        layer(path.filter(~named), "line", {"color": g.GREY, "strokeWidth": 1, "opacity": 0.6}, **lines),
        layer(path.filter(named), "line", None, color=g.keyed("label", key, columns=2), **lines),
        g.guide("x", alpha, {"strokeDash": g.DASHED}),
    )
    reading = (
        "The penalty pulls each coefficient towards zero; the dashed line is the one used. "
        "A line that swings or changes sign belongs to a term that overlaps with others."
    )
    reading += f" A selection of {order.height} terms is drawn." * (order.height < result.coefficients.height - 1)
    title = "The ridge path" + " of the best linear model" * (not has_own_coefficients(result))
    yield Figure("ridge_path", title, reading, [panel])


def _spectrum(result: Result) -> Iterator[Figure]:
    groups = [found.columns for found in result.findings if found.code == "collinear"]
    table = result.spectrum.filter(pl.col("eigenvalue") > 1e-12)
    if table.height < (2 if groups else 3):
        return
    x, y = axis("component", "Direction", tickMinStep=1), g.log_axis("eigenvalue", "Eigenvalue", table["eigenvalue"])
    line = layer(table, "line", {"point": table.height < 40}, x=x, y=y)
    reading = "Unrelated columns would all give 1. Each value far below it is a blend of columns that barely varies."
    if zeros := result.spectrum.height - table.height:
        reading += f" Another {zeros:,} {'are' if zeros > 1 else 'is'} zero."
    if named := [listing(map(short, group), 4) for group in groups if group]:
        reading += f" Collinear: {'; '.join(named[:4])}{'; and others' * (len(named) > 4)}."
    panel = g.chart(g.guide("y", 1, {"strokeDash": g.DASHED}), line)
    yield Figure("spectrum", "How much the columns overlap", reading, [panel])

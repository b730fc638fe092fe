"""An additive model's curves and shrunken labels, with their credible bands."""

from collections.abc import Iterator

import polars as pl

from foldwise.present.charts import grammar as g
from foldwise.present.charts.grammar import Figure, Spec, axis, column_axis, labelled, layer
from foldwise.present.text import additive_caption, leading_terms, short
from foldwise.results import Result

MOST_PANELS, MOST_LABELS = 9, 10


def curves(result: Result) -> Iterator[Figure]:
    if not (additive := result.additive) or additive.curves.is_empty():
        return
    drawn = additive.curves.filter(pl.col("z").is_null())
    terms = leading_terms(additive, MOST_PANELS).filter(pl.col("term").is_in(drawn["term"].unique().to_list()))
    tables = [(kind, drawn.filter(term=term)) for term, kind in terms["term", "kind"].rows()]
    if not tables:
        return
    shown = pl.concat(table for _, table in tables)
    scale = {"domain": [shown["low"].min(), shown["high"].max()], "padding": 8}
    reading = "Each term's part of the prediction, about its mean, with a 95% credible band, on one scale throughout. "
    reading += additive_caption(result) + " These vary most." * (additive.terms.height > terms.height)
    yield Figure("curves", "The additive model's terms", reading, [_panel(*one, scale) for one in tables], small=True)


def _panel(kind: str, table: pl.DataFrame, scale: Spec) -> Spec:
    title, count = table["term"][0], table.height
    if kind == "labels":
        table = table.filter(pl.col("estimate").abs().rank("ordinal", descending=True) <= MOST_LABELS)
        table = labelled(table := table.sort("estimate", descending=True), table["label"], 20)
        title = title if count == table.height else f"{short(title, 24)}, {table.height} of {count:,}"
        panel = g.label_panel(table, "estimate", scale, g.interval_lines(table, strokeWidth=2))
    else:
        table, x = column_axis(table, kind, None, 3)
        band = layer(table, "area", {"color": g.SKY, "opacity": 0.35}, x=x, y="low", y2="high")
        line = layer(table, "line", x=x, y=axis("estimate", None, scale, tickCount=4))
        panel = g.chart(band, line, height=g.SMALL_HEIGHT, width=g.SMALL_WIDTH)
    return panel | {"title": g.heading(title, 40)}

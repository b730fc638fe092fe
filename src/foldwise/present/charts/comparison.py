"""Models' scores on new rows, beside their claims and beside each other."""

from collections.abc import Iterator, Mapping

import polars as pl

from foldwise.present.charts import grammar as g
from foldwise.present.charts.grammar import PLACE, Figure, Spec, axis, by_row, labelled, layer
from foldwise.present.scores import measure_of
from foldwise.present.text import short
from foldwise.results import Score


def comparison(scores: Mapping[str, Score]) -> Iterator[Figure]:
    rows = []
    for name, one in scores.items():
        if claim := one.claimed:
            rows.append((f"{name}, as claimed", claim.rmse, claim.low, claim.high))
        rows.append((f"{name}, on these rows", one.rmse, one.low, one.high))
    reading = "Further left is better. Lines are 90% intervals."
    yield Figure("scores", "Error, as claimed and as found", reading, [_intervals(rows, "RMSE")])
    if len(scores) > 1:
        (first, leader), *others = scores.items()
        rows = [(name, one.difference, one.difference_low, one.difference_high) for name, one in others]
        reading = f"Left of the line is better than {short(first)}. The 90% intervals are paired on the same rows."
        panel = _intervals(rows, f"Difference in {measure_of(leader)}", g.guide("x", 0))
        yield Figure("differences", "Each model against the first", reading, [panel])


def _intervals(rows: list[tuple[str, float, float, float]], title: str, *under: Spec) -> Spec:
    table = pl.DataFrame(rows, ["name", "value", "low", "high"], orient="row")
    table = labelled(table, table["name"])
    points = layer(table, "point", x=axis("value", title, tickCount=4), y=PLACE)
    return by_row(table, *under, g.interval_lines(table), points, step=30)

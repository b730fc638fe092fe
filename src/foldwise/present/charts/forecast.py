"""A forecast's held-out rows along their real times, and its error by the distance ahead."""

import math
from collections.abc import Iterator
from datetime import datetime, timedelta

import polars as pl

from foldwise.errors import listing
from foldwise.present.charts import grammar as g
from foldwise.present.charts.grammar import Figure, Spec, axis, column_axis, layer, words
from foldwise.present.text import number, short
from foldwise.results import Result, Timeline

MOST_SERIES, MOST_POINTS, DISTANCES, WORST = 4, 300, 12, 3
MOST_SEASON = 24


def forecast(result: Result) -> Iterator[Figure]:
    if result.timeline and result.held_out.height > 2:
        yield _along_time(result, result.timeline)
        yield from _by_distance(result)


def _along_time(result: Result, timeline: Timeline) -> Figure:
    rows = result.held_out if timeline.series else result.held_out.with_columns(series=pl.lit(""))
    sizes = rows.group_by("series").agg(pl.len(), pl.col("actual").abs().mean()).sort("len", "actual", "series")
    panels, steps, names = [], set(), sizes["series"].reverse()[:MOST_SERIES]
    season = min(result.error.season or 1, MOST_SEASON) if result.error else 1
    for name in names:
        own = rows.filter(pl.col("series").eq_missing(name))
        step = own["time"].n_unique() // MOST_POINTS + 1
        if step > 1:
            step = (
                math.ceil(step / season) * season
            )  # Each mean covers whole cycles, so the season does not distort it.
        steps.add(step)
        stretch = (pl.col("time").rank("dense") - 1) // step
        means = own.group_by("fold", stretch.alias("stretch")).agg(
            g.weighted_mean(pl.col("time")).alias("x"),
            *(g.weighted_mean(pl.col(one)) for one in ("actual", "prediction", "low", "high")),
        )
        title = {"title": g.heading(f"{timeline.series}: {name}")} if timeline.series else {}
        panels.append(_series(means.sort("x"), result.target, timeline, banded=means.height == own.height) | title)
    worst = rows.sort((pl.col("actual") - pl.col("prediction")).abs(), descending=True, maintain_order=True)[:WORST]
    when = [
        _when(time, timeline) + f" ({short(name, 30)})" * bool(name) for time, name in worst["time", "series"].rows()
    ]
    reading = "Each stretch was predicted from earlier rows alone, so the blue line starts afresh at each fold."
    if max(steps) > 1 or rows.select(pl.struct("series", "time").is_duplicated().any()).item():
        reading += " Each point is a mean over " + (
            f"up to {max(steps):,} times." if max(steps) > 1 else "one time's rows."
        )
    else:
        reading += " The band is the 90% prediction interval."
    reading += f" These are the {len(names)} largest of {sizes.height:,} series." * (sizes.height > len(names))
    reading += f" The worst misses were at {listing(when)}."
    return Figure("forecast", "Forecasts and what happened", reading, panels, wide=len(panels) > 1)


def _series(means: pl.DataFrame, target: str, timeline: Timeline, banded: bool) -> Spec:
    means, x = column_axis(means, "date" if timeline.dated else "number", timeline.name, 4)
    lines = pl.concat(
        [
            means.select("x", fold=pl.lit(-1, pl.Int64), value="actual", line=pl.lit("Actual")),
            means.select("x", pl.col("fold").cast(pl.Int64), value="prediction", line=pl.lit("Forecast")),
        ]
    )
    y, colour = axis("value", target), g.keyed("line", {"Actual": g.MUTED, "Forecast": g.BLUE})
    band = layer(means, "area", {"color": g.SKY, "opacity": 0.25}, x=x, y="low", y2="high", detail=words("fold"))
    style = {"strokeWidth": 1.5 if means.height < 150 else 1, "point": {"size": 14} if means.height < 40 else False}
    return g.chart(*[band] * banded, layer(lines, "line", style, x=x, y=y, color=colour, detail=words("fold")))


def _when(time: float, timeline: Timeline) -> str:
    if not timeline.dated:
        return f"{timeline.name} {time:.6g}" if time % 1 else f"{timeline.name} {time:.0f}"
    return f"{datetime(1970, 1, 1) + timedelta(seconds=round(time * 86_400)):%Y-%m-%d %H:%M}".removesuffix(" 00:00")


def _by_distance(result: Result) -> Iterator[Figure]:
    rows, names = result.held_out, {"prediction": "This model", "naive": "Last value", "seasonal_naive": "Last season"}
    if (distinct := rows["ahead"].n_unique()) < 2:
        return
    # Each point needs enough rows for its RMSE to mean something.
    count = min(max(rows.height // 15, 2), DISTANCES, distinct)
    band = (pl.col("ahead").rank("dense").cast(pl.Int64) - 1) * count // distinct
    errors = {
        name: g.weighted_mean((pl.col(one) - pl.col("actual")) ** 2).sqrt()
        for one, name in names.items()
        if one in rows
    }
    table = rows.group_by(band.alias("band")).agg(g.weighted_mean(pl.col("ahead")), **errors).sort("band").drop("band")
    key = {
        name: colour for name, colour in zip(names.values(), (g.BLUE, g.MUTED, g.PINK), strict=True) if name in errors
    }
    x, y = axis("ahead", "Time steps ahead", tickMinStep=1), axis("value", "RMSE", {"zero": True})
    dash = g.keyed("variable", dict(zip(key, (g.SOLID, g.DASHED, [2, 2]), strict=False)))
    panel = g.chart(
        layer(table.unpivot(index="ahead"), "line", x=x, y=y, color=g.keyed("variable", key), strokeDash=dash)
    )
    reading = (
        "Lower is better. The baselines repeat the last value or season that the model itself knew. "
        f"Over all distances, the model's RMSE is {number(result.error.rmse if result.error else None)}."
    )
    yield Figure("distance", "Error by distance ahead", reading, [panel])

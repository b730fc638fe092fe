"""Charts that show whether to trust the model. All but the one of influential rows use held-out predictions."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy import special

from foldwise.errors import listing
from foldwise.present.charts import grammar as g
from foldwise.present.charts.grammar import PLACE, Figure, axis, layer, words
from foldwise.present.text import has_own_coefficients, is_forecast
from foldwise.results import PREDICTION_LEVEL, Result

MOST_NAMED = 3


def trust(result: Result) -> Iterator[Figure]:
    own = list(influence(result)) if has_own_coefficients(result) else []
    if not result.error:
        yield from own
        return
    rows = g.finite(result.held_out.filter(pl.col("repeat") == 0))
    rows = rows.with_columns(residual=pl.col("actual") - pl.col("prediction"))
    if rows.height < 3 or rows["actual"].n_unique() < 2:
        return
    shown, note = g.sampled(rows, result.seed)
    yield _predicted(result.target, shown, note)
    if rows["residual"].n_unique() > 1:
        yield _residuals(result.target, rows, shown, note)
        if rows.height >= 10:
            yield _quantiles(rows)
        yield from _coverage(rows, is_forecast(result))
        yield from own


def _predicted(target: str, rows: pl.DataFrame, note: str) -> Figure:
    ends = pl.DataFrame({"at": [rows["prediction"].min(), rows["prediction"].max()]})
    x, y = axis("prediction", f"Predicted {target}"), axis("actual", "Actual")
    panel = g.chart(
        layer(rows, "point", g.dots(rows.height), x=x, y=y),
        layer(ends, "line", {"color": g.INK, "strokeWidth": 1}, x="at", y="at"),
    )
    reading = "Each row was predicted by a model that never saw it. Perfect predictions would lie on the line."
    return Figure("predicted", "Predicted against actual", reading + note, [panel])


def _bands(rows: pl.DataFrame, by: str, count: int) -> pl.Expr:
    """Which of `count` equal shares a row is in."""
    return ((pl.col(by).rank("ordinal").cast(pl.Int64) - 1) * count // rows.height).alias("band")


def _residuals(target: str, rows: pl.DataFrame, shown: pl.DataFrame, note: str) -> Figure:
    x, y = axis("prediction", f"Predicted {target}"), axis("residual", "Actual minus predicted")
    layers = [layer(shown, "point", g.dots(shown.height), x=x, y=y), g.guide("y", 0)]
    reading = "A level, even cloud is healthy. A bend is a missed pattern, and a funnel is error that grows."
    if rows.height >= 100:
        trend = rows.group_by(_bands(rows, "prediction", min(rows.height // 50 + 1, 16)))
        means = trend.agg(g.weighted_mean(pl.col(name)) for name in ("prediction", "residual")).sort("band")
        layers.append(layer(means, "line", {"color": g.INK}, x=x, y=y))
        reading += " The dark line is the local average."
    return Figure("residuals", "Errors against predictions", reading + note, [g.chart(*layers)])


def _quantiles(rows: pl.DataFrame) -> Figure:
    errors, count = np.sort(rows["residual"].to_numpy()), rows.height
    # Ranks evenly spaced in Gaussian score keep the tails, which are what the chart is for.
    reach = special.ndtri(0.5 / count)
    ranks = np.unique((special.ndtr(np.linspace(reach, -reach, 160)) * count).astype(int))
    ranks = ranks if count > 160 else np.arange(count)
    share, median = (ranks + 0.5) / count, np.median(errors)
    score, laplace = special.ndtri(share), -np.sign(share - 0.5) * np.log1p(-np.abs(2 * share - 1))
    table = pl.DataFrame({"score": score, "error": errors[ranks]}).with_columns(
        Gaussian=errors.mean() + errors.std() * score, Laplace=median + np.abs(errors - median).mean() * laplace
    )
    x, y = axis("score", "Gaussian quantile"), axis("error", "Actual minus predicted")
    colour = g.keyed("variable", {"Gaussian": g.INK, "Laplace": g.PINK})
    dash = g.keyed("variable", {"Gaussian": g.SOLID, "Laplace": g.DASHED})
    curves = table.unpivot(["Gaussian", "Laplace"], index="score")
    panel = g.chart(
        layer(table, "point", g.dots(table.height), x=x, y=y),
        layer(curves, "line", {"strokeWidth": 1.5}, x=x, y="value", color=colour, strokeDash=dash),
        height=g.HEIGHT - 20,
    )
    reading = (
        "The errors in order of size. Along the straight line they are Gaussian. Along the dashed curve, "
        "large misses are commoner and absolute loss may suit them better."
    )
    return Figure("quantiles", "The shape of the errors", reading, [panel])


def influence(result: Result) -> Iterator[Figure]:
    if result.influence.is_empty():
        return
    table = g.finite(result.influence.select("row", "leverage", "residual", "cooks_distance"))
    if table.height < 5 or np.ptp(table["leverage"].to_numpy()) < 1e-9:
        return
    table = table.sort("cooks_distance", descending=True).with_columns(pl.col("row") + 1)
    top, (rest, note) = table[:MOST_NAMED], g.sampled(table[MOST_NAMED:], result.seed)
    # A label that would collide with an earlier one is left to the caption.
    places = table.select("leverage", "residual").to_numpy()
    near = np.abs(places[:MOST_NAMED, None] - places[:MOST_NAMED]) <= np.ptp(places, axis=0) * [0.14, 0.07]
    apart = top.filter(~np.tril(near.all(axis=2), -1).any(axis=1))
    x, y = axis("leverage", "Leverage: how unusual a row's inputs are"), axis("residual", "Actual minus fitted")
    panel = g.chart(
        g.guide("y", 0),
        layer(rest, "point", g.dots(rest.height, g.GREY) | {"opacity": 0.7}, x=x, y=y),
        layer(top, "point", {"color": g.INK}, x=x, y=y),
        layer(apart, "text", {"align": "left", "dx": 7}, x=x, y=y, text=words("row")),
    )
    reading = (
        f"Rows far to the right and far from zero pull the linear fit hardest: here, data rows {listing(top['row'])}. "
        f"Their Cook's distance is at most {top['cooks_distance'][0]:.2g}; near 1, a single row sways the fit."
    )
    yield Figure("influence", "Influential rows", reading + note, [panel])


def _coverage(rows: pl.DataFrame, forward: bool) -> Iterator[Figure]:
    if rows.height < 45:
        return
    names = ["Lowest", "Low", "Middle", "High", "Highest"][:: 1 if rows.height >= 100 else 2]
    forward &= 1 < rows["fold"].n_unique() <= 12
    inside = 100 * g.weighted_mean(pl.col("actual").is_between("low", "high"))
    groups = rows.group_by(pl.col("fold").alias("band") if forward else _bands(rows, "prediction", len(names)))
    worth = pl.sum("weight") ** 2 / (pl.col("weight") ** 2).sum()
    table = groups.agg(share=inside, chance=200 * (PREDICTION_LEVEL * (1 - PREDICTION_LEVEL) / worth).sqrt()).sort(
        "band"
    )
    labels = [f"Fold {band + 1}" if forward else f"{names[band]} predictions" for band in table["band"]]
    table = g.labelled(table, labels).with_columns(
        low=100 * PREDICTION_LEVEL - pl.col("chance"),
        high=(100 * PREDICTION_LEVEL + pl.col("chance")).clip(upper_bound=100),
    )
    domain = [min(70, *table["share"], *table["low"]), 100]
    x = axis("share", "Percent of rows inside their interval", {"domain": domain, "padding": 8}, tickCount=4)
    panel = g.by_row(
        table,
        layer(table, "bar", {"color": g.SKY, "opacity": 0.25, "height": 16}, x="low", x2="high", y=PLACE),
        g.guide("x", 100 * PREDICTION_LEVEL, {"strokeDash": g.DASHED}),
        layer(table, "point", x=x, y=PLACE),
        step=min(g.HEIGHT // table.height, 42),
    )
    reading = (
        f"The {PREDICTION_LEVEL:.0%} prediction intervals were sized on these same errors, and cover "
        f"{rows.select(inside).item():.0f}% of them. A dot to the left of its band, the reach of chance, marks where "
        "they are too narrow."
    )
    yield Figure("coverage", "Where the intervals hold", reading, [panel])

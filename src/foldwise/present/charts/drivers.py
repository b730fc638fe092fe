"""What drives the chosen model's predictions."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from foldwise.present.charts import grammar as g
from foldwise.present.charts.grammar import PLACE, Figure, Spec, axis, by_row, column_axis, labelled, layer, words
from foldwise.present.steps import COMMON
from foldwise.present.text import number, short, signed
from foldwise.results import Result

MOST_LINES, MOST_LABELS, MOST_EFFECTS = 12, 10, 9
FEW_VALUES = 8  # a number with no more values than this is drawn as dots, since nothing lies between them
FAINTEST = 1 / 50  # of the leading column's importance; beside it, a weaker column would be a flat line
TAIL = 0.002  # a curve is not drawn through the outermost rows of this share, which would squeeze all the others


def drivers(result: Result) -> Iterator[Figure]:
    if result.points.height and "low" in result.effects.columns and result.effects.height:
        yield _fitted_curve(result)
    else:
        yield from _importances(result)
        yield from _drop_costs(result)
        yield from _effects(result)
    yield from _explained(result)


def _fitted_curve(result: Result) -> Figure:
    term, kind = result.effects.select("term", "kind").row(0)
    points, note = g.sampled(result.points, result.seed)
    points, x = column_axis(points, kind, term, 5)
    curve, _ = column_axis(result.effects, kind, "", 5)
    panel = g.chart(
        layer(curve, "area", {"color": g.SKY, "opacity": 0.25}, x=x, y="low", y2="high"),
        layer(points, "point", g.dots(points.height, g.MUTED), x=x, y=axis("actual", result.target)),
        layer(curve, "line", {"strokeWidth": 2.5}, x=x, y=axis("prediction", result.target)),
        height=250,
    )
    reading = "Dots are rows and the line is the model. Nine new rows in ten should fall inside the band."
    return Figure("curve", "The data and the fitted curve", reading + note, [panel])


def _importances(result: Result) -> Iterator[Figure]:
    terms = g.finite(result.importances).unique("term", maintain_order=True).filter(pl.col("importance") > 0)
    if (table := terms.head(MOST_LINES)).height < 2:
        return
    table = labelled(table, table["term"]).with_columns(text=pl.Series([number(v, 3) for v in table["importance"]]))
    x = axis("importance", f"Typical change in predicted {short(result.target, 24)}", {"zero": True}, tickCount=3)
    panel = by_row(
        table,
        layer(table, "bar", {"color": g.BLUE, "height": 15}, x=x, y=PLACE),
        layer(table, "text", {"align": "left", "dx": 5, "color": g.MUTED}, x=x, y=PLACE, text=words("text")),
    )
    reading = "How far a prediction typically moves as a column takes the values that other rows have."
    reading += " Columns that overlap are moved together." * (result.importances["term"].is_duplicated().any())
    reading += f" These are the top {MOST_LINES} of {terms.height:,}." * (terms.height > MOST_LINES)
    yield Figure("importances", "Which columns matter", reading, [panel])


def _drop_costs(result: Result) -> Iterator[Figure]:
    if result.drop_costs is None or (table := g.finite(result.drop_costs).head(MOST_LINES)).is_empty():
        return
    table = labelled(table, table["term"])
    panel = by_row(
        table,
        g.guide("x", 0),
        g.interval_lines(table),
        layer(table, "point", x=axis("cost", "Rise in RMSE without it", tickCount=4), y=PLACE),
    )
    reading = (
        "The model was refitted without each. Lines are 90% intervals. "
        "A column that matters can still cost nothing to lose, if others stand in for it."
    )
    reading += f" These are the top {MOST_LINES}." * (result.drop_costs.height > MOST_LINES)
    yield Figure("drop_costs", "What losing a column would cost", reading, [panel])


def _effects(result: Result) -> Iterator[Figure]:
    # A model that release 0.1.0 saved has neither shares nor bands.
    lacking = {"share": pl.lit(None, pl.Float64), "column": pl.col("term")}
    lacking |= dict.fromkeys(("band_low", "band_high"), pl.lit(None, pl.Float64))
    effects = result.effects.with_columns(**{name: one for name, one in lacking.items() if name not in result.effects})
    effects = effects.filter(pl.col("prediction").is_finite()).filter(pl.col("prediction").n_unique().over("term") > 1)
    telling = result.importances.filter(pl.col("importance") >= pl.max("importance") * FAINTEST)
    leading = [*telling.unique("term", maintain_order=True)["column"], *telling["term"]]
    tables = [
        _shown(one) for one in effects.filter(pl.col("column").is_in(leading)).partition_by("term")[:MOST_EFFECTS]
    ]
    if not tables:
        return
    shown = pl.concat(table["prediction"] for table, _ in tables).to_numpy()
    margin = 0.12 * (shown.max() - shown.min())
    scale = {"domain": [shown.min() - margin, shown.max() + margin]}
    reading = (
        f"The average predicted {short(result.target)} as one column changes and the rest stay as they are, on one "
        "scale. Pale blue is the 95% band for how far that is from the overall average, and grey shows how many rows "
        "lie there. It describes the model, and is no proof of cause."
    )
    reading += " Columns that matter less are left out." * (effects["term"].n_unique() > len(tables))
    panels = [
        (_labels if one["kind"][0] == "category" else _curve)(one, scale) | {"title": name} for one, name in tables
    ]
    yield Figure("effects", "What each column does", reading, panels, small=True)


def _shown(table: pl.DataFrame) -> tuple[pl.DataFrame, str]:
    """The points to draw, and their title. Labels are sorted by their effect, but a calendar keeps its order."""
    (term, kind, column), share = table["term", "kind", "column"].row(0), pl.col("share").fill_null(1)
    if kind != "category":
        inside = (share.cum_sum() > TAIL) & (share.cum_sum(reverse=True) > TAIL)
        return table.filter(inside) if table.filter(inside).height > 2 else table, g.heading(term, 40)
    if term != column:
        return table, g.heading(term, 40)
    common = table.filter((share >= COMMON / 2) | (share.rank("ordinal", descending=True) <= MOST_LABELS / 2))
    place, ends = pl.int_range(pl.len()), MOST_LABELS // 2
    drawn = common.sort("prediction", descending=True).filter((place < ends) | (place >= pl.len() - ends))
    some = drawn.height < table.height or (table["share"].sum() or 1) < 0.95
    return drawn, g.heading(f"{short(term, 26)} (some labels)" if some else term, 40)


def _labels(table: pl.DataFrame, scale: Spec) -> Spec:
    shares = ("" if share is None else f" ({share:.0%})" if share >= 0.005 else " (<1%)" for share in table["share"])
    table = labelled(table, (short(label, 70) + share for label, share in zip(table["label"], shares, strict=True)), 20)
    return g.label_panel(table, "prediction", scale, g.interval_lines(table, "band_low", "band_high", clip=True))


def _curve(table: pl.DataFrame, scale: Spec) -> Spec:
    (low, high), kind = scale["domain"], table["kind"][0]
    table, x = column_axis(table, kind, None, 3 if kind == "date" else 4)
    y, edge = axis("prediction", None, scale, tickCount=4), pl.col("x")
    table = table.with_columns(
        start=(edge + edge.shift(1).fill_null(edge)) / 2, end=(edge + edge.shift(-1).fill_null(edge)) / 2, floor=low
    )
    few = table.height <= FEW_VALUES and kind != "date"
    density = pl.col("share") / (1 if few else pl.col("end") - pl.col("start"))
    table = table.with_columns(top=low + 0.1 * (high - low) * (density / density.max()).sqrt())
    grey, pale = {"color": g.GREY, "opacity": 0.6}, {"color": g.SKY, "clip": True}
    if few:
        x["axis"]["values"] = table["x"].to_list()
        rows = layer(table, "rule", grey | {"strokeWidth": 8}, x="x", y="floor", y2="top")
        band = layer(table, "rule", pale | {"strokeWidth": 3}, x="x", y="band_low", y2="band_high")
    else:
        start = {"field": "start", "type": x["type"]}
        rows = layer(table, "rect", grey, x=start, x2="end", y="floor", y2="top")
        band = layer(table, "area", pale | {"opacity": 0.35}, x=x, y="band_low", y2="band_high")
    effect = layer(table, "point" if few else "line", x=x, y=y)
    return g.chart(rows, band, effect, height=g.SMALL_HEIGHT, width=g.SMALL_WIDTH)


def _explained(result: Result) -> Iterator[Figure]:
    explained = result.drivers.explained.value
    if explained.is_empty() or explained["column"].n_unique() < 2 or not explained["contribution"].abs().max():
        return
    ends, panels = np.quantile(np.append(explained["contribution"], 0), [0, 1]), []
    domain = (ends + np.ptp(ends) * 0.4 * np.array([-1, 1]) * (ends != 0)).tolist()  # with room for the figures
    for place, table in enumerate(explained.partition_by("row")):
        row, actual, prediction, baseline = table.row(0)[:4]
        names = (_cell(column, value) for column, value in table["column", "value"].rows())
        table = labelled(table, names, 24).with_columns(text=pl.Series([*map(signed, table["contribution"])]))
        x = axis("contribution", None, {"domain": domain}, labels=False, grid=False)
        layers, rises = [g.guide("x", 0)], pl.col("contribution") > 0
        for some, colour, align, dx in ((rises, g.BLUE, "left", 4), (~rises, g.ORANGE, "right", -4)):
            layers.append(layer(table.filter(some), "bar", {"color": colour, "height": 13}, x=x, y=PLACE))
            layers.append(
                layer(table.filter(some), "text", {"align": align, "dx": dx}, x=x, y=PLACE, text=words("text"))
            )
        title = {
            "text": f"{'A large miss' if place else 'A typical row'}: data row {row + 1:,}",
            "subtitle": f"From {number(baseline)} to a prediction of {number(prediction)}. It was {number(actual)}.",
        }
        panels.append(by_row(table, *layers, step=21) | {"title": title})
    reading = (
        "A typical row and the worst misses, as they were predicted while held out. Each starts from the average "
        "prediction, and its columns push that up or down."
    )
    yield Figure("explained", "Why these rows got their predictions", reading, panels, wide=True)


def _cell(column: str | None, value: str | None) -> str:
    if column is None:
        return "all other columns"
    if value == "":
        return column
    if value and len(value) > 9 and value.lstrip("-").replace(".", "", 1).isdecimal() and "." in value:
        value = f"{float(value):.6g}"
    return f"{short(column, 40)} is {short(value or 'missing', 40)}"

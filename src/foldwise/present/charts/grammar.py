"""The few pieces of Vega-Lite that every chart is made of, and their common look.

Specifications are plain dictionaries, since building and checking altair objects costs more than drawing them.
Field names and expressions are always ours. Users' text appears only as data values and titles.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import polars.selectors as cs

from foldwise.present.text import short

type Spec = dict[str, Any]

# Okabe and Ito's colours. Blue is held-out rows and orange is training rows, in every chart.
BLUE, ORANGE, GREEN, PINK, SKY = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9"
INK, MUTED, GREY, FAINT = "#1c2530", "#5b6672", "#a9b2bc", "#e9ecef"
DASHED, SOLID = [5, 4], [1, 0]
WIDTH, HEIGHT = 400, 210  # half a page, and a little more than a phone
SMALL_WIDTH, SMALL_HEIGHT = 300, 150
LINE_HEIGHT, MOST_LABEL_LINES = 13, 4
MOST_POINTS = 1200

_TICK = (
    "datum.label == '' ? '' : format(datum.value, "
    "datum.value && (abs(datum.value) >= 1e8 || abs(datum.value) < 1e-4) ? '.10~e' : "
    "abs(datum.value) < 1e4 ? '.10~r' : ',.10~r')"
)
THEME: Spec = {
    "font": "Helvetica, Arial, sans-serif",  # widths that the renderer and every browser agree on
    "aria": False,
    "padding": {"left": 3, "top": 3, "bottom": 3, "right": 10},
    "view": {"stroke": None},
    "axis": {"domain": False, "ticks": False, "gridColor": FAINT, "labelPadding": 6, "labelOverlap": "greedy"}
    | {"labelColor": MUTED, "labelFontSize": 11.5, "labelSeparation": 8, "titlePadding": 8}
    | {"titleColor": MUTED, "titleFontSize": 12, "titleFontWeight": "normal"},
    "legend": {"orient": "top", "title": None, "labelColor": INK, "labelFontSize": 12, "offset": 8},
    "title": {"anchor": "start", "color": INK, "fontSize": 12.5, "offset": 8, "frame": "bounds"}
    | {"subtitleColor": MUTED, "subtitleFontSize": 12},
    "text": {"color": INK, "fontSize": 12},
    "line": {"color": BLUE, "strokeWidth": 2, "strokeJoin": "round"},
    "point": {"color": BLUE, "filled": True, "opacity": 1, "size": 50},
    "rule": {"color": MUTED},
}


@dataclass(frozen=True)
class Figure:
    name: str
    title: str
    reading: str  # how to read it
    panels: Sequence[Spec]
    small: bool = False  # several panels, three abreast
    wide: bool = False  # several panels, two abreast


def chart(*layers: Spec, height: int = HEIGHT, width: int | str = WIDTH) -> Spec:
    return {"layer": list(layers), "width": width, "height": height, "autosize": "fit-x"}


def layer(data: pl.DataFrame | str, mark: str, style: Spec | None = None, **channels: Spec | str) -> Spec:
    """`data` is a table, or the name of one that the page supplies. A string channel is a quantitative field."""
    encoding = {
        name: {"field": one} | ({} if name.endswith("2") else {"type": "quantitative"}) if isinstance(one, str) else one
        for name, one in channels.items()
    }
    source: Spec = {"name": data}
    if not isinstance(data, str):
        fields = dict.fromkeys(one["field"] for one in encoding.values() if "field" in one)
        source = {"values": finite(data.select(*fields)).to_dicts()}
    return {"data": source, "mark": {"type": mark, **(style or {})}, "encoding": encoding}


def axis(field: str, title: str | None, scale: Spec | None = None, **look: Any) -> Spec:
    return {
        "field": field,
        "type": "quantitative",
        "scale": {"zero": False, "nice": False, "padding": 0 if scale else 8, **(scale or {})},
        "axis": {"title": title and heading(title), "tickCount": 5, "labelExpr": _TICK, **look},
    }


def log_axis(field: str, title: str, values: pl.Series) -> Spec:
    """Ticks at a few powers of ten, and between them if the range is short."""
    low, high = np.log10(np.quantile(values.to_numpy(), [0, 1]))
    powers, leads = range(int(np.floor(low)), int(high) + 1), (1, 2, 5) if high - low < 2 else (1,)
    ticks = [float(f"{lead}e{power}") for power in powers[:: len(powers) // 7 + 1] for lead in leads]
    look = {"values": ticks, "tickCount": 99} if high - low > 0.7 else {}
    return axis(field, title, {"type": "log", "padding": 8}, **look)


def keyed(field: str, styles: dict[str, Any], **legend: Any) -> Spec:
    """A colour, dash or shape for each value of the field, with a legend."""
    scale = {"domain": list(styles), "range": list(styles.values())}
    return {"field": field, "type": "nominal", "scale": scale, "legend": legend}


def guide(channel: str, value: float, style: Spec | None = None) -> Spec:
    """A line across the chart."""
    return layer(pl.DataFrame({"at": [float(value)]}), "rule", style, **{channel: "at"})


PLACE: Spec = {"field": "place", "type": "ordinal", "axis": None}


def by_row(table: pl.DataFrame, *layers: Spec, step: int = 24, width: int = WIDTH) -> Spec:
    """A chart with a line for each row of a `labelled` table. The layers give only their horizontal channels."""
    rise = f"{-LINE_HEIGHT / 2} * (length(split(datum.label, '\\n')) - 1)"
    style = {"align": "right", "dx": -8, "dy": {"expr": rise}, "lineBreak": "\n", "lineHeight": LINE_HEIGHT}
    names = layer(table, "text", style, x={"value": 0}, y=PLACE, text=words("label"))
    # A long label may reach into its neighbours' lines, as far as those leave room.
    lines = np.array([0, *(label.count("\n") + 1 for label in table["label"]), 0])
    step = max(step, int((lines[1:] + lines[:-1]).max() * LINE_HEIGHT / 2 + 4))
    return chart(*layers, names, height=step * table.height, width=width)


def interval_lines(table: pl.DataFrame, low: str = "low", high: str = "high", **style: Any) -> Spec:
    """A layer for `by_row` that draws each row's interval as a pale blue line."""
    return layer(table, "rule", {"color": SKY, "strokeWidth": 3, **style}, x=low, x2=high, y=PLACE)


def label_panel(table: pl.DataFrame, field: str, scale: Spec, intervals: Spec) -> Spec:
    """A small chart of a `labelled` table, with a dot for each label's value on top of its interval."""
    points = layer(table, "point", x=axis(field, None, scale, tickCount=3), y=PLACE)
    return by_row(table, intervals, points, step=max(SMALL_HEIGHT // table.height, 15), width=SMALL_WIDTH)


def labelled(table: pl.DataFrame, labels: Iterable[str], width: int = 27) -> pl.DataFrame:
    """Labels are wrapped into lines of this many characters."""
    wrapped = ["\n".join(_lines(short(one, MOST_LABEL_LINES * width), width)) for one in labels]
    return table.with_columns(label=pl.Series(wrapped, dtype=pl.String)).with_row_index("place")


def _lines(text: str, width: int) -> list[str]:
    """Lines break at spaces and after underscores, and within a word only if it is too long."""
    lines = [""]
    for word in re.findall(rf"[^ _]{{0,{width}}}[ _]?", text):
        lines += [""] * (bool(lines[-1]) and len((lines[-1] + word).rstrip()) > width)
        lines[-1] += word
    return lines


def words(field: str) -> Spec:
    return {"field": field, "type": "nominal"}


def heading(text: str, most: int = 56) -> str:
    """Shorten a title and add a space, which is not drawn. Without it, Vega fails on a title such as "constructor"."""
    return short(text, most) + " "


def finite(table: pl.DataFrame) -> pl.DataFrame:
    """Only the rows whose numbers can all be drawn."""
    return table.filter(pl.all_horizontal(pl.lit(True), cs.float().is_finite()))


def weighted_mean(values: pl.Expr) -> pl.Expr:
    """The mean of the values, weighted by the table's `weight` column."""
    return (values * pl.col("weight")).sum() / pl.sum("weight")


def sampled(table: pl.DataFrame, seed: int) -> tuple[pl.DataFrame, str]:
    """Sample the rows if there are too many to draw. The sentence says so, and is empty otherwise."""
    if table.height <= MOST_POINTS:
        return table, ""
    rows = np.sort(np.random.default_rng(seed).choice(table.height, MOST_POINTS, replace=False))
    return table[rows], f" A seeded sample of {MOST_POINTS:,} rows is drawn."


def dots(count: int, colour: str = BLUE) -> Spec:
    """The style of this many dots. The more there are, the smaller and fainter they get."""
    size, opacity = (42, 0.8) if count < 80 else (24, 0.55) if count < 500 else (14, 0.4)
    return {"size": size, "opacity": opacity, "color": colour}


def column_axis(table: pl.DataFrame, kind: str, title: str | None, ticks: int) -> tuple[pl.DataFrame, Spec]:
    """Make an axis for the table's `x`. Dates are converted from days to the milliseconds that Vega expects."""
    if kind != "date":
        return table, axis("x", title, tickCount=ticks)
    look = {"title": title and heading(title), "tickCount": ticks}
    x = {"field": "x", "type": "temporal", "scale": {"type": "utc"}, "axis": look}
    return table.with_columns(pl.col("x") * 86_400_000), x

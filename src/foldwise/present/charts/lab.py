"""The lab's charts. They refer to their tables by name, and the page fills those tables as the controls move."""

import numpy as np

from foldwise.lab.fits import ALPHAS, Lab
from foldwise.present.charts import grammar as g
from foldwise.present.charts.grammar import Spec, axis, layer, words
from foldwise.present.text import short

PENALTY_LABELS = [f"{alpha:g}" for alpha in ALPHAS]
ROWS = ("Training", "Held-out")
SCORES = (*ROWS, "Cross-validated")
COLOURS = dict(zip(SCORES, (g.ORANGE, g.BLUE, g.GREEN), strict=True))
SHAPES = dict(zip(SCORES, ("diamond", "circle", "square"), strict=True))


def charts(lab: Lab) -> dict[str, Spec]:
    # The page plots each penalty at its position in the list, since a log scale cannot show zero.
    by_penalty = _steps("Penalty", len(PENALTY_LABELS), labelExpr=f"{PENALTY_LABELS}[datum.value]")
    by_degree = _steps("Degree", lab.errors.shape[1])
    found = {"fit": _fit(lab), "degree": _errors(lab, by_degree), "penalty": _errors(lab, by_penalty)}
    return {name: spec | {"config": g.THEME, "background": None} for name, spec in found.items()}


def _steps(title: str, count: int, **look: str) -> Spec:
    return axis("x", title, {"domain": [0, count - 1], "padding": 8}, tickCount=count, tickMinStep=1, **look)


def heights(lab: Lab) -> tuple[float, float]:
    """The range of the target that is drawn. It leaves out values so far off that they would flatten the rest."""
    seen = np.append(lab.samples.training[:, 1], lab.samples.held_out[:, 1])
    low, high = np.quantile(seen, [0.1, 0.9])
    near = seen[np.abs(seen - np.clip(seen, low, high)) <= 2 * (high - low)] if low < high else seen
    return float(near.min()), float(near.max())


def _beyond(x: Spec, y: Spec, colour: Spec) -> Spec:
    """Triangles at the edge of a chart, for values that lie past it."""
    angle = {"field": "angle", "type": "quantitative", "scale": None}
    return layer("beyond", "point", {"shape": "triangle-up", "size": 80}, x=x, y=y, color=colour, angle=angle)


def _fit(lab: Lab) -> Spec:
    x = axis("x", lab.samples.feature, {"domain": list(lab.ends), "padding": 8})
    y = axis("y", lab.samples.target, {"domain": list(heights(lab)), "padding": 12})
    colour, shape = (g.keyed("on", {on: styles[on] for on in ROWS}) for styles in (COLOURS, SHAPES))
    points: Spec = {"x": x, "y": y, "color": colour, "shape": shape}

    def line(name: str, **style: object) -> Spec:
        return layer(name, "line", {"clip": True, **style}, x=x, y=y, detail=words("draw"))

    return g.chart(
        layer("heldOut", "point", {"size": 34, "fillOpacity": 0.5}, **points),
        layer("training", "point", {"size": 110, "stroke": "white", "strokeWidth": 0.6}, **points),
        _beyond(x, y, colour),
        line("others", color=g.MUTED, strokeWidth=1, opacity=0.55),
        line("truth", color=g.INK, strokeWidth=1.3, strokeDash=g.DASHED),
        line("average", color=g.PINK, strokeWidth=4),
        line("curve", color=g.INK, strokeWidth=2.5),
        width="container",
        height=360,
    )


def _errors(lab: Lab, x: Spec) -> Spec:
    """The page sets the parameter `top`, which is the top of the scale."""
    y = axis("y", f"RMSE of {short(lab.samples.target, 16)}", {"domain": {"expr": "[0, top]"}}, tickCount=4)
    colour, ring = g.keyed("on", COLOURS), {"size": 260, "filled": False, "color": g.INK, "strokeWidth": 1.5}
    return g.chart(
        layer("setting", "rule", {"strokeDash": g.DASHED}, x=x),
        layer("errors", "line", x=x, y=y, color=colour),
        layer("inside", "point", {"size": 36}, x=x, y=y, color=colour, shape=g.keyed("on", SHAPES)),
        _beyond(x, y, colour),
        layer("best", "point", ring, x=x, y=y),
        width="container",
        height=150,
    ) | {"params": [{"name": "top", "value": 1}]}

"""The lab's charts. They refer to their tables by name, and the page fills those tables as the controls move."""

import numpy as np

from foldwise.lab.fits import ALPHAS, Lab
from foldwise.present.charts import grammar as g
from foldwise.present.charts.grammar import Spec, axis, layer, words

ROWS = ("Training", "Held-out")
SCORES = (*ROWS, "Cross-validated")
COLOURS = dict(zip(SCORES, (g.ORANGE, g.BLUE, g.GREEN), strict=True))
SHAPES = dict(zip(SCORES, ("diamond", "circle", "square"), strict=True))


def charts(lab: Lab) -> dict[str, Spec]:
    # The page plots each penalty at its position in the list, since a log scale cannot show zero.
    labels = [f"{alpha:g}" for alpha in ALPHAS]
    by_penalty = _steps("Penalty", len(labels), labelExpr=f"{labels}[datum.value]")
    by_degree = _steps("Degree", lab.curves.shape[1])
    found = {"fit": _fit(lab), "degree": _errors(lab, by_degree), "penalty": _errors(lab, by_penalty)}
    return {name: spec | {"config": g.THEME} for name, spec in found.items()}


def _steps(title: str, count: int, **look: str) -> Spec:
    return axis("x", title, {"domain": [0, count - 1], "padding": 8}, tickCount=count, tickMinStep=1, **look)


def _fit(lab: Lab) -> Spec:
    seen = np.concatenate([lab.training[:, 1], lab.held_out[:, 1]], axis=1)
    x = axis("x", lab.feature, {"domain": lab.grid[[0, -1]].tolist(), "padding": 8})
    y = axis("y", lab.target, {"domain": [float(seen.min()), float(seen.max())], "padding": 12})
    colour, shape = (g.keyed("on", {on: styles[on] for on in ROWS}) for styles in (COLOURS, SHAPES))
    points: Spec = {"x": x, "y": y, "color": colour, "shape": shape}

    def line(name: str, **style: object) -> Spec:
        return layer(name, "line", {"clip": True, **style}, x=x, y=y, detail=words("draw"))

    return g.chart(
        layer("heldOut", "point", {"size": 34, "fillOpacity": 0.5}, **points),
        layer("training", "point", {"size": 110, "stroke": "white", "strokeWidth": 0.6}, **points),
        line("others", color=g.MUTED, strokeWidth=1, opacity=0.55),
        line("truth", color=g.INK, strokeWidth=1.3, strokeDash=g.DASHED),
        line("average", color=g.PINK, strokeWidth=4),
        line("curve", color=g.INK, strokeWidth=2.5),
        width="container",
        height=360,
    )


def _errors(lab: Lab, x: Spec) -> Spec:
    # One fixed scale lets curves be compared as the controls move. Larger errors are clipped at its top.
    ceiling = 1.6 * float(np.median(lab.errors[0, 0]))
    y, colour = axis("y", "Error", {"domain": [0, ceiling]}, tickCount=4), g.keyed("on", COLOURS)
    return g.chart(
        layer("setting", "rule", {"strokeDash": g.DASHED}, x=x),
        layer("errors", "line", {"clip": True}, x=x, y=y, color=colour),
        layer("errors", "point", {"clip": True, "size": 36}, x=x, y=y, color=colour, shape=g.keyed("on", SHAPES)),
        width="container",
        height=150,
    )

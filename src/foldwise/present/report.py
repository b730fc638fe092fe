"""The report: one page with no scripts, whose charts are drawn to SVG as it is written."""

import re
from itertools import groupby
from typing import TYPE_CHECKING, Any

import polars as pl
from markupsafe import Markup

from foldwise.present.charts.choice import answer, choice
from foldwise.present.charts.drivers import drivers, is_curve
from foldwise.present.charts.grammar import THEME, Figure, Spec
from foldwise.present.charts.trust import trust
from foldwise.present.templating import render
from foldwise.present.text import by_absolute_loss, choice_caption, clearest, leaders, leading_terms
from foldwise.results import Result
from foldwise.search.families.registry import glossary

if TYPE_CHECKING:
    import altair as alt

SECTIONS = (answer, choice, drivers, trust)


def page(result: Result) -> str:
    figures = {
        section.__name__: [list(run) for _, run in groupby(section(result), lambda figure: figure.small)]
        for section in SECTIONS
    }
    return render("report.html", figures=figures, drawn=_drawn, **_tables(result, most_terms=20))


def fragment(result: Result) -> str:
    """The words and tables alone, for a notebook."""
    return render("fragment.html", **_tables(result, most_terms=12))


def charts(result: Result) -> "dict[str, alt.TopLevelMixin]":
    import altair as alt

    def layered(panel: Spec) -> alt.LayerChart:
        layers = [alt.Chart(**one | {"encoding": alt.FacetedEncoding(**one["encoding"])}) for one in panel["layer"]]
        return alt.LayerChart(layer=layers, **{key: panel[key] for key in ("width", "height", "title") if key in panel})

    def whole(figure: Figure) -> alt.TopLevelMixin:
        panels = [layered(panel) for panel in figure.panels]
        chart = alt.concat(*panels, columns=4) if figure.small else panels[0]
        chart.title, chart.description, chart.config = figure.title, figure.reading, alt.Config(**THEME)
        return chart

    return {figure.name: whole(figure) for section in SECTIONS for figure in section(result)}


def _tables(result: Result, most_terms: int) -> dict[str, Any]:
    board, terms = leaders(result), result.coefficients
    terms = clearest(terms, 0 if is_curve(terms) else most_terms, result.named)
    board = board.with_columns(train=pl.col("train_mse").sqrt(), held_out=pl.col("cv_mse").sqrt())
    return {
        "result": result,
        "smooths": leading_terms(result.additive, most_terms).to_dicts() if result.additive else [],
        "board": board.to_dicts() if result.leaderboard.height > 1 else [],
        "meanings": glossary(),
        "by_loss": by_absolute_loss(board),
        "choice_caption": choice_caption(result),
        "terms": terms.to_dicts(),
        "known": [column.name for column in terms if column.is_not_null().any()],
    }


def _drawn(figure: Figure) -> list[Markup]:
    import vl_convert

    pictures = [vl_convert.vegalite_to_svg(panel | {"config": THEME}, allowed_base_urls=[]) for panel in figure.panels]
    # Vega escapes all text, so only its own tags match, and their coordinates have far more digits than show.
    return [Markup(re.sub(r"<[^>]+>", lambda tag: re.sub(r"(\.\d\d)\d+", r"\1", tag[0]), svg)) for svg in pictures]

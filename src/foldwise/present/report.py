"""The report: one page with no scripts, whose charts are drawn to SVG as it is written."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import TYPE_CHECKING, Any

import polars as pl
from markupsafe import Markup, escape

from foldwise.predict.importance import LONG_GROUP
from foldwise.present import answer
from foldwise.present.charts.alternatives import in_words
from foldwise.present.charts.choice import choice, error
from foldwise.present.charts.comparison import comparison
from foldwise.present.charts.curves import curves
from foldwise.present.charts.drivers import drivers
from foldwise.present.charts.forecast import forecast
from foldwise.present.charts.grammar import THEME, Figure, Spec
from foldwise.present.charts.trust import trust
from foldwise.present.charts.weights import is_curve, weights
from foldwise.present.scores import comparison_lines, score_lines
from foldwise.present.steps import leading_steps, steps_of
from foldwise.present.templating import render
from foldwise.present.text import by_absolute_loss, choice_caption, clearest, leaders, leading_terms, printable
from foldwise.results import Result, Score
from foldwise.search.families.registry import glossary

if TYPE_CHECKING:
    import altair as alt

SECTIONS = (error, forecast, drivers, trust, choice, weights, curves)
MOST_STEPS, MOST_TERMS = 10, 20
MOST_LISTED_STEPS, MOST_LISTED_TERMS = 100, 600  # in the longer tables, which start folded


def page(result: Result) -> str:
    figures = {section.__name__: _runs(section(result)) for section in SECTIONS}
    shown = _tables(result, 3 * MOST_TERMS if result.formula else MOST_TERMS)
    rest = result.coefficients if len(shown["terms"]) < result.coefficients.height <= MOST_LISTED_TERMS else None
    steps = steps_of(result, result.slopes, MOST_LISTED_STEPS, overlapping=LONG_GROUP)
    return render(
        "report.html",
        figures=figures,
        drawn=_drawn,
        steps=steps[:MOST_STEPS],
        further_steps=[step for step in steps[MOST_STEPS:] if step.change],
        every_term=[] if rest is None else rest.to_dicts(),
        command=escape(printable(result.command)),  # escaped here so that it is not shortened, and still runs
        **shown,
    )


def fragment(result: Result) -> str:
    """The words and tables alone, for a notebook."""
    return render("fragment.html", steps=leading_steps(result, MOST_STEPS // 2), **_tables(result, 12))


def score_page(scores: Mapping[str, Score]) -> str:
    lines = {name: score_lines(score) for name, score in scores.items()}
    target, figures = next(iter(scores.values())).target, _runs(comparison(scores))
    return render(
        "scores.html", target=target, lines=lines, verdicts=comparison_lines(scores), figures=figures, drawn=_drawn
    )


def charts(result: Result) -> "dict[str, alt.TopLevelMixin]":
    import altair as alt

    def layered(panel: Spec) -> "alt.LayerChart":
        layers = [alt.Chart(**one | {"encoding": alt.FacetedEncoding(**one["encoding"])}) for one in panel["layer"]]
        return alt.LayerChart(layer=layers, **{key: panel[key] for key in ("width", "height", "title") if key in panel})

    def whole(figure: Figure) -> "alt.TopLevelMixin":
        panels = [layered(panel) for panel in figure.panels]
        chart = alt.concat(*panels, columns=3 if figure.small else 2) if figure.small or figure.wide else panels[0]
        chart.title, chart.description, chart.config = figure.title, figure.reading, alt.Config(**THEME)
        return chart

    return {figure.name: whole(figure) for section in SECTIONS for figure in section(result)}


def _runs(figures: Iterable[Figure]) -> list[list[Figure]]:
    """Group neighbouring figures by layout. Those with one panel stand in pairs, and the others fill the width."""
    return [list(run) for _, run in groupby(figures, lambda figure: figure.small or figure.wide)]


def _tables(result: Result, most_terms: int) -> dict[str, Any]:
    board, terms = leaders(result), result.coefficients
    terms = clearest(terms, 0 if is_curve(terms) else most_terms, result.named)
    board = board.with_columns(train=pl.col("train_mse").sqrt(), held_out=pl.col("cv_mse").sqrt())
    return {
        "result": result,
        "answer": answer,
        "smooths": leading_terms(result.additive, most_terms).to_dicts() if result.additive else [],
        "board": board.to_dicts() if result.leaderboard.height > 1 else [],
        "meanings": glossary(),
        "by_loss": by_absolute_loss(board),
        "choice_caption": choice_caption(result),
        "terms": terms.to_dicts(),
        "known": [column.name for column in terms if column.is_not_null().any()],
    }


def _drawn(figure: Figure) -> Iterator[tuple[Markup, str]]:
    """Each panel as SVG, and in words."""
    import vl_convert

    for place, panel in enumerate(figure.panels):
        svg = vl_convert.vegalite_to_svg(panel | {"config": THEME, "background": None}, allowed_base_urls=[])
        yield Markup(_tidied(svg, f"{figure.name}-{place}")), in_words(panel)


def _tidied(svg: str, name: str) -> str:
    """Round the coordinates, which makes the page smaller, and rename the clip paths.

    Vega numbers clip paths with a counter for the whole process, so the same chart would otherwise differ between runs.
    """
    numbers: dict[str, int] = {}

    def tidy(tag: re.Match[str]) -> str:
        short = re.sub(r"(\.\d\d)\d+", r"\1", tag[0])
        return re.sub(r"clip\d+", lambda clip: f"clip-{name}-{numbers.setdefault(clip[0], len(numbers))}", short)

    return re.sub(r"<[^>]+>", tidy, svg)  # Vega escapes all text, so only its own tags match

import re
import subprocess
import sys

import pytest

import foldwise as fw
from foldwise.present.report import page
from foldwise.present.text import number

CHECKS = {"error", "folds", "predicted", "residuals", "quantiles"}
COLUMNS = {"importances", "effects"}


def chart_names(html):
    return set(re.findall(r'<figure id="chart-(\w+)"', html))


def values(chart, field):
    """A field's values in the first layer that has it."""
    spec = chart.to_dict()
    tables = (spec["datasets"][layer.get("data", spec.get("data"))["name"]] for layer in spec["layer"])
    return next([row[field] for row in rows] for rows in tables if rows and field in rows[0])


@pytest.mark.parametrize(
    ("case", "present", "absent"),
    [
        ("penguins", CHECKS | COLUMNS | {"leaderboard", "spectrum", "coverage"}, {"curve", "forecast"}),
        ("wide", CHECKS | {"coefficients", "penalty", "ridge_path"}, {"leaderboard", "degree"}),
        ("tall", CHECKS | COLUMNS | {"coverage", "influence"}, {"degree"}),
        ("timed", CHECKS | COLUMNS | {"forecast", "coverage"}, {"curve"}),
        ("one column", CHECKS | {"curve", "degree"}, COLUMNS | {"penalty", "ridge_path"}),
        ("one date", {"curve"}, {"folds", "coverage"}),
        ("kernel", CHECKS | COLUMNS | {"penalty"}, {"coefficients", "ridge_path", "influence"}),
        ("absolute", CHECKS | {"degree"}, {"penalty", "influence"}),
        ("no columns", {"error"}, COLUMNS | {"coefficients", "spectrum", "influence"}),
        ("constant", {"folds"}, COLUMNS | {"error", "predicted"}),
        ("exact", {"predicted", "degree"}, {"penalty"}),
        ("three rows", {"error"}, {"quantiles", "coverage"}),
    ],
)
def test_a_report_has_the_charts_that_apply_and_stays_small(fitted, case, present, absent):
    html = page(fitted(case))
    assert present <= chart_names(html) and not absent & chart_names(html)
    assert len(html.encode()) < 1_500_000
    assert not re.search(r"\b(NaN|nan|None|null|undefined|Infinity)\b", html)
    assert ("seeded sample of 1,200" in html) == (case == "tall")


def test_the_answer_comes_first_and_the_command_last(fitted):
    fit = fitted("timed")
    first, *_, last = (re.sub(r"<[^>]+>", "", part) for part in page(fit).split("<section")[1:])
    error = fit.error
    figures = (error.rmse, error.low, error.high, error.baseline_rmse, error.last_value_rmse, fit.test.rmse)
    assert all(words in first for words in (fit.model, error.method, *map(number, figures)))
    assert fit.command in last and fit.version in last


def test_a_saved_model_gives_the_same_report(fitted, tmp_path):
    fitted("timed").save(tmp_path / "model.fw")
    assert page(fw.load(tmp_path / "model.fw")) == page(fitted("timed"))


@pytest.mark.parametrize("case", ["penguins", "timed"])
def test_each_chart_is_a_valid_altair_object_that_holds_the_results(fitted, case):
    fit = fitted(case)
    charts = fit.charts()
    assert set(charts) == chart_names(page(fit))
    for chart in charts.values():
        chart.to_dict(validate=True)
    assert values(charts["predicted"], "actual") == fit.held_out["actual"].to_list()
    assert values(charts["importances"], "importance") == fit.importances["importance"].to_list()


def test_a_binned_coefficient_curve_keeps_its_extremes(fitted):
    fit = fitted("wide")
    drawn, estimates = values(fit.charts()["coefficients"], "estimate"), fit.coefficients["estimate"][1:]
    assert len(drawn) < len(estimates)
    assert (min(drawn), max(drawn)) == (estimates.min(), estimates.max())


def test_the_notebook_view_is_light_and_styles_only_itself(fitted):
    fit = fitted("hostile")
    html = fit._repr_html_()
    assert number(fit.error.rmse) in html and len(html) < 20_000
    assert "<script" not in html and "<img" not in html
    selectors = ",".join(re.findall(r"([^{}]+)\{", re.search(r"<style>(.*)</style>", html, re.S)[1]))
    assert all(selector.strip().startswith((".foldwise", "@media")) for selector in selectors.split(","))


def test_writing_a_report_imports_nothing_slow(fitted, tmp_path):
    fitted("one column").save(tmp_path / "model.fw")
    code = (
        "import sys, foldwise, foldwise.api.lab; foldwise.load('model.fw').report('report.html');"
        "print([name for name in ('altair', 'pandas', 'sklearn', 'scipy.stats') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "[]\n"


@pytest.mark.parametrize("case", ["penguins", "wide", "timed", "one column"])
def test_every_chart_is_drawn_offline_and_fits_a_phone(fitted, visit, tmp_path, case):
    fitted(case).report(tmp_path / "report.html")
    shown = visit(tmp_path / "report.html")
    shown.set_viewport_size({"width": 375, "height": 700})
    figures = shown.locator("figure").all()
    assert len(figures) >= 9
    for figure in figures:
        assert figure.locator("figcaption p").inner_text().endswith(".")
        assert figure.locator("svg .role-mark path").count() > 0
        assert figure.locator("svg").first.bounding_box()["width"] > 150
    assert shown.evaluate("document.documentElement.scrollWidth") == 375


def test_names_and_labels_stay_text(fitted, hostile, visit, tmp_path):
    fitted("hostile").report(tmp_path / "report.html")
    shown = visit(tmp_path / "report.html")
    assert shown.locator("script, img, i, h1 b").count() == 0
    assert "\x1b" not in shown.content()
    assert set(hostile.columns[1:6]) <= set(shown.locator(".coefficients td.words").all_inner_texts())
    assert set(hostile.columns[2:]) <= set(shown.locator("#chart-importances text").all_text_contents())
    assert {"__proto__", "constructor"} <= set(shown.locator("#chart-effects .role-mark text").all_text_contents())

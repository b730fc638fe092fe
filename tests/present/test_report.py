import re
import subprocess
import sys
from html import unescape

import numpy as np
import polars as pl
import pytest

import foldwise as fw
from foldwise.api.scoring import scores
from foldwise.present.charts.forecast import forecast
from foldwise.present.report import page, score_page
from foldwise.present.text import number
from foldwise.tables.reading.options import Reading

pytestmark = pytest.mark.usefixtures("one_blas_thread")

CHECKS = {"error", "folds", "predicted", "residuals", "quantiles"}
COLUMNS = {"importances", "effects"}


def chart_names(text):
    return set(re.findall(r'<figure id="chart-(\w+)"', text))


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
        ("panel", {"forecast", "distance", "explained"}, {"curve"}),
        ("studied", COLUMNS | {"learning_curve", "drop_costs", "explained"}, {"forecast"}),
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


def sections(fit):
    parts = re.findall(r'<section id="(\w+)">(.*?)</section>', page(fit), re.DOTALL)
    return {name: " ".join(unescape(re.sub(r"<svg.*?</svg>|<[^>]+>", " ", body)).split()) for name, body in parts}


def test_the_first_screen_is_in_everyday_words_and_its_figures_are_true(fitted):
    fit = fitted("studied")
    said, misses = sections(fit), (fit.held_out["actual"] - fit.held_out["prediction"]).abs().sort()
    assert list(said)[:2] == ["answer", "drivers"] and list(said)[-1] == "reading"
    assert f"Half of its predictions are within {number(misses[149], 3)}" in said["answer"]
    assert f"Nine in ten are within {number(misses[269], 3)}" in said["answer"]
    assert "a straight line" in said["answer"] and "more rows like those in the table" in said["answer"]
    assert not re.search("alpha|ridge|nested|penalty", said["answer"])
    assert f"The RMSE to quote is {number(fit.error.rmse)}" in said["choice"] and fit.model in said["choice"]
    assert f"area +1,000 +{number(fit.slopes.filter(column='area')['slope'].item(), 3)}" in said["drivers"]
    assert not re.search(r"fit\.[a-z]|--json", " ".join(said.values()))


def test_a_formula_leads_with_its_estimates_and_a_quantile_with_its_own_loss(fitted):
    said = sections(fitted("formula"))
    assert list(said)[:3] == ["answer", "trust", "error"]
    assert all(words in said["answer"] for words in ("species=Adelie", "Joint tests", "acts through all its terms"))
    assert "one more unit" not in said["answer"]
    first = sections(fit := fitted("quantile"))["answer"]
    assert f"pinball loss is {number(fit.error.loss / 2, 3)}" in first and "R²" not in first and "R2" not in repr(fit)


def test_another_models_terms_are_set_apart():
    a, b, noise = np.random.default_rng(0).uniform(-2, 2, (3, 200))
    whole = page(fw.fit({"a": a, "b": b, "y": np.sin(a * b) + 0.1 * noise}, "y", effort="quick", cv=3))
    own, _, others = whole.partition("Simpler models, for comparison")
    assert 'class="coefficients"' not in own and "Coefficients of the best linear model" in others


def test_a_forecast_is_drawn_on_its_dates_a_series_at_a_time(fitted):
    fit = fitted("panel")
    along, by_distance = forecast(fit)
    assert [panel["title"] for panel in along.panels] == ["shop: large ", "shop: small "]
    drawn = pl.DataFrame(along.panels[1]["layer"][-1]["data"]["values"]).filter(line="Actual")
    rows = fit.held_out.filter(series="small").sort("row", descending=True)
    days = np.datetime64("2024-01-01") + (119 - rows["row"].to_numpy()) * np.timedelta64(1, "D")
    np.testing.assert_allclose(drawn["x"], days.astype("datetime64[ms]").astype(float))
    np.testing.assert_allclose(drawn["value"], rows["actual"])
    naive = (fit.held_out["naive"] - fit.held_out["actual"]) ** 2
    assert naive.mean() ** 0.5 == pytest.approx(fit.error.naive_rmse)
    assert {"This model", "Last value"} <= {
        row["variable"] for row in by_distance.panels[0]["layer"][0]["data"]["values"]
    }


def test_a_long_command_is_whole():
    names = [f"a_rather_long_column_name_{place}" for place in range(300)]
    table = pl.DataFrame(np.random.default_rng(0).normal(size=(20, 301)), [*names, "y"])
    fit = fw.fit(table, "y", features=names, model="ridge", alpha=1, cv="none")
    assert fit.command in sections(fit)["reading"]


def test_a_comparison_has_a_page(fitted, penguins, visit, violations, tmp_path):
    fits = {"auto": fitted("penguins"), "formula": fitted("formula")}
    (tmp_path / "s.html").write_text(score_page(found := scores(fits, penguins, Reading(), 0.9)), encoding="utf-8")
    shown = visit(tmp_path / "s.html")
    assert number(found["formula"].difference, 3) in shown.locator("#chart-differences [role=img]").get_attribute(
        "aria-label"
    )
    assert violations(shown) == []


@pytest.mark.parametrize(("browser", "dark"), [("chromium", True), ("firefox", False)], indirect=["browser"])
def test_drawn_marks_are_the_models_values_with_whole_labels_in_either_theme(fitted, visit, violations, tmp_path, dark):
    (fit := fitted("studied")).report(tmp_path / "report.html")
    shown = visit(tmp_path / "report.html", dark)
    shown.set_viewport_size({"width": 375, "height": 700})

    def boxes(marks):
        return marks.evaluate_all("all => all.map(one => one.getBoundingClientRect().toJSON())")

    widths = [box["width"] for box in boxes(shown.locator("#chart-importances .mark-rect.role-mark path"))]
    assert widths[1] / widths[0] == pytest.approx(
        fit.importances["importance"][1] / fit.importances["importance"][0], rel=0.02
    )
    panel = shown.locator("#chart-effects [role=img]").nth(1)
    expected = fit.effects.filter(term="street").sort("prediction", descending=True)
    labels = panel.locator(".mark-text.role-mark text")
    assert [re.sub(r"\s|\(.*", "", one) for one in labels.all_text_contents()] == [
        one.replace(" ", "") for one in expected["label"]
    ]
    places = [box["x"] for box in boxes(panel.locator(".mark-symbol.role-mark path"))]
    assert np.corrcoef(places, expected["prediction"])[0, 1] > 0.9999
    assert f"{expected['label'][0]} (" in panel.get_attribute("aria-label")
    assert all(box["left"] >= 0 and box["right"] <= 375 for box in boxes(shown.locator("svg text")))
    ink = labels.first.evaluate("one => getComputedStyle(one).fill")
    assert ink == ("rgb(230, 234, 238)" if dark else "rgb(28, 37, 48)")
    assert violations(shown) == []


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


@pytest.mark.parametrize("case", ["penguins", "panel"])
def test_every_chart_is_drawn_offline_and_fits_a_phone(fitted, visit, violations, tmp_path, case):
    fitted(case).report(tmp_path / "report.html")
    shown = visit(tmp_path / "report.html")
    shown.set_viewport_size({"width": 375, "height": 700})
    figures = shown.locator("figure").evaluate_all(
        """all => all.map(one => ({
            caption: one.querySelector("figcaption p").textContent,
            marks: one.querySelectorAll(".role-mark path").length,
            width: one.querySelector("svg").getBoundingClientRect().width,
            words: one.querySelector("[role=img]").ariaLabel,
            folded: Boolean(one.closest("details")),
        }))"""
    )
    assert len(figures) >= 9
    for one in figures:
        assert one["caption"].endswith(".") and one["marks"] and re.search(r"\d", one["words"]), one
        assert one["folded"] or one["width"] > 290
    assert shown.evaluate("document.documentElement.scrollWidth") <= 375
    assert violations(shown) == []


def test_names_and_labels_stay_text(fitted, hostile, visit, tmp_path):
    fitted("hostile").report(tmp_path / "report.html")
    shown = visit(tmp_path / "report.html")
    assert shown.locator("script, img, i, h1 b").count() == 0
    assert "\x1b" not in shown.content()
    assert set(hostile.columns[1:6]) <= set(shown.locator(".coefficients td.words").all_inner_texts())
    drawn = "".join(shown.locator("#chart-importances text, #chart-effects text").all_text_contents()).replace(" ", "")
    assert all(name.replace(" ", "") in drawn for name in hostile.columns[1:])

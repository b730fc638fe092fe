import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import foldwise as fw
from foldwise.api.lab import lab as write_lab
from foldwise.lab.fits import ALPHAS, FOLDS, Lab
from foldwise.lab.samples import built_in, from_table
from foldwise.present.lab import page
from foldwise.present.text import number
from foldwise.search.options import Options
from foldwise.tables.reading.sources import open_table

pytestmark = pytest.mark.usefixtures("one_blas_thread")


@pytest.fixture(scope="module")
def lab():
    return Lab.of(built_in(0))


@pytest.mark.parametrize(("model", "setting"), [("ols", 0), ("lad", -1)])
@pytest.mark.parametrize("degree", [1, 6])
def test_unpenalised_curves_and_errors_are_those_of_fit(lab, model, setting, degree):
    sample = lab.samples.training[3], lab.samples.held_out[3]
    fit = fw.fit(dict(zip("xy", sample[0], strict=True)), target="y", model=model, degree=degree, cv=2)

    def predicted(x):
        return fit.predict({"x": x})["prediction"].to_numpy()

    errors, grid = [np.mean((y - predicted(x)) ** 2) ** 0.5 for x, y in sample], np.linspace(0, 1)
    np.testing.assert_allclose(lab.curves(grid)[setting, degree, 3], predicted(grid), atol=1e-7)
    np.testing.assert_allclose(lab.errors[setting, degree, 3, :2], errors, rtol=1e-7)


def test_cross_validated_error_matches_plain_ridge_refits(lab):
    (x, y), degree, setting = lab.samples.training[0], 5, 4
    powers, squares = np.interp(x, lab.ends, [-1, 1])[:, None] ** np.arange(1, degree + 1), 0
    for fold in range(FOLDS):
        train = (np.arange(len(y)) % FOLDS != fold) | (x == x.min()) | (x == x.max())
        z, centred = (powers - powers[train].mean(axis=0)) / powers[train].std(axis=0), y - y[train].mean()
        weights = np.linalg.solve(z[train].T @ z[train] + ALPHAS[setting] * np.eye(degree), z[train].T @ centred[train])
        squares += np.square(centred - z @ weights)[~train].sum()
    assert lab.errors[setting, degree, 0, 2] == pytest.approx((squares / (len(y) - 2)) ** 0.5)


def lab_of(x, y):
    return Lab.of(from_table(open_table({"x": x, "y": y}), Options.of(target="y", features="x")))


@pytest.mark.parametrize("column", ["normal", "whole numbers", "with zeros"])
def test_any_reasonable_column_shows_the_lesson(column):
    random = np.random.default_rng(0)
    z = random.normal(size=120_000 if column == "normal" else 400)
    x = {"whole numbers": np.round(8 * z), "with zeros": np.exp(2 * z).round(1)}.get(column, z)
    lab = lab_of(x, np.tanh(z) + random.normal(0, 0.3, len(z)))
    training, held_out, crossed = lab.errors[0, :, 0].T
    assert lab.samples.rows == len(z) and lab.samples.feature.startswith("log10") == (column == "with zeros")
    assert training[-1] < training[3] and held_out[-1] > 1.15 * held_out.min() and 0 < crossed.argmin() < 8
    assert lab.spread[0, 1] < lab.spread[0, -1] < 1 and lab.bias[0, -1] < lab.bias[0, 0]


@pytest.mark.parametrize("x", [range(12), [0, 1] * 6, [0] * 30 + [1, 2, 5]], ids=["twelve rows", "two values", "ties"])
def test_the_least_tables_still_make_a_page(x):
    lab = lab_of(list(x), np.arange(len(x)) % 5)
    assert np.isfinite(lab.errors).all() and "NaN" not in page(lab).partition("<script>")[0]


def test_the_built_in_curve_shows_what_the_page_says(lab):
    training, held_out, crossed = lab.errors[0].mean(axis=1).T
    assert (np.diff(training) <= 1e-12).all()
    assert 3 <= held_out.argmin() <= 6 and 3 <= crossed.argmin() <= 6
    assert lab.bias[0, 1] > 3 * lab.bias[0, -1] and lab.spread[0, -1] > 2 * lab.spread[0, 1]
    assert lab.errors[3, -1, :, 1].mean() < held_out[-1] < lab.errors[len(ALPHAS) - 1, -1, :, 1].mean()


@pytest.mark.parametrize(
    ("table", "feature", "message"),
    [
        ({"x": range(20), "y": range(20)}, None, "all three"),
        ({"x": range(20), "y": range(20)}, "y", "is the target"),
        ({"x": list("ab") * 10, "y": range(20)}, "x", "column of numbers"),
        ({"x": [1.0] * 20, "y": range(20)}, "x", "that varies"),
        ({"x": [*range(5), *[None] * 15], "y": range(20)}, "x", "there are 5"),
    ],
)
def test_a_table_that_cannot_make_a_curve_is_refused(tmp_path, table, feature, message):
    with pytest.raises(fw.FoldwiseError, match=message):
        write_lab(tmp_path / "lab.html", pl.DataFrame(table), "y", feature)
    assert not list(tmp_path.iterdir())


def test_the_command_will_not_overwrite_its_input(penguins, tmp_path):
    copy = shutil.copy(penguins, tmp_path)
    command = [Path(sys.executable).with_name("foldwise"), "lab", copy, "--out", copy]
    done = subprocess.run([*command, "--target", "body_mass_g", "--feature", "year"], capture_output=True, text=True)
    assert done.returncode == 2 and "would overwrite" in done.stderr
    assert Path(copy).read_bytes() == penguins.read_bytes()


@pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True)
def test_each_control_moves_the_curve_and_the_errors(lab, visit, tmp_path):
    path = tmp_path / "lab.html"
    path.write_text(page(lab), encoding="utf-8")
    assert path.stat().st_size < 3_000_000
    shown = visit(path)
    shown.wait_for_selector("body.ready")
    lines = shown.locator("#chart-fit .mark-line.role-mark path")
    assert shown.locator("#chart-fit .mark-symbol.role-mark path").count() == 130
    for name in ("degree", "penalty"):
        assert shown.locator(f"#chart-{name} .mark-line.role-mark path").count() == 3

    moves = [
        (lambda: shown.fill("[name=degree]", "9"), (0, 9, 0)),
        (lambda: shown.fill("[name=penalty]", "5"), (5, 9, 0)),
        (lambda: shown.check("[value=absolute]"), (-1, 9, 0)),
        (lambda: shown.click("[name=fresh]"), (-1, 9, 1)),
    ]
    for move, place in moves:
        before = lines.last.get_attribute("d")
        move()
        shown.wait_for_selector(f'#chart-fit path[d="{before}"]', state="detached")
        said = [shown.inner_text(f"#error-{on}") for on in range(3)]
        assert said == [number(error, 3) for error in lab.errors[place]]

    assert lines.count() == 2
    shown.check("[name=overlay]")
    lines.nth(12).wait_for(state="attached")  # ten draws, their average, the truth and the fit
    assert shown.inner_text("#bias") == number(lab.bias[-1, 9], 3)
    shown.set_viewport_size({"width": 375, "height": 700})
    shown.wait_for_selector("#chart-fit svg[width^='3']")
    assert shown.evaluate("document.documentElement.scrollWidth") <= 375


def test_the_lab_draws_what_it_scores_and_can_be_used_without_sight_or_mouse(visit, violations, tmp_path):
    x = np.linspace(0, 1, 60)
    lab = lab_of(x, np.where(np.arange(60) == 20, 9999, 50 * x + np.random.default_rng(0).normal(0, 5, 60)))
    (tmp_path / "lab.html").write_text(page(lab), encoding="utf-8")
    shown = visit(tmp_path / "lab.html", dark=True)
    shown.wait_for_selector("body.ready")
    shown.keyboard.press("Tab")
    shown.keyboard.press("End")
    shown.wait_for_selector("[name=degree][aria-valuetext='degree 10']")
    assert shown.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"

    def drawn(chart, table):
        return shown.evaluate(f"views.{chart}.data('{table}').map((row) => [row.x, row.y])")

    (x, y), curve = lab.samples.held_out[0], dict(drawn("fit", "curve"))
    assert np.mean((y - [curve[one] for one in x]) ** 2) ** 0.5 == pytest.approx(lab.errors[0, 10, 0, 1], rel=1e-6)
    errors, top = lab.errors[0, :, 0].ravel(), shown.evaluate("views.degree.signal('top')")
    np.testing.assert_allclose(np.array(drawn("degree", "inside"))[:, 1], errors[errors <= top], rtol=1e-5)
    assert len(drawn("degree", "beyond")) == (errors > top).sum() and len(drawn("fit", "beyond")) == 1
    assert shown.inner_text("#best-degree") == str(lab.errors[0, :, 0, 2].argmin())
    assert violations(shown) == []


def test_names_stay_text_in_the_lab(hostile, visit, tmp_path):
    target, feature = hostile.columns[1:3]
    write_lab(tmp_path / "lab.html", hostile.with_columns(pl.nth(2).round()), target, feature)
    shown = visit(tmp_path / "lab.html")
    shown.wait_for_selector("body.ready")
    assert shown.locator("img").count() == 0
    assert {target, feature} <= set(shown.locator("#chart-fit text").all_text_contents())

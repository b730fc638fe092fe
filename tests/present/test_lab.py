import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import vl_convert

import foldwise as fw
from foldwise.api.lab import lab as write_lab
from foldwise.lab.fits import ALPHAS, FOLDS, built_in
from foldwise.present.lab import page
from foldwise.present.text import number


@pytest.fixture(scope="module")
def lab():
    return built_in(0)


@pytest.fixture(autouse=True)
def bundle_once(monkeypatch, bundle=cache(vl_convert.javascript_bundle)):  # noqa: B008
    monkeypatch.setattr(vl_convert, "javascript_bundle", bundle)


@pytest.mark.parametrize(("model", "setting", "power"), [("ols", 0, 2), ("lad", -1, 1)])
@pytest.mark.parametrize("degree", [1, 6])
def test_unpenalised_curves_and_errors_are_those_of_fit(lab, model, setting, power, degree):
    x, y = lab.training[3]
    fit = fw.fit(pl.DataFrame({"x": x, "y": y}), target="y", model=model, degree=degree, cv=2)

    def predicted(x):
        return fit.predict(pl.DataFrame({"x": x}))["prediction"].to_numpy()

    errors = [np.mean(np.abs(y - predicted(x)) ** power) ** (1 / power) for x, y in (lab.training[3], lab.held_out[3])]
    np.testing.assert_allclose(lab.curves[setting, degree, 3], predicted(lab.grid), atol=1e-7)
    np.testing.assert_allclose(lab.errors[setting, degree, 3, :2], errors, rtol=1e-7)


def test_cross_validated_error_matches_plain_ridge_refits(lab):
    (x, y), degree, setting = lab.training[0], 5, 4
    powers = np.interp(x, lab.grid[[0, -1]], [-1, 1])[:, None] ** np.arange(1, degree + 1)
    squares = 0
    for fold in range(FOLDS):
        train = np.arange(len(y)) % FOLDS != fold
        z, centred = (powers - powers[train].mean(axis=0)) / powers[train].std(axis=0), y - y[train].mean()
        weights = np.linalg.solve(z[train].T @ z[train] + ALPHAS[setting] * np.eye(degree), z[train].T @ centred[train])
        squares += np.square(centred - z @ weights)[~train].sum()
    assert lab.errors[setting, degree, 0, 2] == pytest.approx((squares / len(y)) ** 0.5)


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
    shown.wait_for_function("() => document.documentElement.scrollWidth == 375")


def test_names_stay_text_in_the_lab(hostile, visit, tmp_path):
    target, feature = hostile.columns[1:3]
    write_lab(tmp_path / "lab.html", hostile.with_columns(pl.nth(2).round()), target, feature)
    shown = visit(tmp_path / "lab.html")
    shown.wait_for_selector("body.ready")
    assert shown.locator("img").count() == 0
    assert {target, feature} <= set(shown.locator("#chart-fit text").all_text_contents())

import shutil
from datetime import date, timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest

import foldwise as fw

HOSTILE = [
    "</script><img src=x onerror=alert(1)>",
    "a.b[0] 'c' \"d\" \\",
    "{{ 7 * 7 }} &amp; <!--",
    "__proto__",
    "constructor",
]


def shops():
    """Two stacked series with a weekly cycle, each with its newest row first."""
    day, size = np.tile(np.arange(120)[::-1], 2), np.repeat([10, 100], 120)
    y = size + 0.1 * day + 3 * (day % 7 == 5) + np.random.default_rng(2).normal(size=240)
    return pl.DataFrame(
        {
            "day": np.datetime64("2024-01-01") + day * np.timedelta64(1, "D"),
            "shop": np.repeat(["small", "large"], 120),
            "y": y,
        }
    )


def streets():
    random = np.random.default_rng(3)
    names = np.array(
        ["Northridge Heights", "Iowa DOT and Rail Road", "South_and_West_of_Iowa_State_University", "Old Town"]
    )
    street, area = random.integers(4, size=300), random.integers(500, 3000, 300)
    y = 100 * area + np.array([90_000, 0, 50_000, 20_000])[street] + random.normal(0, 30_000, 300)
    return pl.DataFrame({"street": names[street], "area": area, "y": y})


@pytest.fixture(scope="session")
def hostile():
    random = np.random.default_rng(0)
    x, labels = random.normal(size=(80, 5)), np.arange(80) % 5
    columns = {f"<b>{HOSTILE[0]}\x1b": x.sum(axis=1) + labels + random.normal(size=80)}
    return pl.DataFrame(columns | dict(zip(HOSTILE, x.T, strict=True)) | {"<i>": np.array(HOSTILE)[labels]})


@pytest.fixture(scope="session")
def fitted(penguins, hostile):
    """The fit of each shape of table, made when first asked for."""
    random = np.random.default_rng(1)

    def numbers(rows, columns):
        x = random.normal(size=(rows, columns))
        table = pl.DataFrame(x, [f"x{j}" for j in range(columns)])
        return table.with_columns(y=x[:, 0] + np.sin(2 * x[:, -1]) + 0.3 * random.normal(size=rows))

    days = pl.Series("day", [date(2024, 1, 1) + timedelta(days) for days in range(200)])
    cases = {
        "penguins": (penguins, {"target": "body_mass_g", "effort": "quick"}),
        "wide": (numbers(40, 1100), {"model": "ridge"}),
        "tall": (numbers(50_000, 3), {"model": "ridge", "cv": 3}),
        "timed": (numbers(200, 2).with_columns(days), {"model": "ridge", "time": "day", "test": 0.2}),
        "one column": (numbers(120, 1), {"model": "ols", "degree": "0-5"}),
        "one date": (numbers(12, 1).select("y", days[:12]), {"model": "ols", "cv": "loo"}),
        "panel": (shops(), {"model": "ridge", "time": "day", "series": "shop"}),
        "formula": (penguins, {"target": None, "formula": "log(body_mass_g) ~ species * sex + poly(bill_depth_mm, 2)"}),
        "studied": (streets(), {"model": "ridge", "learning_curve": True, "drop_costs": True}),
        "quantile": (numbers(200, 2), {"model": "lad", "quantile": 0.9}),
        "kernel": (numbers(60, 2), {"model": "kernel", "cv": 3}),
        "absolute": (numbers(60, 2), {"model": "lad", "degree": "1-3", "cv": 3, "repeats": 2}),
        "no columns": (numbers(30, 1).select("y"), {}),
        "constant": (numbers(30, 2).with_columns(y=2.0), {"model": "ols"}),
        "exact": (numbers(60, 2).with_columns(y=pl.col("x0") * 2, copy="x1"), {"model": "ols", "degree": "0-3"}),
        "three rows": (numbers(3, 2), {"model": "ols"}),
        "hostile": (hostile, {"target": hostile.columns[0], "model": "ridge"}),
    }
    return cache(lambda name: fw.fit(cases[name][0], **{"target": "y"} | cases[name][1]))


@pytest.fixture(scope="session")
def launch():
    """Starts each browser once."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as running:
        channels = {"chromium": None, "firefox": "moz-firefox"}
        yield cache(lambda name, path: running[name].launch(channel=channels[name], executable_path=path))


@pytest.fixture(scope="session")
def browser(request, launch):
    """Opens a page in Chromium, unless a test names others. Only Chromium can be asked for the dark theme."""
    name = getattr(request, "param", "chromium")
    if not (path := shutil.which(name) or shutil.which(f"{name}-esr")):
        pytest.skip(f"{name} is not on PATH")

    running = launch(name, path)
    return lambda dark: running.new_page(color_scheme="dark" if dark else "light")


@pytest.fixture(scope="session")
def violations():
    """What axe-core finds wrong with a page's accessibility. It judges the markup, so one browser is enough."""
    from axe_playwright_python.sync_playwright import Axe

    def found(page):
        wrong = Axe().run(page).response["violations"] if page.context.browser.browser_type.name == "chromium" else []
        return [(one["id"], one["nodes"][0]["html"][:200]) for one in wrong]

    return found


@pytest.fixture
def visit(browser):
    """Open a file. The test fails if the page asks for anything else, logs a problem or opens a dialog."""
    pages, problems = [], []

    def open_file(path, dark=False):
        pages.append(page := browser(dark))
        page.set_default_timeout(20_000)
        page.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.goto(path.as_uri())
        return page

    yield open_file
    for page in pages:
        page.close()
    assert problems == []

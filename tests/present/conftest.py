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
        "wide": (numbers(40, 1500), {"model": "ridge"}),
        "tall": (numbers(50_000, 3), {"model": "ridge", "cv": 3}),
        "timed": (numbers(200, 2).with_columns(days), {"model": "ridge", "time": "day", "test": 0.2}),
        "one column": (numbers(120, 1), {"model": "ols", "degree": "0-5"}),
        "one date": (numbers(12, 1).select("y", days[:12]), {"model": "ols", "cv": "loo"}),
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
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Open a file. The test fails if the page asks for anything else, logs a problem or opens a dialog."""
    page, problems = browser.new_page(), []

    def open_file(path):
        page.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.goto(path.as_uri())
        return page

    page.set_default_timeout(10_000)
    yield open_file
    page.close()
    assert problems == []

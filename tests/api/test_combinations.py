"""Options combine. A table of cases holds every pair of model, scheme, weights, test set, streaming and output."""

import dataclasses
import html
import re
from itertools import product

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from oracles import complete_table, mixed_table
from polars.testing import assert_frame_equal

import foldwise as fw
from foldwise.present.text import number

pytestmark = pytest.mark.usefixtures("one_blas_thread")

SITES, DAYS = 8, 14
SCHEMES = {
    "rows": {},
    "groups": {"group": "site"},
    "time": {"time": "day", "gap": 1},
    "groups and time": {"group": "site", "time": "day"},
}
# For each model, the weights and test set that go with each of the schemes above.
PAIRS = {
    "ols": ["", "weights share", "file", "weights"],
    "ridge": ["weights share", "file", "weights", "share"],
    "bayes": ["file", "weights", "share", "weights file"],
    "lad": ["weights", "share", "weights file", ""],
    "kernel": ["share", "weights file", "", "weights share"],
    "auto": ["weights file", "", "weights share", "file"],
}
CASES = [(model, *pair) for model, extras in PAIRS.items() for pair in zip(SCHEMES, extras, strict=True)]
# The slower checks take one case for each model, which between them hold every option.
FEW = [CASES[place] for place in (3, 5, 10, 14, 16, 21)]


def panel(seed, complete):
    """Every site on every day, in no order. Some rows have no weight, and some no target."""
    random, rows = np.random.default_rng(seed), SITES * DAYS
    day, site = np.divmod(random.permutation(rows), SITES)
    table = (complete_table if complete else mixed_table)(seed, rows).with_columns(
        site=np.array([f"site {k}" for k in site]), day=day
    )
    table[np.arange(6, rows, 11), "w"] = 0.0
    table[np.arange(9, rows, 37), "y"] = None
    return table


class Case:
    def __init__(self, model, scheme, extras, folder, seed=0):
        self.table, self.new, self.folder = panel(seed, model == "ols"), panel(seed + 1, model == "ols"), folder
        self.options = {"model": model, "cv": 3, "seed": seed, **SCHEMES[scheme]}
        self.options |= {"weights": "w"} if "weights" in extras else {"drop": "w"}
        self.options |= {"effort": "quick", "cv": 2 + (scheme != "groups and time")} if model == "auto" else {}
        if "share" in extras:
            self.options["test"] = 0.25
        if "file" in extras:
            self.new.write_csv(folder / "test.csv")
            self.options["test"] = folder / "test.csv"
        self.fit = self.refit(self.table)
        self.present = self.counted(self.table)
        # Bayesian ridge lists the rows that it was fitted to, and the split does not depend on the model.
        self.used = np.isin(
            np.arange(SITES * DAYS), self.refit(self.table, model="bayes", effort=None).influence["row"]
        )

    def refit(self, data, **changes):
        return fw.fit(data, "y", **self.options | changes)

    def counted(self, table):
        return (table["y"].is_not_null() & ((table["w"] > 0) | ("weights" not in self.options))).to_numpy()

    def barred_by(self, rows):
        """The rows that a model must not learn from, if it is to be judged on these."""
        barred, site, day = np.isin(np.arange(SITES * DAYS), rows), self.table["site"], self.table["day"]
        if "group" in self.options:
            barred |= np.isin(site, site[rows])
        if "time" in self.options:
            barred |= (day >= day[rows].min() - self.options.get("gap", 0)).to_numpy()
        return barred


def cases(pattern="", among=CASES):
    chosen = [case for case in among if re.search(pattern, case[2])]
    return pytest.mark.parametrize("name", chosen, ids=lambda case: ", ".join(filter(None, case)))


@pytest.fixture(scope="module")
def made():
    return {}


@pytest.fixture
def case(name, made, tmp_path_factory):
    if name not in made:
        made[name] = Case(*name, tmp_path_factory.mktemp("case"))
    return made[name]


def assert_same_fit(found, expected, new):
    assert (found.model, found.rows) == (expected.model, expected.rows)
    for table in (
        lambda fit: pl.DataFrame([vars(error) for error in (fit.error, fit.test) if error]),
        lambda fit: fit.leaderboard,
        lambda fit: fit.coefficients,
        lambda fit: fit.folds,
        lambda fit: fit.held_out.drop("row"),
        lambda fit: fit.predict(new),
    ):
        assert_frame_equal(table(found), table(expected), rel_tol=1e-8, abs_tol=1e-10)


def test_the_cases_hold_every_pair_of_options():
    def options(among):
        rows = [(*case, "weights" in more, more.removeprefix("weights").strip()) for *case, more in among]
        return list(zip(*rows, strict=True))

    columns = options(CASES)
    assert list(map(set, options(FEW))) == list(map(set, columns))
    for place, first in enumerate(columns):
        for second in columns[:place]:
            assert set(zip(first, second, strict=True)) == set(product(first, second))


@cases(among=FEW)
def test_parquet_parts_read_again_in_each_pass_equal_the_table_in_memory(case, monkeypatch):
    for start, stop in [(0, 30), (30, 31), (31, 75), (75, None)]:
        case.table[start:stop].write_parquet(case.folder / f"part{start:02}.parquet")
    monkeypatch.setattr("foldwise.terms.rows.KEPT_ENTRIES", 0)
    streamed = case.refit(case.folder / "part*.parquet")
    assert_same_fit(streamed, case.fit, case.new)
    assert streamed.held_out["row"].equals(case.fit.held_out["row"])
    assert_frame_equal(streamed.predict(case.folder / "part*.parquet"), case.fit.predict(case.table), rel_tol=1e-8)


@cases()
def test_a_loaded_model_predicts_the_same(case):
    fit = case.fit
    fit.save(case.folder / "model.fw")
    loaded = fw.load(case.folder / "model.fw")
    assert loaded.predict(case.new).equals(fit.predict(case.new))
    assert loaded.to_dict() == fit.to_dict()


@cases(among=FEW)
def test_the_report_of_a_loaded_model_opens_with_its_figures(case):
    fit = case.fit
    fit.save(case.folder / "model.fw")
    fw.load(case.folder / "model.fw").report(case.folder / "report.html")
    page = (case.folder / "report.html").read_text(encoding="utf-8")
    answer = html.unescape(re.sub(r"<[^>]+>", "", page.split("<section")[1]))
    assert all(number(one.rmse) in answer for one in (fit.error, fit.test) if one)
    method = html.unescape(page.partition('<section id="choice">')[2])
    assert all(
        words in method for words in (fit.model, fit.error.method, number(fit.error.low), number(fit.error.high))
    )
    assert not re.search(r"\b(NaN|nan|None|undefined|Infinity)\b", page)


@cases()
def test_a_fold_learns_from_all_the_other_groups_past_and_from_nothing_else(case):
    held = case.fit.held_out
    for fold, trained in case.fit.folds["fold", "train_rows"].rows():
        rows = held.filter(fold=fold)["row"].to_numpy()
        assert case.used[rows].all()
        assert trained == (case.used & ~case.barred_by(rows)).sum()
    mse = np.average((held["actual"] - held["prediction"]) ** 2, weights=held["weight"])
    assert case.fit.error.rmse**2 == pytest.approx(mse, rel=1e-10)

    middle = case.fit.folds.height // 2
    shift = case.barred_by(held.filter(fold=middle)["row"].to_numpy()) * np.random.default_rng(0).normal(
        0, 9, SITES * DAYS
    )
    after = case.refit(case.table.with_columns(pl.col("y") + shift)).held_out
    assert_frame_equal(*(one.filter(fold=middle)["row", "prediction"] for one in (after, held)), rel_tol=1e-9)


@cases("share|file")
def test_test_rows_are_scored_by_the_final_model_and_influence_nothing(case):
    fit, options = case.fit, case.options
    if options["test"] == 0.25:
        aside, site, day = case.present & ~case.used, case.table["site"].to_numpy(), case.table["day"].to_numpy()
        scored = aside.copy()
        if "group" in options:
            scored &= ~np.isin(site, site[case.used])
        if "time" in options:
            scored &= day > day[case.used].max() + options.get("gap", 0)
        rows = case.table.filter(scored)
        other = case.refit(case.table.with_columns(pl.col("y") + 1e3 * aside, pl.col("a") - 50.0 * aside))
    else:
        rows, other = case.new.filter(case.counted(case.new)), case.refit(case.table, test=None)
    squared = (fit.predict(rows)["prediction"] - rows["y"]) ** 2
    assert fit.test.rows == rows.height
    assert fit.test.rmse**2 == pytest.approx(np.average(squared, weights=rows["w"] if "weights" in options else None))
    assert other.test != fit.test
    assert_same_fit(dataclasses.replace(other, test=fit.test), fit, case.new)


@cases("weights")
def test_a_row_of_weight_zero_is_absent(case):
    absent = case.refit(case.table.filter(case.present))
    assert_same_fit(absent, case.fit, case.new)
    assert_allclose(np.flatnonzero(case.present)[absent.held_out["row"]], case.fit.held_out["row"], rtol=0)
    assert case.fit.held_out["weight"].equals(case.table["w"][case.fit.held_out["row"]])

"""New rows that lack a number which no training row did."""

import numpy as np
import polars as pl
import pytest

import foldwise as fw
from foldwise.terms.imputations import Imputations

pytestmark = pytest.mark.usefixtures("one_blas_thread")


def u_shaped(rows, seed):
    random = np.random.default_rng(seed)
    heat, other = random.uniform(-5, 35, rows), random.normal(size=rows)
    y = 100 + 0.2 * (heat - 15) ** 2 + 5 * other + 3 * random.normal(size=rows)
    return pl.DataFrame({"heat": heat, "other": other, "y": y})


def without(table, *names):
    return table.with_columns(pl.lit(None, pl.Float64).alias(name) for name in names)


@pytest.mark.parametrize(
    "options",
    [
        {"target": "y", "effort": "quick"},
        {"target": "y", "model": "kernel"},
        {"formula": "y ~ poly(heat, 2) + other"},
        {"formula": "log(y) ~ s(heat) + other"},
    ],
    ids=str,
)
def test_a_curved_model_gives_its_mean_over_the_values_that_the_cell_might_have(options, tmp_path):
    table, new = u_shaped(300, 0), u_shaped(1000, 1)
    fit = fw.fit(table, **options)
    found = fit.predict(without(new, "heat"))
    for row in range(3):
        every = fit.predict(table.with_columns(other=new["other"][row]))["prediction"].mean()
        assert found["prediction"][row] == pytest.approx(every, abs=2)  # the middle value gives 26 less
    assert 0.86 < fit.score(without(new, "heat")).coverage < 0.96
    fit.save(tmp_path / "model.fw")
    assert fw.load(tmp_path / "model.fw").predict(without(new, "heat")).equals(found)
    assert fit.predict(without(new[5], "heat"))["prediction"].item() == pytest.approx(found["prediction"][5])


def test_an_interval_allows_for_missing_numbers_that_move_together():
    random, covered = np.random.default_rng(0), []
    for _ in range(10):
        x = random.normal(size=(1000, 1)) + 0.4 * random.normal(size=(1000, 3))
        table = pl.DataFrame(x, list("abc")).with_columns(y=x.sum(axis=1) + 0.3 * random.normal(size=1000))
        covered.append(fw.fit(table[:500], "y", model="ridge").score(without(table[500:], *"abc")).coverage)
    assert np.mean(covered) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("rows", [20, 32, 500])
def test_imputed_codes_are_codes_and_no_draw_is_a_real_row(rows):
    random = np.random.default_rng(0)
    x = np.column_stack([10 * random.integers(0, 5, rows), random.normal(size=(rows, 4))])
    imputations = Imputations.fit(np.arange(5), x, averaged=True)
    assert set(imputations.around(0, np.array([18.0]), np.array([0.7])).ravel()) <= {0, 10, 20, 30, 40}
    assert not (imputations.draws[:, None] == x).all(axis=2).any()


@pytest.mark.parametrize("formula", ["y ~ size*year", "y ~ size*year*kind", "y ~ s(size)*kind + year"])
def test_a_number_is_filled_alike_in_its_own_term_and_in_its_interactions(formula):
    random = np.random.default_rng(0)
    year = 1980 + 4 * random.normal(size=1500)
    size, kind = 50 - (year - 1980) + 4 * random.normal(size=1500), random.choice(["p", "q"], 1500)
    y = size * (1 + 0.1 * (year - 1980)) + random.normal(size=1500)
    table = pl.DataFrame({"size": size, "year": year, "kind": kind, "y": y})
    fit = fw.fit(table[:500], formula=formula)
    score = fit.score(without(table[500:], "size"))
    assert score.rmse < 1.15 * np.hypot(fit.error.rmse, 4.3) and 0.85 < score.coverage < 0.97


@pytest.mark.parametrize("formula", ["y ~ x + other", "log(y) ~ x + other"])
@pytest.mark.parametrize("quantile", [0.1, 0.9])
def test_a_quantile_moves_outwards_where_a_number_is_unknown(formula, quantile):
    x, other, noise = np.random.default_rng(0).normal(size=(3, 4000))
    table = pl.DataFrame({"x": x, "other": other, "y": 50 + 3 * x + other + noise})
    fit = fw.fit(table[:1000], formula=formula, model="lad", quantile=quantile)
    assert fit.score(without(table[1000:], "x")).below == pytest.approx(quantile, abs=0.03)

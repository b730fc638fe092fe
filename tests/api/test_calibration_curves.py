"""A few standards, each measured three times, with noise that grows with the level."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from oracles import pairs_of, pooled_mse
from scipy.special import ndtr

import foldwise as fw

pytestmark = pytest.mark.usefixtures("one_blas_thread")

LEVELS = np.array([0, 1, 2, 5, 10, 20, 50.0])


def signal(level):
    return 0.02 + 0.1 * level - 0.0001 * level**2


def noise(level):
    return 0.003 + 0.02 * signal(level)


def standards(seed, levels=LEVELS, noise=noise):
    level = np.repeat(levels, 3)
    y = signal(level) + noise(level) * np.random.default_rng(seed).normal(size=len(level))
    return pl.DataFrame({"level": level, "y": y, "w": noise(level) ** -2.0})


def coverage(fit, new, noise=noise):
    found, level = fit.predict(new), new["level"].to_numpy()
    low, high = (ndtr((found[end].to_numpy() - signal(level)) / noise(level)) for end in ("low", "high"))
    return high - low


@pytest.mark.parametrize("seed", range(6))
def test_the_search_does_not_swing_between_standards(seed):
    fit = fw.fit(standards(seed, np.array([0, 10, 100.0])), "y", drop="w")
    assert fit.predict({"level": [50]})["prediction"][0] == pytest.approx(signal(50), rel=0.1)


@pytest.mark.parametrize("seed", range(4))
def test_the_search_follows_the_curve_to_the_standards_of_least_weight(seed):
    fit = fw.fit(standards(seed), "y", weights="w")
    named = fw.fit(standards(seed), "y", weights="w", model="ols", degree=2)
    assert fit.leaderboard.filter(model="ols", degree=2)["cv_mse"][0] == pytest.approx(named.error.rmse**2, rel=1e-6)
    assert fit.predict({"level": [35]})["prediction"][0] == pytest.approx(signal(35), rel=0.05)


def test_a_curve_flags_a_wide_gap_and_a_line_does_not():
    table, new = standards(0, np.array([0, 5, 10, 100.0])), {"level": [7, 15, 50]}
    curve, line = (fw.fit(table, "y", drop="w", model="ols", degree=degree).predict(new) for degree in (2, 1))
    assert curve["flags"].to_list() == ["", "", "level is far from any training value"]
    assert line["flags"].to_list() == [""] * 3


@pytest.mark.parametrize(
    ("options", "given"),
    [({"drop": "w"}, ["level"]), ({"weights": "w"}, ["level"]), ({"weights": "w"}, ["level", "w"])],
)
def test_intervals_hold_at_every_standard(options, given):
    new = standards(0)[::3].select(given)
    covered = [coverage(fw.fit(standards(seed), "y", model="ols", degree=2, **options), new) for seed in range(25)]
    assert 0.85 <= np.mean(covered) <= 0.96
    assert np.mean(covered, axis=0).min() >= 0.8


def test_even_noise_gets_even_intervals():
    tables = [standards(seed, np.linspace(0, 50, 10), lambda level: 0.05 + 0 * level) for seed in range(20)]
    widths = [
        fw.fit(table, "y", model="ols", degree=2).held_out.select(pl.col("high") - pl.col("prediction"))
        for table in tables
    ]
    assert sum(np.ptp(width.to_numpy()) > 1e-9 for width in widths) <= 2


def test_the_textbook_interval_follows_a_new_rows_weight(tmp_path):
    table, new = standards(0), standards(1)[::3]
    fw.fit(table, "y", model="ols", weights="w").save(tmp_path / "curve.fw")
    peer = sm.WLS(table["y"].to_numpy(), sm.add_constant(table["level"].to_numpy()), table["w"].to_numpy()).fit()
    usual = np.full(len(new), 1 / (1 / table["w"]).mean())
    for rows, weights in (
        (new, new["w"].to_numpy()),
        (new.drop("w"), usual),
        (new.with_columns(w=pl.lit("tbd")), usual),
    ):
        expected = peer.get_prediction(sm.add_constant(LEVELS), weights=weights).conf_int(obs=True, alpha=0.1)
        assert_allclose(
            fw.load(tmp_path / "curve.fw").predict(rows, interval="row")["low", "high"], expected, rtol=1e-9
        )


@pytest.mark.parametrize("model", ["ols", "lad"])
@pytest.mark.parametrize("cv", ["loo", 4])
def test_a_polynomial_through_every_point_is_scored_as_refits_would_be(model, cv):
    x, y = np.arange(2010.0, 2018), np.random.default_rng(0).normal(size=8)
    fit = fw.fit({"x": x, "y": y}, "y", model=model, degree=7, cv=cv)

    def refit(train, test):
        return np.polynomial.Polynomial.fit(x[train], y[train], len(train) - 1)(x[test])

    assert fit.error.rmse**2 == pytest.approx(pooled_mse(refit, y, pairs_of(fit.held_out["fold"].to_numpy())), rel=1e-8)

"""Targets that cannot pass a bound: counts, shares and percentages."""

import numpy as np
import polars as pl
import pytest

import foldwise as fw

pytestmark = pytest.mark.usefixtures("one_blas_thread")

X, NOISE = np.random.default_rng(0).normal(size=(2, 200))
FAR = {"x": [-4.0, 0.0, 4.0]}


def test_percentages_that_pile_up_at_a_hundred_stop_there():
    fit = fw.fit({"x": X, "y": np.minimum(85 + 10 * X + 3 * NOISE, 100)}, "y", degree=1, model="auto")
    assert fit.predict(FAR)["prediction", "high"].row(2) == (100, 100)
    assert "but predictions stop at 100" in " ".join(str(fit).split())


def test_a_quantity_that_only_happens_to_end_at_a_hundred_does_not():
    y = 85 + 10 * X + 3 * NOISE
    fit = fw.fit({"x": X, "y": y - y.max() + 100}, "y", degree=1, model="auto")
    assert fit.predict(FAR)["prediction"][2] > 105
    assert "stop at" not in str(fit)


def test_an_index_may_rise_past_its_base_year():
    rows = pl.DataFrame({"year": np.repeat(np.arange(2000, 2020), 5)}).with_columns(y=100 + 2 * (pl.col("year") - 2019))
    assert fw.fit(rows, "y", time="year", degree=1, model="auto").predict({"year": [2022]})["prediction"][0] > 105


def test_a_named_model_flags_a_negative_count():
    found = fw.fit({"x": X, "y": np.maximum(X + NOISE, 0).round()}, "y", model="ols").predict({"x": [-2.0, 1.0]})
    assert found["prediction"][0] < 0 == found["low"][0]
    assert found["flags"].to_list() == ["the prediction is past a bound that the target keeps to", ""]


@pytest.mark.parametrize("quantile", [0.1, 0.9])
def test_an_interval_reaches_a_quantile_that_lies_within_its_level(quantile):
    y = np.sign(quantile - 0.5) * (NOISE > 0.7) * np.exp(X / 2 + NOISE) - 1
    fit = fw.fit({"x": X, "y": y}, "y", model="lad", quantile=quantile)
    for found in (fit.predict({"x": X}), fit.held_out):
        assert found["prediction"].is_between(found["low"], found["high"]).all()

"""How far a prediction interval reaches into the held-out errors."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import foldwise as fw
from foldwise.validation.calibration import Spread


@pytest.mark.parametrize("count", [5, 9, 14])
def test_one_wild_error_among_many_dependent_rows_does_not_set_the_interval(count):
    errors, ones = np.random.default_rng(0).normal(size=2000), np.ones(2000)
    calm, wild = (
        replace(Spread.of(ones, one, ones, 2000, False), count=count).reach(ones[:1], 0.9).item()
        for one in (errors, np.append(errors[1:], 1000))
    )
    assert 1.8 < calm < 3 and wild == pytest.approx(calm, rel=0.01)


NOISE_BY_WEIGHT = {
    "alike": lambda weight: weight**0,
    "precisions": lambda weight: weight**-0.5,
    "means of cases, and a miss of their own": lambda weight: (1 + 1 / weight) ** 0.5,
    "a little smaller": lambda weight: weight**-0.15,
    "larger": lambda weight: weight**0.2,
}


@pytest.mark.parametrize("noise", NOISE_BY_WEIGHT.values(), ids=NOISE_BY_WEIGHT)
def test_light_and_heavy_rows_are_both_covered_however_uneven_the_weights(noise):
    random = np.random.default_rng(0)
    x, weight = random.normal(size=22_000), np.exp(2 * random.normal(size=22_000))
    table = pl.DataFrame({"x": x, "w": weight, "y": x + noise(weight) * random.normal(size=22_000)})
    fit, new = fw.fit(table[:2000], "y", weights="w", model="ridge"), table[2000:].sort("w")
    for rows in (new.head(4000), new.tail(4000)):
        assert fit.score(rows).coverage == pytest.approx(0.9, abs=0.035)
    assert fit.score(new.drop("w")).coverage > 0.88


def test_a_table_of_frequencies_gives_the_intervals_of_the_cases_that_it_counts():
    random = np.random.default_rng(0)
    x = random.integers(10, size=20_000)
    cases = pl.DataFrame({"x": x, "y": np.round(3 * x + 10 * random.normal(size=20_000))})
    counted = cases[:10_000].group_by("x", "y", maintain_order=True).len()
    assert fw.fit(counted, "y", weights="len", model="ols").score(cases[10_000:]).coverage == pytest.approx(
        0.9, abs=0.02
    )

"""How far a prediction interval reaches into the held-out errors."""

from dataclasses import replace

import numpy as np
import pytest

from foldwise.validation.calibration import Spread


@pytest.mark.parametrize("count", [5, 9, 14])
def test_one_wild_error_among_many_dependent_rows_does_not_set_the_interval(count):
    errors, ones = np.random.default_rng(0).normal(size=2000), np.ones(2000)
    calm, wild = (
        replace(Spread.of(ones, one, ones, 2000, False), count=count).reach(ones[:1], 0.9).item()
        for one in (errors, np.append(errors[1:], 1000))
    )
    assert 1.8 < calm < 3 and wild == pytest.approx(calm, rel=0.01)

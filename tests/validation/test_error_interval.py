import numpy as np
import pytest

import foldwise as fw


@pytest.mark.parametrize("freedom", [4, 1000])
def test_the_interval_holds_the_fitted_models_true_error_nine_times_in_ten(freedom):
    covered = []
    for seed in range(200):
        random = np.random.default_rng(seed)
        a, b = random.normal(size=(2, 80))
        fit = fw.fit({"a": a, "b": b, "y": a + random.standard_t(freedom, 80)}, "y", model="ols", seed=seed)
        missed = fit.coefficients["estimate"].to_numpy() - [0, 1, 0]
        covered.append(fit.error.low <= np.sqrt(freedom / (freedom - 2) + missed @ missed) <= fit.error.high)
    assert 0.86 <= np.mean(covered) <= 0.97  # 88 to 95%, give or take a standard error of this many draws

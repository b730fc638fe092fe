import numpy as np
import polars as pl
import pytest
from scipy import special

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


def test_early_folds_in_time_do_not_drag_the_intervals_away_from_the_final_models_errors():
    """The first fold has fewer rows than columns, so the pooled error is far above the truth."""
    covered, shares = [], []
    for seed in range(100):
        random = np.random.default_rng(seed)
        x = random.normal(size=(120, 15))
        table = pl.DataFrame(x).with_columns(y=x[:, 0] + random.normal(size=120), day=np.arange(120))
        fit = fw.fit(table, "y", model="ols", time="day", drop="day")
        missed = fit.coefficients["estimate"].to_numpy() - np.eye(16)[1]
        covered.append(fit.error.low <= np.sqrt(1 + missed @ missed) <= fit.error.high)
        assert fit.error.low <= fit.error.rmse <= fit.error.high
        low, high = fit.predict(table[:1])["low", "high"].row(0)
        shares.append(special.erf((high - low) / np.sqrt(8 * (1 + missed @ missed))))
    assert np.mean(covered) >= 0.85
    assert 0.88 <= np.mean(shares) <= 0.935  # of new rows within their 90% prediction intervals

import numpy as np
import polars as pl
import pytest
from scipy import special

import foldwise as fw
from foldwise.validation import held_out
from foldwise.validation.error_interval import Refitting, rmse_interval
from foldwise.validation.paired import mean_interval

pytestmark = pytest.mark.usefixtures("one_blas_thread")


def test_the_interval_holds_the_fitted_models_true_error_nine_times_in_ten():
    covered = []
    for seed in range(200):
        random, freedom = np.random.default_rng(seed), (4, 1000)[seed % 2]
        a, b = random.normal(size=(2, 80))
        fit = fw.fit({"a": a, "b": b, "y": a + random.standard_t(freedom, 80)}, "y", model="ols", cv=5, seed=seed)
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


def clusters(count=400):
    return np.stack([np.ones(count), np.random.default_rng(0).normal(size=count) ** 2])


def test_a_measured_gain_from_more_rows_lowers_only_the_low_end():
    plain, gained, huge = (rmse_interval(clusters(), Refitting(gain=gain)) for gain in (1.0, 0.64, 0.01))
    assert gained == pytest.approx((0.8 * plain[0], plain[1]))
    assert huge[0] == pytest.approx(0.3**0.5 * plain[0])
    assert rmse_interval(clusters(), Refitting(gain=1.5)) == plain


def test_folds_that_overfit_widen_the_interval_and_smaller_ones_lower_it():
    plain, overfit = (rmse_interval(clusters(), Refitting(optimism=optimism)) for optimism in (1.0, 2.0))
    assert overfit[0] < plain[0] < plain[1] < overfit[1]
    assert rmse_interval(clusters(), Refitting(optimism=2.0, share=0.8))[0] < overfit[0]


def test_a_kernels_interval_allows_for_the_gain_that_nesting_measured(monkeypatch):
    given, interval = [], held_out.rmse_interval
    monkeypatch.setattr(held_out, "rmse_interval", lambda sums, how: given.append(how.gain) or interval(sums, how))
    a, b = np.random.default_rng(0).uniform(-2, 2, (2, 150))
    for model in ("kernel", "ridge"):
        fw.fit({"a": a, "b": b, "y": np.sin(2 * a * b)}, "y", model=model, cv=4)
    assert given[0] < 0.7 and given[1] == 1


def test_a_few_heavy_rows_or_groups_count_as_few():
    random, held = np.random.default_rng(0), []
    for _ in range(1000):
        weight, errors = np.exp(2 * random.normal(size=100)), random.normal(size=100)
        (low, high), mean = rmse_interval(np.stack([weight, weight * errors**2]), Refitting()), weight * errors
        _, below, above = mean_interval(weight, mean)
        held.append([low <= 1 <= high, below <= 0 <= above])
    assert np.mean(held, axis=0) == pytest.approx(0.925, abs=0.045)

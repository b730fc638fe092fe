from itertools import product

import array_api_strict
import numpy as np
import oracles
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, TimeSeriesSplit

import foldwise as fw
from foldwise.linalg.devices import to_numpy

TALL, WIDE = (60, 12), (16, 60)


def banded(rows, columns, targets=3):
    """Three interleaved bands, of which each target draws mostly on one."""
    random, bands = np.random.default_rng(0), np.arange(columns) % 3
    x = random.normal(size=(rows, columns)) + 2
    sizes = np.where(bands[:, None] == np.arange(targets) % 3, 1, 0.1)
    y = x @ (sizes * random.normal(size=sizes.shape)) + random.normal(size=(rows, targets))
    return x, y, random.uniform(0.2, 3, rows), bands


def refit(x, y, weight, penalties, intercept=True):
    """A function that predicts one target, from the normal equations."""
    used = np.isfinite(penalties)
    centre, level = (np.average(values, axis=0, weights=weight) * intercept for values in (x, y))
    z = (x - centre)[:, used]
    weights = np.linalg.solve(z.T * weight @ z + np.diag(penalties[used]), z.T * weight @ (y - level))
    return lambda new: (new - centre)[:, used] @ weights + level


def refitted_mse(x, y, weight, penalties, pairs, intercept=True):
    def predict(train, test):
        return refit(x[train], y[train], weight[train], penalties, intercept)(x[test])

    return oracles.pooled_mse(predict, y, pairs, weight)


@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize(
    ("cv", "intercept"), [(KFold(4), False), (GroupKFold(3), True), (TimeSeriesSplit(3), True), (LeaveOneOut(), True)]
)
def test_scores_and_predictions_equal_refits(shape, cv, intercept):
    x, y, weight, bands = banded(*shape)
    groups = np.arange(len(y)) % 7 if isinstance(cv, GroupKFold) else None
    model = fw.BandedRidgeCV(bands, cv, alphas=np.logspace(-1, 3, 9), fit_intercept=intercept).fit(x, y, weight, groups)
    for target, penalties in enumerate(model.alpha_[bands].T):
        expected = refitted_mse(x, y[:, target], weight, penalties, cv.split(x, y, groups), intercept)
        assert_allclose(model.cv_mse_[target], expected, rtol=1e-8)
        predict = refit(x, y[:, target], weight, penalties, intercept)
        assert_allclose(model.predict(x + 1)[:, target], predict(x + 1), rtol=1e-8)


def test_the_search_does_as_well_as_a_full_grid_and_repeats_exactly():
    x, y, weight, bands = banded(*TALL, targets=1)
    first, second = (fw.BandedRidgeCV(bands, 3).fit(x, y[:, 0], weight) for _ in range(2))
    pairs, grid = list(KFold(3).split(x)), product(np.logspace(-1, 4, 6), repeat=3)
    assert first.cv_mse_ <= min(refitted_mse(x, y[:, 0], weight, np.array(one)[bands], pairs) for one in grid)
    assert (first.coef_ == second.coef_).all()


def test_one_band_is_ridge_with_a_penalty_for_each_target():
    x, y, weight, _ = banded(*TALL)
    expected = fw.RidgeCV(cv=5, alpha_per_target=True).fit(x, y, weight)
    assert_allclose(fw.BandedRidgeCV().fit(x, y, weight).coef_, expected.coef_, rtol=1e-9)


def test_shares_follow_their_formula_and_add_up_to_r2():
    x, y, weight, bands = banded(*TALL)
    model = fw.BandedRidgeCV(bands).fit(x[:40], y[:40])
    shares = model.score_bands(x[40:], y[40:], weight[40:])
    expected = r2_score(y[40:], model.predict(x[40:]), sample_weight=weight[40:], multioutput="raw_values")
    assert_allclose(shares.sum(axis=0), expected, rtol=1e-10)
    assert list(shares.argmax(axis=0)) == [0, 1, 2]
    z, centred = x[:40] - x[:40].mean(axis=0), y[:40] - y[:40].mean(axis=0)
    parts = np.array([z * (bands == band) @ model.coef_.T for band in range(3)])
    expected = (parts * (2 * centred - parts.sum(axis=0))).sum(axis=1) / np.square(centred).sum(axis=0)
    assert_allclose(model.score_bands(x[:40], y[:40]), expected, atol=1e-12)


def on_device(values):
    return array_api_strict.asarray(values, device=array_api_strict.Device("device1"))


@pytest.mark.parametrize("shape", [TALL, WIDE])
@pytest.mark.parametrize("put", [on_device, csr_array, pd.DataFrame])
def test_other_containers_give_the_answer_of_numpy(put, shape):
    x, y, weight, bands = banded(*shape)
    x = x.astype(np.float32) if put is on_device else x
    options = {"cv": 3, "alphas": np.logspace(-1, 3, 5), "tol": 0.01}
    found = fw.BandedRidgeCV(np.array(list("abc"))[bands], **options).fit(put(x), y, weight)
    expected = fw.BandedRidgeCV(bands, **options).fit(x, y, weight)
    assert_allclose(to_numpy(found.predict(put(x))), expected.predict(x), rtol=1e-8)
    assert_allclose(found.score_bands(put(x), y), expected.score_bands(x, y), atol=1e-9)


def test_batches_of_targets_are_fitted_as_if_alone(monkeypatch):
    monkeypatch.setattr("foldwise.solvers.batches.BATCH_BYTES", 1)
    x, y, _, bands = banded(60, 3, targets=6)
    whole, last = (fw.BandedRidgeCV(bands, 3).fit(x, some) for some in (y, y[:, 3:]))
    assert_allclose(whole.predict(x)[:, 3:], last.predict(x), rtol=1e-9)


@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_a_constant_band_and_a_constant_target_do_no_harm(shape):
    x, y, _, bands = banded(*shape)
    x[:, bands == 2], y[:, 2] = 1, 5
    model = fw.BandedRidgeCV(bands, 3).fit(x, y)
    assert_allclose(model.predict(x)[:, 2], 5)
    shares = model.score_bands(x, y)
    assert_allclose([shares[2], shares[:, 2]], 0, atol=1e-12)


@pytest.mark.parametrize("bands", [[4, 4, 4], "abc" * 4, 3, [0, "a"] * 6, [0, None] * 6, [0, np.nan] * 6, [0.5] * 12])
def test_mistaken_bands_are_refused(bands):
    x, y, _, _ = banded(*TALL)
    with pytest.raises(fw.FoldwiseError, match="bands"):
        fw.BandedRidgeCV(bands).fit(x, y)


def test_a_search_that_is_cut_short_is_an_error():
    x, y, _, bands = banded(*TALL)
    with pytest.raises(fw.FoldwiseError, match="did not converge"):
        fw.BandedRidgeCV(bands, max_iter=2).fit(x, y)

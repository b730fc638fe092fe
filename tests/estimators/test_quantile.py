import numpy as np
import pytest
from oracles import problem
from sklearn import linear_model

import foldwise as fw


def test_the_default_is_unpenalised_and_one_wild_target_barely_moves_it():
    random = np.random.default_rng(0)
    x = random.normal(size=(400, 1))
    y = 3 * x[:, 0] + random.laplace(size=400)
    fitted = fw.QuantileRegressor(std_errors=True).fit(x, y)
    assert abs(fitted.coef_[0] - 3) < 3 * fitted.std_errors_[0] < 0.3
    assert fitted.scale_ == pytest.approx(np.abs(y - fitted.predict(x)).mean())
    assert fitted.log_likelihood_ == pytest.approx(-400 * (np.log(2 * fitted.scale_) + 1))
    y[0] = 1e9
    assert fw.QuantileRegressor().fit(x, y).coef_[0] == pytest.approx(fitted.coef_[0], abs=0.02)


def test_the_penalty_means_what_it_does_in_scikit_learn():
    x, y, weight = problem(0)
    ours = fw.QuantileRegressor(quantile=0.3, alpha=0.1).fit(x, y, weight)
    theirs = linear_model.QuantileRegressor(quantile=0.3, alpha=0.1).fit(x, y, weight)
    np.testing.assert_allclose(ours.predict(x), theirs.predict(x), atol=1e-8)


def test_a_dependent_column_has_no_standard_error():
    x, y, _ = problem(1)
    errors = fw.QuantileRegressor(std_errors=True).fit(np.c_[x, 2 * x[:, 0]], y).std_errors_
    assert np.isnan(errors).tolist() == [1, 0, 0, 0, 0, 1]

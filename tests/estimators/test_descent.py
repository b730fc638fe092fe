import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import problem
from sklearn.exceptions import ConvergenceWarning

import foldwise as fw


def test_a_given_step_is_the_textbook_update():
    x, y, _ = problem(0)
    design, w, losses = np.c_[x, np.ones(60)], np.zeros(6), []
    for _ in range(7):
        losses.append(np.mean((y - design @ w) ** 2))
        w = w + 2 * 1e-3 * design.T @ (y - design @ w)
    with pytest.warns(ConvergenceWarning):
        fitted = fw.GradientDescentRegressor(1e-3, max_iter=7).fit(x, y)
    assert_allclose(np.append(fitted.coef_, fitted.intercept_), w)
    assert_allclose(fitted.loss_history_[:-1], losses)


def test_it_converges_below_the_safe_step_and_names_it_above():
    x, y, _ = problem(1)
    safe = 1 / np.linalg.eigvalsh(x.T @ x)[-1]
    fitted = fw.GradientDescentRegressor(0.99 * safe, fit_intercept=False).fit(x, y)
    assert_allclose(fitted.coef_, np.linalg.lstsq(x, y)[0], rtol=1e-6)
    with pytest.raises(fw.FoldwiseError, match=f"largest safe step is just under {safe:.6g}"):
        fw.GradientDescentRegressor(1.01 * safe, fit_intercept=False).fit(x, y)


def test_mini_batches_reach_least_squares_or_say_that_they_diverge():
    x, y, weight = problem(2, 300)
    fitted = fw.GradientDescentRegressor(batch_size=100, scale=True, tol=1e-4).fit(x, y, weight)
    assert_allclose(fitted.coef_, fw.LinearRegression().fit(x, y, weight).coef_, atol=0.02)
    with pytest.raises(fw.FoldwiseError, match="diverges"):
        fw.GradientDescentRegressor(1e-3, scale=True, batch_size=1).fit(x, y)

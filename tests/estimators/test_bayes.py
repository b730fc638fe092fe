import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import problem
from scipy import stats

import foldwise as fw


@pytest.mark.parametrize("columns", [4, 30])
def test_the_posterior_matches_the_dense_formula(columns):
    x, y, weight = problem(0, 20, columns)
    x[:, 1] = 2.0
    fitted = fw.BayesianRidge(noise_var=0.7, prior_var=2.0).fit(x, y, weight)
    design = np.c_[np.ones(20), x]
    covariance = np.linalg.inv(design.T * weight @ design / 0.7 + np.diag([0] + [0.5] * columns))
    assert_allclose(np.append(fitted.intercept_, fitted.coef_), covariance @ (design.T * weight) @ y / 0.7, atol=1e-9)
    assert_allclose(fitted.sigma_, covariance[1:, 1:], atol=1e-10)
    new = np.c_[np.ones(20), problem(1, 20, columns)[0]]
    assert_allclose(fitted.predict(new[:, 1:], return_std=True)[1] ** 2, np.diag(new @ covariance @ new.T) + 0.7)
    assert_allclose(np.cov(fitted.sample(100_000, 0).T), covariance, atol=0.02 * covariance.max())


def test_the_mode_is_ridge_and_tends_to_least_squares():
    x, y, _ = problem(1)
    assert_allclose(fw.BayesianRidge(noise_var=6, prior_var=2).fit(x, y).coef_, fw.Ridge(3).fit(x, y).coef_)
    flat = fw.BayesianRidge(noise_var=1, prior_var=1e12).fit(x, y)
    assert_allclose(flat.coef_, fw.LinearRegression().fit(x, y).coef_)


def test_the_evidence_is_the_marginal_density():
    x, y, _ = problem(2, 15)
    marginal = 0.7 * np.eye(15) + 2 * x @ x.T
    fitted = fw.BayesianRidge(noise_var=0.7, prior_var=2, fit_intercept=False).fit(x, y)
    assert fitted.log_evidence_ == pytest.approx(stats.multivariate_normal(cov=marginal).logpdf(y))
    flat = stats.multivariate_normal(cov=marginal + 1e7).logpdf(y) + np.log(2 * np.pi * 1e7) / 2
    assert fw.BayesianRidge(noise_var=0.7, prior_var=2).fit(x, y).log_evidence_ == pytest.approx(flat, abs=1e-5)


@pytest.mark.parametrize("given", [{}, {"noise_var": 3.0}, {"prior_var": 0.05}])
def test_variances_not_given_maximise_the_evidence(given):
    x, y, _ = problem(3)
    best = fw.BayesianRidge(**given).fit(x, y)
    chosen = {"noise_var": best.noise_var_, "prior_var": best.prior_var_}
    for name in chosen.keys() - given.keys():
        for factor in (0.999, 1.001):
            assert (
                fw.BayesianRidge(**chosen | {name: chosen[name] * factor}).fit(x, y).log_evidence_ < best.log_evidence_
            )

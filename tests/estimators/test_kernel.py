import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose
from oracles import pooled_mse, problem
from sklearn import model_selection as splitters
from sklearn.gaussian_process.kernels import Matern
from sklearn.metrics import pairwise_kernels

import foldwise as fw


def matrix(name, a, b, gamma, nu=1.5):
    if name == "matern":
        return Matern(gamma**-0.5, nu=nu)(a, b)
    return pairwise_kernels(a, b, metric=name, filter_params=True, gamma=gamma)


@pytest.mark.parametrize(
    ("name", "nu"),
    [
        *((name, 1.5) for name in ("linear", "poly", "rbf", "laplacian", "matern")),
        ("matern", 0.5),
        ("matern", 2.5),
    ],
)
def test_each_kernel_solves_the_bordered_system(name, nu):
    x, y, weight = problem(0, targets=2)
    new = problem(1)[0]
    fitted = fw.KernelRidge(0.3, kernel=name, gamma=0.2, nu=nu).fit(x, y, weight)
    expected = oracles.kernel_ridge(matrix(name, x, x, 0.2, nu), y, 0.3, weight)(matrix(name, new, x, 0.2, nu))
    assert_allclose(fitted.predict(new), expected, atol=1e-8)
    given = fw.KernelRidge(0.3, kernel="precomputed").fit(matrix(name, x, x, 0.2, nu), y, weight)
    assert_allclose(given.predict(matrix(name, new, x, 0.2, nu)), expected, atol=1e-8)


def test_the_linear_kernel_is_ridge_and_predictions_are_sums_of_kernels():
    x, y, _ = problem(2)
    assert_allclose(fw.KernelRidge(2).fit(x, y).predict(x + 1), fw.Ridge(2).fit(x, y).predict(x + 1))
    fitted = fw.KernelRidge(kernel="rbf", gamma=0.1).fit(x, y)
    assert_allclose(fitted.predict(x + 1), matrix("rbf", x + 1, x, 0.1) @ fitted.dual_coef_ + fitted.intercept_)


@pytest.mark.parametrize(
    "splitter",
    [splitters.LeaveOneOut(), splitters.KFold(5), splitters.KFold(2), splitters.TimeSeriesSplit(6, gap=1)],
)
@pytest.mark.parametrize("landmarks", [None, 40])
def test_the_shortcuts_equal_refits(splitter, landmarks):
    x, y, weight = problem(3, 40)
    gammas, alphas = [0.3, 0.05], [1.0, 1e-3, 20.0]
    fitted = fw.KernelRidgeCV("rbf", gammas, alphas, splitter, landmarks=landmarks).fit(x, y, weight)
    for row, gamma in enumerate(gammas):
        k = matrix("rbf", x, x, gamma)
        for column, alpha in enumerate(alphas):

            def refit(a, b, k=k, alpha=alpha):
                return oracles.kernel_ridge(k[a][:, a], y[a], alpha, weight[a])(k[b][:, a])

            assert fitted.cv_mse_[row, column] == pytest.approx(
                pooled_mse(refit, y, splitter.split(x), weight), rel=1e-9
            )


@pytest.mark.parametrize("landmarks", [None, 30])
def test_the_predictive_variance_is_that_of_the_gaussian_process(landmarks):
    x, y, _ = problem(4, 30)
    new = problem(5, 8)[0]
    fitted = fw.KernelRidge(0.5, kernel="rbf", gamma=0.1, landmarks=landmarks).fit(x, y)
    # The border of ones is the flat prior on the intercept.
    system = np.block([[matrix("rbf", x, x, 0.1) + 0.5 * np.eye(30), np.ones((30, 1))], [np.ones(30), 0]])
    inverse, cross = np.linalg.inv(system), np.c_[matrix("rbf", new, x, 0.1), np.ones(8)]
    expected = y @ inverse[:30, :30] @ y / 29 * (1 - np.diag(cross @ inverse @ cross.T) + 0.5)
    assert_allclose(fitted.predict(new, return_std=True)[1] ** 2, expected, rtol=1e-9)


def test_the_linear_kernels_dual_coefficients_give_its_weights():
    x, y, weight = problem(6)
    assert_allclose(fw.KernelRidge(2).fit(x, y, weight).dual_coef_ @ x, fw.Ridge(2).fit(x, y, weight).coef_)


def test_default_widths_extend_to_fit_a_fast_wave_at_any_offset():
    x = np.linspace(0, 60, 300)[:, None]
    for offset in (0, 1000):
        fitted = fw.KernelRidgeCV().fit(x, np.sin(x[:, 0]) + offset)
        assert fitted.score(x[:-1] + 0.1, np.sin(x[:-1, 0] + 0.1) + offset) > 0.9999


def test_large_inputs_use_landmarks_and_forcing_the_exact_form_is_refused():
    x = np.random.default_rng(0).uniform(-3, 3, (400_000, 2))
    y = np.sin(x[:, 0]) * x[:, 1]
    fitted = fw.KernelRidge(1e-3, kernel="rbf", gamma=0.5, landmarks=60).fit(x[:20_000], y[:20_000])
    assert fitted.n_landmarks_ == 60
    assert fitted.score(x[-999:], y[-999:]) > 0.999
    with pytest.raises(fw.FoldwiseError, match="GiB"):
        fw.KernelRidge(kernel="rbf", landmarks=None).fit(x, y)


@pytest.mark.parametrize("alpha", [0.02, 50])
def test_a_large_solve_through_float32_keeps_every_digit(alpha):
    x, y, weight = problem(0, 1100, 3)
    kernel = matrix("rbf", x, x, 0.3)
    found = fw.KernelRidge(alpha, kernel="rbf", gamma=0.3).fit(x, 1e-60 * y, weight / 2).predict(x)
    assert_allclose(1e60 * found, oracles.kernel_ridge(kernel, y, alpha, weight / 2)(kernel), rtol=0, atol=1e-10)

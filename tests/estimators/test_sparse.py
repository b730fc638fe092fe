import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import digits, exact_ridge, problem, ridge
from scipy import sparse

import foldwise as fw


def counts(seed, rows, columns, tokens=4):
    """Word counts. Each row has the same total, so the columns are exactly dependent."""
    random, share = np.random.default_rng(seed), 1 / np.arange(1, columns + 1)
    words = random.choice(columns, rows * tokens, p=share / share.sum())
    x = sparse.csr_array((np.ones(len(words)), (np.repeat(np.arange(rows), tokens), words)), (rows, columns))
    return x, x @ random.normal(size=(columns, 2)) + random.normal(size=(rows, 2)), random.uniform(0.2, 5, rows)


@pytest.mark.parametrize("estimator", [fw.LinearRegression, fw.Ridge])
@pytest.mark.parametrize("most", [2000, 3])
def test_sparse_input_agrees_with_dense(monkeypatch, estimator, most):
    monkeypatch.setattr("foldwise.solvers.choice.MOST_SPARSE_COLUMNS", most)
    x, y, weight = problem(10, 200, 12, 2)
    x[np.random.default_rng(0).random(x.shape) < 0.8] = 0
    x[:, 0], x[:, 1] = 1000 + np.arange(200) % 7, 0
    fitted, expected = estimator().fit(sparse.csc_matrix(x), y, weight), estimator().fit(x, y, weight)
    np.testing.assert_allclose(fitted.coef_, expected.coef_, atol=1e-9)
    np.testing.assert_allclose(fitted.predict(sparse.csr_array(x)), expected.predict(x), atol=1e-8)


def test_a_copied_row_does_not_stop_a_wide_sparse_fit():
    x = sparse.random_array((30, 20_000), density=0.01, format="csr", rng=0)[[0, *range(29)]]
    y = np.random.default_rng(0).normal(size=30)
    fitted = fw.RidgeCV().fit(x, y)
    np.testing.assert_allclose(fitted.coef_, fw.Ridge(fitted.alpha_).fit(x.toarray(), y).coef_, atol=1e-10)


@given(st.integers(0, 1000), st.booleans(), st.booleans(), st.sampled_from([0, 10**7]))
def test_dependent_sparse_columns_get_the_rank_and_errors_of_dense_ones(seed, weighted, intercept, room):
    x, y, weight = counts(seed, 150, 12)
    x = sparse.hstack([x, 1e9 + np.arange(150.0)[:, None] % 7 if intercept else x[:, [3]], np.zeros((150, 1))], "csr")
    weight = weight if weighted else None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("foldwise.linalg.sparse.MOST_DENSE_ENTRIES", room)
        fitted = fw.LinearRegression(fit_intercept=intercept).partial_fit(x, y, weight)
    expected = fw.LinearRegression(fit_intercept=intercept).fit(x.toarray(), y, weight)
    assert fitted.rank_ == expected.rank_
    np.testing.assert_allclose(fitted.coef_, expected.coef_, atol=1e-10)
    np.testing.assert_allclose(fitted.std_errors_, expected.std_errors_, rtol=1e-9)


@pytest.mark.parametrize("gap", [1e-3, 1e-6, 1e-9])
@pytest.mark.parametrize("alpha", [0.0, 1e-9])
def test_nearly_dependent_sparse_columns_keep_their_digits(gap, alpha):
    x, y, _ = problem(4, 80, 6)
    x[np.random.default_rng(0).random(x.shape) < 0.7] = 0
    x[:, 1], x[:, 2] = x[:, 0] + gap * x[:, 1], 1e8 + np.arange(80) % 5
    fitted = fw.Ridge(alpha).fit(sparse.csr_array(x), y)
    assert digits(fitted.coef_, exact_ridge(x, y, alpha)[1:]) > 12


@pytest.mark.parametrize("cv", [None, 4])
def test_sparse_cross_validation_agrees_with_dense(cv):
    x, y, weight = counts(1, 300, 15)
    fitted, expected = (fw.RidgeCV([0, 1e-6, 1, 50], cv=cv).fit(rows, y, weight) for rows in (x, x.toarray()))
    np.testing.assert_allclose(fitted.cv_mse_, expected.cv_mse_, rtol=1e-9)


@pytest.mark.parametrize("alpha", [0.01, 5.0])
def test_iteration_on_more_columns_than_rows_equals_the_direct_solve(monkeypatch, alpha):
    monkeypatch.setattr("foldwise.solvers.choice.MOST_SPARSE_COLUMNS", 3)
    x, y, weight = counts(2, 60, 400, tokens=10)
    fitted = fw.Ridge([alpha, alpha]).fit(x, y, weight)
    np.testing.assert_allclose(
        fitted.predict(np.eye(400)), ridge(x.toarray(), y, alpha, weight)(np.eye(400)), atol=1e-9
    )


@pytest.mark.parametrize("columns", [60, 61])
@pytest.mark.parametrize("offset", [1e6, 1.7e9])
def test_a_timestamp_among_wide_sparse_columns_costs_no_digits(columns, offset):
    x, y, _ = problem(5, 60, columns)
    x[np.random.default_rng(0).random(x.shape) < 0.8] = 0
    x[:, 0] += offset
    for estimator, name in ((fw.Ridge, "coef_"), (lambda: fw.RidgeCV([1, 10]), "cv_mse_")):
        found, expected = (getattr(estimator().fit(rows, y), name) for rows in (sparse.csr_array(x), x))
        np.testing.assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize("spread", [0, 3])
def test_wide_sparse_rows_keep_their_digits_whether_or_not_iteration_is_quick(spread):
    x, random = sparse.random_array((1000, 2100), density=0.005, format="csr", rng=0), np.random.default_rng(0)
    y, weight = random.normal(size=1000), np.exp(spread * random.normal(size=1000))
    found, expected = (fw.Ridge(0.01).fit(rows, y, weight).coef_ for rows in (x, x.toarray()))
    np.testing.assert_allclose(found, expected, atol=1e-10)


@pytest.mark.parametrize("estimator", [fw.QuantileRegressor, fw.KernelRidge, fw.KernelRidgeCV])
def test_estimators_of_dense_rows_take_sparse_ones_up_to_a_limit(monkeypatch, estimator):
    x, y, _ = counts(6, 80, 6)
    expected = estimator().fit(x.toarray(), y[:, 0]).predict(x.toarray())
    np.testing.assert_allclose(estimator().fit(x, y[:, 0]).predict(x), expected)
    monkeypatch.setattr("foldwise.estimators.base.MOST_DENSIFIED", 100)
    with pytest.raises(fw.FoldwiseError, match="480 entries"):
        estimator().fit(x, y[:, 0])


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_missing_sparse_cell_is_refused(method):
    x, y, _ = counts(3, 100, 5)
    for bad in (np.nan, 1e200):
        x.data[7] = bad
        with pytest.raises(ValueError, match="NaN"):
            getattr(fw.Ridge(), method)(x, y)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("estimator", [fw.LinearRegression, lambda: fw.Ridge(1e-3)])
def test_tall_sparse_rows_are_never_made_dense(monkeypatch, estimator, method):
    x, y, _ = counts(4, 10_000, 200)
    heights, toarray = [], sparse.csr_array.toarray
    monkeypatch.setattr(sparse.csr_array, "toarray", lambda part: heights.append(part.shape) or toarray(part))
    getattr(estimator(), method)(x, y)
    assert max(rows * columns for rows, columns in heights) <= 200**2

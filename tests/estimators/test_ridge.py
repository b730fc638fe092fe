import json

import numpy as np
import oracles
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import digits, exact_ridge, pooled_mse, problem
from sklearn import model_selection as splitters

import foldwise as fw

ALPHAS = [30.0, 1e-3, 1.0, 0.1, 500.0]


def refits(x, y, pairs, weight=None, alphas=ALPHAS, **options):
    pairs, weight = list(pairs), np.ones(len(y)) if weight is None else weight

    def at(alpha):
        return lambda a, b: oracles.ridge(x[a], y[a], alpha, weight[a], **options)(x[b])

    return np.array([pooled_mse(at(alpha), y, pairs, weight) for alpha in alphas])


@given(
    seed=st.integers(0, 99),
    columns=st.sampled_from([1, 6, 45]),
    targets=st.sampled_from([None, 3, 40]),
    intercept=st.booleans(),
    splitter=st.sampled_from(
        [
            splitters.KFold(4),
            splitters.LeaveOneOut(),
            splitters.KFold(3, shuffle=True, random_state=0),
            splitters.RepeatedKFold(n_splits=3, n_repeats=4, random_state=0),
            splitters.ShuffleSplit(8, random_state=0),
            splitters.TimeSeriesSplit(3, gap=2),
        ]
    ),
)
def test_cross_validation_equals_refits(seed, columns, targets, intercept, splitter):
    x, y, weight = problem(seed, 30, columns, targets)
    fitted = fw.RidgeCV(ALPHAS, cv=splitter, fit_intercept=intercept).fit(x, y, weight)
    expected = refits(x, y, splitter.split(x), weight, intercept=intercept)
    np.testing.assert_allclose(fitted.cv_mse_, expected, rtol=1e-9)
    np.testing.assert_allclose(fitted.predict(x), oracles.ridge(x, y, fitted.alpha_, weight, intercept)(x), atol=1e-9)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("cv", [5, None])
def test_many_blocks_on_threads_equal_one(monkeypatch, order, cv):
    x, y, weight = problem(0, 9000, 60)
    whole = fw.RidgeCV(ALPHAS, cv=cv).fit(x, y, weight)
    for module in ("summaries", "blocks"):
        monkeypatch.setattr(f"foldwise.tables.{module}.block_rows", lambda width: 170)
    pieces = fw.RidgeCV(ALPHAS, cv=cv).fit(np.asarray(x, order=order), y, weight)
    np.testing.assert_allclose(pieces.cv_mse_, whole.cv_mse_, rtol=1e-11)


def test_groups_and_bootstrap_pairs():
    x, y, _ = problem(1)
    groups = np.arange(60) % 7
    fitted = fw.RidgeCV(ALPHAS, cv=splitters.LeaveOneGroupOut()).fit(x, y, groups=groups)
    np.testing.assert_allclose(fitted.cv_mse_, refits(x, y, splitters.LeaveOneGroupOut().split(x, y, groups)))
    draws = np.random.default_rng(0).integers(60, size=(4, 60))
    pairs = [(draw, np.setdiff1d(np.arange(60), draw)) for draw in draws]
    np.testing.assert_allclose(fw.RidgeCV(ALPHAS, cv=pairs).fit(x, y).cv_mse_, refits(x, y, pairs))


def test_hundreds_of_groups_equal_refits():
    x, y, _ = problem(12, 500, 2)
    pairs = list(splitters.LeaveOneGroupOut().split(x, y, np.arange(500) % 230))
    np.testing.assert_allclose(fw.RidgeCV([5.0], cv=pairs).fit(x, y).cv_mse_, refits(x, y, pairs, alphas=[5.0]))


@pytest.mark.parametrize("even", [False, True])
def test_many_targets_scored_at_once_equal_refits(even):
    """Orthonormal columns give eigenvalues too close for partial fractions to divide by."""
    x, y, weight = problem(2, 80, 6, 30)
    x = np.tile(np.linalg.qr(x[:20] - x[:20].mean(axis=0))[0], (4, 1)) if even else x
    weight = None if even else weight
    fitted = fw.RidgeCV(ALPHAS, cv=4).fit(x, y, weight)
    np.testing.assert_allclose(fitted.cv_mse_, refits(x, y, splitters.KFold(4).split(x), weight), rtol=1e-9)


@pytest.mark.parametrize("columns", [8, 90])
def test_each_target_gets_its_own_penalty(columns):
    x, y, _ = problem(2, 50, columns, 6)
    y += np.random.default_rng(0).normal(size=y.shape) * np.logspace(-1, 2, 6)
    fitted = fw.RidgeCV(ALPHAS, cv=5, alpha_per_target=True).fit(x, y)
    assert len(set(fitted.alpha_)) > 1
    for target in range(6):
        alone = fw.RidgeCV(ALPHAS, cv=5).fit(x, y[:, target])
        assert fitted.alpha_[target] == alone.alpha_
        np.testing.assert_allclose(fitted.coef_[target], alone.coef_, atol=1e-10)


@pytest.mark.parametrize("columns", [6, 50])
@pytest.mark.parametrize("splitter", [splitters.KFold(4), splitters.LeaveOneOut()])
def test_columns_can_be_left_unpenalised(columns, splitter):
    x, y, weight = problem(3, 30, columns)
    x[:, 2] = np.arange(30) == 3  # a row of leverage one at every penalty
    fitted = fw.RidgeCV(ALPHAS, cv=splitter, unpenalized=[0, 2]).fit(x, y, weight)
    np.testing.assert_allclose(fitted.cv_mse_, refits(x, y, splitter.split(x), weight, free=[0, 2]), rtol=1e-9)
    single = fw.Ridge(4, unpenalized=[0, 2]).fit(x, y)
    np.testing.assert_allclose(single.predict(x), oracles.ridge(x, y, 4, free=[0, 2])(x), atol=1e-9)


@pytest.mark.parametrize("splitter", [splitters.KFold(5), splitters.LeaveOneOut()])
@pytest.mark.parametrize("trouble", ["huge cell", "lone row", "near copy", "near perfect", "copy"])
def test_awkward_columns_still_equal_refits(splitter, trouble):
    x, y, _ = problem(4, noise=1e-5 if trouble == "near perfect" else 1)
    if trouble == "huge cell":
        x[7, 1] = 1e7
    elif trouble == "lone row":
        x[:, 1] = np.arange(60) == 7
    elif trouble in ("near copy", "copy"):
        x[:, 1] = x[:, 0] + (1e-5 * x[:, 1] if trouble == "near copy" else 0)
    alphas = [0.0, 1e-9, 1.0]
    fitted = fw.RidgeCV(alphas, cv=splitter).fit(x, y)
    np.testing.assert_allclose(fitted.cv_mse_, refits(x, y, splitter.split(x), alphas=alphas), rtol=1e-8)


@pytest.mark.parametrize("alpha", [1e-8, 1.0, 1e9])
def test_columns_of_wildly_different_sizes_keep_their_digits(alpha):
    x, y, _ = problem(5)
    x *= np.logspace(-6, 14, 5)
    for fitted in (fw.Ridge(alpha).fit(x, y), fw.RidgeCV([alpha, alpha], cv=3).fit(x, y)):
        assert digits(np.append(fitted.intercept_, fitted.coef_), exact_ridge(x, y, alpha)) > 11


def test_float32_input_gets_the_float64_answer():
    x, y, _ = problem(6, 200, 2)
    x[:, 1] = x[:, 0] + 1e-3 * x[:, 1]
    x, y = x.astype(np.float32), y.astype(np.float32)
    assert digits(fw.Ridge(1e-8).fit(x, y).coef_, exact_ridge(x.astype(float), y.astype(float), 1e-8)[1:]) > 12


@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e6])
def test_default_penalties_follow_the_data(scale):
    x, y, _ = problem(7, 40, 20, noise=8)
    fitted = fw.RidgeCV(cv=5).fit(x * scale, y)
    assert fitted.alphas_[0] < fitted.alpha_ < fitted.alphas_[-1]
    assert fitted.alpha_ / scale**2 == pytest.approx(fw.RidgeCV(cv=5).fit(x, y).alpha_)


def test_default_penalties_extend_when_the_best_is_on_the_edge():
    x, y, _ = problem(8, noise=0)
    noisy = y + 5 * np.random.default_rng(0).normal(size=60)
    assert fw.RidgeCV().fit(x, y).alpha_ < fw.RidgeCV().fit(x, noisy).alphas_[0] / 1000


def test_far_off_rows_of_weight_zero_are_not_scored():
    x, y, _ = problem(9, noise=0)
    weight = (np.arange(60) % 4 > 0).astype(float)
    y[weight == 0] += 100
    for cv in (None, 5, splitters.KFold(5, shuffle=True, random_state=0)):
        assert fw.RidgeCV([1e-12], cv=cv).fit(x, y, weight).cv_mse_[0] < 1e-20


@pytest.mark.parametrize("estimator", [fw.LinearRegression, fw.Ridge])
@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_partial_fit_equals_one_fit(estimator, start):
    x, y, weight = problem(11, targets=2)
    fitted = getattr(estimator(), start)(x[:20], y[:20], weight[:20])
    fitted.partial_fit(x[:5], y[:5], np.zeros(5))
    for rows in (slice(20, 21), slice(21, 24), slice(24, None)):
        fitted.partial_fit(x[rows], y[rows], weight[rows])
    np.testing.assert_allclose(fitted.coef_, estimator().fit(x, y, weight).coef_, rtol=1e-11)


def test_rows_can_be_added_to_a_square_fit():
    x, y, _ = problem(11, 60, 30)
    fitted = fw.Ridge().fit(x[:30], y[:30]).partial_fit(x[30:], y[30:])
    np.testing.assert_allclose(fitted.coef_, exact_ridge(x, y, 1.0)[1:], rtol=1e-9)


def test_gasoline_spectra_match_the_reference(reference):
    table = pl.read_csv(reference / "published/gasoline.csv")
    figure = json.loads((reference / "published/expected.json").read_text())["gasoline"]["figures"][-1]
    fitted = fw.RidgeCV(figure["alpha"]).fit(table.drop("octane"), table["octane"])
    np.testing.assert_allclose(fitted.cv_mse_, figure["computed"], rtol=1e-9)


@pytest.mark.parametrize(
    ("options", "groups", "cause"),
    [
        ({"cv": 61}, None, "between 2 and"),
        ({"cv": 5}, np.arange(60), "groups would be ignored"),
        ({"cv": [([], [1, 2])]}, None, "no training rows"),
        ({"cv": [([0, 1], [99])]}, None, "row numbers below 60"),
        ({"alphas": [1, -1]}, None, "zero or more"),
        ({"unpenalized": ["age"]}, None, "not a list of X's columns"),
    ],
)
def test_impossible_requests_name_their_cause(options, groups, cause):
    x, y, _ = problem(0)
    with pytest.raises(fw.FoldwiseError, match=cause):
        fw.RidgeCV(**options).fit(x, y, groups=groups)


@pytest.mark.parametrize("cv", [4, splitters.KFold(5, shuffle=True, random_state=0), splitters.TimeSeriesSplit(4)])
@pytest.mark.parametrize(("columns", "per_target"), [(6, False), (6, True), (60, True)])
def test_the_nested_error_equals_refits_that_choose_within_each_fold(cv, columns, per_target):
    x, y, weight = problem(7, 40, columns, targets=2, noise=np.array([1, 8]))
    found = fw.RidgeCV(ALPHAS, cv=cv, alpha_per_target=per_target, nested=True).fit(x, y, weight)
    pairs = list(splitters.check_cv(cv).split(x))

    def inner(train):
        within = [(np.intersect1d(a, train), np.intersect1d(b, train)) for a, b in pairs]
        return [(a, b) for a, b in within if len(a) and len(b)]

    def chosen(train, test):
        errors = refits(x, y, inner(train), weight)
        best = errors.argmin(axis=0) if per_target else [errors.sum(axis=1).argmin()] * 2
        fits = [oracles.ridge(x[train], y[train, t], ALPHAS[k], weight[train]) for t, k in enumerate(best)]
        return np.column_stack([fit(x[test]) for fit in fits])

    expected = pooled_mse(chosen, y, [pair for pair in pairs if inner(pair[0])], weight)
    np.testing.assert_allclose(found.nested_mse_, expected, rtol=1e-9)
    np.testing.assert_allclose(found.cv_mse_, refits(x, y, pairs, weight), rtol=1e-9)


@pytest.mark.parametrize("cv", [None, 2, splitters.ShuffleSplit(9, random_state=0)])
def test_nesting_needs_folds_within_folds(cv):
    with pytest.raises(fw.FoldwiseError, match="three or more folds"):
        fw.RidgeCV(cv=cv, nested=True).fit(*problem(0, 200)[:2])


def test_leave_one_out_over_a_narrow_spectrum_equals_the_formula_at_each_penalty():
    random, alphas = np.random.default_rng(0), np.logspace(-2, 6, 60)
    x, weight = random.normal(size=(30_000, 60)), random.uniform(1, 2, 30_000)
    y = x[:, 0] + random.normal(size=30_000)
    found, design = fw.RidgeCV(alphas).fit(x, y, weight).cv_mse_, np.column_stack([np.ones(len(x)), x])
    for place in (0, 40, 59):
        spread = design @ np.linalg.inv((design.T * weight) @ design + np.diag([0] + [alphas[place]] * 60))
        residual = (y - spread @ (design.T @ (weight * y))) / (1 - weight * (spread * design).sum(axis=1))
        assert found[place] == pytest.approx(np.average(residual**2, weights=weight), rel=1e-13)

"""Small inputs on which regression tools go wrong without a word, for every estimator that they apply to.

Offsets and rows of weight zero are also laws of every estimator in test_conventions.py.
"""

import numpy as np
import oracles
import pytest
import sklearn
from numpy.testing import assert_allclose
from oracles import pairs_of, pooled_mse, problem
from sklearn import model_selection as splitters
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import foldwise as fw

pytestmark = pytest.mark.usefixtures("one_blas_thread")

# Each can follow a plane. A fixed penalty is tiny, since the default of one is meant to shrink.
STRAIGHT = [
    fw.LinearRegression(),
    fw.Ridge(1e-8),
    fw.RidgeCV(),
    fw.BayesianRidge(),
    fw.QuantileRegressor(),
    fw.KernelRidge(1e-8),
    fw.KernelRidgeCV("linear"),
    fw.GradientDescentRegressor(),
]
CURVED = [fw.KernelRidge(1e-3, kernel="rbf"), fw.KernelRidgeCV()]
straight = pytest.mark.parametrize("estimator", STRAIGHT, ids=repr)
every = pytest.mark.parametrize("estimator", STRAIGHT + CURVED, ids=repr)
choosing = pytest.mark.parametrize(
    "make", [fw.RidgeCV, lambda **more: fw.KernelRidgeCV("linear", **more)], ids=["ridge", "kernel"]
)


def slopes(fitted, x):
    """Of any straight model, whether or not it has `coef_`."""
    steps = np.diag(np.ptp(x, axis=0).astype(float))
    return (fitted.predict(x[:1] + steps) - fitted.predict(x[:1])) / steps.diagonal()


def ridge_refits(x, y, alphas, pairs):
    pairs = list(pairs)
    return [pooled_mse(lambda a, b, k=k: oracles.ridge(x[a], y[a], k)(x[b]), y, pairs) for k in alphas]


@straight
def test_a_flag_keeps_its_effect_beside_a_revenue(estimator):
    random = np.random.default_rng(0)
    x = np.c_[random.uniform(1e6, 5e7, 100), random.integers(2, size=100)]
    fitted = clone(estimator).fit(x, x @ [1e-7, 5])
    assert_allclose(slopes(fitted, x), [1e-7, 5], rtol=1e-6)
    assert fitted.score(x, x @ [1e-7, 5]) == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize("estimator", [*STRAIGHT, *CURVED, fw.QuantileRegressor(quantile=0.9)], ids=repr)
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_a_target_with_heavy_tails_gets_the_same_fit_in_any_units(estimator, unit):
    x, y, _ = problem(4)
    y += np.random.default_rng(0).standard_t(1.5, 60)
    plain, scaled = (clone(estimator).fit(x, one).predict(x) for one in (y, y * unit))
    assert_allclose(scaled / unit, plain, rtol=1e-9)


@straight
@pytest.mark.parametrize(
    ("x", "slope"), [(1_700_000_000 + np.arange(30), 2), (np.linspace(500, 3000, 50), 0.1)], ids=["seconds", "areas"]
)
def test_an_unscaled_column_keeps_its_slope(estimator, x, slope):
    fitted = clone(estimator).fit(x[:, None], slope * x + 20)
    assert slopes(fitted, x[:, None])[0] == pytest.approx(slope, rel=1e-7)


@straight
def test_a_parabola_in_years_is_fitted(estimator):
    years = np.arange(2000, 2021)[:, None]
    y = (years[:, 0] - 2010) ** 2
    assert make_pipeline(fw.PolynomialBasis(2), clone(estimator)).fit(years, y).score(years, y) > 1 - 1e-10


@pytest.mark.parametrize("estimator", STRAIGHT[:-1], ids=repr)
def test_a_parabola_in_raw_powers_of_years_is_fitted(estimator):
    """Descent is left out: these columns need more passes than it takes, and it says so."""
    years = np.arange(2000, 2021)
    x, y = np.c_[years, years**2], (years - 2010) ** 2
    assert clone(estimator).fit(x, y).score(x, y) > 1 - 1e-10


@pytest.mark.parametrize("estimator", CURVED, ids=repr)
def test_a_thousand_added_to_a_sine_changes_nothing(estimator):
    x = np.linspace(0, 6, 50)[:, None]
    y = np.sin(x[:, 0]) + 0.02 * np.random.default_rng(0).normal(size=50)
    plain, raised = (clone(estimator).fit(x, y + offset).score(x, y + offset) for offset in (0, 1000))
    assert plain > 0.99
    assert raised == pytest.approx(plain, abs=1e-10)


@pytest.mark.parametrize("estimator", [fw.RidgeCV(), fw.KernelRidgeCV("linear"), fw.KernelRidgeCV()], ids=repr)
@pytest.mark.parametrize("cv", [None, 5])
def test_an_offset_in_a_column_leaves_the_scores_unchanged(estimator, cv):
    x, y, _ = problem(1)
    x, estimator = np.round(x * 64) / 64, clone(estimator).set_params(cv=cv)
    moved = clone(estimator).fit(x + 1e8 * np.eye(5)[0], y)
    assert_allclose(moved.cv_mse_, estimator.fit(x, y).cv_mse_, rtol=1e-9)


@straight
def test_the_fifth_power_of_integers_does_not_overflow(estimator):
    x = np.arange(1000, 20001, 1000, dtype=np.int32)[:, None]
    y = x[:, 0].astype(float) ** 5
    fitted = make_pipeline(fw.PolynomialBasis(5), clone(estimator)).fit(x, y)
    assert_allclose(fitted.predict(x), y, rtol=0, atol=1e-6 * y.max())


@every
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", [np.float32, np.int32])
def test_narrow_columns_that_nearly_agree_get_the_float64_answer(estimator, kind):
    x, y, _ = problem(6, 60, 2)
    x[:, 1] = x[:, 0] + 1e-3 * x[:, 1]
    x, y = ((one * (1e8 if kind is np.int32 else 1)).astype(kind) for one in (x, y))
    estimator = clone(estimator).set_params(**{"max_iter": 200} if hasattr(estimator, "max_iter") else {})
    wide = clone(estimator).fit(x.astype(float), y.astype(float))
    assert_allclose(estimator.fit(x, y).predict(x), wide.predict(x.astype(float)), rtol=1e-11)


@straight
def test_both_dummies_of_a_category_give_the_fit_of_one(estimator):
    x, y, weight = problem(5, columns=2, noise=0)
    flag = np.arange(60) % 3 == 0
    x, y = np.c_[x, flag, ~flag], y + 2 * flag
    assert_allclose(clone(estimator).fit(x, y, weight).predict(x), y, atol=1e-5)


@pytest.mark.parametrize("estimator", [fw.LinearRegression(), fw.QuantileRegressor(std_errors=True)], ids=repr)
def test_both_dummies_of_a_category_get_no_standard_error(estimator):
    x, y, _ = problem(5, columns=2)
    flag = np.arange(60) % 3 == 0
    assert np.isnan(clone(estimator).fit(np.c_[x, flag, ~flag], y).std_errors_).tolist() == [0, 0, 1, 1]


@choosing
def test_leaving_out_the_only_row_of_a_category_gives_what_refitting_gives(make):
    x, y, _ = problem(4)
    x[:, 1], alphas = np.arange(60) == 7, [1e-12, 1e-6, 1.0]
    expected = ridge_refits(x, y, alphas, pairs_of(np.arange(60)))
    assert_allclose(make(alphas=alphas).fit(x, y).cv_mse_.ravel(), expected, rtol=1e-9)


def test_the_influence_of_the_only_row_of_a_category_is_what_refitting_gives():
    x, y, _ = problem(4)
    x[:, 1] = np.arange(60) == 0
    residual = fw.LinearRegression().fit(x, y).influence(x, y)["loo_residual"][0]
    assert residual == pytest.approx(y[0] - oracles.ridge(x[1:], y[1:], 0)(x[0]), rel=1e-9)


@straight
def test_the_defaults_do_not_shrink_a_plain_slope(estimator):
    random = np.random.default_rng(0)
    x = random.uniform(size=(400, 1))
    fitted = clone(estimator).fit(x, 3 * x[:, 0] + 0.1 * random.laplace(size=400))
    assert slopes(fitted, x)[0] == pytest.approx(3, abs=0.1)


@pytest.mark.parametrize(
    "estimator", [fw.RidgeCV(), fw.BayesianRidge(), fw.KernelRidgeCV("linear"), fw.KernelRidgeCV()], ids=repr
)
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_default_penalties_follow_the_data(estimator, unit):
    x, y, _ = problem(7, 40, 12, noise=3)
    fitted = clone(estimator).fit(x * unit, y)
    assert_allclose(fitted.predict(x * unit), clone(estimator).fit(x, y).predict(x), rtol=1e-7)
    assert not hasattr(fitted, "alphas_") or fitted.alphas_.min() < fitted.alpha_ < fitted.alphas_.max()


@choosing
@pytest.mark.parametrize(
    "splitter", [splitters.LeaveOneOut(), splitters.GroupKFold(4), splitters.LeaveOneGroupOut()], ids=repr
)
def test_an_explicit_splitter_takes_the_best_penalty_and_not_the_first(make, splitter):
    x, y, _ = problem(7, 30, 12, noise=3)
    alphas = [1e4, 1e-3, 8.0, 500.0]
    groups = None if isinstance(splitter, splitters.LeaveOneOut) else np.arange(30) // 3
    fitted = make(alphas=alphas, cv=splitter).fit(x, y, groups=groups)
    expected = ridge_refits(x, y, alphas, splitter.split(x, y, groups))
    assert_allclose(fitted.cv_mse_.ravel(), expected, rtol=1e-9)
    assert fitted.alpha_ == alphas[np.argmin(expected)] != alphas[0]


@choosing
@pytest.mark.parametrize("splitter", [splitters.KFold(5), splitters.LeaveOneOut()], ids=repr)
def test_one_huge_cell_is_scored_as_refits_score_it(make, splitter):
    x, y, _ = problem(4)
    x[7, 1], alphas = 1e7, [1e-6, 1.0]
    expected = ridge_refits(x, y, alphas, splitter.split(x))
    assert_allclose(make(alphas=alphas, cv=splitter).fit(x, y).cv_mse_.ravel(), expected, rtol=1e-8)


@choosing
@pytest.mark.parametrize("cv", [None, 5, splitters.LeaveOneOut()], ids=repr)
def test_far_off_rows_of_weight_zero_are_not_scored(make, cv):
    x, y, _ = problem(9, noise=0)
    weight = (np.arange(60) % 4 > 0) * 1.0
    assert make(alphas=[1e-12], cv=cv).fit(x, y + 100 * (1 - weight), weight).cv_mse_.max() < 1e-20


@pytest.mark.parametrize("estimator", [fw.RidgeCV(), fw.KernelRidgeCV()], ids=repr)
def test_rescans_stay_together_in_folds_nested_by_scikit_learn(estimator):
    random = np.random.default_rng(0)
    x, y = np.repeat(random.normal(size=(20, 30)), 3, axis=0), np.repeat(3 * random.normal(size=20), 3)
    x, groups = x + 0.01 * random.normal(size=x.shape), np.arange(60) // 3
    estimator = clone(estimator).set_params(cv=splitters.GroupKFold(3))
    with sklearn.config_context(enable_metadata_routing=True):
        found = splitters.cross_validate(
            estimator.set_fit_request(groups=True),
            x,
            y,
            cv=splitters.GroupKFold(3),
            params={"groups": groups},
            scoring="neg_root_mean_squared_error",
            return_estimator=True,
            error_score="raise",
        )
    assert -found["test_score"].mean() > 0.8 * y.std()
    assert all(inner.cv_mse_.min() ** 0.5 > 0.5 * y.std() for inner in found["estimator"])


@straight
def test_a_spline_just_outside_its_range_stays_sane(estimator):
    x = np.linspace(0, 4, 80)[:, None]
    y = np.sqrt(1 + x[:, 0]) + 0.003 * np.random.default_rng(0).normal(size=80)
    fitted = make_pipeline(fw.SplineBasis(5), clone(estimator)).fit(x, y)
    assert_allclose(fitted.predict([[-0.1], [2], [4.1]]), np.sqrt([0.9, 3, 5.1]), atol=0.06)

"""Ridge on arrays of other libraries. NumPy cannot read those on array-api-strict's second device."""

from contextlib import contextmanager
from types import SimpleNamespace

import array_api_strict
import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose
from oracles import problem
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, TimeSeriesSplit

import foldwise as fw
from foldwise.estimators import placement, ridge_cv
from foldwise.linalg import devices
from foldwise.linalg.devices import to_numpy

ALPHAS = np.logspace(-2, 3, 6)


@pytest.fixture(params=["strict", "torch", "cuda", "cupy"])
def put(request):
    if request.param == "strict":
        return lambda values: array_api_strict.asarray(values, device=array_api_strict.Device("device1"))
    if request.param == "cupy":
        return pytest.importorskip("cupy").asarray
    torch = pytest.importorskip("torch")
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    return lambda values: torch.asarray(values, device="cpu" if request.param == "torch" else "cuda")


def awkward(kind):
    x, y, weight = problem(0, *((24, 70) if kind == "wide" else (60, 5)), targets=40)
    if kind == "offset":
        x[:, 0] += 1e8
    if kind == "units":
        x *= np.logspace(-4, 4, 5)
    if kind == "dependent":
        x = np.column_stack([x, x[:, 0] - x[:, 1], np.ones(60), np.eye(2)[np.arange(60) % 2], np.eye(60)[7]])
    if kind == "exact":
        y = x @ y[:5] + 1e-5 * y
    if kind == "float32":
        x[:, 1] = x[:, 0] + 1e-3 * x[:, 1]
        x, y = x.astype(np.float32), y.astype(np.float32)
    weight[::7] = 0
    return x, y, weight


@pytest.mark.parametrize("kind", ["plain", "wide", "offset", "units", "dependent", "exact", "float32"])
@pytest.mark.parametrize(
    "estimator",
    [
        fw.Ridge(0),
        fw.Ridge(np.linspace(0.1, 9, 40), unpenalized=[0, 3]),
        fw.RidgeCV(ALPHAS, fit_intercept=False),
        fw.RidgeCV([0, 1e-9, 1]),
        fw.RidgeCV(ALPHAS, cv=4, alpha_per_target=True),
        fw.RidgeCV(ALPHAS[:2], cv=TimeSeriesSplit(3), unpenalized=[1]),
    ],
    ids=["ols", "per-target", "loo", "loo-at-zero", "folds", "forward"],
)
def test_a_device_gives_the_answer_of_numpy(put, estimator, kind):
    x, y, weight = awkward(kind)
    found, expected = clone(estimator).fit(put(x), put(y), put(weight)), clone(estimator).fit(x, y, weight)
    predicted = found.predict(put(x))
    for array in (found.coef_, found.intercept_, predicted):
        assert type(array) is type(put(x)) and array.device == put(x).device
    assert_allclose(to_numpy(predicted), expected.predict(x), rtol=1e-7, atol=1e-8)
    if isinstance(estimator, fw.RidgeCV):
        assert_allclose(found.cv_mse_, expected.cv_mse_, rtol=1e-7)


@pytest.mark.parametrize("cv", [LeaveOneOut(), KFold(4, shuffle=True, random_state=0), GroupKFold(3)], ids=repr)
def test_scores_on_a_device_equal_refits(put, cv, monkeypatch):
    monkeypatch.setattr("foldwise.linalg.devices.DEVICE_ENTRIES", 64)
    x, y, weight = problem(1, 1100 if isinstance(cv, KFold) else 30, targets=9)
    groups = np.arange(len(y)) % 7 if isinstance(cv, GroupKFold) else None
    found = fw.RidgeCV(ALPHAS, cv=cv).fit(put(x), put(y), put(weight), groups if groups is None else put(groups))
    for alpha, mse in zip(ALPHAS, found.cv_mse_, strict=True):

        def refit(train, test, alpha=alpha):
            return oracles.ridge(x[train], y[train], alpha, weight[train])(x[test])

        assert_allclose(mse, oracles.pooled_mse(refit, y, cv.split(x, y, groups), weight), rtol=1e-10)


def test_predictions_live_where_the_new_rows_do(put):
    x, y, _ = problem(2)
    counts = np.round(4 * x).astype(int)
    on_device, on_host = fw.RidgeCV().fit(put(counts), y.tolist()), fw.RidgeCV().fit(counts, put(y))
    assert on_device.alpha_ == on_host.alpha_
    assert on_device.coef_.shape == (5,) and on_device.intercept_.shape == ()
    assert_allclose(on_device.predict(x), to_numpy(on_host.predict(put(x))), rtol=1e-12)
    assert on_device.score(put(counts), put(y)) == pytest.approx(on_host.score(counts, y), rel=1e-12)


def test_rows_can_be_added_on_a_device(put):
    x, y, _ = problem(3, targets=2)
    found = fw.Ridge().fit(put(x[:30]), put(y[:30])).partial_fit(put(x[30:]), put(y[30:]), put(np.ones(30)))
    assert_allclose(found.predict(x), oracles.ridge(x, y, 1.0)(x), rtol=1e-11)
    with pytest.raises(fw.FoldwiseError, match="another array library or device"):
        found.partial_fit(x, y)


def test_bad_input_on_a_device_is_refused(put):
    x, y, _ = problem(4)
    holed = np.where(x > 2, np.nan, x)
    for bad_x, bad_y, cause in [
        (holed, y, "NaN"),
        (x, holed, "NaN"),
        (x[:, 0], y, "one row and one column"),
        (x, y[1:], "a row for each"),
        (x + 1j, y, "Complex"),
    ]:
        with pytest.raises(fw.FoldwiseError, match=cause):
            fw.RidgeCV().fit(put(bad_x), put(bad_y))
    fitted = fw.Ridge().fit(put(x), put(y))
    for bad_x, cause in [(holed, "NaN"), (x[:, 1:], "4 features")]:
        with pytest.raises(ValueError, match=cause):
            fitted.predict(put(bad_x))


def test_a_device_without_float64_is_refused():
    x = array_api_strict.ones((9, 2), device=array_api_strict.Device("no_float64"))
    with pytest.raises(fw.FoldwiseError, match="float64"):
        fw.Ridge().fit(x, x)


def test_tensors_that_track_gradients_are_read_as_plain_ones():
    torch = pytest.importorskip("torch")
    x, y, weight = (torch.asarray(values).requires_grad_() for values in problem(5))
    assert not fw.RidgeCV().fit(x, y, weight).predict(x).requires_grad
    assert fw.Ridge().fit(x, y.bfloat16()).score(x, y.bfloat16()) == pytest.approx(
        fw.Ridge().fit(x, y).score(x, y), 1e-2
    )


@pytest.mark.parametrize("per_target", [False, True])
@pytest.mark.parametrize("cv", [None, 3])
def test_batches_shrink_until_they_fit_and_change_nothing(put, cv, per_target, monkeypatch):
    x, y, weight = problem(6, targets=23, noise=np.linspace(0.1, 30, 23))
    expected = fw.RidgeCV(cv=cv, alpha_per_target=per_target, nested=bool(cv)).fit(x, y, weight)
    validate, sizes = ridge_cv.ridge_solver, []

    def cramped(data, *rest):
        sizes.append(data.block.y.shape[1])
        if sizes[-1] > 6:
            raise MemoryError if per_target else RuntimeError("can't allocate memory")
        return validate(data, *rest)

    monkeypatch.setattr(ridge_cv, "ridge_solver", cramped)
    found = clone(expected).fit(put(x), put(y), weight)
    assert_allclose(getattr(found, "nested_mse_", 0), getattr(expected, "nested_mse_", 0), rtol=1e-11)
    assert sizes == [23, 6, 6, 6, 5]
    assert_allclose(found.alpha_, expected.alpha_, rtol=1e-14)
    assert_allclose(found.cv_mse_, expected.cv_mse_, rtol=1e-11)
    assert_allclose(found.predict(x), expected.predict(x), rtol=1e-10)
    assert_allclose(to_numpy(found.intercept_), expected.intercept_, rtol=1e-10)


def test_penalties_may_live_on_the_device_too(put):
    x, y, _ = problem(7, targets=3)
    alphas = np.array([0.1, 3.0, 50.0])
    for make in (fw.Ridge, fw.RidgeCV):
        assert_allclose(to_numpy(make(put(alphas)).fit(put(x), put(y)).coef_), make(alphas).fit(x, y).coef_)


def test_work_on_a_cupy_array_runs_with_its_device_current(monkeypatch):
    entered = []

    class Array(np.ndarray):
        @property
        @contextmanager
        def device(self):
            entered.append(True)
            yield

    monkeypatch.setattr(placement, "compat", SimpleNamespace(is_cupy_array=lambda x: isinstance(x, Array)))
    assert placement.on_its_device(lambda _, x: len(entered))(None, np.ones(2).view(Array)) == 1


def test_torchs_accurate_svd_is_asked_for_on_cuda(monkeypatch):
    linalg = SimpleNamespace(svd=lambda _, **options: (options, None, None))
    monkeypatch.setattr(devices, "namespace", lambda _: SimpleNamespace(linalg=linalg))
    assert devices.svd(SimpleNamespace(is_cuda=True, shape=(2, 2)))[0]["driver"] == "gesvd"
    assert "driver" not in devices.svd(SimpleNamespace(is_cuda=False, shape=(2, 2)))[0]

import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracles import problem
from sklearn import config_context, linear_model
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import foldwise as fw

REGRESSORS = [
    fw.LinearRegression(),
    fw.Ridge(),
    fw.RidgeCV(),
    fw.RidgeCV(cv=3),
    fw.BandedRidgeCV(cv=None),
    fw.BandedRidgeCV(cv=3),
    fw.BayesianRidge(),
    fw.GradientDescentRegressor(),
    fw.QuantileRegressor(),
    fw.KernelRidge(),
    fw.KernelRidge(kernel="rbf"),
    fw.KernelRidgeCV(),
]


@pytest.mark.parametrize("estimator", [*REGRESSORS, fw.PolynomialBasis(), fw.SplineBasis()], ids=repr)
def test_passes_the_checks_of_scikit_learn(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize("estimator", REGRESSORS, ids=repr)
def test_a_row_of_weight_zero_is_absent(estimator):
    x, y, weight = problem(0)
    weight[::4], y[::4] = 0, 100
    whole = clone(estimator).fit(x, y, sample_weight=weight)
    rest = clone(estimator).fit(x[weight > 0], y[weight > 0], sample_weight=weight[weight > 0])
    np.testing.assert_allclose(whole.predict(x), rest.predict(x), rtol=1e-9)


@pytest.mark.parametrize("estimator", REGRESSORS, ids=repr)
def test_an_offset_in_columns_or_target_changes_nothing(estimator):
    x, y, _ = problem(1)
    x, y = np.round(x * 64) / 64, np.round(y * 64) / 64
    moved = clone(estimator).fit(x + 1e8, y + 1000).predict(x + 1e8) - 1000
    np.testing.assert_allclose(moved, clone(estimator).fit(x, y).predict(x), atol=1e-7)


@pytest.mark.parametrize("estimator", REGRESSORS, ids=repr)
def test_the_input_is_neither_changed_nor_shared(estimator):
    x, y, weight = problem(2)
    copies = x.copy(), y.copy(), weight.copy()
    fitted = clone(estimator).fit(x, y, sample_weight=weight)
    before = fitted.predict(copies[0])
    assert all((a == b).all() for a, b in zip((x, y, weight), copies, strict=True))
    x[:], y[:] = 0, 0
    assert (fitted.predict(copies[0]) == before).all()


def test_a_frame_of_floats_integers_and_dummies_reads_as_its_numbers():
    x, y, _ = problem(3, columns=3)
    frame = pd.DataFrame({"a": x[:, 0], "count": x[:, 1].astype(int), "dummy": x[:, 2] > x[:, 2].mean()})
    fitted, numbers = fw.Ridge().fit(frame, pd.Series(y)), frame.to_numpy(float)
    assert list(fitted.feature_names_in_) == ["a", "count", "dummy"]
    np.testing.assert_allclose(fitted.predict(frame), fw.Ridge().fit(numbers, y).predict(numbers), rtol=1e-13)


@pytest.mark.parametrize("basis", [fw.PolynomialBasis(7), fw.SplineBasis(12)], ids=repr)
def test_a_basis_fits_a_curve_in_a_pipeline_and_keeps_names(basis):
    frame = pd.DataFrame({"year": np.linspace(2000, 2020, 80)})
    y = np.sin(frame["year"] / 3)
    pipeline = make_pipeline(basis, fw.RidgeCV()).set_output(transform="pandas").fit(frame, y)
    assert pipeline.score(frame, y) > 0.9999
    assert all(name.startswith("year") for name in pipeline[-1].feature_names_in_)


def test_a_polars_frame_keeps_its_names_so_reordered_columns_are_refused():
    x, y, _ = problem(4, columns=3)
    fitted = fw.Ridge().fit(frame := pl.DataFrame(x, schema=["a", "b", "c"]), y)
    assert list(fitted.feature_names_in_) == ["a", "b", "c"]
    with pytest.raises(ValueError, match="same order"):
        fitted.predict(frame["c", "b", "a"])


@pytest.mark.parametrize("name", ["Ridge", "RidgeCV", "LinearRegression"])
def test_a_target_of_one_column_gives_the_shapes_of_scikit_learn(name):
    x, y, _ = problem(5, targets=1)
    ours, theirs = (getattr(library, name)().fit(x, y) for library in (fw, linear_model))
    assert ours.predict(x).shape == theirs.predict(x).shape
    assert (ours.coef_.shape, ours.intercept_.shape) == (theirs.coef_.shape, theirs.intercept_.shape)


@pytest.mark.parametrize("make", [fw.RidgeCV, fw.BandedRidgeCV, fw.KernelRidgeCV])
def test_routed_groups_reach_a_splitter_that_wants_them_and_no_other(make):
    (x, y, _), groups = problem(6), np.arange(60) % 12
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), make(cv=GroupKFold(3))).fit(x, y, groups=groups)
        direct = make(cv=GroupKFold(3)).fit(pipeline[0].transform(x), y, groups=groups)
        np.testing.assert_allclose(pipeline[-1].cv_mse_, direct.cv_mse_)
        scores = cross_validate(make(cv=3), x, y, cv=GroupKFold(3), params={"groups": groups}, error_score="raise")
    assert len(scores["test_score"]) == 3

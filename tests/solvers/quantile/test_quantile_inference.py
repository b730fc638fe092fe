import numpy as np
import pytest
from scipy import stats

from foldwise.solvers.quantile.fit import fit_quantile
from foldwise.solvers.quantile.inference import quantile_inference
from foldwise.tables.blocks import ArrayRows


def infer(x, y, quantile=0.5, weight=None, intercept=True):
    rows = ArrayRows.of(x, y, weight)
    fit = fit_quantile(rows, quantile, intercept=intercept)
    return fit, quantile_inference(rows, fit, quantile, intercept=intercept)


def example(count=200):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(count, 2))
    return x, x @ [1.0, -2.0] + rng.laplace(size=count)


def test_the_median_fit_has_the_laplace_scale_and_likelihood():
    x, y = example()
    weight = np.linspace(1, 5, len(y))
    fit, result = infer(x, y, weight=weight)
    residual = y - fit.predict(x)
    assert result.scale == pytest.approx(np.average(np.abs(residual), weights=weight), rel=1e-12)
    expected = stats.laplace.logpdf(residual, scale=result.scale * weight.mean() / weight).sum()
    assert result.log_likelihood == pytest.approx(expected, rel=1e-12)


def test_other_quantiles_have_the_asymmetric_laplace_likelihood():
    x, y = example()
    fit, result = infer(x, y, 0.8)
    law = stats.laplace_asymmetric(np.sqrt(0.8 / 0.2), scale=result.scale / 2 / np.sqrt(0.8 * 0.2))
    assert result.log_likelihood == pytest.approx(law.logpdf(y - fit.predict(x)).sum(), rel=1e-12)


@pytest.mark.parametrize("quantile", [0.5, 0.85])
@pytest.mark.parametrize("unevenness", [0, 0.8])
def test_intervals_cover_the_truth(quantile, unevenness):
    rng, hits = np.random.default_rng(1), []
    for _ in range(300):
        x = rng.uniform(-1, 1, (600, 2))
        noise = (rng.normal(size=600) - stats.norm.ppf(quantile)) * (1 + unevenness * x[:, 0])
        fit, result = infer(x, noise, quantile)
        hits.append(np.abs([fit.level, *fit.weights]) < 1.96 * np.sqrt(np.diag(result.covariance)))
    assert np.mean(hits) == pytest.approx(0.95, abs=0.025)


def test_many_rows_give_the_asymptotic_sandwich():
    rng = np.random.default_rng(2)
    x = rng.uniform(-1, 1, (150_000, 1))
    spread = 0.2 + 3 * x[:, 0] ** 2
    fit, result = infer(x, spread * rng.normal(size=len(x)))
    z = np.column_stack([np.ones(len(x)), x - fit.centre])
    inverse = np.linalg.inv((z.T * stats.norm.pdf(0) / spread) @ z)
    expected = np.sqrt(np.diag(inverse @ z.T @ z @ inverse) / 4)
    np.testing.assert_allclose(np.sqrt(np.diag(result.covariance)), expected, rtol=0.1)


def test_the_covariance_follows_the_units_and_ignores_the_scale_of_the_weights():
    x, y = example()
    units = np.array([1, 1e6, 1e-3])
    scaled = infer(x * units[1:], y * 1e-8, weight=np.full(len(y), 7.0))[1].covariance
    np.testing.assert_allclose(scaled * np.outer(units, units) * 1e16, infer(x, y)[1].covariance, rtol=1e-8)


def test_an_estimable_contrast_has_the_variance_that_it_has_without_the_alias():
    x, y = example()
    aliased = infer(np.column_stack([x, 3 * x[:, 0]]), y)[1].covariance
    contrast = np.array([0, 1, 0, 3])
    assert contrast @ aliased @ contrast == pytest.approx(infer(x, y)[1].covariance[1, 1], rel=1e-9)


def test_without_an_intercept_the_level_has_no_variance():
    covariance = infer(*example(), intercept=False)[1].covariance
    assert not covariance[0].any() and not covariance[:, 0].any()
    assert (np.diag(covariance)[1:] > 0).all()


def test_too_few_rows_give_no_covariance_and_a_perfect_fit_gives_zero():
    assert np.isnan(infer(*example(4))[1].covariance).all()
    x = example()[0]
    assert not infer(x, x @ [0.3, 0.7] + 5)[1].covariance.any()

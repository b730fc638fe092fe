"""Reading a calibration curve backwards."""

import numpy as np
import polars as pl
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import foldwise as fw

pytestmark = pytest.mark.usefixtures("one_blas_thread")

LEVELS = np.repeat([1.0, 2, 5, 10, 20, 50], 3)


def standards(seed=0, relative=False):
    noise = np.random.default_rng(seed).normal(size=len(LEVELS)) * (0.1 * LEVELS if relative else 2)
    return pl.DataFrame({"conc": LEVELS, "signal": 100 + 3 * LEVELS + noise})


@pytest.mark.parametrize("sign", [1, -1])
def test_a_line_gets_fiellers_interval_for_the_mean_of_the_replicates(sign):
    table = standards().with_columns(pl.col("signal") * sign)
    new = {"sample": ["u", "v", "u", None, "u"], "signal": sign * np.array([130.0, 200, 134, 150, 135])}
    found = fw.fit(table, formula="signal ~ conc").predict(new, 0.95, inverse=True, replicates="sample", keep="sample")
    (slope, level), centred = np.polyfit(LEVELS, table["signal"], 1), LEVELS - LEVELS.mean()
    bound = np.sum((table["signal"].to_numpy() - level - slope * LEVELS) ** 2) / 16 * scipy.stats.t.isf(0.025, 16) ** 2
    for row, mean, count in zip(found.iter_rows(named=True), [133, 200, 133, 150, 133], [3, 1, 3, 1, 3], strict=True):
        gap = sign * mean - table["signal"].mean()
        ends = np.roots(
            [slope**2 - bound / (centred @ centred), -2 * slope * gap, gap**2 - bound * (1 / count + 1 / 18)]
        )
        expected = [(sign * mean - level) / slope, *np.sort(ends) + LEVELS.mean()]
        assert_allclose([row["prediction"], row["low"], row["high"]], expected, rtol=1e-9)


@pytest.mark.parametrize("weights", ["1/conc^2", "1/(signal - 100)^2", "w"])
def test_weights_that_follow_the_feature_give_intervals_that_hold_at_both_ends(weights, tmp_path):
    truth, covered = np.repeat([1.5, 40], 20), []
    for seed in range(25):
        table = standards(seed, True).with_columns(w=LEVELS**-2)
        fit = fw.fit(table, formula="signal ~ conc", weights=weights, cv="none")
        signal = 100 + 3 * truth + 0.1 * truth * np.random.default_rng(100 + seed).normal(size=40)
        found = fit.predict({"signal": signal}, inverse=True)
        covered.append((found["low"].to_numpy() < truth) & (truth < found["high"].to_numpy()))
    fit.save(tmp_path / "m.fw")
    assert fw.load(tmp_path / "m.fw").predict({"signal": signal}, inverse=True).equals(found)
    assert_allclose(
        np.reshape(covered, (25, 2, 20)).mean(axis=(0, 2)), 0.9, atol=0.05 if weights == "1/conc^2" else 0.09
    )


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "signal ~ log(conc)"},
        {"formula": "signal ~ poly(conc, 2)"},
        {"target": "signal"},
        {"target": "signal", "model": "lad"},
    ],
    ids=str,
)
def test_the_inverse_undoes_the_prediction(options):
    fit, conc = fw.fit(standards(), **options), np.array([1.2, 7, 44])
    found = fit.predict({"signal": fit.predict({"conc": conc})["prediction"]}, inverse=True)
    assert_allclose(found["prediction"], conc)
    assert (found["low"] < conc).all() and (found["high"] > conc).all()


def test_a_transformed_target_is_inverted_on_its_own_scale():
    fit = fw.fit(standards(), formula="log(signal - 90) ~ log(conc)")
    level, slope = fit.coefficients["estimate"]
    assert fit.predict({"signal": [140]}, inverse=True)["prediction"][0] == pytest.approx(
        np.exp((np.log(50) - level) / slope)
    )


def test_responses_off_the_curve_are_flagged_and_every_row_is_kept():
    table = standards().with_columns(pl.col("signal") - 0.02 * pl.col("conc") ** 2)
    found = fw.fit(table, formula="signal ~ poly(conc, 2)").predict({"signal": [150, 500, None, 70]}, inverse=True)
    flags = [
        "",
        "this signal is beyond the reach of the curve",
        "signal is missing",
        "conc is outside the training range",
    ]
    assert found["flags"].to_list() == flags and found["prediction"].is_null().to_list() == [False, True, True, False]


def test_a_slope_that_could_be_zero_gives_an_unbounded_interval():
    table = standards().with_columns(pl.col("signal") - 2.99 * pl.col("conc"))
    found = fw.fit(table, formula="signal ~ conc").predict({"signal": [100.0]}, inverse=True)
    assert np.isinf(found["low", "high"].to_numpy()).any()


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("signal ~ conc + other", "one column that it uses as a number"),
        ("other ~ poly(conc, 2)", "turns back near conc = 2"),
    ],
)
def test_a_model_with_no_single_inverse_is_refused(formula, cause):
    fit = fw.fit(standards().with_columns(other=(pl.col("conc") - 25) ** 2), formula=formula)
    with pytest.raises(fw.FoldwiseError, match=cause):
        fit.predict({"signal": [1], "other": [1]}, inverse=True)


def test_a_turn_among_the_lowest_of_a_dilution_series_is_seen():
    conc = np.repeat(np.geomspace(0.01, 100, 9), 2)
    fit = fw.fit({"conc": conc, "y": np.log(conc / 0.03) ** 2}, formula="y ~ poly(log(conc), 2)")
    with pytest.raises(fw.FoldwiseError, match=r"turns back near conc = 0\.0[23]"):
        fit.predict({"y": [0.5]}, inverse=True)


def saturating(amounts):
    amounts = np.repeat(amounts, 2)
    noise = np.random.default_rng(0).normal(size=len(amounts)) * 0.01
    return pl.DataFrame({"conc": amounts, "signal": 2.4 * amounts / (4.5 + amounts) + noise})


def test_a_curve_does_not_dip_in_the_stretch_before_a_far_standard():
    """The readings are run 9 of R's DNase assay, without the standard at 6.25."""
    density = [0.032, 0.043, 0.142, 0.155, 0.239, 0.242, 0.42, 0.395, 0.624, 0.705, 1.046, 1.026, 1.693, 1.729]
    fit = fw.fit({"conc": np.repeat(12.5 / 2.0 ** np.array([8, 6, 5, 4, 3, 2, 0]), 2), "y": density}, "y")
    assert (np.diff(fit.predict({"conc": np.linspace(0.05, 12.5, 50)})["prediction"]) > 0).all()


def test_an_amount_far_from_any_standard_is_flagged_in_both_directions():
    fit, amounts = fw.fit(saturating([0, 1, 2, 3, 4, 10]), formula="signal ~ s(conc)"), {"conc": [1.5, 7]}
    back = fit.predict({"signal": (forward := fit.predict(amounts))["prediction"]}, inverse=True)
    assert back["flags"].to_list() == forward["flags"].to_list() == ["", "conc is far from any training value"]

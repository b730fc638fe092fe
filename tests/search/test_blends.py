"""Boosted trees, blends, and columns of many labels or of codes, in the automatic search."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import foldwise as fw
from foldwise.search import policy
from foldwise.search.families.blend import blend_weights, tempering
from foldwise.solvers.choice import LEARNED, KernelBudget


def steps_and_waves(rows, seed=0):
    """Trees find the steps, and a kernel the wave."""
    random = np.random.default_rng(seed)
    a, b, c, d = random.uniform(-2, 2, (4, rows))
    y = np.sin(1.5 * (a + b)) + 2.0 * (c > 0.3) * (d > -0.5) + 0.1 * random.normal(size=rows)
    return pl.DataFrame({"a": a, "b": b, "c": c, "d": d, "y": y})


@pytest.fixture(scope="module")
def blend():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(LEARNED, "quick", KernelBudget(100, 100, 4, 200))
        return fw.fit(steps_and_waves(1100), "y", effort="quick", cv=3)


def test_a_blend_wins_says_what_it_is_and_keeps_its_promises(blend):
    weights = [member.weight for member in blend.recipe.members]
    assert {member.model for member in blend.recipe.members} == {"kernel", "trees"}
    assert min(weights) > 0 and sum(weights) == pytest.approx(1)
    assert blend.model.startswith("a blend of") and all(f"{weight:.0%}" in blend.model for weight in weights)
    assert any("local solves" in note for note in blend.notes)
    best = dict(blend.leaderboard.group_by("model").agg(pl.min("cv_mse")).rows())
    assert best["blend"] < min(best["kernel"], best["trees"])
    score = blend.score(steps_and_waves(3000, seed=1))
    assert 0.75 * blend.error.rmse < score.rmse < blend.error.high and 0.87 < score.coverage < 0.97


def test_a_row_is_predicted_alike_alone_in_company_and_from_a_file_without_scikit_learn(blend, tmp_path):
    new = steps_and_waves(200, seed=2)
    together = blend.predict(new)["prediction"]
    assert_allclose([blend.predict(new[row])["prediction"][0] for row in range(10)], together[:10], rtol=1e-9)
    blend.save(tmp_path / "m.fw")
    new.write_parquet(tmp_path / "new.parquet")
    code = "import sys, foldwise; p = foldwise.load('m.fw').predict('new.parquet'); print(p['prediction'].sum(), 'sklearn' in sys.modules)"  # noqa: E501
    total, imported = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert float(total) == together.sum() and imported == "False"


def test_a_blend_stays_tame_and_flags_rows_far_from_its_data(blend):
    found = blend.predict({"a": [1e9, None], "b": [-1e6, 0], "c": [0, 0], "d": [1e12, 0]})
    assert found["prediction"].abs().max() < 8
    assert "outside" in found["flags"][0] and found["flags"][1] == "a is missing"


def test_no_choice_within_a_fold_sees_its_held_out_targets():
    table = steps_and_waves(990).with_columns(fold=pl.int_range(990) % 3, g=pl.int_range(990).mod(170).cast(pl.String))
    table = table.with_columns(pl.col("y") + pl.col("g").cast(int) % 2 + 5 * (pl.col("a") > 1) * (pl.col("d") < 1))
    other = table.with_columns(y=pl.when(fold=0).then(pl.col("y").reverse()).otherwise("y"))
    fits = [
        fw.fit(one, "y", effort="quick", folds="fold", features="a,b,c,d,g", categorical="g") for one in (table, other)
    ]
    assert "trees" in fits[0].folds["model"][0]
    assert_allclose(*(fit.held_out.filter(fold=0)["prediction"] for fit in fits), rtol=1e-7)


def test_the_leaderboard_scores_a_learned_kernel_on_rows_that_it_never_saw():
    fit = fw.fit(steps_and_waves(300).with_columns(y=(pl.col("a") * pl.col("b")).sin()), "y", effort="quick", cv=5)
    assert all(model.startswith("kernel") for model in fit.folds["model"])
    assert fit.error.selection_rmse == pytest.approx(fit.error.rmse)


def test_a_line_that_ties_still_wins_and_the_leaderboard_shows_boosting():
    table = steps_and_waves(700).with_columns(y=pl.col("a") - pl.col("b") + np.random.default_rng(3).normal(size=700))
    fit = fw.fit(table, "y", effort="quick", cv=4)
    assert fit.model == "least squares" and "trees" in fit.leaderboard["model"]


@pytest.mark.parametrize("rows", [100, 5000])
@pytest.mark.parametrize("seed", range(5))
def test_weights_are_those_of_a_constrained_search(seed, rows):
    random = np.random.default_rng(seed)
    errors = random.uniform(-2, 2, (rows, 1)) + random.uniform(-2, 2, (rows, 3)) * random.uniform(0.6, 1, 3)
    errors = np.column_stack([errors, 3 * errors[:, 0]])  # free weights would subtract this one
    shares = np.array([2.0, 1, 1, 1])
    prior = shares / np.square(errors).mean(axis=0) ** policy.PRIOR_DISCOUNT
    usual = errors @ prior / prior.sum()
    best = minimize(
        lambda w: np.mean((errors @ w) ** 2) + policy.PRIOR_ROWS / rows * np.mean((errors @ w - usual) ** 2),
        np.full(4, 0.25),
        bounds=[(0, 1)] * 4,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
    )
    assert_allclose(blend_weights(errors, np.ones(rows), shares), best.x, atol=0.011)


def test_a_member_that_alone_catches_rare_large_effects_keeps_its_weight():
    random = np.random.default_rng(0)
    errors = random.normal(size=(2000, 1)) + 0.3 * random.normal(size=(2000, 3))
    errors[:20, :2] += 30
    assert list(blend_weights(errors, tempering(errors, np.ones(2000)), np.array([3.0, 1, 1]))) == [0, 0, 1]


def test_a_few_rows_that_every_member_misses_do_not_set_the_weights():
    random = np.random.default_rng(0)
    errors = random.normal(size=(2000, 1)) + random.normal(size=(2000, 2)) * [0.3, 0.9]
    wild = np.vstack([errors, [[60, 40]] * 3])
    clean, found = (blend_weights(one, tempering(one, np.ones(len(one))), np.ones(2)) for one in (errors, wild))
    assert_allclose(found, clean, atol=0.1)
    assert blend_weights(wild, np.ones(2003), np.ones(2))[0] < 0.5 < clean[0]


def test_a_thousand_labels_help_instead_of_being_pooled():
    random = np.random.default_rng(0)
    label, x, noise = random.integers(1000, size=6000), *random.normal(size=(2, 6000))
    y = 3 * random.normal(size=1000)[label] + x + noise
    table = pl.DataFrame({"shop": [f"s{one}" for one in label], "x": x, "y": y}).with_columns(
        fold=pl.int_range(6000) % 3
    )
    fit = fw.fit(table[:5000], "y", effort="quick", folds="fold")
    assert fit.score(table[5000:]).rmse < 1.25  # without the labels it is 3.2
    assert "unseen" in fit.predict({"shop": ["new"], "x": [0]})["flags"][0]


def test_whole_numbers_that_stand_for_labels_are_used_as_labels():
    random = np.random.default_rng(0)
    code, x, noise = random.geometric(0.08, 1500) % 40, *random.normal(size=(2, 1500))
    table = pl.DataFrame({"kind": code, "x": x, "y": 3 * random.normal(size=40)[code] + x + noise})
    fit = fw.fit(table.with_columns(fold=pl.int_range(1500) % 3), "y", effort="quick", folds="fold")
    assert fit.error.rmse < 1.06 and "every label" in fit.model

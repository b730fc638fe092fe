"""The default run's claims hold for new subjects, the future, subgroups and odd rows."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import foldwise as fw
from foldwise.search.selection import Rule

pytestmark = pytest.mark.usefixtures("one_blas_thread")


def codes(fit):
    return [finding.code for finding in fit.findings]


def covered(fit, new):
    found = fit.predict(new)
    return new["y"].is_between(found["low"], found["high"]).to_numpy()


def patients(count, first=0, name="patient_id"):
    random = np.random.default_rng(first)
    patient, (dose, noise) = np.repeat(np.arange(count), 10), random.normal(size=(2, 10 * count))
    return pl.DataFrame(
        {name: first + patient, "dose": dose, "y": 5 * random.normal(size=count)[patient] + 2 * dose + noise}
    )


@pytest.mark.parametrize("spelling", ["named number", "plain number", "shuffled number", "text"])
def test_new_subjects_get_their_own_error_a_flag_and_an_interval_that_holds(spelling, tmp_path):
    name = "patient_id" if spelling == "named number" else "who"
    table, new = patients(60, name=name), patients(300, 1000, name)
    if spelling == "text":
        table, new = (one.with_columns(who=pl.format("p{}", "who")) for one in (table, new))
    search = {"effort": "quick"} if spelling == "plain number" else {"degree": 1}
    fw.fit(table.sample(fraction=1, shuffle="shuffled" in spelling, seed=0), "y", **search).save(tmp_path / "m.fw")
    fit = fw.load(tmp_path / "m.fw")
    assert codes(fit) == ["groups"] and f"{fit.new_groups.rmse:.4g}" in fit.findings[0].message
    assert fit.error.rmse == pytest.approx(1.05, abs=0.1) and fit.new_groups.rmse == pytest.approx(5, abs=0.7)
    assert {use.name: use.kind for use in fit.columns}[name] == "category"
    assert 0.85 < covered(fit, new).mean() < 0.96
    assert fit.predict(new)["flags"].str.contains(f"{name} is an unseen").all()
    known = fit.predict(table)
    assert (known["flags"] == "").all() and (known["high"] - known["low"]).mean() < 4
    assert "for a new" in repr(fit) and "For a new one" in fit._repr_html_()


def test_numbered_subjects_are_explained_and_do_not_drift(tmp_path):
    random, who = np.random.default_rng(0), np.arange(120) // 10
    x = random.normal(size=120)
    table = pl.DataFrame({"patient_id": who, "x": x, "y": x * (2 + 3 * (who % 3)) + 4 * (who % 2) + np.sin(3 * x)})
    fw.fit(table, "y", effort="quick").save(tmp_path / "m.fw")
    fit = fw.load(tmp_path / "m.fw")
    assert not fit.fitted.on_columns.is_separable
    parts = fit.explain(table[:3])
    assert parts.drop("prediction").sum_horizontal().to_list() == pytest.approx(parts["prediction"].to_list())
    assert parts["patient_id"].abs().min() > 0 and fit.score(table).drifted == ()


def test_a_model_is_saved_where_an_early_fold_took_its_ids_for_numbers(tmp_path):
    random, step = np.random.default_rng(0), np.arange(90)
    unit, (x, noise) = np.where(step < 40, step % 2, step % 6), random.normal(size=(2, 90))
    table = pl.DataFrame({"t": step, "unit_id": unit, "x": x, "y": 2 * x + 3 * unit + noise + 30 * (step == 35)})
    fw.fit(table, "y", time="t", cv=2, degree=1).save(tmp_path / "m.fw")
    assert {use.name: use.kind for use in fw.load(tmp_path / "m.fw").columns}["unit_id"] == "category"


def test_a_known_subject_that_was_pooled_keeps_the_model_whose_error_is_claimed(tmp_path):
    random, who = np.random.default_rng(0), np.arange(520) // 4
    x = random.normal(size=520)
    y = 3 * x**2 + 3 * random.normal(size=130)[who] * (who < 95) + random.normal(size=520)
    table = pl.DataFrame({"who": [f"p{one:03}" for one in who], "x": x, "y": y})
    fw.fit(table, "y", degree=2).save(tmp_path / "m.fw")
    fit, rows = fw.load(tmp_path / "m.fw"), pl.DataFrame({"who": ["p129", "new"], "x": [1.0, 1.0]})
    found = fit.predict(rows)
    assert found["flags"].str.contains("rare or unseen").all()
    expected = [fit.fitted.predictor.predict(rows)[0], fit.fitted.new_subjects.model.predictor.predict(rows)[1]]
    assert found["prediction"].to_list() == pytest.approx(expected)


def test_a_quantity_with_few_values_is_no_subject():
    random = np.random.default_rng(0)
    level, other, noise = np.repeat(np.arange(20), 10), *random.normal(size=(2, 200))
    fit = fw.fit({"level": level, "other": other, "y": 5 * np.sin(level / 4) + other + noise}, "y", effort="quick")
    assert fit.new_groups is None and fit.columns[0].kind == "number" and "forward" not in fit.error.method


def sensor(rows=300):
    random, step = np.random.default_rng(0), np.arange(rows)
    load = random.normal(size=rows)
    return pl.DataFrame({"load": load, "y": load + random.normal(size=rows).cumsum()}), step


@pytest.mark.parametrize("clock", ["unix", "date and time", "years", "sorted", "rows"])
def test_any_order_that_matters_brings_forward_folds(clock):
    table, step = sensor()
    moment = pl.Series(np.datetime64("2016-09-01", "us") + step * np.timedelta64(5, "h"))
    columns = {
        "unix": {"stamp": 1472724008 + 8000 * step},
        "date and time": {"on": moment.dt.date(), "at": moment.dt.strftime("%H:%M:%S")},
        "years": {"when": 1990 + step / 12},
        "sorted": {"reading": step * 0.37},
        "rows": {"y": table["y"] + step / 4 + 4 * table["load"]},
    }[clock]
    fit = fw.fit(table.with_columns(**columns), "y", **{"effort": "quick"} if clock == "rows" else {"degree": 1})
    assert "forward" in fit.error.method and codes(fit)[0] == "time_order"
    assert fit.held_out["fold"].is_sorted()
    assert f"up to {fit.error.horizon} time steps ahead" in repr(fit)


def test_rows_that_are_sorted_by_their_target_are_no_series():
    table = patients(30).drop("patient_id").sort("y")
    assert "time_order" not in codes(fw.fit(table, "y", effort="quick"))


def shops(months=72):
    random, month = np.random.default_rng(0), np.repeat(np.arange(months), 3)
    y = np.tile([10, 50, 200], months) + 5 * np.sin(month * np.pi / 6) + random.normal(size=3 * months)
    return pl.DataFrame({"shop": list("pqr") * months, "month": month, "y": y})


@pytest.mark.parametrize("options", [{}, {"series": "shop", "drop": "shop"}, {"gap": 2}, {"horizon": 3}], ids=str)
def test_naive_forecasts_are_each_series_own_and_know_what_the_model_knew(options):
    table, gap = shops(), options.get("gap", 0)
    fit = fw.fit(table, "y", model="ols", time="month", cv=4, **options)
    y, misses = (
        table["y"].to_numpy().reshape(-1, 3),
        {"naive": [], "seasonal_naive": [], "last_value": [], "last_season": []},
    )
    for held in fit.held_out.partition_by("fold"):
        known = held["row"].min() // 3 - gap - 1
        for (month, shop), ahead in zip((divmod(row, 3) for row in held["row"]), held["ahead"], strict=True):
            assert ahead == month - known
            for value, season, last in (
                ("naive", "seasonal_naive", known),
                ("last_value", "last_season", month - gap - 1),
            ):
                misses[value].append(y[month, shop] - y[last, shop])
                misses[season].append(
                    y[month, shop] - y[next((m for m in range(month, -1, -12) if m <= last), last), shop]
                )
    assert fit.error.season == 12 and fit.error.horizon == fit.held_out["ahead"].max()
    for name, values in misses.items():
        assert getattr(fit.error, f"{name}_rmse") == pytest.approx(np.sqrt(np.mean(np.square(values))))
    assert codes(fit)[0] == "no_gain" and "last known season" in fit.findings[0].message
    assert "horizon" not in options or set(fit.folds["held_out_rows"]) == {9}


def test_a_fold_with_a_horizon_is_a_users_own_fit_too():
    table, options = shops(40), {"model": "ridge", "time": "month", "horizon": 2, "cv": 3}
    for held in fw.fit(table, "y", **options).held_out.partition_by("fold"):
        own = fw.fit(table[: held["row"].min()], "y", **options)
        assert_allclose(own.predict(table[held["row"]])["prediction"], held["prediction"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"horizon": 3}, "needs --time"),
        ({"series": "shop"}, "needs --time"),
        ({"time": "month", "horizon": 0}, "from 1 up"),
        ({"time": "month", "horizon": 100}, "needs more than that many times"),
        ({"time": "month", "horizon": 2, "cv": 0.2}, "number of folds"),
    ],
)
def test_impossible_forecasts_name_their_cause(options, cause):
    with pytest.raises(fw.FoldwiseError, match=cause):
        fw.fit(shops(), "y", **options)


@pytest.mark.parametrize("drop", [(), "step"])
def test_intervals_widen_with_the_distance_ahead(drop, tmp_path):
    table, step = sensor()
    fw.fit(table.with_columns(step=step), "y", model="ols", time="step", drop=drop).save(tmp_path / "m.fw")
    found = fw.load(tmp_path / "m.fw").predict({"step": [300, 320, 400, 700], "load": [0.0] * 4})
    widths = (found["high"] - found["low"]).to_numpy()
    assert (np.diff(widths) >= 0).all() and widths[-1] > 3 * widths[0]


def sites(seed, rows):
    random = np.random.default_rng(seed)
    site, (a, b, noise) = random.choice(["A", "B"], rows), random.normal(size=(3, rows))
    return pl.DataFrame(
        {"site": site, "a": a, "b": b, "y": 2 * a + np.where(site == "B", 5, 1) * np.exp(b / 2) * noise}
    )


@pytest.mark.parametrize("model", ["auto", "ols"])
def test_intervals_hold_in_every_label_and_every_fifth_of_a_column(model, tmp_path):
    fw.fit(sites(0, 600), "y", model=model).save(tmp_path / "m.fw")
    new = sites(1, 20_000)
    new = new.with_columns(covered=covered(fw.load(tmp_path / "m.fw"), new))
    for by in (pl.col("site"), *(pl.col(name).rank() // 4001 for name in "ab")):
        assert new.group_by(by).agg(pl.mean("covered"))["covered"].is_between(0.83, 0.96).all()


@pytest.mark.parametrize("kind", ["counts", "shares"])
def test_nothing_is_predicted_past_the_bounds_that_the_targets_press_against(kind):
    random = np.random.default_rng(0)
    a, b, noise = random.normal(size=(3, 200))
    table = pl.DataFrame(
        {"a": a, "b": b, "y": np.clip(0.3 + 0.3 * a + 0.5 * noise, 0, 1 if kind == "shares" else None)}
    )
    new, most = pl.DataFrame({"a": np.linspace(-4, 4, 50), "b": 0.0}), 1 if kind == "shares" else np.inf
    auto, ols = (fw.fit(table, "y", model=model) for model in ("auto", "ols"))
    for found in (
        auto.predict(new)["prediction", "low", "high"],
        auto.held_out["prediction", "low", "high"],
        ols.predict(new)["low", "high"],
    ):
        assert found.to_numpy().min() == 0 and found.to_numpy().max() <= most
    assert ols.predict(new)["prediction"].min() < 0  # a named model is fitted as asked
    assert fw.fit(table.with_columns(pl.col("y") + 20), "y").predict({"a": [-4], "b": [0]})["low"][0] < 20


def spectra(seed, rows, channels):
    random, wave = np.random.default_rng(seed), np.linspace(0, 1, channels)
    amounts = random.normal(size=(rows, 6))
    x = amounts * np.logspace(0, -2, 6) @ np.cos(np.outer(np.arange(6), 3 * wave)) + 1e-4 * random.normal(
        size=(rows, channels)
    )
    return pl.DataFrame(x).with_columns(y=amounts[:, 3] + 0.05 * random.normal(size=rows))


@pytest.mark.parametrize(("rows", "channels"), [(200, 20), (150, 100), (60, 700), (900, 150)])
def test_a_spike_is_flagged_and_a_blank_is_filled_at_any_number_of_columns(rows, channels, tmp_path):
    fw.fit(spectra(0, rows, channels), "y", model="ridge", cv=3).save(tmp_path / "m.fw")
    fit, new = fw.load(tmp_path / "m.fw"), spectra(1, 100, channels)
    whole = fit.predict(new)
    assert whole["flags"].str.contains("unusual").mean() < 0.03
    assert (fit.predict(new.with_columns(pl.col("column_7") + 0.02))["flags"] != "").all()
    blank = fit.predict(new.with_columns(column_7=None, column_9=pl.when(pl.col("y") > 0).then("column_9")))
    assert blank["flags"].filter(whole["flags"] == "").str.contains("column_7 is missing").all()
    assert_allclose(blank["prediction", "low", "high"], whole["prediction", "low", "high"], atol=0.05)


def test_a_filled_number_is_its_conditional_mean_and_an_unrelated_one_widens_the_interval():
    random = np.random.default_rng(0)
    a, c, noise, other = random.normal(size=(4, 500))
    table = pl.DataFrame(
        {"a": a, "b": 0.8 * a + 0.6 * other, "c": c, "y": a + 3 * (0.8 * a + 0.6 * other) + 0.1 * noise}
    )
    fit, new = fw.fit(table, "y", model="ols"), table[:50]
    guessed = fw.fit(table.drop("y"), "b", model="ols").predict(new)["prediction"]
    blank = fit.predict(new.with_columns(b=None))
    assert_allclose(blank["prediction"], fit.predict(new.with_columns(b=guessed))["prediction"])
    assert (blank["high"] - blank["prediction"]).mean() == pytest.approx(1.645 * 3 * 0.6, rel=0.1)


def test_far_beyond_its_cap_the_search_falls_back_towards_a_tame_line():
    random = np.random.default_rng(0)
    a, tiny, noise = random.normal(size=(3, 200))
    fit = fw.fit({"a": a, "twin": a + 1e-3 * tiny, "y": 10 + a + tiny + 0.1 * noise}, "y", effort="quick")
    found = fit.predict({"a": [1.0], "twin": [2.0]})
    assert "capped" in found["flags"][0] and found["prediction"][0] == pytest.approx(11.4, abs=0.5)


def test_a_few_huge_errors_are_said_to_rule_the_rmse():
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, 400))
    fit = fw.fit({"a": a, "b": b, "y": np.exp(0.5 * a + 1.6 * random.normal(size=400))}, "y", effort="quick")
    assert fit.error.heavy_tailed and sum("Go by the MAE" in one.message for one in fit.findings) == 1
    assert "Error on new rows  MAE" in repr(fit)


def test_the_solar_log_gets_a_forecasts_error(reference):
    fit = fw.fit(reference / "faults" / "solar_train.csv", "Radiation", effort="quick")
    new = pl.read_csv(reference / "faults" / "solar_next.csv").with_columns(y="Radiation")
    found = fit.predict(new)
    assert "forward" in fit.error.method and not found["flags"].str.contains("capped").any()
    assert ((found["prediction"] - new["y"]) ** 2).mean() ** 0.5 < 1.2 * fit.error.high < 300
    assert covered(fit, new).mean() > 0.83


def test_intervals_are_no_narrower_than_the_winner_earns_where_the_folds_chose_better_models(monkeypatch):
    random = np.random.default_rng(0)
    x = random.uniform(-2, 2, 600)
    table = pl.DataFrame({"x": x, "z": random.normal(size=600), "y": np.sin(3 * x) + 0.01 * random.normal(size=600)})
    choose = Rule.choose

    def a_line_for_all_rows(rule, scored, rows):
        lines = (one for one in scored.candidates if one.form.degree == 1)
        return next(lines) if rows == 100 else choose(rule, scored, rows)

    monkeypatch.setattr(Rule, "choose", a_line_for_all_rows)
    monkeypatch.setattr(Rule, "after_challenge", lambda rule, ranking, tempered, candidates, rows: candidates[0])
    fit = fw.fit(table[:100], "y", effort="quick", cv=5)
    assert fit.model == "least squares"
    assert fit.score(table[100:]).coverage > 0.8


def test_an_interaction_does_not_hide_that_a_subjects_rows_are_alike():
    random, subject = np.random.default_rng(0), np.arange(120) // 8
    a, b, noise = random.normal(size=(3, 120))
    y = 8 * a * b + random.normal(size=15)[subject] + 0.3 * noise
    fit = fw.fit({"animal": subject, "a": a, "b": b, "y": y}, "y", effort="quick", cv=3)
    assert [finding.columns for finding in fit.findings if finding.code == "groups"] == [("animal",)]
    assert "unseen" in fit.predict({"animal": [99], "a": [0], "b": [0]})["flags"][0]


def test_numbered_subjects_with_a_few_rows_each_in_any_order_are_found():
    random = np.random.default_rng(0)
    store, x = random.choice(random.permutation(400)[:200], 600), random.normal(size=600)
    y = 2 * random.normal(size=400)[store] + x + random.normal(size=600)
    fit = fw.fit({"store": store, "x": x, "y": y}, "y", effort="quick")
    assert fit.error.rmse < 1.5 and fit.new_groups.rmse > 2


def test_a_curve_that_cannot_forecast_is_not_kept_just_because_a_line_leaves_no_correlation():
    random, days = np.random.default_rng(0), np.arange(1300)
    seasons = 5 * np.sin(2 * np.pi * days / 365.25) + 4 * (days % 7 > 4)
    table = pl.DataFrame({"date": days.astype("datetime64[D]"), "y": 0.1 * days + seasons + random.normal(size=1300)})
    fit = fw.fit(table[:1200], "y", effort="quick")
    score = fit.score(table[1200:])
    assert score.rmse < 1.5 and score.coverage > 0.85
    assert any("forecasts clearly worse" in finding.message for finding in fit.findings)


@pytest.mark.parametrize(("step", "decimals"), [(1, 10), (1, 2), (3, 2)])
def test_a_decimal_year_has_its_seasons_as_a_date_does(step, decimals):
    month = np.arange(0, 120, step)
    y = 0.1 * month + 10 * np.cos(np.pi * month / 6) + np.random.default_rng(0).normal(size=len(month))
    table = pl.DataFrame({"time": np.round(1950 + month / 12, decimals), "y": y})
    past, future = table.filter(month < 108), table.filter(month >= 108)
    fit = fw.fit(past, "y", time="time", model="ols")
    assert fit.score(future).rmse < 1.6 and fit.folds["train_rows"][0] == 24 // step + (step == 3)
    assert fit.slopes["step", "slope"].row(0) == pytest.approx((1, 1.2), abs=0.1)
    trend, seasons = fit.effects.partition_by("term")
    assert np.diff(trend["prediction"]) == pytest.approx(fit.slopes["slope"][0])
    assert seasons["label"][0] == "Jan" and seasons["label"][seasons["prediction"].arg_min()] == "Jul"
    uneven = past.with_columns(pl.col("time") + 0.03)
    assert fw.fit(uneven, "y", model="ols").coefficients.height == 2


def test_a_trait_of_subjects_is_known_only_as_well_as_there_are_subjects():
    table, random, ratios = patients(30, name="Subject"), np.random.default_rng(1), []
    for _ in range(4):
        trait = random.normal(size=30)
        slopes = fw.fit(table.with_columns(trait=trait.repeat(10)), "y", degree=1, model="auto").slopes
        low, high = slopes.filter(column="trait")["low", "high"].row(0)
        # The subjects' own levels have a standard deviation of 5.
        ratios.append((high - low) / (2 * 1.96 * 5 / np.linalg.norm(trait - trait.mean())))
        assert slopes.filter(column="dose")["high"].item() - slopes.filter(column="dose")["low"].item() < 0.5
    assert 0.6 < np.median(ratios) < 2

import json
import zipfile

import numpy as np
import pytest
from oracles import mixed_table
from released_models import RELEASED, observed

import foldwise as fw

FIXTURES = sorted(RELEASED.glob("*/*.fw"))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.fw"
    fw.fit(mixed_table(0), "y", model="ols", degree=2).save(path)
    return path


@pytest.mark.parametrize("model", ["ols", "ridge", "bayes", "lad", "kernel", "auto"])
def test_a_saved_model_opens_whole(tmp_path, caplog, model):
    fit, new = fw.fit(mixed_table(0), "y", model=model, test=0.2), mixed_table(1)
    fit.save(tmp_path / "model.fw")
    assert ("holds training rows" in caplog.text) == fit.model.startswith("kernel")
    loaded = fw.load(tmp_path / "model.fw")
    assert loaded.predict(new).equals(fit.predict(new))
    assert loaded.to_dict() == fit.to_dict()
    assert repr(loaded) == repr(fit)
    for name in ("held_out", "effects", "influence", "ridge_path", "spectrum", "points", "leaderboard"):
        assert getattr(loaded, name).equals(getattr(fit, name))
    assert all(name.endswith((".json", ".npy")) for name in zipfile.ZipFile(tmp_path / "model.fw").namelist())


def test_damage_anywhere_is_reported_or_harmless(saved, tmp_path):
    whole, random, expected = saved.read_bytes(), np.random.default_rng(0), fw.load(saved).predict(mixed_table(1))
    for place in random.integers(len(whole), size=60):
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :]):
            (tmp_path / "damaged.fw").write_bytes(damaged)
            try:
                assert fw.load(tmp_path / "damaged.fw").predict(mixed_table(1)).equals(expected)
            except fw.FoldwiseError as error:
                assert "damaged" in str(error) or "limit" in str(error)


def test_a_newer_or_oversized_file_is_refused(saved, tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "new.fw", "w") as archive:
        archive.writestr("model.json", json.dumps({"foldwise_format": 99}))
    with pytest.raises(fw.FoldwiseError, match="newer foldwise"):
        fw.load(tmp_path / "new.fw")
    monkeypatch.setattr("foldwise.storage.model_file.MOST_BYTES", 100)
    with pytest.raises(fw.FoldwiseError, match="past the limit"):
        fw.load(saved)


def test_an_interrupted_save_leaves_the_old_file(saved, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    before, fit = saved.read_bytes(), fw.load(saved)
    monkeypatch.setattr(np, "save", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fit.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_a_fit_is_never_saved_over_its_own_table(tmp_path):
    mixed_table(0).write_csv(tmp_path / "table.csv")
    with pytest.raises(fw.FoldwiseError, match="input"):
        fw.fit(tmp_path / "table.csv", "y", model="ols").save(tmp_path / "table.csv")


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_released_model_opens_whole_and_predicts_as_it_did(path, tmp_path):
    fw.load(path).save(tmp_path / "again.fw")
    for fit in (fw.load(path), fw.load(tmp_path / "again.fw")):
        found = observed(fit, path.stem)
        for key, expected in json.loads(path.with_suffix(".json").read_text()).items():
            computed = key.startswith(("calibrated", "row", "mean")) and not key.endswith("flags")
            if computed:
                np.testing.assert_allclose(np.array(found[key], float), np.array(expected, float), 1e-9, err_msg=key)
            else:
                assert found[key] == expected, key
        assert fit.model in " ".join(repr(fit).split())

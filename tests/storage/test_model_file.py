import dataclasses
import json
import zipfile

import numpy as np
import polars as pl
import pytest
from oracles import mixed_table
from released_models import RELEASED, observed

import foldwise as fw
from foldwise.storage import schema
from foldwise.storage.codecs import FLOAT, Attribute, Record, SchemaError
from foldwise.storage.migrations import ADDED_TO_3

pytestmark = pytest.mark.usefixtures("one_blas_thread")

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
    with pytest.raises(fw.FoldwiseError, match="no release"):
        fw.load(rewritten(saved, tmp_path / "old.fw", lambda document, _: document.update(foldwise_format=2)))
    monkeypatch.setattr("foldwise.storage.model_file.MOST_BYTES", 100)
    with pytest.raises(fw.FoldwiseError, match="past the limit"):
        fw.load(saved)


def rewritten(path, target, change):
    """A copy of a model file after `change(document, arrays)`."""
    with zipfile.ZipFile(path) as archive:
        document = json.loads(archive.read("model.json"))
        arrays = {name: np.load(archive.open(name)) for name in archive.namelist() if name.endswith(".npy")}
    change(document, arrays)
    with zipfile.ZipFile(target, "w") as archive:
        archive.writestr("model.json", json.dumps(document))
        for name, array in arrays.items():
            with archive.open(name, "w") as entry:
                np.save(entry, array)
    return target


def records(value):
    if isinstance(value, dict | list):
        yield from [value] if isinstance(value, dict) and isinstance(value.get("type"), str) else []
        for item in value.values() if isinstance(value, dict) else value:
            yield from records(item)


def document_of(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("model.json"))


@pytest.fixture(scope="module")
def migrated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("migrated")
    for path in FIXTURES:
        fw.load(path).save(folder / path.name)
    return sorted(folder.iterdir(), key=lambda path: path.stat().st_size)


def one_of_each_tag(paths):
    found = {}
    for path in paths:
        for place, record in enumerate(records(document_of(path))):
            found.setdefault(record["type"], (path, place, [key for key in record if key != "type"]))
    return found.values()


@pytest.mark.parametrize("released", [True, False])
def test_an_unknown_absent_or_renamed_field_is_refused_in_every_record(migrated, tmp_path, released):
    for path, place, keys in one_of_each_tag(FIXTURES if released else migrated):

        def record(document, place=place):
            return list(records(document))[place]

        with pytest.raises(fw.FoldwiseError, match="unknown field 'colour'"):
            fw.load(rewritten(path, tmp_path / "m.fw", lambda document, _: record(document).update(colour=1)))
        with pytest.raises(fw.FoldwiseError, match="damaged"):
            fw.load(rewritten(path, tmp_path / "m.fw", lambda document, _, key=keys[-1]: record(document).pop(key)))
        with pytest.raises(fw.FoldwiseError, match="damaged"):
            fw.load(rewritten(path, tmp_path / "m.fw", lambda document, _: record(document).update(type="other")))


def altered(value, arrays):
    """Another value of the same form."""
    if isinstance(value, str) and value in arrays:
        array = arrays[value]
        arrays[value] = array * 0.6 + 0.1 if array.dtype.kind == "f" else np.roll(array, 1)
        return value
    if isinstance(value, dict):
        return value if "type" in value else {key: altered(item, arrays) for key, item in value.items()}
    if isinstance(value, list):
        return [altered(item, arrays) for item in value]
    if isinstance(value, str):
        return OTHER_WORDS.get(value, value + "x")
    if isinstance(value, bool) or value is None:
        return None if value is None else not value
    return value + 1 if isinstance(value, int) else 2.5 if value == 1.5 else value * 0.6 + 0.1


OTHER_WORDS = {"inf": 3.0, "-inf": 0.0, "number": "category", "matern": "rbf", "caseless": "exact", ",": "."}
OTHER_WORDS |= {"feature": "unused", "days": "month", "dmy": "mdy"}


def test_every_stored_field_matters_to_some_released_model(migrated, tmp_path):
    """So a migration that lost or mistook any field would change what the test of the released models sees."""
    # The fields that format 3 lacked can only hold the one value that stands for that.
    added = {(tag, key) for tag, keys in ADDED_TO_3.items() for key in keys}
    added |= {("drivers", "slopes"), ("drivers", "leading_slopes"), ("drivers", "explained")}
    seen, matters = set(), set()
    for path in migrated:
        before = observed(fw.load(path), path.stem)
        holding_values = (
            (record["type"], key)
            for record in records(document_of(path))
            for key, value in record.items()
            if key != "type" and value not in (None, []) and not any(records(value))
        )
        for tag, key in set(holding_values) - matters - added:

            def change(document, arrays, tag=tag, key=key):
                for record in records(document):
                    if record["type"] == tag:
                        record[key] = altered(record[key], arrays)

            seen.add((tag, key))
            try:
                same = observed(fw.load(rewritten(path, tmp_path / "m.fw", change)), path.stem) == before
            except ValueError, LookupError, TypeError, AttributeError, pl.exceptions.PolarsError:
                same = False
            matters |= set() if same else {(tag, key)}
    # The coefficients are stored as a table, so the reference label is only a record of how they were reported.
    assert seen - matters == {("category", "reference")}
    kinds = {one.tag for kind in (schema.TERM, schema.CURVE, schema.KERNEL) for one in kind.records}
    unreleased = {"product", "absorbed", "cycle", "coded", "codes"}
    assert kinds - {tag for tag, _ in seen} == unreleased


def test_renaming_an_attribute_cannot_go_unnoticed():
    @dataclasses.dataclass
    class Output:
        low: float
        multiplier: float

    with pytest.raises(SchemaError, match="factor"):
        Record("output", Output, low=FLOAT, factor=FLOAT)
    record = Record("output", Output, low=FLOAT, factor=Attribute("multiplier", FLOAT))
    assert record.read({"type": "output", "low": 0.0, "factor": 1.5}, None) == Output(0.0, 1.5)


def test_a_column_may_be_named_type(tmp_path):
    table = mixed_table(0).rename({"kind": "type"})
    (fit := fw.fit(table, "y", model="ols")).save(tmp_path / "m.fw")
    assert fw.load(tmp_path / "m.fw").predict(table).equals(fit.predict(table))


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

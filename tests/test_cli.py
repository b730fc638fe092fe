import inspect
import io
import json
import shlex
import subprocess
import sys

import polars as pl
import pytest

import foldwise as fw
from foldwise import cli


@pytest.fixture
def run(monkeypatch, capsys, tmp_path, penguins):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    (tmp_path / "p.csv").write_bytes(penguins.read_bytes())

    def run(line):
        monkeypatch.setattr(sys, "argv", ["foldwise", *shlex.split(line)])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        return stopped.value.code, *capsys.readouterr()

    return run


def test_fit_show_and_predict(run):
    status, summary, errors = run("fit p.csv --target body_mass_g --out p.fw")
    assert (status, errors) == (0, "")
    assert "Error on new rows" in summary and "flipper_length_mm" in summary and "\x1b" not in summary
    assert max(map(len, summary.splitlines())) <= 80 and len(summary.splitlines()) <= 40
    assert run("show p.fw")[1] == summary
    printed = json.loads(run("show p.fw --json")[1])
    assert {"rows", "target", "target_mean", "columns", "error", "leaderboard", "coefficients", "findings"} <= set(
        printed
    )
    assert (printed["rows"], round(printed["target_mean"], 2)) == (342, 4201.75)
    found = pl.read_csv(io.StringIO(run("predict p.fw p.csv --keep species,sex")[1]))
    assert found.columns == ["species", "sex", "prediction", "low", "high", "flags"]
    assert found["prediction"].equals(fw.load("p.fw").predict("p.csv")["prediction"])


def test_the_recorded_command_repeats_the_run(run):
    options = {
        "model": "ridge",
        "degree": range(1, 3),
        "intercept": False,
        "drop": ["year", "sex"],
        "seed": 4,
        "test": 0.2,
    }
    fit = fw.fit("p.csv", "body_mass_g", categorical="island", **options)
    assert run(fit.command.removeprefix("foldwise"))[1] == repr(fit) + "\n"


def test_every_flag_is_a_keyword():
    flags, keywords = {flag.name for flag in cli.fit.params}, set(inspect.signature(fw.fit).parameters)
    assert flags - {"out", "report", "as_json"} == keywords - {"progress"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit absent.csv --target y", "absent.csv"),
        ("fit p.csv --target body_mas", "Did you mean 'body_mass_g'"),
        ("fit p.csv --target year --drop ilsand", "Did you mean 'island'"),
        ("fit p.csv --target species", "holds text, such as 'Adelie'"),
        ("fit p.csv --target year --cv 400", "400 folds need"),
        ("fit p.csv --target year --cv 1", "--cv is a number of folds"),
        ("fit p.csv --target year --degree 99", "from 0 to 30"),
        ("fit p.csv --target year --model rigde", "Did you mean 'ridge'"),
        ("fit p.csv --target year --model ols --alpha 1", "does not apply"),
        ("fit p.csv --target year --out ./p.csv", "the input"),
        ("fit p.csv --target year --out old.fw --report old.fw", "old.fw"),
        ("fit odd.csv --target y --features x --out old.fw", "'x' is infinite in data row 2"),
        ("fit odd.csv --target x", "'x' is infinite in data row 2"),
        ("fit odd.csv --target y --weights zero", "No usable rows"),
        ("fit p.csv --target year --test ./p.csv", "both the data and the test file"),
        ("predict old.fw p.csv", "is damaged, or is not a foldwise model"),
        ("show absent.fw", "Cannot read the model"),
    ],
)
def test_mistakes_get_a_cause_and_status_2_and_damage_nothing(run, tmp_path, line, cause):
    (tmp_path / "odd.csv").write_text("x,zero,y\n1,0,1\ninf,0,2\n3,0,4\n4,0,3\n")
    (tmp_path / "old.fw").write_text("old")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, output, errors = run(line)
    assert (status, output) == (2, "")
    assert cause in errors
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_names_and_labels_stay_text(run, tmp_path):
    rows = [f"{k % 5},{['[red]a', '=1+1'][k % 2]},{k % 7 + k % 2}" for k in range(30)]
    (tmp_path / "t.csv").write_text("\n".join(["\x1b[2Jx,[/b],y", *rows]))
    summary = run("fit t.csv --target y --model ols --out t.fw")[1]
    assert "\x1b" not in summary and "[/b]=" in summary
    assert "\n=1+1" not in run("predict t.fw t.csv --keep [/b]")[1]


def test_an_interrupt_exits_with_130(penguins):
    script = f"""import signal, sys, foldwise.api.fitting, foldwise.cli
signal.signal(signal.SIGINT, signal.default_int_handler)
foldwise.api.fitting.run = lambda _: signal.raise_signal(signal.SIGINT)
sys.argv[1:] = ["fit", {str(penguins)!r}, "--target", "year"]
foldwise.cli.main()"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 130


def test_predicting_imports_no_solver(penguins, tmp_path):
    fw.fit(penguins, "body_mass_g", model="kernel", cv=2).save(model := tmp_path / "model.fw")
    script = f"""import sys, foldwise.cli
foldwise.cli.commands(["predict", {str(model)!r}, {str(penguins)!r}], standalone_mode=False)
sys.exit(any(name in sys.modules for name in ("scipy.linalg", "scipy.special")))"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


def test_the_command_imports_nothing_slow(penguins):
    script = f"""
import sys, foldwise.cli
assert not {{"numpy", "polars"}} & set(sys.modules)
foldwise.cli.commands(["fit", {str(penguins)!r}, "--target", "year"], standalone_mode=False)
assert not {{"sklearn", "pandas", "scipy.stats", "altair"}} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr == ""

import inspect
import io
import json
import os
import shlex
import subprocess
import sys
from types import SimpleNamespace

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
    assert max(map(len, summary.splitlines())) <= 80 and len(summary.splitlines()) <= 30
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


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    """Runs a line in a folder with a model and its rows."""
    folder = tmp_path_factory.mktemp("shell")
    (folder / "q.csv").write_text("city,y\n" + "Łódź,1\nOslo,2\nŁódź,2\nOslo,4\n" * 3, encoding="utf-8")
    fw.fit(folder / "q.csv", "y", model="ols").save(folder / "m.fw")
    command = shlex.join([sys.executable, "-c", "from foldwise.cli import main; main()"])

    def shell(line, **environment):
        done = subprocess.run(
            f"{command} {line}", shell=True, cwd=folder, capture_output=True, env=os.environ | environment
        )
        return done.returncode, done.stdout.decode(), done.stderr.decode()

    return shell


def test_the_file_on_standard_input_is_not_overwritten(shell):
    status, _, errors = shell("predict m.fw - --out q.csv < q.csv")
    assert status == 2 and "would overwrite the file on standard input" in errors


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="it needs /dev/full")  # noqa: PTH110
@pytest.mark.parametrize("line", ["predict m.fw q.csv > /dev/full", "show m.fw > /dev/full", "predict m.fw q.csv >&-"])
def test_a_full_or_closed_standard_output_gets_one_message(shell, line):
    status, _, errors = shell(line)
    assert (status, errors.count("\n")) == (2, 1) and "Cannot write to standard output" in errors


def test_redirected_output_is_utf8_whatever_the_code_page(shell):
    assert "\nŁódź," in shell("predict m.fw q.csv --keep city", PYTHONIOENCODING="cp1252")[1]


def test_values_are_not_expanded_on_windows(run, monkeypatch):
    monkeypatch.setattr("click.core.os", SimpleNamespace(name="nt", environ=os.environ))
    assert "no column '*'" in run("fit p.csv --target *")[2]


def test_predict_says_what_it_left_out_and_takes_no_rows(run, tmp_path):
    run("fit p.csv --target body_mass_g --features year --model ols --out p.fw")
    (tmp_path / "none.csv").write_text("Birds of 2010\n\nyear,sex\n")
    status, output, errors = run("predict p.fw none.csv")
    assert (status, output) == (0, "prediction,low,high,flags\n") and "Birds of 2010" in errors


@pytest.mark.parametrize(("role", "options"), [("label", ""), ("label", "--group ^x$"), ("date", "--time ^x$")])
def test_a_column_may_be_named_like_a_pattern(run, tmp_path, role, options):
    cells = [f"{'abcdefgh'[k % 8]}" if role == "label" else f"20{k + 10}-01-01" for k in range(40)]
    (tmp_path / "t.csv").write_text("^x$,*,y\n" + "".join(f"{cell},{k % 5},{k % 7}\n" for k, cell in enumerate(cells)))
    assert run(f"fit t.csv --target y --effort quick --out t.fw {options}")[0] == 0
    assert run("predict t.fw t.csv --keep ^x$,* --out t.parquet")[0] == 0
    assert pl.read_parquet("t.parquet").columns[:3] == ["^x$", "*", "prediction"]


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
foldwise.cli.commands(["fit", {str(penguins)!r}, "--target", "body_mass_g"], standalone_mode=False)
assert not {{"sklearn", "pandas", "scipy.stats", "altair"}} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr == ""

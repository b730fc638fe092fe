"""The command line: arguments in, exit status out. Heavy imports wait until a command needs them."""

import gc
import json
import math
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from foldwise import __version__
from foldwise.errors import FoldwiseError

if TYPE_CHECKING:
    from foldwise.api.result import Fit

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _option(words: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=words, metavar=metavar, show_default=False)


Data = Annotated[list[str], typer.Argument(help="CSV, TSV, text, gzip, Parquet or xlsx files, a glob, or - for stdin.")]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file that fit --out wrote.")]
Report = Annotated[Path | None, _option("Write a self-contained HTML report.", "FILE")]
Json = Annotated[bool, _option("Print one JSON object in place of the summary.", None, "--json")]
Seed = Annotated[int, _option("Seeds the folds and every sample (default 0).", "N")]
Sheet = Annotated[str | None, _option("The sheet of a workbook.", "NAME")]
Decimal = Annotated[str | None, _option("The decimal mark, where cells leave it open.", ".|,")]
DateOrder = Annotated[str | None, _option("How to read 01/02/2024.", "dmy|mdy")]
Header = Annotated[bool | None, _option("Whether the first row names the columns.", None, "--header/--no-header")]
Separator = Annotated[str | None, _option("One character, tab or space.", "SEP")]
Encoding = Annotated[str | None, _option("Such as utf-8 or cp1252.", "NAME")]
Missing = Annotated[list[str] | None, _option("Further markers of a missing cell.", "A,B")]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"foldwise {__version__}")
        raise typer.Exit


@app.callback()
def overview(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Regression with an honest estimate of error.

    \b
    Examples:
      foldwise fit houses.csv --target price --out houses.fw --report houses.html
      foldwise predict houses.fw new.csv --out prices.csv
    """


@app.command()
def fit(
    data: Data,
    target: Annotated[str, _option("The column to predict.", "COL")],
    features: Annotated[list[str] | None, _option("Use only these columns.", "A,B")] = None,
    drop: Annotated[list[str] | None, _option("Leave these columns out.", "A,B")] = None,
    categorical: Annotated[list[str] | None, _option("Read these columns as labels.", "A,B")] = None,
    model: Annotated[str, _option("auto (default), ols, ridge, bayes, lad or kernel.", "NAME")] = "auto",
    degree: Annotated[str | None, _option("Powers of each number: 3, or a range like 1-10.", "D")] = None,
    intercept: Annotated[bool, _option("Fit an intercept (default).")] = True,
    standardize: Annotated[bool, _option("Penalise standardised numbers (default).")] = True,
    cv: Annotated[str | None, _option("Folds (10), loo, or a share to hold out (0.2).", "SCHEME")] = None,
    repeats: Annotated[int, _option("Reshuffle the folds this many times.", "N")] = 1,
    group: Annotated[str | None, _option("Keep each group's rows in one fold.", "COL")] = None,
    time: Annotated[str | None, _option("Train only on the past.", "COL")] = None,
    gap: Annotated[int, _option("Time steps to skip before held-out rows.", "N")] = 0,
    weights: Annotated[str | None, _option("Each row's weight; zero is an absent row.", "COL")] = None,
    test: Annotated[str | None, _option("Rows to score once, at the end: 0.2, or a file.", "SHARE|FILE")] = None,
    alpha: Annotated[str | None, _option("Penalties to try; by default they follow the data.", "A,B")] = None,
    noise_var: Annotated[float | None, _option("For bayes; by default chosen by evidence.", "V")] = None,
    prior_var: Annotated[float | None, _option("For bayes; by default chosen by evidence.", "V")] = None,
    quantile: Annotated[float | None, _option("For lad (default 0.5).", "Q")] = None,
    kernel: Annotated[str | None, _option("rbf (default), matern, laplacian, polynomial or linear.", "NAME")] = None,
    loss: Annotated[str | None, _option("Choose by squared or absolute error.", "NAME")] = None,
    select: Annotated[str | None, _option("best, or simplest within one standard error.", "RULE")] = None,
    std_errors: Annotated[str | None, _option("classical, hc3, cluster or hac.", "KIND")] = None,
    effort: Annotated[str | None, _option("For auto: quick, normal or deep.", "LEVEL")] = None,
    seed: Seed = 0,
    out: Annotated[Path | None, _option("Save the model.", "MODEL")] = None,
    report: Report = None,
    as_json: Json = False,
    scheduler: Annotated[str | None, _option("Run each pass on this Dask cluster.", "ADDRESS")] = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
    header: Header = None,
    separator: Separator = None,
    encoding: Encoding = None,
    missing: Missing = None,
) -> None:
    """Compare models, fit the best, and estimate its error on new rows.

    \b
    Examples:
      foldwise fit houses.csv --target price --out houses.fw
      foldwise fit cars.csv --target mpg --model ols --degree 1-5 --cv loo
      foldwise fit sales.xlsx --target units --time date --report sales.html
    """
    settings = dict(locals())
    settings |= {name: _names(settings[name]) for name in ("drop", "categorical", "missing")}
    settings["features"] = features and _names(features)
    with _progress() as progress:
        from foldwise.api.fitting import fit_settings

        found = fit_settings(data, settings | {"progress": progress}, [path for path in (out, report) if path])
        if out:
            found.save(out)
        if report:
            progress("Writing the report")
            found.report(report)
    _print(found, as_json)


@app.command()
def predict(
    model: ModelFile,
    data: Data,
    out: Annotated[Path | None, _option("A .csv, .tsv or .parquet file; by default stdout.", "FILE")] = None,
    level: Annotated[float, _option("The share of rows that intervals cover (default 0.9).", "P")] = 0.9,
    interval: Annotated[str, _option("calibrated (default), or the model's own: row or mean.", "KIND")] = "calibrated",
    keep: Annotated[list[str] | None, _option("Copy these columns to the output.", "A,B")] = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
    header: Header = None,
    separator: Separator = None,
    encoding: Encoding = None,
    missing: Missing = None,
) -> None:
    """Write a prediction, an interval and flags for each row.

    \b
    Example:
      foldwise predict houses.fw new.csv --keep address --out prices.csv
    """
    from foldwise.api.fitting import load
    from foldwise.tables.reading.options import Reading
    from foldwise.tables.writing import check_outputs, write_frames

    found = load(model)
    reading = Reading(sheet, decimal, date_order, header, separator, encoding, _names(missing))
    table = found.open(data, reading, _names(keep))
    check_outputs([out] if out else [], [model, *table.files])
    write_frames(found.predictions(table, level, _names(keep), interval), out)


@app.command()
def show(model: ModelFile, report: Report = None, as_json: Json = False) -> None:
    """Print a saved model's summary again, or write its report."""
    from foldwise.api.fitting import load
    from foldwise.tables.writing import check_outputs

    found = load(model)
    if report:
        check_outputs([report], [model])
        found.report(report)
    _print(found, as_json)


@app.command()
def lab(
    out: Annotated[Path, _option("The HTML page to write.", "FILE")],
    data: Annotated[list[str] | None, typer.Argument(help="A table; by default a built-in noisy curve.")] = None,
    target: Annotated[str | None, _option("The column to predict.", "COL")] = None,
    feature: Annotated[str | None, _option("The one column of numbers to predict it from.", "COL")] = None,
    seed: Seed = 0,
    sheet: Sheet = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
    header: Header = None,
    separator: Separator = None,
    encoding: Encoding = None,
    missing: Missing = None,
) -> None:
    """Write an interactive page on overfitting and validation.

    \b
    Examples:
      foldwise lab --out lab.html
      foldwise lab cars.csv --target mpg --feature horsepower --out lab.html
    """
    settings: dict[str, Any] = dict(locals()) | {"data": data or None, "missing": _names(missing)}
    with _progress() as progress:
        from foldwise.api.lab import lab

        progress("Fitting the curves")
        lab(**settings)


def _names(flags: list[str] | None) -> tuple[str, ...]:
    """A flag may be repeated, and each may hold several names."""
    from foldwise.tables.reading.options import name_list

    return name_list(",".join(flags or ()))


@contextmanager
def _progress() -> Iterator[Callable[[str], None]]:
    """A spinner on standard error, if someone is watching it."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console

    with Console(stderr=True).status("Starting") as status:
        yield status.update


def _print(found: "Fit", as_json: bool) -> None:
    if as_json:
        print(json.dumps(_finite(found.to_dict()), indent=1, allow_nan=False))
    elif sys.stdout.isatty():
        from rich.console import Console

        from foldwise.present.terminal import summary

        console = Console()
        console.print(summary(found), width=min(console.width, 100))
    else:
        print(repr(found))


def _finite(value: Any) -> Any:
    """JSON has no infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def main() -> None:
    # An exception, unlike the default, lets temporary files be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # A run makes few cycles, and collecting among the libraries' objects costs a tenth of a small fit.
    gc.set_threshold(200_000)
    try:
        app()
    except FoldwiseError as error:
        from foldwise.present.text import printable

        print(f"foldwise: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    finally:
        gc.freeze()

"""The command line: arguments in, exit status out. Heavy imports wait until a command needs them."""

import errno
import gc
import io
import json
import math
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from foldwise import __version__
from foldwise.errors import FoldwiseError
from foldwise.search.families.registry import MODELS

if TYPE_CHECKING:
    from foldwise.api.result import Fit

UNWRITABLE = (errno.EPIPE, errno.ENOSPC, errno.EBADF, errno.EFBIG, errno.EIO)
type Decorator = Callable[[Any], Any]
FILE = click.Path(path_type=Path, readable=False)


def option(name: str, metavar: str, words: str, **more: Any) -> Decorator:
    return click.option(name, metavar=metavar, help=words, **more)


def names(name: str, words: str) -> Decorator:
    """An option that takes names separated by commas, and that may be given more than once."""
    return option(name, "A,B", words, multiple=True, callback=lambda _, __, given: ",".join(given) if given else None)


def together(*options: Decorator) -> Decorator:
    return lambda command: reduce(lambda made, one: one(made), reversed(options), command)


MODEL_FILES = click.argument("models", metavar="MODEL...", type=FILE, nargs=-1, required=True)
SEED = option("--seed", "N", "Seeds the folds and every sample (default 0).", type=int)
LEVEL = option("--level", "P", "The share of rows that intervals cover (default 0.9).", default=0.9)
RESULTS = together(
    option("--report", "FILE", "Write a self-contained HTML report.", type=FILE),
    click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the summary."),
)
READING = together(
    option("--sheet", "NAME", "The sheet of a workbook."),
    option("--decimal", ".|,", "The decimal mark, where cells leave it open."),
    option("--date-order", "dmy|mdy", "How to read 01/02/2024."),
    click.option("--header/--no-header", default=None, help="Whether the first row names the columns."),
    option("--separator", "SEP", "One character, tab or space."),
    option("--encoding", "NAME", "Such as utf-8 or cp1252."),
    names("--missing", "Further markers of a missing cell."),
    names("--not-missing", "Values such as -999 or NA that are real."),
)


@click.group()
@click.version_option(__version__, message="foldwise %(version)s", help="Print the version.")
def commands() -> None:
    """Regression with an honest estimate of error.

    \b
    Examples:
      foldwise fit houses.csv --target price --out houses.fw --report houses.html
      foldwise predict houses.fw new.csv --out prices.csv
    """


@commands.command(short_help="Compare models, fit the best, and estimate its error on new rows.")
@click.argument("data", nargs=-1, required=True)
@option("--target", "COL", "The column to predict.")
@option("--formula", "F", "The target and the terms: 'log(y) ~ a*b | id'.")
@names("--features", "Use only these columns.")
@names("--drop", "Leave these columns out.")
@names("--categorical", "Read these columns as labels.")
@option("--model", "NAME", f"One of {', '.join(MODELS)} (default auto, or ols with a formula).")
@option("--degree", "D", "Powers of each number: 3, or a range like 1-10.")
@click.option("--intercept/--no-intercept", default=True, help="Fit an intercept (default).")
@click.option("--standardize/--no-standardize", default=True, help="Penalise standardised numbers (default).")
@option("--cv", "SCHEME", "Folds (10), a share to hold out (0.2), loo or none.")
@option("--folds", "COL", "Use the folds that this column gives.")
@option("--repeats", "N", "Reshuffle the folds this many times.", type=int)
@option("--group", "COL", "Keep each group's rows in one fold.")
@option("--time", "COL", "Train only on the past. It may be a list, as in year,month.")
@option("--gap", "N", "Time steps to skip before held-out rows.", type=int)
@option("--series", "COL", "With --time: the column that names each series.")
@option("--horizon", "N", "With --time: how many steps ahead you will forecast.", type=int)
@option("--weights", "COL", "Each row's weight: a column, or such as 1/x^2.")
@names("--cluster", "Cluster the standard errors by one or two columns.")
@option("--test", "SHARE|FILE", "Rows to score once, at the end: 0.2, or a file.")
@option("--alpha", "A,B", "Penalties to try; by default they follow the data.")
@option("--noise-var", "V", "For bayes; by default chosen by evidence.", type=float)
@option("--prior-var", "V", "For bayes; by default chosen by evidence.", type=float)
@option("--quantile", "Q", "For lad (default 0.5).", type=float)
@option("--kernel", "NAME", "rbf (default), matern, laplacian, polynomial or linear.")
@option("--loss", "NAME", "Choose by squared or absolute error.")
@option("--select", "RULE", "best, or simplest within one standard error.")
@option("--std-errors", "KIND", "classical, hc3, cluster, cr2 or hac.")
@option("--effort", "LEVEL", "For auto: quick, normal or deep.")
@option("--like", "MODEL", "Refit a saved model's recipe, with no new search.", type=FILE)
@click.option("--learning-curve", is_flag=True, help="Measure whether more rows would help.")
@click.option("--drop-costs", is_flag=True, help="Measure what losing each column would cost.")
@SEED
@option("--out", "MODEL", "Save the model.", type=FILE)
@RESULTS
@option("--scheduler", "ADDRESS", "Run each pass on this Dask cluster.")
@READING
def fit(data: tuple[str, ...], out: Path | None, report: Path | None, as_json: bool, **settings: Any) -> None:
    """Compare models, fit the best, and estimate its error on new rows.

    DATA is CSV, TSV, text, gzip, Parquet or xlsx files, a glob, or - for standard input.

    \b
    Examples:
      foldwise fit houses.csv --target price --out houses.fw
      foldwise fit cars.csv --target mpg --model ols --degree 1-5 --cv loo
      foldwise fit sales.xlsx --target units --time date --report sales.html
      foldwise fit wages.csv --formula 'log(wage) ~ union | id' --cluster id
    """
    with _progress() as progress:
        from foldwise.api.fitting import fit_settings

        found = fit_settings(data, settings | {"progress": progress}, [path for path in (out, report) if path])
        if out:
            found.save(out)
        if report:
            progress("Writing the report")
            found.report(report)
    _print(found, as_json)


@commands.command()
@click.argument("model", type=FILE)
@click.argument("data", nargs=-1, required=True)
@option("--out", "FILE", "A .csv, .tsv or .parquet file; by default stdout.", type=FILE)
@LEVEL
@option("--interval", "KIND", "calibrated (default), or the model's own: row or mean.", default="calibrated")
@names("--keep", "Copy these columns to the output.")
@click.option("--explain", is_flag=True, help="Add each column's contribution to each prediction.")
@click.option("--inverse", is_flag=True, help="Read a curve's one feature back from the target.")
@option("--replicates", "COL", "With --inverse: the column that names each sample.")
@READING
def predict(
    model: Path,
    data: tuple[str, ...],
    out: Path | None,
    level: float,
    interval: str,
    keep: str | None,
    explain: bool,
    inverse: bool,
    replicates: str | None,
    **reading: Any,
) -> None:
    """Write a prediction, an interval and flags for each row.

    MODEL is a file that fit --out wrote, and DATA is in any format that fit reads.

    \b
    Example:
      foldwise predict houses.fw new.csv --keep address --out prices.csv
    """
    from foldwise.api.predicting import predict_table
    from foldwise.api.result import load
    from foldwise.tables.reading.options import Reading, name_list
    from foldwise.tables.writing import check_outputs, write_frames

    found, kept = load(model), name_list(keep)
    table, frames = predict_table(
        found.fitted, data, Reading.of(**reading), level, kept, interval, inverse, replicates, explain
    )
    check_outputs([out] if out else [], [model, *table.files])
    for note in table.notes:
        _tell(note)
    write_frames(frames, out)


@commands.command(short_help="Measure saved models on new rows whose targets are known.")
@MODEL_FILES
@option(
    "--data", "FILE", "The rows, with their target. It may be a glob, or be repeated.", multiple=True, required=True
)
@LEVEL
@RESULTS
@READING
def score(
    models: tuple[Path, ...], data: tuple[str, ...], level: float, report: Path | None, as_json: bool, **reading: Any
) -> None:
    """Measure saved models on new rows whose targets are known, beside what they claimed and beside each other.

    \b
    Examples:
      foldwise score houses.fw --data sold.csv
      foldwise score may.fw june.fw --data july.csv
    """
    from foldwise.api.scoring import scores
    from foldwise.present.terminal import plain, score_summary
    from foldwise.tables.reading.options import Reading

    if "-" in data and len(models) > 1:
        raise FoldwiseError("Each model reads the rows for itself, so several need a file and not standard input.")
    found = scores(_loaded(models), data, Reading.of(**reading), level)
    if report:
        from foldwise.present.report import score_page
        from foldwise.tables.reading.files import expand
        from foldwise.tables.writing import check_outputs, write_text

        check_outputs([report], [*models, *expand(data)])
        write_text(report, score_page(found))
    if as_json:
        _print_json([{"model": name} | asdict(one) for name, one in found.items()])
    else:
        print(plain(score_summary(found)))


@commands.command(short_help="Print a saved model's summary, or several models side by side.")
@MODEL_FILES
@option("--format", "KIND", "A table of coefficients: text, markdown, latex or html.")
@RESULTS
def show(models: tuple[Path, ...], format: str | None, report: Path | None, as_json: bool) -> None:
    """Print a saved model's summary again or write its report, or set several models' coefficients side by side.

    \b
    Examples:
      foldwise show houses.fw --report houses.html
      foldwise show pooled.fw within.fw --format latex
    """
    from foldwise.api.result import load
    from foldwise.api.tabulating import table
    from foldwise.tables.writing import check_outputs

    if format or len(models) > 1:
        if report or as_json:
            raise FoldwiseError("--report and --json are for one model, with no --format. Leave them out for a table.")
        print(table(_loaded(models), format or "text"))
        return
    found = load(model := models[0])
    if report:
        check_outputs([report], [model])
        found.report(report)
    _print(found, as_json)


@commands.command()
@click.argument("data", nargs=-1)
@option("--out", "FILE", "The HTML page to write.", type=FILE, required=True)
@option("--target", "COL", "The column to predict.")
@option("--feature", "COL", "The one column of numbers to predict it from.")
@SEED
@READING
def lab(data: tuple[str, ...], **settings: Any) -> None:
    """Write an interactive page on overfitting and validation.

    DATA is a table. Without one, the page shows a built-in noisy curve.

    \b
    Examples:
      foldwise lab --out lab.html
      foldwise lab cars.csv --target mpg --feature horsepower --out lab.html
    """
    with _progress() as progress:
        from foldwise.api.lab import lab

        progress("Fitting the curves")
        lab(data=data or None, **settings)


@contextmanager
def _progress() -> Iterator[Callable[[str], None]]:
    """Show a spinner on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console

    with Console(stderr=True).status("Starting") as status:
        yield status.update


def _loaded(models: tuple[Path, ...]) -> "dict[str, Fit]":
    """Load the models and name each after its file. They are numbered instead if two files have the same name."""
    from foldwise.api.result import load

    distinct = len({model.stem for model in models}) == len(models)
    return {model.stem if distinct else f"({place})": load(model) for place, model in enumerate(models, 1)}


def _print_json(value: Any) -> None:
    print(json.dumps(_finite(value), indent=1, allow_nan=False))


def _print(found: "Fit", as_json: bool) -> None:
    if as_json:
        _print_json(found.to_dict())
    elif sys.stdout.isatty():
        from rich.console import Console

        from foldwise.present.terminal import summary

        console = Console()
        console.print(summary(found), width=min(console.width, 100))
    else:
        print(repr(found))


def _finite(value: Any) -> Any:
    """Replace each infinity and NaN with None, since JSON cannot hold them."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _tell(message: str) -> None:
    from foldwise.present.text import printable

    click.echo(f"foldwise: {printable(message)}", err=True)


def _prepare_streams() -> None:
    """Write UTF-8 to files and pipes, which Windows would give its ANSI code page."""
    if sys.stdout is None:  # it is closed, so let each write fail as it does on a closed descriptor
        sys.stdout = os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    sys.stderr = sys.stderr or io.StringIO()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")


def main() -> None:
    # By default SIGTERM ends Python at once. Raising SystemExit instead lets temporary files be removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    _prepare_streams()
    # A run makes few reference cycles, and searching for them takes a tenth of the time of a small fit.
    gc.set_threshold(200_000)
    try:
        # On Windows click would expand * and $X in every value. The reader expands the globs that name files.
        status = commands(prog_name="foldwise", standalone_mode=False, windows_expand_args=False)
        sys.stdout.flush()
        sys.exit(status or 0)
    except click.ClickException as error:
        error.show()
        sys.exit(2)
    except click.Abort:  # Ctrl-C
        sys.exit(130)
    except FoldwiseError as error:
        _tell(str(error))
        sys.exit(2)
    except OSError as error:
        if error.filename or error.errno not in UNWRITABLE:  # the files that we write raise FoldwiseError
            raise
        with suppress(OSError):  # or Python would try to flush it again as it exits
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            _tell(f"Cannot write to standard output: {error.strerror or error}. Redirect it to a writable file.")
            sys.exit(2)
    finally:
        gc.freeze()  # This spares Python a last, slow search for cycles as it exits.

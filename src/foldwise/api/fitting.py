"""`fit`: from keywords to an open table and a job."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from foldwise import __version__
from foldwise.api.like import settings_like
from foldwise.api.result import Fit
from foldwise.errors import FoldwiseError
from foldwise.linalg.threads import callers_blas_threads
from foldwise.search.job import Job
from foldwise.search.options import Options
from foldwise.search.pipeline import run
from foldwise.search.roles import Roles, resolved, weight_expression
from foldwise.search.usable_rows import about_the_test_file
from foldwise.tables.cluster import runner
from foldwise.tables.forks import refuse_dead_pool
from foldwise.tables.reading.needs import Needs
from foldwise.tables.reading.options import Reading
from foldwise.tables.reading.sources import open_table
from foldwise.tables.table import check_usable, name_key
from foldwise.tables.writing import check_outputs
from foldwise.terms.formulas.parsing import Written, by_use, columns_named, uses

type Names = Sequence[str] | str


def fit(
    data: Any,
    target: str | None = None,
    *,
    formula: str | None = None,
    features: Names | None = None,
    drop: Names = (),
    categorical: Names = (),
    model: str | None = None,
    degree: int | Iterable[int] | str | None = None,
    intercept: bool = True,
    standardize: bool = True,
    cv: Any = None,
    folds: str | None = None,
    repeats: int | None = None,
    group: str | None = None,
    time: str | Sequence[str] | None = None,
    gap: int | None = None,
    series: str | None = None,
    horizon: int | None = None,
    weights: str | None = None,
    cluster: Names | None = None,
    test: Any = None,
    alpha: float | Iterable[float] | str | None = None,
    noise_var: float | None = None,
    prior_var: float | None = None,
    quantile: float | None = None,
    kernel: str | None = None,
    loss: str | None = None,
    select: str | None = None,
    std_errors: str | None = None,
    effort: str | None = None,
    like: Any = None,
    learning_curve: bool = False,
    drop_costs: bool = False,
    seed: int | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    header: bool | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    missing: Names = (),
    not_missing: Names = (),
    scheduler: Any = None,
    progress: Callable[[str], None] | None = None,
) -> Fit:
    """Compare models of a target by cross-validation, fit the winner, and estimate its error on new rows.

    Each keyword is the flag of `foldwise fit` with the same name. An option that the model would ignore is refused.

    Parameters
    ----------
    data : path, glob, list of paths, or table of shape (rows, columns)
        Files may be CSV, text, gzip, Parquet or xlsx. A table may be of polars, pandas, Arrow or Dask, or a dict of
        columns.
    target : str, default=None
        The column to predict. Rows that lack it are left out. Give this or a formula.
    formula : str, default=None
        The target and the terms, as in "log(wage) ~ education*gender | state". It uses complete rows only.
    features : list of str, default=None
        The columns to use. None is all but the target, the weights and the group.
    drop : list of str, default=()
        Columns to leave out.
    categorical : list of str, default=()
        Columns to read as labels, exactly as they are written.
    model : {"auto", "ols", "ridge", "bayes", "lad", "kernel", "additive"}, default=None
        The model to fit, or "auto" to search among many. None is "auto", but with a formula it is "ols", or
        "additive" if that has `s()` or `re()`.
    degree : int, list of int or str, default=None
        The powers of each number to try, such as 3 or "1-10". Degree 0 is the mean.
    intercept : bool, default=True
        Whether to fit an intercept.
    standardize : bool, default=True
        Whether the penalty acts on standardised numbers.
    cv : int, float, "loo", "none" or splitter, default=None
        A number of folds, a share of the rows to hold out, leave-one-out, or no validation. None is 10 folds, or 5
        where they are costly. A scikit-learn splitter, or a list of (train, test) row numbers, gives your own folds.
    folds : str, default=None
        A column that gives each row's fold.
    repeats : int, default=None
        How many times to shuffle the folds. None is once.
    group : str, default=None
        A column whose groups of rows are held out whole.
    time : str or list of str, default=None
        A column of dates or numbers, or several, as in ["year", "month"]. Each fold then trains only on earlier times.
    gap : int, default=None
        The time steps to skip between training and held-out rows. None is 0.
    series : str, default=None
        The column that tells apart the rows at one time. None finds it where that is plain.
    horizon : int, default=None
        How many time steps each fold holds out. None shares the later times among the folds.
    weights : str, default=None
        A column with each row's weight, or arithmetic such as "1/conc^2". A row of weight zero is absent.
    cluster : str or list of str, default=None
        One or two columns by which to cluster the standard errors. The folds stay as they are.
    test : float, path or table, default=None
        Rows to score once, at the end: a share of `data`, or other rows.
    alpha : float or list of float, default=None
        The penalties to try. None follows the data.
    noise_var, prior_var : float, default=None
        For "bayes", the variances of the noise and of each weight. None chooses by evidence.
    quantile : float, default=None
        For "lad", the quantile to predict. None is the median.
    kernel : {"rbf", "matern", "laplacian", "polynomial", "linear"}, default=None
        For "kernel". None is "rbf".
    loss : {"squared", "absolute"}, default=None
        The loss that selects. None is absolute for "lad", and otherwise squared.
    select : {"best", "simplest"}, default=None
        Take the lowest loss, or the simplest model within one standard error of it. None is "best" for a named model,
        while "auto" prefers a straight line that ties.
    std_errors : {"classical", "hc3", "cluster", "cr2", "hac"}, default=None
        The standard errors of least squares. None follows `cluster`, or else the folds.
    effort : {"quick", "normal", "deep"}, default=None
        How hard "auto" searches. None is "normal".
    like : Fit or path, default=None
        A saved model whose recipe to fit to these rows, with no new search. It settles the target and the features.
    learning_curve : bool, default=False
        Whether to measure how the error falls with more rows.
    drop_costs : bool, default=False
        Whether to measure what losing each column would cost, by refitting without it.
    seed : int, default=None
        Seeds the folds and every sample. None is 0, or that of the model that `like` names.
    sheet : str, default=None
        The sheet of a workbook.
    decimal : {".", ","}, default=None
        The decimal mark, where the cells leave it open.
    date_order : {"dmy", "mdy"}, default=None
        How to read 01/02/2024, where the cells leave it open.
    header : bool, default=None
        Whether the first row names the columns. None judges from the file.
    separator : str, default=None
        One character, "tab" or "space". None judges from the file.
    encoding : str, default=None
        Such as "utf-8" or "cp1252". None judges from the file.
    missing : list of str, default=()
        Further markers of a missing cell.
    not_missing : list of str, default=()
        Values such as -999 that are real, though they look like codes for a missing cell.
    scheduler : str or distributed.Client, default=None
        A Dask cluster on which to run each pass.
    progress : callable, default=None
        A function such as `print`, which is told of each step.

    Returns
    -------
    Fit
        The model, its error, and everything else that was found.

    Raises
    ------
    FoldwiseError
        If the table or an option is mistaken. The message gives the cause and the remedy.

    Examples
    --------
    >>> import foldwise as fw
    >>> fit = fw.fit("examples/penguins.csv", "body_mass_g", model="ols", features="species,sex")
    >>> fit.model, round(fit.error.rmse, -1)
    ('least squares', 320.0)
    """
    return fit_settings(data, dict(locals()))


def fit_settings(data: Any, given: dict[str, Any], outputs: Sequence[Path] = ()) -> Fit:
    """`fit` from its keywords, or from the command line's flags. It first checks that `outputs` can be written."""
    settings, unflagged = settings_like(given) if given["like"] is not None else (given, {})
    options = replace(Options.of(**{name: settings[name] for name in Options.flags()}), **unflagged)
    reading, scheduler, report = _reading(settings), settings["scheduler"], settings["progress"]
    stated = {name: given[name] for name in Options.flags() if given[name] is not None}
    asked = replace(Options(**stated), seed=options.seed) if unflagged else None
    if not (report is None or callable(report)):
        raise FoldwiseError(f"progress is a function that takes a message, such as print, not {report!r}.")
    progress = _Progress(report)
    refuse_dead_pool()
    check_outputs(outputs, ())
    with runner(scheduler, progress.tick if report else None) as passes:
        progress("Reading the table")
        labelling = replace(reading, categorical=(*reading.categorical, *_labelling(options)))
        table = open_table(data, labelling, needs=_needs(options))
        options = resolved(table, options)
        roles, test_table = Roles.of(table, options), None
        if not isinstance(options.test, float | None):
            computed = {one.name: one.reads for one in roles.computed}
            used = (roles.target, *roles.features, roles.weights)
            needed = table.find(
                dict.fromkeys(name for one in used if one for name in computed.get(one.name, [one.name]))
            )
            with about_the_test_file():
                test_table = open_table(options.test, replace(reading, categorical=()), like=needed, every_record=False)
                check_usable(test_table.find(column.name for column in needed))
        if test_table and (
            twice := {path.resolve() for path in table.files} & {path.resolve() for path in test_table.files}
        ):
            raise FoldwiseError(f"{twice.pop()} is both the data and the test file. Use --test 0.2 to set rows aside.")
        inputs = table.files + (test_table.files if test_table else ())
        check_outputs(outputs, inputs)
        command = (asked or options).command([str(path) for path in table.files] or ["DATA"], _reading(given))
        job = Job(table, test_table, roles, options, passes, reading, command, __version__, progress)
        result, model = run(job)
    return Fit(**vars(result), fitted=model, inputs=tuple(path.absolute() for path in inputs))


def _reading(settings: dict[str, Any]) -> Reading:
    return Reading.of(**{field.name: settings[field.name] for field in fields(Reading)})


def _needs(options: Options) -> Needs:
    weighting = weight_expression(options.weights) if options.weights else None
    response, *terms = Written(options.formula).formula() if options.formula is not None else (None,)
    numbers = [*filter(None, (options.target, options.weights)), *columns_named(filter(None, (response, weighting)))]
    roles = [
        *filter(None, (options.group, options.series, options.folds)),
        *options.time_names,
        *(options.cluster or ()),
    ]
    listed = options.features is not None or bool(terms and not uses(terms, "dot"))
    labels, quantities = by_use(*terms) if terms else ([], [*(options.features or ())])
    taken = set(map(name_key, (*numbers, *quantities, *options.time_names)))
    ids = [name for name in (*labels, *(options.cluster or ())) if name_key(name) not in taken]
    named = [*numbers, *roles, *_named_features(options)]
    return Needs(named, listed, options.drop, options.choice.automatic, numbers, ids, options.time_names)


def _named_features(options: Options) -> Sequence[str]:
    written = columns_named(Written(options.formula).formula()[1:]) if options.formula else ()
    return [*written, *(options.features or ())]


def _labelling(options: Options) -> list[str]:
    """A group is read as labels, so that long codes keep their digits, unless it is a feature as well."""
    named = {name_key(name) for name in _named_features(options)}
    return [options.group] if options.group and name_key(options.group) not in named else []


class _Progress:
    """Reports each step, and how far its current pass has come."""

    def __init__(self, report: Callable[[str], None] | None) -> None:
        self.report, self.step = report, ""

    def __call__(self, step: str) -> None:
        self.step = step
        self._say(step)

    def tick(self, share: float) -> None:
        self._say(f"{self.step} ({share:.0%} of a pass)")

    def _say(self, words: str) -> None:
        if self.report:
            with callers_blas_threads():
                self.report(words)

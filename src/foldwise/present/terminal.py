"""The summary in a terminal: about one screen at 80 columns."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from foldwise.errors import listing
from foldwise.present.scores import comparison_lines, score_lines
from foldwise.present.text import (
    additive_caption,
    best_of_each,
    by_absolute_loss,
    candidate_name,
    choice_caption,
    clearest,
    coefficients_caption,
    leaders,
    leading_terms,
    measure_caption,
    naive_forecasts,
    number,
    p_value,
    printable,
    r_squared,
    scope_caption,
    subject_of,
    with_interval,
)
from foldwise.results import Result, Score

MOST_CANDIDATES = 6
MOST_TERMS, MOST_FORMULA_TERMS = 12, 30
WIDTH = 80


def summary(result: Result) -> RenderableType:
    title = _text(f"{result.formula or result.target}: {result.model}; {result.rows:,} rows", "bold")
    sections: list[Iterable[RenderableType]] = [
        [title, *_error(result)],
        _leaderboard(result),
        _coefficients(result),
        _additive(result),
    ]
    if result.formula and not result.coefficients.is_empty():
        sections = [
            [title],
            _coefficients(result),
            _additive(result),
            _tests(result),
            _error(result),
            _leaderboard(result),
        ]
    sections += [_findings(result), _reading(result)]
    filled = [parts for section in sections if (parts := list(section))]
    return Group(*[part for parts in filled for part in (Text(), *parts)][1:])


def score_summary(scores: Mapping[str, Score]) -> RenderableType:
    parts: list[RenderableType] = []
    for name, score in scores.items():
        parts += [
            Text(),
            _text(f"{name}: {score.target}", "bold"),
            _labelled((*line, "") for line in score_lines(score)),
        ]
    if lines := comparison_lines(scores):
        parts += [Text(), _labelled((*line, "") for line in lines)]
    return Group(*parts[1:])


def plain(printed: RenderableType) -> str:
    text = io.StringIO()
    Console(file=text, width=WIDTH, color_system=None, force_jupyter=False).print(printed)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def _error(result: Result) -> Iterator[RenderableType]:
    tested = [(f"On {one.rows:,} test rows", f"RMSE {with_interval(one)}", "bold") for one in [result.test] if one]
    if not (error := result.error):
        r2 = result.statistics.get("r2")
        fitted = [] if r2 is None else [("On the training rows", f"R2 {r_squared(r2)}", "")]
        yield _labelled([("Error on new rows", "not measured, under --cv none", "bold cyan"), *fitted, *tested])
        return
    squared, others = f"RMSE {with_interval(error)}", f"MAE {number(error.mae)}, R2 {r_squared(error.r2)}"
    first, second = (
        (f"MAE {number(error.mae)}", f"{squared}, which a few huge errors rule")
        if error.heavy_tailed
        else (squared, others)
    )
    lines = [("Error on new rows", first, "bold cyan"), ("", second, "")]
    if caption := scope_caption(result):
        lines.append(("", caption, ""))
    if result.new_groups:
        lines.append(
            (
                "Error on new groups",
                f"RMSE {with_interval(result.new_groups)}, for a new {subject_of(result)}",
                "bold cyan",
            )
        )
    lines.append(("Mean-only baseline", f"RMSE {number(error.baseline_rmse)}", ""))
    if error.loss is not None:
        lines.append(
            ("Absolute loss", f"{number(error.loss)}; {number(error.baseline_loss)} for the best constant", "")
        )
    lines += [(f"Last-{what} baseline", f"RMSE {words}", "") for what, words in naive_forecasts(error).items()]
    lines += tested
    method = error.method
    if error.selection_rmse is not None and error.rmse and error.last_value_rmse is None:
        gap = 1 - error.selection_rmse / error.rmse
        method += f"; the winner's own score, {number(error.selection_rmse)}, is "
        method += f"{abs(gap):.1%} {'optimistic' if gap > 0 else 'higher'}"
    yield _labelled([*lines, ("Measured by", f"{method}. {measure_caption(result)}", "dim")])


def _leaderboard(result: Result) -> Iterator[RenderableType]:
    board = best_of_each(result)
    if result.leaderboard.height < 2:
        return
    if board["model"].n_unique() == 1 or set(board["model"]) in ({"mean", "ols"}, {"mean", "bayes"}):
        shown = board.sort("degree")  # a table of degrees reads best whole and in order
    else:
        shown = leaders(result, MOST_CANDIDATES)
    by_loss = by_absolute_loss(board)
    header = ["", "Model", "alpha", "Train MSE", "Held-out MSE", "Abs. loss" if by_loss else "± SE"]
    rows = [
        [
            "*" if row["chosen"] else "~" if row["tied"] else "",
            candidate_name(row),
            number(row["alpha"], 2),
            number(row["train_mse"], 5),
            number(row["cv_mse"], 7 if board["model"].n_unique() == 1 else 5),
            number(row["cv_loss"]) if by_loss else number(row["cv_se"], 2),
        ]
        for row in shown.iter_rows(named=True)
    ]
    yield _table(header, rows, left=2)
    yield _text(f"* chosen of {result.leaderboard.height:,} candidates   ~ cannot be told from the best", "dim")
    if caption := choice_caption(result):
        yield _text(caption, "dim")


def _coefficients(result: Result) -> Iterator[RenderableType]:
    table = result.coefficients
    if result.estimation.model != result.model or table.is_empty():
        top = result.importances.unique("term", maintain_order=True).head(5).iter_rows(named=True)
        if words := ", ".join(f"{row['term']} {number(row['importance'], 3)}" for row in top):
            yield _labelled([("Importance", words, "")])
    if result.additive and result.estimation.model != result.model:
        return  # the additive model stands in for the best straight line
    if table.is_empty():
        yield from [_text(coefficients_caption(result), "dim")] * bool(result.estimation.absorbed)
        return
    shown = clearest(table, MOST_FORMULA_TERMS if result.formula else MOST_TERMS, result.named)
    columns = {
        "estimate": "Estimate",
        "std_error": "Std error",
        "low": "95% low",
        "high": "95% high",
        "p_value": "p",
    }
    cells = {"Coefficient": shown["term"].to_list()} | {
        title: [*map(p_value if name == "p_value" else _figure, shown[name])]
        for name, title in columns.items()
        if name == "estimate" or shown[name].is_not_null().any()
    }
    cells["Estimate"] = [figure or "absorbed" for figure in cells["Estimate"]]
    if "95% low" in cells and sum(2 + max(map(len, [title, *words])) for title, words in cells.items()) > WIDTH + 2:
        del cells["Std error"]  # the interval says as much, and the names need the room
    yield _table(list(cells), zip(*cells.values(), strict=True), left=1)
    more = f"All {table.height:,} terms are in --json. " * (table.height > shown.height)
    if caption := more + coefficients_caption(result):
        yield _text(caption, "dim")


def _additive(result: Result) -> Iterator[RenderableType]:
    if not result.additive or result.additive.terms.is_empty():
        return
    shown, rows = leading_terms(result.additive, MOST_FORMULA_TERMS if result.formula else MOST_TERMS), []
    for term, _, edf, variance in shown.rows():
        shape = "no effect" if edf < 1e-6 else "a line" if edf == 1 and variance is None else ""
        rows.append([term, shape, f"{edf:.2f}", "" if variance is None else number(variance**0.5)])
    yield _table(
        ["Term", "", "Effective df", "SD between labels" * shown["variance"].is_not_null().any()], rows, left=2
    )
    more = f" All {result.additive.terms.height:,} terms are in --json." * (result.additive.terms.height > shown.height)
    noise = f"The noise has SD {number(result.additive.noise_variance**0.5)}. The report draws the curves."
    yield _text(f"{additive_caption(result)} {noise}{more}".strip(), "dim")


def _tests(result: Result) -> Iterator[RenderableType]:
    """Those of the terms that have several coefficients."""
    tests = [row for row in result.estimation.anova.iter_rows(named=True) if row["df"] > 1][:MOST_TERMS]
    rows = [[row["term"], f"{row['df']:,}", number(row["f"]), p_value(row["p_value"])] for row in tests]
    if rows:
        yield _table(["Joint test", "df", "F", "p"], rows, left=1)
        if any(":" in term for term in result.estimation.anova["term"]):
            yield _text(
                "A term that is also in an interaction is tested at the other's reference label, or at zero.", "dim"
            )


def _findings(result: Result) -> Iterator[RenderableType]:
    """The first of each kind, and the columns of the rest."""
    lines = []
    for code in dict.fromkeys(finding.code for finding in result.findings):
        first, *rest = (finding for finding in result.findings if finding.code == code)
        others = dict.fromkeys(name for one in rest for name in one.columns if name not in first.columns)
        also = f" Likewise {listing(others)}." * bool(others)
        lines.append((code, first.message + also, ""))
    if lines:
        yield _labelled(lines, "bold yellow")


def _reading(result: Result) -> Iterator[RenderableType]:
    lines = []
    for kind, label in {
        "number": "Numbers",
        "category": "Categories",
        "date": "Dates",
        "ignored": "Not used",
    }.items():
        columns = [use for use in result.columns if use.kind == kind and (use.role != "target" or use.note)]
        names = [
            f"{use.name} ({use.note})" if use.note and not use.note.startswith("not in ") else use.name
            for use in sorted(columns, key=lambda use: not use.note)
        ]
        if names:
            lines.append((label, listing(names, 8), "dim"))
    if lines := lines + [("Note", note, "dim") for note in result.notes]:
        yield _labelled(lines, "dim")


def _figure(value: float | None) -> str:
    return f"{value:.4g}" if value and abs(value) >= 1e7 else number(value)


def _text(words: str, style: str = "") -> Text:
    return Text(printable(words), style=style)


def _labelled(lines: Iterable[tuple[str, str, str]], label_style: str = "") -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for label, words, style in lines:
        grid.add_row(_text(label, label_style), _text(words, style))
    return grid


def _table(header: Sequence[str], rows: Iterable[Sequence[str]], left: int) -> Table:
    table = Table(box=None, pad_edge=False, padding=(0, 1), header_style="bold")
    for place, title in enumerate(header):
        table.add_column(title, justify="left" if place < left else "right", no_wrap=place >= left, overflow="fold")
    for row in rows:
        table.add_row(*map(_text, row))
    return table

"""The summary in a terminal: about thirty lines at 80 columns, in the order and the words of the report."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from foldwise.errors import listing
from foldwise.present import answer, text
from foldwise.present.scores import comparison_lines, score_lines
from foldwise.present.steps import leading_steps
from foldwise.present.text import number, p_value, printable, r_squared, signed, with_interval
from foldwise.results import ErrorEstimate, Result, Score

MOST_CANDIDATES, MOST_STEPS, MOST_COSTS = 3, 5, 8
MOST_TERMS, MOST_FORMULA_TERMS = 12, 30
WIDTH = 80

type Line = tuple[str, str, str]  # a label, its words and their style
type Section = Iterator[RenderableType]


def summary(result: Result) -> RenderableType:
    """A model that the user named starts with its terms. One that the search chose starts with its error."""
    title = _text(f"{result.formula or result.target}: {result.model}; {result.rows:,} rows", "bold")
    terms = [list(section(result)) for section in (_coefficients, _additive, _tests)] if result.named else []
    sections: list[Iterable[RenderableType]]
    if any(terms):
        sections = [[title], *terms, _error(result), _findings(result)]
    else:
        kind = _text(f"The model is {answer.kind_of(result)}.")
        sections = [[title, kind], _error(result), _findings(result), _drivers(result)]
    return _joined([*sections, _studies(result), _leaderboard(result), _reading(result)])


def score_summary(scores: Mapping[str, Score]) -> RenderableType:
    def lines(pairs: Sequence[tuple[str, str]]) -> list[RenderableType]:
        return [_labelled((*pair, "") for pair in pairs)] if pairs else []

    each = [[_text(f"{name}: {one.target}", "bold"), *lines(score_lines(one))] for name, one in scores.items()]
    return _joined([*each, lines(comparison_lines(scores))])


def plain(printed: RenderableType) -> str:
    buffer = io.StringIO()
    Console(file=buffer, width=WIDTH, color_system=None, force_jupyter=False).print(printed)
    return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines())


def _joined(sections: Iterable[Iterable[RenderableType]]) -> RenderableType:
    filled = [parts for section in sections if (parts := list(section))]
    return Group(*[part for parts in filled for part in (Text(), *parts)][1:])


def _error(result: Result) -> Section:
    tested = [(f"On {one.rows:,} test rows", _test_error(result, one), "bold") for one in [result.test] if one]
    if not (error := result.error):
        r2 = result.statistics.get("r2")
        fitted = [] if r2 is None else [("On the training rows", f"R2 {r_squared(r2)}", "")]
        yield _labelled([("Error on new rows", "not measured, under --cv none", "bold cyan"), *fitted, *tested])
        return
    lines = _quantile_error(result, error) or _usual_error(result, error)
    lines += [(f"Last-{what} baseline", f"RMSE {words}", "") for what, words in text.naive_forecasts(error).items()]
    if result.response != result.target:
        lines.append(("In the units of", f"{result.target}, as predictions are", ""))
    lines.append(("Holds for", answer.scope_of(result), ""))
    if apart := result.new_groups:
        lines.append(
            ("Error on new groups", f"RMSE {with_interval(apart)}, for a new {text.subject_of(result)}", "bold cyan")
        )
    yield _labelled([*lines, *tested, ("Measured by", f"{error.method}. {text.measure_caption(result)}", "dim")])


def _test_error(result: Result, test: ErrorEstimate) -> str:
    if answer.quantile_of(result) is None or test.loss is None:
        return f"RMSE {with_interval(test)}"
    return f"pinball loss {number(test.loss / 2)}"


def _usual_error(result: Result, error: ErrorEstimate) -> list[Line]:
    own, first = answer.Misses.of(result), f"RMSE {with_interval(error)}, R2 {r_squared(error.r2)}"
    if error.heavy_tailed:
        first = f"MAE {number(error.mae)}; a few huge errors rule the RMSE of {with_interval(error)}"
    lines = [
        ("Error on new rows", first, "bold cyan"),
        ("Misses", f"half are within {number(own.half, 3)}, and nine in ten within {number(own.most, 3)}", ""),
        ("Guessing the mean", f"RMSE {number(error.baseline_rmse)}", ""),
    ]
    if error.loss is not None:
        lines.append(
            ("Absolute loss", f"{number(error.loss)}; {number(error.baseline_loss)} for the best constant", "")
        )
    return lines


def _quantile_error(result: Result, error: ErrorEstimate) -> list[Line]:
    if (quantile := answer.quantile_of(result)) is None or error.loss is None or error.baseline_loss is None:
        return []
    loss = f"pinball loss {number(error.loss / 2)}; {number(error.baseline_loss / 2)} for the best constant"
    below = f"{answer.share_below(result):.1%} stayed under their prediction, for an aim of {100 * quantile:g}%"
    return [("Error on new rows", loss, "bold cyan"), ("Held-out rows", below, "")]


def _drivers(result: Result) -> Section:
    if steps := leading_steps(result, MOST_STEPS):
        rows = [(one.term, one.change, one.worth, one.interval, number(one.importance, 3)) for one in steps]
        yield _table(["What drives it", "Step", "Worth", "95% interval", "Importance"], rows, left=2)
    if (additive := result.additive) and not additive.terms.is_empty():
        terms = listing(text.leading_terms(additive, 3)["term"])
        close = (
            f"An additive model is close (RMSE {number(additive.cv_rmse)}). " if additive.model != result.model else ""
        )
        yield _text(f"{close}Its widest-ranging terms are {terms}.", "dim")


def _studies(result: Result) -> Section:
    if result.drop_costs is not None and result.drop_costs.height:
        costs = result.drop_costs.head(MOST_COSTS).rows()
        rows = [
            (term, number(rmse), signed(cost), f"{signed(low)} to {signed(high)}")
            for term, rmse, cost, low, high in costs
        ]
        yield _table(["Without", "RMSE", "Cost", "90% interval"], rows, left=1)
    if words := answer.more_rows(result):
        yield _text(words)


def _leaderboard(result: Result) -> Section:
    if result.leaderboard.height < 2 or not result.error:
        return
    board = text.best_of_each(result)
    if board["model"].n_unique() == 1 or set(board["model"]) in ({"mean", "ols"}, {"mean", "bayes"}):
        shown = board.sort("degree")  # a table of degrees reads best whole and in order
    else:
        shown = text.leaders(result, MOST_CANDIDATES)
        shown = shown.filter((shown["model"] != "mean") | shown["chosen"])
    by_loss, rows = text.by_absolute_loss(board), []
    for row in shown.iter_rows(named=True):
        name = ("* " if row["chosen"] else "~ " if row["tied"] else "  ") + text.candidate_name(row)
        errors = [number(row[one] ** 0.5, 5) for one in ("train_mse", "cv_mse")]
        rows.append([name, number(row["alpha"], 2), *errors, *[number(row["cv_loss"])] * by_loss])
    yield _table(["Compared", "alpha", "Train RMSE", "Held-out RMSE", *["Abs. loss"] * by_loss], rows, left=1)
    quoted = f"These served to choose; quote {number(result.error.rmse)}."
    yield _text(f"* chosen of {result.leaderboard.height:,}, ~ tied. {quoted} {text.choice_caption(result)}", "dim")


def _coefficients(result: Result) -> Section:
    if (table := result.coefficients).is_empty() or not text.has_own_coefficients(result):
        if result.estimation.absorbed:
            yield _text(text.coefficients_caption(result), "dim")
        return
    shown = text.clearest(table, MOST_FORMULA_TERMS if result.formula else MOST_TERMS, result.named)
    columns = {"estimate": "Estimate", "std_error": "Std error", "low": "95% low", "high": "95% high", "p_value": "p"}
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
    if caption := more + text.coefficients_caption(result):
        yield _text(caption, "dim")


def _additive(result: Result) -> Section:
    if not result.additive or result.additive.terms.is_empty():
        return
    shown, rows = text.leading_terms(result.additive, MOST_FORMULA_TERMS if result.formula else MOST_TERMS), []
    for term, _, edf, variance in shown.rows():
        shape = "no effect" if edf < 1e-6 else "a line" if edf == 1 and variance is None else ""
        rows.append([term, shape, f"{edf:.2f}", "" if variance is None else number(variance**0.5)])
    yield _table(
        ["Term", "", "Effective df", "SD between labels" * shown["variance"].is_not_null().any()], rows, left=2
    )
    more = f" All {result.additive.terms.height:,} terms are in --json." * (result.additive.terms.height > shown.height)
    noise = f"The noise has SD {number(result.additive.noise_variance**0.5)}. The report draws the curves."
    yield _text(f"{text.additive_caption(result)} {noise}{more}".strip(), "dim")


def _tests(result: Result) -> Section:
    """Show a joint test for each term of a formula that has several coefficients."""
    tests = [row for row in result.estimation.anova.iter_rows(named=True) if row["df"] > 1]
    if not (result.formula and text.has_own_coefficients(result)):
        return
    if rows := [
        [row["term"], f"{row['df']:,}", number(row["f"]), p_value(row["p_value"])] for row in tests[:MOST_TERMS]
    ]:
        yield _table(["Joint test", "df", "F", "p"], rows, left=1)
        if any(":" in term for term in result.estimation.anova["term"]):
            yield _text(text.INTERACTION_CAPTION, "dim")


def _findings(result: Result) -> Section:
    """Show the first finding of each kind in full, and only name the columns of the others."""
    lines = []
    for code in dict.fromkeys(finding.code for finding in result.findings):
        first, *rest = (finding for finding in result.findings if finding.code == code)
        others = dict.fromkeys(name for one in rest for name in one.columns if name not in first.columns)
        further = "Further findings of this kind concern" if rest[1:] else "A further finding of this kind concerns"
        also = f" {further} {listing(others)}." * bool(others)
        lines.append((code, first.message + also, ""))
    if lines:
        yield _labelled(lines, "bold yellow")


def _reading(result: Result) -> Section:
    lines = []
    for kind, label in {"number": "Numbers", "category": "Categories", "date": "Dates", "ignored": "Not used"}.items():
        columns = [use for use in result.columns if use.kind == kind and (use.role != "target" or use.note)]
        names = [
            f"{use.name} ({use.note})" if use.note and not use.note.startswith("not in ") else use.name
            for use in sorted(columns, key=lambda use: not use.note)
        ]
        if names:
            lines.append((label, listing(names, max(5, sum(use.note != "" for use in columns[:8]))), "dim"))
    if lines := lines + [("Note", note, "dim") for note in result.notes]:
        yield _labelled(lines, "dim")


def _figure(value: float | None) -> str:
    return f"{value:.4g}" if value and abs(value) >= 1e7 else number(value)


def _text(words: str, style: str = "") -> Text:
    return Text(printable(words), style=style)


def _labelled(lines: Iterable[Line], label_style: str = "") -> Table:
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

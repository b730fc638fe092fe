"""The regression table of a paper: several fits' coefficients in columns, as text, Markdown, LaTeX or HTML."""

import html
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from rich.cells import cell_len

from foldwise.errors import listing
from foldwise.present.answer import scope_of
from foldwise.present.text import error_kind, has_own_coefficients, number, printable, r_squared
from foldwise.results import Result

STARS = (0.05, 0.01, 0.001)
LATEX = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
}


@dataclass(frozen=True)
class Cell:
    text: str = ""
    stars: int = 0
    is_number: bool = False


type Row = list[Cell]


@dataclass(frozen=True)
class Layout:
    head: list[Row]
    body: list[Row]
    foot: list[Row]
    notes: list[str]


def side_by_side(fits: dict[str, Result]) -> Layout:
    results = list(fits.values())
    by_term = [{_key(row, one): row for row in one.coefficients.iter_rows(named=True)} for one in results]
    body = []
    for term in dict.fromkeys(term for rows in by_term for term in rows):
        estimates, errors = zip(*(_coefficient(rows.get(term)) for rows in by_term), strict=True)
        name = next(rows[term]["term"] for rows in by_term if term in rows)
        body += [[Cell(printable(name)), *estimates], [Cell(), *errors]]
    head = [_row("", list(fits)), _row("Response", [one.response for one in results])]
    foot = [_row(title, words) for title, words in _facts(results) if any(words)]
    stars = ", ".join(f"{'*' * count} p < {level:g}" for count, level in enumerate(STARS, 1))
    notes = [f"Standard errors are in brackets. {stars}."]
    references: dict[str, dict[str, list[str]]] = {}
    for title, fit in fits.items():
        for name, label in fit.estimation.references.items():
            references.setdefault(name, {}).setdefault(label, []).append(title)
    against = [
        f"{name}={label}" + f" in {listing(titles)}" * (len(labels) > 1)
        for name, labels in references.items()
        for label, titles in labels.items()
    ]
    notes += [f"Reference labels: {'; '.join(against)}."] * bool(against)
    return Layout(head, body, foot, [*map(printable, notes)])


def _key(row: dict[str, Any], fit: Result) -> tuple[str, ...]:
    """Identify a term across fits, so that the interactions a:b and b:a share a row."""
    return tuple(sorted(row["term"].split(":"))) if fit.formula and ":" in (row["column"] or "") else (row["term"],)


def _row(title: str, words: list[str]) -> Row:
    return [Cell(printable(text)) for text in (title, *words)]


def _coefficient(row: dict[str, Any] | None) -> tuple[Cell, Cell]:
    if row is None:
        return Cell(), Cell()
    if row["estimate"] is None:
        return Cell("absorbed"), Cell()
    stars = sum(row["p_value"] is not None and row["p_value"] < level for level in STARS)
    error = f"({number(row['std_error'])})" if row["std_error"] is not None else "(unknown)"
    return Cell(number(row["estimate"]), stars, True), Cell(error, 0, True)


def _facts(results: list[Result]) -> Iterator[tuple[str, list[str]]]:
    estimations = [one.estimation for one in results]
    if any(one.model != "least squares" for one in estimations):
        yield "Model", [one.model for one in estimations]
    for name in dict.fromkeys(name for one in estimations for name in one.absorbed):
        yield f"Fixed effects: {name}", ["yes" if name in one.absorbed else "no" for one in estimations]
    weights = [next((use.name for use in one.columns if use.role == "weights"), "") for one in results]
    yield "Weights", [name or "none" for name in weights] if any(weights) else []
    yield "Standard errors", [error_kind(one) for one in estimations]
    yield "Rows", [f"{one.rows:,}" for one in estimations]
    for title, key in (("R2", "r2"), ("Within R2", "within_r2")):
        yield title, ["" if (value := one.statistics.get(key)) is None else r_squared(value) for one in estimations]
    yield "Held-out RMSE", [number(_held_out_rmse(one)) for one in results]
    scopes = [scope_of(one) if one.error else "" for one in results]
    yield "Which holds for", scopes if len({*scopes} - {""}) > 1 else []
    if any(one.response != one.target and _held_out_rmse(one) is not None for one in results):
        yield "In the units of", ["" if _held_out_rmse(one) is None else one.target for one in results]


def _held_out_rmse(result: Result) -> float | None:
    """The error of the model whose coefficients are shown, if it is known in the target's units."""
    if has_own_coefficients(result):
        return result.error.rmse if result.error else None
    return result.estimation.cv_rmse if result.response == result.target else None


def _as_text(layout: Layout) -> str:
    def words(cell: Cell, place: int) -> str:
        return cell.text + ("*" * cell.stars).ljust(len(STARS)) * bool(place)

    parts = [
        [[words(cell, k) for k, cell in enumerate(row)] for row in part]
        for part in (layout.head, layout.body, layout.foot)
    ]
    widths = [max(map(cell_len, column)) for column in zip(*(row for part in parts for row in part), strict=True)]

    def line(row: list[str]) -> str:
        first, *gaps = (" " * (width - cell_len(text)) for text, width in zip(row, widths, strict=True))
        return "  ".join([row[0] + first, *(gap + text for gap, text in zip(gaps, row[1:], strict=True))]).rstrip()

    rule = "-" * (sum(widths) + 2 * len(widths) - 2)
    return "\n".join([*(text for part in parts for text in (*map(line, part), rule)), *layout.notes])


def _as_markdown(layout: Layout) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|~^$&@#!]|:(?=//|\w+:)|(?<=www)\.)", r"\\\1", text)

    def line(row: Row) -> str:
        return (
            "|"
            + "|".join(f" {words} " if (words := escaped(cell.text + "*" * cell.stars)) else " " for cell in row)
            + "|"
        )

    first, *rest = (*layout.head, *layout.body, *layout.foot)
    return "\n".join(
        [line(first), "|:--|" + "--:|" * (len(first) - 1), *map(line, rest), "", *map(escaped, layout.notes)]
    )


def _as_latex(layout: Layout) -> str:
    def escaped(text: str) -> str:
        return text.translate(str.maketrans(LATEX))

    def written(cell: Cell) -> str:
        text = cell.text.replace("-", "$-$") if cell.is_number else re.sub(r"^\*", "{*}", escaped(cell.text))
        return text + f"$^{{{'*' * cell.stars}}}$" * bool(cell.stars)

    head, body, foot = (
        [" & ".join(map(written, row)) + r" \\" for row in part] for part in (layout.head, layout.body, layout.foot)
    )
    lines = [rf"\begin{{tabular}}{{l{'c' * (len(layout.head[0]) - 1)}}}", r"\toprule", *head, r"\midrule", *body]
    lines += [
        r"\midrule",
        *foot,
        r"\bottomrule",
        r"\end{tabular}",
        "",
        rf"{{\footnotesize {escaped(' '.join(layout.notes))}}}",
    ]
    return "\n".join(lines)


def _as_html(layout: Layout) -> str:
    def written(cell: Cell, tag: str, side: str) -> str:
        stars = f"<sup>{'*' * cell.stars}</sup>" * bool(cell.stars)
        return f'<{tag} style="text-align: {side}; padding: 0 .6em">{html.escape(cell.text)}{stars}</{tag}>'

    def section(name: str, rows: list[Row], tag: str) -> str:
        lines = (
            "".join([written(first, "th", "left"), *(written(one, tag, "center") for one in rest)])
            for first, *rest in rows
        )
        return "\n".join(
            [f'<{name} style="border-block: 1px solid">', *(f"<tr>{one}</tr>" for one in lines), f"</{name}>"]
        )

    caption = f'<caption style="caption-side: bottom; text-align: left">{html.escape(" ".join(layout.notes))}</caption>'
    sections = (
        section("thead", layout.head, "th"),
        section("tbody", layout.body, "td"),
        section("tfoot", layout.foot, "td"),
    )
    return "\n".join(['<table style="border-collapse: collapse">', caption, *sections, "</table>"])


FORMATS: dict[str, Callable[[Layout], str]] = {
    "text": _as_text,
    "markdown": _as_markdown,
    "latex": _as_latex,
    "html": _as_html,
}

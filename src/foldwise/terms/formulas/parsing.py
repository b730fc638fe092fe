"""From the text of a formula to trees of expressions. Operators have R's precedence."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from foldwise.errors import FoldwiseError
from foldwise.tables.expressions import Expression

if TYPE_CHECKING:
    from lark import Lark

MOST_CHARACTERS = 100_000
MOST_DEPTH = 50
GRAMMAR = r"""
    formula: comparison "~" comparison ("|" comparison)?
    list: comparison ("," comparison)*
    ?comparison: sum (COMPARES sum)?        -> chain
    ?sum: product ((PLUS | MINUS) product)* -> chain
    ?product: pair (TIMES pair)*            -> chain
    ?pair: signed (COLON signed)*           -> chain
    ?signed: power | PLUS signed -> plus | MINUS signed -> negate
    ?power: atom (POWER signed)?            -> chain
    ?atom: NUMBER -> number
        | (NAME | QUOTED) -> column
        | TEXT -> text
        | "." -> dot
        | NAME "(" comparison ("," comparison)* ")" -> call
        | "(" comparison ")" -> group
    COMPARES: /[=!<>]=|[<>=]/
    PLUS: "+"
    MINUS: /[-\u2212]/
    TIMES: /\*(?!\*)|\//
    COLON: ":"
    POWER: "^" | "**"
    NUMBER.2: /(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?(?![\w.])/
    NAME: /\w[\w.]*/
    QUOTED: /`[^`]+`/
    TEXT: /"[^"]*"|'[^']*'/
    %ignore /\s+/
"""
SPELLINGS = {"**": "^", "\N{MINUS SIGN}": "-"}


@dataclass(frozen=True)
class Written:
    """Something that a user wrote in the language of formulas."""

    text: str
    what: str = "The formula"

    def mistake(self, start: int, problem: str, remedy: str) -> FoldwiseError:
        """An error that points to a place in the text."""
        before = self.text[:start].rstrip()
        after = f", after {'...' * (len(before) > 30) + before[-30:]!r}" if before else ""
        return FoldwiseError(f"{self.what} {problem} at character {start + 1}{after}. {remedy}")

    def formula(self) -> tuple[Expression, ...]:
        """The left side, the right side and, if there is one, what follows the bar."""
        if "~" not in self.text:
            raise FoldwiseError(f"{self.what} {self.text!r} has no '~'. Write it as in 'price ~ area + log(age)'.")
        return _parsed_formula(self)

    def expressions(self, masked: str | None = None) -> tuple[Expression, ...]:
        """Those that commas separate. `masked` is a text of the same length to parse instead."""
        return self.parsed("list", masked or self.text)

    def parsed(self, start: str, text: str) -> tuple[Expression, ...]:
        from lark import UnexpectedInput

        if len(self.text) > MOST_CHARACTERS:
            raise FoldwiseError(f"{self.what} is over {MOST_CHARACTERS:,} characters long. A '.' means every column.")
        try:
            return tuple(self._expression(tree, 0) for tree in _parser().parse(text, start).children)
        except UnexpectedInput as error:
            token = getattr(error, "token", None)
            if token is not None and token.type == "$END":
                raise self.mistake(len(self.text), "ends too soon", "Check for an open bracket or operator.") from None
            place, remedy = error.pos_in_stream or 0, "Put backticks round a name that has spaces or signs in it."
            if token == "|":
                remedy = "Fixed effects go last, after one bar. For lme4's (1 | g), write re(g)."
            raise self.mistake(place, f"has an unexpected {str(token or self.text[place])!r}", remedy) from None

    def _expression(self, tree: Any, depth: int) -> Expression:
        while tree.data in ("chain", "plus") and len(tree.children) < 3:
            tree = tree.children[-1]
        start, first, kind = tree.meta.start_pos, tree.children[0] if tree.children else "", str(tree.data)
        if depth > MOST_DEPTH:
            raise self.mistake(start, f"is nested more than {MOST_DEPTH} deep", "Compute that part in the table.")
        inner = [child for child in tree.children if hasattr(child, "data")]
        arguments = tuple(self._expression(child, depth + 1) for child in inner)
        written = " ".join(self.text[start : tree.meta.end_pos].split())
        if kind == "group":
            return arguments[0]
        if kind == "chain":
            return self._chained(arguments, tree.children[1::2], written, start)
        word = "" if arguments else first[1:-1] if first[:1] in "`'\"" else str(first)
        return Expression(str(first) if kind == "call" else kind, arguments, word, written, start)

    def _chained(self, operands: tuple[Expression, ...], signs: list[str], written: str, start: int) -> Expression:
        """Operands from left to right. A sum keeps them side by side, so that a long formula is not a deep tree."""
        signs = [SPELLINGS.get(sign, str(sign)) for sign in signs]
        if signs[0] in "+-":
            signed = (
                one if sign == "+" else Expression("negate", (one,), "", f"-{one.written}", one.start)
                for sign, one in zip(["+", *signs], operands, strict=True)
            )
            return Expression("+", tuple(signed), "", written, start)
        if len(signs) > MOST_DEPTH:
            raise self.mistake(start, f"has a run of over {MOST_DEPTH} operators", "Compute that part in the table.")
        whole = operands[0]
        for sign, one in zip(signs, operands[1:], strict=True):
            whole = Expression(sign, (whole, one), "", f"{whole.written}{sign}{one.written}", start)
        return replace(whole, written=written)


def columns_named(expressions: Iterable[Expression]) -> list[str]:
    return [name for one in expressions for name in one.reads]


def by_use(right: Expression, effects: Expression | None = None) -> tuple[list[str], list[str]]:
    """The columns that a formula asks to have as labels, and those that it uses in any other way."""
    labels: list[str] = []
    others: list[str] = []

    def sort(one: Expression, as_labels: bool) -> None:
        if one.operation == "column":
            (labels if as_labels else others).append(one.word)
        for argument in one.arguments:
            sort(argument, one.operation in ("C", "factor", "re") or (as_labels and one.operation in ("+", ":", "^")))

    sort(right, False)
    if effects:
        sort(effects, True)
    return labels, others


def uses(expressions: Iterable[Expression], *operations: str) -> bool:
    return any(part.operation in operations for one in expressions for part in one.parts())


@lru_cache(maxsize=1)
def _parsed_formula(written: Written) -> tuple[Expression, ...]:
    """A fit asks several times: for the columns to read, and then for what they mean."""
    return written.parsed("formula", written.text)


@cache
def _parser() -> "Lark":
    from lark import Lark

    return Lark(GRAMMAR, start=["formula", "list"], parser="lalr", propagate_positions=True)

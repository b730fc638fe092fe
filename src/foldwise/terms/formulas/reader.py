"""Reading a parsed formula against a table: R's algebra of terms, and the check of every name and argument."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from foldwise.errors import suggestion
from foldwise.tables.expressions import COMPARISONS, FUNCTIONS, LABELS, OPERATIONS, Expression
from foldwise.tables.table import Column, Table, name_key
from foldwise.terms.formulas.formula import KNOTS, SMOOTH_USAGE, Formula, FormulaTerm, Variable, consistent
from foldwise.terms.formulas.parsing import Written
from foldwise.terms.recipes import MOST_DEGREE

SPECIAL = ("C", "poly", "s", "re")  # functions that make terms, and not numbers
MOST_TERMS = 5000
SURFACE_KNOTS, MOST_SURFACE_KNOTS, MOST_KNOTS = 6, 25, 200


def read_formula(text: str, table: Table, reserved: Collection[str]) -> Formula:
    """A dot stands for every column that has no other role. `reserved` names those that options have taken."""
    left, right, *effects = (written := Written(text)).formula()
    reader = Reader(written, table)
    response, absorbed = reader.number(left), tuple(reader.effects(effects[0])) if effects else ()
    taken = {*reserved, *response.reads, *(name for one in absorbed for name in one.reads)}
    terms = replace(reader, others=tuple(one for one in table.columns if one.name not in taken)).terms(right, [()])
    for one in (*(variable.expression for term in terms for variable in term), *absorbed):
        if response.reads and set(response.reads) <= set(one.reads):
            remedy = "A model that reads its target predicts nothing. Take it from the right side."
            raise written.mistake(one.start, f"uses its target {response.reads[0]!r} again", remedy)
    ordered = sorted(filter(None, consistent(terms, written)), key=len)
    return Formula(response, tuple(ordered), () in terms or bool(absorbed), absorbed)


@dataclass(frozen=True)
class Reader:
    """Checks expressions against a table, and spells their columns as it does."""

    written: Written
    table: Table
    others: tuple[Column, ...] = ()  # that a dot stands for

    def number(self, one: Expression) -> Expression:
        """Arithmetic, which must give a number for each row."""
        found = self._arithmetic(one)
        if not found.reads:
            raise self.written.mistake(one.start, f"has the constant {one.written!r}", "Name a column there.")
        return found

    def terms(self, one: Expression, earlier: list[FormulaTerm] | None = None) -> list[FormulaTerm]:
        """The terms that an expression adds to the earlier ones, or takes from them."""
        found = earlier or []
        for part in one.arguments if one.operation == "+" else [one]:
            removes, part = (True, part.arguments[0]) if part.operation == "negate" else (False, part)
            if part.operation == "number" and float(part.word) == 0:
                removes, part = not removes, replace(part, word="1")
            given = self._operand(part)
            gone = {*map(frozenset, given)}
            found = [term for term in found if frozenset(term) not in gone] if removes else [*found, *given]
        return _distinct(found)

    def effects(self, one: Expression) -> Iterable[Expression]:
        """Each is a column, or the combinations of several, written a:b."""
        for part in dict.fromkeys(one.arguments if one.operation == "+" else [one]):
            if part.operation in ("*", "/", "negate"):
                remedy = "Join effects with +, and write a:b for a level for each combination."
                raise self.written.mistake(part.start, f"has {part.written!r} among its fixed effects", remedy)
            factors = tuple(self._variable(factor).expression for factor in _joined_by(part, (":", "^")))
            yield _combined(factors)

    def _operand(self, one: Expression) -> list[FormulaTerm]:
        match one.operation:
            case "+" | "negate":
                return self.terms(one)
            case "dot":
                return [(self._variable(Expression("column", (), each.name, start=one.start)),) for each in self.others]
            case "s":
                return self._smooth(one)
            case "number" if float(one.word) == 1:
                return [()]
            case ":" | "*" | "/":
                left, right = map(self._operand, one.arguments)
                if one.operation == "/":  # b within a
                    return left + self._crossed([tuple(variable for term in left for variable in term)], right, one)
                return (left + right) * (one.operation == "*") + self._crossed(left, right, one)
            case "^":
                found = base = self._operand(one.arguments[0])
                if len(base) < 2:
                    remedy = f"For a power, write I({one.written}) or poly({one.arguments[0].written}, N)."
                    raise self.written.mistake(one.start, f"has {one.written!r}, where ^ crosses terms,", remedy)
                for _ in range(1, min(self._degree(one.arguments[1]), len(base))):
                    found = _distinct(found + self._crossed(found, base, one))
                return found
        return [(self._variable(one),)]

    def _smooth(self, one: Expression) -> list[FormulaTerm]:
        """A curve for each label brings those labels' levels with it, and a surface a curve in each of its columns."""
        given = {part.arguments[0].word: part.arguments[1] for part in one.arguments if part.operation == "="}
        columns = [self._curved(part) for part in one.arguments if part.operation != "="]
        basis, period, knots = (given.pop(name, None) for name in ("bs", "period", "k"))
        cyclic = bool(period or (basis and basis.word == "cc"))
        if given.keys() - {"by"} or len(columns) not in (1, 2 - cyclic) or (basis and basis.word not in ("cr", "cc")):
            raise self.written.mistake(one.start, "has a smooth that it cannot read", f"Write {SMOOTH_USAGE}.")
        most = MOST_SURFACE_KNOTS if columns[1:] else MOST_KNOTS
        if knots and not (knots.operation == "number" and float(knots.word) in range(3, most + 1)):
            raise self.written.mistake(knots.start, "needs a number of knots", f"It is from 3 to {most}.")
        if period and not (period.operation == "number" and 0 < float(period.word) < 1e100):
            raise self.written.mistake(period.start, "needs a period", "It is a positive number, as in period=24.")
        count = int(float(knots.word)) if knots else SURFACE_KNOTS if columns[1:] else KNOTS
        length = float(period.word) if period else 0.0 if cyclic else None
        curves = tuple(Variable(column, knots=count, period=length) for column in columns)
        terms = _distinct([*((curve,) for curve in curves), tuple(dict.fromkeys(curves))])
        if "by" not in given:
            return terms
        by = self._variable(given["by"])
        return [(by,), *((*term, by) for term in terms)]

    def _curved(self, one: Expression) -> Expression:
        """What a curve is of: a number, or a date as its days."""
        if one.operation == "column" and (column := self._column(one)).kind == "date":
            return replace(one, word=column.name)
        return self.number(one)

    def _crossed(self, left: list[FormulaTerm], right: list[FormulaTerm], one: Expression) -> list[FormulaTerm]:
        if len(left) * len(right) > 4 * MOST_TERMS:
            raise self.written.mistake(one.start, f"has over {MOST_TERMS:,} interactions", "Cross fewer columns.")
        return _distinct(tuple(dict.fromkeys(a + b)) for a in left for b in right)

    def _variable(self, one: Expression) -> Variable:
        if one.operation in ("C", "factor"):
            inner, reference = self._arguments(one, "ref", 'C(x) or C(x, ref="office")')
            if reference and reference.operation == "column" and reference.word.lower() in ("true", "false"):
                reference = replace(reference, operation="text")
            if reference and reference.operation not in ("text", "number", "negate"):
                raise self.written.mistake(reference.start, "needs a label", f'Quote it: ref="{reference.written}".')
            label = (reference.word if reference.operation == "text" else reference.written) if reference else None
            return Variable(self._variable(inner).expression, True, label)
        if one.operation == "re" and len(one.arguments) == 1:
            factors = tuple(self._variable(factor).expression for factor in _joined_by(one.arguments[0], (":",)))
            return Variable(_combined(factors), True, shrunk=True)
        if one.operation == "poly":
            inner, degree = self._arguments(one, "degree", "poly(x, 3)")
            return Variable(self._curved(inner), degree=self._degree(degree or one))
        if one.operation == "column":
            return Variable(replace(one, word=(column := self._column(one)).name), column.kind == "category")
        if one.operation in COMPARISONS or one.operation == "=":
            raise self.written.mistake(one.start, f"has {one.written!r} outside I()", "Write it as in I(age > 65).")
        return Variable(self.number(one))

    def _arguments(self, call: Expression, keyword: str, usage: str) -> tuple[Expression, Expression | None]:
        first, *rest = call.arguments
        if rest and rest[0].operation == "=" and rest[0].arguments[0].word == keyword:
            rest[0] = rest[0].arguments[1]
        if rest[1:] or (rest and rest[0].operation == "="):
            raise self.written.mistake(
                rest[-1].start, f"has an unknown argument of {call.operation}", f"Write {usage}."
            )
        return first, rest[0] if rest else None

    def _degree(self, one: Expression) -> int:
        if not (one.operation == "number" and float(one.word) in range(1, MOST_DEGREE + 1)):
            remedy = f"It is a whole number from 1 to {MOST_DEGREE}, as in poly(x, 3)."
            raise self.written.mistake(one.start, "needs a degree", remedy)
        return int(float(one.word))

    def _arithmetic(self, one: Expression) -> Expression:
        kinds = [argument.operation for argument in one.arguments]
        if one.operation in ("==", "!=") and sorted(kinds) == ["column", "text"]:
            column, label = sorted(one.arguments, key=lambda argument: argument.operation)
            if (found := self._column(column)).kind == "category":
                return replace(one, arguments=(replace(column, word=found.name), label))
        if one.operation == "column":
            if (found := self._column(one)).kind != "number" and not found.problem:
                holds = "dates" if found.kind == "date" else "labels"
                raise self.written.mistake(
                    one.start, f"needs numbers, but {found.name!r} holds {holds},", "Give it a term of its own."
                )
            return replace(one, word=found.name)
        if one.operation not in (*OPERATIONS, "number"):
            if one.arguments and one.operation.isidentifier() and one.operation not in SPECIAL:
                remedy = suggestion(one.operation, [*SPECIAL, *FUNCTIONS])
                if one.operation == "offset":
                    remedy = "Subtract an offset from the target instead, as in I(y - x) ~ a + b."
                raise self.written.mistake(one.start, f"has the unknown function {one.operation!r}", remedy)
            raise self.written.mistake(one.start, f"has {one.written!r} where a number belongs", "Name a column there.")
        if one.operation in FUNCTIONS and len(kinds) > 1:
            raise self.written.mistake(
                one.arguments[1].start, "has one argument too many", f"{one.operation} takes one."
            )
        return replace(one, arguments=tuple(map(self._arithmetic, one.arguments)))

    def _column(self, one: Expression) -> Column:
        names = [column.name for column in self.table.columns]
        if one.word not in names and name_key(one.word) not in map(name_key, names):
            why = [note for note in self.table.notes if note.startswith("No header") or repr(one.word) in note]
            remedy = " ".join([*why, suggestion(one.word, names)])
            raise self.written.mistake(one.start, f"names {one.word!r}, which is not in the table,", remedy)
        return self.table.find([one.word])[0]


def _combined(factors: tuple[Expression, ...]) -> Expression:
    """A label for each combination of the factors' values."""
    name = ":".join(factor.name for factor in factors)
    return factors[0] if len(factors) == 1 else Expression(LABELS, factors, "", name, factors[0].start)


def _joined_by(one: Expression, signs: tuple[str, ...]) -> list[Expression]:
    return [part for side in one.arguments for part in _joined_by(side, signs)] if one.operation in signs else [one]


def _distinct(terms: Iterable[FormulaTerm]) -> list[FormulaTerm]:
    """a:b and b:a are one term."""
    first: dict[frozenset[Variable], FormulaTerm] = {}
    for term in terms:
        first.setdefault(frozenset(term), term)
    return list(first.values())

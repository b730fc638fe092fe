"""What a formula means for a table: its response, its terms and its absorbed effects."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from foldwise.errors import suggestion
from foldwise.tables.expressions import COMPARISONS, FUNCTIONS, LABELS, OPERATIONS, Expression
from foldwise.tables.table import Column, Table, name_key
from foldwise.terms.formulas.parsing import Written
from foldwise.terms.formulas.transform import Transform, split_response

SPECIAL = ("C", "poly", "s", "re")  # functions that make terms, and not numbers
MOST_DEGREE = 30
MOST_TERMS = 5000
KNOTS, SURFACE_KNOTS, MOST_KNOTS = 10, 6, 200
SMOOTH_USAGE = "s(x), s(x, k=20), s(x, by=label), s(x, period=24) or s(x, z)"


@dataclass(frozen=True)
class Variable:
    """One factor of a term."""

    expression: Expression
    labels: bool = False
    reference: str | None = None
    degree: int = 1
    knots: int = 0  # if it is a smooth curve
    period: float | None = None  # of a curve that is a cycle; zero is the range of the values
    shrunk: bool = False

    @property
    def plain(self) -> "Variable":
        """The number or labels that it is made from."""
        return Variable(self.expression, self.labels, self.reference)

    @property
    def name(self) -> str:
        return self.expression.name

    @property
    def title(self) -> str:
        return f"poly({self.name}, {self.degree})" if self.degree > 1 else self.name


Product = tuple[Variable, ...]  # a term of the formula; the empty one is the intercept


@dataclass(frozen=True)
class Formula:
    response: Expression
    terms: tuple[Product, ...]  # by rising order
    intercept: bool
    absorbed: tuple[Expression, ...]

    @classmethod
    def of(cls, text: str, table: Table, reserved: Collection[str]) -> "Formula":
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
        ordered = sorted(filter(None, _consistent(terms, written)), key=len)
        return cls(response, tuple(ordered), () in terms or bool(absorbed), absorbed)

    @property
    def target(self) -> Expression:
        """The response in its original units."""
        return split_response(self.response)[0]

    @property
    def transform(self) -> Transform | None:
        return split_response(self.response)[1]

    @property
    def is_additive(self) -> bool:
        return any(one.knots or one.shrunk for one in self.variables)

    def smoothed(self) -> "Formula":
        """With a curve for each plain number, and each set of labels shrunk, that is in no interaction."""
        crossed = {one for term in self.terms if len(term) > 1 for one in term}

        def smooth(one: Variable) -> Variable:
            plain = one not in crossed and one.degree == 1
            return replace(one, knots=KNOTS * (not one.labels), shrunk=one.labels) if plain else one

        return replace(self, terms=tuple(tuple(map(smooth, term)) for term in self.terms))

    def with_effects_as_labels(self) -> "Formula":
        """For a model that cannot absorb them."""
        more = [(Variable(one, labels=True),) for one in self.absorbed]
        return replace(self, terms=tuple(_consistent([*self.terms, *more], Written(""))), absorbed=())

    @property
    def variables(self) -> list[Variable]:
        return list(dict.fromkeys(variable for term in self.terms for variable in term))

    @property
    def inputs(self) -> list[Expression]:
        """Everything that a prediction needs."""
        return list(dict.fromkeys([*(variable.expression for variable in self.variables), *self.absorbed]))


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

    def terms(self, one: Expression, earlier: list[Product] | None = None) -> list[Product]:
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

    def _operand(self, one: Expression) -> list[Product]:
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

    def _smooth(self, one: Expression) -> list[Product]:
        """A curve for each label brings those labels' levels with it, and a surface a curve in each of its columns."""
        given = {part.arguments[0].word: part.arguments[1] for part in one.arguments if part.operation == "="}
        columns = [self.number(part) for part in one.arguments if part.operation != "="]
        basis, period, knots = (given.pop(name, None) for name in ("bs", "period", "k"))
        cyclic = bool(period or (basis and basis.word == "cc"))
        if given.keys() - {"by"} or len(columns) not in (1, 2 - cyclic) or (basis and basis.word not in ("cr", "cc")):
            raise self.written.mistake(one.start, "has a smooth that it cannot read", f"Write {SMOOTH_USAGE}.")
        if knots and not (knots.operation == "number" and float(knots.word) in range(3, MOST_KNOTS + 1)):
            raise self.written.mistake(knots.start, "needs a number of knots", f"It is from 3 to {MOST_KNOTS}.")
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

    def _crossed(self, left: list[Product], right: list[Product], one: Expression) -> list[Product]:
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
            return Variable(self.number(inner), degree=self._degree(degree or one))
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
                raise self.written.mistake(one.start, f"needs numbers, but {found.name!r} holds {holds},", "Check it.")
            return replace(one, word=found.name)
        if one.operation not in (*OPERATIONS, "number"):
            if one.arguments and one.operation.isidentifier() and one.operation not in SPECIAL:
                remedy = suggestion(one.operation, [*FUNCTIONS, *SPECIAL])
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


def _distinct(terms: Iterable[Product]) -> list[Product]:
    """a:b and b:a are one term."""
    first: dict[frozenset[Variable], Product] = {}
    for term in terms:
        first.setdefault(frozenset(term), term)
    return list(first.values())


def _consistent(terms: list[Product], written: Written) -> list[Product]:
    """The terms with one reference for each column of labels, and without a line that a curve has already."""
    references: dict[Expression, str] = {}
    for one in (variable for term in terms for variable in term if variable.reference is not None):
        if references.setdefault(one.expression, one.reference or "") != one.reference:
            raise written.mistake(one.expression.start, f"gives {one.name!r} a second reference", "Keep one.")
    numbers = {one.expression for term in terms for one in term if not one.labels}

    def settled(one: Variable) -> Variable:
        """A column that is both a number and labels needs another name as labels."""
        renamed = Expression(LABELS, (one.expression,), "", f"C({one.name})") if one.expression in numbers else None
        return (
            replace(one, expression=renamed or one.expression, reference=references.get(one.expression))
            if one.labels
            else one
        )

    terms = [tuple(map(settled, term)) for term in terms]
    highest: dict[frozenset[Variable], Product] = {}
    for term in terms:
        if any(one.knots for one in term) and any(one.shrunk for one in term):
            raise written.mistake(term[0].expression.start, "crosses a curve with re()", f"Write {SMOOTH_USAGE}.")
        # Within an interaction, shrunken labels are another term than fixed ones. Alone, they take their place.
        key = frozenset(replace(one.plain, shrunk=one.shrunk and len(term) > 1) for one in term)
        highest[key] = max(
            highest.get(key, term), term, key=lambda some: sum(one.degree + 99 * one.knots + one.shrunk for one in some)
        )
    return list(highest.values())

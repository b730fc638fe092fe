"""What a formula means for a table: its response, its terms and its absorbed effects."""

from dataclasses import dataclass, replace

from foldwise.tables.expressions import LABELS, Expression
from foldwise.terms.formulas.parsing import Written
from foldwise.terms.formulas.transform import Transform, split_response

KNOTS = 10  # of a curve, unless the formula says otherwise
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
    def plain(self) -> Variable:
        """The number or labels that it is made from."""
        return Variable(self.expression, self.labels, self.reference)

    @property
    def name(self) -> str:
        return self.expression.name

    @property
    def title(self) -> str:
        return f"poly({self.name}, {self.degree})" if self.degree > 1 else self.name


type FormulaTerm = tuple[Variable, ...]  # a term of the formula; the empty one is the intercept


@dataclass(frozen=True)
class Formula:
    response: Expression
    terms: tuple[FormulaTerm, ...]  # by rising order
    intercept: bool
    absorbed: tuple[Expression, ...]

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

    def smoothed(self) -> Formula:
        """With a curve for each plain number, and each set of labels shrunk, that is in no interaction."""
        crossed = {one for term in self.terms if len(term) > 1 for one in term}

        def smooth(one: Variable) -> Variable:
            plain = one not in crossed and one.degree == 1
            return replace(one, knots=KNOTS * (not one.labels), shrunk=one.labels) if plain else one

        return replace(self, terms=tuple(tuple(map(smooth, term)) for term in self.terms))

    def with_effects_as_labels(self) -> Formula:
        """For a model that cannot absorb them."""
        more = [(Variable(one, labels=True),) for one in self.absorbed]
        return replace(self, terms=tuple(consistent([*self.terms, *more], Written(""))), absorbed=())

    @property
    def variables(self) -> list[Variable]:
        return list(dict.fromkeys(variable for term in self.terms for variable in term))

    @property
    def inputs(self) -> list[Expression]:
        """Everything that a prediction needs."""
        return list(dict.fromkeys([*(variable.expression for variable in self.variables), *self.absorbed]))


def consistent(terms: list[FormulaTerm], written: Written) -> list[FormulaTerm]:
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
    highest: dict[frozenset[Variable], FormulaTerm] = {}
    for term in terms:
        if any(one.knots for one in term) and any(one.shrunk for one in term):
            raise written.mistake(term[0].expression.start, "crosses a curve with re()", f"Write {SMOOTH_USAGE}.")
        # A cycle is a term of its own, as are shrunken labels in an interaction. Alone, those replace fixed ones.
        key = frozenset(replace(one.plain, period=one.period, shrunk=one.shrunk and len(term) > 1) for one in term)
        both = (*highest.get(key, ()), *term)
        if any(one.knots for one in both) and any(one.degree > 1 for one in both):
            raise written.mistake(term[0].expression.start, "has both s() and poly() of one column", "Keep one.")
        highest[key] = max(highest.get(key, term), term, key=_richness)
    return list(highest.values())


def _richness(term: FormulaTerm) -> tuple[int, int, int]:
    return sum(one.knots for one in term), sum(one.degree for one in term), sum(one.shrunk for one in term)

"""From hypotheses in words, such as "education = 2 * experience", to a matrix of the coefficients' amounts."""

import re
from collections.abc import Sequence

import numpy as np

from foldwise.errors import FoldwiseError, suggestion
from foldwise.linalg.arrays import Floats
from foldwise.results import Estimation, WaldTest
from foldwise.solvers.hypotheses import Sampling
from foldwise.tables.expressions import Expression
from foldwise.terms.formulas.parsing import Written


def wald(hypotheses: str | Sequence[str], estimation: Estimation, sampling: Sampling) -> WaldTest:
    sampling.refuse_bias()
    if not (
        isinstance(hypotheses, str | list | tuple) and all(isinstance(one, str) for one in hypotheses) and hypotheses
    ):
        raise FoldwiseError(f"A hypothesis is text such as 'a = b', not {hypotheses!r}.")
    coefficients, text = estimation.coefficients, hypotheses if isinstance(hypotheses, str) else ", ".join(hypotheses)
    terms = coefficients["term"].to_list()
    for reference in (f"{name}={label}" for name, label in estimation.references.items()):
        if re.search(rf"(?<![\w.:]){re.escape(reference)}(?![\w.:])", text) and not any(
            reference in one for one in terms
        ):
            raise FoldwiseError(f"{reference} is the reference label, so it has no coefficient. Write 0 in its place.")
    reader = _Reader(text, terms)
    rows = np.array([reader.equation(one) for one in reader.parsed])
    amounts, values = rows[:, :-1], -rows[:, -1]
    if len(unknown := np.flatnonzero(amounts.any(axis=0) & np.isnan(sampling.root).any(axis=1))):
        raise FoldwiseError(f"{terms[unknown[0]]!r} has no standard error, so it cannot be tested.")
    if np.linalg.matrix_rank(amounts) < len(amounts):
        raise FoldwiseError(
            "One hypothesis names no coefficient, or follows from or contradicts the others. Remove it."
        )
    if np.isnan((found := sampling.test(amounts, coefficients["estimate"].to_numpy(), values)).f):
        raise FoldwiseError(
            "There are too few clusters, or too little noise, to test that. Test fewer hypotheses at once."
        )
    return found


class _Reader:
    """Terms such as sex=female and x^2 hold operators, so each is first hidden behind a plain name of its length."""

    def __init__(self, text: str, terms: list[str]) -> None:
        self.written, self.terms, self.places = Written(text, "The hypothesis"), terms, dict[int, int]()
        spelt = "|".join(map(re.escape, sorted(terms, key=len, reverse=True)))

        def hidden(match: re.Match[str]) -> str:
            self.places[match.start()] = terms.index(match[1] or match[2])
            return "_" * len(match[0])

        self.parsed = self.written.expressions(re.sub(rf"`({spelt})`|(?<![\w.`])({spelt})(?![\w.`])", hidden, text))

    def equation(self, one: Expression) -> Floats:
        """The amount of each coefficient and then a constant, which add up to zero. With no "=", it is "= 0"."""
        if one.operation in ("=", "=="):
            return self._linear(one.arguments[0]) - self._linear(one.arguments[1])
        return self._linear(one)

    def _linear(self, one: Expression) -> Floats:
        found = np.zeros(len(self.terms) + 1)
        if one.operation == "number":
            found[-1] = float(one.word)
            return found
        if one.operation == "column" and one.start in self.places:
            found[self.places[one.start]] = 1
            return found
        if one.operation == "column":
            raise self.written.mistake(one.start, f"has no term {one.word!r}", suggestion(one.word, self.terms))
        parts = [self._linear(argument) for argument in one.arguments]
        constant = [not part[:-1].any() for part in parts]
        if one.operation in ("+", "negate"):
            return sum(parts, found) * (1 if one.operation == "+" else -1)
        if one.operation == "*" and any(constant):
            return np.asarray(parts[0][-1] * parts[1] if constant[0] else parts[0] * parts[1][-1])
        if one.operation == "/" and constant[1] and parts[1][-1]:
            return np.asarray(parts[0] / parts[1][-1])
        raise self.written.mistake(one.start, "is not linear in the coefficients", "Write it as in 'a = 2 * b + 1'.")

"""The exception that a mistake in the input raises, and the functions that help to word its messages."""

from collections.abc import Iterable
from difflib import get_close_matches


class FoldwiseError(ValueError):
    """The error that foldwise raises for a mistake in the data or the options.

    The message says what was wrong, with the value, and what to do about it. This is a subclass of `ValueError`.
    The estimators also run scikit-learn's own input checks, which raise a plain `ValueError` or `TypeError`.

    Examples
    --------
    >>> from foldwise import FoldwiseError, Ridge
    >>> try:
    ...     Ridge(alpha=-1).fit([[1], [2], [3]], [2, 4, 6])
    ... except FoldwiseError as error:
    ...     print(error)
    A penalty (alpha) must be a finite number, zero or more, not -1.
    """


def listing(names: Iterable[object], most: int = 6) -> str:
    """Join names for a message: "a, b and c", or "a, b and 12 more"."""
    words = [str(name) for name in names]
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Say which of the choices a misspelt word probably meant, or else what the choices are."""
    by_key = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(word.lower(), by_key, n=1):
        return f"Did you mean {by_key[close[0]]!r}?"
    return f"Choose from {listing(map(repr, by_key.values()), 12)}."

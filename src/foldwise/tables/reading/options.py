"""The options that settle what a file leaves open."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from foldwise.errors import FoldwiseError, suggestion


def name_list(value: object) -> tuple[str, ...]:
    """Return the names in a list, or in one string with commas between them. Quotes protect a comma, as in CSV."""
    if isinstance(value, str):
        value = [name.strip() for row in csv.reader([value], skipinitialspace=True) for name in row]
    names = value if isinstance(value, Iterable) else [] if value is None else [value]
    return tuple(dict.fromkeys(filter(None, map(str, names))))


@dataclass(frozen=True)
class Reading:
    """How to read a file. An option that is None leaves the choice to the evidence in the file."""

    sheet: str | None = None
    decimal: str | None = None  # "." or ",", for columns whose own cells do not show it
    date_order: str | None = None  # "dmy" or "mdy", likewise
    header: bool | None = None
    separator: str | None = None  # one character; a space stands for any run of spaces and tabs
    encoding: str | None = None
    missing: tuple[str, ...] = ()  # markers of a missing cell, besides the usual ones
    not_missing: tuple[str, ...] = ()  # numbers such as -999, and labels such as NA, that are real
    categorical: tuple[str, ...] = ()  # columns read as labels whatever they hold

    @classmethod
    def of(cls, **keywords: Any) -> Reading:
        """Parse the options as a user gives them: a list may be one string, and a separator may be "tab"."""
        for name in keywords.keys() - cls.__dataclass_fields__.keys():
            raise FoldwiseError(f"There is no option {name!r}. {suggestion(name, cls.__dataclass_fields__)}")
        parsed: dict[str, Any] = {
            name: name_list(keywords.get(name)) for name in ("missing", "not_missing", "categorical")
        }
        separator = keywords.get("separator")
        parsed["separator"] = {"tab": "\t", "\\t": "\t", "space": " "}.get(str(separator), separator)
        return cls(**keywords | parsed)

    @classmethod
    def named(cls, function: str, own: Iterable[str], keywords: dict[str, Any]) -> Reading:
        """From the keywords that are left over in a call of a function, which also takes its `own`."""
        for name in keywords.keys() - cls.__dataclass_fields__:
            raise FoldwiseError(
                f"{function} has no keyword {name!r}. {suggestion(name, [*own, *cls.__dataclass_fields__])}"
            )
        return cls.of(**keywords)

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise FoldwiseError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, "dmy", "mdy"):
            raise FoldwiseError(f"--date-order must be dmy or mdy, not {self.date_order!r}.")
        if self.header not in (None, True, False):
            raise FoldwiseError(f"header must be True, False or None, not {self.header!r}.")
        if not isinstance(self.sheet, str | None):
            raise FoldwiseError(f"--sheet must be the name of a sheet, not {self.sheet!r}.")
        if self.separator not in (None, *(chr(code) for code in range(1, 128) if chr(code) not in '"\r\n')):
            raise FoldwiseError(f"--separator must be one ASCII character, 'tab' or 'space', not {self.separator!r}.")
        try:
            "a".encode("utf-8" if self.encoding is None else self.encoding)
        except LookupError, TypeError, ValueError:
            raise FoldwiseError(
                f"--encoding {self.encoding!r} is unknown. Use a name such as utf-8, utf-16 or cp1252."
            ) from None

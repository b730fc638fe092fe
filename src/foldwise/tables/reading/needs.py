"""What a job wants of a table's columns, before any is read."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from foldwise.tables.table import name_key

CODE_NAME = re.compile(r"(?i)zip|sku|fips|[a-z]+[ _.-]?code")


@dataclass(frozen=True)
class Needs:
    """The columns that a job may use: `named` ones and, unless it is `only` those, any that are not `dropped`."""

    named: Sequence[str] = ()
    only: bool = False
    dropped: Sequence[str] = ()
    codes: bool = False  # whether others that are named like a code are read as labels

    def spare(self, names: Sequence[str]) -> set[str]:
        named, dropped = set(map(name_key, self.named)), set(self.dropped)
        return {name for name in names if (self.only or name in dropped) and name_key(name) not in named}

    def coded(self, names: Sequence[str]) -> set[str]:
        named = set(map(name_key, self.named))
        return {name for name in names if self.codes and CODE_NAME.fullmatch(name) and name_key(name) not in named}

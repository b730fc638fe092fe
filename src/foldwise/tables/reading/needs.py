"""What a job wants of a table's columns, before any is read."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from foldwise.tables.table import name_key

CODE_NAME = re.compile(r"(?i)zip|sku|fips|[a-z]+[ _.-]?code")
PANDAS_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


@dataclass(frozen=True)
class Needs:
    named: Sequence[str] = ()  # the columns that the job uses
    only: bool = False  # if not, it may also use any column that is not dropped
    dropped: Sequence[str] = ()
    codes: bool = False  # whether other columns that are named like a code are read as labels
    numbers: Sequence[str] = ()  # the columns that must be numbers, such as the target, so that true is 1
    ids: Sequence[str] = ()  # the columns that only name things, so that no two of their values may become one number
    times: Sequence[str] = ()  # the columns that order the rows, so that 202403 is a month

    def spare(self, names: Sequence[str]) -> set[str]:
        """Return the names that the job will not use."""
        named, dropped = set(map(name_key, self.named)), set(self.dropped)
        dropped |= {name for key in {*map(name_key, dropped - {*names})} for name in names if name_key(name) == key}
        dropped |= set(filter(PANDAS_INDEX.fullmatch, names))
        return {name for name in names if (self.only or name in dropped) and name_key(name) not in named}

    def coded(self, names: Sequence[str]) -> set[str]:
        """Return the names that are read as labels because they are named like a code."""
        named = set(map(name_key, self.named))
        return {name for name in names if self.codes and CODE_NAME.fullmatch(name) and name_key(name) not in named}

"""Everything that one fit is given."""

from collections.abc import Callable
from dataclasses import dataclass

from foldwise.search.options import Options
from foldwise.search.roles import Roles
from foldwise.tables.reading.options import Reading
from foldwise.tables.runners import Runner
from foldwise.tables.table import Table

type Progress = Callable[[str], None]


@dataclass(frozen=True)
class Job:
    table: Table
    test_table: Table | None
    roles: Roles
    options: Options
    runner: Runner
    reading: Reading
    command: str
    version: str
    progress: Progress

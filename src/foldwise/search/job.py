"""Everything that one fit is given."""

from dataclasses import dataclass

from foldwise.search.comparison import Progress
from foldwise.search.options import Options
from foldwise.search.roles import Roles
from foldwise.tables.runners import Runner
from foldwise.tables.table import Table


@dataclass(frozen=True)
class Job:
    table: Table
    test_table: Table | None
    roles: Roles
    options: Options
    runner: Runner
    missing: tuple[str, ...]  # the user's own markers of a missing cell
    command: str
    version: str
    progress: Progress

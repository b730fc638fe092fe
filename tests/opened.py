"""What an open table holds."""

import polars as pl

from foldwise.errors import FoldwiseError
from foldwise.tables.table import check_usable


def whole(table):
    names = [column.name for column in table.columns if not column.problem]
    return pl.concat(part.load(names) for part in table.parts)


def cells(table, name="x"):
    [column] = table.find([name])
    assert column.problem is None
    return whole(table)[column.name].to_list()


def problem(table, name="x"):
    try:
        check_usable(table.find([name]))
    except FoldwiseError as error:
        return str(error)
    return ""

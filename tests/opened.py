"""What an open table holds."""

import polars as pl


def whole(table):
    names = [column.name for column in table.columns if not column.problem]
    return pl.concat(part.load(names) for part in table.parts)


def cells(table, name="x"):
    [column] = table.find([name])
    assert column.problem is None
    return whole(table)[column.name].to_list()


def problem(table, name="x"):
    return table.find([name])[0].problem or ""

"""Predicting a table a part at a time, so that its size does not matter."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from foldwise.errors import FoldwiseError
from foldwise.linalg.threads import each
from foldwise.predict.fitted import FittedModel, Predictions
from foldwise.present.flags import flag_texts
from foldwise.solvers.uncertainty import checked_level
from foldwise.tables.forks import refuse_dead_pool
from foldwise.tables.reading.options import Reading
from foldwise.tables.reading.sources import open_table
from foldwise.tables.table import Part, Table, check_usable, verbatim_name

OUTPUTS = ("prediction", "low", "high", "flags")


def open_new_rows(fitted: FittedModel, data: Any, reading: Reading, keep: Sequence[str]) -> Table:
    """New rows, read as the training rows were."""
    refuse_dead_pool()
    reading = replace(reading, missing=fitted.missing + reading.missing)
    like = (*fitted.columns, *fitted.optional)
    return open_table(data, reading, like=like, verbatim=keep, every_record=True)


def predictions(
    fitted: FittedModel, table: Table, level: float, keep: Sequence[str], interval: str
) -> Iterator[pl.DataFrame]:
    """The predictions a part at a time. Mistakes are raised at once, before any is made."""
    names = [column.name for column in fitted.columns]
    checked_level(level)
    fitted.check(interval)
    readable = {column.name for column in table.columns if not column.problem}
    names += [column.name for column in fitted.optional if column.name in readable - set(names)]
    check_usable(table.find(names, unlike=names))
    kept = {verbatim_name(column.name): column.name for column in table.find(keep)}
    if clash := set(kept.values()) & set(OUTPUTS):
        raise FoldwiseError(f"The output has its own column {clash.pop()!r}. Rename the one to --keep.")
    step = fitted.predictor.design.rows_in(600_000, least=1000)

    def on_part(part: Part) -> pl.DataFrame:
        # A model that reads no columns still needs to know how many rows there are.
        frame = part.load([*names, *kept]) if names or kept else pl.DataFrame({"row": np.arange(part.rows)})
        starts = range(0, max(part.rows, 1), step)
        found = pl.concat(_as_frame(fitted.predict(frame[at : at + step], level, interval)) for at in starts)
        copied = [frame.get_column(source).alias(name) for source, name in kept.items()]
        return pl.DataFrame([*copied, *found])

    return each(on_part, table.parts, work=np.inf)


def _as_frame(found: Predictions) -> pl.DataFrame:
    columns = {"prediction": found.prediction, "low": found.low, "high": found.high}
    numbers = [pl.Series(name, values, nan_to_null=bool(np.isnan(values.sum()))) for name, values in columns.items()]
    return pl.DataFrame([*numbers, flag_texts(found.flags, len(found.low))])

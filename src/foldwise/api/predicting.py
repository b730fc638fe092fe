"""Predicting a table a part at a time, so that its size does not matter."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from foldwise.errors import FoldwiseError
from foldwise.linalg.threads import each
from foldwise.predict.fitted import FittedModel, Predictions
from foldwise.predict.inverse import InverseCurve
from foldwise.present.flags import flag_texts
from foldwise.solvers.uncertainty import checked_level
from foldwise.tables.forks import refuse_dead_pool
from foldwise.tables.reading.options import Reading
from foldwise.tables.reading.sources import open_table
from foldwise.tables.table import Part, Table, check_usable, verbatim_name

OUTPUTS = ("prediction", "low", "high", "flags")


def predict_table(
    fitted: FittedModel,
    data: Any,
    reading: Reading,
    level: float,
    keep: Sequence[str],
    interval: str,
    inverse: bool,
    replicates: str | None,
    explain: bool = False,
) -> tuple[Table, Iterator[pl.DataFrame]]:
    """The new rows, and their predictions a part at a time. Mistakes are raised at once, before any is made."""
    if replicates and not inverse:
        raise FoldwiseError("--replicates names the samples of an inverse prediction, so it needs --inverse.")
    if explain and inverse:
        raise FoldwiseError("--explain is of the target's predictions, which --inverse does not make. Leave one out.")
    if not inverse:
        table = open_new_rows(fitted, data, reading, keep)
        return table, _predictions(fitted, table, level, keep, interval, explain)
    if interval != "calibrated":
        raise FoldwiseError("--inverse has an interval of its own. Leave --interval out.")
    curve, copied = InverseCurve(fitted), [*keep, *filter(None, [replicates])]
    table = open_new_rows(replace(fitted, columns=(curve.target,), others=()), data, reading, copied)
    return table, _inverse_predictions(curve, table, level, keep, replicates)


def open_new_rows(fitted: FittedModel, data: Any, reading: Reading, keep: Sequence[str]) -> Table:
    """New rows, read as the training rows were."""
    refuse_dead_pool()
    reading = replace(reading, missing=fitted.missing + reading.missing)
    like = (*fitted.columns, *fitted.optional)
    return open_table(data, reading, like=like, verbatim=keep, every_record=True)


def columns_to_load(fitted: FittedModel, table: Table) -> list[str]:
    names = [column.name for column in fitted.columns]
    names += [column.name for column in fitted.optional if column.name in _readable(table) - set(names)]
    check_usable(table.find(names, unlike=names))
    return names


def unclashing(names: Iterable[str], taken: Iterable[str]) -> list[str]:
    """Names for further columns of a table. One that is taken gets backticks."""
    found = dict.fromkeys(taken := list(taken))
    for name in names:
        while name in found:
            name = f"`{name}`"
        found[name] = None
    return list(found)[len(taken) :]


def _predictions(
    fitted: FittedModel, table: Table, level: float, keep: Sequence[str], interval: str, explain: bool
) -> Iterator[pl.DataFrame]:
    checked_level(level)
    fitted.check(interval)
    names, kept = columns_to_load(fitted, table), _kept(table, keep)
    step = fitted.predictor.design.rows_in(*((4_000_000, 20_000) if fitted.stored_entries else (600_000, 1000)))
    if explain:
        fitted.check_explainable()
        titles = unclashing(["baseline", *(column.name for column in fitted.columns)], [*OUTPUTS, *kept.values()])

    def on_rows(frame: pl.DataFrame) -> pl.DataFrame:
        found = fitted.predict(frame, level, interval)
        parts = zip(titles, fitted.explain(frame, found, interval).T, strict=True) if explain else ()
        return _as_frame(found).hstack([pl.Series(title, values, nan_to_null=True) for title, values in parts])

    def on_part(part: Part) -> pl.DataFrame:
        # A model that reads no columns still needs to know how many rows there are.
        frame = part.load([*names, *kept]) if names or kept else pl.DataFrame({"row": np.arange(part.rows)})
        found = pl.concat(on_rows(frame[at : at + step]) for at in range(0, max(part.rows, 1), step))
        copied = [frame.get_column(source).alias(name) for source, name in kept.items()]
        return pl.DataFrame([*copied, *found])

    return each(on_part, table.parts, work=np.inf)


def _inverse_predictions(
    curve: InverseCurve, table: Table, level: float, keep: Sequence[str], replicates: str | None
) -> Iterator[pl.DataFrame]:
    """Rows with the same label in `replicates` measure one sample, and each gets that sample's value."""
    fitted, kept = curve.model, _kept(table, keep)
    checked_level(level)
    check_usable(table.find([name := curve.target.name]))
    sample = [verbatim_name(column.name) for column in table.find(filter(None, [replicates]))]
    weights = [one.name for one in fitted.optional if one is fitted.weights and one.name in _readable(table)]
    frame = pl.concat(part.load(list(dict.fromkeys([name, *kept, *sample, *weights]))) for part in table.parts)
    response = curve.fitted_scale(frame.get_column(name).to_numpy())
    rows = pl.DataFrame(
        {"y": response, "weight": fitted.weight(frame), "row": np.arange(frame.height)}, nan_to_null=True
    )
    label = frame.get_column(sample[0]).cast(pl.String).str.strip_chars().replace("", None) if sample else pl.lit(None)
    key = pl.coalesce("label", pl.format("\x1f{}", "row"))  # a row with no label is a sample of its own
    rows = rows.with_columns(label=label).select(pl.mean("y", "weight").over(key), count=pl.count("y").over(key))
    found = curve.predict(rows["y"].to_numpy(), rows["count"].to_numpy(), rows["weight"].to_numpy(), level)
    return iter(
        [pl.DataFrame([*(frame.get_column(source).alias(to) for source, to in kept.items()), *_as_frame(found)])]
    )


def _readable(table: Table) -> set[str]:
    return {column.name for column in table.columns if not column.problem}


def _kept(table: Table, keep: Sequence[str]) -> dict[str, str]:
    """The name of each column to copy, by the name that loads it as it was written."""
    kept = {verbatim_name(column.name): column.name for column in table.find(keep)}
    if clash := set(kept.values()) & set(OUTPUTS):
        raise FoldwiseError(f"The output has its own column {clash.pop()!r}. Rename the one to --keep.")
    return kept


def _as_frame(found: Predictions) -> pl.DataFrame:
    columns = {"prediction": found.prediction, "low": found.low, "high": found.high}
    numbers = [pl.Series(name, values, nan_to_null=bool(np.isnan(values.sum()))) for name, values in columns.items()]
    return pl.DataFrame([*numbers, flag_texts(found.flags, len(found.low))])

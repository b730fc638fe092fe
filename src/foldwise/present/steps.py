"""The leading columns, each with what a step in it is worth."""

from dataclasses import dataclass

import polars as pl

from foldwise.present.text import signed
from foldwise.results import Result
from foldwise.terms.category import MISSING
from foldwise.terms.sources import YEAR

COMMON = 0.02  # a label with a smaller share of the rows is too rare to stand for its column
_STANDS_FOR_COLUMN = (pl.col("share") >= COMMON) & pl.col("label").ne_missing(MISSING)


@dataclass(frozen=True)
class Step:
    term: str
    importance: float
    change: str  # in words; empty if the term has no step of its own
    worth: str
    interval: str


def leading_steps(result: Result, most: int) -> list[Step]:
    """The steps for a summary. They use only the leading columns' slopes, which are quicker to work out."""
    return steps_of(result, result.drivers.leading_slopes.value, most, overlapping=1)


def steps_of(result: Result, slopes: pl.DataFrame, most: int, overlapping: int) -> list[Step]:
    """The steps of the `most` important terms.

    A category's step goes from its commonest label to the common label that changes the prediction most. A group of
    overlapping columns gets a step for each column if it has no more than `overlapping` of them. Otherwise the column
    whose step is worth most stands for it.
    """
    ranked = result.importances.filter(pl.col("importance") > 0)
    dates = {use.name for use in result.columns if use.kind == "date"}
    terms, steps = ranked.filter(pl.col("term").rle_id() < most).partition_by("term"), []
    for term in terms:
        (name, _, importance), found = term.row(0), []
        columns = term["column"].to_list() if slopes.height else []
        if len(columns) > overlapping:
            own = slopes.filter(pl.col("column").is_in(columns), pl.col("slope").is_not_null())
            columns = own.sort(pl.col("slope").abs())["column"][-1:].to_list()
        for column in columns:
            own = slopes.filter(pl.col("column") == column, pl.col("slope").is_not_null())
            if own.height:
                row = own.sort(_STANDS_FOR_COLUMN, pl.col("slope").abs()).row(-1, named=True)
                unit = f" day{'s' * (row['step'] != 1)}" if column in dates else ""
                change = f"{row['label']}, not {row['against']}" if row["step"] is None else f"+{row['step']:,g}{unit}"
                change = "+1 year" if unit and row["step"] == YEAR else change
                change = f"{change} in {column} alone" if term.height > overlapping else change
                ends = "" if row["low"] is None else f"{signed(row['low'])} to {signed(row['high'])}"
                found.append(
                    Step(name if term.height > overlapping else column, importance, change, signed(row["slope"]), ends)
                )
        steps += found or [Step(name, importance, "", "", "")]
    return steps

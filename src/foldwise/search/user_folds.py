"""The user's own folds: `--folds COL`, or a splitter as `cv`."""

import operator
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from foldwise.errors import FoldwiseError
from foldwise.search.job import Job
from foldwise.tables.dataset import Chunk, Dataset, refuse_cells
from foldwise.tables.expressions import dense_codes
from foldwise.terms.sources import Source
from foldwise.validation.given_folds import MOST_SPLITS, Pair, checked_pairs, given_plan
from foldwise.validation.plans import Plan


def user_plan(job: Job, usable: Dataset) -> Plan | None:
    """Row numbers are those of the table, rows without a target included."""
    options, rows = job.options, job.table.rows
    if column := job.roles.folds:
        places, cells = _cells(usable, column.name)
        refuse_cells(column.name, cells.is_null().to_numpy(), places, "is empty", "Give every row a fold.")
        source = Source(column.name, "category")
        labels = source.labels(cells.alias(column.name).to_frame())
        if not 2 <= (count := labels.n_unique()) <= MOST_SPLITS:
            raise FoldwiseError(
                f"--folds needs 2 to {MOST_SPLITS} different values, and {column.name!r} has {count:,}. "
                "To keep groups of rows together in folds, use --group."
            )
        fold = np.zeros(rows, dtype=int)
        fold[places] = labels.cast(pl.Enum(sorted(labels.unique(), key=source.place))).to_physical().to_numpy()
        pairs: list[Pair] = [(fold != k, fold == k) for k in range(count)]
        description = f"the {count} folds in {column.name}"
    elif options.has_splitter:
        given = list(islice(_splits(job, usable) if hasattr(options.cv, "split") else options.cv, MOST_SPLITS + 1))
        if len(given) > MOST_SPLITS:
            raise FoldwiseError(f"A splitter may give up to {MOST_SPLITS} splits. For leave-one-out, use cv='loo'.")
        pairs, description = checked_pairs(given, rows), f"{len(given)} given split{'s' * (len(given) > 1)}"
    else:
        return None
    if group := job.roles.group:
        _refuse_divided_groups(usable, group.name, pairs)
    return given_plan(pairs, description)


def _refuse_divided_groups(usable: Dataset, name: str, pairs: Sequence[Pair]) -> None:
    places, cells = _cells(usable, name)
    groups = dense_codes(cells)
    if any(np.isin(groups[test[places]], groups[train[places]]).any() for train, test in pairs):
        raise FoldwiseError(
            f"Your folds put rows of one {name!r} on both sides, so their error would not be that for a new one. "
            "Keep each in one fold, or leave --group out. To cluster the standard errors, use --cluster."
        )


def _splits(job: Job, usable: Dataset) -> list[Any]:
    rows, groups = job.table.rows, None
    places, cells = _cells(usable, job.roles.target.name)
    y = np.full(rows, np.nan)
    y[places] = cells.to_numpy()
    if group := job.roles.group:
        cells = pl.concat(part.load([group.name]) for part in job.table.parts).to_series().alias("")
        numbers = cells.cast(pl.Float64, strict=False)  # a splitter deals groups by their order, so numbers keep theirs
        cells = numbers if numbers.n_unique() == cells.n_unique() and not numbers.has_nulls() else cells
        groups = dense_codes(cells)
    try:
        more = () if groups is None else (groups,)
        return list(islice(job.options.cv.split(np.zeros((rows, 1)), y, *more), MOST_SPLITS + 1))
    except (TypeError, ValueError) as error:
        remedy = " Name their column with group=." * ("groups" in str(error))
        raise FoldwiseError(f"The splitter could not split the rows: {error}{remedy}") from None


def _cells(dataset: Dataset, name: str) -> tuple[np.ndarray, pl.Series]:
    def of(chunk: Chunk) -> list[tuple[np.ndarray, pl.Series]]:
        return [(chunk.row, chunk.frame.get_column(name).alias(""))]

    places, cells = zip(*dataset.reduce([name], of, operator.add), strict=True)
    return np.concatenate(places), pl.concat(cells)

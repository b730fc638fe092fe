"""Which rows can be fitted. Formulas and least squares take only complete ones, since filling biases slopes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from foldwise.errors import FoldwiseError, listing
from foldwise.linalg.arrays import Integers, Mask
from foldwise.search.job import Job
from foldwise.tables.dataset import Chunk, Dataset
from foldwise.tables.expressions import Expression, extended
from foldwise.tables.table import Table
from foldwise.terms.formulas.formula import Formula

MOSTLY = 0.5  # without a formula, labels that are missing from more of the rows than this mean "none" there


def usable_rows(job: Job) -> tuple[Dataset, Dataset | None, list[str]]:
    """The rows of the table and of the test file, with the response as their target, and notes on those left out."""
    roles, options = job.roles, job.options
    present = _with_target(job, job.table)
    reason = f"no {roles.target.name!r}" + (" or a weight of zero" if roles.weights else "")
    notes, needed = _left_out(present, job.table.rows, reason), []
    if options.resolved or options.choice.complete_rows:
        names = list(dict.fromkeys(column.name for column in (*roles.features, *roles.clusters)))
        labels = {column.name for column in roles.features if column.kind == "category" and not options.resolved}
        gaps = dict(zip(names, _missing_cells(present, names).tolist(), strict=True))
        needed = [name for name in names if not (name in labels and gaps[name] > MOSTLY * present.count)]
        gaps = {name: gaps[name] for name in sorted(needed, key=lambda name: -gaps[name]) if gaps[name]}
    elif roles.clusters and (empty := _missing_cells(present, [one.name for one in roles.clusters])).any():
        name = roles.clusters[int(empty.argmax())].name
        raise FoldwiseError(f"{empty.max():,} rows have no {name!r} to cluster by. Fill those, or use --model ols.")
    usable = _complete(present, list(gaps)) if needed and gaps else present
    if usable.count < present.count:
        lacking = listing(f"{name!r} ({count:,})" for name, count in gaps.items())
        if usable.count < 2:
            raise FoldwiseError(
                f"Least squares and formulas need complete rows, and only {usable.count} of {present.count:,} are. "
                f"Cells are missing in {lacking}. Leave such columns out, or use --model ridge without a formula, "
                "which fills their cells."
            )
        notes.append(f"Used the {usable.count:,} complete rows of {present.count:,}. Cells are missing in {lacking}.")
    with about_the_test_file():
        test = _with_target(job, job.test_table) if job.test_table else None
    if test and needed:
        features = {column.name for column in roles.features}
        count, test = test.count, _complete(test, [name for name in needed if name in features])
        if not test.count:
            raise FoldwiseError("No row of the test file is complete, and this model is scored only on complete rows.")
        notes += [f"Scored the {test.count:,} complete test rows of {count:,}."] * (test.count < count)
    if formula := options.resolved:
        usable = _of_response(usable, formula)
        with about_the_test_file():
            test = test and _of_response(test, formula)
    return usable, test, notes


@contextmanager
def about_the_test_file() -> Iterator[None]:
    """Say that an error is about the test file, since its message could be taken for one about the data."""
    try:
        yield
    except FoldwiseError as error:
        raise FoldwiseError(f"The test file cannot be used. {error}") from error


def _with_target(job: Job, table: Table) -> Dataset:
    roles = job.roles
    for weights in (one for one in roles.computed if roles.weights and one.name == roles.weights.name):
        every = Dataset.of(extended(table, roles.computed), roles.target.name, None, job.runner)
        every.reduce(
            [weights.name, *weights.reads], partial(_refuse_undefined, [weights], "--weights"), lambda a, b: None
        )
    return Dataset.of(
        extended(table, roles.computed), roles.target.name, roles.weights.name if roles.weights else None, job.runner
    )


def _left_out(dataset: Dataset, rows: int, reason: str) -> list[str]:
    if not (absent := rows - dataset.count):
        return []
    first, more = [row + 1 for row in dataset.absent_rows(rows, 10)], [f"{absent - 10:,} more"]
    which = listing([*first, *more * (absent > 10)], 11)
    return [f"Left out {absent:,} {'rows' if absent > 1 else 'row'} with {reason}: {which}."]


def _missing_cells(dataset: Dataset, names: list[str]) -> Integers:
    return dataset.reduce(names, lambda chunk: np.array([chunk.frame[name].null_count() for name in names]), np.add)


def _complete(dataset: Dataset, names: list[str]) -> Dataset:
    def is_complete(chunk: Chunk) -> Mask:
        gappy = (cells.alias("") for name in names if (cells := chunk.frame[name]).has_nulls())
        return np.asarray(
            np.all([np.ones(len(chunk.y), bool), *(one.is_not_null().to_numpy() for one in gappy)], axis=0)
        )

    return dataset.where(is_complete, names)


def _of_response(dataset: Dataset, formula: Formula) -> Dataset:
    """The dataset with the response as its target, once every expression is known to be defined in every row."""
    computed = [one for one in (formula.response, *formula.inputs) if one.operation != "column"]
    response, transform = formula.response.name, formula.transform

    def check(chunk: Chunk) -> None:
        _refuse_undefined(computed, "the formula", chunk)
        if transform:
            undone = transform.undo(chunk.frame[response].to_numpy())
            if (bad := np.abs(undone - chunk.y) > 1e-6 * (np.abs(chunk.y) + np.abs(chunk.y).mean())).any():
                raise FoldwiseError(
                    f"{response} cannot be undone in data row {chunk.row[bad][0] + 1:,}, where the target is "
                    f"{chunk.y[bad][0]:g}. To predict {response} itself, compute it in the table."
                )

    if computed:
        dataset.reduce([name for one in computed for name in (one.name, *one.reads)], check, lambda a, b: None)
    return replace(dataset, target=response)


def _refuse_undefined(computed: list[Expression], written_in: str, chunk: Chunk) -> None:
    for one in computed:
        if (cells := chunk.frame[one.name]).dtype.is_float() and (bad := np.isinf(cells.to_numpy())).any():
            raise _undefined(one, written_in, chunk.take(np.flatnonzero(bad)))


def _undefined(expression: Expression, written_in: str, rows: Chunk) -> FoldwiseError:
    first = rows.frame[:1]
    part = next(one for one in expression.parts() if one.arguments and np.isinf(one.cells(first)[0]))
    where = listing(f"{name} is {value:g}" for name in part.reads if isinstance(value := first[name][0], float))
    more = f" At least {len(rows.y):,} rows are like that." * (len(rows.y) > 1)
    shift = ", or shift the column, as in log(x + 1)" if part.operation.startswith("log") else ""
    return FoldwiseError(
        f"{part.written} at character {part.start + 1} of {written_in} is undefined in data row {rows.row[0] + 1:,}"
        f"{f', where {where}' * bool(where)}.{more} Correct or empty such cells{shift}."
    )

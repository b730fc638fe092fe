"""Open files or a frame as a table: survey every cell once, decide how each column reads, and cut the parts."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from foldwise.errors import FoldwiseError, listing
from foldwise.tables.reading.columns.evidence import Evidence, Inferred, Parser, Unparsed
from foldwise.tables.reading.columns.inference import infer, infer_like
from foldwise.tables.reading.columns.number_inference import trained_codes
from foldwise.tables.reading.columns.numbers import NumberParser
from foldwise.tables.reading.columns.tally import Tally
from foldwise.tables.reading.files import STDIN, expand, open_file
from foldwise.tables.reading.frames import FrameSlice, open_frame
from foldwise.tables.reading.names import Uses, distinct_names, matched, positions_in
from foldwise.tables.reading.needs import PANDAS_INDEX, Needs
from foldwise.tables.reading.options import Reading
from foldwise.tables.reading.partitions import open_partitions
from foldwise.tables.reading.parts import PART_CELLS, ParsedPart, Request, Source, refusing
from foldwise.tables.reading.store import Store
from foldwise.tables.reading.survey import Stack, Survey, survey
from foldwise.tables.table import Column, Table, name_key, verbatim_name


def open_table(
    data: object,
    reading: Reading = Reading(),  # noqa: B008  # it is frozen
    *,
    like: Sequence[Column] = (),
    verbatim: Sequence[str] = (),
    needs: Needs | None = None,
    every_record: bool | None = None,
) -> Table:
    """Read a table.

    Parameters
    ----------
    data
        A path, glob, "-" or list of those; a polars, pandas, Arrow or Dask table; or a dict of columns.
    reading
        The options that settle what a file leaves open.
    like
        Training columns. A column that matches one of them takes its name, kind and meaning.
    verbatim
        For each of these columns, parts can also load `verbatim_name(column.name)`: the cells as written.
    needs
        The columns that the job may use. By default those are `like` and `verbatim` if there is a `like`,
        and otherwise all.
    every_record
        Whether each record gives a row, even if it is empty or holds totals, and the table may have no rows.
        By default that is so if there is a `like`.
    """
    needs = needs or Needs([*(column.name for column in like), *verbatim], only=bool(like))
    by_key = {name_key(column.name): column for column in like}
    request = Request(reading, by_key, bool(like) if every_record is None else every_record, Store())
    with refusing("the table"):
        paths, sources = _open(data, request, needs)
        table = _assemble(sources, request, like, verbatim, needs)
    return replace(table, files=tuple(path for path in paths if path != STDIN))


def _open(data: object, request: Request, needs: Needs) -> tuple[list[Path], list[Source]]:
    named = [data] if isinstance(data, str | os.PathLike) else data
    if isinstance(named, list | tuple) and all(isinstance(item, str | os.PathLike) for item in named):
        paths = expand(named)
        return paths, [open_file(path, request) for path in paths]
    if hasattr(type(data), "__dask_graph__"):
        return [], [open_partitions(data)]

    def spare(written: list[str]) -> list[str]:
        unused = needs.spare(names := distinct_names(written, "the table")[0])
        return [raw for raw, name in zip(written, names, strict=True) if name in unused]

    return [], [open_frame(data, request.store, spare)]


def _assemble(
    sources: Sequence[Source], request: Request, like: Sequence[Column], verbatim: Sequence[str], needs: Needs
) -> Table:
    first = sources[0]
    names, notes = distinct_names(first.names, first.label)
    stack = Stack(sources, [positions_in(source, names, first, needs) for source in sources])
    if index := [name for name in filter(PANDAS_INDEX.fullmatch, names) if name not in (*needs.named, *needs.dropped)]:
        notes.append(f"Left out {listing(map(repr, index))}, where pandas saved the labels of its rows.")
        names = [name for name in names if name not in index]

    ids = {name for name in matched(needs.ids, names).values() if not _is_typed_exactly(stack, name)}
    uses = Uses.of(names, needs, like, request.reading.categorical, verbatim, ids)
    found = survey(stack, names, uses, request)
    if not (found.parts or request.every_record):
        raise FoldwiseError(f"There are no rows of data in {listing(source.label for source in sources)}.")

    mixed = len({source.separator == ";" for source in sources if source.separator}) > 1
    evidence = Evidence(request.reading, ";" if mixed else first.separator, found.shown, request.every_record, mixed)
    inferred = {name: one for name in names if (one := _inferred(name, found, uses, evidence))}
    if not inferred:
        raise FoldwiseError(f"Every cell of {first.label} is missing.")
    if empty := [repr(name) for name in names if name not in inferred]:
        notes.append(f"Left out the empty column{'s' * (len(empty) > 1)} {listing(empty, 20)}.")
    notes += [one.note for one in inferred.values() if one.note]
    columns = tuple(one.column for one in inferred.values())
    parts, unread = _parts(stack, found, inferred, uses), tuple(name for name in inferred if name in uses.spare)
    return Table(columns, parts, tuple(dict.fromkeys([*found.notes, *notes])), unread=unread)


def _is_typed_exactly(stack: Stack, name: str) -> bool:
    """Whether every source has the column as dates, or as numbers that a float tells apart."""
    for source, at in stack:
        if not source.extremes or at[name] in source.textual:
            return False
        if at[name] in source.numeric and any(abs(end or 0) > 2**53 for end in source.extremes([at[name]])[0]):
            return False
    return True


def _inferred(name: str, found: Survey, uses: Uses, evidence: Evidence) -> Inferred | None:
    """Decide how one column reads. Return None for an empty one that can be left out."""
    trained, missing = uses.trained.get(name), evidence.reading.missing
    if name in found.plain:
        column = trained or Column(name, "number", span=found.plain[name])
        return Inferred(column, NumberParser(".", missing, trained_codes(trained, evidence) if trained else ()))
    if trained:
        return infer_like(trained, found.tallies.get(name) or Tally(), evidence)
    if name in uses.spare:
        return Inferred(Column(name, "category", problem=f"Column {name!r} was not read."), Unparsed())
    tally = found.tallies[name]
    if not (tally.present or name in uses.copied or evidence.predicting):
        return None
    inferred = infer(
        name, tally, evidence, literal=name in uses.literal, numeric=name in uses.numeric, time=name in uses.times
    )
    if name in uses.coded and not tally.labels.worded:
        note = f"Read {name!r} as labels, by its name. To keep it a number, name it in --features."
        return replace(inferred, note=note)
    return inferred


def _parts(stack: Stack, found: Survey, inferred: Mapping[str, Inferred], uses: Uses) -> tuple[ParsedPart, ...]:
    """Join each raw part to the parsers. A table with no rows still has one part, so that it can be loaded."""
    parsers: dict[str, Parser | None] = {one.column.name: one.parser for one in inferred.values()}
    aliases = {column.name: name for name, column in uses.trained.items()}
    for name in uses.copied:
        alias = verbatim_name(inferred[name].column.name)
        aliases[alias], parsers[alias] = name, None
    positions = [{**at, **{alias: at[name] for alias, name in aliases.items()}} for at in stack.positions]
    width = len(stack.sources[0].names)
    raw = found.parts or [(0, FrameSlice(pl.DataFrame(schema={str(j): pl.String for j in range(width)})))]
    keeps = sum(part.rows for _, part in raw) * len(parsers.keys() - uses.spare) <= PART_CELLS
    return tuple(ParsedPart(stack.sources[at].label, part, positions[at], parsers, keeps) for at, part in raw)

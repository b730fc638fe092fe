"""Open files or a frame as a table: survey every cell once, decide how each column reads, cut the parts."""

import os
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from foldwise.errors import FoldwiseError, listing, suggestion
from foldwise.tables.reading.files import STDIN, expand, open_file
from foldwise.tables.reading.frames import open_frame
from foldwise.tables.reading.needs import Needs
from foldwise.tables.reading.options import Reading
from foldwise.tables.reading.partitions import open_partitions
from foldwise.tables.reading.parts import Piece, ReadPart, Rule, Source, refusing
from foldwise.tables.reading.store import Store
from foldwise.tables.reading.tally import NUMBER, Tally
from foldwise.tables.reading.verdict import Evidence, conventions_shown, decide
from foldwise.tables.table import Column, Table, name_key, verbatim_name

MOST_COLUMNS = 200_000


@dataclass(frozen=True)
class _Survey:
    tallies: dict[str, Tally]
    pieces: list[tuple[int, Piece]]  # each with the number of its source
    notes: list[str]


def open_table(
    data: object,
    reading: Reading = Reading(),  # noqa: B008  # it is frozen
    *,
    like: Sequence[Column] = (),
    verbatim: Sequence[str] = (),
    needs: Needs | None = None,
) -> Table:
    """Read a path, glob, "-" or list of those; a polars, pandas, Arrow or Dask table; or a dict of columns.

    Columns that match one of `like` take its name and kind, and its spelling settles what is ambiguous.
    For each column in `verbatim`, parts can also load `verbatim_name(column.name)`: the cells as written.
    By default a job `needs` those two sorts of column if there is a `like`, and otherwise every column.
    """
    wanted = needs or Needs([*(column.name for column in like), *verbatim], only=bool(like))

    def spare(written: list[str]) -> list[str]:
        names = _distinct_names(written, "the table")[0]
        unused = wanted.spare(names)
        return [raw for raw, name in zip(written, names, strict=True) if name in unused]

    with refusing("the table"):
        store = Store()
        named = [data] if isinstance(data, str | os.PathLike) else data
        if isinstance(named, list | tuple) and all(isinstance(item, str | os.PathLike) for item in named):
            paths, known = expand(named), {name_key(column.name) for column in like}
            sources = [open_file(path, reading, known, store) for path in paths]
        elif hasattr(type(data), "__dask_graph__"):
            paths, sources = [], [open_partitions(data)]
        else:
            paths, sources = [], [open_frame(data, store, spare)]
        table = _assemble(sources, reading, like, verbatim, wanted)
    return Table(table.columns, table.parts, table.notes, tuple(path for path in paths if path != STDIN))


def _assemble(
    sources: Sequence[Source], reading: Reading, like: Sequence[Column], verbatim: Sequence[str], needs: Needs
) -> Table:
    first = sources[0]
    names, notes = _distinct_names(first.names, first.label)
    positions = [_positions(source, names, first, needs) for source in sources]
    by_name = {column.name: column for column in like}
    trained = {found: by_name[name] for name, found in _match(by_name, names).items()}
    forced = set(_match(reading.categorical, names, required=not like).values())
    coded = needs.coded(names) - forced
    copied = _match(verbatim, names, required=True)

    # A text file is parsed whole in any case. Of others, spare columns are read only to settle a spelling.
    columnar = all(source.columnar for source in sources)
    unread = {name for name in needs.spare(names) if columnar or not all(name in at for at in positions)}
    read = [name for name in names if name not in unread] if unread else names

    text = (forced | coded | {name for name, column in trained.items() if column.kind != "number"}) - unread
    typed, labelled = set(read) - text, {name for name, column in trained.items() if column.kind == "category"}
    for source, at in zip(sources, positions, strict=True):
        typed = {name for name in typed if at[name] in source.numeric}
        labelled = {name for name in labelled if at[name] in source.textual}
    doubtful = [name for name in read if name not in typed and name not in labelled]
    # A text file's numbers are parsed at once as 1.5, unless something hints that 1.500 could be 1500.
    commas = reading.decimal == "," or any(source.separator == ";" for source in sources)
    commas = commas or any(column.spelling.get("decimal") == "," for column in like)
    survey = None if commas else _survey(sources, positions, doubtful, text | {*copied.values()}, reading)
    survey = survey or _survey(sources, positions, doubtful, read, reading)
    assert survey is not None
    if not survey.pieces:
        raise FoldwiseError(f"There are no rows of data in {listing(source.label for source in sources)}.")

    shown = conventions_shown(survey.tallies.values())
    if unread and any(tally.doubts for tally in survey.tallies.values()):
        witnesses = [name for name in unread if all(name in at for at in positions)]
        consulted = _survey(sources, positions, witnesses, witnesses, reading)
        shown |= conventions_shown(consulted.tallies.values() if consulted else ())
    evidence = Evidence(reading, first.separator, shown)
    columns, rules, empty, number = [], {}, [], Rule("number")
    for found in names:
        model, tally = trained.get(found), survey.tallies.get(found)
        name = model.name if model else found
        if found in unread:
            columns.append(Column(name, "category", problem=f"Column {name!r} was not read."))
            continue
        if tally and not tally.labels and not model and found not in needs.dropped:
            empty.append(repr(name))
            continue
        column, rules[name] = (
            (Column(name, "number"), number)
            if found in typed
            else decide(name, tally or Tally(), evidence, model, found in forced or found in coded)
        )
        columns.append(column)
        if found in coded and tally and any(tally.fits[mark] == tally.filled for mark in NUMBER):
            notes.append(f"Read {name!r} as labels, by its name. To keep it a number, name it in --features.")
    if not columns:
        raise FoldwiseError(f"Every cell of {first.label} is missing.")
    if empty:
        notes.append(f"Left out the empty column{'s' * (len(empty) > 1)} {listing(empty, 20)}.")

    aliases = {model.name: found for found, model in trained.items()}
    copies = {verbatim_name(trained[found].name if found in trained else found): found for found in copied.values()}
    aliases |= copies
    rules |= dict.fromkeys(copies, Rule(None))
    positions = [at | {name: at[found] for name, found in aliases.items()} for at in positions]
    parts = (ReadPart(sources[i].label, p, positions[i], rules, reading.missing) for i, p in survey.pieces)
    return Table(tuple(columns), tuple(parts), (*survey.notes, *notes))


def _survey(
    sources: Sequence[Source],
    positions: Sequence[dict[str, int]],
    names: Sequence[str],
    text: Collection[str],
    reading: Reading,
) -> _Survey | None:
    """Tally the named columns. None means that commas in numbers turned up, so all must be read as text."""
    survey = _Survey({name: Tally() for name in names}, [], [])
    hasty = [source.separator for source in sources if source.separator and not {*names} <= {*text}]
    for i, (source, at) in enumerate(zip(sources, positions, strict=True)):
        survey.notes.extend(source.notes)
        suffix = f" of {source.label}" if len(sources) > 1 else ""
        with refusing(source.label):
            for batch in source.scan([at[name] for name in names], {at[name] for name in text}):

                def where(row: int) -> str:
                    return f"{source.place} {batch.lines[row]}{suffix}"  # noqa: B023  # used at once

                survey.notes.extend(batch.notes)
                if batch.piece.rows:
                    survey.pieces.append((i, batch.piece))
                for tally, cells in zip(survey.tallies.values(), batch.cells, strict=True):
                    tally.add(cells, reading.missing, where)
                    if hasty and (tally.shown(NUMBER) == "," or ("," in tally.doubts and hasty[0] != ",")):
                        return None
    return survey


def _distinct_names(given: Sequence[str], label: str) -> tuple[list[str], list[str]]:
    """Trimmed names, with blank ones numbered and repeated ones given a suffix; and a note of those."""
    if not 0 < len(given) <= MOST_COLUMNS:
        raise FoldwiseError(f"There are {len(given):,} columns in {label}. Give 1 to {MOST_COLUMNS:,}.")
    written = [unicodedata.normalize("NFC", n.strip()) or f"column_{j}" for j, n in enumerate(given, 1)]
    taken, copies, names, renamed = set(written), dict.fromkeys(written, 0), [], []
    for name in written:
        distinct = name
        copies[name] += 1
        if copies[name] > 1:
            while (distinct := f"{name}_{copies[name]}") in taken:
                copies[name] += 1
            taken.add(distinct)
            renamed.append(repr(distinct))
        names.append(distinct)
    return names, [f"Repeated column names became {listing(renamed)}."] if renamed else []


def _match(wanted: Iterable[str], names: Sequence[str], required: bool = False) -> dict[str, str]:
    """The name that each wanted one means. An exact match comes before one of another case or padding."""
    if not (wanted := list(wanted)):
        return {}
    exact = set(names) & set(wanted)
    loose = {name_key(name): name for name in reversed(names) if name not in exact}
    found = {name: name if name in exact else loose.get(name_key(name)) for name in wanted}
    if required and (absent := [name for name in wanted if not found[name]]):
        raise FoldwiseError(f"The table has no column {absent[0]!r}. {suggestion(absent[0], names)}")
    return {name: match for name, match in found.items() if match}


def _positions(source: Source, names: Sequence[str], first: Source, needs: Needs) -> dict[str, int]:
    """Where a source has each column of the first source."""
    if source is first:
        return {name: j for j, name in enumerate(names)}
    own = {name: j for j, name in enumerate(_distinct_names(source.names, source.label)[0])}
    found = _match(names, list(own))
    odd = sorted((set(names) - found.keys()) | (own.keys() - set(found.values())))
    if odd := sorted(set(odd) - needs.spare(odd)):
        raise FoldwiseError(
            f"The columns of {source.label} differ from those of {first.label}: only one of them has "
            f"{listing(map(repr, odd))}. Give files with the same columns."
        )
    return {name: own[match] for name, match in found.items()}

"""One pass over the sources, which finds their parts and tallies the cells of the columns."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from foldwise.tables.reading.columns.codes import CODES
from foldwise.tables.reading.columns.date_inference import is_named_as_date
from foldwise.tables.reading.columns.evidence import conventions_shown
from foldwise.tables.reading.columns.markers import marker_numbers
from foldwise.tables.reading.columns.tally import NUMBER, Tally
from foldwise.tables.reading.names import Uses
from foldwise.tables.reading.options import Reading
from foldwise.tables.reading.parts import RawPart, Request, Source, refusing
from foldwise.tables.table import Column


@dataclass(frozen=True)
class Stack:
    """The sources, one below another, and where each of them has each column."""

    sources: Sequence[Source]
    positions: Sequence[Mapping[str, int]]

    def __iter__(self) -> zip[tuple[Source, Mapping[str, int]]]:
        return zip(self.sources, self.positions, strict=True)


@dataclass
class Survey:
    tallies: dict[str, Tally]
    parts: list[tuple[int, RawPart]] = field(default_factory=list)  # each with the number of its source
    notes: list[str] = field(default_factory=list)
    plain: dict[str, tuple[float, ...]] = field(default_factory=dict)  # typed numbers that need no tally: their span
    shown: set[str] = field(default_factory=set)  # the conventions that some column proves


def survey(stack: Stack, names: Sequence[str], uses: Uses, request: Request) -> Survey:
    """Survey the named columns. The spare ones count only where the others leave a spelling open."""
    reading, trained, labels, spare = request.reading, uses.trained, uses.labels, uses.spare
    # A text file or sheet is parsed whole in any case, so its spare columns cost little.
    typed = all(source.extremes for source in stack.sources)
    unread = {name for name in spare if typed or not all(name in at for at in stack.positions)}
    read = [name for name in names if name not in unread]

    free = [name for name in read if name not in labels and name not in uses.times]
    plain = _plain_numbers(stack, free, trained, request) if typed else {}
    settled = {n for n in trained if n in labels and all(at.get(n) in source.textual for source, at in stack)}
    doubtful = [name for name in read if name not in plain and name not in settled]
    text = {*labels, *uses.copied, *(name for name, column in trained.items() if column.kind == "date")} & {*read}

    # A text file's numbers are parsed at once as 1.5, unless something hints that 1.500 could be 1500.
    commas = reading.decimal == "," or any(source.separator == ";" for source in stack.sources)
    commas = commas or any(column.spelling.get("decimal") == "," for column in trained.values())
    found = None if commas else _scan(stack, doubtful, text, labels, reading)
    found = found or _scan(stack, doubtful, read, labels, reading)
    assert found is not None

    found.plain = plain
    found.shown = conventions_shown(tally for name, tally in found.tallies.items() if name not in spare)
    if any(tally.doubts for tally in found.tallies.values()):
        witnesses = [name for name in unread if all(at.get(name) in source.textual for source, at in stack)]
        consulted = _scan(stack, witnesses, witnesses, (), reading) if witnesses else None
        others = conventions_shown((found.tallies | (consulted.tallies if consulted else {})).values())
        found.shown |= {one for one in others if not any((one in NUMBER) == (own in NUMBER) for own in found.shown)}
    return found


def _plain_numbers(
    stack: Stack, names: Sequence[str], trained: Mapping[str, Column], request: Request
) -> dict[str, tuple[float, ...]]:
    """Return the span of each column of typed numbers that can be taken as it is."""
    for source, at in stack:
        names = [name for name in names if at[name] in source.numeric]
    names = [n for n in names if n not in trained or (trained[n].kind == "number" and trained[n].unit != "%")]
    # Rows to predict keep the training column's codes, so their own extremes do not matter.
    plain: dict[str, tuple[float, ...]] = {name: () for name in names if request.every_record and name in trained}
    names = [name for name in names if name not in plain]
    suspects, extremes = CODES | {*marker_numbers(request.reading.missing)}, []
    for source, at in stack if names else ():
        with refusing(source.label):
            extremes.append(source.extremes([at[name] for name in names]) if source.extremes else [])
    for name, *pairs in zip(names, *extremes, strict=True):
        ends = [float(end) for pair in pairs for end in pair if end is not None and end == end]
        if (
            ends
            and suspects.isdisjoint(span := (min(ends), max(ends)))
            and not (span[1] > 10_000 and is_named_as_date(name))
        ):
            plain[name] = span
    return plain


def _scan(
    stack: Stack, names: Sequence[str], text: Collection[str], labels: Collection[str], reading: Reading
) -> Survey | None:
    """Tally the named columns. Return None if commas in numbers turn up, so that all must be read as text."""
    found = Survey({name: Tally(reading.missing, name in labels) for name in names})
    separators = [source.separator for source in stack.sources if source.separator and not {*names} <= {*text}]
    for number, (source, at) in enumerate(stack):
        found.notes.extend(source.notes)
        place, suffix = "line" if source.separator else "row", f" of {source.label}" * (len(stack.sources) > 1)
        with refusing(source.label):
            for part in source.scan([at[name] for name in names], {at[name] for name in text}):

                def where(row: int) -> str:
                    return f"{place} {part.lines[row]}{suffix}"  # noqa: B023  # used at once

                found.notes.extend(part.notes)
                if part.raw.rows:
                    found.parts.append((number, part.raw))
                for tally, cells in zip(found.tallies.values(), part.columns, strict=True):
                    tally.add(cells, where)
                    if separators and (tally.shown(NUMBER) == "," or ("," in tally.doubts and separators[0] != ",")):
                        return None
    return found

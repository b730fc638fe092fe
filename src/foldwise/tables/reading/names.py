"""Column names: making them distinct, and matching them to those of a job or of another file."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from foldwise.errors import FoldwiseError, listing, suggestion
from foldwise.tables.reading.needs import Needs
from foldwise.tables.reading.parts import Source
from foldwise.tables.table import Column, name_key

MOST_COLUMNS = 200_000


@dataclass(frozen=True)
class Uses:
    """What the job will do with the columns, by the names that they have in this table."""

    trained: dict[str, Column]  # those that match a training column
    literal: set[str]  # labels, because the user says so
    coded: set[str]  # labels, because they are named like a code
    numeric: set[str]  # those that must be numbers
    copied: set[str]  # those that are also wanted as they were written
    spare: set[str]  # those that are not used
    ids: set[str]  # labels, because they only name things and might not survive as numbers
    times: set[str]  # those that order the rows

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        needs: Needs,
        like: Sequence[Column],
        literal: Sequence[str],
        copied: Sequence[str],
        ids: set[str],
    ) -> Uses:
        by_name = {column.name: column for column in like}
        labels = set(matched(literal, names, required=not like).values())
        return cls(
            {found: by_name[name] for name, found in matched(by_name, names).items()},
            labels,
            needs.coded(names) - labels,
            set(matched(needs.numbers, names).values()),
            set(matched(copied, names, required=True).values()),
            needs.spare(names),
            ids,
            set(matched(needs.times, names).values()),
        )

    @property
    def labels(self) -> set[str]:
        """The columns that are known to be labels before any cell is read."""
        trained = {name for name, column in self.trained.items() if column.kind == "category"}
        return ((self.literal | self.coded | self.ids) - self.trained.keys()) | trained


def distinct_names(given: Sequence[str], label: str) -> tuple[list[str], list[str]]:
    """Return trimmed names, with blank ones numbered and repeated ones given a suffix, and a note of the repeats."""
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


def matched(wanted: Iterable[str], names: Sequence[str], required: bool = False) -> dict[str, str]:
    """Return the name that each wanted one means. An exact match comes before one of another case or padding."""
    if not (wanted := list(wanted)):
        return {}
    exact = set(names) & set(wanted)
    loose = {name_key(name): name for name in reversed(names) if name not in exact}
    found = {name: name if name in exact else loose.get(name_key(name)) for name in wanted}
    if required and (absent := [name for name in wanted if not found[name]]):
        raise FoldwiseError(f"The table has no column {absent[0]!r}. {suggestion(absent[0], names)}")
    return {name: match for name, match in found.items() if match}


def positions_in(source: Source, names: Sequence[str], first: Source, needs: Needs) -> dict[str, int]:
    """Return where a source has each column of the first source."""
    if source is first:
        return {name: j for j, name in enumerate(names)}
    own = {name: j for j, name in enumerate(distinct_names(source.names, source.label)[0])}
    found = matched(names, list(own))
    odd = sorted((set(names) - found.keys()) | (own.keys() - set(found.values())))
    if odd := sorted(set(odd) - needs.spare(odd)):
        raise FoldwiseError(
            f"The columns of {source.label} differ from those of {first.label}: only one of them has "
            f"{listing(map(repr, odd))}. Give files with the same columns."
        )
    return {name: own[match] for name, match in found.items()}

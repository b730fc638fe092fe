"""What the cells of a column could be, counted over every row."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import polars as pl

from foldwise.tables.reading.cells import NO_VALUE, SIGN, floats, numbers, plain_numbers, trimmed
from foldwise.tables.reading.dates import EITHER_ORDER, dates

NUMBER, DATE = (".", ","), ("dmy", "mdy")  # the rival conventions of each kind
EXAMPLES = 4
VARIED = 20  # more distinct numbers than this are measurements, not codes


@dataclass
class Tally:
    labels: int = 0  # cells that are not missing
    filled: int = 0  # those of them that are not a dash or the like
    fits: Counter[str] = field(default_factory=Counter)  # cells that read under each convention
    misfits: dict[str, dict[str, str]] = field(default_factory=dict)  # convention: {cell: where it is}
    doubts: dict[str, tuple[str, str]] = field(default_factory=dict)  # cells that read two ways, by mark
    variety: int = 0  # at least this many cells are distinct
    signs: set[str] = field(default_factory=set)  # currency and percent signs; "" for a number with none
    with_units: int = 0
    digits: int = 0  # the width of labels such as "007"
    categorical: bool = False  # declared so by its type
    unsupported: str | None = None

    def shown(self, rivals: tuple[str, str]) -> str | None:
        """The convention under which more cells read, if there is one."""
        first, second = (self.fits[rival] for rival in rivals)
        return None if first == second else rivals[second > first]

    def add(self, cells: pl.Series, missing: Sequence[str], where: Callable[[int], str]) -> None:
        """Count a run of cells. `where` says in words where one of its rows is."""
        dtype = cells.dtype
        self.categorical |= dtype in (pl.Categorical, pl.Enum)
        if dtype.is_nested() or dtype in (pl.Object, pl.Binary, pl.Duration):
            self.unsupported = str(dtype)
            self.labels += len(cells)
        elif dtype.is_numeric() or dtype in (pl.Date, pl.Datetime):
            own = NUMBER if dtype.is_numeric() else DATE
            cells = floats(cells, missing) if dtype.is_numeric() else cells
            if count := len(cells) - cells.null_count():
                row = (cells.is_not_null().arg_max() or 0) if cells.has_nulls() else 0
                self._add_sound(cells, count, own, {str(cells[row]): where(row)})
        else:
            cells = cells.alias("").cast(pl.String)
            padded = cells.head(10_000).str.extract(r"^\s*(0[0-9]+)\s*$").str.len_bytes()
            self.digits = max([self.digits, *padded.unique().drop_nulls()])
            self._add_text(self._add_plain(cells, where) if len(cells) > 2_000 else cells, missing, where)

    def _add_sound(self, values: pl.Series, count: int, own: Sequence[str], example: dict[str, str]) -> None:
        """Count cells that read under their `own` conventions, and take them to read under no other."""
        self.labels += count
        self.filled += count
        if self.variety <= VARIED:
            self.variety = max(self.variety, values.head(100).n_unique())
        for convention in NUMBER + DATE:
            if convention in own:
                self.fits[convention] += count
            elif not self.misfits.get(convention):
                self.misfits[convention] = example

    def _add_plain(self, cells: pl.Series, where: Callable[[int], str]) -> pl.Series:
        """Count at once the plain numbers of a column whose first cells show its mark. Return the rest."""
        for mark in NUMBER:
            shows = cells.head(100).str.contains(rf"^-?(?:0[{mark}]\d+|\d+[{mark}](?:\d\d?|\d{{4,}}))$")
            if shows.any():
                values, row = floats(plain_numbers(cells, mark)), shows.arg_max() or 0
                self._add_sound(values, values.count(), [mark], {cells[row]: where(row)})
                self.signs.add("")
                return cells.set(values.is_not_null(), None)
        return cells

    def _add_text(self, cells: pl.Series, missing: Sequence[str], where: Callable[[int], str]) -> None:
        rows, counts = cells.arg_unique(), cells.unique_counts()
        labels = trimmed(cells.gather(rows), missing)
        self.labels += int(counts.filter(labels.is_not_null()).sum())
        filled = trimmed(labels, (), NO_VALUE).is_not_null()
        text, rows, counts = labels.filter(filled), rows.filter(filled), counts.filter(filled)
        self.filled += int(counts.sum())
        self.variety = max(self.variety, len(text))

        def examples(mask: pl.Series) -> dict[str, str]:
            return {text[i]: where(rows[i]) for i in mask.arg_true().head(EXAMPLES)}

        read = dict.fromkeys(NUMBER + DATE, text.clear(len(text)))
        if text.str.contains(r"\d|^[+-]?(?i:inf|infinity)$").any():
            read |= {mark: numbers(text, mark) for mark in NUMBER}
            if all(read[mark].has_nulls() for mark in NUMBER):
                read["dmy"] = dates(text, "dmy")
                read["mdy"] = dates(text, "mdy") if text.str.contains(EITHER_ORDER).any() else read["dmy"]
            for first, second in (NUMBER, DATE):
                for cell, place in examples(read[first] != read[second]).items():
                    self.doubts.setdefault("date" if first in DATE else ".,"["," in cell], (cell, place))
            amounts = text.filter(read["."].fill_null(read[","]) != 0)
            self.signs.update(amounts.str.extract(f"({SIGN})").fill_null("").unique())
            self.with_units += int(counts.filter(text.str.contains(r"^-?[\d.,]+ [\p{L}°]\S*$")).sum())
        for convention, values in read.items():
            self.fits[convention] += int(counts.filter(values.is_not_null()).sum())
            if len(known := self.misfits.setdefault(convention, {})) < EXAMPLES:
                self.misfits[convention] = known | examples(values.is_null()) | known

"""What the cells of a column could be, counted over every row."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import polars as pl

from foldwise.tables.reading.cells import NO_VALUE, SIGN, floats, numbers, trimmed
from foldwise.tables.reading.dates import dates

NUMBER, DATE = (".", ","), ("dmy", "mdy")  # the rival conventions of each kind
EXAMPLES = 4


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
    unsupported: str | None = None

    def shown(self, rivals: tuple[str, str]) -> str | None:
        """The convention under which more cells read, if there is one."""
        first, second = (self.fits[rival] for rival in rivals)
        return None if first == second else rivals[second > first]

    def add(self, cells: pl.Series, missing: Sequence[str], where: Callable[[int], str]) -> None:
        """Count a run of cells. `where` says in words where one of its rows is."""
        dtype = cells.dtype
        if dtype.is_nested() or dtype in (pl.Object, pl.Binary, pl.Duration):
            self.unsupported = str(dtype)
            self.labels += len(cells)
        elif dtype.is_numeric() or dtype in (pl.Date, pl.Datetime):
            own, other = (NUMBER, DATE) if dtype.is_numeric() else (DATE, NUMBER)
            cells = floats(cells, missing) if dtype.is_numeric() else cells
            if count := len(cells) - cells.null_count():
                self.labels += count
                self.filled += count
                self.variety = max(self.variety, 1 if self.variety > 20 else cells.head(100).n_unique())
                self.fits.update(dict.fromkeys(own, count))
                row = cells.is_not_null().arg_max() or 0
                for convention in other:
                    self.misfits.setdefault(convention, {str(cells[row]): where(row)})
        else:
            self._add_text(cells.alias("").cast(pl.String), missing, where)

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
            read |= {order: dates(text, order) for order in DATE if all(read[m].has_nulls() for m in NUMBER)}
            for first, second in (NUMBER, DATE):
                for cell, place in examples(read[first] != read[second]).items():
                    self.doubts.setdefault("date" if first in DATE else ".,"["," in cell], (cell, place))
            amounts = text.filter(read["."].fill_null(read[","]) != 0)
            self.signs.update(amounts.str.extract(f"({SIGN})").fill_null("").unique())
            self.with_units += int(counts.filter(text.str.contains(r"^-?[\d.,]+ [\p{L}°]\S*$")).sum())
            self.digits = max(
                [self.digits, *text.str.extract(r"^(0[0-9]+)$").str.len_bytes().drop_nulls()[:9]]
            )
        for convention, values in read.items():
            self.fits[convention] += int(counts.filter(values.is_not_null()).sum())
            if len(known := self.misfits.setdefault(convention, {})) < EXAMPLES:
                self.misfits[convention] = known | examples(values.is_null()) | known

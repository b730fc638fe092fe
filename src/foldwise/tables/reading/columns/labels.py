"""Cells to labels, and true or false."""

from dataclasses import dataclass, field
from functools import lru_cache

import polars as pl

from foldwise.tables.reading.columns.markers import MISSING, is_marker, present, trimmed

FEW_LABELS, FEW_SPELLINGS = 10, 1000
# Spreadsheets write true and false in their own language, and R and databases may write just T and F.
TRUTH = dict.fromkeys(("false", "f", "falsch", "faux", "falso"), 0.0)
TRUTH |= dict.fromkeys(("true", "t", "wahr", "vrai", "verdadero", "vero"), 1.0)


def written(cells: pl.Series) -> pl.Series:
    """Return cells of any type as text. A whole number has no decimals, and a day has no midnight."""
    if cells.dtype == pl.Duration:
        return cells.alias("").dt.to_string("iso")
    text = cells.alias("").cast(pl.String)
    if cells.dtype.is_float():
        return text.str.strip_suffix(".0")
    return text.str.replace(r"(?: 00:00:00)?\.0+$", "") if cells.dtype == pl.Datetime else text


def truth_values(text: pl.Series) -> pl.Series:
    """Read true as 1 and false as 0. Other cells are null."""
    return text.str.to_lowercase().replace_strict(TRUTH, default=None, return_dtype=pl.Float64)


@dataclass
class LabelTally:
    """What a column's cells show of how its labels are spelt."""

    markers: set[str] = field(default_factory=set)  # the usual markers of a missing cell, as written; "" is empty
    few: set[str] = field(default_factory=set)  # the first few labels
    spelt: bool = False  # whether some cells were text. Typed numbers have no spelling of their own
    worded: bool = False  # whether some label is not a number, true or false
    digits: set[int] = field(default_factory=set)  # the widths of whole numbers
    padded: bool = False  # whether some have leading zeros
    places: set[int] = field(default_factory=set)  # the decimal places of numbers
    point_zero: bool = False  # whether some are like 1.0
    fractions: bool = False  # whether some are like 1.5
    irregular: bool = False  # whether some have a decimal comma, or a spelling that is not known

    def add(self, text: pl.Series) -> None:
        """Count different cells, which are trimmed. A null is an empty cell."""
        marks = is_marker(text := text.fill_null(""), MISSING)
        self.markers.update(text.filter(marks))
        text = text.filter(~marks)
        if len(self.few) < FEW_LABELS:
            self.few.update(text.head(FEW_LABELS))
        numeric = text.filter(text.str.contains(r"^-?[0-9]+(?:[.,][0-9]+)?$"))
        self.worded = self.worded or len(numeric) + truth_values(text).count() < len(text)
        if len(numeric):
            whole = numeric.filter(numeric.str.contains(r"^[0-9]+$"))
            self.digits.update(whole.str.len_bytes().unique())
            self.padded |= whole.str.contains(r"^0.").any()
            self.places.update(numeric.str.replace(r"^[^.]*\.?", "").str.len_bytes().unique())
            self.point_zero |= numeric.str.contains(r"\.0+$").any()
            self.fractions |= numeric.str.contains(r"\.0*[1-9]").any()
            self.irregular |= numeric.str.contains(",", literal=True).any()

    def kept_markers(self, literal: bool) -> set[str]:
        """Return the markers that are labels in this column: Na is sodium, and NA beside empty cells is a place."""
        markers = self.markers - {""}
        if not self.worded:
            return set()
        if literal:
            return markers
        beside_empty = {"NA"} if "" in self.markers else set()
        return {m for m in markers if m in beside_empty or m[0] == "*" or (m.isalpha() and m.istitle())}

    def false_true(self, literal: bool) -> tuple[str, ...]:
        """Return the fullest spellings of false and true, if the column holds those two and nothing else."""
        labels = sorted(self.few, key=lambda label: (len(label), label.swapcase()))
        values = {TRUTH.get(label.lower(), {"0": 0.0, "1": 1.0}.get(label)): label for label in labels}
        few = len(labels) <= (2 if literal else FEW_LABELS - 1)
        return (values[0], values[1]) if few and values.keys() == {0, 1} else ()

    @property
    def mixes_point_zero(self) -> bool:
        """Whether all are whole numbers, of which some are like 1.0. pandas writes a file so if an id is missing."""
        return self.places == {0, 1} and not (self.fractions or self.worded or self.padded or self.irregular)

    def spelling(self) -> dict[str, str]:
        """Return the fewest digits and decimal places of the labels that are numbers.

        Padding a later file's numbers to those restores the zeros that a spreadsheet strips, and it can never
        change a label that this column has.
        """
        if self.irregular or not self.places:
            return {}
        if self.mixes_point_zero:
            return {"places": "0"}
        spelling = {"digits": str(min(self.digits))} if self.padded else {}
        return spelling | ({"places": str(min(self.places))} if min(self.places) or not self.point_zero else {})


@dataclass(frozen=True)
class LabelParser:
    missing: tuple[str, ...] = ()
    codes: tuple[float, ...] = ()  # numbers that stand for a missing cell, however they are spelt
    kept_markers: tuple[str, ...] = ()
    # The other fields match a later file to the training labels. `Column` describes them.
    digits: int = 0
    places: int | None = None
    false_true: tuple[str, ...] = ()
    merge_numbers: bool = False
    needs_text = True

    def __call__(self, cells: pl.Series) -> pl.Series:
        """Most columns have few spellings, which are the same in every part and need no change."""
        text = cells.alias("").cast(pl.String) if self.merge_numbers and cells.dtype != pl.Duration else written(cells)
        if len(spellings := text.unique()) > FEW_SPELLINGS:
            return self.labels(text)
        if changes := _changes(self, frozenset(spellings.to_list()) - {None}):
            return text.replace(changes)
        return cells if cells.dtype == pl.String else text

    def labels(self, text: pl.Series) -> pl.Series:
        text = trimmed(text)
        absent = (is_marker(text, MISSING) & ~text.is_in(self.kept_markers)) | is_marker(text, self.missing)
        if self.codes:
            absent |= text.cast(pl.Float64, strict=False).is_in(self.codes).fill_null(False)
        text = text.set(absent, None).str.normalize("NFC")
        if self.false_true:
            values = truth_values(text).fill_null(text.cast(pl.Float64, strict=False))
            return values.replace_strict([0.0, 1.0], list(self.false_true), default=None).fill_null(text)
        if not text.str.contains(r"^-?[0-9]").any():
            return text
        if self.merge_numbers:
            text = text.str.replace(r"^(-?[0-9]+)(?:\.0+|,00?)$", "${1}")
            text = text.str.replace(r"^(-?[0-9]+)(?:\.([0-9]*[1-9])0*|,([0-9]?[1-9])0?)$", "${1}.${2}${3}")
            text = text.str.replace(r"^0+([0-9]+)$", "${1}")
        elif self.places is not None:
            text = _with_places(text.str.replace(r"^(-?[0-9]+),([0-9]{1,2})$", "${1}.${2}"), self.places)
        return text.str.zfill(self.digits).zip_with(text.str.contains(r"^[0-9]+$").fill_null(False), text)


def _with_places(text: pl.Series, places: int) -> pl.Series:
    """Give numbers at least this many decimal places. With none, 1.0 becomes 1."""
    if not places:
        return text.str.replace(r"^(-?[0-9]+)\.0+$", "${1}")
    text = text.str.replace(r"^(-?[0-9]+)$", "${1}.")
    for has in range(places):
        text = text.str.replace(rf"^(-?[0-9]+\.[0-9]{{{has}}})$", "${1}0")
    return text


@lru_cache(maxsize=1024)
def _changes(parser: LabelParser, spellings: frozenset[str]) -> dict[str, str | None]:
    read = parser.labels(given := pl.Series(list(spellings), dtype=pl.String))
    return {before: after for before, after in zip(given, read, strict=True) if before != after}


@dataclass(frozen=True)
class TruthParser:
    """Reads true as 1 and false as 0."""

    missing: tuple[str, ...] = ()
    needs_text = True

    def __call__(self, cells: pl.Series) -> pl.Series:
        return truth_values(present(cells, self.missing))

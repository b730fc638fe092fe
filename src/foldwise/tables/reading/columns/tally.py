"""What the cells of a column could be, counted over every row."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import polars as pl

from foldwise.tables.reading.columns.codes import Span
from foldwise.tables.reading.columns.dates import EITHER_ORDER, DateTally, digit_dates, split_dates
from foldwise.tables.reading.columns.durations import split_durations, typed_seconds
from foldwise.tables.reading.columns.labels import LabelTally, truth_values, written
from foldwise.tables.reading.columns.markers import MISSING, NO_VALUE, floats, is_marker, marker_numbers, trimmed
from foldwise.tables.reading.columns.numbers import digit_values, plain_numbers, split_numbers
from foldwise.tables.reading.columns.units import Affix, Cells

# A convention is one way to read a cell. Numbers have two rivals, and so do dates.
NUMBER, DATE, DURATION, TRUTH = (".", ","), ("dmy", "mdy"), "duration", "truth"
CONVENTIONS = (*DATE, DURATION, TRUTH, *NUMBER)
EXAMPLES = 21
VARIED = 20  # more different numbers than this are measurements, not codes
MOST_AFFIXES = 100
SAMPLE = 1000

type Where = Callable[[int], str]  # says in words where a row is


@dataclass
class Tally:
    missing: tuple[str, ...] = ()  # further markers of a missing cell
    only_labels: bool = False  # whether the kind is settled, so that no convention need be tried

    present: int = 0  # cells that are not missing
    filled: int = 0  # those of them that are not a dash or the like
    variety: int = 0  # at least this many cells are different
    fits: Counter[str] = field(default_factory=Counter)  # cells that read under each convention
    misfits: dict[str, dict[str, str]] = field(default_factory=dict)  # convention: {cell: where it is}
    doubts: dict[str, tuple[str, str]] = field(default_factory=dict)  # a cell that reads two ways, by its mark
    suffixed: int = 0  # numbers with something after them, such as "74 bhp"
    affixes: dict[Affix, Cells] = field(default_factory=lambda: defaultdict(Cells))
    spans: dict[str, Span] = field(default_factory=lambda: defaultdict(Span))  # of the values, by convention
    sample: dict[str, pl.Series] = field(default_factory=dict)  # the first values, by decimal mark
    digit_dates: bool = True  # whether every number is a date such as 20240325 or 202403
    duration_forms: set[str] = field(default_factory=set)
    dates: DateTally = field(default_factory=DateTally)
    labels: LabelTally = field(default_factory=LabelTally)
    categorical: bool = False  # whether its type says so
    unsupported: str | None = None  # a type that cannot be read

    def shown(self, rivals: tuple[str, str]) -> str | None:
        """Return the convention under which more cells read, if there is one."""
        first, second = (self.fits[rival] for rival in rivals)
        return None if first == second else rivals[second > first]

    def add(self, cells: pl.Series, where: Where) -> None:
        """Count the column's cells in one part."""
        dtype = cells.dtype
        if dtype.is_numeric() and not self.only_labels:
            values = floats(cells, marker_numbers(self.missing))
            self._add_values(values, NUMBER, _first(values, where))
        elif dtype.is_nested() or dtype in (pl.Object, pl.Binary) or isinstance(dtype, pl.BaseExtension):
            self.unsupported = type(cells.drop_nulls().first()).__name__ if dtype == pl.Object else str(dtype)
            self.present += len(cells)
        elif dtype in (pl.Time, pl.Duration) and not self.only_labels:
            self._add_values(typed_seconds(cells), [DURATION], _first(cells, where))
            self.duration_forms.add("h:m:s" if dtype == pl.Time else "days")
        elif dtype in (pl.Date, pl.Datetime) and not self.only_labels:
            self._add_values(cells, DATE, _first(cells, where))
            self.dates.zones.update(filter(None, [getattr(dtype, "time_zone", None)]))
            if (dates := split_dates(cells)) is not None:
                self.dates.add(dates)
        else:
            self.categorical |= dtype in (pl.Categorical, pl.Enum)
            self.labels.spelt |= not dtype.is_numeric()
            text = written(cells)
            self._add_text(self._add_plain(text, where) if len(text) > 2_000 else text, where)

    def _add_values(self, values: pl.Series, own: Sequence[str], example: dict[str, str]) -> None:
        """Count values that read under their `own` conventions, and take them to read under no other."""
        if not (count := len(values) - values.null_count()):
            return
        self.present += count
        self.filled += count
        self.labels.irregular = True
        if self.variety <= VARIED:
            self.variety = max(self.variety, values.head(100).n_unique())
        for convention in CONVENTIONS:
            if convention in own:
                self.fits[convention] += count
            elif not self.misfits.get(convention):
                self.misfits[convention] = example
        if own[0] not in DATE:
            self._add_span(values, own)
        if own[0] in NUMBER and (values.item(0) or (values != 0).any()):  # zero is the same in every unit
            bare = self.affixes[Affix("", "")]
            bare.count += count
            bare.examples = bare.examples or dict(example)

    def _add_span(self, values: pl.Series, conventions: Sequence[str], counts: pl.Series | None = None) -> None:
        """`counts` says how many cells each value stands for."""
        span = Span.of(values)
        if "." in conventions and self.digit_dates and span.low <= span.high:
            self.digit_dates = span.low > 100_000 and all(
                digit_dates(some).count() == some.count() for some in (values.head(20), values)
            )
        if counts is not None:
            span.suspects = Counter({code: int(counts.filter(values == code).sum()) for code in span.suspects})
        for convention in conventions:
            self.spans[convention].add(span)
            if convention not in self.sample and span.low <= span.high:
                self.sample[convention] = values.gather_every(len(values) // SAMPLE + 1)

    def _add_plain(self, cells: pl.Series, where: Where) -> pl.Series:
        """Count at once the plain numbers of a column whose first cells show its mark. Return the other cells."""
        for mark in () if self.only_labels or self.categorical else NUMBER:
            shows = cells.head(100).str.contains(rf"^-?(?:0[{mark}]\d+|\d+[{mark}](?:\d\d?|\d{{4,}}))$")
            if shows.any():
                values, row = floats(plain_numbers(cells, mark)), shows.arg_max() or 0
                self._add_values(floats(values, marker_numbers(self.missing)), [mark], {cells[row]: where(row)})
                return cells.set(values.is_not_null(), "n/a")
        return cells

    def _add_text(self, cells: pl.Series, where: Where) -> None:
        rows = cells.arg_unique()
        found = pl.DataFrame({"text": trimmed(cells.gather(rows)), "row": rows, "count": cells.unique_counts()})
        if self.missing:
            code = found["text"].cast(pl.Float64, strict=False).is_in(marker_numbers(self.missing))
            found = found.filter(~(is_marker(found["text"], self.missing) | code).fill_null(False))
        self.labels.add(found["text"])
        found = found.filter(~is_marker(found["text"], MISSING))
        self.present += int(found["count"].sum())
        if self.only_labels or self.categorical:
            return
        found = found.filter(~is_marker(found["text"], NO_VALUE))
        self.filled += int(found["count"].sum())
        self.variety = max(self.variety, found.height)

        text = found["text"]
        read = dict.fromkeys(CONVENTIONS, text.clear(len(text))) | {TRUTH: truth_values(text)}
        if text.str.contains(r"\d|^[+-]?(?i:inf|infinity)$").any():
            read |= self._add_numbers(found, where)
            if self.suffixed or all(read[mark].has_nulls() for mark in NUMBER):
                read |= self._add_dates(text) | self._add_durations(text)
            for first, second in (rivals for rivals in (NUMBER, DATE) if all(read[one].count() for one in rivals)):
                for cell, place in _examples(found.filter(read[first] != read[second]), where).items():
                    self.doubts.setdefault("date" if first in DATE else ".,"["," in cell], (cell, place))
        for convention, values in read.items():
            self.fits[convention] += int(found["count"].filter(values.is_not_null()).sum())
            if len(known := self.misfits.setdefault(convention, {})) < EXAMPLES:
                self.misfits[convention] = known | _examples(found.filter(values.is_null()), where) | known

    def _add_numbers(self, found: pl.DataFrame, where: Where) -> dict[str, pl.Series]:
        split = split_numbers(found["text"])
        read = {m: digit_values(split["digits"], m).fill_null(plain_numbers(found["text"], m)) for m in NUMBER}
        either = read["."].fill_null(read[","])
        affixed = found.hstack(split).filter((either != 0) | ((either == 0) & (split["suffix"] != "")))
        by_affix = affixed.group_by("sign", "suffix", maintain_order=True)
        groups = by_affix.agg(pl.sum("count"), pl.col("text", "row").head(EXAMPLES))
        for sign, suffix, count, texts, rows in groups.head(MOST_AFFIXES + 1).iter_rows():
            if (affix := Affix(sign, suffix)) in self.affixes or len(self.affixes) <= MOST_AFFIXES:
                cells = self.affixes[affix]
                cells.count += count
                if len(cells.examples) < EXAMPLES:
                    cells.examples = dict(zip(texts, map(where, rows), strict=True)) | cells.examples
        self.suffixed += int(affixed.filter(pl.col("suffix") != "")["count"].sum())
        for mark, values in read.items():
            self._add_span(values, [mark], found["count"])
        return read

    def _add_dates(self, text: pl.Series) -> dict[str, pl.Series]:
        day_first = split_dates(text, "dmy")
        month_first = split_dates(text, "mdy") if text.str.contains(EITHER_ORDER).any() else day_first
        read = {}
        for order, dates in zip(DATE, (day_first, month_first), strict=True):
            if dates is not None:
                self.dates.add(dates)
                read[order] = dates["local"]
        return read

    def _add_durations(self, text: pl.Series) -> dict[str, pl.Series]:
        if (durations := split_durations(text)) is None:
            return {}
        self.duration_forms.update(durations["form"].drop_nulls().unique())
        self._add_span(durations["seconds"], [DURATION])
        return {DURATION: durations["seconds"]}


def _first(cells: pl.Series, where: Where) -> dict[str, str]:
    row = (cells.is_not_null().arg_max() or 0) if cells.has_nulls() else 0
    return {str(cells[row]): where(row)} if len(cells) else {}


def _examples(found: pl.DataFrame, where: Where) -> dict[str, str]:
    return {text: where(row) for text, row in zip(found["text"][:EXAMPLES], found["row"][:EXAMPLES], strict=True)}

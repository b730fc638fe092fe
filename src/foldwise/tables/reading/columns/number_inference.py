"""How a column of numbers reads: its decimal mark, its unit, and any codes for a missing value."""

from math import inf, isfinite
from statistics import median

from foldwise.errors import listing
from foldwise.tables.reading.columns.codes import Span
from foldwise.tables.reading.columns.evidence import (
    Evidence,
    Fault,
    Inferred,
    blanks,
    cited,
    damage,
    faulty_cells,
    problem,
)
from foldwise.tables.reading.columns.markers import marker_numbers
from foldwise.tables.reading.columns.numbers import OTHER_MARK, NumberParser
from foldwise.tables.reading.columns.tally import NUMBER, Tally
from foldwise.tables.reading.columns.units import Unit, Units
from foldwise.tables.table import Column

_MARKS = {".": "points", ",": "commas"}
_POWERS = {3: "thousands", 5: "lakhs", 6: "millions", 7: "crores", 9: "billions", 12: "trillions"}


def as_numbers(name: str, tally: Tally, evidence: Evidence, like: Column | None = None) -> Inferred:
    decimal = decimal_mark(tally, evidence, like)
    faults = [] if decimal else [_ambiguity(name, tally)]
    if evidence.mixed and {*tally.doubts, tally.shown(NUMBER)} >= {*NUMBER}:
        faults = [_two_marks(name, tally)]
    decimal = decimal or "."
    spelling, words = _spelling(tally, decimal, evidence)

    trained = Unit.of(like.unit or "") if like else None
    units, note = Units.of(tally.affixes, trained), ""
    if like and like.unit == "" and len(units.others) == 1 and _is_trained_size(like, tally.spans[decimal]):
        units, trained = Units.of(tally.affixes), None
        note = f"Took the training values of {name!r}, which had no unit, to be in {units.unit.name} as well."
    faults += damage(name, tally, decimal, "numbers") + _mixture(name, units, trained)
    powers = {affix.suffix: meaning.power for affix, meaning in units.meanings.items() if meaning.power}
    words += _unit_words(units, tally) + blanks(tally)

    span = _real_span(tally.spans[decimal], evidence, like, bool(powers))
    codes = tuple(sorted({*(trained_codes(like, evidence) if like else ()), *span.suspects}))
    if span.suspects:
        written = [f"{code:.10g}" for code in codes]
        words.append(f"{span.suspects.total():,} cells of {listing(written)} read as missing")
        note = (
            f"Read {listing(written)} in {name!r} as missing, since its other values run from {span.low:.4g} to "
            f"{span.high:.4g}. To keep {'them' if codes[1:] else 'it'}, pass --not-missing {','.join(written)}."
        )

    factor, signed = 1.0, any(affix.sign == "%" for affix in tally.affixes)
    sizes = _sizes(tally, decimal, codes) if signed or units.unit.sign == "%" else []
    if like and sizes and not faults:
        if (found := _percent_factor(like, signed, sizes)) is None:
            faults.append(_doubtful_percent(name, tally, signed))
        elif (factor := found) != 1:
            example = "12.5% as 0.125" if signed else "0.125 as 12.5%"
            note = f"Read numbers in {name!r} such as {example}, to match the training rows."

    column = Column(
        name,
        "number",
        ", ".join(words),
        spelling,
        problem(faults),
        faulty_cells(faults),
        unit=units.unit.name,
        missing_codes=codes,
        span=(span.low, span.high) if span.low <= span.high and not powers else (),
        typical=median(sizes) if sizes else 0.0,
    )
    return Inferred(column, NumberParser(decimal, evidence.reading.missing, codes, powers, factor), note)


def _real_span(span: Span, evidence: Evidence, like: Column | None, multiplied: bool) -> Span:
    """Return the span of the column's real values, whose suspects are the codes that were found."""
    # The span is that of the digits as written, so beside multipliers it cannot show a code.
    if multiplied or (like and (evidence.predicting or not like.span)):
        return span.without_codes(real=span.suspects)
    if like:
        span = Span(min(span.low, like.span[0]), max(span.high, like.span[1]), span.suspects)
    return span.without_codes(real=marker_numbers(evidence.reading.not_missing))


def trained_codes(like: Column, evidence: Evidence) -> tuple[float, ...]:
    """Return the training column's codes for a missing value, less any that the options say are real."""
    return tuple(code for code in like.missing_codes if code not in marker_numbers(evidence.reading.not_missing))


def decimal_mark(tally: Tally, evidence: Evidence, like: Column | None = None) -> str | None:
    """Return the column's decimal mark, or None if nothing settles cells such as 25.461."""
    mark, trained = _doubtful_mark(tally), like.spelling if like else {}
    if (own := tally.shown(NUMBER)) or not mark:
        return own or "."
    if evidence.reading.decimal:
        return evidence.reading.decimal
    if trained.get("thousands") == mark:
        return OTHER_MARK[mark]
    # Decimal commas are usual only between semicolons or tabs. Elsewhere they may be a few pasted columns.
    shown = [rival for rival in NUMBER if rival in evidence.shown]
    if shown in (["."], [mark]) or (shown == [","] and evidence.separator in (";", "\t")):
        return shown[0]
    if trained.get("decimal") == mark:
        return mark
    if not shown and (evidence.separator == "," or (mark == "." and evidence.separator != ";")):
        return "."
    return "," if trained.get("decimal") == "," else None


def _doubtful_mark(tally: Tally) -> str | None:
    return next((mark for mark in NUMBER if mark in tally.doubts), None)


def _ambiguity(name: str, tally: Tally) -> Fault:
    cell, place = tally.doubts[mark := _doubtful_mark(tally) or "."]
    return Fault(
        f"Column {name!r} is ambiguous: in {cell!r} ({place}) the {mark!r} may mark decimals or thousands. "
        f"Pass --decimal '{mark}' for decimals, or --decimal '{OTHER_MARK[mark]}' for thousands."
    )


def _two_marks(name: str, tally: Tally) -> Fault:
    cell, place = tally.doubts[_doubtful_mark(tally) or "."]
    return Fault(
        f"Column {name!r} has both points and commas, as in {cell!r} ({place}), and only some of the files are "
        "separated by semicolons. They may differ in their decimal mark too, so save them all in one way."
    )


def _spelling(tally: Tally, decimal: str, evidence: Evidence) -> tuple[dict[str, str], list[str]]:
    """Return what later files should know of the column's marks, and the same in words."""
    spelling, words, mark = {}, [], _doubtful_mark(tally)
    if decimal in (",", mark) or (evidence.separator == ";" and tally.shown(NUMBER)):
        spelling["decimal"] = decimal
    if decimal == "," and (tally.shown(NUMBER) or mark == ","):
        words.append("decimal commas")
    if OTHER_MARK[decimal] in tally.doubts:
        spelling["thousands"] = OTHER_MARK[decimal]
        words.append(f"thousands {_MARKS[OTHER_MARK[decimal]]}")
    return spelling, words


def _unit_words(units: Units, tally: Tally) -> list[str]:
    words = [f"in {units.unit.name}"] if units.unit.name else []
    powers = {affix.suffix.strip(): m.power for affix, m in units.meanings.items() if m.power}
    words += sorted({f"{suffix} as {_POWERS[power]}" for suffix, power in powers.items()})
    if count := sum(tally.affixes[affix].count for affix, meaning in units.meanings.items() if meaning.footnote):
        words.append(f"{count:,} footnote mark{'s' * (count > 1)} ignored")
    return words


def _is_trained_size(like: Column, span: Span) -> bool:
    """Whether new values are within the training span, or no further outside it than it is wide."""
    low, high = like.span or (inf, -inf)
    return 2 * low - high <= span.low and span.high <= 2 * high - low and low < high


def _mixture(name: str, units: Units, trained: Unit | None) -> list[Fault]:
    if not units.others:
        return []

    def named(unit: Unit) -> str:
        return repr(unit.name) if unit.name else "no unit"

    others = listing(f"{named(unit)} as in {cited(cells.examples, 1)}" for unit, cells in units.others.items())
    if trained is not None:
        return [Fault(f"Column {name!r} had {named(trained)} in training, but has {others}. Convert those cells.", ())]
    # To read cells as missing is a remedy for a few odd ones, but it would lose a whole unit's measurements.
    cells = [cell for found in units.others.values() for cell in found.examples]
    message = f"Column {name!r} mixes numbers that have {named(units.unit)} with {others}. Put them in one unit."
    return [Fault(message, cells if len(cells) <= 3 else ())]


def _sizes(tally: Tally, decimal: str, codes: tuple[float, ...]) -> list[float]:
    """Return the sizes of a sample of the column's values, without zeros and codes."""
    return [abs(value) for value in tally.sample.get(decimal, ()) if value and value not in codes and isfinite(value)]


def _percent_factor(like: Column, signed: bool, sizes: list[float]) -> float | None:
    """Return what to multiply by, where just one of the training and new columns has percent signs.

    Numbers with no sign may be percentages or fractions, and their size tells which. None means that it does not.
    """
    if like.unit not in ("", "%") or signed == (like.unit == "%") or not like.span:
        return 1
    trained = max(map(abs, like.span))
    if signed:
        return 0.01 if max(sizes) > 2 * trained else None if trained <= 1 else 1
    if 100 * max(sizes) > 2 * trained:
        return 1
    # A few small values may be small percentages, but many would not all be far below the usual size.
    least = like.typical / 10 if len({*sizes}) > 2 else max(like.span[0], 0)
    return 100 if median(sizes) < least else None


def _doubtful_percent(name: str, tally: Tally, signed: bool) -> Fault:
    example = cited(next(iter(tally.affixes.values())).examples, 1)
    if signed:
        return Fault(
            f"Column {name!r} is ambiguous: it has percentages, such as {example}, and the training rows had small "
            "numbers that may be percentages or fractions. Write it as it was in the training rows, with no sign."
        )
    return Fault(
        f"Column {name!r} is ambiguous: the training rows had percentages, and {example} may be a percentage or a "
        "fraction. Write it with a percent sign, as in '12.5%'."
    )

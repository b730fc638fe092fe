"""From a column's tally to its kind and its parser."""

from dataclasses import replace

from foldwise.errors import listing
from foldwise.tables.reading.columns.date_inference import (
    as_dates,
    as_digit_dates,
    as_serials,
    holds_digit_dates,
    holds_serials,
    is_named_as_date,
    may_be_quarters,
)
from foldwise.tables.reading.columns.durations import SECONDS_IN, DurationParser
from foldwise.tables.reading.columns.evidence import Evidence, Inferred, blanks, damage, faulty_cells, problem
from foldwise.tables.reading.columns.labels import LabelParser, TruthParser
from foldwise.tables.reading.columns.markers import marker_numbers
from foldwise.tables.reading.columns.number_inference import as_numbers, decimal_mark
from foldwise.tables.reading.columns.tally import DATE, DURATION, NUMBER, TRUTH, VARIED, Tally
from foldwise.tables.reading.columns.units import Unit, Units
from foldwise.tables.table import Column


def infer(
    name: str, tally: Tally, evidence: Evidence, *, literal: bool = False, numeric: bool = False, time: bool = False
) -> Inferred:
    """Decide how a training column reads. It is `literal`, `numeric` or the `time` where the job says so."""
    if tally.unsupported:
        return _unsupported(name, tally, evidence)
    if tally.only_labels or tally.categorical:
        return _as_labels(name, tally, evidence, literal or tally.categorical)
    if numeric and _holds(tally, TRUTH):
        return _as_truth(name, tally, evidence)
    if _holds(tally, max(DATE, key=tally.fits.__getitem__)):
        return as_dates(name, tally, evidence)
    if _holds(tally, DURATION) and tally.duration_forms - {"word"}:
        return _as_durations(name, tally, evidence)
    if not _holds_numbers(tally, numeric):
        return _as_labels(name, tally, evidence, False)
    if not (numeric or tally.suffixed) and holds_serials(name, tally, decimal_mark(tally, evidence) or "."):
        return as_serials(name, tally, evidence)
    if not numeric and (time or is_named_as_date(name)) and holds_digit_dates(tally) and not may_be_quarters(tally):
        return as_digit_dates(name, tally, evidence)
    return as_numbers(name, tally, evidence)


def infer_like(like: Column, tally: Tally, evidence: Evidence) -> Inferred:
    """Decide how a later file's column reads, so that it means what the training column meant."""
    if tally.unsupported:
        return _unsupported(like.name, tally, evidence)
    if like.kind == "category":
        places = like.spelling.get("places")
        parser = LabelParser(
            evidence.reading.missing,
            like.missing_codes,
            like.kept_markers + evidence.reading.not_missing,
            int(like.spelling.get("digits", 0)),
            None if places is None else int(places),
            like.false_true,
            like.merge_numbers,
        )
        return Inferred(like, parser)
    if like.kind == "date":
        if holds_digit_dates(tally):
            return as_digit_dates(like.name, tally, evidence)
        span = tally.spans[mark := decimal_mark(tally, evidence) or "."].without_codes()
        # Years are outside this span.
        if tally.fits[mark] == tally.filled > 0 and not tally.suffixed and 3_000 < span.low <= span.high < 100_000:
            return as_serials(like.name, tally, evidence)
        return as_dates(like.name, tally, evidence, like)
    if _holds(tally, TRUTH):
        return _as_truth(like.name, tally, evidence)
    if Unit.of(like.unit or "").key.word in SECONDS_IN and _holds(tally, DURATION):
        return _as_durations(like.name, tally, evidence, like)
    return as_numbers(like.name, tally, evidence, like)


def _holds(tally: Tally, convention: str, less: int = 0) -> bool:
    """Whether so many cells read under a convention, `less` some, that the other cells must be damage."""
    good = tally.fits[convention] - less
    bad = tally.filled - good
    few_words = not less and len(tally.misfits.get(convention, ())) < 4 and tally.variety > VARIED
    best = tally.fits[convention] == max(tally.fits.values(), default=0)
    return best and good > 0 and (good >= 9 * bad or good > bad <= 2 or few_words)


def _holds_numbers(tally: Tally, numeric: bool) -> bool:
    mark = max(NUMBER, key=tally.fits.__getitem__)
    if not tally.suffixed:
        two_marks = tally.shown(NUMBER) and sum(tally.fits[mark] for mark in NUMBER) >= tally.filled
        return _holds(tally, mark) or bool(two_marks)
    if _holds(tally, mark, less=tally.suffixed):
        return True
    # Labels have suffixes too, as in "4WD" or "1 poor", but they have few different values for each suffix.
    units = Units.of(tally.affixes)
    if units.look_like_labels or tally.variety <= len(units.others) + 1 or not _holds(tally, mark):
        return False
    measured = numeric or tally.variety > min(VARIED, tally.filled / 2)
    spaced = all(affix.sign or affix.suffix[:1] == " " for affix in tally.affixes)
    return measured or (spaced and not units.others and tally.variety > 2 and tally.fits[mark] == tally.filled)


def _unsupported(name: str, tally: Tally, evidence: Evidence) -> Inferred:
    why = f"Column {name!r} holds {tally.unsupported} values, which are not numbers, labels or dates. Convert it."
    return Inferred(Column(name, "category", problem=why), LabelParser(evidence.reading.missing))


def _as_labels(name: str, tally: Tally, evidence: Evidence, literal: bool) -> Inferred:
    labels, reading = tally.labels, evidence.reading
    kept = tuple(sorted(labels.kept_markers(literal) | (labels.markers & {*reading.not_missing})))
    words = []
    share = (max(tally.fits[mark] for mark in NUMBER) - tally.suffixed) / max(tally.filled, 1)
    if share > 0.5:
        words.append(f"labels, though {share:.0%} are numbers")
    if kept:
        words.append(f"{listing(map(repr, kept))} kept as {'labels' if len(kept) > 1 else 'a label'}")
    if "NA" in labels.markers - {*kept} and labels.few and all(label[1:].isupper() for label in labels.few):
        words.append("'NA' read as missing (--not-missing NA keeps it)")
    column = Column(
        name,
        "category",
        ", ".join(words),
        labels.spelling(),
        missing_codes=marker_numbers(reading.missing),
        literal=literal,
        kept_markers=kept,
        false_true=labels.false_true(literal),
        merge_numbers=not labels.spelt,
    )
    false_true = () if literal else column.false_true  # stacked files may spell them differently
    places = 0 if labels.mixes_point_zero else None
    return Inferred(column, LabelParser(reading.missing, column.missing_codes, kept, 0, places, false_true))


def _as_truth(name: str, tally: Tally, evidence: Evidence) -> Inferred:
    faults = damage(name, tally, TRUTH, "true or false")
    words = ", ".join(["true as 1 and false as 0", *blanks(tally)])
    column = Column(name, "number", words, {}, problem(faults), faulty_cells(faults))
    return Inferred(column, TruthParser(evidence.reading.missing))


def _as_durations(name: str, tally: Tally, evidence: Evidence, like: Column | None = None) -> Inferred:
    forms, span = tally.duration_forms, tally.spans[DURATION].without_codes(tally.spans[DURATION].suspects)
    time_of_day = forms <= {"h:m", "h:m:s", "am"} and 0 <= span.low <= span.high <= 86_400
    # Race results put 58:10 beside 1:02:45 or 9:58.3.
    minutes_first = "h:m" in forms and not time_of_day and bool(forms & {"h:m:s", "m:s"})
    clash = None
    if like and minutes_first and like.spelling.get("clock") == "h:m":
        clash = (
            f"Column {name!r} has times such as 58:10 beside ones with seconds, so they look like minutes. But the "
            "training rows were read as hours and minutes. Write every time in both tables with its hours, minutes "
            "and seconds, and fit again if their meaning changes."
        )
    if like:
        minutes_first = like.spelling.get("clock") == "m:s" or (minutes_first and "clock" not in like.spelling)
    unit = (like and like.unit) or "hours"
    words = [f"{'times of day' if time_of_day else 'durations'} in {unit}"]
    if "h:m" in forms and not time_of_day:
        words.append(f"6:05 as six {'minutes' if minutes_first else 'hours'}")
    spelling = {"clock": "m:s"} if minutes_first or "m:s" in forms else {"clock": "h:m"} if "h:m" in forms else {}
    faults = damage(name, tally, DURATION, "times")
    column = Column(
        name, "number", ", ".join(words + blanks(tally)), spelling, clash or problem(faults), faulty_cells(faults)
    )
    parser = DurationParser(minutes_first, SECONDS_IN[Unit.of(unit).key.word], evidence.reading.missing)
    return Inferred(replace(column, unit=unit, time_of_day=time_of_day), parser)

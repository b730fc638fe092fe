"""From a column's tally, and the evidence of the rest of the file, to how the column reads."""

from collections.abc import Collection
from dataclasses import dataclass

from foldwise.errors import listing
from foldwise.tables.reading.options import Reading
from foldwise.tables.reading.parts import Rule
from foldwise.tables.reading.tally import DATE, EXAMPLES, NUMBER, VARIED, Tally
from foldwise.tables.table import Column, Kind

_OTHER = {".": ",", ",": "."}
_MARK = {".": "points", ",": "commas"}
_ORDER = {"dmy": "day/month/year", "mdy": "month/day/year"}


@dataclass(frozen=True)
class Evidence:
    """What the options, and the file as a whole, say about cells that read two ways."""

    reading: Reading
    separator: str | None
    shown: Collection[str]  # the conventions that some column proves


def conventions_shown(tallies: Collection[Tally]) -> set[str]:
    pairs = ((tally, tally.shown(rivals)) for tally in tallies for rivals in (NUMBER, DATE))
    return {shown for tally, shown in pairs if shown and tally.fits[shown] >= 0.9 * tally.filled}


def decide(name: str, tally: Tally, evidence: Evidence, like: Column | None, forced: bool) -> tuple[Column, Rule]:
    forced = forced or tally.categorical
    kind = like.kind if like else "category" if forced else _kind(tally)
    trained = like.spelling if like else {}
    if tally.unsupported:
        problem = (
            f"Column {name!r} holds {tally.unsupported} values, which are not numbers, labels or dates. Convert it."
        )
        return Column(name, kind, problem=problem), Rule(kind)
    if kind == "number":
        return _number(name, tally, evidence, trained)
    if kind == "date":
        return _date(name, tally, evidence, trained)
    digits = int(trained.get("digits", 0)) if like else tally.digits
    share = max(tally.fits[mark] for mark in NUMBER) / max(tally.filled, 1)
    reading = f"labels, though {share:.0%} are numbers" if share > 0.5 and not (like or forced) else ""
    return Column(name, kind, reading, {"digits": str(digits)} if digits else {}), Rule(kind, digits=digits)


def _kind(tally: Tally) -> Kind:
    """A column that is nearly all numbers or dates is of that kind, and its other cells are damage."""
    best = max(NUMBER + DATE, key=tally.fits.__getitem__)
    good, bad = tally.fits[best], tally.filled - tally.fits[best]
    one_off_words = len(tally.misfits.get(best, ())) < EXAMPLES and tally.variety > VARIED
    two_marks = sum(tally.fits[mark] for mark in NUMBER) >= tally.filled and tally.shown(NUMBER)
    if good and (good >= 9 * bad or good > bad <= 2 or one_off_words or two_marks):
        return "number" if best in NUMBER else "date"
    return "number" if tally.with_units >= 0.9 * tally.filled and tally.variety > VARIED else "category"


def _number(name: str, tally: Tally, evidence: Evidence, trained: dict[str, str]) -> tuple[Column, Rule]:
    decimal, problem = tally.shown(NUMBER), None
    mark = next((mark for mark in NUMBER if mark in tally.doubts), None)
    if decimal is None and mark:
        decimal = evidence.reading.decimal or _decimal(mark, evidence, trained)
        if decimal is None:
            cell, place = tally.doubts[mark]
            problem = (
                f"Column {name!r} is ambiguous: in {cell!r} ({place}) the {mark!r} may mark decimals or "
                f"thousands. Pass --decimal '{mark}' for decimals, "
                f"or --decimal '{_OTHER[mark]}' for thousands."
            )
    decimal = decimal or "."
    signs = sorted(tally.signs - {""})
    if len(signs) > 1 or tally.signs == {"%", ""}:
        mixed = listing(repr(sign) if sign else "no sign" for sign in sorted(tally.signs))
        problem = f"Column {name!r} mixes numbers with {mixed}. Put them in one unit."

    spelling, words = {}, []
    if decimal in (",", mark) or (evidence.separator == ";" and tally.shown(NUMBER)):
        spelling["decimal"] = decimal
    if decimal == "," and (tally.shown(NUMBER) or mark == ","):
        words.append("decimal commas")
    if _OTHER[decimal] in tally.doubts:
        spelling["thousands"] = _OTHER[decimal]
        words.append(f"thousands {_MARK[_OTHER[decimal]]}")
    words += [f"{sign} signs ignored" for sign in signs]
    if blanks := tally.labels - tally.filled:
        words.append(f"{blanks:,} {'cells' if blanks > 1 else 'cell'} like '-' or 'none' read as missing")
    problem = _damage(name, tally, decimal, "number") or problem
    return Column(name, "number", ", ".join(words), spelling, problem), Rule("number", decimal)


def _decimal(mark: str, evidence: Evidence, trained: dict[str, str]) -> str | None:
    """The decimal mark of a column in which every `mark` has three digits after it, as in 25.461."""
    shown = [rival for rival in NUMBER if rival in evidence.shown]
    if trained.get("thousands") == mark:
        return _OTHER[mark]
    # Decimal commas are at home only between semicolons or tabs; elsewhere they may be a few pasted columns.
    if shown in (["."], [mark]) or (shown == [","] and evidence.separator in (";", "\t")):
        return shown[0]
    if trained.get("decimal") == mark:
        return mark
    if not shown and (evidence.separator == "," or (mark == "." and evidence.separator != ";")):
        return "."
    return "," if trained.get("decimal") == "," else None


def _date(name: str, tally: Tally, evidence: Evidence, trained: dict[str, str]) -> tuple[Column, Rule]:
    order, problem = tally.shown(DATE), None
    if order is None and "date" in tally.doubts:
        shown = [rival for rival in DATE if rival in evidence.shown]
        order = evidence.reading.date_order or (shown[0] if len(shown) == 1 else trained.get("date_order"))
        if order is None:
            cell, place = tally.doubts["date"]
            problem = (
                f"Column {name!r} is ambiguous: {cell!r} ({place}) may have the day or the month first. "
                "Pass --date-order dmy or --date-order mdy."
            )
    problem = _damage(name, tally, order or "dmy", "date") or problem
    column = Column(name, "date", _ORDER.get(order or "", ""), {"date_order": order} if order else {}, problem)
    return column, Rule("date", order or "dmy")


def _damage(name: str, tally: Tally, convention: str, kind: Kind) -> str | None:
    if not (count := tally.filled - tally.fits[convention]):
        return None
    misfits = tally.misfits[convention]
    cells = ", ".join(f"{cell[:40]!r} ({place})" for cell, place in list(misfits.items())[:3])
    remedies = [f"pass --missing {next(iter(misfits))[:40]!r} to read it as missing"] * (len(misfits) < EXAMPLES)
    what = "1 cell is not one" if count == 1 else f"{count:,} of its {tally.filled:,} cells are not, such as"
    advice = ", or ".join(["Correct the cell" + "s" * (count > 1), *remedies])
    return f"Column {name!r} should hold {kind}s, but {what}: {cells}. {advice}."

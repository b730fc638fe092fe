"""What the signs and suffixes of a column's numbers mean: a unit, a multiplier or a footnote."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from foldwise.tables.reading.columns.numbers import FOOTNOTE

_LETTERS = {"k": 3, "K": 3, "m": 6, "M": 6, "B": 9, "T": 12}  # each is also a unit
_WORDS = {"thousand": 3, "lakh": 5, "crore": 7, "trillion": 12, "tn": 12}
_WORDS |= dict.fromkeys(("million", "mn", "mio"), 6) | dict.fromkeys(("billion", "bn", "mrd"), 9)
_FLAG = re.compile(r" (?:[cfnrsz]|(?=.)b?d?e?p?u?)")  # Eurostat's, as in "78115 b" for a break in the series
_ORDINAL = ("st", "nd", "rd", "th")


class Affix(NamedTuple):
    """What is written around a number's digits. The suffix keeps any space before it."""

    sign: str
    suffix: str


class Unit(NamedTuple):
    sign: str = ""
    word: str = ""

    @classmethod
    def of(cls, name: str) -> Unit:
        """Return the unit that has this name."""
        first, _, rest = name.partition(" ")
        return (
            cls(first, rest) if re.fullmatch(r"[A-Z]{0,2}[^\w\u00b0]|USD|EUR|GBP|CHF|INR|Rs", first) else cls("", name)
        )

    @property
    def name(self) -> str:
        return f"{self.sign} {self.word}".strip().replace("^2", "\u00b2").replace("^3", "\u00b3")

    @property
    def key(self) -> Unit:
        """What the spellings of one unit share. A first M is kept, since mW and MW are different units."""
        word = re.sub(r"[.^ ]", "", unicodedata.normalize("NFKC", self.word))
        if len(word) <= 2 and word[:1] == "M":
            return Unit(self.sign, "M" + word[1:].lower())
        return Unit(self.sign, word.lower().removesuffix("s") if len(word) > 2 and word.isalpha() else word.lower())


@dataclass
class Cells:
    """A count of some cells, and the first few different ones with where each is."""

    count: int = 0
    examples: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Meaning:
    unit: Unit
    power: int = 0
    footnote: bool = False


def meanings(affixes: Mapping[Affix, Cells], trained: Unit | None) -> dict[Affix, Meaning]:
    """Say what each affix means, in the light of the column's other affixes and the unit it had in training.

    K is a thousand beside M, after a currency or straight after the digits, and otherwise it is kelvins.
    """
    words = {affix: re.sub(f"{FOOTNOTE}$", "", affix.suffix) for affix in affixes}
    distinct = {word.strip() for word in words.values()} - {""}
    flags = all(_FLAG.fullmatch(word) for word in words.values()) and len(distinct) > 1 and distinct != {"s", "d"}
    footnoted = not trained.word if trained else flags or "" in words.values()
    powers = {_power(word.strip()) for word in words.values() if word and not (footnoted and _FLAG.fullmatch(word))}

    def meaning(affix: Affix) -> Meaning:
        written, word = words[affix], words[affix].strip()
        marked = written != affix.suffix
        if trained and Unit("", word).key.word == trained.key.word:
            return Meaning(Unit(affix.sign, word), 0, marked)
        if footnoted and _FLAG.fullmatch(written):
            return Meaning(Unit(affix.sign), 0, True)
        if joined := re.fullmatch(r"([kKMB]) ?(/.+|(?<= ).+)", written):
            return Meaning(Unit(affix.sign, joined[2]), _LETTERS[joined[1]], marked)
        plainly = written in ("k", "K", "M") or len(powers) > 1 or (trained and written in ("B", " K", " M", " B"))
        if word not in _LETTERS or affix.sign or (plainly and 0 not in powers):
            return Meaning(Unit(affix.sign, "" if _power(word) else word), _power(word), marked)
        return Meaning(Unit(affix.sign, word), 0, marked)

    return {affix: meaning(affix) for affix in affixes}


def _power(word: str) -> int:
    return _LETTERS.get(word) or _WORDS.get(word.lower().rstrip(".s"), 0)


@dataclass(frozen=True)
class Units:
    """A column's unit, and its cells that are in some other unit."""

    unit: Unit
    meanings: dict[Affix, Meaning]
    others: dict[Unit, Cells]

    @classmethod
    def of(cls, affixes: Mapping[Affix, Cells], trained: Unit | None = None) -> Units:
        meant = meanings(affixes, trained)
        spelling: dict[Unit, Unit] = {}
        by_unit: dict[Unit, Cells] = {}
        for affix, cells in sorted(affixes.items(), key=lambda item: -item[1].count):
            found = by_unit.setdefault(spelling.setdefault(meant[affix].unit.key, meant[affix].unit), Cells())
            found.count += cells.count
            found.examples |= cells.examples
        ranked = sorted(by_unit, key=lambda unit: -by_unit[unit].count) or [Unit()]
        word = trained.word if trained else ranked[0].word
        # People leave out a currency sign, but a number with no percent sign may be a fraction.
        sign = next((unit.sign for unit in ranked if unit.sign), "")
        unit = Unit(trained.sign if trained and trained.sign else sign, word)
        allowed = {unit.key}
        if sign != "%":
            allowed |= {Unit("", word).key, *([Unit(), Unit(unit.sign)] if trained else [])}
        return cls(unit, meant, {other: by_unit[other] for other in ranked if other.key not in allowed})

    @property
    def look_like_labels(self) -> bool:
        """Whether the suffixes are those of ranks such as 4th, of seats such as 12C, or of addresses."""
        words = [meaning.unit.word for meaning in self.meanings.values()]
        letters = {affix.suffix for affix, meaning in self.meanings.items() if meaning.unit.word}
        seats = len(letters) > 1 and all(len(suffix) == 1 for suffix in letters)
        return seats or len(self.others) > 5 or any(word.lower() in _ORDINAL for word in words)

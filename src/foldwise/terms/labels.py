"""The labels of a column: which spellings are one label, and how common each label is."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import polars as pl

from foldwise.tables.dataset import Chunk
from foldwise.tables.table import name_key
from foldwise.terms.sources import Source

Matching = Literal["exact", "caseless"]

# With fewer different letters than this, case often carries meaning: AA and aa, m and M, mW and MW.
LEAST_LETTERS = 3
SHORT_WORDS = ("no", "on", "off", "ok", "all", "up")


def _caseless(label: str) -> str:
    """The label without its case, padding, full-width letters or last full stop."""
    return re.sub(r"(?<=[^\W\d])\.$", "", name_key(unicodedata.normalize("NFKC", label)))


# What the spellings of one label share.
KEYS: dict[Matching, Callable[[str], str]] = {"exact": str, "caseless": _caseless}


def _matching(spellings: Iterable[str]) -> Matching:
    """Case is ignored only if every set of labels that it would merge is plainly one word."""
    alike: defaultdict[str, list[str]] = defaultdict(list)
    for spelling in set(spellings):
        alike[_caseless(spelling)].append(spelling)
    return "caseless" if all(_is_one_word(key, group) for key, group in alike.items() if group[1:]) else "exact"


def _is_one_word(key: str, spellings: list[str]) -> bool:
    """Male, male and MALE are one word. AA and aa are too short to be one, and AaBbCc has the case of a code."""
    words = [re.findall(r"[^\W\d_]+", unicodedata.normalize("NFKC", spelling)) for spelling in spellings]
    if all(one == words[0] for one in words):
        return True  # they differ only in padding or a full stop
    long_enough = len({letter for letter in key if letter.isalpha()}) >= LEAST_LETTERS or key in SHORT_WORDS
    return long_enough and all(word.isupper() or word[1:] == word[1:].lower() for one in words for word in one)


@dataclass(frozen=True)
class Ranking:
    matching: Matching
    rows: dict[str, int]  # the sampled rows with each label, from the heaviest label to the lightest
    respelt: dict[str, str]  # the label that each rarer spelling is read as
    weights: Counter[str]  # of each label's sampled rows


class Labels:
    """A categorical source over the surveyed rows. Its labels are ranked only if a term is made from it."""

    def __init__(self, source: Source, sample: Chunk, listed: frozenset[str] | None, literal: bool) -> None:
        self.source, self.sample, self.literal = source, sample, literal
        self.listed = listed  # every spelling in all the rows; None where there are too many to list

    @cached_property
    def ranking(self) -> Ranking:
        cells = self.source.labels(self.sample.frame).alias("label").to_frame().with_columns(weight=self.sample.weights)
        tallies = cells.group_by("label").agg(pl.sum("weight"), pl.len()).rows()
        tallies += [(label, 0, 0) for label in self.listed or ()]
        matching = "exact" if self.literal else _matching(spelling for spelling, _, _ in tallies)
        weights: Counter[str] = Counter()
        rows: defaultdict[str, int] = defaultdict(int)
        commonest: dict[str, str] = {}
        respelt = {}
        for spelling, weight, count in sorted(tallies, key=lambda tally: (-tally[1], tally[0])):
            if (label := commonest.setdefault(KEYS[matching](spelling), spelling)) != spelling:
                respelt[spelling] = label
            weights[label] += weight
            rows[label] += count
        return Ranking(matching, {label: rows[label] for label, _ in weights.most_common()}, respelt, weights)

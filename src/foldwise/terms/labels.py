"""The labels of a column: which spellings are one label, and how common each label is."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import polars as pl

from foldwise.tables.dataset import Chunk
from foldwise.tables.table import name_key
from foldwise.terms.sources import Source

Matching = Literal["exact", "caseless"]


def _caseless(label: str) -> str:
    """The label without its case, padding, full-width letters or last full stop."""
    return re.sub(r"(?<=[^\W\d])\.$", "", name_key(unicodedata.normalize("NFKC", label)))


# What the spellings of one label share.
KEYS: dict[Matching, Callable[[str], str]] = {"exact": str, "caseless": _caseless}


@dataclass(frozen=True)
class Ranking:
    matching: Matching
    rows: dict[str, int]  # the sampled rows with each label, from the heaviest label to the lightest
    respelt: dict[str, str]  # the label that each rarer spelling is read as


class Labels:
    """A categorical source over the surveyed rows. Its labels are ranked only if a term is made from it."""

    def __init__(self, source: Source, sample: Chunk, listed: frozenset[str] | None) -> None:
        self.source, self.sample = source, sample
        self.listed = listed  # every spelling in all the rows; None where there are too many to list

    @cached_property
    def ranking(self) -> Ranking:
        cells = self.source.labels(self.sample.frame).alias("label").to_frame().with_columns(weight=self.sample.weights)
        tallies = cells.group_by("label").agg(pl.sum("weight"), pl.len()).rows()
        tallies += [(label, 0, 0) for label in self.listed or ()]
        matching: Matching = "caseless"
        weights: Counter[str] = Counter()
        rows: defaultdict[str, int] = defaultdict(int)
        commonest: dict[str, str] = {}
        respelt = {}
        for spelling, weight, count in sorted(tallies, key=lambda tally: (-tally[1], tally[0])):
            if (label := commonest.setdefault(KEYS[matching](spelling), spelling)) != spelling:
                respelt[spelling] = label
            weights[label] += weight
            rows[label] += count
        return Ranking(matching, {label: rows[label] for label, _ in weights.most_common()}, respelt)

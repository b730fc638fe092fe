"""A categorical term: an indicator for each label."""

from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np
import polars as pl

from foldwise.errors import FoldwiseError, suggestion
from foldwise.linalg.arrays import Floats, Integers, Mask
from foldwise.terms.bands import Component, shrunken_labels
from foldwise.terms.contrasts import Amounts, Baseline, Contrast
from foldwise.terms.labels import KEYS, Matching
from foldwise.terms.sources import Source
from foldwise.terms.survey import Survey
from foldwise.terms.term import Flags, Term, label_flags

OTHER = "(other)"
MISSING = "(missing)"


@dataclass(frozen=True)
class Category(Term):
    """An indicator for each label, and one for all the others if they are pooled.

    Every label has its own, so no fit depends on which is the reference. That serves only to report coefficients.
    """

    source: Source
    labels: tuple[str, ...]  # the empty label is a missing cell
    reference: int
    pooled: bool
    matching: Matching
    unseen: float = 0.0  # each indicator's value for a new label; with no intercept, they must still sum to one
    shares: tuple[float, ...] = ()  # of the training rows, which a missing cell gets if none of those was missing

    @classmethod
    def fit(cls, source: Source, survey: Survey, most: int | None, *, intercept: bool = True) -> Category:
        """Past `most` labels, the rarer ones are pooled. The commonest label is the reference."""
        found = survey.labels[source] if most else survey.every_label(source)
        common = list(rows := found.ranking.rows)
        if pooled := most is not None and (found.listed is None or len(common) > most):
            common = [label for label in common[: (most or 0) - 1] if rows[label] > 1]
        labels = tuple(sorted(common, key=source.place))
        named = [label for label in common if label] or common
        unseen = 0.0 if intercept else 1 / (len(labels) + pooled)
        reference, weights = labels.index(named[0]) if named else 0, found.ranking.weights
        sizes = np.array([] if pooled or "" in labels else [weights[label] for label in labels])
        shares = np.round(sizes / weights.total(), 12)  # the weights were summed in no fixed order
        return cls(source, labels, reference, pooled, found.ranking.matching, unseen, tuple(shares.tolist()))

    def against(self, reference: str | None) -> Category:
        """The term with this label as its reference. With none, false or 0 is the reference of true or 1."""
        if reference is None:
            binary = [label.lower() for label in self.labels] in (["0", "1"], ["false", "true"])
            return replace(self, reference=0) if binary else self
        if (place := self.place(reference)) is None:
            remedy = suggestion(reference, self.labels)
            raise FoldwiseError(f"No row that is fitted has the reference {reference!r} for {self.name!r}. {remedy}")
        return replace(self, reference=place)

    def place(self, label: str) -> int | None:
        (code,) = self.codes(pl.DataFrame({self.source.column: [label]})).tolist()
        return int(code) if code < len(self.labels) else None

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def width(self) -> int:
        return len(self.labels) + self.pooled

    @property
    def is_straight(self) -> bool:
        return True

    @property
    def shaped_by_rows(self) -> bool:
        """The indicator of a label that some rows lack gets no weight from them, just as if it were not there."""
        return self.pooled or bool(self.unseen) or self.source.aspect != "category"

    @property
    def levels(self) -> list[str]:
        """The name of each column."""
        return [label or MISSING for label in self.labels] + [OTHER] * self.pooled

    def codes(self, frame: pl.DataFrame) -> Integers:
        """Each row's place among the labels, or one past the last."""
        texts = self.source.texts(frame)
        if (found := texts.cast(self._enum, strict=False)).null_count() == (missing := texts.null_count()):
            codes = found.to_physical().to_numpy()
            codes = np.where(np.isnan(codes), self._places.get("", len(self.labels)), codes) if missing else codes
            return codes.astype(np.int16 if len(self.labels) < 2**15 - 1 else np.int32)
        cells = self.source.labels(frame)
        key, places, spellings = KEYS[self.matching], self._places, cells.unique().to_list()
        codes = np.array(
            [places[one] if one in places else places.get(key(one), len(self.labels)) for one in spellings], int
        )
        return np.asarray(codes[cells.cast(pl.Enum(spellings)).to_physical().to_numpy()])

    @cached_property
    def _enum(self) -> pl.Enum:
        return pl.Enum(self.labels)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {spelt(label): place for spelt in (KEYS[self.matching], str) for place, label in enumerate(self.labels)}

    def write(self, frame: pl.DataFrame, out: Floats, earlier: Floats) -> None:
        self.unpack(self.codes(frame), out)
        self.fill_missing(frame, out)

    def fill_missing(self, frame: pl.DataFrame, indicators: Floats) -> None:
        """Give the labels' shares to the rows whose cell is missing. `indicators` is (rows, width)."""
        if self.shares and (cells := frame.get_column(self.source.column)).has_nulls():
            indicators[cells.alias("").is_null().to_numpy()] = self.shares

    def pack(self, written: Floats) -> Floats:
        return np.where(written.max(axis=1) == 1, written.argmax(axis=1), self.width).astype(float)

    def unpack(self, codes: Floats | Integers, out: Floats) -> None:
        np.equal(np.arange(self.width, dtype=codes.dtype)[:, None], codes, out=out.T, casting="unsafe")
        if self.unseen:
            out[codes == self.width] = self.unseen

    def contrasts(self, span: slice, used: list[bool], baseline: Baseline) -> list[Contrast]:
        """Each label against the reference, unless the labels must stand in for the intercept."""
        reference = span.start + self.reference if baseline.intercept or baseline.carriers else None
        against: Amounts = {} if reference is None else {reference: -1}
        found = [
            Contrast(f"{self.name}={level}", self.source.column, {place: 1, **against})
            for place, level in enumerate(self.levels, span.start)
            if place != reference
        ]
        if reference is None:
            baseline.carriers += found
        else:
            baseline.add(reference, Fraction(1))
        return found

    def independent_columns(self) -> dict[int, str]:
        return {place: f"{self.name}={level}" for place, level in enumerate(self.levels) if place != self.reference}

    def components(self) -> list[Component]:
        return [shrunken_labels(f"re({self.name})", self.levels)]

    def flags(self, frame: pl.DataFrame, written: Floats) -> Flags:
        filled = self.unseen or (self.shares and frame.get_column(self.source.column).has_nulls())
        if not filled and written[:, : len(self.labels)].sum() == len(written):
            return {}  # every row has one of the labels
        return self.flags_of(frame, self.codes(frame) == len(self.labels))

    def flags_of(self, frame: pl.DataFrame, unknown: Mask) -> Flags:
        return label_flags(self.source, frame, unknown, "rare" if self.pooled else "unseen")

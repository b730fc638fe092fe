"""Splits of the rows, as plain data.

Rows are dealt into subfolds, such that every training or held-out set, at either level of nesting, is a union of
subfolds. A set of rows is then a mask over the subfolds, and validation needs only one summary of each subfold.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from foldwise.linalg.arrays import Mask
from foldwise.linalg.threads import each

SHORT_CALL = 2e6  # operations; shorter calls spend their time in the interpreter, where threads only wait


@dataclass(frozen=True)
class Split:
    train: Mask  # (subfolds,)
    test: Mask

    @property
    def key(self) -> bytes:
        return self.train.tobytes() + self.test.tobytes()


@dataclass(frozen=True)
class CrossValidation:
    """The splits that score candidates within some of the rows."""

    among: Mask  # (subfolds,)
    splits: tuple[Split, ...] | None  # None is leave-one-out


def all_splits(runs: Sequence[CrossValidation]) -> list[Split]:
    return [split for run in runs for split in run.splits or ()]


def spans(runs: Sequence[CrossValidation]) -> Iterator[slice]:
    """Where each cross-validation's splits are in the list that `all_splits` gives."""
    start = 0
    for run in runs:
        yield slice(start, start := start + len(run.splits or ()))


def per_training_set[Score](
    score: Callable[[list[Split]], list[Score]], splits: Sequence[Split], work: float
) -> list[Score]:
    """Score the splits in parallel. Splits that share a training set are passed to `score` together.

    In nested k-fold, folds (i, j) and (j, i) share one. `work` is roughly the operations that one set costs.
    """
    sharing: dict[bytes, list[int]] = {}
    for place, split in enumerate(splits):
        sharing.setdefault(split.train.tobytes(), []).append(place)
    groups = [[splits[place] for place in places] for places in sharing.values()]
    scores: dict[int, Score] = {}
    found = each(score, groups, work * len(groups) if work > SHORT_CALL else 0)
    for group, places in zip(found, sharing.values(), strict=True):
        scores.update(zip(places, group, strict=True))
    return [scores[place] for place in range(len(splits))]

"""Splits as plain data.

Rows are dealt into subfolds, and every training or held-out set, at either level of nesting, is a union of
subfolds. So one summary per subfold is all that validation needs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from foldwise.linalg.arrays import Mask
from foldwise.linalg.threads import each

Score = TypeVar("Score")


@dataclass(frozen=True)
class Split:
    train: Mask  # (subfolds,)
    test: Mask


@dataclass(frozen=True)
class CrossValidation:
    """A choice among candidates, made within some of the rows."""

    subfolds: Mask
    splits: tuple[Split, ...] | None  # None is leave-one-out


def per_training_set(score: Callable[[list[Split]], list[Score]], splits: Sequence[Split], work: float) -> list[Score]:
    """Score the splits, in parallel, handing over together those that share a training set.

    In k-fold nesting, folds (i, j) and (j, i) do. `work` is about the operations that one set costs.
    """
    sharing: dict[bytes, list[int]] = {}
    for place, split in enumerate(splits):
        sharing.setdefault(split.train.tobytes(), []).append(place)
    groups = [[splits[place] for place in places] for places in sharing.values()]
    scores: dict[int, Score] = {}
    # Short calls spend their time in the interpreter, where threads only get in each other's way.
    found = each(score, groups, work * len(groups) if work > 2e6 else 0)
    for group, places in zip(found, sharing.values(), strict=True):
        scores.update(zip(places, group, strict=True))
    return [scores[place] for place in range(len(splits))]

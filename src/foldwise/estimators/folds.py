"""Turns each form of scikit-learn's `cv` parameter into subfolds, and splits of those subfolds."""

from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import LeaveOneOut
from sklearn.utils.metadata_routing import get_routing_for_object

from foldwise.errors import FoldwiseError
from foldwise.estimators.base import Regressor, Training
from foldwise.estimators.placement import on_host, stays_on_device
from foldwise.linalg.arrays import Integers, Mask, search_sorted
from foldwise.solvers.folded import FoldedRows
from foldwise.solvers.kernel_matrix import Pair
from foldwise.solvers.splits import CrossValidation, Split
from foldwise.tables.blocks import Rows


class ValidatedRegressor(Regressor):
    """An estimator with a `cv` parameter."""

    cv: Any

    def get_metadata_routing(self) -> Any:
        """Tell scikit-learn which metadata, such as `groups`, the estimator's methods should be given.

        This matters only when scikit-learn's metadata routing is switched on. `fit` asks for `groups` whenever the
        splitter in `cv` uses them, unless `set_fit_request` has said otherwise.

        Returns
        -------
        request : sklearn.utils.metadata_routing.MetadataRequest
            The metadata that each method asks for.

        Examples
        --------
        >>> from sklearn.model_selection import GroupKFold
        >>> from foldwise import RidgeCV
        >>> RidgeCV(cv=GroupKFold(3)).get_metadata_routing().fit.requests["groups"]
        True
        """
        request = super().get_metadata_routing()
        if request.fit.requests.get("groups") is None:
            request.fit.add_request(
                param="groups", alias=bool(get_routing_for_object(self.cv).consumes("split", ["groups"]))
            )
        return request


@dataclass(frozen=True)
class Folds:
    """The splits of rows that are in memory.

    Each training or held-out set is a union of subfolds. Two subfolds may share rows, but not if they are in one set.
    """

    subfolds: list[Integers | range]
    splits: list[Split] | None  # None is leave-one-out
    everything: Mask  # a set of subfolds that holds each row exactly once

    def of(self, rows: Rows) -> FoldedRows:
        return FoldedRows.listed(rows, self.subfolds, self.everything)

    @property
    def selection(self) -> CrossValidation:
        return CrossValidation(self.everything, None if self.splits is None else tuple(self.splits))

    def nested(self) -> dict[int, CrossValidation]:
        """The inner cross-validation of each split, keyed by the split's position.

        It consists of the other splits, restricted to this split's training rows. A split is left out if none of
        the others has both training and held-out rows there.
        """
        found = {}
        for place, outer in enumerate(splits := self.splits or []):
            within = (Split(other.train & outer.train, other.test & outer.train) for other in splits)
            if inner := tuple(split for split in within if split.train.any() and split.test.any()):
                found[place] = CrossValidation(outer.train, inner)
        return found


def folds_of(cv: Any, training: Training, x: Any, y: Any, groups: Any) -> Folds:
    count = training.rows.count
    leave_one_out = Folds([range(count)], None, np.ones(1, dtype=bool))
    if count < 2:
        raise FoldwiseError("Cross-validation needs at least two rows, but there is 1 sample.")
    if groups is not None and not hasattr(cv, "split"):
        raise FoldwiseError(f"groups would be ignored with cv={cv!r}. Pass a splitter such as GroupKFold().")
    if cv is None or isinstance(cv, LeaveOneOut):
        return leave_one_out
    if isinstance(cv, Integral):
        if not 2 <= int(cv) <= training.given:
            raise FoldwiseError(f"cv={cv} needs between 2 and n_samples={training.given} folds.")
        sizes = training.given // int(cv) + (np.arange(int(cv)) < training.given % int(cv))
        edges = np.append(0, sizes.cumsum())
        edges = np.unique(edges if training.kept is None else search_sorted(training.kept, edges))
        if len(edges) < 3:
            raise _no_training_rows()
        subfold = np.arange(len(edges) - 1)
        splits = [Split(subfold != k, subfold == k) for k in subfold]
        folds = Folds([range(*ends) for ends in pairwise(edges)], splits, subfold >= 0)
    elif hasattr(cv, "split") or (np.iterable(cv) and not isinstance(cv, str)):
        if stays_on_device(x):  # a splitter needs only to count the rows, or to read one target
            x, y = np.empty((training.given, 0)), on_host(y) if training.rows.block.y.shape[1] == 1 else None
        folds = _of_pairs(_checked(cv.split(x, y, on_host(groups)) if hasattr(cv, "split") else cv, training), count)
    else:
        raise FoldwiseError(f"cv is a number of folds, a splitter, index pairs or None, not {cv!r}.")
    splits = folds.splits or []
    singles = len(splits) == len(folds.subfolds) == count and all(len(rows) == 1 for rows in folds.subfolds)
    once = singles and (np.sum([split.test for split in splits], axis=0) == 1).all()
    return leave_one_out if once and all((split.train != split.test).all() for split in splits) else folds


def _checked(pairs: Any, training: Training) -> list[Pair]:
    place = np.arange(training.given)
    if training.kept is not None:
        place = np.full(training.given, -1)
        place[training.kept] = np.arange(len(training.kept))
    found: list[Pair] = []
    for pair in pairs:
        try:
            train, test = (place[np.asarray(rows)] if len(rows) else place[:0] for rows in map(on_host, pair))
        except IndexError, TypeError, ValueError:
            raise FoldwiseError(
                f"Each split must be two arrays of row numbers below {training.given}: training and held out."
            ) from None
        if training.kept is not None:
            train, test = train[train >= 0], test[test >= 0]
        if len(test):
            if not len(train):
                raise _no_training_rows()
            found.append((train, test))
    if not found:
        raise FoldwiseError("cv holds out no rows. If it is a generator, it may be used up: pass a list.")
    return found


def _of_pairs(pairs: list[Pair], count: int) -> Folds:
    """Group the rows that every split treats alike into one subfold.

    If that gives too many subfolds, each training set and each held-out set becomes a subfold of its own.
    """
    signature = np.zeros(count, dtype=np.uint64)
    marks = np.random.default_rng(0).integers(2**63, size=(len(pairs), 2), dtype=np.uint64)
    repeated = False
    for pair, pair_marks in zip(pairs, marks, strict=True):
        for rows, mark in zip(pair, pair_marks, strict=True):
            repeated = repeated or bool((rows[1:] <= rows[:-1]).any() and np.bincount(rows).max() > 1)
            signature[rows] += mark
    distinct = np.unique(signature)
    if not repeated and len(distinct) <= 2 * len(pairs) + 2:
        label = np.searchsorted(distinct, signature).astype(np.min_scalar_type(len(distinct)))
        subfolds = np.split(np.argsort(label, kind="stable"), np.bincount(label).cumsum()[:-1])
        masks = [[np.bincount(label[rows], minlength=len(subfolds)) > 0 for rows in pair] for pair in pairs]
        return Folds(
            [_as_range(rows) for rows in subfolds], [Split(*pair) for pair in masks], np.ones(len(subfolds), bool)
        )
    if (repeats := _repeats(pairs, count)) is not None:
        return repeats
    subfold = np.arange(2 * len(pairs) + 1)
    splits = [Split(subfold == k, subfold == k + 1) for k in subfold[:-1:2]]
    return Folds([*(rows for pair in pairs for rows in pair), range(count)], splits, subfold == subfold[-1])


def _repeats(pairs: list[Pair], count: int) -> Folds | None:
    """The folds of a repeated k-fold, or None if the pairs are not one.

    The held-out sets of each repeat cover the rows exactly once, so they are the only subfolds that are needed.
    """
    repeat = (np.cumsum([len(test) for _, test in pairs]) - 1) // count
    splits = [
        Split((repeat == repeat[k]) & (subfold := np.arange(len(pairs)) != k), ~subfold) for k in range(len(pairs))
    ]
    for (train, _), split in zip(pairs, splits, strict=True):
        others = np.concatenate([train[:0], *(pairs[k][1] for k in np.flatnonzero(split.train))])
        if not np.array_equal(np.bincount(train, minlength=count), np.bincount(others, minlength=count)):
            return None
    covered = (np.bincount(np.concatenate(pairs[0]), minlength=count) == 1).all()
    return Folds([test for _, test in pairs], splits, repeat == 0) if covered else None


def _as_range(rows: Integers) -> Integers | range:
    return range(rows[0], rows[-1] + 1) if rows[-1] - rows[0] + 1 == len(rows) else rows


def _no_training_rows() -> FoldwiseError:
    return FoldwiseError("A split leaves no training rows of positive weight. Choose other folds.")

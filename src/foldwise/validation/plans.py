"""Plans: for each way to validate, the subfolds, the splits that select, and the outer folds around them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product
from operator import attrgetter
from typing import Literal

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import Integers, Mask
from foldwise.solvers.splits import CrossValidation, Split
from foldwise.tables.dataset import Chunk
from foldwise.validation.units import GroupUnits, RowUnits, TimeUnits

Scheme = int | float | Literal["loo"]  # folds, the share in one validation set, or leave-one-out
type Shuffled = RowUnits | GroupUnits
type Window = tuple[int, int]  # of times: the first, and one past the last

DEFAULT_FOLDS = 10
MOST_FOLDS = 2_000
LEFT_TO_HOLD_OUT = (0.1, 0.3)  # the shares of the times that a needed and a merely better past must leave to the folds
VALIDATION_WINDOWS = 4  # the latest rows are scored in this many stretches, which gives a standard error


class TooFewRows(FoldwiseError):
    """There are too few rows, groups or times for the folds that were asked for."""


@dataclass(frozen=True)
class OuterFold:
    """A model is chosen within the training rows, and it predicts the held-out ones."""

    split: Split
    selection: CrossValidation | None  # None forward in time, where the training rows get a plan of their own


@dataclass(frozen=True)
class Assignment:
    """Each row's subfold in each repeat."""

    names: tuple[str, ...]
    subfolds: Callable[[Chunk], Integers]

    def __call__(self, chunk: Chunk) -> Integers:
        return self.subfolds(chunk)


@dataclass(frozen=True)
class Plan:
    assignment: Assignment
    selection: CrossValidation  # on all the rows
    outer: tuple[OuterFold, ...]
    description: str
    repeats: int = 1
    groups: GroupUnits | None = None  # that are held out whole
    times: TimeUnits | None = None  # that the folds follow
    ends: Integers | None = None  # for each subfold, one past the number of its last time
    series: str | None = None  # the column that tells apart the rows at one time

    @property
    def everything(self) -> Mask:
        return self.selection.among

    @property
    def clusters(self) -> Callable[[Chunk], Integers]:
        """Numbers sets of rows whose errors are about independent: stretches of time, groups, or single rows."""
        if times := self.times:
            length = max(round(times.count**0.5 / 2), times.count // 4000 + 1)
            return lambda chunk: times.numbers(chunk) // length
        return self.groups.numbers if self.groups else attrgetter("number")

    def without_empty_splits(self, sizes: Integers) -> Plan:
        """`sizes` counts the rows in each subfold."""

        def usable(run: CrossValidation) -> CrossValidation:
            if run.splits is None:
                return run if sizes[run.among].sum() > 1 else replace(run, splits=())
            return replace(run, splits=tuple(one for one in run.splits if filled(one)))

        def filled(split: Split) -> bool:
            return bool(sizes[split.train].any() and sizes[split.test].any())

        if (selection := usable(self.selection)).splits == ():
            raise TooFewRows(
                f"With {self.description}, no split has both training and held-out rows. Choose another --cv."
            )
        outer = (replace(fold, selection=fold.selection and usable(fold.selection)) for fold in self.outer)
        kept = (fold for fold in outer if filled(fold.split) and not (fold.selection and fold.selection.splits == ()))
        return replace(self, selection=selection, outer=tuple(kept))


def single_fit_plan() -> Plan:
    """All the rows in one subfold, for a fit that is not validated."""
    everything = np.ones(1, dtype=bool)
    assignment = Assignment((), lambda chunk: np.zeros((len(chunk.y), 1), dtype=np.uint16))
    return Plan(assignment, CrossValidation(everything, (Split(everything, everything),)), (), "no validation")


def stretches_plan(units: TimeUnits, count: int) -> Plan:
    """Each of `count` stretches of time is held out from all the others, the later ones included."""
    assignment = Assignment(units.names, lambda chunk: units.stretches(chunk, count)[:, None])
    splits = tuple(Split(~held, held) for held in np.eye(count, dtype=bool))
    return Plan(assignment, CrossValidation(np.ones(count, dtype=bool), splits), (), f"{count} stretches of time")


def in_share(places: Integers, share: float) -> Mask:
    """Evenly spaced places, of which the first n hold round(n * share)."""
    return np.asarray(np.floor((places + 1) * share + 0.5) > np.floor(places * share + 0.5))


def shuffled_plan(units: Shuffled, scheme: Scheme | None, repeats: int, most_outer: int) -> Plan:
    if units.count < 2:
        raise TooFewRows(f"There is only one {units.noun}, so none can be held out. Validation needs two or more.")
    whole = f" of whole {units.noun}s" if units.names else ""
    if isinstance(scheme, float):
        return _repeated(_validation_set(units, scheme, most_outer), units, repeats, whole)
    if scheme == "loo" and not units.names:
        folds = min(units.count, most_outer)
        subfold = np.arange(folds)
        outer = [OuterFold(Split(subfold != k, subfold == k), CrossValidation(subfold != k, None)) for k in subfold]
        layout = _Layout(lambda places: places % folds, CrossValidation(subfold >= 0, None), outer, "leave-one-out")
        return _repeated(layout, units, 1, "")
    if scheme == "loo":
        return _repeated(_folds(units, units.count, most_outer, "leave-one-group-out"), units, 1, "")
    folds = scheme or min(DEFAULT_FOLDS, units.count)
    return _repeated(_folds(units, folds, most_outer, f"{folds} folds"), units, repeats, whole)


def forward_plan(
    units: TimeUnits,
    scheme: Scheme | None,
    gap: int,
    most_outer: int,
    horizon: int | None = None,
    enough_rows: float = np.inf,
    starts: Sequence[tuple[int, int]] = (),
) -> Plan:
    """Each fold trains on all the times more than `gap` before it. With a `horizon`, it holds out just that many.

    Only every other fold selects, if those hold out `enough_rows` between them. Each of `starts` is how many
    times a fit needs to be like the final one, and how many would be better. The folds begin at the latest of those
    that leaves them enough.
    """
    if units.count < gap + 2:
        raise TooFewRows(
            f"There are {units.count:,} distinct times, which with a gap of {gap} leaves no "
            "training rows before any held-out one. Lower --gap, or use a finer time column."
        )

    def windows(count: int, start: int) -> list[Window]:
        """Stretches of time with about equally many rows, from `start` to the end."""
        before = units.sizes[:start].sum() / units.sizes.sum()
        cuts = {units.cut(before + (1 - before) * k / count) for k in range(1, count)}
        return list(pairwise(sorted({start, units.count} | {cut for cut in cuts if start < cut < units.count})))

    free = units.count - gap - 1
    count = free if scheme == "loo" else scheme if isinstance(scheme, int) else min(DEFAULT_FOLDS, free)
    _check_folds(count, free, "time that can be held out", "times that can be held out")
    few, plenty = (horizon, 2 * horizon) if horizon else np.array(LEFT_TO_HOLD_OUT) * units.count
    options = [(least, few) for least, _ in starts] + [(better, plenty) for _, better in starts]
    start = max((one for one, room in options if one + gap + max(room, 2) <= units.count), default=1)
    if scheme is None or horizon:
        count = min(count, (units.count - gap - start) // (horizon or 1))
    first = min(max(units.cut(1 / (count + 1)), start) + gap, units.count - count)
    folds = list(pairwise(range(gap + 1, units.count + 1))) if count == free else windows(count, first)
    if horizon:
        # Forecasts start at evenly spaced times, as late as they can without overlapping.
        if count < 1:
            raise TooFewRows(f"--horizon {horizon:,} needs more than that many times, but there are {units.count:,}.")
        spacing = max(horizon, (units.count - first) // count)
        folds = [(end - horizon, end) for end in range(units.count - (count - 1) * spacing, units.count + 1, spacing)]
        most_outer = count
    bundles = np.array_split(np.arange(len(folds)), min(len(folds), most_outer))
    # A split is where its training rows end, and the window that it holds out.
    outer = [(folds[bundle[0]][0] - gap, (folds[bundle[0]][0], folds[bundle[-1]][1])) for bundle in bundles]
    if len(folds) == DEFAULT_FOLDS and sum(units.sizes[start:stop].sum() for start, stop in folds[1::2]) >= enough_rows:
        folds = folds[1::2]
    selecting = [(window[0] - gap, window) for window in folds]
    if isinstance(scheme, float):
        start = units.cut(1 - scheme)
        selecting = [(start - gap, window) for window in windows(VALIDATION_WINDOWS, start) if start > gap]
    edges = np.unique([0, *(edge for stop, window in (*outer, *selecting) for edge in (stop, *window))])[:-1]

    def split(stop: int, window: Window) -> Split:
        return Split(edges < stop, (window[0] <= edges) & (edges < window[1]))

    def subfolds(chunk: Chunk) -> Integers:
        return np.searchsorted(edges, units.numbers(chunk), side="right")[:, None] - 1

    name = f"the last {scheme:.0%}" if isinstance(scheme, float) else f"{len(folds)} fold{'s' * (len(folds) > 1)}"
    return Plan(
        Assignment(units.names, subfolds),
        CrossValidation(edges >= 0, tuple(split(*found) for found in selecting)),
        tuple(OuterFold(split(*found), None) for found in outer),
        f"{name} forward in time" + (f" with a gap of {gap}" if gap else ""),
        times=units,
        ends=np.append(edges[1:], units.count),
    )


def crossed(time: Plan, groups: Plan) -> Plan:
    """Both at once: train on other groups' earlier rows."""

    def split(a: Split, b: Split) -> Split:
        return Split(np.kron(a.train, b.train), np.kron(a.test, b.test))

    def subfolds(chunk: Chunk) -> Integers:
        return time.assignment(chunk) * len(groups.everything) + groups.assignment(chunk)

    pairs = product(time.selection.splits or (), groups.selection.splits or ())
    return Plan(
        Assignment(time.assignment.names + groups.assignment.names, subfolds),
        CrossValidation(np.kron(time.everything, groups.everything), tuple(split(*pair) for pair in pairs)),
        tuple(OuterFold(split(a.split, b.split), None) for a, b in product(time.outer, groups.outer)),
        f"{time.description}, each for {groups.description}",
        groups=groups.groups,
        times=time.times,
        ends=None if time.ends is None else np.repeat(time.ends, len(groups.everything)),
    )


@dataclass(frozen=True)
class _Layout:
    """One repeat of a shuffled plan."""

    subfold: Callable[[Integers], Integers]  # from a unit's place
    selection: CrossValidation
    outer: list[OuterFold]
    description: str


def _folds(units: Shuffled, folds: int, most_outer: int, description: str) -> _Layout:
    _check_folds(folds, units.count, units.noun, f"{units.noun}s")
    # One fold alone cannot be split, so two folds are made of four subfolds.
    subfold = np.arange(4 if folds == 2 else folds)

    def selection(within: Mask, label: Integers) -> CrossValidation:
        return CrossValidation(
            within, tuple(Split(within & (label != k), label == k) for k in np.unique(label[within]))
        )

    bundle = subfold % folds * min(folds, most_outer) // folds
    outer = [OuterFold(Split(bundle != k, bundle == k), selection(bundle != k, subfold)) for k in np.unique(bundle)]
    return _Layout(lambda places: places % len(subfold), selection(subfold >= 0, subfold % folds), outer, description)


def _validation_set(units: Shuffled, share: float, most_outer: int) -> _Layout:
    """The set is scored in several splits, which share one training set, so that its score has a standard error."""
    held = int(units.count * share + 0.5)
    if not 0 < held < units.count:
        raise FoldwiseError(
            f"A validation set of {share:g} of {units.count:,} {units.noun}s leaves no "
            f"{'training' if held else 'held-out'} rows. Choose another share for --cv."
        )
    folds = max(min(most_outer, held, units.count - held), 2)
    validation, bundle = np.divmod(np.arange(2 * folds), folds)

    def subfold(places: Integers) -> Integers:
        before = np.floor(places * share + 0.5).astype(int)
        return np.asarray(np.where(in_share(places, share), folds + before % folds, (places - before) % folds))

    def selection(within: Mask) -> CrossValidation:
        parts = ((validation == 1) & (bundle == k) for k in np.unique(bundle[within]))
        return CrossValidation(within, tuple(Split(within & (validation == 0), part) for part in parts))

    outer = [OuterFold(Split(bundle != k, bundle == k), selection(bundle != k)) for k in range(folds)]
    return _Layout(subfold, selection(bundle >= 0), outer, f"a {share:.0%} validation set")


def _repeated(layout: _Layout, units: Shuffled, repeats: int, suffix: str) -> Plan:
    """Each repeat has subfolds of its own, and is nested within itself."""
    size = len(layout.selection.among)
    _check_most_folds(size * repeats)

    def moved(subfolds: Mask, repeat: int) -> Mask:
        return np.pad(subfolds, (repeat * size, (repeats - repeat - 1) * size)) if repeats > 1 else subfolds

    def split(original: Split, repeat: int) -> Split:
        return Split(moved(original.train, repeat), moved(original.test, repeat))

    def selection(original: CrossValidation, *among: int) -> CrossValidation:
        splits = original.splits and tuple(split(one, repeat) for repeat in among for one in original.splits)
        return CrossValidation(moved(original.among, among[0]), splits)

    orders = [units.shuffled(repeat + 1) for repeat in range(repeats)]

    def subfolds(chunk: Chunk) -> Integers:
        labels = [layout.subfold(places(chunk)) + repeat * size for repeat, places in enumerate(orders)]
        return np.stack(labels, axis=1).astype(np.uint16)

    outer = tuple(
        OuterFold(split(fold.split, repeat), selection(fold.selection, repeat))
        for repeat, fold in product(range(repeats), layout.outer)
        if fold.selection
    )
    description = layout.description + suffix + (f", repeated {repeats} times" if repeats > 1 else "")
    return Plan(
        Assignment(units.names, subfolds),
        selection(layout.selection, *range(repeats)),
        outer,
        description,
        repeats,
        groups=units if isinstance(units, GroupUnits) else None,
    )


def _check_most_folds(folds: int) -> None:
    if folds > MOST_FOLDS:
        raise FoldwiseError(f"That makes {folds:,} folds, and the limit is {MOST_FOLDS:,}. Use --cv 10.")


def _check_folds(folds: int, available: int, singular: str, plural: str) -> None:
    _check_most_folds(folds)
    if folds > available:
        raise TooFewRows(
            f"{folds:,} folds need at least as many {plural}, but the table has {available:,} "
            f"{singular if available == 1 else plural}. Lower --cv, or leave it out."
        )

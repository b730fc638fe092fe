"""Plans: for each way to validate, the subfolds, the splits that select, and the outer folds around them."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Literal

import numpy as np

from foldwise.errors import FoldwiseError
from foldwise.linalg.arrays import Integers, Mask
from foldwise.solvers.splits import CrossValidation, Split
from foldwise.tables.dataset import Chunk
from foldwise.validation.units import GroupUnits, RowUnits, TimeUnits

Scheme = int | float | Literal["loo"]  # folds, the share in one validation set, or leave-one-out
Shuffled = RowUnits | GroupUnits

DEFAULT_FOLDS = 10
MOST_FOLDS = 2_000


@dataclass(frozen=True)
class OuterFold:
    """A contest is held within the training rows, and its winner predicts the held-out ones."""

    split: Split
    contest: CrossValidation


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

    @property
    def subfolds(self) -> int:
        return len(self.selection.subfolds)


def in_share(places: Integers, share: float) -> Mask:
    """Evenly spaced places, of which the first n hold round(n * share)."""
    return np.asarray(np.floor((places + 1) * share + 0.5) > np.floor(places * share + 0.5))


def shuffled_plan(units: Shuffled, scheme: Scheme | None, repeats: int, most_outer: int) -> Plan:
    if units.count < 2:
        raise FoldwiseError(f"There is only one {units.noun}, so none can be held out. Validation needs two or more.")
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


def forward_plan(units: TimeUnits, scheme: Scheme | None, gap: int, most_outer: int) -> Plan:
    """Each fold trains on all the times more than `gap` before it."""
    if units.count < gap + 2:
        raise FoldwiseError(
            f"{units.names[0]!r} has {units.count:,} distinct times, which with a gap of {gap} leaves no "
            "training rows before any held-out one. Lower --gap, or use a finer time column."
        )
    Window = tuple[int, int]

    def slices(count: int, start: int = 0, stop: int | None = None) -> list[Window]:
        """Windows of about equally many rows."""
        end, total = stop or units.count, units.sizes[:stop].sum()
        before = units.sizes[:start].sum() / total
        cuts = {units.cut(before + (1 - before) * k / count, stop) for k in range(1, count)}
        return list(pairwise(sorted({start, end} | {cut for cut in cuts if start < cut < end})))

    def windows(stop: int) -> list[tuple[int, Window]]:
        """The splits within the first `stop` times: where training ends, and the held-out window."""
        if isinstance(scheme, float):
            start = units.cut(1 - scheme, stop)
            return [(start - gap, window) for window in slices(4, start, stop) if start > gap]
        within = [(start, min(end, stop)) for start, end in folds if gap < start < stop]
        if len(within) < 3 and (later := (stop + gap + 1) // 2) > gap and later < stop:
            # The first outer folds have few folds before them, so their past is cut more finely.
            within = slices(3, later, stop) if stop < units.count else within
        return [(window[0] - gap, window) for window in within]

    free = units.count - gap - 1
    count = free if scheme == "loo" else scheme if isinstance(scheme, int) else min(DEFAULT_FOLDS, free)
    _check_folds(count, free, "time that can be held out", "times that can be held out")
    first = units.cut(1 / (count + 1)) + gap
    folds = list(pairwise(range(gap + 1, units.count + 1))) if count == free else []
    folds = folds or slices(count, min(first, units.count - count))
    bundles = np.array_split(np.arange(len(folds)), min(len(folds), most_outer))
    outer = [(folds[bundle[0]][0] - gap, (folds[bundle[0]][0], folds[bundle[-1]][1])) for bundle in bundles]
    contests = {stop: windows(stop) for stop in (units.count, *(stop for stop, _ in outer))}

    every = [split for splits in (outer, *contests.values()) for split in splits]
    edges = np.unique([0, *(edge for stop, window in every for edge in (stop, *window))])[:-1]

    def split(stop: int, window: Window) -> Split:
        return Split(edges < stop, (window[0] <= edges) & (edges < window[1]))

    def contest(stop: int) -> CrossValidation:
        return CrossValidation(edges < stop, tuple(split(*found) for found in contests[stop]))

    def subfolds(chunk: Chunk) -> Integers:
        return np.searchsorted(edges, units.numbers(chunk), side="right")[:, None] - 1

    name = f"the last {scheme:.0%}" if isinstance(scheme, float) else f"{len(folds)} folds"
    description = f"{name} forward in time" + (f" with a gap of {gap}" if gap else "")
    nested = tuple(OuterFold(split(stop, window), contest(stop)) for stop, window in outer)
    return Plan(Assignment(units.names, subfolds), contest(units.count), nested, description)


def crossed(time: Plan, groups: Plan) -> Plan:
    """Both at once: train on other groups' earlier rows."""

    def split(a: Split, b: Split) -> Split:
        return Split(np.kron(a.train, b.train), np.kron(a.test, b.test))

    def contest(a: CrossValidation, b: CrossValidation) -> CrossValidation:
        pairs = product(a.splits or (), b.splits or ())
        return CrossValidation(np.kron(a.subfolds, b.subfolds), tuple(split(*pair) for pair in pairs))

    def subfolds(chunk: Chunk) -> Integers:
        return time.assignment(chunk) * groups.subfolds + groups.assignment(chunk)

    outer = tuple(
        OuterFold(split(a.split, b.split), contest(a.contest, b.contest)) for a, b in product(time.outer, groups.outer)
    )
    assignment = Assignment(time.assignment.names + groups.assignment.names, subfolds)
    description = f"{time.description}, each for {groups.description}"
    return Plan(assignment, contest(time.selection, groups.selection), outer, description)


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

    def contest(within: Mask, label: Integers) -> CrossValidation:
        return CrossValidation(
            within, tuple(Split(within & (label != k), label == k) for k in np.unique(label[within]))
        )

    bundle = subfold % folds * min(folds, most_outer) // folds
    outer = [OuterFold(Split(bundle != k, bundle == k), contest(bundle != k, subfold)) for k in np.unique(bundle)]
    return _Layout(lambda places: places % len(subfold), contest(subfold >= 0, subfold % folds), outer, description)


def _validation_set(units: Shuffled, share: float, most_outer: int) -> _Layout:
    """The set is scored in pieces, which share one training set, so that its score has a standard error."""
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

    def contest(within: Mask) -> CrossValidation:
        pieces = ((validation == 1) & (bundle == k) for k in np.unique(bundle[within]))
        return CrossValidation(within, tuple(Split(within & (validation == 0), piece) for piece in pieces))

    outer = [OuterFold(Split(bundle != k, bundle == k), contest(bundle != k)) for k in range(folds)]
    return _Layout(subfold, contest(bundle >= 0), outer, f"a {share:.0%} validation set")


def _repeated(layout: _Layout, units: Shuffled, repeats: int, suffix: str) -> Plan:
    """Each repeat has subfolds of its own, and is nested within itself."""
    size = len(layout.selection.subfolds)
    _check_folds(size * repeats, MOST_FOLDS + 1, "", "")

    def moved(subfolds: Mask, repeat: int) -> Mask:
        return np.pad(subfolds, (repeat * size, (repeats - repeat - 1) * size)) if repeats > 1 else subfolds

    def split(original: Split, repeat: int) -> Split:
        return Split(moved(original.train, repeat), moved(original.test, repeat))

    def contest(original: CrossValidation, *among: int) -> CrossValidation:
        splits = original.splits and tuple(split(one, repeat) for repeat in among for one in original.splits)
        return CrossValidation(moved(original.subfolds, among[0]), splits)

    def subfolds(chunk: Chunk) -> Integers:
        labels = [layout.subfold(units.places(chunk, repeat + 1)) + repeat * size for repeat in range(repeats)]
        return np.stack(labels, axis=1).astype(np.uint16)

    outer = tuple(
        OuterFold(split(fold.split, repeat), contest(fold.contest, repeat))
        for repeat, fold in product(range(repeats), layout.outer)
    )
    description = layout.description + suffix + (f", repeated {repeats} times" if repeats > 1 else "")
    return Plan(
        Assignment(units.names, subfolds),
        contest(layout.selection, *range(repeats)),
        outer,
        description,
        repeats,
    )


def _check_folds(folds: int, available: int, singular: str, plural: str) -> None:
    if folds > MOST_FOLDS:
        raise FoldwiseError(f"That makes {folds:,} folds, and the limit is {MOST_FOLDS:,}. Use --cv 10.")
    if folds > available:
        raise FoldwiseError(
            f"{folds:,} folds need at least as many {plural}, but the table has {available:,} "
            f"{singular if available == 1 else plural}. Lower --cv, or leave it out."
        )

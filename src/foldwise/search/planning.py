"""From the options to the test rows and a plan of folds."""

from dataclasses import dataclass, replace

from foldwise.checks.structure import Structure
from foldwise.errors import FoldwiseError
from foldwise.search import policy
from foldwise.search.options import Options
from foldwise.search.roles import Roles
from foldwise.tables.dataset import Dataset
from foldwise.validation.plans import MOST_FOLDS, Plan, crossed, forward_plan, in_share, shuffled_plan
from foldwise.validation.units import GroupUnits, RowUnits, TimeUnits


@dataclass(frozen=True)
class Dependence:
    """What held-out rows must respect: the columns that group the rows, and those that order them."""

    group: tuple[str, ...] = ()
    time: tuple[str, ...] = ()
    named: bool = True  # by an option, in which case no row may lack a value
    are_subjects: bool = True  # or else each group is only a row and its copies

    @classmethod
    def asked_for(cls, roles: Roles) -> "Dependence":
        return cls((roles.group.name,) if roles.group else (), (roles.time.name,) if roles.time else ())

    @classmethod
    def of(cls, roles: Roles, options: Options, structure: Structure) -> "Dependence":
        """What the options name or, where they leave the folds free, what the checks found."""
        if roles.group or roles.time or options.cv == "loo":
            return cls.asked_for(roles)
        if structure.order and structure.order.correlation and options.cv is None and options.repeats == 1:
            return cls(time=structure.order.columns, named=False)
        return cls.ignoring_time(structure)

    @classmethod
    def ignoring_time(cls, structure: Structure) -> "Dependence":
        if structure.subject:
            return cls((structure.subject,), named=False)
        return cls(structure.copies.columns, named=False, are_subjects=False) if structure.copies else cls()

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.group, *self.time)

    @property
    def subjects_found(self) -> tuple[str, ...]:
        """The column of subjects, if the checks found it and no option named it."""
        return self.group if self.are_subjects and not self.named else ()

    def groups(self, dataset: Dataset, seed: int) -> GroupUnits | None:
        return GroupUnits.of(dataset, self.group, seed, self.named, self.are_subjects) if self.group else None

    def times(self, dataset: Dataset) -> TimeUnits | None:
        return TimeUnits.of(dataset, self.time, self.named) if self.time else None


def split_off_test(dataset: Dataset, options: Options, dependence: Dependence) -> tuple[Dataset, Dataset | None]:
    """The training and test rows of `--test SHARE`: the latest times, whole groups, both, or rows at random."""
    if not isinstance(share := options.test, float):
        return dataset, None
    train, test, size = dataset, dataset, f"{dataset.count:,} rows"
    if times := dependence.times(dataset):
        cut, numbers = times.cut(1 - share), times.numbers
        train = dataset.where(lambda chunk: numbers(chunk) < cut - options.gap, times.names)
        test = dataset.where(lambda chunk: numbers(chunk) >= cut, times.names)
    if (groups := dependence.groups(dataset, options.seed)) or not times:
        units = groups or RowUnits(dataset.count, options.seed)
        places, size = units.shuffled(0), f"{groups.count:,} groups" if groups else size
        if train.count and test.count:
            train = train.where(lambda chunk: ~in_share(places(chunk), share), units.names)
            test = test.where(lambda chunk: in_share(places(chunk), share), units.names)
    if not (train.count and test.count):
        lacking = "test" if train.count else "training"
        raise FoldwiseError(f"--test {share:g} of {size} leaves no {lacking} rows. Choose another share.")
    return train, test


def plan_folds(dataset: Dataset, columns: int, options: Options, dependence: Dependence) -> Plan:
    """`columns` counts the features. Where each training set is costly, there are fewer folds."""
    groups, times = dependence.groups(dataset, options.seed), dependence.times(dataset)
    rows, scheme, choice = dataset.count, options.cv, options.choice
    units = groups or RowUnits(rows, options.seed)
    sparing = choice.automatic or (scheme is None and choice.costly(rows, columns))
    most_outer = policy.FEWER_FOLDS if sparing else policy.MOST_OUTER_FOLDS
    if scheme is None and sparing and (times or columns > policy.MANY_COLUMNS or rows > policy.MANY_ROWS):
        available = times.count - options.gap - 1 if times else units.count
        scheme = policy.FEWER_FOLDS if available >= policy.FEWER_FOLDS else None
    if times and groups:
        few = policy.GROUP_FOLDS_IN_TIME
        return crossed(
            forward_plan(times, scheme, options.gap, few), shuffled_plan(groups, min(few, groups.count), 1, few)
        )
    if times:
        return forward_plan(times, scheme, options.gap, most_outer)
    if scheme == "loo" and not (choice.shortcut or groups):
        if rows > MOST_FOLDS:
            raise FoldwiseError(
                f"--model {options.model} has no leave-one-out shortcut, and refitting is limited to {MOST_FOLDS:,} "
                f"rows, not {rows:,}. Use --cv 10."
            )
        return replace(shuffled_plan(units, max(rows, 2), 1, most_outer), description="leave-one-out")
    return shuffled_plan(units, scheme, options.repeats, most_outer)

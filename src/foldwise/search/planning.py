"""From the options to the test rows and a plan of folds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from foldwise.checks.order import Order
from foldwise.checks.structure import Structure, find_structure
from foldwise.checks.subjects import ids_as_labels
from foldwise.errors import FoldwiseError
from foldwise.search import policy
from foldwise.search.options import Options
from foldwise.search.roles import Roles
from foldwise.tables.dataset import Dataset
from foldwise.tables.table import Column
from foldwise.terms.sources import CYCLES, TWO_CYCLES, YEAR, Aspect, Source
from foldwise.terms.survey import Survey
from foldwise.validation.plans import MOST_FOLDS, Plan, crossed, forward_plan, in_share, shuffled_plan, single_fit_plan
from foldwise.validation.units import NO_TIME, GroupUnits, RowUnits, TimeUnits


@dataclass(frozen=True)
class Dependence:
    """What held-out rows must respect: the columns that group the rows, and those that order them."""

    group: tuple[str, ...] = ()
    time: tuple[str, ...] | None = None  # with no columns, the order of the rows is the time
    series: str | None = None
    named: bool = True  # by an option, in which case no row may lack a value
    are_subjects: bool = True  # or else each group is only a row and its copies

    @classmethod
    def asked_for(cls, roles: Roles, options: Options) -> Dependence:
        if options.found_time is not None:
            return cls(time=options.found_time, named=False)
        group, series = (roles.group.name,) if roles.group else (), roles.series.name if roles.series else None
        return cls(group, tuple(one.name for one in roles.time) or None, series)

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.group, *(self.time or ()), *filter(None, [self.series]))

    def is_free(self, options: Options) -> bool:
        """Whether the options leave it open which rows are held out together."""
        return not (self.columns or self.time is not None or options.plan or options.cv in ("loo", "none"))

    def with_what_was_found(self, structure: Structure, options: Options) -> Dependence:
        if not self.is_free(options):
            return replace(self, series=structure.series) if self.time else self
        if structure.rescanned:
            return Dependence((structure.rescanned,), named=False)
        return Dependence(structure.copies.columns, named=False, are_subjects=False) if structure.copies else self

    def forward_along(self, order: Order | None, options: Options) -> Dependence | None:
        """Forward folds, if errors follow that order and no option has settled the folds."""
        settled = (self.named and self.columns) or options.plan or options.cv is not None or options.repeats > 1
        if settled or self.time is not None or not order:
            return None
        automatic = options.choice.automatic
        matters = (order.correlation and (order.is_time or automatic)) or (order.drifts and automatic)
        return Dependence(time=order.columns, series=order.series, named=False) if matters else None

    def splits_like(self, other: Dependence) -> bool:
        return (self.group, self.time) == (other.group, other.time)

    def groups(self, dataset: Dataset, seed: int) -> GroupUnits | None:
        return GroupUnits.of(dataset, self.group, seed, self.named, self.are_subjects) if self.group else None

    def times(self, dataset: Dataset) -> TimeUnits | None:
        return None if self.time is None else TimeUnits.of(dataset, self.time, self.named)


def check_rows(survey: Survey, dataset: Dataset, options: Options, known: Dependence) -> Structure:
    if options.cv == "none":
        return Structure(())  # these checks are of the folds
    thorough, grouped = options.choice.automatic, bool(known.group)
    return find_structure(
        survey, dataset.target, grouped=grouped, time=known.time, series=known.series, thorough=thorough
    )


def features_of(
    asked: Sequence[Column], structure: Structure, options: Options, dependence: Dependence
) -> list[Column]:
    """Unless it was told the features, the automatic search leaves out identifiers and reads ids as labels."""
    if not options.drops_identifiers:
        return list(asked)
    useless = {*structure.identifiers, *({structure.rescanned} & {*dependence.group})}
    return [ids_as_labels(one) if one.name in structure.ids else one for one in asked if one.name not in useless]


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


def _calendar_starts(survey: Survey, times: TimeUnits) -> list[tuple[int, int]]:
    """For each calendar term of the time column: how many times a fit needs to have it, and to see two cycles."""
    own = [one for one in survey.sources if one.aspect in CYCLES and one.column in times.names[:1]]
    reads_part = bool(times.cycles) and any(one.column in times.names[1:2] for one in survey.sources)
    cycles: list[Aspect] = [one.aspect for one in own] or ["month"] * reads_part
    if not cycles:
        return []
    if not own:  # a year and its parts, whose seasons a model can learn from those columns
        days = YEAR * (times.positions - times.positions[times.times > NO_TIME][0])
    elif years := survey.extents.get(Source(own[0].column, "number")):
        days = YEAR * (times.times - years.low)
    else:
        days = times.positions - survey.extents[Source(own[0].column, "days")].low

    def spanning(length: float) -> int:
        return 1 + int((days < length).sum())

    return [(spanning(CYCLES[aspect]), spanning(TWO_CYCLES[aspect])) for aspect in cycles]


def plan_folds(dataset: Dataset, survey: Survey, options: Options, dependence: Dependence) -> Plan:
    """Where each training set is costly, there are fewer folds."""
    groups, times = dependence.groups(dataset, options.seed), dependence.times(dataset)
    rows, scheme, choice = dataset.count, options.cv, options.choice
    units = groups or RowUnits(rows, options.seed)
    if options.plan:
        assignment = replace(options.plan.assignment, names=dependence.group)  # so that each pass loads the groups
        return replace(options.plan, assignment=assignment, groups=groups)
    if scheme == "none":
        return replace(single_fit_plan(), groups=groups, times=times, series=dependence.series)
    columns = len(survey.columns)
    sparing = choice.automatic or (scheme is None and choice.costly(rows, survey.width))
    most_outer = policy.FEWER_FOLDS if sparing else policy.MOST_OUTER_FOLDS
    absorbs = options.resolved and options.resolved.absorbed
    # On a wide table each training set has a decomposition of its own, and leave-one-out needs no inner ones.
    wide = choice.wide_shortcut and columns > rows and len(options.alpha or ()) != 1
    if wide and not (scheme or groups or times or absorbs or options.repeats > 1):
        scheme = "loo"
    if (
        scheme is None
        and sparing
        and not options.horizon
        and (times or columns > policy.MANY_COLUMNS or rows > policy.MANY_ROWS)
    ):
        available = times.count - options.gap - 1 if times else units.count
        scheme = policy.FEWER_FOLDS if available >= policy.FEWER_FOLDS else None
    if times and groups:
        few = policy.GROUP_FOLDS_IN_TIME
        return crossed(
            forward_plan(times, scheme, options.gap, few, options.horizon),
            shuffled_plan(groups, min(few, groups.count), 1, few),
        )
    if times:
        searches = choice.automatic and scheme is None and not options.members
        enough = policy.SELECTING_ROWS if searches else math.inf
        starts = _calendar_starts(survey, times)
        plan = forward_plan(times, scheme, options.gap, most_outer, options.horizon, enough, starts)
        return replace(plan, series=dependence.series)
    if scheme == "loo" and not groups and (absorbs or not choice.shortcut):
        if rows > MOST_FOLDS:
            raise FoldwiseError(
                f"{'A model with fixed effects' if absorbs else f'--model {options.model}'} has no leave-one-out "
                f"shortcut, and refitting is limited to {MOST_FOLDS:,} rows, not {rows:,}. Use --cv 10."
            )
        return replace(shuffled_plan(units, max(rows, 2), 1, most_outer), description="leave-one-out")
    return shuffled_plan(units, scheme, options.repeats, most_outer)

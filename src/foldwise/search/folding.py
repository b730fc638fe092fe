"""From the options to a plan of folds."""

from dataclasses import dataclass, replace

from foldwise.errors import FoldwiseError
from foldwise.search.options import Options
from foldwise.tables.dataset import Dataset
from foldwise.validation.plans import MOST_FOLDS, Plan, crossed, forward_plan, shuffled_plan
from foldwise.validation.units import GroupUnits, RowUnits, TimeUnits


@dataclass(frozen=True)
class Folding:
    plan: Plan
    groups: GroupUnits | None
    times: TimeUnits | None


def folding(
    dataset: Dataset, options: Options, columns: int, groups: GroupUnits | None, times: TimeUnits | None
) -> Folding:
    """The automatic search has five outer folds, and on a large or time-ordered table five in all.

    So have a kernel on many rows and ridge on a large wide table, where each training set is dear.
    """
    rows, scheme = dataset.count, options.cv
    dear = {"kernel": rows > 2000, "ridge": columns > rows and rows**2 * columns > 1e9}.get(options.model, False)
    automatic = options.model == "auto" or (dear and scheme is None)
    most_outer = 5 if automatic else 10
    units = groups or RowUnits(dataset.count, options.seed)
    if scheme is None and automatic and (times or columns > 30 or dataset.count > 1000):
        scheme = 5 if (times.count - options.gap - 1 if times else units.count) >= 5 else None
    if scheme == "loo" and options.model == "lad" and not (groups or times):
        if dataset.count > MOST_FOLDS:
            raise FoldwiseError(
                f"Absolute loss has no leave-one-out shortcut, and refitting is limited to {MOST_FOLDS:,} rows, "
                f"not {dataset.count:,}. Use --cv 10."
            )
        plan = shuffled_plan(units, max(dataset.count, 2), 1, most_outer)
        return Folding(replace(plan, description="leave-one-out"), None, None)
    if times and groups:
        by_group = shuffled_plan(groups, min(3, groups.count), 1, 3)
        plan = crossed(forward_plan(times, scheme, options.gap, 3), by_group)
    elif times:
        plan = forward_plan(times, scheme, options.gap, most_outer)
    else:
        plan = shuffled_plan(units, scheme, options.repeats, most_outer)
    return Folding(plan, groups, times)

"""Whether another way to hold rows out gives a clearly worse error than shuffled folds do."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from foldwise.checks.order import Order
from foldwise.checks.subjects import new_subject_finding
from foldwise.results import ErrorEstimate, Finding
from foldwise.search import policy
from foldwise.search.assessment import Validation
from foldwise.search.training import TrainingSet


@dataclass(frozen=True)
class Rivals:
    """What else the rows might have needed, and what validating that way gave."""

    order: Order | None  # along a column
    streaks: Order | None = None  # along the rows
    shuffled: ErrorEstimate | None = None  # the error that forward folds replaced, being clearly worse
    forward: ErrorEstimate | None = None  # the error of forward folds that were not clearly worse
    extrapolated: ErrorEstimate | None = None  # of shuffled folds, if their winner forecast too badly to keep
    subject: str | None = None  # a column whose rows are alike, though the folds part them
    new_subjects: Validation | None = None  # with whole subjects held out, if that was clearly worse
    in_time: TrainingSet | None = None  # in stretches of time, if errors follow one another but folds are shuffled

    @property
    def suspected(self) -> Order | None:
        return next((one for one in (self.order, self.streaks) if one and one.correlation), None)

    def findings(self, error: ErrorEstimate) -> list[Finding]:
        found = []
        if self.extrapolated and (order := self.suspected or self.order):
            found.append(order.extrapolation_finding(self.extrapolated.rmse))
        elif (order := self.suspected) and not self.forward:
            found.append(order.finding(self.shuffled.rmse if self.shuffled else None))
        if self.new_subjects and (groups := self.new_subjects.training.plan.groups):
            found.append(new_subject_finding(groups.names[0], error, self.new_subjects.assessment.error))
        return found

    def notes(self) -> list[str]:
        if (order := self.suspected) and self.forward:
            rmse = f"RMSE {self.forward.rmse:.4g}"
            return [f"Folds forward in {order.name} were not clearly worse ({rmse}), so these are shuffled."]
        if self.order and not (self.suspected or self.extrapolated):
            return [f"Folds ignore the order of {self.order.name}, so the error is not that of a forecast."]
        return []


def is_worse_forward(forward: Validation, shuffled: Validation, order: Order | None) -> bool:
    """The first forward folds train on too little to be fair, so the later ones are judged.

    They are held against what shuffled folds claim, or give on the same rows if that is less. Other forward folds may
    stand in for the shuffled ones.
    """
    later = forward.assessment.held_out.filter(pl.col("fold") >= forward.assessment.first_typical)
    both = later.join(shuffled.assessment.held_out.select("row", other="prediction"), on="row")
    actual, weight = both["actual"].to_numpy(), both["weight"].to_numpy()
    ahead, among = (
        np.average((actual - both[name].to_numpy()) ** 2, weights=weight) ** 0.5 for name in ("prediction", "other")
    )
    factor = policy.WORSE_IN_TIME if order and order.is_time else policy.WORSE_IN_ORDER
    return bool(ahead > factor * min(among, shuffled.assessment.error.rmse))


def is_worse_for_new_subjects(apart: Validation, shuffled: Validation) -> bool:
    return apart.assessment.error.rmse > policy.WORSE_FOR_NEW_SUBJECTS * shuffled.assessment.error.rmse

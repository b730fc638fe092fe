"""Whether another way to hold rows out gives a clearly worse error than shuffled folds do."""

import numpy as np
import polars as pl

from foldwise.checks.order import Order
from foldwise.search import policy
from foldwise.search.assessment import Validation


def is_worse_forward(forward: Validation, shuffled: Validation, order: Order | None) -> bool:
    """The first forward folds train on too little to be fair, so the later ones are judged.

    They are held against what shuffled folds claim, or give on the same rows if that is less.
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

"""A blend of other candidates, with the weights that suit their held-out predictions."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from foldwise.errors import listing
from foldwise.linalg.arrays import Floats, Mask
from foldwise.predict.blend import Blend
from foldwise.search import policy
from foldwise.search.families.family import Candidate, Family, Form, Kind, Scored
from foldwise.solvers.splits import CrossValidation
from foldwise.terms.coded import OneColumnEach

BLEND = Kind(
    "blend", "a blend", "a weighted average of the predictions of a few other models", learns_slowly=True, picked=False
)
BLENDED = Form(BLEND, OneColumnEach(), policy.BLEND_TIER)


class BlendFamily(Family):
    def compare(self, runs: Sequence[CrossValidation]) -> list[Scored]:
        raise NotImplementedError("A blend is scored from its members' predictions; see `search.blending`.")

    def candidate(self, members: Sequence[Candidate], weights: Floats) -> Candidate:
        parts = tuple((members[place], float(weights[place])) for place in np.argsort(-weights) if weights[place])
        words = " + ".join(f"{weight:.0%} {member.form.kind.key}" for member, weight in parts)
        optimism = sum(weight * member.optimism for member, weight in parts)
        fair = all(member.fair for member, _ in parts if member.optimism)
        return Candidate(self, transform=words, optimism=optimism, fair=fair, parts=parts)

    def title(self, candidate: Candidate) -> str:
        return "a blend of " + listing(
            one.form.kind.title + " of the log" * (one.form.power == 0) + f" ({weight:.0%})"
            for one, weight in candidate.parts
        )

    def fit(self, among: Mask, candidate: Candidate) -> Blend:
        members = tuple(member.family.fit(among, member) for member, _ in candidate.parts)
        return Blend(self.design, members, np.array([weight for _, weight in candidate.parts]))


def blend_weights(errors: Floats, weight: Floats, shares: Floats) -> Floats:
    """The members' weights, in whole hundredths that are not negative and sum to one.

    `errors` are the members' held-out ones, (rows, members). Weights that fit those alone follow their noise, so they
    are shrunk towards a prior p, which is each member's usual share discounted by its loss. With C the mean product of
    each two members' errors, w minimises w'Cw + pull (w - p)'C(w - p). Every set of members is tried.
    """
    weight = weight / weight.sum()
    products = errors.T @ (errors * weight[:, None])
    losses = products.diagonal()
    prior = shares * (losses.min() / losses) ** policy.PRIOR_DISCOUNT
    prior /= prior.sum()
    # Where a few rows hold most of the error, the rows say as little as fewer rows of Gaussian noise would.
    squares = weight * np.square(errors @ prior)
    pull = policy.PRIOR_ROWS / min(len(errors), 3 * squares.sum() ** 2 / (squares @ squares or 1) or 1)
    aim, best, found = products @ prior * pull / (1 + pull), np.inf, np.zeros(len(shares))
    for size in range(1, len(shares) + 1):
        for some in map(list, combinations(range(len(shares)), size)):
            own = products[np.ix_(some, some)]
            sides = np.column_stack([aim[some], np.ones(size)])
            free, level = np.linalg.solve(own + 1e-9 * own.trace() * np.eye(size), sides).T
            weights = free + level * (1 - free.sum()) / level.sum()
            loss = (1 + pull) * weights @ (own @ weights - 2 * aim[some]) + size * policy.MEMBER_COST * losses.min()
            if weights.min() >= policy.LEAST_WEIGHT and loss < best:
                best, found = loss, np.zeros(len(shares))
                found[some] = np.diff(np.round(weights.cumsum(), 2), prepend=0).round(2)
    return found


def tempering(errors: Floats, weight: Floats) -> Floats:
    """A factor for each row's loss, which is under one where every member misses the row badly.

    A handful of outliers can hold half of the loss, and which member comes nearest to them is mostly luck.
    """
    least = np.square(errors).min(axis=1)
    most = policy.OUTLYING_LOSS * np.average(least, weights=weight)
    return np.asarray(most / np.maximum(least, most)) if most else np.ones(len(least))

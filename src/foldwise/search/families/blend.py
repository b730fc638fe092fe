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

BLEND = Kind("blend", "a blend", "a weighted average of the predictions of a few other models", learns_slowly=True)
BLENDED = Form(BLEND, OneColumnEach(), policy.BLEND_TIER)


class BlendFamily(Family):
    def compare(self, runs: Sequence[CrossValidation]) -> list[Scored]:
        raise NotImplementedError("A blend is scored from its members' predictions; see `search.blending`.")

    def candidate(self, members: Sequence[Candidate], weights: Floats, optimism: float) -> Candidate:
        parts = tuple((members[place], float(weights[place])) for place in np.argsort(-weights) if weights[place])
        words = " + ".join(f"{weight:.0%} {member.form.kind.key}" for member, weight in parts)
        return Candidate(self, transform=words, optimism=optimism, parts=parts)

    def title(self, candidate: Candidate) -> str:
        return "a blend of " + listing(
            one.form.kind.title + " of the log" * (one.form.power == 0) + f" ({weight:.0%})"
            for one, weight in candidate.parts
        )

    def fit(self, among: Mask, candidate: Candidate) -> Blend:
        members = tuple(member.family.fit(among, member) for member, _ in candidate.parts)
        return Blend(self.design, members, np.array([weight for _, weight in candidate.parts]))


def blend_weights(products: Floats, rows: float) -> Floats:
    """The weights w, in whole hundredths that are not negative and sum to one, at which w' products w is about lowest.

    `products` is the mean product of each two members' errors over this many rows. Every small set of members is tried.
    As in AIC, each further member must earn the two rows' worth of loss that its weight costs.
    """
    best, found = np.inf, np.zeros(len(products))
    for size in range(1, policy.MOST_MEMBERS + 1):
        for some in map(list, combinations(range(len(products)), size)):
            own = products[np.ix_(some, some)]
            weights = np.linalg.solve(own + 1e-9 * own.trace() * np.eye(size), np.ones(size))
            weights /= weights.sum()
            loss = weights @ own @ weights * np.exp((size - 1) * (2 / rows + policy.MEMBER_COST))
            if weights.min() >= policy.LEAST_WEIGHT and loss < best:
                best, found = loss, np.zeros(len(products))
                found[some] = np.diff(np.round(weights.cumsum(), 2), prepend=0).round(2)
    return found

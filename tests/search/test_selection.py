"""The rules that choose a winner, on scores made for the purpose."""

from types import SimpleNamespace

import numpy as np
import pytest

from foldwise.search import policy
from foldwise.search.families.family import Candidate, Form, Scored
from foldwise.search.families.linear import PENALISED
from foldwise.search.selection import Rule
from foldwise.solvers.scores import Scores
from foldwise.terms.recipes import NoColumns

WOBBLE = np.array([3.0, -3] * 5)  # over ten folds, its mean has a standard error of one


class Family(SimpleNamespace):
    __hash__ = object.__hash__


def candidate(tier, alpha=None, optimism=0.0):
    form = Form(PENALISED, NoColumns(), tier, straight=tier <= 1.1)
    return Candidate(Family(form=form), alpha, optimism=optimism)


def scored(*entries):
    """Each entry is a candidate, its mean loss, and the standard error of that."""
    loss = np.stack([mean + error * WOBBLE for _, mean, error in entries], axis=1)[:, :, None]
    return Scored([entry[0] for entry in entries], Scores(loss, loss, np.ones(10), loss[0]))


LINE, RIDGE, SPLINE, KERNEL = candidate(1), candidate(1.1, 1.0), candidate(4), candidate(100)
TUNED = candidate(100, optimism=policy.KERNEL_OPTIMISM)
READABLE = Rule("readable")


def test_the_best_rule_takes_the_lowest_loss_and_the_simpler_of_equals():
    assert Rule("best").choose(scored((LINE, 100.01, 5), (KERNEL, 100, 4)), 500) is KERNEL
    assert Rule("best").choose(scored((KERNEL, 100, 4), (LINE, 100, 5)), 500) is LINE


@pytest.mark.parametrize(("loss", "winner"), [(103.9, LINE), (104.1, KERNEL)])
def test_the_simplest_rule_reaches_one_standard_error_of_the_best(loss, winner):
    assert Rule("simplest").choose(scored((LINE, loss, 9), (KERNEL, 100, 4)), 500) is winner


@pytest.mark.parametrize(("loss", "winner"), [(101.9, LINE), (102.1, KERNEL)])
def test_a_line_stands_within_one_standard_error_of_its_difference(loss, winner):
    assert READABLE.choose(scored((LINE, loss, 7), (KERNEL, 100, 5)), 500) is winner


def test_an_erratic_line_earns_no_more_than_the_bests_own_standard_error():
    assert READABLE.choose(scored((LINE, 106, 30), (KERNEL, 100, 5)), 500) is KERNEL


@pytest.mark.parametrize(("loss", "winner"), [(100.9, LINE), (101.1, RIDGE)])
def test_least_squares_may_be_half_a_standard_error_behind_ridge(loss, winner):
    assert READABLE.choose(scored((LINE, loss, 7), (RIDGE, 100, 5)), 500) is winner


@pytest.mark.parametrize(("loss", "winner"), [(100.35, SPLINE), (100.45, KERNEL)])
def test_a_simpler_curve_must_all_but_equal_the_best(loss, winner):
    assert READABLE.choose(scored((LINE, 200, 5), (SPLINE, loss, 7), (KERNEL, 100, 5)), 500) is winner


@pytest.mark.parametrize(
    ("rows", "loss", "winner"),
    [(500, 105, LINE), (500, 106, TUNED), (50_000, 101, TUNED), (20, 110, LINE), (20, 112, TUNED)],
)
def test_a_tuned_kernel_is_handicapped_by_its_rows_and_up_to_a_cap(rows, loss, winner):
    """exp(25 / 500) is 1.051, and exp(0.1) is 1.105."""
    assert READABLE.choose(scored((LINE, loss, 1), (TUNED, 100, 1)), rows) is winner


def test_the_handicap_also_decides_what_is_tied():
    for kernel, tied in ((TUNED, True), (KERNEL, False)):
        board = READABLE.leaderboard(scored((LINE, 105, 1), (kernel, 100, 1)), kernel, 500)
        assert board["tied"].to_list() == [tied, True]


def test_replicated_settings_take_the_simplest_family_within_a_standard_error():
    scores = scored((LINE, 200, 5), (SPLINE, 104, 5), (KERNEL, 100, 5))
    assert READABLE.choose(scores, 500) is KERNEL
    assert Rule("readable", replicated=True).choose(scores, 500) is SPLINE

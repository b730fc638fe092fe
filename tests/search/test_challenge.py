"""The rules by which a kernel, trees or a blend challenge the first round's winner."""

from types import SimpleNamespace

import numpy as np
import pytest

from foldwise.search.families.additive import ADDITIVE
from foldwise.search.families.blend import BLENDED
from foldwise.search.families.family import Candidate, Form
from foldwise.search.families.kernel import KERNEL_RIDGE
from foldwise.search.families.linear import LEAST_SQUARES
from foldwise.search.families.trees import BOOSTED
from foldwise.search.selection import Rule
from foldwise.validation.selection import Ranking

ROWS = 200
LINE = Candidate(SimpleNamespace(form=Form(LEAST_SQUARES, None, 1, straight=True)))
CURVE = Candidate(SimpleNamespace(form=Form(ADDITIVE, None, 4)))
KERNEL = Candidate(SimpleNamespace(form=Form(KERNEL_RIDGE, None, 100)), optimism=25, fair=True)
TREES = Candidate(SimpleNamespace(form=BOOSTED))
BLEND = Candidate(SimpleNamespace(form=BLENDED), optimism=15, fair=True, parts=((KERNEL, 0.6), (TREES, 0.4)))


def winner(losses, doubt, **rule):
    """Each mean loss is as given, with a standard error of 0.1. That of each difference is `doubt`."""
    noise = np.random.default_rng(0).normal(size=(ROWS, 1 + len(losses)))
    noise = np.linalg.qr(noise - noise.mean(axis=0))[0] * ROWS
    rows = [loss for _, loss in losses] + 0.1 * noise[:, :1] + doubt / 2**0.5 * noise[:, 1:]
    ranking = Ranking(rows, np.ones(ROWS))
    return Rule("readable", **rule).after_challenge(ranking, ranking, [one for one, _ in losses], ROWS)


@pytest.mark.parametrize(("loss", "expected"), [(0.92, LINE), (0.85, BLEND)])
def test_a_blend_must_beat_a_line_by_a_standard_error_after_its_allowance(loss, expected):
    assert winner([(LINE, 1.0), (KERNEL, 0.95), (BLEND, loss)], doubt=0.03) is expected


def test_trees_that_beat_a_line_must_still_face_the_blend():
    assert winner([(LINE, 1.3), (KERNEL, 1.1), (TREES, 1.0), (BLEND, 1.01)], doubt=0.03) is BLEND


@pytest.mark.parametrize(("doubt", "expected"), [(0.03, BLEND), (0.005, CURVE)])
def test_a_picked_curve_yields_only_to_a_model_that_ties_with_it(doubt, expected):
    assert winner([(CURVE, 1.0), (KERNEL, 1.1), (BLEND, 1.02)], doubt) is expected


def test_a_blend_that_gains_next_to_nothing_yields_to_its_kernel():
    assert winner([(KERNEL, 1.0), (CURVE, 1.2), (BLEND, 0.998)], doubt=0.001) is KERNEL


@pytest.mark.parametrize(("replicated", "expected"), [(True, CURVE), (False, BLEND)])
def test_in_a_designed_experiment_the_simple_curve_stands_within_a_standard_error(replicated, expected):
    assert winner([(CURVE, 1.0), (KERNEL, 0.98), (BLEND, 0.95)], 0.005, replicated=replicated) is expected

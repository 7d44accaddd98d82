import numpy as np
import pytest
from planted import flipped, votes_of

from labelquorum.common.geometry import one_hot
from labelquorum.data.votes import Quorum
from labelquorum.verdict.verdict import reach_verdict

TRUTH = np.random.default_rng(0).integers(3, size=3000)
NO_GOLD = np.full(3000, -1)


def test_accuracy_is_estimated_and_the_better_source_wins():
    rates = {"a": 0.05, "b": 0.4, "c": 0.4, "d": 0.5}
    votes = votes_of(3, **{name: flipped(TRUTH, rate, ord(name)) for name, rate in rates.items()})
    predicted = 0.2 + 0.4 * one_hot(flipped(TRUTH, 0.4, 1), 3)
    verdict = reach_verdict(predicted, Quorum(votes, [], {}), NO_GOLD)
    assert verdict.accuracy == pytest.approx([1 - rate for rate in rates.values()], abs=0.04)
    assert (verdict.probabilities.argmax(1) == TRUTH).mean() > (
        votes.majority() == TRUTH
    ).mean() + 0.05


@pytest.mark.parametrize("inferred", [[], ["a", "b"]])
def test_the_classifier_never_overrules_a_unanimous_quorum(inferred):
    a, b = flipped(TRUTH, 0.3, 1), flipped(TRUTH, 0.3, 2)
    verdict = reach_verdict(one_hot(TRUTH, 3), Quorum(votes_of(3, a=a, b=b), inferred, {}), NO_GOLD)
    assert np.array_equal(verdict.probabilities.argmax(1)[a == b], a[a == b])


def test_gold_stays_and_the_classifier_settles_ties_and_silence():
    votes = votes_of(3, a=np.array([0, 1, -1, 0, 0, 1, 2]), b=np.array([0, 2, -1, -1, 0, 1, 2]))
    predicted = 0.1 + 0.7 * one_hot(np.array([0, 2, 1, 0, 0, 1, 2]), 3)
    gold = np.array([2, -1, -1, -1, -1, -1, -1])
    verdict = reach_verdict(predicted, Quorum(votes, [], {}), gold)
    assert verdict.probabilities.argmax(1).tolist() == [2, 2, 1, 0, 0, 1, 2]
    assert verdict.probabilities[0, 2] == 1


def test_the_majority_vote_favours_no_class_in_a_tie():
    majority = votes_of(2, a=np.zeros(1000, int), b=np.ones(1000, int)).majority()
    assert 0.45 < majority.mean() < 0.55

import numpy as np
import pytest

from labelquorum.evaluation.metrics import score

TRUTH = np.array([0, 0, 0, 0, 1, 1, -1])


def test_clusters_are_matched_one_to_one():
    scores = score(np.array([5, 5, 5, 2, 7, 7, 7]), TRUTH, named=False)
    assert scores["accuracy"] == pytest.approx(5 / 6)
    assert scores["macro_f1"] == pytest.approx((6 / 7 + 1) / 2)


def test_named_classes_are_scored_as_they_are():
    scores = score(np.array([1, 1, 1, 1, 0, 0, 0]), TRUTH, named=True)
    assert (scores["accuracy"], scores["nmi"]) == (0, pytest.approx(1))


def test_abstentions_are_left_out():
    assert score(np.array([0, -1, -1, -1, 0, -1, 0]), TRUTH, named=True)["accuracy"] == 0.5
    assert score(np.full(7, -1), TRUTH, named=True) == {}

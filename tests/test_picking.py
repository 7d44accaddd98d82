import numpy as np
import planted
import pytest

from labelquorum.common.geometry import one_hot
from labelquorum.common.picking import pick_rows

FEATURES, TRUTH = planted.blobs([600, 300, 80, 20], gap=6)
NONE = np.full(len(TRUTH), -1)
SURE = 0.96 * one_hot(TRUTH, 4) + 0.01


@pytest.mark.parametrize("seed", range(20))
def test_picks_are_as_many_as_asked_distinct_and_free(seed):
    rng = np.random.default_rng(seed)
    n, count = rng.integers(1, 250), rng.integers(0, 150)
    features = rng.normal(size=(n, rng.integers(1, 6))).round(rng.integers(2)).astype("f4")
    probabilities = rng.dirichlet(np.ones(3), n)
    labelled = np.where(rng.random(n) < rng.random(), rng.integers(0, 2, n), -1)
    eligible = rng.random(n) < 0.8
    free = eligible & (labelled < 0)
    rows = pick_rows(features, probabilities, labelled, count, eligible=eligible, seed=seed)
    assert len(rows) == len(set(rows)) == min(count, free.sum())
    assert free[rows].all()


@pytest.mark.parametrize("probabilities", [None, SURE])
def test_the_first_picks_reach_a_rare_class(probabilities):
    assert set(TRUTH[pick_rows(FEATURES, probabilities, NONE, 12)]) == {0, 1, 2, 3}


def test_a_class_without_labels_comes_before_any_doubt():
    labelled = np.where((np.arange(len(TRUTH)) % 3 == 0) & (TRUTH < 3), TRUTH, -1)
    probabilities = np.where(TRUTH[:, None] == 0, [0.5, 0.5, 0, 0], SURE)
    assert TRUTH[pick_rows(FEATURES, probabilities, labelled, 5)].tolist() == [3, 0, 0, 0, 0]


def test_copies_of_the_most_doubtful_item_are_asked_about_once():
    labelled = np.where(np.arange(len(TRUTH)) % 3 == 0, TRUTH, -1)
    copies, others = np.split(np.flatnonzero(labelled < 0)[:40], [15])
    features, probabilities = FEATURES.copy(), SURE.copy()
    features[copies], probabilities[copies] = features[copies[0]], [0.5, 0.5, 0, 0]
    probabilities[others] = [0.6, 0.4, 0, 0]
    rows = pick_rows(features, probabilities, labelled, 10)
    assert np.isin(rows, copies).sum() == 1
    assert np.isin(rows, others).sum() == 9

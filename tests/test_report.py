import numpy as np
import pytest
from planted import votes_of

from labelquorum.evaluation.metrics import estimate_accuracy
from labelquorum.reporting.report import agreement, corrections

VOTES = votes_of(
    3, a=np.array([0, 1, 2, -1]), b=np.array([0, 2, -1, -1]), c=np.array([-1, -1, -1, 1])
)


def test_agreement_counts_only_where_both_vote():
    assert agreement(VOTES)["a"] == pytest.approx([1, 0.5, np.nan], nan_ok=True)


def test_corrections_show_what_changed_and_towards_what():
    after = votes_of(
        3, a=np.array([0, 1, 2, -1]), b=np.array([0, 1, -1, -1]), c=np.array([-1, -1, -1, 1])
    )
    labels = np.array([0, 1, 2, 0])
    assert corrections(VOTES, after, labels) == {"a": [0, 1, 1], "b": [0.5, 0.5, 1], "c": [0, 0, 0]}
    assert corrections(VOTES, VOTES, labels) == {}


def test_the_interval_of_the_estimated_accuracy_holds_the_real_one():
    samples = np.random.default_rng(0).random((1000, 200)) < 0.8
    *_, lower, upper = np.transpose([[*estimate_accuracy(right).values()] for right in samples])
    assert ((lower <= 0.8) & (upper >= 0.8)).mean() == pytest.approx(0.95, abs=0.02)


def test_skipped_rows_may_all_be_wrong():
    found = estimate_accuracy(np.ones(900, bool), skipped=100)
    assert found["estimated_accuracy_lower"] < 0.9
    assert found["estimated_accuracy_upper"] == 1

import numpy as np
import pytest
from planted import votes_of

from labelquorum.evaluation.metrics import estimate_accuracy
from labelquorum.reporting.page.sources import agreement, corrections

VOTES = votes_of(
    3, a=np.array([0, 1, 2, -1]), b=np.array([0, 2, -1, -1]), c=np.array([-1, -1, -1, 1])
)


def test_agreement_counts_only_where_both_vote():
    assert agreement(VOTES)["a"] == pytest.approx([1, 0.5, np.nan], nan_ok=True)


def test_corrections_count_only_the_items_that_were_corrected():
    after = votes_of(
        3, a=np.array([0, 1, 2, -1]), b=np.array([0, 1, -1, -1]), c=np.array([-1, -1, -1, 1])
    )
    assert corrections(VOTES, after) == {"b": 0.5}
    assert corrections(VOTES, after.where(after.item > 0).without(["c"])) == {"b": 1}
    assert corrections(VOTES, VOTES) == {}


def test_the_interval_of_the_estimated_accuracy_holds_the_real_one():
    samples = np.random.default_rng(0).random((1000, 200)) < 0.8
    *_, lower, upper = np.transpose([[*estimate_accuracy(right).values()] for right in samples])
    assert ((lower <= 0.8) & (upper >= 0.8)).mean() == pytest.approx(0.95, abs=0.02)


def test_skipped_rows_may_all_be_wrong():
    found = estimate_accuracy(np.ones(900, bool), skipped=100)
    assert found["estimated_accuracy_lower"] < 0.9
    assert found["estimated_accuracy_upper"] == 1

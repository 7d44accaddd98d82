from dataclasses import replace

import numpy as np
import pytest
from planted import votes_of

from labelquorum.data.opinions import Opinions
from labelquorum.uncertainty.acceptance import (
    acceptance,
    accepted_labels,
    explain_acceptance,
    gold_needed,
)
from labelquorum.uncertainty.conformal import Calibration
from labelquorum.uncertainty.prediction import explain, guarantee
from labelquorum.uncertainty.shares import class_totals
from labelquorum.verdict.decisions import Decisions
from labelquorum.verdict.verdict import Verdict

SURE = np.linspace(0.999, 0.6, 3000, dtype=np.float32)
PROBABILITIES = np.c_[SURE, 1 - SURE]  # so the label is 0, and a truth of 1 is an error


def errors_at(rate):
    """Return the truth whose errors are spread evenly at each item's `rate`."""
    return np.diff(np.cumsum(np.broadcast_to(rate, len(SURE))).astype(int), prepend=0)


def draws(truth, probabilities=PROBABILITIES, count=200, only_these=True):
    """Return over draws of 300 gold the mean share accepted, and how often 95% were right."""
    rng, found = np.random.default_rng(0), []
    for _ in range(count):
        gold, rest = np.split(rng.permutation(len(truth)), [300])
        calibration = Calibration.of(probabilities[gold], truth[gold])
        accepted = accepted_labels(calibration, probabilities[rest], 0.95, only_these=only_these)
        found.append((accepted.mean(), truth[rest][accepted].sum() <= 0.05 * accepted.sum()))
    return np.mean(found, 0)


@pytest.mark.parametrize(
    "rate",
    [0.055, np.where(SURE > 0.98, 0.5, 0.01), np.where(SURE > 0.8, 0, 0.15)],
    ids=["just short everywhere", "the surest are wrong", "a step"],
)
def test_the_accepted_labels_reach_the_level(rate):
    assert draws(errors_at(rate))[1] >= 0.9


def test_tied_scores_are_accepted_together_or_not_at_all():
    accepted, reached = draws(errors_at(np.where(SURE > 0.9, 0, 0.2)), PROBABILITIES.round(), 20)
    assert (accepted, reached) == (0, 1)


def test_most_of_what_the_truth_allows_is_accepted():
    truth = errors_at(np.where(SURE > 0.7, 0.005, 0.4))
    allowed = (truth.cumsum() <= 0.05 * np.arange(1, 3001)).mean()
    assert draws(truth, count=50)[0] > 0.85 * allowed


def test_an_early_error_does_not_stop_it():
    calibration = Calibration.of(PROBABILITIES[::10], (np.arange(300) < 2).astype(int))
    assert accepted_labels(calibration, PROBABILITIES, 0.95, only_these=False).all()


@pytest.mark.parametrize(("level", "needed"), [(0.8, 11), (0.95, 45), (0.99, 230)])
def test_too_little_gold_accepts_nothing_and_says_how_much_is_needed(level, needed):
    assert gold_needed(level) == needed
    few, enough = (
        Calibration.of(PROBABILITIES[:n], np.zeros(n, int)) for n in (needed - 1, needed)
    )
    assert accepted_labels(enough, PROBABILITIES, level, only_these=False).all()
    accepted = accepted_labels(few, PROBABILITIES, level, only_these=False)
    assert not accepted.any()
    (line,) = explain_acceptance(acceptance(level, new=(few, accepted)))
    assert f"at least {needed} random rows" in line
    assert line.endswith(f"there are {needed - 1}.")


def test_skipped_rows_count_as_errors_and_as_misses():
    right = Calibration.of(PROBABILITIES[::30], np.zeros(100, int))
    calibration = replace(right, skipped=SURE[-600::50])
    accepted = accepted_labels(calibration, PROBABILITIES, 0.95, only_these=False)
    assert 0.75 < accepted.mean() < 0.9
    assert calibration.sets(PROBABILITIES, 0.9, False).all()
    assert "needs 117 labels" in explain(guarantee(2, 0.9, False, new=calibration))[0]


def skewed_model(n_items=3000):
    """Return probabilities that lean to the commonest class and never see the rarest, and truth."""
    rng = np.random.default_rng(0)
    truth = rng.choice(5, n_items, p=[0.5, 0.3, 0.18, 0.015, 0.005])
    logits = 2 * rng.normal(size=(n_items, 5)) + 6 * np.eye(5)[truth] + [2, 0, 0, 0, -30]
    return (np.exp(logits) / np.exp(logits).sum(1, keepdims=True)).astype(np.float32), truth


@pytest.mark.parametrize("skips_class_1", [False, True])
def test_every_class_lies_in_its_interval_at_the_promised_rate(skips_class_1):
    (probabilities, truth), rng, inside = skewed_model(), np.random.default_rng(1), []
    for _ in range(200):
        gold, rest = np.split(rng.permutation(len(truth)), [300])
        is_skipped = skips_class_1 & (truth[gold] == 1) & (rng.random(300) < 0.3)
        answers = np.where(is_skipped, -1, truth[gold])
        _, lower, upper = class_totals(probabilities[rest], probabilities[gold], answers)
        real = np.bincount(truth[rest])
        inside.append((lower <= real) & (real <= upper))
    assert np.mean(inside, 0).min() >= 0.92
    without_the_model = 2 * 1.96 * np.sqrt(0.25 / 300) * len(rest)
    assert skips_class_1 or upper[0] - lower[0] < 0.6 * without_the_model


def decisions_of(probabilities, truth, calibrating, held_out=slice(0), training=slice(0)):
    n_items, n_classes = probabilities.shape
    gold, calibration, is_held = np.full(n_items, -1), np.full(n_items, -1), np.zeros(n_items, bool)
    gold[training], calibration[calibrating] = truth[training], truth[calibrating]
    is_held[held_out] = True
    votes = votes_of(n_classes, none=np.full(n_items, -1))
    opinions = Opinions(list("abcde")[:n_classes], True, None, votes, gold, calibration, [])
    as_new = probabilities[(calibration >= 0) & ~is_held]
    return Decisions(Verdict(probabilities, None, {}, as_new), opinions, is_held)


def test_shares_sum_to_one_and_are_exact_once_every_item_is_answered():
    probabilities, truth = skewed_model()
    real, rng, inside = np.bincount(truth) / len(truth), np.random.default_rng(0), []
    for _ in range(100):
        gold = rng.choice(2000, 300, replace=False)
        some = decisions_of(probabilities, truth, gold, held_out=slice(2000, None)).class_shares()
        assert some["share"].sum() == pytest.approx(1)
        inside.append((some["share_lower"] <= real) & (real <= some["share_upper"]))
    assert np.mean(inside) >= 0.93
    everything = decisions_of(probabilities, truth, slice(300), training=slice(300, None))
    assert np.array([*everything.class_shares().values()]) == pytest.approx(np.tile(real, (3, 1)))


def test_held_out_gold_accepts_no_fitted_label_but_the_answers():
    odd = slice(1, None, 2)
    decisions = decisions_of(PROBABILITIES, errors_at(0), slice(1, None, 20), odd, slice(0, 1))
    accepted = decisions.accepted(0.95)
    assert accepted[odd].all()
    assert np.flatnonzero(accepted[::2]).tolist() == [0]
    assert decisions.acceptance(0.95)["accepted"] == accepted.sum()

"""Simulates rounds of review by a person who skips the hard rows, on a model that improves."""

from dataclasses import replace

import numpy as np
import pytest
from planted import votes_of
from scipy.special import softmax

from labelquorum.data.items import Items
from labelquorum.data.opinions import Opinions
from labelquorum.data.votes import Quorum
from labelquorum.encoders.featurizer import Embedding
from labelquorum.review.rows import next_review
from labelquorum.uncertainty.prediction import Prediction
from labelquorum.verdict.calibrate import calibrating
from labelquorum.verdict.decisions import Decisions
from labelquorum.verdict.verdict import Verdict

N_ITEMS, ROUNDS, TRIALS, LEVEL = 3000, 4, 40, 0.9
CLASSES, NOBODY = ["a", "b", "c"], np.full(N_ITEMS, -1)


def rounds(seed, counts_skips):
    """Yield, for each round, whether each of the three promises was kept."""
    rng, held_out = np.random.default_rng(seed), np.zeros(N_ITEMS, bool)
    truth = rng.choice(3, N_ITEMS, p=[0.6, 0.3, 0.1])
    noise = rng.normal(size=(N_ITEMS, 3)).astype(np.float32)
    items, votes = Items(held_out, vectors=noise), votes_of(3, one=NOBODY)
    opinions = Opinions(CLASSES, True, None, votes, NOBODY, NOBODY, [])
    for done in range(ROUNDS + 1):
        p = softmax(2 * ((1.3 + 0.1 * done) * np.eye(3)[truth] + noise), axis=1)
        verdict = Verdict(p, None, {}, p[calibrating(opinions, held_out)])
        is_right, own = p.argmax(1) == truth, opinions.answers < 0
        if done:
            decisions = Decisions(verdict, opinions, held_out)
            accepted, shares = decisions.accepted(LEVEL) & own, decisions.class_shares()
            real = np.bincount(truth) / N_ITEMS
            sets = decisions.calibrations[0].sets(p, LEVEL, per_class=False)
            yield (
                not accepted.any() or is_right[accepted].mean() >= LEVEL,
                np.mean((shares["share_lower"] <= real) & (real <= shares["share_upper"])),
                sets[own, truth[own]].mean(),
                accepted.mean(),
            )
        prediction = Prediction.of(p, None, LEVEL, per_class=False)
        inputs = items, Embedding(noise, 3), opinions, Quorum(votes, [], {}), verdict, prediction
        review = next_review(*inputs, CLASSES, review=None if done else 60, accept=LEVEL, seed=seed)
        rows, is_drawn = review.id.to_numpy(), (review.why == "random").to_numpy()
        skips = ~is_right[rows] & (rng.random(len(rows)) < 0.7)
        gold, calibration = opinions.gold.copy(), opinions.calibration.copy()
        for labels, chosen in ((gold, ~is_drawn & ~skips), (calibration, is_drawn & ~skips)):
            labels[rows[chosen]] = truth[rows[chosen]]
        opinions = replace(opinions, gold=gold, calibration=calibration, round=done + 1)
        if counts_skips:
            skipped = np.r_[opinions.skipped, rows[skips & is_drawn]]
            passed_over = np.r_[opinions.passed_over, rows[skips]]
            opinions = replace(opinions, skipped=skipped, passed_over=passed_over)


@pytest.fixture(scope="module")
def kept():
    """Means of (counts skips or not, round, promise)."""
    return {
        counts: np.mean([list(rounds(seed, counts)) for seed in range(TRIALS)], axis=0)
        for counts in (True, False)
    }


def test_the_guarantees_hold_in_every_round(kept):
    level_reached, shares_inside, coverage, accepted = kept[True].T
    assert level_reached.min() >= 0.9
    assert shares_inside.min() >= 0.93
    assert coverage.min() >= LEVEL
    assert accepted[-1] > 0.1


def test_they_would_not_if_skipped_rows_were_ignored(kept):
    level_reached, _, coverage, _ = kept[False].T
    assert level_reached.min() < 0.7
    assert coverage.min() < LEVEL - 0.02

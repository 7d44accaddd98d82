"""The model of the sources, on planted votes."""

import numpy as np
import pytest
from planted import flipped, votes_of

from labelquorum.verdict.confusions import bounded, fit_confusions

TRUTH = np.random.default_rng(0).integers(3, size=3000)


def accuracy(**labels):
    votes = votes_of(3, **labels)
    return (fit_confusions(votes).posterior(votes).argmax(1) == TRUTH).mean()


def honest(*rates):
    return {f"honest {k}": flipped(TRUTH, rate, seed=k) for k, rate in enumerate(rates)}


def with_gaps(labels, share, seed):
    return np.where(np.random.default_rng(seed).random(len(labels)) < share, -1, labels)


def test_one_good_source_outweighs_three_poor_ones():
    sources = honest(0.05, 0.4, 0.4, 0.5)
    assert (votes_of(3, **sources).majority() == TRUTH).mean() < 0.88
    assert accuracy(**sources) > 0.94


def test_a_bias_towards_a_class_is_learnt():
    rng = np.random.default_rng(1)
    lazy = {f"lazy {k}": np.where(rng.random(3000) < 0.6, 0, TRUTH) for k in range(4)}
    assert (votes_of(3, **lazy).majority() == TRUTH).mean() < 0.65
    assert accuracy(**lazy) > 0.89  # a vote for another class is always right


@pytest.mark.parametrize(
    ("count", "noise", "gaps"),
    [(5, 0, 0), (5, 0, 0.001), (5, 0, 0.3), (5, 0.05, 0), (5, 0.1, 0.1), (30, 0, 0.01), (2, 0, 0)],
)
def test_copies_of_a_bad_source_count_as_one(count, noise, gaps):
    sources, bad = honest(0.25, 0.25, 0.25), flipped(TRUTH, 0.5, seed=9)
    copies = {
        f"copy {k}": with_gaps(flipped(bad, noise, seed=20 + k), gaps, k) for k in range(count)
    }
    assert accuracy(**sources, **copies) > accuracy(**sources, bad=bad) - 0.01


@pytest.mark.parametrize("rates", [(0.02,) * 3, (0.01, 0.01, 0.3), (0.03,) * 3 + (0.45,) * 4])
def test_accurate_sources_are_not_taken_for_copies(rates):
    majority = votes_of(3, **honest(*rates)).majority()
    assert accuracy(**honest(*rates)) >= (majority == TRUTH).mean() - 0.003


@pytest.mark.parametrize("noise", [0.1, 0.3])
def test_noisy_copies_add_nothing_to_their_original(noise):
    sources = honest(0.25, 0.25, 0.25) | {"bad": flipped(TRUTH, 0.5, seed=9)}
    copies = {f"copy {k}": flipped(sources["bad"], noise, seed=20 + k) for k in range(5)}
    assert accuracy(**sources, **copies) > accuracy(**sources) - 0.005


def test_random_sources_cost_nothing():
    sources, rng = honest(0.2, 0.25, 0.3), np.random.default_rng(2)
    guesses = {f"guess {k}": rng.integers(3, size=3000) for k in range(6)}
    assert accuracy(**sources, **guesses) > accuracy(**sources) - 0.005


@pytest.mark.parametrize("rate", [0.0, 0.1, 0.3])
def test_a_voice_that_predicts_one_column_shows_its_flip_rate(rate):
    voices = np.random.default_rng(3).normal(size=(3000, 3, 2))
    voices[..., 0] += 3 * np.eye(3)[TRUTH]  # and the second voice is noise
    found = fit_confusions(votes_of(3, column=flipped(TRUTH, rate, 4)), voices)
    odds = np.exp(found.evidence[0, 0, 0] - found.evidence[0, 0, 1])
    assert 2 / (odds + 2) == pytest.approx(rate, abs=0.025)
    assert found.weights[1] < 0.1 * found.weights[0]


def test_the_majority_vote_favours_no_class_in_a_tie():
    majority = votes_of(2, a=np.zeros(1000, int), b=np.ones(1000, int)).majority()
    assert 0.45 < majority.mean() < 0.55


def test_a_class_without_votes_does_not_hide_a_columns_errors():
    column = flipped(TRUTH, 0.3, seed=0)
    voice = np.eye(4)[TRUTH][..., None]
    found = [fit_confusions(votes_of(count, column=column), voice[:, :count]) for count in (3, 4)]
    assert found[1].weights == pytest.approx(found[0].weights)
    assert found[1].evidence[:, :3, :3] == pytest.approx(found[0].evidence)
    assert not found[1].evidence[..., 3].any()


def test_features_that_know_a_class_overrule_its_careless_rule():
    rng = np.random.default_rng(0)
    fires = {
        f"rule {k}": np.where((k == TRUTH) & (rng.random(3000) < 0.5), k, -1) for k in range(3)
    }
    careless = np.where(rng.random(3000) < np.where(TRUTH == 0, 0.15, 0.04), 0, -1)
    votes, voice = votes_of(3, **fires, careless=careless), np.eye(3)[TRUTH]
    found = fit_confusions(votes, voice[..., None])
    labels = found.posterior(votes, bounded(found.weights[0] * voice)).argmax(1)
    assert (labels == TRUTH)[(careless == 0) & (TRUTH != 0)].mean() > 0.9


def test_a_sample_of_the_votes_keeps_a_rare_class():
    labels = np.r_[np.zeros(5000, int), np.ones(12, int)]
    sample = votes_of(2, one=labels, two=labels).sample(300, per_class=10, seed=0)
    assert 300 <= len(sample.voted) <= 310
    assert np.bincount(sample.item)[sample.voted].tolist() == [2] * len(sample.voted)
    assert labels[sample.voted].sum() >= 10

from dataclasses import replace

import numpy as np
import pytest
import torch
from planted import blobs, flipped, votes_of
from torch.nn import functional as F

from labelquorum.baselines import methods
from labelquorum.correction.ccnc import CcncSettings, balanced, without_ties
from labelquorum.correction.gamma import meta_loss
from labelquorum.data.evidence import Evidence
from labelquorum.errors import InputError
from labelquorum.ops import gumbel_peer_loss


def train_classifier(features, votes, settings, gold=None, seed=0):
    evidence = Evidence.of(votes) if gold is None else replace(Evidence.of(votes), gold=gold)
    classifier, gamma, curves = methods.train_classifier(features, evidence, settings, seed)
    return classifier, np.array(list(gamma.values())), curves


def noisy_sources(truth, *rates):
    labels = {f"s{k}": flipped(truth, rate, seed=k) for k, rate in enumerate(rates)}
    return votes_of(truth.max() + 1, **labels)


@pytest.mark.parametrize("weighting", ["squared", "inverse"])
@pytest.mark.parametrize("seed", range(3))
def test_gamma_is_one_less_twice_the_noise(seed, weighting):
    """Silva et al., Table 3."""
    features, truth = blobs([1000, 1000], seed=seed)
    votes, settings = noisy_sources(truth, 0.1, 0.2, 0.3), CcncSettings(weighting=weighting)
    classifier, gamma, _ = train_classifier(features, votes, settings, seed=seed)
    assert gamma == pytest.approx([0.8, 0.6, 0.4], abs=0.05)
    assert (classifier.probabilities(features).argmax(1) == truth).mean() > 0.99


def test_a_source_no_better_than_chance_gets_no_weight():
    features, truth = blobs([600, 600])
    _, gamma, _ = train_classifier(
        features, noisy_sources(truth, 0.05, 0.1, 0.5, 0.7), CcncSettings()
    )
    assert gamma[2:].max() < 0.15
    assert gamma[:2].min() > 0.7


@pytest.mark.parametrize(("n_classes", "rate"), [(2, 0.1), (2, 0.3), (5, 0.4)])
def test_peer_loss_scales_by_gamma(n_classes, rate):
    """Equation 4, for a classifier that is far from perfect and classes that are unequal."""
    rng = np.random.default_rng(0)
    truth = rng.integers(2 * n_classes - 1, size=200_000) % n_classes
    logits = torch.from_numpy(
        rng.normal(size=(len(truth), n_classes)) + 2 * np.eye(n_classes)[truth]
    )
    labels = torch.from_numpy(np.stack([truth, flipped(truth, rate, seed=1)], 1))
    clean, noisy = gumbel_peer_loss(logits.float(), F.one_hot(labels).float().log())
    assert (noisy / clean).item() == pytest.approx(1 - rate * n_classes / (n_classes - 1), abs=0.01)


def test_the_meta_loss_is_least_at_the_closed_form():
    losses = torch.tensor([-1.6, -0.4, -2.0])
    best = losses[:-1] / losses[-1]
    assert meta_loss(losses, best).item() == pytest.approx(-np.log(3))
    for factor in ([0.8, 0.8], [1.2, 1.2], [1.0, 1.1], [0.9, 1.0]):
        assert meta_loss(losses, best * torch.tensor(factor)) > meta_loss(losses, best) + 1e-4


def test_rules_that_fire_often_weigh_less_per_vote():
    everyone = np.arange(1000)
    often, seldom = np.where(everyone < 900, 0, -1), np.where(everyone >= 900, 1, -1)
    weights = balanced(votes_of(2, a=often, b=seldom, c=everyone % 2), power=0.5)
    assert weights[1] / weights[0] == pytest.approx(3)
    assert weights[2] == 1
    assert weights[:2] @ [900, 100] == pytest.approx(1000)


def test_ties_between_rules_do_not_train_unless_one_is_an_exception_to_the_other():
    rows = np.arange(100)
    wide, rival = np.where(rows < 60, 0, -1), np.where(rows >= 50, 1, -1)
    kept = without_ties(votes_of(3, wide=wide, rival=rival, exception=np.where(rows < 5, 2, -1)))
    assert kept.voted.tolist() == [*range(50), *range(60, 100)]
    assert kept.counts[kept.names.index("exception")] == 5
    crowd = votes_of(3, a=rows % 3, b=rows % 2)
    assert len(without_ties(crowd).item) == len(crowd.item)


def test_gold_trains_a_class_that_no_source_votes_for():
    features, truth = blobs([200, 200, 200])
    votes = votes_of(3, a=np.where(truth == 2, -1, truth))
    gold = np.where(np.arange(600) < 30, truth, -1)
    classifier, _, _ = train_classifier(features, votes, CcncSettings(), gold)
    assert (classifier.probabilities(features).argmax(1) == truth).mean() > 0.97


@pytest.mark.parametrize(("n_classes", "largest"), [(20, 600), (150, 160)])
def test_no_small_class_is_lost_among_many(n_classes, largest):
    features, truth = blobs(np.geomspace(largest, 16, n_classes).astype(int), width=128, gap=7)
    classifier, _, _ = train_classifier(features, noisy_sources(truth, 0.1, 0.1), CcncSettings())
    right = classifier.probabilities(features).argmax(1) == truth
    assert (np.bincount(truth, right) / np.bincount(truth)).min() > 0.5


def test_training_leaves_the_callers_random_state_alone():
    features, truth = blobs([20, 20])
    state = torch.get_rng_state()
    train_classifier(features, noisy_sources(truth, 0.1), CcncSettings(min_steps=5))
    assert torch.equal(state, torch.get_rng_state())


def test_divergence_is_an_error():
    features, truth = blobs([20, 20])
    with pytest.raises(InputError, match="CCNC diverged"):
        train_classifier(features, noisy_sources(truth, 0.1), CcncSettings(learning_rate=1e30))

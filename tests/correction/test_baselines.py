"""Each baseline learns, and has the property that it is known for."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from planted import blobs, flipped, votes_of
from scipy.linalg import subspace_angles
from torch.nn import functional as F
from torch.testing import assert_close

from labelquorum.baselines import bootstrapping, cal, cores, deep_cca, dmi, loss_correction
from labelquorum.baselines.methods import METHODS, train_classifier
from labelquorum.correction.ccnc import CcncSettings
from labelquorum.correction.idnc import IdncSettings, correct_instance_noise
from labelquorum.data.evidence import Evidence
from labelquorum.errors import InputError

FEATURES, TRUTH = blobs([150] * 3, width=24, gap=4)
VOTES = votes_of(3, **{f"s{rate}": flipped(TRUTH, rate / 100, rate) for rate in (45, 25, 35, 40)})
MATRIX = torch.tensor([[0.7, 0.3, 0.0], [0.0, 0.6, 0.4], [0.1, 0.1, 0.8]])


def accuracy(method, votes=VOTES, features=FEATURES, truth=TRUTH, **settings):
    settings = CcncSettings(**{"min_steps": 100, "hidden": 64} | settings)
    classifier = train_classifier(features, Evidence.of(votes), settings, method=method)[0]
    return (classifier.probabilities(features).argmax(1) == truth).mean()


def population(n=60_000):
    """Clean labels, those labels after MATRIX, and a fair classifier's logits."""
    generator = torch.Generator().manual_seed(0)
    clean = torch.arange(n) % 3
    noisy = torch.multinomial(MATRIX[clean], 1, generator=generator)[:, 0]
    return clean, noisy, 3 * F.one_hot(clean) + torch.randn(n, 3, generator=generator)


@pytest.fixture(scope="module")
def predictions():
    settings = CcncSettings(min_steps=100, hidden=64)
    return {
        method: train_classifier(FEATURES, Evidence.of(VOTES), settings, method=method)[
            0
        ].probabilities(FEATURES)
        for method in METHODS
    }


@pytest.mark.parametrize("method", METHODS)
def test_each_beats_its_best_source_and_is_no_other_method(predictions, method):
    assert (predictions[method].argmax(1) == TRUTH).mean() > 0.85
    for other in set(METHODS) - {method}:
        assert np.abs(predictions[method] - predictions[other]).mean() > 0.001, other


@pytest.mark.parametrize("method", ["forward", "backward", "dmi"])
def test_it_undoes_a_flip_between_classes_that_cross_entropy_learns(method):
    features, truth = blobs([1500] * 3, width=4, gap=2.5, seed=2)
    flips = np.random.default_rng(0).random(len(truth)) < 0.4
    votes = votes_of(3, source=np.where(flips & (truth == 0), 1, truth))
    found = [
        accuracy(name, votes, features, truth, min_steps=300) for name in (method, "cross_entropy")
    ]
    assert found[0] > found[1] + 0.01


def test_a_single_source_is_the_best_by_estimate_unless_one_is_named():
    learner = METHODS["cross_entropy"](
        torch.from_numpy(FEATURES), Evidence.of(VOTES), CcncSettings()
    )
    assert (learner.votes.labels == TRUTH).mean() == pytest.approx(0.75, abs=0.005)
    assert learner.noise == pytest.approx(0.25, abs=0.06)
    liar = VOTES.join(votes_of(3, liar=(TRUTH + 1) % 3))
    assert accuracy("cross_entropy", liar, source="liar") < 0.05
    with pytest.raises(InputError, match="one class only"):
        accuracy("dmi", votes_of(3, a=np.where(TRUTH == 0, 0, -1), b=np.where(TRUTH == 1, 1, -1)))


@pytest.mark.parametrize("method", ["co_teaching", "cores", "cal", "peer_loss"])
def test_it_memorises_less_noise_than_cross_entropy(method):
    long = {"min_steps": 500, "learning_rate": 0.005, "hidden": 128}
    assert accuracy(method, **long) > accuracy("cross_entropy", **long) + 0.03


def test_cvl_hears_one_good_source_over_a_majority_that_confuses_two_classes():
    blind = {
        f"b{k}": np.where(TRUTH == 2, flipped(np.ones(450, int), 0.45, k, 3), TRUTH)
        for k in range(3)
    }
    blind = {
        name: np.where((TRUTH == 2) & (labels == 0), 2, labels) for name, labels in blind.items()
    }
    votes = votes_of(3, good=flipped(TRUTH, 0.05, 9), **blind)
    assert (
        accuracy("cvl", votes, min_steps=200)
        > accuracy("majority_vote", votes, min_steps=200) + 0.1
    )


def test_bootstrapping_pulls_less_where_the_model_contradicts_the_label():
    logits, labels = torch.tensor([[4.0, 0.0]], requires_grad=True), torch.tensor([1])
    soft, plain = (
        torch.autograd.grad(loss(logits, labels), logits)[0].norm()
        for loss in (bootstrapping.bootstrapping_loss, F.cross_entropy)
    )
    assert soft / plain == pytest.approx(0.8, abs=0.01)


def test_noise_adds_a_constant_to_the_dmi_loss():
    clean, noisy, logits = population()
    for sharpness in (0.5, 1, 3):
        added = dmi.dmi_loss(sharpness * logits, noisy) - dmi.dmi_loss(sharpness * logits, clean)
        assert added.item() == pytest.approx(-MATRIX.det().log().item(), abs=0.03)


def test_the_sieve_keeps_clean_labels_and_drops_noisy_ones():
    clean, noisy, logits = population()
    kept = cores.sieve(cores.costs_of(3 * logits), noisy).float()
    assert kept[clean == noisy].mean() > 0.99 > 0.15 > kept[clean != noisy].mean()


def test_cal_makes_noise_that_depends_on_the_item_look_like_noise_that_does_not():
    clean, _, logits = population()
    costs, runner_up = cores.costs_of(logits), logits.scatter(1, clean[:, None], -9).argmax(1)
    noisy = torch.where(logits.softmax(1).amax(1) < 0.8, runner_up, clean)
    matrix = cal.transitions(clean, noisy, 3)
    unrelated = torch.multinomial(matrix[clean], 1, generator=torch.Generator().manual_seed(0))
    expected = costs.gather(1, unrelated).mean().item()
    assert cal.without_covariance(costs, clean, matrix).mean().item() == pytest.approx(
        expected, abs=0.02
    )
    assert costs.gather(1, noisy[:, None]).mean() < expected - 0.2


def test_backward_correction_is_unbiased_and_forward_is_least_at_the_clean_distribution():
    clean, noisy, logits = population()
    unbiased = loss_correction.backward_loss(logits, noisy, MATRIX)
    assert unbiased.item() == pytest.approx(F.cross_entropy(logits, clean).item(), abs=0.03)
    even = torch.zeros(3, requires_grad=True)
    loss = loss_correction.forward_loss(even.expand(len(noisy), 3), noisy, MATRIX)
    assert torch.autograd.grad(loss, even)[0].abs().max() < 0.005


def test_anchors_give_the_transition_matrix():
    found = loss_correction.anchor_transitions(population()[2].mul(3).softmax(1) @ MATRIX)
    assert_close(found, MATRIX, atol=0.03, rtol=0)


def test_deep_cca_sums_the_canonical_correlations():
    rng = np.random.default_rng(0)
    first = rng.normal(size=(500, 3))
    second = first @ rng.normal(size=(3, 3)) + rng.normal(size=(500, 3))
    expected = np.cos(subspace_angles(first - first.mean(0), second - second.mean(0))).sum()
    found = deep_cca.total_correlation(torch.tensor(first), torch.tensor(second))
    assert found.item() == pytest.approx(expected, abs=0.005)


def test_without_ccnc_there_is_no_gamma():
    settings = CcncSettings(min_steps=5)
    assert train_classifier(FEATURES, Evidence.of(VOTES), settings)[1]
    assert not train_classifier(FEATURES, Evidence.of(VOTES), replace(settings, enabled=False))[1]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("method", METHODS)
def test_each_trains_on_a_gpu_after_idnc(method):
    votes, _ = correct_instance_noise(FEATURES, VOTES, IdncSettings(min_steps=50), device="cuda")
    settings = CcncSettings(min_steps=100)
    classifier = train_classifier(FEATURES, Evidence.of(votes), settings, 0, "cuda", method)[0]
    assert (classifier.probabilities(FEATURES).argmax(1) == TRUTH).mean() > 0.85

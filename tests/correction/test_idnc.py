import numpy as np
import pytest
from planted import blobs, flipped, votes_of

from labelquorum.correction.idnc import IdncSettings, correct_instance_noise


def regional_noise(seed):
    """Three sources. Each is wrong on its own fifth of the feature space, and right elsewhere."""
    features, truth = blobs([500] * 3, seed=seed)
    within = features - np.stack([features[truth == k].mean(0) for k in range(3)])[truth]
    regions = within[:, :3] > 0.84
    labels = {f"s{m}": np.where(regions[:, m], (truth + 1 + m % 2) % 3, truth) for m in range(3)}
    return features, truth, regions, votes_of(3, **labels)


@pytest.mark.parametrize("seed", range(3))
def test_planted_instance_dependent_noise_is_lowered(seed):
    features, truth, regions, votes = regional_noise(seed)
    corrected, _ = correct_instance_noise(features, votes, IdncSettings(), seed)
    inside = regions[votes.item, votes.source]
    before, after = (v.labels != truth[v.item] for v in (votes, corrected))
    assert before[inside].all()
    assert after[inside].mean() < 0.5
    assert after[~inside].mean() < 0.02
    assert (corrected.mean_by_source(after) < votes.mean_by_source(before) / 2).all()


def test_the_interaction_term_does_part_of_it():
    features, truth, _, votes = regional_noise(0)
    errors = []
    for beta in (0.0, 0.5):
        corrected, curves = correct_instance_noise(features, votes, IdncSettings(beta=beta, keep=0))
        errors.append(1 - corrected.probabilities[np.arange(4500), truth[votes.item]].mean())
    assert errors[1] < errors[0] / 2
    assert 0.3 < curves[curves.name == "interaction"].value.iloc[-1] < 2 * np.log(2)


def test_a_collapse_is_noticed_and_the_votes_pass_unchanged(caplog):
    features, _, _, votes = regional_noise(0)
    corrected, _ = correct_instance_noise(features, votes, IdncSettings(kl_weight=20))
    assert "collapsed" in caplog.text
    assert np.array_equal(corrected.probabilities, votes.probabilities)


def test_abstentions_stay_and_one_sided_sources_pass_unchanged():
    features, truth = blobs([150, 150])
    half = np.where(np.arange(300) % 2, flipped(truth, 0.2, 0), -1)
    votes = votes_of(
        2, crowd=half, rule=np.where(features[:, 0] > 0, 1, -1), silent=np.full(300, -1)
    )
    corrected, _ = correct_instance_noise(features, votes, IdncSettings())
    assert np.array_equal(corrected.item, votes.item)
    changed = (corrected.probabilities != votes.probabilities).any(1)
    assert np.array_equal(np.unique(votes.source[changed]), [0])
    assert corrected.probabilities.sum(1) == pytest.approx(1, abs=1e-5)

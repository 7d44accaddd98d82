import numpy as np
import pandas as pd
import pytest
import torch
from planted import blobs, votes_of

from labelquorum.baselines.methods import train_classifier
from labelquorum.correction.ccnc import CcncSettings
from labelquorum.data.evidence import Evidence
from labelquorum.readers.candidates import encode_candidates
from labelquorum.uncertainty.self_labelling import CredalGuesses, confident, conformal

FEATURES, TRUTH = blobs([200] * 4, width=64, gap=3.2)
NONE, ALL = np.full(800, -1), np.ones(800, bool)
SILENT = votes_of(4, a=NONE)


def fitted(evidence, features=FEATURES, **settings):
    settings = CcncSettings(**{"min_steps": 150, "hidden": 64} | settings)
    return train_classifier(features, evidence, settings)[0].probabilities(FEATURES)


def accuracy(probabilities):
    return (probabilities.argmax(1) == TRUTH).mean()


def few_gold(count):
    rows = np.concatenate([np.flatnonzero(label == TRUTH)[:count] for label in range(4)])
    return np.where(np.isin(np.arange(800), rows), TRUTH, -1)


@pytest.mark.parametrize("kind", ["auto", "threshold", "conformal"])
def test_items_with_no_label_help_a_little_gold(kind):
    evidence = Evidence(SILENT, few_gold(8), ALL)
    alone = accuracy(fitted(evidence, unvoted_labelling="none"))
    assert accuracy(fitted(evidence, unvoted_labelling=kind, min_steps=400)) > alone


def test_held_out_items_do_not_self_train():
    evidence = Evidence(SILENT, few_gold(3), np.arange(800) < 600)
    changed = np.vstack([FEATURES[:600], -FEATURES[600:]])
    assert np.array_equal(fitted(evidence), fitted(evidence, changed))


def test_the_optimist_resolves_candidates_that_the_average_cannot():
    other = (TRUTH + np.random.default_rng(0).choice([1, 2], 800, p=[0.85, 0.15])) % 4
    rows = pd.DataFrame({"item": np.tile(np.arange(800), 2), "label": np.r_[TRUTH, other]})
    evidence = Evidence(SILENT, NONE, ALL, encode_candidates(rows, 4, range(800), ""))
    optimist = accuracy(fitted(evidence))
    assert optimist > 0.9
    for loss in ("averaged", "pessimistic"):
        assert accuracy(fitted(evidence, candidate_loss=loss)) < optimist - 0.1


def test_smoothing_pulls_confidence_down_and_relaxation_only_stops_pushing():
    evidence = Evidence(SILENT, TRUTH, ALL)
    smoothing, relaxation, hard = (
        fitted(evidence, gold_loss=loss, gold_slack=0.3).max(1).mean()
        for loss in ("smoothing", "relaxation", "hard")
    )
    assert smoothing < relaxation - 0.03 < hard - 0.06


def test_an_unsure_guess_asks_for_less_than_a_sure_one():
    logits, sure, unsure = (
        torch.zeros(1, 2),
        torch.tensor([[0.99, 0.01]]),
        torch.tensor([[0.6, 0.4]]),
    )
    seen, even = torch.linspace(0.05, 0.95, 19), torch.tensor([0.5, 0.5])

    def thresholded(logits, guesses):
        return torch.nn.functional.cross_entropy(logits, confident(guesses))

    for loss in (thresholded, CredalGuesses(even, even), lambda *both: conformal(*both, seen)):
        assert loss(logits, unsure) < 0.02 < 0.4 < loss(logits, sure)

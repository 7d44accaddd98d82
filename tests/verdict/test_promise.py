"""Whole fits: never worse than the simple thing, and every label counts."""

from functools import partial

import numpy as np
import pandas as pd
import planted
import pytest
from planted import blobs, flipped
from sklearn.ensemble import HistGradientBoostingClassifier

from labelquorum import QuorumClassifier
from labelquorum.verdict import fit, sample

Quick = partial(QuorumClassifier, idnc={"min_steps": 60}, ccnc={"min_steps": 160})
X, TRUTH = blobs([300] * 3, gap=3)
NOISE = np.random.default_rng(0).normal(size=(900, 128)).astype(np.float32)
WEAK = blobs([300] * 3, gap=0.8)[0]


def gold_of(truth, count):
    return np.where(np.arange(len(truth)) < count, truth, -1)


def accuracy(model, truth=TRUTH, first=0):
    return (model.labels_ == truth)[first:].mean()


@pytest.mark.parametrize("features", [NOISE, WEAK, X], ids=["useless", "weak", "fair"])
@pytest.mark.parametrize("rate", [0, 0.06])
def test_a_good_column_is_not_damaged(features, rate):
    assert accuracy(Quick().fit(features, flipped(TRUTH, rate, 0))) >= 0.995 - rate


def test_a_noisy_column_is_mended_where_the_features_predict_it():
    assert accuracy(Quick().fit(X, flipped(TRUTH, 0.3, 0))) > 0.92


def test_the_classifier_does_not_confirm_what_it_memorised():
    model = Quick().fit(NOISE, flipped(TRUTH, 0.3, 0))
    assert model.predict_proba(NOISE).max(1).mean() < 0.45


@pytest.mark.parametrize("noise", [0, 0.3])
def test_copies_of_a_source_that_errs_by_the_features_cost_nothing(noise):
    honest = [flipped(TRUTH, 0.25, seed) for seed in range(3)]
    bad = np.where(WEAK[:, 0] > 0, (TRUTH + 1) % 3, TRUTH)
    copies = [flipped(bad, noise, 10 + seed) for seed in range(4)]
    one, five = (Quick().fit(WEAK, np.c_[*honest, bad, *more]) for more in ([], copies))
    assert accuracy(five) > accuracy(one) - 0.02


def test_gold_finds_the_one_good_source_among_those_that_err_together():
    shared = flipped(TRUTH, 0.45, 1)
    votes = np.c_[*(flipped(shared, 0.25, 2 + k) for k in range(6)), flipped(TRUTH, 0.1, 9)]
    model = Quick().fit(NOISE, votes, gold=gold_of(TRUTH, 100))
    assert accuracy(model, first=100) > 0.87
    assert model.label_distributions_[100:].max(1).mean() < accuracy(model, first=100) + 0.06
    best = model.sources_.iloc[-1]
    assert best.accuracy_lower < 0.9 < best.accuracy_upper
    assert model.sources_.estimated_accuracy.idxmax() == 6


def test_gold_on_a_table_does_as_well_as_boosted_trees():
    table = pd.DataFrame(np.random.default_rng(0).lognormal(size=(900, 12))).add_prefix("x")
    truth = (table.x0 > 1).to_numpy() + 2 * (table.x1 > 1.5).to_numpy()
    trees = HistGradientBoostingClassifier(min_samples_leaf=5).fit(table[:150], truth[:150])
    model = Quick(sources="kmeans").fit(table[:700], gold=gold_of(truth[:700], 150))
    assert accuracy(model, truth[:700], 150) > trees.score(table[150:700], truth[150:700]) - 0.01
    assert model.score(table[700:], truth[700:]) > trees.score(table[700:], truth[700:]) - 0.015


def test_gold_reads_characters_that_the_encoder_does_not_know(tiny_bert):
    truth, endings = np.arange(300) % 2, ["好评", "退货"]
    texts = [f"{text} {endings[n % 2]}{n}" for n, text in enumerate(planted.texts()[0])]
    model = Quick(encoder=tiny_bert(), sources="none")
    model.fit(texts[:200], gold=gold_of(truth[:200], 60))
    assert accuracy(model, truth[:200]) > 0.93
    assert model.score(texts[200:], truth[200:]) > 0.93


def test_a_rare_class_is_not_erased():
    features, truth = blobs([600, 400, 12], gap=3)
    model = Quick().fit(features, np.c_[flipped(truth, 0.05, 0), flipped(truth, 0.05, 1)])
    assert (model.labels_[truth == 2] == 2).mean() > 0.8


def test_a_class_with_votes_and_no_gold_yet_is_not_erased():
    gold = np.where(TRUTH < 2, gold_of(TRUTH, 100), -1)
    model = Quick().fit(X, np.c_[flipped(TRUTH, 0.1, 0), flipped(TRUTH, 0.1, 1)], gold=gold)
    assert (model.labels_[TRUTH == 2] == 2).mean() > 0.9


def test_items_beyond_the_sample_are_labelled_as_well_as_those_in_it(monkeypatch):
    votes, gold = np.c_[flipped(TRUTH, 0.3, 0), flipped(TRUTH, 0.3, 1)], gold_of(TRUTH, 60)
    whole = Quick().fit(X, votes, gold=gold)
    monkeypatch.setattr(sample, "MAX_ITEMS", 400)
    monkeypatch.setattr(sample, "MAX_GOLD", 100)
    monkeypatch.setattr(fit, "BLOCK_CELLS", 2**15)
    assert accuracy(Quick().fit(X, votes, gold=gold)) > accuracy(whole) - 0.015


def test_a_narrow_rule_is_an_exception_to_a_wide_one():
    features, truth = blobs([400, 40, 400], gap=3)
    wide, narrow = np.where(truth < 2, 0, -1), np.where(truth == 1, 1, -1)
    model = QuorumClassifier().fit(features, np.c_[wide, narrow, np.where(truth == 2, 2, -1)])
    assert (model.labels_[truth == 1] == 1).mean() > 0.8
    assert accuracy(model, truth) > 0.98


@pytest.mark.parametrize("picked", ["errors", "a few errors", "doubtful", "one class"])
def test_gold_that_is_no_random_sample_does_no_harm(picked):
    features, truth = blobs([450, 450], gap=1.5)
    votes = np.c_[*(flipped(truth, 0.25, seed) for seed in range(3))]
    before = Quick().fit(features, votes)
    errors = np.flatnonzero(before.labels_ != truth)
    rows = {
        "errors": errors[:40],
        "a few errors": errors[:3],
        "doubtful": before.label_distributions_.max(1).argsort()[:100],
        "one class": np.flatnonzero(truth == 1)[:40],
    }[picked]
    is_gold = np.isin(np.arange(900), rows)
    after = Quick().fit(features, votes, gold=np.where(is_gold, truth, -1))
    right = [(model.labels_ == truth)[~is_gold].mean() for model in (before, after)]
    assert right[1] > right[0] - 0.015


def test_a_random_source_costs_gold_nothing():
    gold, guesses = gold_of(TRUTH, 100), np.random.default_rng(5).integers(3, size=900)
    alone, beside = (Quick(sources="none").fit(X, votes, gold=gold) for votes in (None, guesses))
    assert accuracy(beside) > accuracy(alone) - 0.015

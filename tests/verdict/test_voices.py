"""The learners against scikit-learn and closed forms, and their scores as out of sample."""

import numpy as np
import pytest
from planted import blobs, flipped, votes_of
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer

from labelquorum.common.geometry import one_hot
from labelquorum.verdict import ridge
from labelquorum.verdict.forest import Forest
from labelquorum.verdict.selection import Examples
from labelquorum.verdict.spreading import neighbour_voices, renamed_by_gold
from labelquorum.verdict.verdict import judge_sources
from labelquorum.verdict.views import character_counts
from labelquorum.verdict.weights import Weights, fit_weights

X, TRUTH = blobs([100] * 3, gap=3)
TARGETS = one_hot(TRUTH, 3)


def test_left_out_scores_are_those_of_a_refit_without_the_example(monkeypatch):
    monkeypatch.setattr(ridge, "BALANCE", 0)
    fitted, left_out = ridge.Ridge.fit("features", X[:30], TARGETS[:30], noise=0.2)
    kernel = ridge._kernel(X[:30], X[:30], fitted.scale).numpy()
    weights = np.linalg.solve(kernel[1:, 1:] + 0.2 * np.eye(29), TARGETS[1:30] - 1 / 3)
    assert left_out[0] == pytest.approx(kernel[0, 1:] @ weights, abs=1e-4)
    assert (fitted.scores(X).argmax(1) == TRUTH).mean() > 0.85


def test_the_stored_forest_votes_as_scikit_learns_does():
    trees, labels = (
        RandomForestClassifier(30, oob_score=True, random_state=0),
        flipped(TRUTH, 0.3, 0),
    )
    forest, out_of_bag = Forest.fit(trees, X[:200], one_hot(labels[:200], 3))
    assert forest.scores(X) == pytest.approx(trees.predict_proba(X), abs=1e-6)
    assert out_of_bag == pytest.approx(trees.oob_decision_function_, abs=1e-6)


def test_characters_are_counted_within_each_text():
    texts = ["Abab  c", "", "你好你好", "abab C"]
    counter = CountVectorizer(analyzer="char", ngram_range=(1, 4))
    expected = counter.fit_transform([" abab c ", " 你好你好 "])
    counts = character_counts(texts)
    for row, wanted in zip((0, 2), expected, strict=True):
        assert np.sort(counts[[row]].data) == pytest.approx(np.sort(1 + np.log(wanted.data)))
    assert (counts[[0]] != counts[[3]]).nnz == 0
    assert (counts[[2]] != character_counts(texts[2:3])).nnz == 0


def test_no_voice_knows_random_gold():
    rows, labels = np.arange(150), np.random.default_rng(0).integers(3, size=150)
    for name, scores in neighbour_voices(X, rows, one_hot(labels, 3)).items():
        assert (scores[rows].argmax(1) == labels).mean() < 0.45, name


def test_gold_does_not_name_its_own_cluster():
    rng, rows = np.random.default_rng(0), np.arange(80)
    clusters, labels = 5 * one_hot(rng.integers(40, size=300), 40), rows % 40
    scores = renamed_by_gold(clusters, rows, one_hot(labels, 40))
    assert (scores[rows].argmax(1) == labels).mean() < 0.15  # matching by all gold gives a half
    renamed = renamed_by_gold(5 * TARGETS[:, ::-1], rows, TARGETS[rows])
    assert np.array_equal(renamed.argmax(1), TRUTH)


def test_more_gold_moves_the_weights_further_from_what_the_votes_suggest():
    rng, truth = np.random.default_rng(0), np.arange(2000) % 3
    scores = {"noise": rng.normal(size=(2000, 3)), "good": rng.normal(size=(2000, 3))}
    scores["good"] += 2 * np.eye(3)[truth]
    start, silent = Weights({"noise": 1.0}, np.zeros(3, "f4")), votes_of(3, a=np.full(2000, -1))
    drawn = [
        Examples.of_gold(np.arange(n), one_hot(truth[:n], 3), np.ones(3, bool))
        for n in (3, 6, 30, 2000)
    ]
    found = [fit_weights(scores, start, silent, one, np.ones(1, bool)) for one in drawn]
    good, noise = ([one.voices.get(name, 0) for one in found] for name in ("good", "noise"))
    assert good == sorted(good)
    assert noise == sorted(noise, reverse=True)
    assert (good[-1], noise[-1]) == pytest.approx((2, 0), abs=0.15)  # Bayes' rule


def test_a_sources_interval_holds_its_accuracy_though_the_model_flatters_it():
    rng, truth = np.random.default_rng(0), np.arange(3000) % 3
    labels = np.where(truth == 2, flipped(truth, 0.6, 1), truth)
    votes, flattering = votes_of(3, source=labels), 0.01 + 0.97 * one_hot(labels, 3)
    draws = [
        judge_sources(votes, flattering, np.where(rng.random(3000) < 0.05, truth, -1))
        for _ in range(200)
    ]
    inside = [abs(one.accuracy - (labels == truth).mean()) <= one.margin for one in draws]
    assert 0.92 <= np.mean(inside) <= 0.995
    by_class = np.mean([one.by_class[0] for one in draws], axis=0)
    assert by_class == pytest.approx([1, 1, 0.4], abs=0.04)
    assert np.isnan(judge_sources(votes, flattering, np.full(3000, -1)).margin).all()

"""Whole fits, through the estimator, with sources that misbehave."""

import numpy as np
import planted
import pytest

from labelquorum import QuorumClassifier
from labelquorum.data.items import Items
from labelquorum.data.opinions import Opinions
from labelquorum.data.votes import Votes
from labelquorum.encoders.featurizer import fit_featurizer
from labelquorum.errors import InputError
from labelquorum.sources.infer import _departs_from_names, make_corpus

X, TRUTH = planted.blobs([300, 300, 300], gap=3.5)


@pytest.fixture(autouse=True)
def own_sources(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(
        "import numpy as np\n"
        "def crash(corpus): raise KeyError('oops')\n"
        "def single(corpus): return np.zeros(len(corpus), int)\n"
        "def short(corpus): return [0, 1]\n"
        "def guess(corpus): return np.random.default_rng(1).integers(3, size=len(corpus))\n"
        "def length(corpus): return [['down', 'up'][len(text) % 2] for text in corpus.texts]\n"
        "def sign(corpus):\n"
        "    first = corpus.features[:, 0]\n"
        "    return ['up' if x > 0.3 else 'down' if x < -0.3 else None for x in first]\n"
    )
    monkeypatch.syspath_prepend(tmp_path)


def test_failed_and_single_cluster_sources_are_dropped_and_named(caplog):
    good = ["kmeans", "mixture", "spectral"]
    plain = QuorumClassifier(3, sources=good).fit(X)
    mixed = QuorumClassifier(
        3, sources=["mine:single", *good[::-1], "mine:crash", "mine.short"]
    ).fit(X)
    assert np.array_equal(mixed.label_distributions_, plain.label_distributions_)
    reasons = mixed.sources_.set_index("source").dropped
    assert reasons["mine:crash"] == "failed with KeyError: 'oops'"
    assert reasons["mine:single"] == "found a single cluster"
    assert "2 answers for 900 items" in reasons["mine.short"]
    assert "mine:crash is dropped" in caplog.text


def test_a_random_source_costs_nothing():
    plain, mixed = (
        QuorumClassifier(3, sources=["default", *more]).fit(X) for more in ([], ["mine:guess"])
    )
    assert (
        planted.matched_accuracy(mixed.labels_, TRUTH)
        > planted.matched_accuracy(plain.labels_, TRUTH) - 0.01
    )
    assert mixed.sources_.set_index("source").estimated_accuracy["mine:guess"] < 0.45


def test_with_no_source_left_the_error_says_why():
    with pytest.raises(InputError, match=r"no source votes.*oops"):
        QuorumClassifier(3, sources="mine:crash").fit(X)


def test_a_function_may_vote_in_class_names():
    model = QuorumClassifier(["down", "up"], sources="mine:sign").fit(X)
    assert (model.labels_[X[:, 0] > X[:, 0].mean() + 1.5] == "up").all()
    assert 0.5 < model.sources_.coverage[0] < 1


def test_fewer_distinct_items_than_classes_are_an_error():
    with pytest.raises(InputError, match=r"than distinct items \(1\)"):
        QuorumClassifier(2).fit(np.ones((30, 4)))


def test_a_single_feature():
    model = QuorumClassifier(2, sources="tsne+mixture").fit(np.r_[X[:50, :1], X[:50, :1] + 30])
    assert model.sources_.dropped.isna().all()
    assert planted.matched_accuracy(model.labels_, np.repeat([0, 1], 50)) == 1


def test_names_that_nothing_ties_are_an_error():
    with pytest.raises(InputError, match="nothing ties"):
        QuorumClassifier(["a", "b", "c"]).fit(X)


@pytest.mark.parametrize("classes_with_gold", [2, 3])
def test_a_few_gold_labels_name_the_clusters(classes_with_gold):
    names, gold = np.array(["z", "y", "x"]), np.full(len(X), None)
    for label in range(classes_with_gold):
        gold[np.flatnonzero(label == TRUTH)[:3]] = names[label]
    model = QuorumClassifier(["x", "y", "z"]).fit(X, gold=gold)
    assert (model.labels_ == names[TRUTH]).mean() > 0.93


def test_two_classes_without_gold_cannot_be_told_apart():
    gold = np.where(np.arange(len(X)) == 0, "x", None)
    with pytest.raises(InputError, match="which cluster is 'y', 'z'"):
        QuorumClassifier(["x", "y", "z"], sources="kmeans").fit(X, gold=gold)


def test_gold_outside_the_sources_sample_still_names_the_clusters(monkeypatch):
    monkeypatch.setattr("labelquorum.sources.infer.MAX_ITEMS", 100)
    gold = np.where(np.arange(len(X)) < 10, TRUTH, -1)
    model = QuorumClassifier(sources="kmeans").fit(X, gold=gold)
    assert model.sources_.coverage[0] < 0.15
    assert (model.labels_ == TRUTH).mean() > 0.9


def test_gold_overrules_class_names_that_mislead(tiny_bert):
    texts, topics = planted.texts()
    gold = np.where(np.arange(300) < 15, (topics + 1) % 3, -1)
    model = QuorumClassifier(dict(enumerate(planted.TOPICS.values())), encoder=tiny_bert()).fit(
        texts, gold=gold
    )
    assert (model.labels_ == (topics + 1) % 3).mean() > 0.95


def test_a_model_overrules_class_names_and_clusters_that_follow_something_else(tiny_bert):
    texts, _ = planted.texts()
    moods = {"down": "goal match", "up": "soup bread"}
    model = QuorumClassifier(moods, sources="default+mine:length", encoder=tiny_bert()).fit(texts)
    assert model.labels_.tolist() == [["down", "up"][len(text) % 2] for text in texts]


def test_descriptions_vote_beside_the_users_votes_and_bare_names_do_not(tiny_bert):
    texts, topics = planted.texts()
    votes, encoder = np.where(np.arange(300) < 30, topics, -1), tiny_bert()
    for classes, expected in (
        (dict(enumerate(planted.TOPICS.values())), ["0", "names"]),
        ([0, 1, 2], ["0"]),
    ):
        model = QuorumClassifier(classes, encoder=encoder).fit(texts, votes)
        assert model.sources_.source.tolist() == expected


def test_inferred_sources_take_the_names_of_the_votes():
    votes = np.where(np.arange(len(X)) < 60, planted.flipped(TRUTH, 0.3, 0), -1)
    model = QuorumClassifier(sources="kmeans+mixture").fit(X, votes)
    assert (model.labels_ == TRUTH).mean() > 0.93


def test_classes_of_ten_to_one():
    features, truth = planted.blobs([1000, 1000, 300, 100, 100], width=32, gap=5)
    assert planted.matched_accuracy(QuorumClassifier(5).fit(features).labels_, truth) > 0.95


@pytest.mark.parametrize(("n_words", "weight"), [(8, 0.4), (150, 1)])
def test_words_weigh_in_full_only_in_long_texts(n_words, weight):
    rng = np.random.default_rng(0)
    texts = [" ".join(f"word{k}" for k in rng.integers(500, size=n_words)) for _ in range(200)]
    items = Items(np.zeros(200, bool), texts=texts, vectors=planted.blobs([200])[0])
    embedding, none = fit_featurizer(items)[1], np.full(200, -1)
    opinions = Opinions(["a", "b"], True, None, Votes.from_columns({}, 200, 2), none, none, [])
    corpus = make_corpus(items, embedding, opinions, np.arange(200), 0, "cpu")
    assert corpus.features[:, 16:] == pytest.approx(weight * embedding.features[:, 16:])
    assert np.array_equal(corpus.features[:, :16], embedding.features[:, :16])


def test_clusters_may_mend_the_names_but_not_even_out_their_sizes():
    even, uneven = np.repeat([0, 1, 2], 300), np.repeat([0, 1, 2], [700, 100, 100])
    assert not _departs_from_names(planted.flipped(even, 0.25, seed=0), even)
    assert _departs_from_names(planted.flipped(even, 0.5, seed=0), even)
    assert _departs_from_names(np.repeat([0, 1, 2, 1, 2], [540, 80, 80, 100, 100]), uneven)

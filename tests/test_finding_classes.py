"""How many classes there are, what they are called, and the items that fit none."""

import numpy as np
import pandas as pd
import planted
import pytest

from labelquorum import QuorumClassifier
from labelquorum.data.items import Items
from labelquorum.errors import InputError
from labelquorum.reporting.titles import class_titles
from labelquorum.sources.corpus import Corpus
from labelquorum.sources.count import stable_counts

QUICK = {"idnc": {"min_steps": 40}, "ccnc": {"min_steps": 80}}


def counts_of(features):
    return stable_counts(Corpus(features.astype(np.float32), ["a", "b"]))


@pytest.mark.parametrize("width", [8, 64])
@pytest.mark.parametrize("sizes", [[200, 200], [400, 100, 40], [60] * 6, [30] * 25])
def test_the_count_of_planted_classes_is_found(sizes, width):
    features, _ = planted.blobs(sizes, width, gap=14, seed=len(sizes))
    assert counts_of(features)["found"] == len(sizes)


def test_groups_within_groups_are_offered_as_another_count():
    fine, truth = planted.blobs([50] * 12, width=24, gap=6)
    coarse = 14 * np.eye(24)[truth % 4]
    assert {4, 12} <= set(counts_of(fine + coarse).values())


def test_copies_of_an_item_are_no_class():
    features, _ = planted.blobs([150] * 3, gap=10)
    assert counts_of(np.vstack([features, np.repeat(features[:4], 60, 0)]))["found"] == 3


@pytest.mark.parametrize("n_items", [2, 3, 5, 12])
def test_a_few_items_get_a_count(n_items):
    features = np.random.default_rng(0).normal(size=(n_items, 4))
    assert 2 <= counts_of(features)["found"] <= max(2, n_items / 2)


def test_with_nothing_given_the_classes_are_found_and_stored(tmp_path):
    features, truth = planted.blobs([150, 90, 60, 30], gap=9)
    model = QuorumClassifier(sources="kmeans", **QUICK).fit(features)
    assert model.classes_.tolist() == [0, 1, 2, 3]
    assert planted.matched_accuracy(model.labels_, truth) == 1
    assert any(note.startswith("Found 4 classes.") for note in model.notes_)
    model.save(tmp_path)
    assert (QuorumClassifier.load(tmp_path).predict(features) == model.labels_).all()
    with pytest.raises(InputError, match="holds no vote"):
        QuorumClassifier().fit(features, np.full(330, -1))


def test_a_title_names_the_columns_or_the_words_that_set_a_cluster_apart():
    labels, rng = np.repeat([0, 1, 2], 40), np.random.default_rng(0)
    job = pd.Categorical(np.array(["cook", "pilot", "cook"])[labels])
    table = pd.DataFrame({"age": rng.normal(size=120) + 9 * (labels == 0), "job": job})
    items = Items(np.zeros(120, bool), table=table.assign(noise=rng.normal(size=120)))
    classes = ["cluster_0", "cluster_1", "named"]
    titles = class_titles(items, classes, labels, None)
    assert titles == ["high age, job: cook", "job: pilot, low age", ""]
    words = pd.Series(["card, cards, fee, atm, cash", "refund, refunded", "any"])
    assert class_titles(items, classes, labels, words) == ["card, fee, atm", "refund", ""]


def with_strays(seed, n_strays=30):
    """Three classes, and then items that are scattered far around them."""
    features, truth = planted.blobs([400] * 3, width=8, gap=8)
    rng = np.random.default_rng(seed)
    rows = rng.permutation(1200)[:400]
    strays = rng.normal(scale=9, size=(n_strays, 8)).astype(np.float32)
    names = np.array(["a", "b", "c", "rest"])[np.r_[truth[rows], np.full(n_strays, 3)]]
    return np.vstack([features[rows], strays]), names


@pytest.mark.parametrize("given", ["count", "auto", "votes", "gold"])
def test_strays_go_to_other_in_a_fit_and_in_a_stored_model(given, tmp_path):
    (features, names), (new, new_names) = with_strays(0), with_strays(1)
    known = np.where((np.arange(430) < 120) & (names != "rest"), names, None)
    model = QuorumClassifier({"count": 3, "auto": "auto"}.get(given), other="rest", **QUICK)
    model.set_params(sources="default" if given == "votes" else "kmeans")
    model.fit(features, **{"votes": {"y": known}, "gold": {"gold": known}}.get(given, {}))
    model.save(tmp_path)
    predicted = QuorumClassifier.load(tmp_path).predict(new)
    assert len(model.classes_) == 4
    for labels, truth in ((model.labels_, names), (predicted, new_names)):
        assert (labels[truth == "rest"] == "rest").mean() > 0.85
        assert (labels[truth != "rest"] == "rest").mean() < 0.02


def test_without_strays_other_stays_nearly_empty():
    model = QuorumClassifier(3, other="rest", sources="kmeans", **QUICK)
    assert (model.fit(with_strays(0, 0)[0]).labels_ == "rest").mean() < 0.03


def rules_for_one_class(gap):
    rng = np.random.default_rng(0)
    truth = (rng.random(1000) < 0.25).astype(int)
    features = rng.normal(size=(1000, 8)) + gap * np.outer(truth, np.eye(8)[0])
    fired = rng.random((1000, 3)) < np.where(truth, 0.5, 0.01)[:, None]
    return features, truth, fired


@pytest.mark.parametrize("options", [{"classes": [0, 1]}, {"other": 0}])
def test_rules_for_one_class_leave_the_rest_to_the_other(options):
    features, truth, fired = rules_for_one_class(gap=4)
    model = QuorumClassifier(**options, **QUICK).fit(features, np.where(fired, 1, -1))
    assert (model.labels_ == truth).mean() > (fired.any(1) == truth).mean()
    assert (model.predict(features) == truth).mean() > 0.95


@pytest.mark.parametrize("gap", [0, 1.4])
def test_weak_features_do_not_overrule_a_rule_for_all_the_rest(gap):
    features, truth, fired = rules_for_one_class(gap)
    votes = np.c_[np.where(fired, 1, -1), np.where(fired.any(1), -1, 0)]
    labels = QuorumClassifier(**QUICK).fit(features, votes).labels_
    assert (labels == truth).mean() > (fired.any(1) == truth).mean() - 0.01


def test_the_command_scores_clusters_beside_other_and_reports_new_kinds(project):
    def write(name, features, names):
        table = pd.DataFrame(features).add_prefix("f").assign(truth=names)
        table.to_csv(project.folder / name, index=False)
        return name

    reading = ["--truth", "truth"]
    fitted = project.run("kinds", "--other", "rest", *reading, data=write("a.csv", *with_strays(0)))
    assert "Found 3 classes" in fitted.output
    assert fitted.metrics["accuracy"] > 0.97
    assert fitted.csv("classes").title.notna().tolist().count(True) == 3

    features, names = with_strays(1)
    usual = project.score(write("b.csv", features, names), "kinds", *reading)
    assert usual.metrics["drift"]["drifted"] == []
    assert usual.metrics["accuracy"] > 0.97

    moved = np.flatnonzero(names == "a")[:100]
    features[moved, 5] += 6
    changed = project.score(write("c.csv", features, names), "kinds", *reading)
    assert "novelty" in changed.metrics["drift"]["drifted"]
    largest = changed.metrics["drift"]["new_groups"][0]
    assert set(map(int, largest["ids"])) <= set(moved)
    assert largest["words"].startswith(("high f", "low f"))
    assert sum(group["items"] for group in changed.metrics["drift"]["new_groups"]) > 80
    assert "These groups are new" in changed.output

import io
from pathlib import Path

import numpy as np
import pandas as pd
import PIL.Image
import planted
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
import torch
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from labelquorum import QuorumClassifier
from labelquorum.errors import InputError
from labelquorum.uncertainty import credal

X, TRUTH = planted.blobs([200, 200, 200], gap=3.5)
VOTES = np.stack([planted.flipped(TRUTH, rate, k) for k, rate in enumerate([0.2, 0.3, 0.4])], 1)
VOTES[np.random.default_rng(0).random(VOTES.shape) < 0.4] = -1
QUICK = {"idnc": {"min_steps": 20}, "ccnc": {"min_steps": 40, "learning_rate": 0.01}}

CONTRADICTED = {
    "check_classifiers_classes": "-1 abstains, so labels of only -1 and 1 are refused as ambiguous",
    "check_supervised_y_2d": "a y of one column is one source's votes, and deserves no warning",
}


@parametrize_with_checks(
    [QuorumClassifier(**QUICK)], expected_failed_checks=lambda _: CONTRADICTED, xfail_strict=True
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_snorkel_cleanlab_and_crowd_kit_forms_agree():
    cleanlab = pd.DataFrame(VOTES).mask(VOTES < 0)
    crowd_kit = (
        cleanlab.rename_axis("task")
        .reset_index()
        .melt("task", var_name="worker", value_name="label")
        .dropna()
    )
    shuffled = crowd_kit.sample(frac=1, random_state=0)
    first, *others = (
        QuorumClassifier(**QUICK).fit(X, y)
        for y in (VOTES, cleanlab, cleanlab[[2, 0, 1]], shuffled)
    )
    assert first.classes_.tolist() == [0, 1, 2]
    assert first.classes_.dtype.kind == "i"
    for other in others:
        assert np.array_equal(other.label_distributions_, first.label_distributions_)


def test_in_a_pipeline_it_beats_its_sources_and_knows_their_accuracy():
    pipeline = make_pipeline(StandardScaler(), QuorumClassifier()).fit(X, VOTES)
    assert pipeline.score(X, TRUTH) > 0.93
    assert (pipeline[-1].labels_ == TRUTH).mean() > 0.92
    assert pipeline[-1].sources_.estimated_accuracy.tolist() == pytest.approx(
        [0.8, 0.7, 0.6], abs=0.07
    )


def test_the_order_of_rows_does_not_change_the_quality():
    order = np.argsort(TRUTH, kind="stable")
    scores = [
        QuorumClassifier().fit(X[rows], VOTES[rows]).score(X, TRUTH)
        for rows in (order, slice(None))
    ]
    assert scores[0] == pytest.approx(scores[1], abs=0.02)


@pytest.mark.parametrize("columns", [[0], [0, 1], [0, 3]])
def test_one_source_two_sources_or_a_silent_one(columns):
    model = QuorumClassifier().fit(X, np.c_[VOTES, np.full(600, -1)][:, columns])
    assert model.score(X, TRUTH) > 0.88
    assert model.sources_.gamma.isna().tolist() == [column == 3 for column in columns]


def test_rules_that_each_vote_for_one_class():
    """One fires on most items of any class, the others seldom but well."""
    rng = np.random.default_rng(0)
    fires = [
        rng.random(600) < np.where(k == TRUTH, *rates)
        for k, rates in enumerate([(0.95, 0.4), (0.3, 0.01), (0.3, 0.01)])
    ]
    model = QuorumClassifier().fit(X, np.where(np.transpose(fires), np.arange(3), -1))
    assert model.score(X, TRUTH) > 0.88


def test_a_rare_class_stays_and_a_class_with_no_vote_is_a_column():
    features, truth = planted.blobs([1470, 1470, 60], gap=4)
    votes = np.stack([planted.flipped(truth, 0.15, k) for k in range(3)], 1)
    model = QuorumClassifier([0, 1, 2, 3]).fit(features, votes)
    for labels in (model.labels_, model.predict(features)):
        assert (labels[truth == 2] == 2).mean() > 0.85
        assert (truth[labels == 2] == 2).mean() > 0.7
    assert model.predict_proba(features)[:, 3].max() < 0.2


def test_items_with_no_vote_follow_their_features_and_gold_keeps_its_label():
    gold = np.where(np.arange(600) < 5, (TRUTH + 1) % 3, -1)
    model, silent = QuorumClassifier().fit(X, VOTES, gold=gold), (VOTES < 0).all(1)
    assert (model.labels_ == TRUTH)[silent].mean() > 0.85
    assert np.array_equal(model.labels_[:5], gold[:5])


def test_texts_and_graphs(tiny_bert):
    texts, topics = planted.texts()
    model = QuorumClassifier(3, encoder=tiny_bert()).fit(texts)
    assert planted.matched_accuracy(model.predict(texts), topics) > 0.95
    attributes, edges, communities = planted.graph()
    model = QuorumClassifier(3).fit(attributes, edges=np.transpose(edges.nonzero()))
    assert planted.matched_accuracy(model.predict(attributes, edges=edges), communities) > 0.95


def candidate_forms():
    features, truth = planted.blobs([40, 40, 40])
    names, other = np.array(["x", "y", "z"]), planted.flipped(truth, 0.8, seed=0)
    marks = (np.eye(3)[truth] + np.eye(3)[other]) > 0
    rows, columns = marks.nonzero()
    forms = [
        marks,
        sp.csr_array(marks),
        pd.DataFrame(marks, columns=names).iloc[:, ::-1],
        [set(names[row]) for row in marks],
        pd.DataFrame({"id": rows, "label": names[columns], "rank": 1 + (columns != truth[rows])}),
        credal.relaxed(torch.from_numpy(truth), 3, 0.2),
    ]
    return [(features, form, names[truth]) for form in forms]


@pytest.mark.parametrize(("features", "candidates", "truth"), candidate_forms())
def test_candidates_in_each_form(features, candidates, truth):
    model = QuorumClassifier(["x", "y", "z"], ccnc={"min_steps": 80})
    assert (model.fit(features, candidates=candidates).labels_ == truth).mean() > 0.95
    sets = model.calibrate(features, candidates=candidates).predict_set(features)
    assert sets[model.classes_ == truth[:, None]].all()


def test_calibrate_gives_sets_and_bounds_and_changes_no_probability():
    features, truth = planted.blobs([700, 700, 600], gap=1.5)
    model = QuorumClassifier(ccnc={"min_steps": 80}).fit(features[:500], truth[:500] + 10)
    before = model.predict_proba(features)
    with pytest.raises(NotFittedError, match="call calibrate"):
        model.predict_set(features)
    sets = model.calibrate(features[500:1000], truth[500:1000] + 10).predict_set(features, 0.95)
    assert sets.dtype == bool
    assert sets[np.arange(2000), truth][1000:].mean() == pytest.approx(0.95, abs=0.025)
    assert np.array_equal(model.predict_proba(features), before)
    accuracy = model.score(features[1000:], truth[1000:] + 10)
    assert model.predict_confidence(features)[:, 0].mean() == pytest.approx(accuracy, abs=0.05)
    with pytest.warns(UserWarning, match="needs 999 labels"):
        assert model.predict_set(features, 0.999).all()
    with pytest.raises(InputError, match="not among the classes"):
        model.calibrate(features, truth)


NAMES = np.array(["spam", "ham", "eggs"])


def quick(classes=None, **parameters):
    return QuorumClassifier(classes, **QUICK, **parameters)


@pytest.fixture(scope="module")
def fitted():
    return quick().fit(X, VOTES)


def long_votes():
    item, source = np.nonzero(VOTES >= 0)
    return {"task": item, "annotator": source, "label": VOTES[item, source]}


def sparse_votes():
    votes = long_votes()
    return sp.coo_array((votes["label"], (votes["task"], votes["annotator"])), VOTES.shape)


WIDE = {str(k): [None if vote < 0 else vote for vote in VOTES[:, k].tolist()] for k in range(3)}
FORMS = {
    "polars": lambda: (pl.DataFrame(X), pl.DataFrame(WIDE)),
    "arrow": lambda: (pa.table(pd.DataFrame(X)), pa.table(long_votes())),
    "sparse": lambda: (X, sparse_votes()),
    "sparse from dense": lambda: (X, sp.csr_matrix(VOTES)),
    "shuffled index": lambda: (pd.DataFrame(X), pd.DataFrame(VOTES).sample(frac=1, random_state=0)),
    "ids": lambda: (
        pd.DataFrame(X).assign(id=np.arange(600) + 50),
        pd.DataFrame(VOTES).assign(id=np.arange(600) + 50)[::-1],
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_kind_of_frame_gives_the_same(fitted, form):
    features, votes = FORMS[form]()
    model = quick().fit(features, votes)
    assert model.classes_.dtype.kind == "i"
    assert model.label_distributions_ == pytest.approx(fitted.label_distributions_, abs=1e-4)
    assert model.predict_proba(features) == pytest.approx(fitted.predict_proba(X), abs=1e-4)


def test_a_matrix_and_a_frame_of_numbers_stand_in_for_each_other(fitted):
    frame = pd.DataFrame(X).add_prefix("f")
    assert quick().fit(frame, VOTES).predict_proba(X) == pytest.approx(fitted.predict_proba(X))
    assert np.array_equal(fitted.predict(pd.DataFrame(X)), fitted.predict(X))


def test_pandas_labels_join_by_index_or_are_refused():
    frame = pd.DataFrame(X, index=[f"row {k}" for k in range(600)])
    gold = pd.Series((TRUTH + 1) % 3, frame.index)
    model = quick().fit(frame, VOTES, gold=[gold[:3][::-1], gold[-2:]])
    assert quick().fit(frame, VOTES, gold={"row 0": gold.iloc[0]}).labels_[0] == gold.iloc[0]
    assert model.labels_[[0, 1, 2, -2, -1]].tolist() == gold.iloc[[0, 1, 2, -2, -1]].tolist()
    with pytest.raises(InputError, match="index are not in that of X"):
        quick().fit(frame, pd.Series(TRUTH, range(1, 601)))
    assert (quick().fit(frame, pd.Series(TRUTH)).labels_ == TRUTH).mean() > 0.99
    with pytest.raises(InputError, match="two different labels"):
        quick().fit(X, gold=pd.DataFrame({"first": TRUTH, "second": gold.to_numpy()}))


@pytest.mark.parametrize(
    ("classes", "values", "expected"),
    [
        (None, [10, 2, 1], [1, 2, 10]),
        ([10, 2, 1], ["10", "2", "1"], [1, 2, 10]),
        ({10: "ten", 2: "two", 1: "one"}, [10, 2, 1], [1, 2, 10]),
        (None, ["10", "2", "1"], ["1", "10", "2"]),
        (None, [7, np.nan, 5], [5, 7]),
        (3, [7, 7, 5], [0, 5, 7]),
        (None, [True, True, False], [False, True]),
        ([1, 0, -1], [1, 0, -1], [-1, 0, 1]),
        (list(NAMES), NAMES, ["eggs", "ham", "spam"]),
    ],
)
def test_classes_keep_their_type_and_are_sorted(classes, values, expected):
    model = quick(classes, sources="none").fit(X, np.array(values)[TRUTH])
    assert repr(model.classes_.tolist()) == repr(expected)
    assert model.score(X, np.array(values)[TRUTH]) > 0.85
    assert np.array_equal(model.labels_, model.classes_[model.label_distributions_.argmax(1)])


def test_scorers_are_not_turned_around_by_the_order_of_the_classes():
    labels = NAMES[(TRUTH > 0).astype(int)]
    assert cross_val_score(quick(["spam", "ham"]), X, labels, cv=2, scoring="roc_auc").min() > 0.9


def test_abstentions_are_no_class_in_scikit_learns_tools(fitted):
    predicted, cast = fitted.predict(X), VOTES >= 0
    assert fitted.score(X, VOTES[:, 0]) == pytest.approx(
        (predicted == VOTES[:, 0])[cast[:, 0]].mean()
    )
    shares = (predicted[:, None] == VOTES).sum(1)[cast.any(1)] / cast.sum(1)[cast.any(1)]
    assert fitted.score(X, VOTES) == pytest.approx(shares.mean())
    search = GridSearchCV(quick(), {"random_state": [0]}, cv=2, refit=False, error_score="raise")
    assert search.fit(X, VOTES).best_score_ > 0.6
    with pytest.warns(RuntimeWarning, match="Number of classes"):
        folds = cross_val_predict(quick(), X, VOTES[:, 0], cv=2, method="predict_proba")
    assert (folds.argmax(1) == TRUTH).mean() > 0.8
    with pytest.raises(InputError, match="separate targets"):
        cross_val_predict(quick(), X, VOTES, cv=2, method="predict_proba")


def test_images_in_memory_or_by_path(tiny_vit, tmp_path):
    contents, truth = planted.images(8)
    paths = [tmp_path / f"{k}.png" for k in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content)
    names = list(map(str, paths))
    model = quick(encoder=tiny_vit).fit(names, truth)
    assert model.model_.featurizer.kind == "images"
    pictures = [PIL.Image.open(io.BytesIO(content)) for content in contents]
    expected = model.predict_proba(contents)
    for form in (paths, pictures, np.stack(pictures), pd.DataFrame({"file": names})):
        assert model.predict_proba(form) == pytest.approx(expected, abs=1e-4)
    with pytest.raises(InputError, match="images are missing"):
        quick(encoder=tiny_vit).fit([*names[1:], "gone.png"], truth)


def test_rules_are_sources_and_texts_come_in_any_column(tiny_bert):
    texts, truth = planted.texts(40)
    rules = [
        {"name": topic, "label": k, "keywords": words.split()[:4]}
        for k, (topic, words) in enumerate(planted.TOPICS.items())
    ]
    model = quick(rules=rules, encoder=tiny_bert()).fit(texts)
    assert model.sources_.source.tolist() == sorted(planted.TOPICS)
    assert (model.labels_ == truth).mean() > 0.85
    for form in (pa.array(texts), pl.Series(texts), pd.DataFrame({"body": texts})):
        assert np.array_equal(model.predict_proba(form), model.predict_proba(texts))
    assert model.predict(pd.Series([None], dtype="string")).shape == (1,)


def test_a_saved_estimator_comes_back_whole(tmp_path):
    frame = pd.DataFrame(X).add_prefix("f").assign(shop=NAMES[np.arange(600) % 2])
    rules = [{"name": "high", "label": 30, "column": "f0", "above": np.float32(3)}]
    model = quick({30: "c", 20: "b", 10: "a"}, rules=rules).fit(frame, 10 + 10 * TRUTH)
    model.save(tmp_path)
    model.calibrate(frame, 10 + 10 * TRUTH).save(tmp_path)
    loaded = QuorumClassifier.load(tmp_path)
    assert loaded.get_params() == model.get_params()
    assert loaded.labels_.tolist() == model.labels_.tolist()
    pd.testing.assert_frame_equal(loaded.sources_, model.sources_, check_dtype=False)
    assert np.array_equal(loaded.predict_proba(frame), model.predict_proba(frame))
    assert loaded.predict_set(frame)[loaded.classes_ == 10 + 10 * TRUTH[:, None]].mean() > 0.88
    assert {path.suffix for path in tmp_path.rglob("*.*")} == {".json", ".safetensors"}


def test_saving_replaces_nothing_of_the_users(fitted, tmp_path):
    (tmp_path / "model").mkdir()
    with pytest.raises(InputError, match="choose another"):
        fitted.save(tmp_path)


def test_a_model_of_format_1_loads():
    model = QuorumClassifier.load(Path(__file__).parent / "stored/format-1")
    assert model.classes_.tolist() == ["food", "space", "sport"]

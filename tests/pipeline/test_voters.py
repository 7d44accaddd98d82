"""Sources that vote on held-out and scored items, through the command and the estimator."""

import sys
import types

import numpy as np
import pandas as pd
import planted
import pytest
from chat_server import KEY, chat_server, labelled, text_of

from labelquorum import QuorumClassifier
from labelquorum.model import Model

CLASSES = np.array(["a", "b", "c"])
FEATURES, TRUTH = planted.blobs([140] * 3, width=4, gap=1.5)
TABLE = pd.DataFrame(FEATURES, columns=[*"wxyz"])
# No learner can tell the classes from the last words, which are all different.
TEXTS = [f"goal {3 * k + label}" for k, label in enumerate(TRUTH)]
QUICK = {"idnc": {"min_steps": 40}, "ccnc": {"min_steps": 80}}


def oracle(request):
    first = np.float32(text_of(request).split()[1])
    return labelled(CLASSES[TRUTH[np.flatnonzero(FEATURES[:, 0] == first)[0]]])


def test_a_language_model_in_a_run_and_in_scoring(project, monkeypatch):
    monkeypatch.setenv("LABELQUORUM_CACHE", str(project.folder / "cache"))
    TABLE[:300].to_parquet(project.folder / "rows.parquet")
    TABLE[300:].to_parquet(project.folder / "batch.parquet")
    asking = ["--sources", "llm:m", "--params"]
    with chat_server(oracle) as requests:
        run = project.run(
            "fit", "--classes", "a,b,c", *asking, "llm.budget=90", data="rows.parquet"
        )
        assert len(requests) == 90
        assert run.csv("sources").set_index("source").coverage.to_dict() == {"llm:m": 0.3}
        alone = project.score("batch.parquet", "fit").labels
        assert len(requests) == 90
        scored = project.score("batch.parquet", "fit", *asking, "llm.budget=30")
    assert "30 requests" in scored.output
    changed = np.flatnonzero(scored.labels.confidence != alone.confidence)
    assert changed.tolist() == sorted(alone.confidence.nsmallest(30).index)
    right = [(one.label == CLASSES[TRUTH[300:]]).sum() for one in (alone, scored.labels)]
    assert right[1] > right[0] + 5
    files = [path for path in project.folder.rglob("*") if path.is_file()]
    assert not [path for path in files if KEY.encode() in path.read_bytes()]
    assert "127.0.0.1" not in (run.folder / "model/fields.json").read_text()
    refused = project.invoke(
        "score", "batch.parquet", "--model", "fit", "--out", "x", "--sources", "llm:other"
    )
    assert "Those that can are 'llm:m'" in refused.output


@pytest.fixture
def calls(monkeypatch):
    """Makes the source `mine:reader`, which reads the class from the number in the text."""
    seen, module = [], types.ModuleType("mine")

    def reader(corpus):
        seen.append(len(corpus))
        return [CLASSES[int(text.split()[-1]) % 3] for text in corpus.texts]

    module.reader = reader
    monkeypatch.setitem(sys.modules, "mine", module)
    return seen


def test_a_function_votes_on_new_items_only_where_it_is_named(calls, tiny_bert, tmp_path):
    texts, truth = TEXTS[:300], CLASSES[TRUTH[:300]]
    options = {"encoder": tiny_bert(), "holdout": 0.2, **QUICK}
    fitted = QuorumClassifier([*CLASSES], sources="mine:reader", **options).fit(texts[:150])
    assert calls == [120, 30]
    assert (fitted.labels_ == truth[:150]).all()
    assert (fitted.predict(texts[150:]) == truth[150:]).all()

    fitted.calibrate(texts[150:], truth[150:]).save(tmp_path)
    del calls[:]
    loaded = QuorumClassifier.load(tmp_path)
    assert (loaded.predict(texts[150:]) == truth[150:]).mean() < 0.7
    assert loaded.predict_set(texts[150:]).sum(1).mean() > 2
    assert calls == []
    assert loaded.set_params(sources="mine:reader").predict_set(texts[150:]).sum() == 150


def test_a_hugging_face_model_is_part_of_the_stored_model(tiny_bert, tmp_path):
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    folder, texts = tiny_bert(["a", "b"]), planted.texts(60)[0]
    network = AutoModelForSequenceClassification.from_pretrained(folder)
    inputs = AutoTokenizer.from_pretrained(folder)(texts, return_tensors="pt")
    odds = network(**inputs).logits.detach().numpy() @ [1, -1]
    with torch.no_grad():  # so that it is sure, of each class on half of the texts
        network.classifier.bias[0] -= np.median(odds)
        for values in network.classifier.parameters():
            values *= 20 / np.std(odds)
    network.save_pretrained(folder)
    expected = np.where(odds > np.median(odds), "a", "b")

    options = {"sources": f"hf:{folder}", "encoder": tiny_bert(), "holdout": 0.3, **QUICK}
    fitted = QuorumClassifier(["a", "b"], **options).fit(texts[:100])
    assert (fitted.labels_ == expected[:100]).mean() > 0.9
    fitted.save(tmp_path)
    assert list(Model.load(tmp_path).voters.checkpoints) == [f"hf:{folder}"]
    loaded = QuorumClassifier.load(tmp_path)
    with_it = loaded.predict_proba(texts[100:])
    assert (loaded.classes_[with_it.argmax(1)] == expected[100:]).mean() > 0.9
    without = loaded.set_params(sources="none").predict_proba(texts[100:])
    assert without.max(1).mean() < with_it.max(1).mean()


def test_the_estimator_asks_only_in_a_call_that_names_the_model(monkeypatch, tmp_path):
    monkeypatch.setenv("LABELQUORUM_CACHE", str(tmp_path))
    options = {"sources": "llm:m", "llm": {"budget": 60}, **QUICK}
    with chat_server(oracle) as requests:
        fitted = QuorumClassifier([*CLASSES], **options).fit(TABLE[:300])
        assert "60 requests and 720 tokens" in fitted.notes_[-1]
        alone = fitted.predict(TABLE[300:])
        assert len(requests) == 60
        answered = fitted.predict(TABLE[300:], sources="llm:m")
    assert len(requests) == 120
    truth = CLASSES[TRUTH[300:]]
    assert (answered == truth).sum() > (alone == truth).sum() + 10


def test_a_batch_is_calibrated_for_the_votes_that_it_gets(calls, project, tiny_bert):
    table = pd.DataFrame({"text": TEXTS, "gold": CLASSES[TRUTH]})
    table[:300].to_csv(project.folder / "texts.csv", index=False)
    table[300:].to_csv(project.folder / "more.csv", index=False)
    gold = table[:120].assign(id=range(120), label=table.gold, use="calibrate")
    gold[["id", "label", "use"]].to_csv(project.folder / "gold.csv", index=False)
    named, reading = ["--sources", "mine:reader"], ["--text", "text", "--accept", "0.9"]
    fitting = ["--classes", "a,b,c", "--gold", "gold.csv", "--encoder", tiny_bert()]
    project.run("by_function", *named, *reading, *fitting, data="texts.csv")
    del calls[:]
    alone = project.score("more.csv", "by_function", *reading)
    assert calls == []
    voted = project.score("more.csv", "by_function", *reading, *named)
    for scored in (alone, voted):
        sets = zip(table.gold[300:], scored.labels.label_set, strict=True)
        assert np.mean([label in found for label, found in sets]) > 0.8
    assert voted.labels.label_set.map(len).max() == 1
    assert alone.metrics["acceptance"]["accepted"] == 0
    assert voted.metrics["acceptance"]["accepted"] == voted.labels.accepted.sum() > 60

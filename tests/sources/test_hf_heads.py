"""Heads that judge each label by itself."""

import numpy as np
import pandas as pd
import pytest

from labelquorum.errors import InputError
from labelquorum.sources.answers import as_column
from labelquorum.sources.corpus import Corpus
from labelquorum.sources.hugging_face import hugging_face, one_of


def votes(classes, unknown="error", **chances):
    answer = one_of(pd.DataFrame(chances), classes)
    return as_column("hf", answer, Corpus(np.zeros((len(answer), 1)), classes), True, unknown)


@pytest.mark.parametrize(("classes", "label"), [(["ham", "spam"], "SPAM"), (["0", "1"], "LABEL_0")])
def test_one_logit_is_the_chance_of_its_label_against_the_other_class(classes, label):
    column, is_named = votes(classes, **{label: [0.1, 0.8, 1.0]})
    assert is_named
    assert column[:, 1] == pytest.approx([0.1, 0.8, 1])


def test_one_logit_with_no_name_gives_two_clusters():
    column, is_named = votes(["ham", "spam"], LABEL_0=[0.1, 0.8])
    assert (is_named, column.argmax(1).tolist()) == (False, [0, 1])


def test_labels_that_do_not_apply_abstain_or_leave_the_remaining_class():
    chances = {"a": [0.02, 0.9, 0.5], "b": [0.01, 0.75, 0.9]}
    column, _ = votes(["a", "b"], **chances)
    assert column == pytest.approx(np.array([[0, 0], [0.75, 0.25], [0.1, 0.9]]))
    assert votes(["a", "b", "neither"], **chances)[0].argmax(1).tolist() == [2, 0, 1]
    assert votes(["a", "b", "c"], a=[0.2, 0.7])[0].tolist() == [[0, 0, 0], [1, 0, 0]]


def test_a_label_that_is_no_class_hides_none():
    column, _ = votes(["a", "b"], "abstain", a=[0.8, 0.1], b=[0.1, 0.1], rude=[0.99, 0.99])
    assert (column.argmax(1)[0], column[1].sum()) == (0, 0)


@pytest.mark.parametrize("kind", [None, "multi_label_classification", "regression"])
def test_the_configuration_says_how_a_head_is_read(tiny_bert, kind):
    import torch
    from transformers import AutoModelForSequenceClassification

    folder = tiny_bert(["a", "b"] if kind else ["a"])
    network = AutoModelForSequenceClassification.from_pretrained(folder, problem_type=kind)
    torch.nn.init.constant_(network.classifier.bias, -3)
    network.save_pretrained(folder)
    corpus = Corpus(np.zeros((1, 1)), ["a", "b"], texts=["goal"])
    if kind == "regression":
        with pytest.raises(InputError, match="gives numbers and no classes"):
            hugging_face(folder, corpus)
        return
    column, _ = as_column("hf", hugging_face(folder, corpus), corpus, True, "error")
    assert column[0] == pytest.approx([0, 0] if kind else [0.047, 0.953], abs=0.01)

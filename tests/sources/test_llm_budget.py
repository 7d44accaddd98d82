"""Which items a fit's language models are asked about."""

from dataclasses import replace

import numpy as np
import pandas as pd
import planted
import pytest
from chat_server import chat_server, labelled, text_of

from labelquorum.common.geometry import one_hot
from labelquorum.data.items import Items
from labelquorum.data.opinions import Opinions
from labelquorum.data.votes import Votes
from labelquorum.encoders.featurizer import Embedding
from labelquorum.errors import InputError
from labelquorum.sources.llm import LlmSettings
from labelquorum.sources.llm.budget import spend
from labelquorum.sources.llm.fit import ask_language_models
from labelquorum.sources.llm.prompts import as_words

FEATURES, TRUTH = planted.blobs([200, 150, 50], gap=3.0)
NONE = np.full(400, -1)


def spent(budget, paid=(), gold=NONE, seed=0):
    order = []

    def ask(rows):
        order.extend(rows)
        return one_hot(TRUTH[rows], 3)

    rows = spend(ask, FEATURES, gold, np.isin(range(400), paid), budget, 3, seed)
    assert sorted(order) == rows.tolist()
    return order


def test_a_larger_budget_and_a_resumed_run_retrace_the_same_items():
    whole = spent(120)
    assert len(whole) == 120
    assert spent(50) == spent(50, paid=whole) == whole[:50]
    assert spent(120, paid=whole[:45]) == spent(120, paid=whole) == whole


@pytest.mark.parametrize("seed", range(4))
def test_what_was_paid_for_counts_against_the_budget_whatever_else_changes(seed):
    rng = np.random.default_rng(seed)
    paid, budget = rng.permutation(400)[: rng.integers(20, 150)], rng.integers(1, 150)
    gold = np.where(rng.random(400) < [0, 0.1, 0.9, 1][seed], TRUTH, -1)
    rows = spent(budget, paid, gold, seed)
    assert len(rows) == budget
    assert len(set(rows) - set(paid)) == max(0, budget - len(paid))


def test_the_budget_goes_to_the_borders_and_some_of_it_to_the_gold():
    centres = np.array([FEATURES[k == TRUTH].mean(0) for k in range(3)])
    distances = np.sort(np.linalg.norm(FEATURES[:, None] - centres, axis=2))
    margins = distances[:, 1] - distances[:, 0]
    assert margins[spent(120)[60:]].mean() < 0.8 * margins.mean()
    gold = np.where(np.arange(400) < 200, TRUTH, -1)
    assert 10 <= (gold[spent(100, gold=gold)] >= 0).sum() <= 25


@pytest.fixture
def asking(tmp_path, monkeypatch):
    """Returns the votes of a fit with 100 held-out items, and the rows that it paid for."""
    monkeypatch.setenv("LABELQUORUM_CACHE", str(tmp_path))
    items = Items(np.arange(400) >= 300, texts=[f"{k}" for k in range(400)])
    items.texts[1:3] = ["0", ""]
    opinions = Opinions([*"abc"], True, None, Votes.from_columns({}, 400, 3), NONE, NONE, [])

    def ask(sources=("llm:m",), changes=None, **settings):
        del requests[:]
        known, embedding = replace(opinions, **changes or {}), Embedding(FEATURES, 16)
        asked = ask_language_models(sources, items, embedding, known, LlmSettings(**settings), 0)
        return asked.votes, list(requests)

    with chat_server(lambda request: labelled("abc"[TRUTH[int(text_of(request))]])) as requests:
        yield ask


def test_copies_share_an_answer_and_held_out_items_get_what_is_left(asking):
    votes, requests = asking(budget=310)
    assert len(requests) == 310
    assert votes.item[votes.item < 300].tolist() == [0, 1, *range(3, 300)]
    assert (votes.item >= 300).sum() == 12
    assert (votes.labels[2:] == TRUTH[votes.item[2:]]).all()


def test_models_and_prompts_are_sources_that_answer_on_the_same_items(asking, tmp_path):
    (tmp_path / "terse.txt").write_text("Be terse.")
    names = ["llm:large", "llm:small", f"llm:small#{tmp_path}/terse.txt"]
    votes, requests = asking(names, budget=10)
    assert votes.names == names
    assert len({*map(text_of, requests)}) == 10
    kinds = [(one["model"], "terse" in one["messages"][0]["content"]) for one in requests]
    assert kinds == 10 * [("large", False)] + 10 * [("small", False)] + 10 * [("small", True)]


def test_examples_are_gold_that_trains_and_stay_as_the_gold_grows(asking):
    gold = np.where((np.arange(400) > 2) & (np.arange(400) < 30), TRUTH, -1)
    calibration = np.where(np.arange(400) >= 30, TRUTH, -1)
    _, requests = asking(changes={"gold": gold, "calibration": calibration}, budget=40, examples=3)
    turns = [turn["content"] for turn in requests[0]["messages"][1:-1]]
    shown = np.array(turns[::2], int)
    assert sorted(gold[shown]) == [0, 1, 2]
    assert turns[1::2] == [f'{{"label": "{"abc"[k]}"}}' for k in TRUTH[shown]]
    assert not {*turns} & {*map(text_of, requests)}
    more = np.where((np.arange(400) > 2) & (np.arange(400) < 200), TRUTH, -1)
    votes, requests = asking(changes={"gold": more}, budget=40, examples=3)
    assert (len(votes.voted) >= 40, requests) == (True, [])


def test_classes_without_names_are_refused(asking):
    with pytest.raises(InputError, match="needs a name for every class"):
        asking(changes={"classes": ["a", "b", "cluster_0"]})


def test_a_row_is_written_as_its_filled_cells():
    table = pd.DataFrame({"job": pd.Categorical(["cook", None]), "age": [40.0, 0.1], "rule": 1.0})
    table["day"] = pd.to_datetime(["2020-01-02", None])
    items = Items(np.zeros(2, bool), ["Hi", ""], table=table, columns={"only for rules": ["rule"]})
    assert as_words(items, np.arange(2), 99) == [
        "job: cook\nage: 40\nday: 2020-01-02\nHi",
        "age: 0.1",
    ]
    numbers = Items(np.zeros(1, bool), vectors=np.float32([[0.1, 3]]), columns={"columns": [*"xy"]})
    assert as_words(numbers, np.arange(1), 99) == ["x: 0.1\ny: 3"]

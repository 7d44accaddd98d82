"""Asks the language models of a fit about its items."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from labelquorum.common.geometry import compress, sample_rows, unit
from labelquorum.data.items import Items
from labelquorum.data.opinions import Opinions, is_unnamed
from labelquorum.data.voters import Question
from labelquorum.data.votes import Votes
from labelquorum.encoders.featurizer import Embedding
from labelquorum.errors import InputError, import_extra
from labelquorum.sources.llm import LlmSettings, language_models, model_and_prompt
from labelquorum.sources.llm.budget import COMPONENTS, predict, spend
from labelquorum.sources.llm.endpoint import address
from labelquorum.sources.llm.paid import Ledger
from labelquorum.sources.llm.panel import Panel
from labelquorum.sources.llm.prompts import as_words, can_be_read, read_prompt, write_question

POOL = 20_000  # items among which a small budget chooses
EXAMPLE_CHARACTERS = 600  # an example is paid for with every request


@dataclass(frozen=True)
class Asked:
    votes: Votes  # on fitted and on held-out items
    questions: dict[str, Question]
    usage: dict[str, Any]

    def added_to(self, opinions: Opinions, held_out: np.ndarray) -> Opinions:
        """Return the opinions with the answers on fitted items among their votes."""
        if not self.questions:
            return opinions
        fitted = self.votes.where(~held_out[self.votes.item])
        return replace(opinions, votes=opinions.votes.join(fitted))


def check_language_models(sources: list[str], items: Items, opinions: Opinions) -> None:
    """Raise what would stop these sources, before anything is encoded or sent."""
    for name in language_models(sources):
        if name in opinions.votes.names:
            raise InputError(f"source {name} is also a source in the votes")
        if not can_be_read(items):
            raise InputError(f"source {name} needs texts, or a table with named columns")
        if any(map(is_unnamed, opinions.classes)):
            raise InputError(f"source {name} needs a name for every class: set classes to names")
        import_extra("openai", "llm")
        address()


def ask_language_models(
    sources: list[str],
    items: Items,
    embedding: Embedding,
    opinions: Opinions,
    settings: LlmSettings,
    seed: int,
) -> Asked:
    """Spend the budget on the fitted items, and what is left of it on the held-out ones."""
    names, n_classes = language_models(sources), len(opinions.classes)
    if not names:
        return Asked(Votes.from_columns({}, len(items), n_classes), {}, {})
    check_language_models(names, items, opinions)
    features, gold = embedding.features, opinions.gold
    examples = _examples(items, opinions, settings)
    questions = {name: _question(name, opinions, examples, settings) for name in names}

    def texts_of(rows: np.ndarray) -> pd.Series:
        """Leave out the empty items, and those whose class the examples give away."""
        texts = pd.Series(as_words(items, rows, settings.max_characters), rows, object)
        return texts[~texts.str[:EXAMPLE_CHARACTERS].isin(["", *dict(examples)])]

    with Panel.open(questions, n_classes, settings) as panel:
        texts = texts_of(_pool(np.flatnonzero(~items.held_out), gold, settings.budget))
        distinct = texts.drop_duplicates()

        def ask(places: np.ndarray) -> np.ndarray:
            in_order = np.arange(len(places))
            return panel.votes(distinct.iloc[places].tolist(), in_order, len(places)).tally()

        rows, is_paid = distinct.index.to_numpy(), distinct.map(panel.is_paid_for).to_numpy(bool)
        chosen = spend(ask, features[rows], gold[rows], is_paid, settings.budget, n_classes, seed)
        texts, left = texts[texts.isin(distinct.iloc[chosen])], settings.budget - len(chosen)
        if left and items.held_out.any():
            held_out = np.flatnonzero(items.held_out)
            doubted = _least_sure(features[rows], ask(chosen), features[held_out], left)
            texts = pd.concat([texts, texts_of(held_out[doubted])])
        votes = panel.votes(texts.tolist(), texts.index.to_numpy(), len(items))
        for chat in panel.chats:
            chat.check_votes()
        return Asked(votes, questions, panel.usage())


def _question(
    name: str, opinions: Opinions, examples: list[tuple[str, str]], settings: LlmSettings
) -> Question:
    given = model_and_prompt(name)[1] or settings.prompt
    prompt = None if given is None else read_prompt(given)
    return write_question(prompt, opinions.classes, opinions.descriptions, examples)


def _pool(fitted: np.ndarray, gold: np.ndarray, budget: int) -> np.ndarray:
    """Return the fitted rows to choose among. The sample is the same for every seed."""
    golden = np.flatnonzero(gold >= 0)
    sample = fitted[sample_rows(len(fitted), max(POOL, 2 * budget))]
    return np.union1d(sample, golden[sample_rows(len(golden), POOL)])


def _least_sure(
    features: np.ndarray, tally: np.ndarray, others: np.ndarray, count: int
) -> np.ndarray:
    """Return the `count` rows of `others` of which the (N, C) `tally` on `features` says least."""
    if count >= len(others):
        return np.arange(len(others))
    points = unit(compress(np.vstack([features, others]), COMPONENTS))
    labels = np.where(tally.any(1), tally.argmax(1), -1)
    beliefs = predict(points[: len(labels)], labels, points[len(labels) :], tally.shape[1])
    return np.arange(count) if beliefs is None else beliefs.max(1).argsort(kind="stable")[:count]


def _examples(items: Items, opinions: Opinions, settings: LlmSettings) -> list[tuple[str, str]]:
    """Return gold that trains, with the classes taking turns.

    Other examples make every request a new one. So those that earlier runs showed come first, and
    the answers that were paid for stay good as the gold grows.
    """
    rows = np.flatnonzero(opinions.gold >= 0)[:POOL]
    if not len(rows) or not settings.examples:
        return []
    shown = Ledger(["examples", opinions.classes])
    texts = as_words(items, rows, min(EXAMPLE_CHARACTERS, settings.max_characters))
    gold = pd.DataFrame({"text": texts, "label": np.take(opinions.classes, opinions.gold[rows])})
    gold = gold[gold.text != ""].drop_duplicates("text")
    gold["order"] = pd.util.hash_pandas_object(gold.text, index=False)
    gold["is_new"] = [shown.get(text) is None for text in gold.text]
    gold = gold.sort_values(["is_new", "order"])
    gold["turn"] = gold.groupby("label").cumcount()
    gold = gold.sort_values(["is_new", "turn", "order"]).head(settings.examples)
    for text in gold.text[gold.is_new]:
        shown.put(text, True)
    gold = gold.sort_values("order")
    return list(zip(gold.text, gold.label, strict=True))

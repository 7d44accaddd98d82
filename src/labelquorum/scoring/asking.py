"""Asks the sources of a fit about new items, as far as the user allows."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from labelquorum.common.geometry import one_hot
from labelquorum.data.items import Items
from labelquorum.data.voters import Voters
from labelquorum.data.votes import Votes
from labelquorum.errors import examples, refuse
from labelquorum.model import Model
from labelquorum.sources import SETS, SOURCES
from labelquorum.sources.llm import LlmSettings, language_models
from labelquorum.sources.llm.panel import Panel
from labelquorum.sources.llm.prompts import as_words
from labelquorum.uncertainty.prediction import Prediction


@dataclass(frozen=True)
class BatchAnswers:
    """What the language models said of a batch."""

    votes: Votes | None = None
    usage: dict[str, Any] = field(default_factory=dict)


def check_named(model: Model, sources: list[str]) -> None:
    """Refuse a source for which the model has no weight. The built-in ones are part of it."""
    known = model.voters.names
    remedy = f"Those that can are {examples(known, 12)}." if known else "Name it in a fit first."
    strangers = sorted(set(sources) - {*known, *SETS, *SOURCES})
    refuse(strangers, "sources", "these did not vote in the fit's classes, so cannot now", remedy)


def for_sources(model: Model, sources: list[str]) -> Model:
    """Return the model with the calibration that was made for those sources' votes."""
    if "none" in sources and not set(sources).issuperset(model.voters.checkpoints):
        voters = replace(model.voters, checkpoints={}) if set(sources) - {"none"} else Voters()
        return replace(model, voters=voters, calibration=None)
    if set(sources).intersection(model.voters.functions):
        return replace(model, calibration=model.calibration_with_functions)
    return model


def ask_about_doubts(
    model: Model,
    sources: list[str],
    settings: LlmSettings,
    parts: Iterable[tuple[Items, np.ndarray]],
) -> BatchAnswers:
    """Spend the budget on the items that the model is least sure of, over the whole batch.

    Each part has items and their highest probabilities. Without a language model none is read.
    """
    stored = model.voters.questions
    questions = {name: stored[name] for name in language_models(sources) if name in stored}
    if not questions:
        return BatchAnswers()
    with Panel.open(questions, len(model.classes), settings) as panel:
        doubted, n_items = pd.DataFrame({"sure": np.zeros(0), "text": np.zeros(0, object)}), 0
        for items, sure in parts:
            rows = np.argsort(sure, kind="stable")[: settings.budget]
            rows = rows[sure[rows] < settings.sure]
            texts = as_words(items, rows, settings.max_characters) if len(rows) else []
            found = pd.DataFrame({"sure": sure[rows], "text": texts}, n_items + rows)
            doubted = pd.concat([doubted, found[found.text != ""]])
            doubted, n_items = doubted.nsmallest(settings.budget, "sure"), n_items + len(items)
        votes = panel.votes(doubted.text.tolist(), doubted.index.to_numpy(np.int64), n_items)
        return BatchAnswers(votes, panel.usage())


def with_answers(prediction: Prediction, probabilities: np.ndarray) -> Prediction:
    """Return a prediction with the `probabilities` that a language model's answers gave.

    No gold has calibrated for the items that a budget picks. So confidence stays that of the model
    alone, and a set only gains the new label, which keeps its coverage.
    """
    if prediction.sets is None:
        return replace(prediction, probabilities=probabilities, confidence=_top(probabilities))
    is_label = one_hot(probabilities.argmax(1), probabilities.shape[1]) > 0
    is_calibrated = prediction.confidence.shape[1] > 1
    return replace(
        prediction,
        probabilities=probabilities,
        confidence=prediction.confidence if is_calibrated else _top(probabilities),
        sets=prediction.sets | is_label,
    )


def _top(probabilities: np.ndarray) -> np.ndarray:
    return probabilities.max(1, keepdims=True)


def probabilities_of(
    model: Model, items: Items, sources: list[str], settings: LlmSettings, device: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return a batch's (N, C) probabilities without the language models' answers, and with them."""
    features = model.featurizer(items, device)
    votes = model.source_votes(features, items, sources, device)
    alone = model.from_features(features, items, votes)
    answers = ask_about_doubts(model, sources, settings, [(items, alone.max(1))]).votes
    if answers is None:
        return alone, alone
    return alone, model.from_features(features, items, votes.join(answers))

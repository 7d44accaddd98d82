"""Asks the sources of a fit about new items, as far as the user allows."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from labelquorum.common.geometry import one_hot
from labelquorum.data.items import Items
from labelquorum.data.votes import Votes
from labelquorum.errors import examples, refuse
from labelquorum.model import Model
from labelquorum.sources import SETS, SOURCES
from labelquorum.sources.llm import LlmSettings, language_models
from labelquorum.sources.llm.panel import Panel
from labelquorum.sources.llm.prompts import as_words
from labelquorum.uncertainty.conformal import Calibration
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
    """Return the model as it votes with those `sources`, and with the calibration for their votes.

    With `none`, a Hugging Face model votes only if it is named. No gold has calibrated a batch on
    which such a model is silent, or only some of the functions vote, so nothing is promised of it.
    """
    voters = model.voters
    running = [name for name in voters.functions if name in sources]
    kept = {k: v for k, v in voters.checkpoints.items() if k in sources or "none" not in sources}
    if kept != voters.checkpoints or running not in ([], voters.functions):
        return replace(model, voters=replace(voters, checkpoints=kept), calibration=None)
    return replace(model, calibration=model.calibration_with_functions) if running else model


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


def with_model_answers(prediction: Prediction, probabilities: np.ndarray) -> Prediction:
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
) -> np.ndarray:
    """Return the (N, C) probabilities of items in memory, with the votes that `sources` allows."""
    model = for_sources(model, sources)
    features = model.featurizer(items, device)
    votes = model.source_votes(features, items, sources, device)
    alone = model.from_features(features, items, votes)
    answers = ask_about_doubts(model, sources, settings, [(items, alone.max(1))]).votes
    return alone if answers is None else model.from_features(features, items, votes.join(answers))


def recalibrated(
    model: Model,
    items: Items,
    rows: np.ndarray,
    labels: np.ndarray,
    sources: list[str],
    device: str,
) -> Model:
    """Calibrate by the `labels` of some `rows`: alone, and with the functions if they are named."""

    def calibration(functions: list[str]) -> Calibration:
        found = probabilities_of(model, items, functions, LlmSettings(), device)
        return Calibration.of(found[rows], labels)

    functions = [name for name in model.voters.functions if name in sources]
    with_functions = calibration(functions) if functions else None
    return replace(model, calibration=calibration([]), calibration_with_functions=with_functions)

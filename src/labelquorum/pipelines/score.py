"""Labels a new batch with a stored model, a part at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from kedro.pipeline import Node

from labelquorum.errors import InputError
from labelquorum.evaluation.metrics import encode_truth, score_labels
from labelquorum.model import Model
from labelquorum.nn.devices import resolve_device
from labelquorum.pipelines import INPUT_OPTIONS, wired
from labelquorum.readers.labelled import read_truth
from labelquorum.readers.options import InputOptions
from labelquorum.readers.shown import read_shown
from labelquorum.reporting.new_kinds import new_groups
from labelquorum.reporting.review_sheet import review_workbook
from labelquorum.reporting.spreadsheet import csv_file, labelled_original
from labelquorum.review.batch import batch_review, unaccepted_rows
from labelquorum.scoring.asking import BatchAnswers, check_named, for_sources
from labelquorum.scoring.batch import Scorer
from labelquorum.scoring.registry import fetch_model
from labelquorum.sources.llm import LlmSettings
from labelquorum.sources.llm.chat import explain_usage
from labelquorum.storage.parts import Parts
from labelquorum.uncertainty.acceptance import acceptance
from labelquorum.uncertainty.prediction import guarantee


def load_model(
    model: str | None,
    sources: list[str],
    coverage: float,
    per_class: bool,
    accept: float | None,
    device: str,
) -> Scorer:
    if model is None:
        raise InputError("set model to a run's out folder, or to an MLflow URI")
    stored, device = Model.load(fetch_model(model)), resolve_device(device)
    check_named(stored, sources)
    named = tuple(name for name in stored.voters.on_request if name in sources)
    return Scorer(for_sources(stored, sources), coverage, per_class, device, accept, named)


def ask(scorer: Scorer, llm: dict[str, Any], **options: Any) -> BatchAnswers:
    return scorer.ask(scorer.folder(InputOptions(**options)), LlmSettings(**llm))


def score(scorer: Scorer, batch_answers: BatchAnswers, **options: Any) -> Iterator[pd.DataFrame]:
    return scorer.label_all(scorer.folder(InputOptions(**options)), batch_answers.votes)


def summarise(
    scorer: Scorer, batch_answers: BatchAnswers, batch_labels: Parts, **options: Any
) -> tuple[dict[str, Any], dict[str, bytes]]:
    model, folder = scorer.model, scorer.folder(InputOptions(**options))
    scores: dict[str, Any] = {
        "items": len(batch_labels),
        "kernel": scorer.device.partition(":")[0],
        "guarantee": guarantee(
            len(model.classes), scorer.coverage, scorer.per_class, new=model.calibration
        ),
        "drift": model.reference.drift(model.classes, batch_labels) if model.reference else {},
    }
    if "novelty" in scores["drift"].get("drifted", []):
        scores["drift"]["new_groups"] = new_groups(scorer, folder, batch_labels)
    if scorer.accept:
        accepted = np.concatenate([part["accepted"] for part in batch_labels] or [[]])
        scores["acceptance"] = acceptance(scorer.accept, new=(model.calibration, accepted))
    truth = read_truth(folder)
    if len(truth):
        codes = encode_truth(truth, model.classes, len(batch_labels), model.named)
        scores |= score_labels(batch_labels.whole(), model.classes, codes, model.named)
    original = folder.original()
    scores["input"] = [*folder.notes, *explain_usage(batch_answers.usage)]
    scores["llm"] = batch_answers.usage
    return scores, labelled_original(original, batch_labels.whole()) if original.suffix else {}


def review_batch(
    scorer: Scorer, batch_labels: Parts, review: int | None, **options: Any
) -> dict[str, bytes]:
    """Return the files of the review, if `accept` or `review` asks for one and it has rows."""
    is_wanted = (scorer.accept or review) and len(batch_labels)
    rows = unaccepted_rows(batch_labels, review) if is_wanted else np.zeros(0, np.int64)
    if not len(rows):
        return {}
    model, folder = scorer.model, scorer.folder(InputOptions(**options))
    items = (part.items for part in scorer.parts(folder))
    table = batch_review(rows, zip(batch_labels, items, strict=True), model.classes)
    shown = read_shown(folder, table["id"], model.columns, model.featurizer.kind == "images")
    return {
        "review.csv": csv_file(table),
        "review.xlsx": review_workbook(table, shown, dict.fromkeys(model.classes, "")),
    }


NODES = [
    Node(
        load_model,
        wired([], ["model", "sources", "coverage", "per_class", "accept", "device"]),
        "scorer",
        name="load_model",
    ),
    Node(ask, wired(["scorer"], ["llm", *INPUT_OPTIONS]), "batch_answers", name="ask"),
    Node(score, wired(["scorer", "batch_answers"], INPUT_OPTIONS), "batch_labels", name="score"),
    Node(
        summarise,
        wired(["scorer", "batch_answers", "batch_labels"], INPUT_OPTIONS),
        ["batch_scores", "labelled_batch"],
        name="summarise",
    ),
    Node(
        review_batch,
        wired(["scorer", "batch_labels"], ["review", *INPUT_OPTIONS]),
        "batch_review",
        name="review_batch",
    ),
]

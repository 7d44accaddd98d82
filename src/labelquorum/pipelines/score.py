"""Labels a new batch with a stored model, a part at a time."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
from kedro.pipeline import Node

from labelquorum.errors import InputError
from labelquorum.evaluation.metrics import encode_truth, score_labels
from labelquorum.model import Model
from labelquorum.nn.devices import resolve_device
from labelquorum.pipelines import INPUT_OPTIONS, wired
from labelquorum.readers.gold import read_truth
from labelquorum.readers.options import InputOptions
from labelquorum.reporting.spreadsheet import labelled_original
from labelquorum.scoring.batch import Scorer
from labelquorum.scoring.registry import fetch_model
from labelquorum.storage.parts import Parts
from labelquorum.uncertainty.prediction import guarantee


def load_model(model: str | None, coverage: float, per_class: bool, device: str) -> Scorer:
    if model is None:
        raise InputError("set model to a run's out folder, or to an MLflow URI")
    return Scorer(Model.load(fetch_model(model)), coverage, per_class, resolve_device(device))


def score(scorer: Scorer, **options: Any) -> Iterator[pd.DataFrame]:
    return scorer.label_all(scorer.folder(InputOptions(**options)))


def summarise(
    scorer: Scorer, batch_labels: Parts, **options: Any
) -> tuple[dict[str, Any], dict[str, bytes]]:
    model, folder = scorer.model, scorer.folder(InputOptions(**options))
    scores = {
        "items": len(batch_labels),
        "kernel": scorer.device.partition(":")[0],
        "guarantee": guarantee(
            len(model.classes), scorer.coverage, scorer.per_class, new=model.calibration
        ),
        "drift": model.reference.drift(model.classes, batch_labels) if model.reference else {},
    }
    truth = read_truth(folder)
    if len(truth):
        codes = encode_truth(truth, model.classes, len(batch_labels))
        scores |= score_labels(batch_labels.whole(), model.classes, codes)
    original = folder.original()
    scores["input"] = folder.notes
    return scores, labelled_original(original, batch_labels.whole()) if original.suffix else {}


NODES = [
    Node(
        load_model,
        wired([], ["model", "coverage", "per_class", "device"]),
        "scorer",
        name="load_model",
    ),
    Node(score, wired(["scorer"], INPUT_OPTIONS), "batch_labels", name="score"),
    Node(
        summarise,
        wired(["scorer", "batch_labels"], INPUT_OPTIONS),
        ["batch_scores", "labelled_batch"],
        name="summarise",
    ),
]

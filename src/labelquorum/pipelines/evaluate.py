"""Writes the results, and scores them if there is a truth. No other stage reads it."""

from typing import Any

import pandas as pd
from kedro.pipeline import Node

from labelquorum.correction.verdict import Verdict
from labelquorum.data.folder import Folder
from labelquorum.data.opinions import NO_GOLD, Opinions
from labelquorum.data.votes import Quorum
from labelquorum.encoders.featurizer import Embedding
from labelquorum.errors import InputError
from labelquorum.evaluation import tables
from labelquorum.evaluation.metrics import encode_truth, score_run
from labelquorum.evaluation.report import write_report
from labelquorum.evaluation.spreadsheet import labelled_original
from labelquorum.model import Model
from labelquorum.parameters import InputOptions
from labelquorum.pipelines import INPUT_OPTIONS, wired


def check_truth(items: pd.DataFrame, opinions: Opinions, **options: Any) -> pd.DataFrame:
    """Waits for nothing but ingest, so a bad table stops the run before the long work."""
    folder = Folder(InputOptions(**options))
    if folder.ids.tolist() != items["id"].tolist():
        raise InputError(f"data={folder.options.data} does not hold the items of the earlier run")
    truth = folder.labels("truth", folder.options.truth)
    return pd.DataFrame({"truth": encode_truth(NO_GOLD if truth is None else truth, opinions)})


def tabulate(
    items: pd.DataFrame,
    opinions: Opinions,
    embedding: Embedding,
    quorum: Quorum,
    model: Model,
    training: dict[str, Any],
    verdict: Verdict,
) -> dict[str, pd.DataFrame]:
    words, n_fitted = model.featurizer.words, int((~items["held_out"]).sum())
    vocabulary = words.vocabulary if words else None
    return {
        "labels": tables.labels_table(items, opinions.classes, verdict.probabilities),
        "sources": tables.sources_table(quorum, training["gamma"], verdict, n_fitted),
        "confusions": tables.confusions_table(quorum, verdict, opinions.classes),
        "classes": tables.classes_table(items, embedding, vocabulary, opinions.classes, verdict),
        "review": tables.review_table(items, embedding, opinions, quorum, verdict),
    }


def score(
    items: pd.DataFrame, opinions: Opinions, quorum: Quorum, verdict: Verdict, truth: pd.DataFrame
) -> dict[str, Any]:
    labels, held_out = verdict.probabilities.argmax(1), items["held_out"].to_numpy()
    return score_run(labels, quorum.votes, held_out, truth["truth"].to_numpy(), opinions.named)


TABLES = wired(["labels", "sources", "confusions", "classes", "review"])
TABULATED = ["items", "opinions", "embedding", "quorum", "model", "training", "verdict"]
REPORTED = [
    "items",
    "embedding",
    "labels",
    "sources",
    "confusions",
    "classes",
    "review",
    "scores",
    "idnc_curves",
    "ccnc_curves",
]
NODES = [
    Node(check_truth, wired(["items", "opinions"], INPUT_OPTIONS), "truth", name="check_truth"),
    Node(tabulate, TABULATED, TABLES, name="tabulate"),
    Node(labelled_original, ["original", "labels"], "labelled_original", name="hand_back"),
    Node(score, ["items", "opinions", "quorum", "verdict", "truth"], "scores", name="evaluate"),
    Node(write_report, wired(REPORTED), "report", name="report"),
]

"""Writes the results, and scores them if there is a truth. No other stage reads it."""

from typing import Any

import numpy as np
import pandas as pd
from kedro.pipeline import Node

from labelquorum.data.items import Attributes
from labelquorum.data.opinions import Opinions
from labelquorum.data.votes import Quorum
from labelquorum.encoders.featurizer import Embedding
from labelquorum.errors import InputError
from labelquorum.evaluation.metrics import as_labels, encode_truth, score_run
from labelquorum.model import Model
from labelquorum.pipelines import INPUT_OPTIONS, wired
from labelquorum.readers.folder import Folder
from labelquorum.readers.gold import read_truth
from labelquorum.readers.options import InputOptions
from labelquorum.reporting import plots, tables
from labelquorum.reporting.report import write_report
from labelquorum.reporting.spreadsheet import labelled_original
from labelquorum.review.rows import review_table
from labelquorum.uncertainty.prediction import Prediction, labels_table
from labelquorum.verdict.calibrate import with_answers
from labelquorum.verdict.decisions import Decisions
from labelquorum.verdict.verdict import Verdict

USUAL_LEVEL = 0.95  # at which a run without `accept` counts the labels that it could accept


def check_truth(
    items: pd.DataFrame, attributes: Attributes, opinions: Opinions, **options: Any
) -> pd.DataFrame:
    """Read the truth. It waits only for ingest, so a bad table stops the run before the work."""
    folder = Folder(InputOptions(**options))
    if not folder.ids.astype("str").equals(items["id"].astype("str")):
        raise InputError(f"data={folder.options.data} does not hold the items of the earlier run")
    truth = read_truth(folder, attributes.with_table(items))
    return pd.DataFrame({"truth": encode_truth(truth, opinions.classes, len(items))})


def tabulate(
    items: pd.DataFrame,
    attributes: Attributes,
    opinions: Opinions,
    embedding: Embedding,
    quorum: Quorum,
    model: Model,
    training: dict[str, Any],
    verdict: Verdict,
    prediction: Prediction,
    seed: int,
) -> dict[str, pd.DataFrame]:
    words, n_fitted = model.featurizer.words, int((~items["held_out"]).sum())
    vocabulary, classes = words.vocabulary if words else None, model.classes
    decisions = Decisions(verdict, opinions.renamed(classes), items["held_out"].to_numpy())
    delivered, shares = with_answers(prediction, decisions.opinions), decisions.class_shares()
    return {
        "labels": labels_table(items, classes, delivered, opinions.answers >= 0),
        "sources": tables.sources_table(quorum, training["gamma"], verdict, classes, n_fitted),
        "confusions": tables.confusions_table(quorum, verdict, classes),
        "classes": tables.classes_table(
            items, embedding, vocabulary, classes, delivered.labels, shares
        ),
        "review": review_table(
            attributes.with_table(items),
            embedding,
            opinions,
            quorum,
            verdict,
            prediction.confidence[:, 0],
            classes,
            seed,
        ),
    }


def score(
    items: pd.DataFrame,
    opinions: Opinions,
    quorum: Quorum,
    prediction: Prediction,
    model: Model,
    guarantee: dict[str, Any],
    truth: pd.DataFrame,
    verdict: Verdict,
    input_notes: list[str],
    accept: float | None,
) -> dict[str, Any]:
    held_out, codes = items["held_out"].to_numpy(), truth["truth"].to_numpy()
    opinions = opinions.renamed(model.classes)
    decisions = Decisions(verdict, opinions, held_out)
    return score_run(prediction, quorum.votes, held_out, codes, opinions) | {
        "guarantee": guarantee,
        "acceptance": decisions.acceptance(accept or USUAL_LEVEL) | {"marked": accept is not None},
        "caveats": opinions.caveats,
        "voices": verdict.weights,
        "input": [*input_notes, *model.featurizer.notes],
    }


def draw(
    embedding: Embedding,
    opinions: Opinions,
    class_names: list[str],
    prediction: Prediction,
    truth: pd.DataFrame,
    items: pd.DataFrame,
    idnc_curves: pd.DataFrame,
    ccnc_curves: pd.DataFrame,
) -> tuple[bytes, bytes, bytes]:
    answers, labels, named = truth["truth"].to_numpy(), prediction.labels, opinions.named
    held = np.where(items["held_out"], answers, -1)
    if held.max() >= 0:
        answers = held
    elif answers.max() < 0:
        answers, named = opinions.renamed(class_names).calibration, True
    checked = np.flatnonzero(answers >= 0)
    right = labels[checked] == as_labels(answers[checked], labels[checked], named)
    curves = {"IDNC": idnc_curves, "classifier": ccnc_curves}
    return (
        plots.item_map(embedding.features, labels),
        plots.calibration(prediction.confidence[:, 0], checked, right),
        plots.loss_curves({stage: table for stage, table in curves.items() if len(table)}),
    )


TABLES = wired(["labels", "sources", "confusions", "classes", "review"])
READ = ["items", "attributes", "opinions"]
TABULATED = wired(
    [*READ, "embedding", "quorum", "model", "training", "verdict", "prediction"], ["seed"]
)
SCORED = ["items", "opinions", "quorum", "prediction", "model", "guarantee", "truth"]
SCORED += ["verdict", "input_notes"]
DRAWN = ["embedding", "opinions", "class_names", "prediction", "truth", "items"]
PLOTS = ["item_map", "calibration_plot", "loss_curves"]
REPORTED = ["items", "embedding", "quorum", "corrected_votes", "prediction", "scores", *PLOTS]
REPORTED += ["sources", "confusions", "classes", "review"]
NODES = [
    Node(check_truth, wired(READ, INPUT_OPTIONS), "truth", name="check_truth"),
    Node(tabulate, TABULATED, TABLES, name="tabulate"),
    Node(labelled_original, ["original", "labels"], "labelled_original", name="hand_back"),
    Node(score, wired(SCORED, ["accept"]), "scores", name="evaluate"),
    Node(draw, [*DRAWN, "idnc_curves", "ccnc_curves"], PLOTS, name="draw"),
    Node(write_report, wired(REPORTED), "report", name="report"),
]

"""Writes the results, and scores them if there is a truth. No other stage reads it."""

from typing import Any

import pandas as pd
from kedro.pipeline import Node

from labelquorum.data.items import Attributes
from labelquorum.data.opinions import Opinions
from labelquorum.data.votes import Quorum
from labelquorum.encoders.featurizer import Embedding
from labelquorum.errors import InputError
from labelquorum.evaluation.checks import Checks
from labelquorum.evaluation.metrics import encode_truth, score_run
from labelquorum.model import Model
from labelquorum.pipelines import INPUT_OPTIONS, wired
from labelquorum.readers.folder import Folder
from labelquorum.readers.labelled import read_truth
from labelquorum.readers.options import InputOptions
from labelquorum.reporting import item_map, plots, tables
from labelquorum.reporting.report import write_report
from labelquorum.reporting.spreadsheet import labelled_original
from labelquorum.review.progress import progress
from labelquorum.sources.count import explain_counts
from labelquorum.sources.llm.chat import explain_usage
from labelquorum.uncertainty.prediction import Prediction, labels_table
from labelquorum.verdict.calibrate import with_answers
from labelquorum.verdict.decisions import Decisions
from labelquorum.verdict.verdict import Verdict

USUAL_LEVEL = 0.95  # at which a run without `accept` counts the labels that it could accept


def check_truth(
    items: pd.DataFrame, attributes: Attributes, given_opinions: Opinions, **options: Any
) -> pd.DataFrame:
    """Read the truth. It waits only for ingest, so a bad table stops the run before the work."""
    folder = Folder(InputOptions(**options))
    if not folder.ids.astype("str").equals(items["id"].astype("str")):
        raise InputError(f"data={folder.options.data} does not hold the items of the earlier run")
    truth = read_truth(folder, attributes.with_table(items))
    return pd.DataFrame(
        {"truth": encode_truth(truth, given_opinions.classes, len(items), given_opinions.named)}
    )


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
            attributes.with_table(items), embedding, vocabulary, classes, delivered.labels, shares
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
    llm_usage: dict[str, Any],
    last_round: dict[str, Any],
    accept: float | None,
) -> dict[str, Any]:
    held_out, codes = items["held_out"].to_numpy(), truth["truth"].to_numpy()
    opinions = opinions.renamed(model.classes)
    decisions = Decisions(verdict, opinions, held_out)
    own = prediction.confidence[opinions.answers < 0, 0]
    return score_run(prediction, quorum.votes, held_out, codes, opinions) | {
        "named": opinions.named,
        "fitted_items": int((~held_out).sum()),
        "checked_items": len(Checks.of(prediction.labels, opinions, codes, held_out).rows),
        "mean_confidence": float(own.mean()) if len(own) else 1.0,
        "guarantee": guarantee,
        "acceptance": decisions.acceptance(accept or USUAL_LEVEL) | {"marked": accept is not None},
        "caveats": opinions.caveats,
        "voices": verdict.weights,
        "progress": progress(opinions, prediction, last_round),
        "llm": llm_usage,
        "class_counts": opinions.stable_counts,
        "input": [
            *input_notes,
            *model.featurizer.notes,
            *explain_counts(opinions.stable_counts),
            *explain_usage(llm_usage),
        ],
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
) -> tuple[pd.DataFrame, bytes, bytes]:
    opinions, held_out = opinions.renamed(class_names), items["held_out"].to_numpy()
    checks = Checks.of(prediction.labels, opinions, truth["truth"].to_numpy(), held_out)
    # An answer is delivered as it was given, so it says nothing of the model's confidence.
    is_own = (opinions.answers[checks.rows] < 0) | (not checks.by_truth)
    curves = {"correcting the votes": idnc_curves, "training the classifier": ccnc_curves}
    return (
        item_map.lay_out(embedding.features, with_answers(prediction, opinions).labels),
        plots.calibration(prediction.confidence[:, 0], checks.rows[is_own], checks.right[is_own]),
        plots.loss_curves({stage: table for stage, table in curves.items() if len(table)}),
    )


TABLES = wired(["labels", "sources", "confusions", "classes"])
GIVEN = ["items", "attributes", "given_opinions"]
READ = ["items", "attributes", "opinions"]
TABULATED = [*READ, "embedding", "quorum", "model", "training", "verdict"]
SCORED = ["items", "opinions", "quorum", "prediction", "model", "guarantee", "truth"]
SCORED += ["verdict", "input_notes", "llm_usage", "last_round"]
DRAWN = ["embedding", "opinions", "class_names", "prediction", "truth", "items"]
PLOTS = ["map_points", "calibration_plot", "loss_curves"]
REPORTED = [*READ, "embedding", "quorum", "corrected_votes", "prediction", "truth", "scores"]
REPORTED += ["sources", "confusions", "classes", "review", *PLOTS]
NODES = [
    Node(check_truth, wired(GIVEN, INPUT_OPTIONS), "truth", name="check_truth"),
    Node(tabulate, wired([*TABULATED, "prediction"]), TABLES, name="tabulate"),
    Node(labelled_original, ["original", "labels"], "labelled_original", name="hand_back"),
    Node(score, wired(SCORED, ["accept"]), "scores", name="evaluate"),
    Node(draw, [*DRAWN, "idnc_curves", "ccnc_curves"], PLOTS, name="draw"),
    Node(write_report, wired(REPORTED), "report", name="report"),
]

"""How the accuracy moved since the last round of review, and what another round may gain."""

import json
from typing import Any

import numpy as np
import pandas as pd

from labelquorum.data.names import as_texts
from labelquorum.data.opinions import Opinions, are_named, class_indices
from labelquorum.storage.remote import local
from labelquorum.storage.runs import Runs
from labelquorum.uncertainty.prediction import Prediction

NEXT_LABELS = 100
# The error falls as a power of the number of labels. Fitted to benchmarks/review_loop.py.
POWER, HEAD_START, VOTES_WORTH = 0.5, 50, 1000
SPREAD = 2.0  # the factor by which the gain is often lower or higher


def last_round(runs: Runs, ids: pd.Series, opinions: Opinions) -> dict[str, Any]:
    """Return how the last run with fewer answers did, or nothing if it cannot be compared.

    Its `estimated_accuracy` is on the rows that calibrate now, which most often came after it.
    """
    places = [runs.latest(name) for name in ("metrics.json", "labels.parquet")]
    if not places[0] or not places[1]:
        return {}
    try:
        metrics = json.loads(local(places[0]).read_text())
        before, answers = metrics["progress"], metrics["acceptance"]["answers"]
        labels = pd.read_parquet(local(places[1]), columns=["id", "label", "origin"])
    except OSError, ValueError, KeyError:  # an earlier release wrote them, or someone edited them
        return {}
    added = int((opinions.answers >= 0).sum()) - answers
    if added < 0 or not as_texts(labels["id"]).equals(as_texts(ids)):
        return {}
    if added == 0:
        return before["last_round"]
    found = {"added_answers": added, "mean_confidence": metrics["mean_confidence"]}
    if metrics.get("fitted", {}).get("result"):
        found["accuracy"] = metrics["fitted"]["result"]["accuracy"]
    checked = opinions.calibration >= 0
    was_answer = (labels["origin"] == "gold").to_numpy()
    is_same_sample = (checked & was_answer).sum() == before["checked_rows"]
    if checked.any() and is_same_sample and are_named(labels["label"].unique().tolist()):
        # An earlier answer hides the model's own label, but that run has counted those.
        right = class_indices(labels["label"], opinions.classes) == opinions.calibration
        hits = right[checked & ~was_answer].sum()
        hits += before["checked_rows"] * metrics.get("estimated_accuracy", 0)
        found["estimated_accuracy"] = float(hits / checked.sum())
    return found


def progress(opinions: Opinions, prediction: Prediction, earlier: dict[str, Any]) -> dict[str, Any]:
    """Return the entry of `metrics.json`. New labels mend their own items, and teach the model."""
    # Calibrated confidence is fairer, but with few random rows it is rough.
    sureness = (prediction.probabilities.max(1) + prediction.confidence[:, 0]) / 2
    doubts = np.sort(1 - sureness[opinions.answers < 0]) / len(sureness)
    known = (opinions.gold >= 0).sum() + HEAD_START + VOTES_WORTH * bool(len(opinions.votes.item))
    learnt = 1 - (known / (known + NEXT_LABELS)) ** POWER
    gain = doubts[-NEXT_LABELS:].sum() + learnt * doubts[:-NEXT_LABELS].sum()
    return {
        "round": opinions.round,
        "checked_rows": int((opinions.calibration >= 0).sum()),
        "last_round": earlier,
        "expected_gain": float(gain),
        "expected_gain_lower": float(gain / SPREAD),
        "expected_gain_upper": float(min(gain * SPREAD, doubts.sum())),
    }

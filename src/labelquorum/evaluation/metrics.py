"""Scores against the truth. Nothing else in a run reads it."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.optimize import linear_sum_assignment
from scipy.stats import binomtest
from sklearn.metrics import f1_score, normalized_mutual_info_score

from labelquorum.common.geometry import one_hot
from labelquorum.data.limits import MAX_CLASSES
from labelquorum.data.names import class_key
from labelquorum.data.opinions import Opinions, class_indices
from labelquorum.data.votes import Votes
from labelquorum.errors import InputError, examples
from labelquorum.uncertainty.prediction import Prediction
from labelquorum.verdict.calibrate import with_answers

MAX_CODE = 2**31


def encode_truth(truth: pd.DataFrame, classes: list[str], n_items: int, named: bool) -> np.ndarray:
    """Return each item's truth as a code: -1 if unknown, and C or more outside named classes."""
    if named and "-1" not in map(class_key, classes):
        truth = truth[truth.label != "-1"]
    codes = class_indices(truth.label, sorted(set(map(class_key, truth.label.unique()))))
    if named and len(truth):
        places = class_indices(truth.label, classes)
        if (places < 0).all():
            raise InputError(
                f"truth: no label ({examples(truth.label.unique())}) is among the classes "
                f"({examples(classes)})"
            )
        codes = np.where(places >= 0, places, MAX_CLASSES + codes)  # as more classes may be found
    encoded = np.full(n_items, -1)
    encoded[truth.item.to_numpy(np.int64)] = codes
    return encoded


def as_labels(truth: np.ndarray, labels: np.ndarray, named: bool) -> np.ndarray:
    """Return the truth in the codes of `labels`. Unnamed clusters are matched one to one with it,
    and a class that is left over gets a code that no label has."""
    if named:
        return truth
    together = sp.coo_array((np.ones(len(truth)), (truth, labels))).toarray()
    classes, clusters = linear_sum_assignment(together, maximize=True)
    match = MAX_CODE - np.arange(len(together))
    match[classes] = clusters
    return match[truth]


def score(labels: np.ndarray, truth: np.ndarray, named: bool) -> dict[str, float]:
    """Return accuracy, NMI and macro F1 over the items that have both a label and a truth."""
    both = (labels >= 0) & (truth >= 0)
    if not both.any():
        return {}
    labels, truth = labels[both], as_labels(truth[both], labels[both], named)
    macro_f1 = f1_score(truth, labels, labels=np.unique(truth), average="macro", zero_division=0)
    return {
        "accuracy": float((labels == truth).mean()),
        "nmi": float(normalized_mutual_info_score(truth, labels)),
        "macro_f1": float(macro_f1),
    }


def reliability(confidence: np.ndarray, right: np.ndarray) -> pd.DataFrame:
    """Return the count, mean confidence and accuracy in each filled one of 10 equal bins."""
    bins = pd.DataFrame({"confidence": confidence.astype(float), "accuracy": right.astype(float)})
    grouped = bins.groupby((10 * confidence).astype(int).clip(max=9))
    return grouped.mean().assign(items=grouped.size())


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    bins = reliability(confidence, right)
    return float(np.average((bins.confidence - bins.accuracy).abs(), weights=bins["items"]))


def score_prediction(
    prediction: Prediction, truth: np.ndarray, named: bool, told: np.ndarray
) -> dict[str, float]:
    """Score the labels, and their uncertainty on the items whose label the run was not `told`."""
    scores, known = score(prediction.labels, truth, named), truth >= 0
    fresh = known & ~told
    if not fresh.any():
        return scores
    truth = as_labels(truth[known], prediction.labels[known], named)[fresh[known]]
    right = prediction.labels[fresh] == truth
    scores["calibration_error"] = calibration_error(prediction.confidence[fresh, 0], right)
    if prediction.accepted is not None and prediction.accepted[fresh].any():
        scores["accepted_accuracy"] = float(right[prediction.accepted[fresh]].mean())
    if prediction.sets is not None:
        sets = prediction.sets[fresh]
        scores["coverage"] = float((sets * one_hot(truth, sets.shape[1])).sum(1).mean())
        scores["mean_set_size"] = float(sets.sum(1).mean())
    return scores


def score_labels(
    labels: pd.DataFrame, classes: list[str], truth: np.ndarray, named: bool
) -> dict[str, float]:
    """Apply `score_prediction` to a labels table."""
    probabilities, sets = labels[[f"p_{name}" for name in classes]].to_numpy(), None
    if "label_set" in labels:
        members, sets = labels["label_set"].explode(), np.zeros(probabilities.shape, bool)
        sets[members.index, pd.Index(classes).get_indexer(members)] = True
    accepted = labels["accepted"].to_numpy() if "accepted" in labels else None
    prediction = Prediction(probabilities, labels[["confidence"]].to_numpy(), sets, accepted)
    return score_prediction(prediction, truth, named, np.zeros(len(truth), bool))


def score_sources(votes: Votes, truth: np.ndarray, named: bool) -> dict[str, dict[str, float]]:
    """Score each source on the items where it voted."""
    by_source = np.split(np.argsort(votes.source, kind="stable"), votes.counts.cumsum())[:-1]
    scores = [score(votes.labels[cast], truth[votes.item[cast]], named) for cast in by_source]
    return {name: found for name, found in zip(votes.names, scores, strict=True) if found}


def estimate_accuracy(right: np.ndarray, skipped: int = 0) -> dict[str, float]:
    """Return a random sample's accuracy, Wilson's 95% interval, and the margin that spans it.

    The interval allows for the `skipped` rows to be all wrong, or all right.
    """
    hits, size, accuracy = int(right.sum()), len(right) + skipped, float(right.mean())
    lower = float(binomtest(hits, size).proportion_ci(method="wilson").low)
    upper = float(binomtest(hits + skipped, size).proportion_ci(method="wilson").high)
    return {
        "estimated_accuracy": accuracy,
        "estimated_accuracy_margin": max(accuracy - lower, upper - accuracy),
        "estimated_accuracy_lower": lower,
        "estimated_accuracy_upper": upper,
    }


def score_run(
    prediction: Prediction,
    votes: Votes,
    held_out: np.ndarray,
    truth: np.ndarray,
    opinions: Opinions,
) -> dict[str, Any]:
    """Return the scores of `metrics.json`. Without truth, there are only those that need none.

    The fitted items are scored as they are delivered, with every answer in place. The held-out ones
    are scored as the model labels them.
    """
    delivered = with_answers(prediction, opinions)
    labels, named, majority, scores = delivered.labels, opinions.named, votes.majority(), {}
    if len(votes.voted):
        scores["agreement"] = float((labels == majority)[votes.voted].mean())
    if delivered.sets is not None:
        scores["mean_set_size"] = float(delivered.sets.sum(1).mean())
    sampled = opinions.calibration >= 0
    if sampled.any():
        right = prediction.labels[sampled] == opinions.calibration[sampled]
        scores |= estimate_accuracy(right, len(opinions.skipped))
    if (truth < 0).all():
        return scores
    on_fitted, told = np.where(held_out, -1, truth), sampled | (opinions.gold >= 0)
    if opinions.calibration_candidates:
        told[opinions.calibration_candidates.item] = True
    result = score_prediction(delivered, on_fitted, named, told)
    held = score_prediction(prediction, np.where(held_out, truth, -1), named, told)
    fitted = {
        "result": result,
        "result_where_voted": score(labels[votes.voted], on_fitted[votes.voted], named),
        "majority_vote": score(majority, on_fitted, named),
        "sources": score_sources(votes, on_fitted, named),
    }
    scored_on = "held_out" if held else "fitted"
    return scores | (held or result) | {"scored_on": scored_on, "fitted": fitted}

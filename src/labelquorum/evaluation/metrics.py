"""Scores against the truth. Nothing else in a run reads it."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import f1_score, normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix

from labelquorum.data.opinions import Opinions, class_indices
from labelquorum.data.tables import fold
from labelquorum.data.votes import Votes
from labelquorum.errors import InputError, examples


def encode_truth(truth: pd.DataFrame, opinions: Opinions) -> np.ndarray:
    """Rows of item and label as (N,) codes: -1 where unknown, C or more outside named classes."""
    codes = pd.factorize(truth.label.map(fold), sort=True)[0]
    if opinions.named and len(truth):
        places = class_indices(truth.label, opinions.classes)
        if (places < 0).all():
            raise InputError(
                f"truth: no label ({examples(truth.label.unique())}) is among the classes "
                f"({examples(opinions.classes)})"
            )
        codes = np.where(places >= 0, places, len(opinions.classes) + codes)
    encoded = np.full(len(opinions.gold), -1)
    encoded[truth.item.to_numpy(np.int64)] = codes
    return encoded


def score(labels: np.ndarray, truth: np.ndarray, named: bool) -> dict[str, float]:
    """Over the items that have both. Unnamed clusters are matched one to one with the truth."""
    both = (labels >= 0) & (truth >= 0)
    if not both.any():
        return {}
    labels, truth = labels[both], truth[both]
    nmi = normalized_mutual_info_score(truth, labels)
    if not named:
        found, labels = np.unique(labels, return_inverse=True)
        clusters, classes = linear_sum_assignment(contingency_matrix(labels, truth), maximize=True)
        match = np.full(len(found), -1)
        match[clusters] = np.unique(truth)[classes]
        labels = match[labels]
    macro_f1 = f1_score(truth, labels, labels=np.unique(truth), average="macro", zero_division=0)
    return {
        "accuracy": float((labels == truth).mean()),
        "nmi": float(nmi),
        "macro_f1": float(macro_f1),
    }


def score_run(
    labels: np.ndarray, votes: Votes, held_out: np.ndarray, truth: np.ndarray, named: bool
) -> dict[str, Any]:
    """The scores of `metrics.json`. Without truth, only the agreement with the majority vote."""
    majority = votes.majority()
    scores = {"agreement": float((labels == majority)[votes.voted].mean())}
    if (truth < 0).all():
        return scores
    on_fitted = np.where(held_out, -1, truth)
    result = score(labels, on_fitted, named)
    held = score(labels, np.where(held_out, truth, -1), named)
    by_source = np.split(np.argsort(votes.source, kind="stable"), votes.counts.cumsum()[:-1])
    sources = {
        name: score(votes.labels[cast], on_fitted[votes.item[cast]], named)
        for name, cast in zip(votes.names, by_source, strict=True)
    }
    fitted = {
        "result": result,
        "result_where_voted": score(labels[votes.voted], on_fitted[votes.voted], named),
        "majority_vote": score(majority, on_fitted, named),
        "sources": {name: found for name, found in sources.items() if found},
    }
    return (
        (held or result)
        | scores
        | {"scored_on": "held_out" if held else "fitted", "fitted": fitted}
    )

"""Picks the items that a person should look at next."""

import numpy as np
import pandas as pd

from labelquorum.common.geometry import unit
from labelquorum.common.seeds import derive_seed
from labelquorum.data.items import Items
from labelquorum.data.opinions import Opinions
from labelquorum.data.votes import Quorum
from labelquorum.encoders.featurizer import Embedding
from labelquorum.readers.joins import EXCERPT, FINGERPRINT, fingerprints
from labelquorum.verdict.verdict import Verdict

REVIEW_ROWS, TYPICAL_ROWS = 200, 3


def doubt(quorum: Quorum, verdict: Verdict) -> np.ndarray:
    """Return each item's chance that its majority vote is wrong or, with no vote, its label."""
    majority, probabilities = quorum.votes.majority(), verdict.probabilities
    judged = np.where(majority >= 0, majority, probabilities.argmax(1))
    return 1 - probabilities[np.arange(len(judged)), judged]


def review_table(
    items: Items,
    embedding: Embedding,
    opinions: Opinions,
    quorum: Quorum,
    verdict: Verdict,
    confidence: np.ndarray,
    classes: list[str],
    seed: int,
) -> pd.DataFrame:
    """Return the fitted items without gold that are worth a look. Filled in, it is a gold table.

    Unnamed clusters come first, with their typical items: doubtful ones alone would misname them.
    The sample that calibrates comes last, but is drawn first, so that nothing else biases it.
    """
    doubts, names = doubt(quorum, verdict), np.array([*classes, ""], dtype=object)
    unasked = ~items.held_out & (opinions.gold < 0) & (opinions.calibration < 0)
    lacking = max(0, REVIEW_ROWS - int((opinions.calibration >= 0).sum()))
    shuffled = np.random.default_rng(derive_seed(seed, "review")).permutation(
        np.flatnonzero(unasked)
    )
    random = shuffled[: min(lacking, len(shuffled) // 4)]
    unasked[random] = False
    labels = np.where(unasked, verdict.probabilities.argmax(1), -1)
    count = 0 if opinions.named else TYPICAL_ROWS
    typical = np.concatenate(typical_items(embedding, labels, len(classes), count))
    unasked[typical] = False
    doubtful = np.flatnonzero(unasked)[np.argsort(-doubts[unasked], kind="stable")[:REVIEW_ROWS]]
    rows = np.concatenate([typical, doubtful, random])
    why = np.repeat(["typical", "doubtful", "random"], [len(typical), len(doubtful), len(random)])
    probabilities = verdict.probabilities[rows]
    table = pd.DataFrame(
        {
            "id": items.ids.to_numpy()[rows],
            "label": "",
            "use": np.where(why == "random", "calibrate", "train"),
            "why": why,
            "suggested": names[probabilities.argmax(1)],
            "confidence": confidence[rows],
            "majority_vote": names[quorum.votes.majority()[rows]],
            "doubt": doubts[rows],
        }
    )
    if items.texts is not None:
        table["text"] = [items.texts[row][:EXCERPT] for row in rows]
    table[FINGERPRINT] = fingerprints(items, rows)
    return table


def typical_items(
    embedding: Embedding, labels: np.ndarray, n_classes: int, count: int
) -> list[np.ndarray]:
    """Return, for each class, the rows that point most nearly along its mean."""
    typical = []
    for label in range(n_classes):
        rows = np.flatnonzero(labels == label)[:5000]
        directions = unit(embedding.features[rows])
        typical.append(rows[np.argsort(-directions @ directions.sum(0), kind="stable")[:count]])
    return typical

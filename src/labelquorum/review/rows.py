"""Chooses the items that a person should look at next, and lays them out as a table of gold."""

import numpy as np
import pandas as pd

from labelquorum.common import picking
from labelquorum.common.seeds import derive_seed
from labelquorum.data.items import Items
from labelquorum.data.opinions import Opinions, is_unnamed
from labelquorum.data.reviews import MAX_CELL, SUGGESTIONS, places
from labelquorum.data.votes import Quorum
from labelquorum.encoders.featurizer import Embedding
from labelquorum.readers.joins import FINGERPRINT, fingerprints
from labelquorum.review.plan import share_out
from labelquorum.uncertainty.prediction import Prediction
from labelquorum.verdict.verdict import Verdict

NAMING_ROWS = 3  # typical items that name a cluster
DISPUTED = 1 / 3  # of the picks, at most, go to majority votes that the model overrules


def doubt(quorum: Quorum, verdict: Verdict) -> np.ndarray:
    """Return each item's chance that its majority vote is wrong or, with no vote, its label."""
    majority, probabilities = quorum.votes.majority(), verdict.probabilities
    judged = np.where(majority >= 0, majority, probabilities.argmax(1))
    return 1 - probabilities[np.arange(len(judged)), judged]


def next_review(
    items: Items,
    embedding: Embedding,
    opinions: Opinions,
    quorum: Quorum,
    verdict: Verdict,
    prediction: Prediction,
    class_names: list[str],
    *,
    review: int | None,
    accept: float | None,
    seed: int,
) -> pd.DataFrame:
    """Return the fitted items that are worth a look, and that no person has seen yet.

    The random rows are drawn first, so that nothing biases them. They are spread among the picked
    ones, so that a reviewer may stop anywhere.
    """
    seed = derive_seed(seed, f"review {opinions.round}" if opinions.round else "review")
    free = ~items.held_out & (opinions.answers < 0)
    free[opinions.passed_over] = False
    n_picked, n_drawn = share_out(review, opinions, prediction.probabilities.max(1)[free], accept)
    drawn = np.random.default_rng(seed).permutation(np.flatnonzero(free))[:n_drawn]
    free[drawn] = False

    doubts = doubt(quorum, verdict)
    typical, doubtful = _picks(
        embedding.features, opinions, prediction, doubts, free, n_picked, seed
    )
    rows = np.r_[typical, doubtful, drawn]
    why = np.repeat(["typical", "doubtful", "random"], [len(typical), len(doubtful), len(drawn)])
    turns = np.r_[
        np.linspace(0, 1, len(rows) - len(drawn)), np.linspace(1, 0, len(drawn), False)[::-1]
    ]
    order = np.argsort(turns, kind="stable")
    rows, why = rows[order], why[order]

    table = suggestions(
        items.ids.iloc[rows],
        prediction.probabilities[rows],
        prediction.confidence[rows, 0],
        class_names,
        why,
    )
    table["majority_vote"] = np.array([*class_names, ""], object)[quorum.votes.majority()[rows]]
    table["doubt"] = doubts[rows]
    return with_places(table.join(contents(items, rows)), opinions.round + 1)


def _picks(
    features: np.ndarray,
    opinions: Opinions,
    prediction: Prediction,
    doubts: np.ndarray,
    free: np.ndarray,
    count: int,
    seed: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the typical and the doubtful picks among the `free` items, `count` in all."""
    probabilities, free, has_votes = prediction.probabilities, free.copy(), len(opinions.votes.item)
    clusters = [k for k, name in enumerate(opinions.classes) if is_unnamed(name)]
    if clusters and not (opinions.gold >= 0).any():  # doubtful items alone would misname them
        labels = np.where(free, prediction.labels, -1)
        by_class = picking.typical_of_each(features, labels, probabilities.shape[1], NAMING_ROWS)
        turns = [by_class[k][turn : turn + 1] for turn in range(NAMING_ROWS) for k in clusters]
        naming = np.concatenate(turns)[:count]
    else:
        naming = np.zeros(0, np.int64)
    free[naming] = False
    labelled = opinions.gold.copy()
    labelled[naming] = prediction.labels[naming]
    first_labels = 0 if has_votes else picking.FIRST_LABELS
    typical = picking.typical_rows(
        features, probabilities, labelled, free, count - len(naming), seed, first_labels
    )
    free[typical] = False
    count -= len(naming) + len(typical)

    if prediction.accepted is not None and (free & ~prediction.accepted).sum() >= count:
        free &= ~prediction.accepted
    overruled = np.flatnonzero(free & (doubts > 0.5) & (opinions.votes.majority() >= 0))
    overruled = overruled[np.argsort(-doubts[overruled], kind="stable")[: int(DISPUTED * count)]]
    free[overruled] = False
    unsure = picking.doubtful_rows(features, probabilities, free, count - len(overruled))
    return np.r_[naming, typical], np.r_[overruled, unsure]


def suggestions(
    ids: pd.Series,
    probabilities: np.ndarray,
    confidence: np.ndarray,
    classes: list[str],
    why: np.ndarray,
) -> pd.DataFrame:
    """Return a review's first columns: the blank for the answer, and the likeliest classes."""
    ranked = np.array(classes, object)[np.argsort(-probabilities, axis=1, kind="stable")[:, :3]]
    table = {"id": ids.to_numpy(), "label": ""}
    table |= {"use": np.where(why == "random", "calibrate", "train"), "why": why}
    table |= dict(zip(SUGGESTIONS, ranked.T, strict=False))
    return pd.DataFrame(table | {"confidence": confidence})


def contents(items: Items, rows: np.ndarray) -> pd.DataFrame:
    """Return the columns by which a review's rows find their items again."""
    texts = {} if items.texts is None else {"text": [items.texts[k][:MAX_CELL] for k in rows]}
    return pd.DataFrame(texts | {FINGERPRINT: fingerprints(items, rows)})


def with_places(review: pd.DataFrame, round_number: int) -> pd.DataFrame:
    is_drawn = (review["why"] == "random").to_numpy()
    return review.assign(place=places(round_number, review[FINGERPRINT], is_drawn))

"""The final probabilities: the classifier's, joined for a fitted item with its votes and gold."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from labelquorum.data.votes import Quorum, Votes
from labelquorum.geometry import one_hot, shares

ROUNDS = 20
PRIOR_VOTES = 4  # of average accuracy, that steady the estimate for a source with few votes
DOUBT = 0.02  # the classifier is never taken to be surer than this allows
INFERRED_SHARE = 0.6


@dataclass(frozen=True)
class Verdict:
    probabilities: np.ndarray  # (N, C)
    accuracy: np.ndarray  # (M,) estimated without the truth; NaN for a source that never votes


def reach_verdict(predicted: np.ndarray, quorum: Quorum, gold: np.ndarray) -> Verdict:
    """Join the classifier's (N, C) `predicted` with the trusted votes and (N,) gold.

    The user's sources are separate witnesses, so their likelihoods multiply, each with one estimated
    accuracy: a whole confusion matrix cannot be estimated for a rule that only votes for one class.
    The inferred sources all read the same features and err together, so they are averaged.
    """
    votes = quorum.votes
    inferred, trusted = (
        np.isin(votes.names, quorum.inferred),
        ~np.isin(votes.names, list(quorum.dropped)),
    )
    n_classes, has_gold = votes.n_classes, gold >= 0
    start = predicted
    if (clustering := (inferred & trusted)[votes.source]).any():
        tally = votes.tally(clustering)
        start = shares((1 - INFERRED_SHARE) * predicted + INFERRED_SHARE * shares(tally))
    joined = start.copy()
    joined[has_gold] = one_hot(gold[has_gold], n_classes)

    witnesses = votes.where((trusted & ~inferred)[votes.source])
    if len(witnesses.item):
        rows = np.setdiff1d(witnesses.voted, np.flatnonzero(has_gold))
        prior = np.log(start[rows] + DOUBT / n_classes)
        for _ in range(ROUNDS):
            accuracy = _steadied(witnesses, _agreement(witnesses, joined)).clip(
                1 / n_classes + 1e-3, 0.99
            )
            weights = np.log(accuracy / (1 - accuracy) * (n_classes - 1))
            joined[rows] = softmax(prior + witnesses.tally(weights[witnesses.source])[rows], axis=1)
        _uphold_unanimity(joined, witnesses, rows)
    return Verdict(joined, votes.mean_by_source(_agreement(votes, joined)))


def _uphold_unanimity(probabilities: np.ndarray, votes: Votes, rows: np.ndarray) -> None:
    """Where two or more sources vote and all agree, their class stays ahead, if only just."""
    first, sizes = votes.starts[rows], np.diff(votes.starts)[rows]
    lowest, highest = (extreme.reduceat(votes.labels, votes.starts[votes.voted]) for extreme in (np.minimum, np.maximum))
    united = np.isin(rows, votes.voted[lowest == highest]) & (sizes > 1)
    rows, labels = rows[united], votes.labels[first[united]]
    overruled = probabilities[rows].argmax(1) != labels
    rows, labels = rows[overruled], labels[overruled]
    probabilities[rows, labels] = 1.01 * probabilities[rows].max(1)
    probabilities[rows] = shares(probabilities[rows])


def _agreement(votes: Votes, probabilities: np.ndarray) -> np.ndarray:
    """(V,) the chance that each vote is right."""
    return probabilities[votes.item, votes.labels]


def _steadied(votes: Votes, right: np.ndarray) -> np.ndarray:
    totals = np.bincount(votes.source, right, votes.n_sources)
    return (totals + PRIOR_VOTES * right.mean()) / (votes.counts + PRIOR_VOTES)

"""The final probabilities: the classifier's, joined for a fitted item with its votes and gold."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from labelquorum.data.votes import Quorum, Votes
from labelquorum.geometry import one_hot, shares

ROUNDS = 20
PRIOR_VOTES = 4  # of average accuracy, that steady the estimate for a source with few votes
DOUBT = 0.002  # the classifier is never taken to be surer than this allows
INFERRED_SHARE = 0.75  # of the inferred sources' mean vote, against the classifier


@dataclass(frozen=True)
class Verdict:
    probabilities: np.ndarray  # (N, C)
    accuracy: np.ndarray  # (M,) estimated without the truth; NaN for a source that never votes


def reach_verdict(predicted: np.ndarray, quorum: Quorum, gold: np.ndarray) -> Verdict:
    """Join the classifier's (N, C) `predicted` with the trusted votes and (N,) gold.

    The inferred sources all read the same features and err together, so they are averaged. The
    user's sources are separate witnesses, so their likelihoods multiply.
    """
    votes = quorum.trusted
    inferred = np.isin(votes.names, quorum.inferred)[votes.source]
    clusterings = shares(votes.tally(inferred))
    joined = shares((1 - INFERRED_SHARE) * predicted + INFERRED_SHARE * clusterings)
    joined[gold >= 0] = one_hot(gold[gold >= 0], votes.n_classes)
    if len((witnesses := votes.where(~inferred)).item):
        rows = witnesses.voted
        joined[rows] = _hear(witnesses.of_items(rows), joined[rows], gold[rows] < 0)
    return Verdict(joined, quorum.votes.mean_by_source(_chance_right(quorum.votes, joined)))


def _hear(votes: Votes, prior: np.ndarray, open_: np.ndarray) -> np.ndarray:
    """EM over one accuracy per source, which changes the `open_` rows of `prior`.

    A whole confusion matrix cannot be estimated for a rule that only votes for one class.
    """
    n_classes, posterior = votes.n_classes, prior.copy()
    log_prior = np.log(prior + DOUBT / n_classes)
    for _ in range(ROUNDS):
        right = _chance_right(votes, posterior)
        totals = np.bincount(votes.source, right, votes.n_sources) + PRIOR_VOTES * right.mean()
        accuracy = (totals / (votes.counts + PRIOR_VOTES)).clip(1 / n_classes + 1e-3, 0.99)
        weights = np.log(accuracy / (1 - accuracy) * (n_classes - 1))
        posterior[open_] = softmax(log_prior + votes.tally(weights[votes.source]), axis=1)[open_]

    # Where two or more sources vote and all agree, their class stays ahead, if only just.
    firsts = votes.starts[:-1]
    united = np.minimum.reduceat(votes.labels, firsts) == np.maximum.reduceat(votes.labels, firsts)
    said = votes.labels[firsts]
    overruled = open_ & united & (np.diff(votes.starts) > 1) & (posterior.argmax(1) != said)
    posterior[overruled, said[overruled]] = 1.01 * posterior[overruled].max(1)
    return shares(posterior)


def _chance_right(votes: Votes, probabilities: np.ndarray) -> np.ndarray:
    return probabilities[votes.item, votes.labels]

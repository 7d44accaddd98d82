"""How a stored model of format 2 joins its classifier with a batch's votes."""

from collections.abc import Mapping

import numpy as np
from scipy.special import softmax

from labelquorum.common.geometry import shares
from labelquorum.data.votes import Votes

DOUBT = 0.002  # the classifier is never taken to be surer than this allows


def join_votes(prior: np.ndarray, votes: Votes, log_odds: Mapping[str, float]) -> np.ndarray:
    """Return the (N, C) `prior` after the votes of those sources that have `log_odds`."""
    votes = votes.without(set(votes.names) - set(log_odds))
    rows = votes.voted
    if not len(rows):
        return prior
    votes, joined = votes.of_items(rows), prior.copy()
    weights = np.array([log_odds[name] for name in votes.names])
    log_prior = np.log(prior[rows] + DOUBT / votes.n_classes)
    posterior = softmax(log_prior + votes.tally(weights[votes.source]), axis=1)

    # Where two or more sources vote and all agree, their class stays ahead, if only just.
    firsts = votes.starts[:-1]
    united = np.minimum.reduceat(votes.labels, firsts) == np.maximum.reduceat(votes.labels, firsts)
    said = votes.labels[firsts]
    overruled = united & (np.diff(votes.starts) > 1) & (posterior.argmax(1) != said)
    posterior[overruled, said[overruled]] = 1.01 * posterior[overruled].max(1)
    joined[rows] = shares(posterior)
    return joined

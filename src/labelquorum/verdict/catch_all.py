"""Weighs a catch-all: a rule that votes for one class wherever no other rule fires.

It never meets another vote, so the votes cannot show how often it errs. The features can. If rules
miss a share of the items that they are meant for, then even where the features are surest, the
chance that one fires stays under a ceiling (Elkan and Noto, 2008). Without such a ceiling, the
catch-all is taken to be right.
"""

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import expit, log_expit, logit, logsumexp

from labelquorum.data.votes import Votes

TRUSTED_FIRINGS = 10  # imagined sure items on which a rule fires, which hold the ceiling up
LEAST_MISSED = 0.01  # the share of a catch-all's votes that are wrong, however good they look
WIDE = 0.1  # the share of the items under which a rule that meets no other is merely narrow
MAX_LOG_ODDS = 30.0


def find_catch_all(votes: Votes) -> int | None:
    """Return the widest rule that votes on just the items which the other rules leave, if any."""
    active = votes.counts > 0
    if active.sum() < 2 or not votes.are_rules or len(votes.voted) < votes.n_items:
        return None
    has_company = np.diff(votes.starts)[votes.item] > 1
    is_alone = active & (np.bincount(votes.source, has_company, votes.n_sources) == 0)
    is_alone &= votes.counts >= WIDE * votes.n_items
    return int(np.argmax(votes.counts * is_alone)) if is_alone.any() else None


def weigh_catch_all(evidence: np.ndarray, prior: np.ndarray, votes: Votes) -> np.ndarray:
    """Return the (M, C, C) `evidence`, with a catch-all's set by the features' (N, C) `prior`.

    It gets the weight under which as many of its items go to other classes as the rules missed.
    """
    source = find_catch_all(votes)
    if source is None:
        return evidence
    cast = votes.source == source
    label, left = votes.labels[cast][0], votes.item[cast]
    against = logsumexp(np.delete(prior, label, 1), axis=1) - prior[:, label]
    fired = ~np.isin(np.arange(len(prior)), left)
    missed = np.clip(_share_missed(against, fired), LEAST_MISSED, 1 - LEAST_MISSED)
    log_odds = brentq(
        lambda weight: expit(against[left] - weight).mean() - missed, -MAX_LOG_ODDS, MAX_LOG_ODDS
    )
    weighed = evidence.copy()
    weighed[source, label] = max(log_odds, 0) * (
        np.eye(votes.n_classes)[label] - 1 / votes.n_classes
    )
    return weighed


def _share_missed(scores: np.ndarray, fired: np.ndarray) -> float:
    """Return the share of the items on which no rule `fired`, but one should have."""
    standard = (scores - scores.mean()) / (scores.std() + 1e-9)

    def cost(point: np.ndarray) -> float:
        slope, offset, log_ceiling = point
        log_fires = log_ceiling + log_expit(slope * standard + offset)
        likelihood = log_fires[fired].sum() + np.log1p(-np.exp(log_fires[~fired])).sum()
        return -likelihood - TRUSTED_FIRINGS * log_ceiling

    bounds = [(0, MAX_LOG_ODDS), (-MAX_LOG_ODDS, MAX_LOG_ODDS), (np.log(fired.mean()), -1e-6)]
    # From one start alone, the search may settle on a ceiling that holds for every item.
    starts = [[2, 0, np.log(fired.mean()) / 4], [0, logit(fired.mean()), -1e-6]]
    best = min((minimize(cost, start, bounds=bounds) for start in starts), key=lambda fit: fit.fun)
    ceiling = np.exp(best.x[2])
    return float(fired.sum() * (1 / ceiling - 1) / (~fired).sum())

"""The final probabilities: the classifier's, joined for a fitted item with its votes and gold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import softmax

from labelquorum.common.geometry import one_hot, shares
from labelquorum.data.candidates import Candidates
from labelquorum.data.votes import Quorum, Votes

ROUNDS = 20
PRIOR_VOTES = 4  # of average accuracy, that steady the estimate for a source with few votes
DOUBT = 0.002  # the classifier is never taken to be surer than this allows
INFERRED_SHARE = 0.75  # of the inferred sources' mean vote, against the classifier


@dataclass(frozen=True)
class Verdict:
    probabilities: np.ndarray  # (N, C)
    accuracy: np.ndarray  # (M,) estimated without the truth; NaN for a source that never votes
    witnesses: dict[str, float] = field(default_factory=dict)  # log-odds of each user's source
    weights: dict[str, float] = field(default_factory=dict)  # of each voice


def reach_verdict(
    predicted: np.ndarray, quorum: Quorum, gold: np.ndarray, candidates: Sequence[Candidates] = ()
) -> Verdict:
    """Join the classifier's (N, C) `predicted` with the trusted votes, (N,) gold and candidates.

    The inferred sources all read the same features and err together, so they are averaged. The
    user's sources are separate witnesses, so their likelihoods multiply.
    """
    votes, golden = quorum.trusted, gold >= 0

    def with_certainties(probabilities: np.ndarray) -> np.ndarray:
        for part in candidates:
            probabilities = part.restrict(probabilities)
        probabilities[golden] = one_hot(gold[golden], votes.n_classes)
        return probabilities

    clusterings = shares(votes.tally(np.isin(votes.names, quorum.inferred)[votes.source]))
    joined = shares((1 - INFERRED_SHARE) * predicted + INFERRED_SHARE * clusterings)
    joined, witnesses = with_certainties(joined), {}
    if len(rows := (own := votes.without(quorum.inferred)).voted):
        witnesses = _weigh(own.of_items(rows), joined[rows], ~golden[rows])
        joined = with_certainties(hear(joined, own, witnesses))
    accuracy = quorum.votes.mean_by_source(_chance_right(quorum.votes, joined))
    return Verdict(joined, accuracy, witnesses)


def hear(prior: np.ndarray, votes: Votes, witnesses: Mapping[str, float]) -> np.ndarray:
    """(N, C) `prior` after the votes of those sources that are among the `witnesses`."""
    votes = votes.without(set(votes.names) - set(witnesses))
    if not len(rows := votes.voted):
        return prior
    votes, heard = votes.of_items(rows), prior.copy()
    posterior = _posterior(prior[rows], votes, np.array([witnesses[name] for name in votes.names]))

    # Where two or more sources vote and all agree, their class stays ahead, if only just.
    firsts = votes.starts[:-1]
    united = np.minimum.reduceat(votes.labels, firsts) == np.maximum.reduceat(votes.labels, firsts)
    said = votes.labels[firsts]
    overruled = united & (np.diff(votes.starts) > 1) & (posterior.argmax(1) != said)
    posterior[overruled, said[overruled]] = 1.01 * posterior[overruled].max(1)
    heard[rows] = shares(posterior)
    return heard


def _weigh(votes: Votes, prior: np.ndarray, open_: np.ndarray) -> dict[str, float]:
    """EM over one accuracy per source, in which only the `open_` rows of `prior` change.

    A whole confusion matrix cannot be estimated for a rule that only votes for one class.
    """
    n_classes, posterior = votes.n_classes, prior.copy()
    for _ in range(ROUNDS):
        right = _chance_right(votes, posterior)
        totals = np.bincount(votes.source, right, votes.n_sources) + PRIOR_VOTES * right.mean()
        accuracy = (totals / (votes.counts + PRIOR_VOTES)).clip(1 / n_classes + 1e-3, 0.99)
        weights = np.log(accuracy / (1 - accuracy) * (n_classes - 1))
        posterior[open_] = _posterior(prior, votes, weights)[open_]
    return dict(zip(votes.names, weights.tolist(), strict=True))


def _posterior(prior: np.ndarray, votes: Votes, weights: np.ndarray) -> np.ndarray:
    log_prior = np.log(prior + DOUBT / votes.n_classes)
    return softmax(log_prior + votes.tally(weights[votes.source]), axis=1)


def _chance_right(votes: Votes, probabilities: np.ndarray) -> np.ndarray:
    return probabilities[votes.item, votes.labels]


def conclude(
    method: str,
    predicted: np.ndarray,
    quorum: Quorum,
    gold: np.ndarray,
    candidates: Sequence[Candidates],
) -> Verdict:
    """A baseline's fitted items get its own labels: the classifier's, or the majority vote."""
    verdict = reach_verdict(predicted, quorum, gold, candidates)
    if method == "quorum":
        return verdict
    if method == "majority_vote":
        votes = quorum.votes
        counts = replace(votes, probabilities=one_hot(votes.labels, votes.n_classes)).tally()
        counts += 0.01 * one_hot(votes.majority(), votes.n_classes)  # which settles ties
        predicted = np.where(counts.any(1, keepdims=True), shares(counts), predicted)
    silent = Quorum(quorum.votes.without(quorum.votes.names), [], {})
    return Verdict(
        reach_verdict(predicted, silent, gold, candidates).probabilities, verdict.accuracy
    )

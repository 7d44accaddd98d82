"""Learns how each source errs, from the votes and from what the features predict of them.

The model is Dawid and Skene's, with a prior for each item that comes from its features. It is
fitted by EM, on the likelihood of the votes alone.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import log_softmax, logsumexp, softmax

from labelquorum.common.geometry import sample_rows, shares
from labelquorum.data.votes import Votes
from labelquorum.verdict.dependence import Dependence

ROUNDS, REFIT_EVERY = 20, 4
ENOUGH_ITEMS, ENOUGH_VOTES = 20_000, 200  # in all, and for an average source
PRIOR_VOTES = 4  # typical votes that steady each estimate for a source with few of its own
MAX_ACCURACY = 0.998
TRUSTED_VOTES = 10  # imagined right votes, which decide where nothing shows how often votes err
DOUBT = 0.01  # the share of the features' prior that is spread evenly over the classes
NARROWNESS = 0.2  # a rule's evidence goes as its number of votes to the minus this power
RIDGE = 0.1  # keeps the weights finite where the features predict every vote


@dataclass(frozen=True)
class Confusions:
    evidence: np.ndarray  # (M, C, C) what a source's vote adds to the log-odds of each class
    independence: np.ndarray  # (M,) the share of a source's vote that no other source repeats
    weights: np.ndarray  # (K,) of the voices that make the prior

    def posterior(self, votes: Votes, prior: np.ndarray | float = 0.0) -> np.ndarray:
        return softmax(prior + votes.evidence(self.evidence), axis=1)


def bounded(logits: np.ndarray) -> np.ndarray:
    """Return centred log-probabilities that leave some doubt, however large the logits are."""
    logs = np.log(softmax(logits, axis=1) + DOUBT / logits.shape[1])
    return (logs - logs.mean(1, keepdims=True)).astype(np.float32)


def fit_confusions(
    votes: Votes, voices: np.ndarray | None = None, weights: np.ndarray | None = None
) -> Confusions:
    """Fit to the votes, given the (N, C, K) out-of-sample scores of K `voices` on the features.

    The voices' `weights` are fitted too, unless they are given. Voices that cannot predict the
    votes get none, and so overrule nothing. A class that has no vote is left out: that no error
    lands in it would pass for a sign that there are no errors. No vote speaks for or against it.
    """
    used = np.unique(votes.labels)
    if not 1 < len(used) < votes.n_classes:
        return _fit_in_all_classes(votes, voices, weights)
    narrowed = replace(votes, probabilities=shares(votes.probabilities[:, used]))
    found = _fit_in_all_classes(narrowed, None if voices is None else voices[:, used], weights)
    evidence = np.zeros((votes.n_sources, votes.n_classes, votes.n_classes), np.float32)
    evidence[:, used[:, None], used] = found.evidence
    return replace(found, evidence=evidence)


def _fit_in_all_classes(
    votes: Votes, voices: np.ndarray | None, weights: np.ndarray | None
) -> Confusions:
    per_item = len(votes.item) / len(votes.voted)
    enough = max(ENOUGH_ITEMS, round(ENOUGH_VOTES * votes.n_sources / per_item))
    rows = votes.voted[sample_rows(len(votes.voted), enough)]
    votes, is_fixed = votes.of_items(rows), weights is not None or voices is None
    voices = np.zeros((len(rows), votes.n_classes, 1)) if voices is None else voices[rows]

    dependence = Dependence(votes)
    independence = dependence.independence()
    tally = votes.tally(independence[votes.source])
    found, log_odds = _fit_one_accuracy(tally, voices, weights)
    weights = found if weights is None else weights
    belief = softmax(bounded(voices @ weights) + log_odds * tally, axis=1)
    ceilings = _ceilings(votes, (voices @ weights).argmax(1))
    for round_ in range(1, ROUNDS + 1):
        matrices = _matrices(votes, belief, independence, ceilings)
        if round_ % REFIT_EVERY == 0:
            independence = dependence.independence(matrices, belief)
        evidence = np.log(matrices) * (independence * _narrowness(votes))[:, None, None]
        evidence = (evidence - evidence.mean(2, keepdims=True)).astype(np.float32)
        belief = softmax(bounded(voices @ weights) + votes.evidence(evidence), axis=1)
        if round_ % REFIT_EVERY == 0 and not is_fixed:
            weights = fit_to_belief(voices, belief, weights)
    return Confusions(evidence, independence, weights)


def _fit_one_accuracy(
    tally: np.ndarray, voices: np.ndarray, fixed: np.ndarray | None
) -> tuple[np.ndarray, float]:
    """Return the voices' weights, and the log-odds of a vote if all sources were equally accurate.

    This starts EM, which would creep where a source is alone. Flipped labels show as a ceiling on
    how well the voices predict the votes, and without such a ceiling the votes count as right.
    """
    (_, n_classes, n_voices), n_votes = voices.shape, tally.sum(dtype=np.float64) + TRUSTED_VOTES

    def cost(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights, log_odds = point[:-1], point[-1]
        prior = log_softmax(voices @ weights, axis=1)
        joint = prior + log_odds * tally
        belief, total = softmax(joint, axis=1), np.exp(log_odds) + n_classes - 1
        value = n_votes * np.log(total) - logsumexp(joint, axis=1).sum() - TRUSTED_VOTES * log_odds
        on_weights = np.tensordot(np.exp(prior) - belief, voices, 2) + RIDGE * weights
        on_odds = n_votes * np.exp(log_odds) / total - (belief * tally).sum() - TRUSTED_VOTES
        return value + RIDGE * weights @ weights / 2, np.r_[on_weights, on_odds]

    def log_odds_of(accuracy: float) -> float:
        return np.log(accuracy / (1 - accuracy) * (n_classes - 1))

    start = np.r_[np.full(n_voices, 0.5 / n_voices), log_odds_of(0.8)]
    lowest, highest = (
        (np.zeros(n_voices), np.full(n_voices, np.inf)) if fixed is None else (fixed, fixed)
    )
    bounds = Bounds(np.r_[lowest, 0.1], np.r_[highest, log_odds_of(MAX_ACCURACY)])
    found = minimize(cost, start, jac=True, bounds=bounds, options={"maxiter": 60}).x
    return found[:-1], found[-1]


def fit_to_belief(voices: np.ndarray, belief: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Return the (K,) weights, none negative, under which the voices best predict `belief`."""

    def cost(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = log_softmax(voices @ weights, axis=1)
        gradient = np.tensordot(np.exp(log_p) - belief, voices, 2) + RIDGE * weights
        return RIDGE * weights @ weights / 2 - (belief * log_p).sum(), gradient

    bounds = [(0, None)] * len(start)
    return minimize(cost, start, jac=True, bounds=bounds, options={"maxiter": 15}).x


def _ceilings(votes: Votes, predicted: np.ndarray) -> np.ndarray:
    """Return the (M,) highest accuracy that each source may be found to have.

    EM would blame the features wherever they contradict a rule. But the better their (N,)
    `predicted` classes know the rule's class, the more of those are the rule's own errors.
    """
    agrees = predicted[votes.item] == votes.labels
    by_class = np.bincount(votes.labels, minlength=votes.n_classes)
    recall = np.bincount(votes.labels, agrees, votes.n_classes) / (by_class + PRIOR_VOTES)
    known = np.nan_to_num(votes.mean_by_source(recall[votes.labels]))
    agreed = np.bincount(votes.source, agrees, votes.n_sources) + PRIOR_VOTES * known
    errors = (1 - agreed / (votes.counts + PRIOR_VOTES)) * known**2
    return np.minimum(np.where(votes.one_sided, 1 - errors, 1), MAX_ACCURACY)


def _matrices(
    votes: Votes, belief: np.ndarray, independence: np.ndarray, ceilings: np.ndarray
) -> np.ndarray:
    """Return (M, C, C) P(vote | class), by source, vote and class: the M step.

    Each matrix is shrunk towards the source's one accuracy and the errors that sources have in
    common. A rule that votes for one class shows no matrix, and keeps its one accuracy.
    """
    n_classes, eye = votes.n_classes, np.eye(votes.n_classes, dtype=np.float32)
    right = np.bincount(votes.source, votes.chance_right(belief), votes.n_sources)
    typical = right.sum() / len(votes.item)
    accuracy = (right + PRIOR_VOTES * typical) / (votes.counts + PRIOR_VOTES)
    accuracy = np.minimum(accuracy, ceilings).clip(1 / n_classes + 1e-3)
    accuracy = accuracy.astype(np.float32)[:, None, None]
    matrices = eye * accuracy + (1 - eye) * (1 - accuracy) / (n_classes - 1)
    varied = ~votes.one_sided & (votes.counts > 0)
    if not varied.any():
        return matrices

    # Only other sources can show a bias. Against the features alone, theirs would pass for it.
    company = (np.bincount(votes.item, independence[votes.source]) - 1).clip(0, 1)
    counts = votes.joint_counts(belief * company[:, None])[varied]
    average = matrices[varied].mean(0)
    common = (counts.sum(0) + PRIOR_VOTES * average) / average
    expected = matrices[varied] * common
    counts += PRIOR_VOTES * expected / expected.sum(1, keepdims=True)
    matrices[varied] = shares(counts.swapaxes(1, 2)).swapaxes(1, 2)
    return matrices


def _narrowness(votes: Votes) -> np.ndarray:
    """Return (M,) factors by which a narrow rule outweighs a wide one, as an exception does."""
    factors, rules = np.ones(votes.n_sources), votes.one_sided
    if rules.any():
        logs = np.log(votes.counts[rules].clip(10))
        factors[rules] = np.exp(NARROWNESS * (np.average(logs, weights=votes.counts[rules]) - logs))
    return factors

"""The first half of the label model's fit weighs the voices by the likelihood of the votes."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

from labelquorum.common.geometry import shares
from labelquorum.data.votes import Votes
from labelquorum.verdict.confusions import fit_confusions, fit_to_belief
from labelquorum.verdict.label_model import CLASSIFIER, PRIOR, Prior
from labelquorum.verdict.sample import Sample
from labelquorum.verdict.spreading import soft_logs
from labelquorum.verdict.voices import Scores, centred, spread
from labelquorum.verdict.weights import NEGLIGIBLE, NO_EVIDENCE, Weights

NOISE = 1.0  # the ridge penalty for learning from votes
FAINTEST = 1e-3  # a weight that still lets the features label an item with no votes


def fit_prior(sample: Sample) -> tuple[Prior, Scores, np.ndarray]:
    """Return the prior, the scores of its voices on the sample, and the sources' evidence."""
    votes, quorum, training = sample.votes, sample.quorum, sample.training()
    # Any learner can repeat a rule, right or wrong, so only CCNC learns from rules.
    varied = votes.where(~quorum.trusted.one_sided[votes.source])
    if len(varied.voted) > 1:
        targets = fit_confusions(varied).posterior(varied)[varied.voted]
        training.ridge("features, from votes", "features", varied.voted, targets, NOISE)
        training.forest("forest, from votes", varied.voted, targets, leaf=3)
    for name, probabilities in sample.inferred.items():
        if name not in votes.names and name not in quorum.dropped:
            training.scores[f"{name}, from votes"] = soft_logs(probabilities)
    scores = {CLASSIFIER: sample.classifier} | training.scores
    if not len(votes.item):
        return Prior(training.voices(set()), {CLASSIFIER: 1.0}), scores, NO_EVIDENCE

    spreads = np.array([spread(one) for one in scores.values()])
    found = fit_confusions(votes, np.stack([centred(one) for one in scores.values()], -1) / spreads)
    weights = {
        name: float(weight / scale)
        for name, weight, scale in zip(scores, found.weights, spreads, strict=True)
        if weight > NEGLIGIBLE * found.weights.sum()
    }
    weights = weights or {CLASSIFIER: FAINTEST / spread(sample.classifier)}
    return Prior(training.voices(set(weights)), weights), scores, found.evidence


def tempered(prior: np.ndarray, votes: Votes, evidence: np.ndarray) -> tuple[Weights, Weights]:
    """Return the weights that the votes alone suggest, for items with votes and without.

    No likelihood of the votes can see an error that all sources share, so their posterior is too
    sure. It is tempered until it is on average as sure of its labels as the mean of three opinions:
    its own, the share of the votes, and the (N, C) `prior`.
    """
    offsets = np.zeros(votes.n_classes, np.float32)
    if not len(evidence):
        return Weights({PRIOR: 1.0}, offsets), Weights({PRIOR: 1.0}, offsets)
    prior, votes = prior[votes.voted], votes.of_items(votes.voted)
    logits = prior + votes.evidence(evidence)
    opinions = softmax(logits, axis=1), shares(votes.tally()), softmax(prior, axis=1)
    target = np.take_along_axis(np.mean(opinions, 0), logits.argmax(1)[:, None], 1).mean()

    def excess(factor: float) -> float:
        return softmax(factor * logits, axis=1).max(1).mean() - target

    if excess(FAINTEST) < 0 < excess(1.0):
        factor = brentq(excess, FAINTEST, 1.0, rtol=1e-4)
    else:
        factor = 1.0 if excess(1.0) <= 0 else FAINTEST
    (alone,) = fit_to_belief(prior[..., None], softmax(factor * logits, axis=1), np.ones(1))
    voted = Weights({PRIOR: float(factor)}, offsets, (factor * evidence).astype(np.float32))
    return voted, Weights({PRIOR: max(float(alone), FAINTEST)}, offsets)

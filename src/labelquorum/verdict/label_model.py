"""The label model as it is stored: every voice, and its weight."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from labelquorum.data.votes import Votes
from labelquorum.verdict.confusions import bounded
from labelquorum.verdict.other import OtherClass
from labelquorum.verdict.views import Views
from labelquorum.verdict.voices import Scores, Voices
from labelquorum.verdict.weights import Weights

CLASSIFIER, PRIOR = "classifier", "prior"


@dataclass(frozen=True)
class Prior:
    """What the features say of an item, by voices that learnt from the votes."""

    voices: Voices
    weights: dict[str, float]

    def logits(self, views: Views, classifier: np.ndarray) -> np.ndarray:
        return self.join(self.voices.scores(views) | {CLASSIFIER: classifier})

    def join(self, scores: Scores) -> np.ndarray:
        terms = [weight * scores[name] for name, weight in self.weights.items()]
        return bounded(np.sum(terms, axis=0))


@dataclass(frozen=True)
class LabelModel:
    """Joins the prior, the voices that learnt from the gold, and an item's votes.

    Votes and features partly say the same, so items with and without votes have their own weights.
    """

    prior: Prior
    voices: Voices
    sources: list[str]  # in the order of the evidence in `voted`
    voted: Weights
    unvoted: Weights
    without_gold: np.ndarray  # (C,) the classes that only votes speak for
    other: OtherClass | None = None

    def probabilities(
        self, views: Views, classifier: np.ndarray, votes: Votes, prior: np.ndarray | None = None
    ) -> np.ndarray:
        """Return (N, C) probabilities, given the `classifier`'s logits and the items' votes."""
        prior = self.prior.logits(views, classifier) if prior is None else prior
        scores = abstaining(self.voices.scores(views), self.without_gold)
        return self.settle(views, scores | {PRIOR: prior, CLASSIFIER: bounded(classifier)}, votes)

    def settle(self, views: Views, scores: Scores, votes: Votes) -> np.ndarray:
        """Join the scores and the votes, and then settle the class `other`, if there is one."""
        if self.other is None:
            return self.join(scores, votes)
        votes = self.other.completed(votes)
        return self.other.probabilities(views, self.join(scores, votes), votes)

    def join(self, scores: Scores, votes: Votes) -> np.ndarray:
        votes = votes.from_sources(self.sources)
        logits = self.unvoted.logits(scores, votes)
        logits[votes.voted] = self.voted.logits(scores, votes)[votes.voted]
        return softmax(logits, axis=1)


def abstaining(scores: Scores, classes: np.ndarray) -> Scores:
    """Give the (C,) marked `classes` each voice's best score, so that it says nothing against them.

    A voice that learnt from gold would otherwise erase every class that has none yet.
    """
    if not classes.any():
        return scores
    return {
        name: np.where(classes, one[:, ~classes].max(1, keepdims=True), one)
        for name, one in scores.items()
    }

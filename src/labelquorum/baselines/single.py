"""Learners of one hard label per item: cross-entropy on one source, and the majority vote."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax
from torch import Tensor
from torch.nn import functional as F

from labelquorum.common.geometry import one_hot, sample_rows, shares
from labelquorum.correction.batch import Batch
from labelquorum.correction.ccnc import CcncSettings
from labelquorum.correction.learner import Learner
from labelquorum.data.evidence import Evidence
from labelquorum.data.votes import Votes
from labelquorum.errors import InputError, examples
from labelquorum.nn.training import Step


def estimated_accuracy(votes: Votes) -> np.ndarray:
    """Return the (M,) accuracies of the sources, by EM on their agreement alone."""
    n_classes, belief = votes.n_classes, shares(votes.tally())
    for _ in range(20):
        accuracy = votes.mean_by_source(belief[votes.item, votes.labels])
        bounded = accuracy.clip(1 / n_classes + 1e-3, 0.99)
        log_odds = np.log(bounded / (1 - bounded) * (n_classes - 1))
        belief = softmax(votes.tally(log_odds[votes.source]), axis=1)
    return accuracy


class CrossEntropy(Learner):
    """On the source that is estimated best, among those with half the votes of the busiest."""

    settings: CcncSettings

    def __init__(self, features: Tensor, evidence: Evidence, settings: CcncSettings) -> None:
        self.settings, self.n_classes = settings, evidence.votes.n_classes
        labels = {"chosen": one_hot(self.choose(evidence.votes), self.n_classes)}
        votes = Votes.from_columns(labels, len(features), self.n_classes)
        super().__init__(features, replace(evidence, votes=votes), settings)
        self.prior = self.tensor(self.votes.probabilities.mean(0))

    def choose(self, votes: Votes) -> np.ndarray:
        """Return the (N,) labels to learn from, with -1 for none."""
        accuracy, counts = estimated_accuracy(votes), votes.counts * ~votes.one_sided
        name = self.settings.source
        if name and name not in votes.names:
            raise InputError(f"ccnc.source={name} is none of {examples(votes.names, 12)}")
        if not name and not counts.any():
            raise InputError(
                "this method learns from one source, and each votes for one class only"
            )
        busy = np.where(2 * counts >= counts.max(), accuracy, -1)
        best = votes.names.index(name) if name else busy.argmax()
        self.noise, labels = 1 - float(accuracy[best]), np.full(votes.n_items, -1)
        labels[votes.item[votes.source == best]] = votes.labels[votes.source == best]
        return labels

    def from_votes(self, batch: Batch, step: Step) -> dict[str, Tensor]:
        return {"votes": self.from_labels(batch.features, batch.log_votes.argmax(1), step)}

    def from_labels(self, features: Tensor, labels: Tensor, step: Step) -> Tensor:
        return F.cross_entropy(self.network(features), labels)

    def sample(self) -> tuple[Tensor, Tensor]:
        """Return the classifier's probabilities for many of the labelled items, and their
        labels."""
        rows = sample_rows(len(self.votes.item), 50_000)
        return self.guess(self.features[self.votes.item[rows]]), self.tensor(
            self.votes.labels[rows]
        )


class MajorityVote(CrossEntropy):
    def choose(self, votes: Votes) -> np.ndarray:
        return votes.majority()

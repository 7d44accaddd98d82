"""Coupled-view learning (Li et al., 2020), written from a recollection of its outline.

Silva et al. give only the letters CVL, and list that paper among their references. Its second
network, for co-teaching, is left out.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from labelquorum.baselines.co_teaching import smallest
from labelquorum.correction.batch import Batch
from labelquorum.correction.learner import Learner, LearnerSettings
from labelquorum.data.evidence import Evidence
from labelquorum.nn.training import Step

KEPT = 0.9  # of a batch, by smallest loss


class Cvl(Learner):
    """The classifier and a naive Bayes model of the votes give each other their labels."""

    def __init__(self, features: Tensor, evidence: Evidence, settings: LearnerSettings) -> None:
        super().__init__(features, evidence, settings)
        n_sources, n_classes = self.votes.n_sources, self.votes.n_classes
        self.seen = features.new_zeros(n_sources, n_classes, n_classes)  # source, vote, class
        self.assumed = 0.5 + 2 * torch.eye(n_classes, device=self.device)
        self.memory = 1 - min(0.5, settings.batch_size / len(self.votes.voted) / 2)

    def label_view(self, batch: Batch) -> Tensor:
        """Return the (B,) likeliest class of each item's votes."""
        (rows, sources), counts = batch.pairs.T, self.seen + self.assumed
        evidence = F.normalize(counts, p=1, dim=1).log()[sources, batch.log_votes.argmax(1)]
        prior = counts.sum((0, 1)).log().expand(len(batch.features), -1)
        return prior.index_add(0, rows, evidence).argmax(1)

    def from_votes(self, batch: Batch, step: Step) -> dict[str, Tensor]:
        logits, labels = self.network(batch.features), self.label_view(batch)
        if step.progress >= self.settings.warm_up / 3:
            (rows, sources), guesses = batch.pairs.T, self.guess(batch.features).argmax(1)
            cells = (sources, batch.log_votes.argmax(1), guesses[rows])
            self.seen.mul_(self.memory).index_put_(cells, self.seen.new_ones(()), accumulate=True)
        losses = F.cross_entropy(logits, labels, reduction="none")
        kept = smallest(losses, 1 - (1 - KEPT) * self.ramp(step))
        weights = 1 / labels.bincount()[labels[kept]]  # each class counts the same
        return {"votes": weights @ losses[kept] / weights.sum()}

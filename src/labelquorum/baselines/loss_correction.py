"""Forward and backward correction (Patrini et al., 2017), written from knowledge of the method."""

import torch
from torch import Tensor
from torch.nn import functional as F

from labelquorum.baselines.single import CrossEntropy
from labelquorum.nn.training import Step

ANCHOR = 0.97  # the quantile that stands for a perfect example; the very highest is an outlier
IDENTITY = 0.05  # mixed into the matrix, which keeps it invertible


def anchor_transitions(noisy_probabilities: Tensor) -> Tensor:
    """Return the (C, C) P(label | class): what a model of the noisy labels says of each class's
    anchor. The quantile is among the items of that class, or a class of under 3% would have no
    anchor."""
    n_classes = noisy_probabilities.shape[1]
    matrix, (confidence, guesses) = (
        torch.eye(n_classes).to(noisy_probabilities),
        noisy_probabilities.max(1),
    )
    for label in guesses.unique():
        rows = (guesses == label).nonzero()[:, 0]
        matrix[label] = noisy_probabilities[
            rows[confidence[rows].argsort()[int(ANCHOR * len(rows))]]
        ]
    return matrix.lerp(torch.eye(n_classes).to(matrix), IDENTITY)


def forward_loss(logits: Tensor, labels: Tensor, matrix: Tensor) -> Tensor:
    """Pass the prediction through the noise, so the clean distribution is the minimiser."""
    return F.nll_loss((logits.softmax(1) @ matrix + 1e-8).log(), labels)


def backward_loss(logits: Tensor, labels: Tensor, matrix: Tensor) -> Tensor:
    """Pass the costs back through the noise, so the expected loss is the clean one."""
    return F.nll_loss(logits.log_softmax(1) @ matrix.inverse().T, labels)


class Forward(CrossEntropy):
    """Cross-entropy over the warm-up gives the matrix."""

    corrected = staticmethod(forward_loss)
    matrix: Tensor | None = None

    def from_labels(self, features: Tensor, labels: Tensor, step: Step) -> Tensor:
        if not self.warmed_up(step):
            return super().from_labels(features, labels, step)
        if self.matrix is None:
            self.matrix = anchor_transitions(self.sample()[0])
        return self.corrected(self.network(features), labels, self.matrix)


class Backward(Forward):
    corrected = staticmethod(backward_loss)

"""Covariance-assisted learning (Zhu et al., 2021), written from knowledge of the method."""

import copy

import torch
from torch import Tensor
from torch.nn import functional as F

from labelquorum.baselines.cores import Cores, costs_of
from labelquorum.nn.training import Step


def transitions(clean: Tensor, noisy: Tensor, n_classes: int) -> Tensor:
    """Return the (C, C) P(noisy label | clean label)."""
    counts = torch.bincount(clean * n_classes + noisy, minlength=n_classes**2).view(n_classes, -1)
    return F.normalize(counts.float(), p=1)


def without_covariance(costs: Tensor, clean: Tensor, matrix: Tensor) -> Tensor:
    """Return the label's cost, less its covariance with the item's own flip. What is left is the
    cost under the class's average noise, which peer loss can bear."""
    return (matrix[clean] * costs).sum(1)


class Cal(Cores):
    """CORES² estimates the clean labels in the first half of training, and peer loss less the
    covariance takes over in the second."""

    teacher: torch.nn.Module | None = None

    def from_labels(self, features: Tensor, labels: Tensor, step: Step) -> Tensor:
        if step.progress < 0.5:
            return super().from_labels(features, labels, step)
        if self.teacher is None:
            guesses, noisy = self.sample()
            self.matrix = transitions(guesses.argmax(1), noisy, self.n_classes)
            self.teacher = copy.deepcopy(self.network).eval().requires_grad_(False)
        costs, clean = costs_of(self.network(features)), self.teacher(features).argmax(1)
        return (without_covariance(costs, clean, self.matrix) - costs @ self.prior).mean()

"""L_DMI (Xu et al., 2019), written from knowledge of the method."""

import torch
from torch import Tensor
from torch.nn import functional as F

from labelquorum.baselines.single import CrossEntropy
from labelquorum.nn.training import Step

RIDGE = 1e-3  # a batch may lack a class, and the determinant would then be 0


def dmi_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Return -log |det| of the joint distribution of predictions and labels. Noise that depends
    only on the class multiplies that matrix by another, so it adds a constant."""
    n_items, n_classes = logits.shape
    joint = logits.softmax(1).T @ F.one_hot(labels, n_classes).to(logits) / n_items
    return -(joint + RIDGE / n_classes * torch.eye(n_classes).to(joint)).slogdet().logabsdet


class Dmi(CrossEntropy):
    """It starts with cross-entropy, as the determinant cannot tell which class is which."""

    def from_labels(self, features: Tensor, labels: Tensor, step: Step) -> Tensor:
        return (dmi_loss if self.warmed_up(step) else F.cross_entropy)(
            self.network(features), labels
        )

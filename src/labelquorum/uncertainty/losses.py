"""Losses of (N, C) logits against credal labels, each the mean over the items."""

from torch import Tensor
from torch.nn import functional as F

from labelquorum.uncertainty.credal import Credal


def optimistic(logits: Tensor, labels: Credal) -> Tensor:
    """Return the least KL divergence from the set: 0 inside it, with the gradient p -
    projection."""
    log_p = logits.log_softmax(1)
    return F.kl_div(log_p, labels.project(log_p.exp()), reduction="batchmean")


def pessimistic(logits: Tensor, labels: Credal) -> Tensor:
    """Return the largest cross-entropy of a member."""
    return labels.upper_expectation(-logits.log_softmax(1)).mean()


def averaged(logits: Tensor, labels: Credal) -> Tensor:
    """Return the cross-entropy of the set's centre."""
    return F.cross_entropy(logits, labels.centre())


LOSSES = {"optimistic": optimistic, "pessimistic": pessimistic, "averaged": averaged}

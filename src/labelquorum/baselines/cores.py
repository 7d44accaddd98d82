"""CORES² (Cheng et al., 2021) without its second phase of augmentation, written from knowledge of
the method and from excerpts of its authors' code."""

from torch import Tensor
from torch.nn import functional as F

from labelquorum.baselines.single import CrossEntropy
from labelquorum.nn.training import Step

BETA = 2.0
FLOOR = 1e-8


def costs_of(logits: Tensor) -> Tensor:
    return -(logits.softmax(1) + FLOOR).log()


def sieve(costs: Tensor, labels: Tensor) -> Tensor:
    """Return the (B,) items whose label costs less than the average class."""
    return costs.gather(1, labels[:, None])[:, 0] <= costs.mean(1)


class Cores(CrossEntropy):
    """Cross-entropy less a reward for confidence, on the items that pass the sieve."""

    def from_labels(self, features: Tensor, labels: Tensor, step: Step) -> Tensor:
        logits = self.network(features)
        costs, beta = costs_of(logits), BETA * max(0.0, 2 * self.ramp(step) - 1)
        prior = F.normalize(self.prior.sqrt(), p=1, dim=0)  # the root spares small classes
        losses = F.cross_entropy(logits, labels, reduction="none") - beta * costs @ prior
        kept = sieve(costs, labels) | (not self.warmed_up(step))
        return (losses * kept).sum() / kept.sum().clamp(min=1)

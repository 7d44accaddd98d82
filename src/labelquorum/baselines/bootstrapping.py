"""Hard bootstrapping (Reed et al., 2015), written from knowledge of the method."""

from torch import Tensor
from torch.nn import functional as F

from labelquorum.baselines.single import CrossEntropy
from labelquorum.nn.training import Step

BETA = 0.8


def bootstrapping_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """The target is part label and part prediction, so a confident model can resist a label."""
    own = F.cross_entropy(logits, logits.argmax(1))
    return BETA * F.cross_entropy(logits, labels) + (1 - BETA) * own


class Bootstrapping(CrossEntropy):
    def from_labels(self, features: Tensor, labels: Tensor, step: Step) -> Tensor:
        return bootstrapping_loss(self.network(features), labels)

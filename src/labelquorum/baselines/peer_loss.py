"""Peer loss (Liu and Guo, 2020) on one source, written from Silva et al., eq. 4."""

from torch import Tensor
from torch.nn import functional as F

from labelquorum.baselines.single import CrossEntropy
from labelquorum.nn.training import Step
from labelquorum.ops import gumbel_peer_loss

FLOOR = 0.01  # only enough to bound the loss


class PeerLoss(CrossEntropy):
    def from_labels(self, features: Tensor, labels: Tensor, step: Step) -> Tensor:
        votes, alpha = F.one_hot(labels, self.n_classes).float().log()[:, None], self.settings.alpha
        floor = FLOOR * min(1.0, 20 / self.n_classes)
        return gumbel_peer_loss(self.network(features), votes, 1.0, alpha, floor, step.seed)[0]

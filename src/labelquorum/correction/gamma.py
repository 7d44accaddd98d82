"""Gamma, the share of a source's signal that its noise leaves (Silva et al., eq. 4 and 6)."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from labelquorum.correction.batch import Batch
from labelquorum.ops import Seed, gumbel_peer_loss

MIN_GAMMA = 0.02  # stands for every source that is no better than chance
PRIOR_VOTES = 3  # average votes that steady the loss of a source with few of its own
MEMORY = 0.9  # the weight that earlier batches keep at each update


class PeerLosses(nn.Module):
    """Measures both sides of eq. 4: the peer loss of each source, and of the classifier's labels.

    Eq. 4 holds for hard labels and a peer weight of 1, whatever the classifier trains with. A batch
    holds few votes of a sparse source, so its losses are pooled with those of earlier batches.
    """

    def __init__(self, n_sources: int, floor: float) -> None:
        super().__init__()
        self.floor = floor
        self.earlier = nn.Buffer(torch.zeros(2, n_sources + 1))  # total losses, and their votes

    def totals(self, logits: Tensor, batch: Batch, seed: Seed) -> Tensor:
        """Return the (2, M + 1) total losses and numbers of votes. The classifier comes last."""
        loss = partial(gumbel_peer_loss, logits, floor=self.floor, seed=seed, hard=True)
        own_labels = logits.detach().masked_fill(logits < logits.amax(1, True), -torch.inf)
        losses = torch.cat([loss(**batch.for_kernel), loss(own_labels[:, None])])
        counts = F.pad(batch.counts, (0, 1), value=len(logits))
        return self.earlier + torch.stack([counts * losses, counts])

    def remember(self, totals: Tensor) -> None:
        self.earlier.copy_(MEMORY * totals)


def mean_losses(totals: Tensor) -> Tensor:
    """Return the (M + 1,) means of `PeerLosses.totals`, each clamped to better than chance."""
    losses, counts = totals
    own = (losses[-1:] / counts[-1:]).clamp(max=-1e-3)
    average = losses[:-1].sum() / counts[:-1].sum().clamp(min=1)
    sources = (losses[:-1] + PRIOR_VOTES * average) / (counts[:-1] + PRIOR_VOTES)
    return torch.cat([sources.minimum(MIN_GAMMA * own), own])


class MetaNetwork(nn.Module):
    """Maps peer losses (M + 1,) to gamma (M,). One small network serves every source."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(2, 16), nn.ReLU(), nn.Linear(16, 1))

    def forward(self, losses: Tensor) -> Tensor:
        ratios = (losses[:-1] / losses[-1]).clamp(max=0.98)
        inputs = torch.stack([4 * ratios - 2, ratios.logit()], 1)
        return self.layers(inputs)[:, 0].sigmoid().clamp(min=MIN_GAMMA / 2)


def meta_loss(losses: Tensor, gamma: Tensor) -> Tensor:
    """Eq. 6: return the negative entropy of softmax(-losses / gamma), which is least where all are
    equal.

    Unlike in the paper, the classifier's own loss takes part, with a gamma of 1. Without it, any
    multiple of the right gamma would be as good.
    """
    log_p = (-losses / F.pad(gamma, (0, 1), value=1.0)).log_softmax(0)
    return (log_p.exp() * log_p).sum()

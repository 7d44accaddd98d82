"""k-means on the node embeddings of Deep Graph Infomax and of Graph InfoClust."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from labelquorum.common.geometry import unit
from labelquorum.encoders import dgi as encoder
from labelquorum.sources.corpus import Corpus
from labelquorum.sources.partition import partition

SUMMARIES, SHARPNESS, GLOBAL_SHARE = 32, 10.0, 0.5  # InfoClust's K, beta and alpha


def dgi(corpus: Corpus) -> np.ndarray:
    return _cluster(corpus, None)


def infoclust(corpus: Corpus) -> np.ndarray:
    """Mavromatis and Karypis (2021): each node must also match a summary of its soft cluster."""
    centres = torch.rand(SUMMARIES, encoder.WIDTH, device=corpus.device)

    def mix_in(global_loss: Tensor, real: Tensor, corrupted: Tensor) -> Tensor:
        directions, moved = F.normalize(real), centres
        for _ in range(3):  # differentiable k-means, which goes on from the last step's centres
            members = (SHARPNESS * directions @ F.normalize(moved).T).softmax(1)
            moved = members.T @ directions / (members.sum(0)[:, None] + 1e-6)
        centres.copy_(moved.detach())
        summaries = (members @ moved).sigmoid()
        scores = torch.cat([-(real * summaries).sum(1), (corrupted * summaries).sum(1)])
        return GLOBAL_SHARE * global_loss + (1 - GLOBAL_SHARE) * 2 * F.softplus(scores).mean()

    return _cluster(corpus, mix_in)


def _cluster(corpus: Corpus, mix_in: encoder.MixIn | None) -> np.ndarray:
    attributes = unit(corpus.features)
    weights = encoder.fit(attributes, corpus.edges, corpus.device, mix_in)
    return partition(corpus, unit(encoder.encode(weights, attributes, corpus.edges)))

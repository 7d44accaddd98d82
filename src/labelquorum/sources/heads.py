"""Contrastive Clustering, SCAN and SPICE, adapted to train only a head on the frozen encoder.

Their second view of an item is `Corpus.second_view`. All three were made for classes of equal size,
and push towards them.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from labelquorum.nn.layers import mlp, nt_xent
from labelquorum.nn.training import Schedule, Step, train
from labelquorum.sources.corpus import Corpus

SCHEDULE = Schedule(min_steps=300, batch_size=256, learning_rate=0.002)
HEADS = 6  # SCAN and SPICE train several, and keep the one with the lowest loss


def _entropy(probabilities: Tensor) -> Tensor:
    """Return the entropy of the class shares in a batch (B, ..., C)."""
    return torch.special.entr(probabilities.mean(0) + 1e-9).sum(-1)


def cc(corpus: Corpus) -> np.ndarray:
    """Li et al. (2021): contrast the rows of one head and the columns of another."""
    width, n_classes = corpus.features.shape[1], corpus.n_classes
    network = mlp(width, 256, 128 + n_classes, dropout=0.1).to(corpus.device)

    def loss(step: Step) -> dict[str, Tensor]:
        views = np.concatenate([corpus.features[step.rows], corpus.second_view(step.rows)])
        instances, logits = network(corpus.tensor(views)).split([128, n_classes], 1)
        first, second = logits.softmax(1).chunk(2)
        clusters = nt_xent(torch.cat([first.T, second.T]), temperature=1.0)
        return {
            "loss": nt_xent(instances, temperature=0.5)
            + clusters
            - _entropy(first)
            - _entropy(second)
        }

    train("Contrastive Clustering", network, loss, len(corpus), SCHEDULE)
    return network(corpus.tensor(corpus.features))[:, 128:].detach().softmax(1).cpu().numpy()


def scan(corpus: Corpus) -> np.ndarray:
    """Van Gansbeke et al. (2020): neighbours agree, and later confident items label their views."""

    def losses(head: Callable[[np.ndarray], Tensor], step: Step) -> Tensor:
        own = head(corpus.features[step.rows]).softmax(2)
        near = head(corpus.features[corpus.walk(step.rows)]).softmax(2)
        value = -((own * near).sum(2) + 1e-9).log().mean(0) - 5 * _entropy(own)
        if step.progress < 0.75:
            return value
        confident = own.detach() > 0.99
        return value + _cross_entropy(head(corpus.second_view(step.rows)), confident)

    return _best_head("SCAN", corpus, losses, SCHEDULE)


def spice(corpus: Corpus) -> np.ndarray:
    """Niu et al. (2021), SPICE-Self: each cluster's surest items make a prototype, and the items
    nearest to it take its label. The last stage, which retrains the encoder, is left out."""
    n_classes = corpus.n_classes

    def losses(head: Callable[[np.ndarray], Tensor], step: Step) -> Tensor:
        points, share = (
            corpus.tensor(corpus.features[step.rows]),
            max(1, len(step.rows) // n_classes),
        )
        beliefs = head(corpus.features[step.rows]).detach().softmax(2)
        surest = beliefs.topk(max(1, share // 2), dim=0).indices  # (k, H, C)
        prototypes = F.normalize(points[surest].mean(0), dim=2)
        cosines = torch.einsum("bd,hcd->bhc", F.normalize(points), prototypes)
        labelled = torch.zeros_like(cosines).scatter(0, cosines.topk(share, dim=0).indices, 1)
        # The publication's double softmax, which damps the pull of wrong labels.
        return _cross_entropy(head(corpus.second_view(step.rows)).softmax(2), labelled)

    return _best_head(
        "SPICE",
        corpus,
        losses,
        Schedule(min_steps=150, batch_size=50 * n_classes, learning_rate=0.002),
    )


def _cross_entropy(logits: Tensor, labelled: Tensor) -> Tensor:
    """Map (B, H, C) logits to (H,) losses, over the labels that are set."""
    return -(logits.log_softmax(2) * labelled).sum((0, 2)) / labelled.sum((0, 2)).clamp(min=1)


def _best_head(
    name: str,
    corpus: Corpus,
    losses: Callable[[Callable[[np.ndarray], Tensor], Step], Tensor],
    schedule: Schedule,
) -> np.ndarray:
    layer = nn.Linear(corpus.features.shape[1], HEADS * corpus.n_classes).to(corpus.device)
    recent = torch.zeros(HEADS, device=corpus.device)

    def head(features: np.ndarray) -> Tensor:
        return layer(corpus.tensor(features)).unflatten(1, (HEADS, -1))

    def loss(step: Step) -> dict[str, Tensor]:
        values = losses(head, step)
        recent.lerp_(values.detach(), 0.05)
        return {"loss": values.sum()}

    train(name, layer, loss, len(corpus), schedule)
    return head(corpus.features)[:, recent.argmin()].detach().softmax(1).cpu().numpy()

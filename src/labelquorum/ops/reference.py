"""The kernel's maths in plain PyTorch, in any dtype and differentiable any number of times.

The random numbers are arguments: `labelquorum.ops.draws` gives those of any seed.
"""

import torch
from torch import Tensor


def gumbel_softmax(
    source_logits: Tensor, uniforms: Tensor, tau: float = 1.0, *, hard: bool = False
) -> Tensor:
    """Return samples over the last axis. A vote of all -inf abstains, and gives zeros."""
    voted = ~source_logits.isneginf().all(-1, keepdim=True)
    noise = -torch.log(-torch.log(uniforms.to(source_logits.dtype)))
    samples = torch.softmax((source_logits.where(voted, 0) + noise) / tau, -1)
    if hard:
        one_hot = torch.zeros_like(samples).scatter(-1, samples.argmax(-1, keepdim=True), 1)
        samples = one_hot + (samples - samples.detach())
    return samples * voted


def gumbel_peer_loss(
    logits: Tensor,
    source_logits: Tensor,
    uniforms: Tensor,
    peers: Tensor,
    tau: float = 1.0,
    alpha: float = 1.0,
    floor: float = 0.0,
    *,
    hard: bool = False,
) -> Tensor:
    """Map (B, C) and (B, M, C) logits to (M,) losses, like `labelquorum.ops.gumbel_peer_loss`."""
    costs = -torch.log(logits.softmax(-1) + floor) if floor else -logits.log_softmax(-1)
    samples = gumbel_softmax(source_logits, uniforms, tau, hard=hard)
    terms = (samples * (costs - alpha * costs[peers])[:, None]).sum(-1)
    counts = (~source_logits.isneginf().all(-1)).sum(0)
    return terms.sum(0) / counts.clamp(min=1)

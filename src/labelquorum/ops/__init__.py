"""The fused kernel, and a plain PyTorch reference of the same maths."""

from labelquorum.ops.call import Seed
from labelquorum.ops.fused import (
    draws,
    gumbel_peer_gradient,
    gumbel_peer_loss,
    gumbel_peer_slope,
    gumbel_peer_vjp,
    gumbel_softmax,
    gumbel_softmax_vjp,
)

__all__ = [
    "Seed",
    "draws",
    "gumbel_peer_gradient",
    "gumbel_peer_loss",
    "gumbel_peer_slope",
    "gumbel_peer_vjp",
    "gumbel_softmax",
    "gumbel_softmax_vjp",
]

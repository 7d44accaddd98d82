"""The fused kernel, and a plain PyTorch reference of the same maths."""

from labelquorum.ops.fused import draws, gumbel_peer_loss, gumbel_peer_slope, gumbel_softmax

__all__ = ["draws", "gumbel_peer_loss", "gumbel_peer_slope", "gumbel_softmax"]

"""The layers and the contrastive loss that the networks share."""

import torch
from torch import Tensor, nn

from labelquorum.nn.precision import prefers_bfloat16

WINDOWS = 2**16


class InputDropout(nn.Module):
    """Wide embeddings say everything several times. Narrow features do not, so they lose fewer.

    On a CPU, `nn.Dropout` spends longer on its random numbers than the next layer on its product.
    So one long mask is drawn, and each batch takes a window of it that starts at a random place.
    """

    def __init__(self, rate: float, width: int) -> None:
        super().__init__()
        self.kept, self.mask = 1 - rate * min(1.0, width / 384), torch.empty(0)

    def forward(self, features: Tensor) -> Tensor:
        if not self.training or self.kept == 1:
            return features
        if not features.is_cpu:  # a CUDA graph would replay one window
            return nn.functional.dropout(features, 1 - self.kept)
        size = features.numel()
        if self.mask.numel() < size + WINDOWS // 2:
            self.mask = features.new_empty(size + WINDOWS).uniform_().lt_(self.kept).div_(self.kept)
        start = int(torch.randint(self.mask.numel() - size, ()))
        return features * self.mask[start : start + size].view_as(features)


class WideLinear(nn.Linear):
    """Multiplies in bfloat16 where that is faster. Weights and gradients stay float32."""

    def forward(self, features: Tensor) -> Tensor:
        if not prefers_bfloat16(features, self.out_features):
            return super().forward(features)
        return nn.functional.linear(features.bfloat16(), self.weight.bfloat16()) + self.bias


def mlp(n_in: int, hidden: int, n_out: int, dropout: float = 0.0) -> nn.Sequential:
    return nn.Sequential(
        InputDropout(dropout, n_in), WideLinear(n_in, hidden), nn.ReLU(), nn.Linear(hidden, n_out)
    )


def log_softmax(logits: Tensor) -> Tensor:
    """Normalise each row. Where rows are short, PyTorch is far faster down the columns."""
    return logits.T.log_softmax(0).T if logits.shape[1] < 32 else logits.log_softmax(1)


def nt_xent(views: Tensor, temperature: float) -> Tensor:
    """Return SimCLR's loss. `views` holds two halves, and each row must pick its twin by cosine.

    Its gradient is that of each row's cosine to the mean of its picks, less that to its twin. So
    the square matrix stays outside autograd, which would pass over it another six times.
    """
    views, half = nn.functional.normalize(views) * temperature**-0.5, len(views) // 2
    with torch.no_grad():
        picks = (views @ views.T).fill_diagonal_(-torch.inf).softmax(1)
        loss = -torch.cat([picks.diagonal(half), picks.diagonal(-half)]).log().mean()
    same_gradient = (views * (picks @ views - views.roll(half, 0))).sum(1).mean()
    return loss + (same_gradient - same_gradient.detach())

"""SimCLR (Chen et al., 2020): a small residual network trained on the user's own images."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from labelquorum.data.items import Image
from labelquorum.encoders.pretrained import distortion, pixels_of
from labelquorum.nn.layers import mlp, nt_xent
from labelquorum.nn.training import Schedule, Step, train

SIDE = 32
WIDTHS = (32, 64, 128, 256)
SCHEDULE = Schedule(epochs=100, min_steps=100, max_steps=10**9, batch_size=256, learning_rate=0.001)


class Residual(nn.Module):
    """Halves the resolution. Group norm keeps an image's features free of its batch."""

    def __init__(self, n_in: int, n_out: int) -> None:
        super().__init__()
        self.shortcut = nn.Conv2d(n_in, n_out, 1, stride=2)
        self.body = nn.Sequential(
            nn.Conv2d(n_in, n_out, 3, stride=2, padding=1),
            nn.GroupNorm(8, n_out),
            nn.ReLU(),
            nn.Conv2d(n_out, n_out, 3, padding=1),
            nn.GroupNorm(8, n_out),
        )

    def forward(self, pixels: Tensor) -> Tensor:
        return (self.body(pixels) + self.shortcut(pixels)).relu()


def backbone() -> nn.Sequential:
    blocks = map(Residual, WIDTHS, WIDTHS[1:], strict=False)
    return nn.Sequential(
        nn.Conv2d(3, WIDTHS[0], 3, padding=1),
        nn.ReLU(),
        *blocks,
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
    )


def fit(images: list[Image], device: str, schedule: Schedule = SCHEDULE) -> np.ndarray:
    """Train the backbone, and return its weights as one vector."""
    pixels, distort = pixels_of(images, SIDE).to(device), distortion(SIDE, smallest_crop=0.2)
    network = nn.Sequential(backbone(), nn.BatchNorm1d(WIDTHS[-1]), mlp(WIDTHS[-1], 256, 128)).to(
        device
    )

    def loss(step: Step) -> dict[str, Tensor]:
        views = distort(pixels[step.rows].repeat(2, 1, 1, 1) / 255)
        return {"loss": nt_xent(network(views - 0.5), temperature=0.5)}

    train("SimCLR", network, loss, len(images), schedule)
    return parameters_to_vector(network[0].parameters()).detach().cpu().numpy()


@torch.no_grad()
def encode(
    weights: np.ndarray, images: list[Image], device: str, distort: bool = False
) -> np.ndarray:
    network = backbone().to(device)
    vector_to_parameters(torch.tensor(weights, device=device), network.parameters())
    prepare = distortion(SIDE, smallest_crop=0.5) if distort else nn.Identity()
    batches = pixels_of(images, SIDE).split(512)
    return (
        torch.cat([network(prepare(batch.to(device) / 255) - 0.5) for batch in batches])
        .cpu()
        .numpy()
    )

"""Deep Graph Infomax (Velickovic et al., 2019), and Graph InfoClust's term on top of it."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from labelquorum.common.geometry import diffusion
from labelquorum.nn.training import Schedule, Step, train

MixIn = Callable[[Tensor, Tensor, Tensor], Tensor]

WIDTH = 256
SCHEDULE = Schedule(min_steps=150, batch_size=4096, learning_rate=0.001)


def layer(n_features: int) -> nn.Sequential:
    """Return one graph convolution, for attributes that are already averaged over neighbours."""
    return nn.Sequential(nn.Linear(n_features, WIDTH), nn.PReLU(WIDTH))


def fit(
    attributes: np.ndarray,
    edges: sp.csr_array,
    device: str,
    mix_in: MixIn | None = None,
) -> np.ndarray:
    """Train the layer, and return its weights as one vector.

    `mix_in(loss, real, corrupted)` may change the loss.
    """
    step_matrix, encoder = diffusion(edges), layer(attributes.shape[1])
    real = torch.from_numpy(step_matrix @ attributes).to(device)
    discriminator = nn.Linear(WIDTH, WIDTH, bias=False)
    model = nn.ModuleList([encoder, discriminator]).to(device)

    def loss(step: Step) -> dict[str, Tensor]:
        """Tell real nodes from those with shuffled attributes, by a summary of the graph."""
        shuffled = attributes[torch.randperm(len(attributes)).numpy()]
        positive = encoder(real[step.rows])
        negative = encoder(torch.from_numpy(step_matrix[step.rows] @ shuffled).to(device))
        summary = discriminator(positive.mean(0).sigmoid())
        value = F.softplus(-positive @ summary).mean() + F.softplus(negative @ summary).mean()
        return {"loss": mix_in(value, positive, negative) if mix_in else value}

    train("DGI", model, loss, len(attributes), SCHEDULE)
    return parameters_to_vector(encoder.parameters()).detach().cpu().numpy()


@torch.no_grad()
def encode(weights: np.ndarray, attributes: np.ndarray, edges: sp.csr_array) -> np.ndarray:
    encoder = layer(attributes.shape[1])
    vector_to_parameters(torch.tensor(weights), encoder.parameters())
    return encoder(torch.from_numpy(diffusion(edges) @ attributes)).numpy()

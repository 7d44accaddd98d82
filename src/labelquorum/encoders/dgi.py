"""Deep Graph Infomax (Velickovic et al., 2019), and Graph InfoClust's term on top of it."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from labelquorum.common.geometry import diffusion
from labelquorum.errors import import_extra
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
    corrupted = real
    library = import_extra("torch_geometric.nn", "graphs")
    model = library.DeepGraphInfomax(
        WIDTH,
        encoder,
        summary=lambda hidden, *_: hidden.mean(0).sigmoid(),
        corruption=lambda _: corrupted,
    ).to(device)

    def loss(step: Step) -> dict[str, Tensor]:
        nonlocal corrupted
        shuffled = attributes[torch.randperm(len(attributes)).numpy()]
        corrupted = torch.from_numpy(step_matrix[step.rows] @ shuffled).to(device)
        positive, negative, summary = model(real[step.rows])
        value = model.loss(positive, negative, summary)
        return {"loss": mix_in(value, positive, negative) if mix_in else value}

    train("DGI", model, loss, len(attributes), SCHEDULE)
    return parameters_to_vector(encoder.parameters()).detach().cpu().numpy()


@torch.no_grad()
def encode(weights: np.ndarray, attributes: np.ndarray, edges: sp.csr_array) -> np.ndarray:
    encoder = layer(attributes.shape[1])
    vector_to_parameters(torch.tensor(weights), encoder.parameters())
    return encoder(torch.from_numpy(diffusion(edges) @ attributes)).numpy()

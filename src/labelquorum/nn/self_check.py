"""Checks the kernel and a replayed step on a GPU, before a run trusts them."""

from typing import Any

import numpy as np
import torch

from labelquorum.nn.replay import Replay, Terms
from labelquorum.ops import _kernel, draws, gumbel_peer_loss, reference

SHAPE = 32, 3, 20  # rows, sources and classes
SETTINGS: dict[str, Any] = {"tau": 0.5, "alpha": 0.4, "floor": 0.2}
TOLERANCE = 1e-3


def check_training(card: str) -> None:
    """Raise a RuntimeError unless a plain step and a replayed one both match the reference."""
    if card != "cpu" and not _kernel.has_cuda:
        raise RuntimeError("the kernel was built without CUDA; set CUDA_HOME and install again")
    generator = torch.Generator().manual_seed(0)
    logits, votes = (torch.randn(size, generator=generator) for size in (SHAPE[::2], SHAPE))
    logits_on_card, votes_on_card = logits.to(card), votes.to(card)

    def step(rows: Any, seed: Any) -> Terms:
        chosen = logits_on_card.index_select(0, torch.as_tensor(rows, device=card)).requires_grad_()
        return _summary(gumbel_peer_loss(chosen, votes_on_card, seed=seed, **SETTINGS), chosen)

    replay = Replay(torch.device(card))
    with torch.enable_grad():
        for seed, what in enumerate(["the kernel", "a step replayed from a CUDA graph"]):
            rows = np.roll(np.arange(len(logits)), seed)
            chosen = logits[rows.tolist()].requires_grad_()
            losses = reference.gumbel_peer_loss(chosen, votes, *draws(seed, SHAPE), **SETTINGS)
            found = replay(step, rows, seed, phase="check")
            for name, expected in _summary(losses, chosen).items():
                if not torch.isclose(found[name].cpu(), expected, rtol=TOLERANCE):
                    raise RuntimeError(f"{what} gives a wrong {name}")


def _summary(losses: torch.Tensor, logits: torch.Tensor) -> Terms:
    (gradient,) = torch.autograd.grad(losses.sum(), logits)
    return {"loss": losses.detach().sum(), "gradient": (gradient * logits.detach()).abs().sum()}

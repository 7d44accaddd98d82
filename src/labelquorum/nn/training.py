"""The one training loop, for the sources, the encoders, IDNC and CCNC."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from labelquorum.common.progress import track
from labelquorum.errors import InputError
from labelquorum.nn.replay import Replay, Terms

CURVE_POINTS = 25


@dataclass(frozen=True)
class Schedule:
    """Adam for `epochs` passes over the items, but for at least `min_steps` batches."""

    __pydantic_config__: ClassVar = {"extra": "forbid", "allow_inf_nan": False}

    epochs: float = 0.0
    min_steps: int = 200
    max_steps: int = 600
    batch_size: int = 512
    learning_rate: float = 0.003
    weight_decay: float = 0.0

    def __post_init__(self) -> None:
        self.require("at least 0", lambda x: x >= 0, "epochs", "weight_decay")
        self.require("above 0", lambda x: x > 0, "min_steps", "max_steps", "learning_rate")
        self.require("at least 2", lambda x: x >= 2, "batch_size")

    def require(self, rule: str, holds: Callable[[float], bool], *names: str) -> None:
        for name in names:
            if not holds(getattr(self, name)):
                raise InputError(f"{name} must be {rule}, not {getattr(self, name)}")

    def steps(self, n_items: int) -> int:
        return max(self.min_steps, round(self.epochs * n_items / self.batch(n_items)))

    def batch(self, n_items: int) -> int:
        """A small batch is mostly overhead, so past `max_steps` it grows, up to eightfold."""
        wanted = round(self.epochs * n_items / self.max_steps)
        return min(max(self.batch_size, wanted), 8 * self.batch_size)


@dataclass(frozen=True)
class Step:
    """While a CUDA graph is captured, `rows` and `seed` are tensors on the device."""

    rows: Any  # the batch, in random order
    index: int
    progress: float  # from 0 to 1
    seed: Any  # for the kernel


class AdamW:
    """Steps a module's parameters by `torch.optim`'s fused AdamW.

    It calls the functional form, as the class imports PyTorch's compiler, which takes seconds.
    """

    def __init__(self, module: nn.Module, betas: tuple[float, float], decay: float = 0.0) -> None:
        self.parameters: list[Tensor] = list(module.parameters())
        self.means = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.squares = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.counts = [parameter.new_zeros(()) for parameter in self.parameters]
        self.options: dict[str, Any] = {"beta1": betas[0], "beta2": betas[1], "weight_decay": decay}
        self.options |= {"eps": 1e-8, "amsgrad": False, "maximize": False, "fused": True}

    def step(self, loss: Tensor, rate: float | Tensor) -> None:
        found = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        gradients = [gradient.contiguous() for gradient in found]  # the fused step ignores strides
        with torch.no_grad():
            adamw(
                self.parameters,
                gradients,
                self.means,
                self.squares,
                [],
                self.counts,
                lr=rate,
                **self.options,
            )


def train(
    name: str,
    module: nn.Module,
    loss: Callable[[Step], Terms],
    n_items: int,
    schedule: Schedule,
    momentum: float = 0.9,
    prepare: Callable[[Step], Hashable] = lambda _: None,
) -> pd.DataFrame:
    """Minimise `loss(step)["loss"]`, and leave `module` in evaluation mode.

    `prepare(step)` is called before each step, and may name its phase for `Replay`.
    Returns the curve of everything that `loss` reports, with the columns name, step and value.
    """
    optimiser = AdamW(module, (momentum, 0.999), schedule.weight_decay)
    steps, first_seed = schedule.steps(n_items), int(torch.randint(2**62, ()))
    batches, window, curves = _batches(n_items, schedule.batch(n_items)), [], []
    replay = Replay(optimiser.counts[0].device)

    def advance(index: int, rows: Any, seed: Any) -> Terms:
        terms = loss(Step(rows, index, index / steps, seed))
        optimiser.step(terms["loss"], schedule.learning_rate)
        # An autograd graph that outlived its step would tie the next capture to this stream.
        return {name: term.detach() for name, term in terms.items()}

    module.train()
    for index in track(range(steps), name):
        step = Step(next(batches), index, index / steps, first_seed + index)
        terms = replay(partial(advance, index), step.rows, step.seed, prepare(step))
        window.append([*terms.values()])
        if len(window) * CURVE_POINTS >= steps or index + 1 == steps:
            means = [torch.stack(values).mean().item() for values in zip(*window, strict=True)]
            if not np.isfinite(means).all():
                raise InputError(f"{name} diverged at step {index + 1}: lower its learning_rate")
            curves += [(key, index + 1, mean) for key, mean in zip(terms, means, strict=True)]
            window.clear()
    module.eval()
    return pd.DataFrame(curves, columns=["name", "step", "value"])


def _batches(n_items: int, size: int) -> Iterator[np.ndarray]:
    while True:
        yield from np.array_split(torch.randperm(n_items).numpy(), max(1, round(n_items / size)))

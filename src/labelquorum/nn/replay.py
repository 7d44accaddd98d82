"""On a GPU a training step is a hundred small launches. A CUDA graph makes them one."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import torch
from torch import Tensor

Terms = dict[str, Tensor]
Work = Callable[[Any, Any], Terms]  # of the rows and the seed


def can_capture(device: torch.device) -> bool:
    return device.type == "cuda"


class Graph:
    """`work`, captured with its rows and seed in tensors."""

    def __init__(self, work: Work, n_rows: int, device: torch.device) -> None:
        self.rows = torch.zeros(n_rows, dtype=torch.int64, device=device)
        self.seed, self.graph = self.rows.new_zeros(()), torch.cuda.CUDAGraph()
        with torch.cuda.device(device), torch.cuda.graph(self.graph, stream=torch.cuda.Stream()):
            self.terms = work(self.rows, self.seed)

    def __call__(self, rows: np.ndarray, seed: int) -> Terms:
        self.rows.copy_(torch.from_numpy(rows), non_blocking=True)
        self.seed.fill_(seed)
        self.graph.replay()
        copies = torch.stack([*self.terms.values()])  # as the next replay overwrites them
        return dict(zip(self.terms, copies, strict=True))


class Replay:
    """Runs the first step of each phase and batch size, captures the second, and replays that.

    Within a phase the work may vary only with its rows and seed, and with tensors that change in
    place. A phase of None is never captured.
    """

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.graphs: dict[Hashable, Graph | None] = {}

    def __call__(self, work: Work, rows: np.ndarray, seed: int, phase: Hashable) -> Terms:
        if phase is None or not can_capture(self.device):
            return work(rows, seed)
        key = phase, len(rows)
        if key not in self.graphs:
            self.graphs[key] = None
            return work(rows, seed)  # which fills the caches, ours and the libraries'
        graph = self.graphs[key] = self.graphs[key] or Graph(work, len(rows), self.device)
        return graph(rows, seed)

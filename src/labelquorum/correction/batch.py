"""A batch of votes as the kernel takes them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from labelquorum.data.votes import Votes

SPARSE = 6  # votes that could be cast for each that is, past which the kernel takes pairs


@dataclass(frozen=True)
class Batch:
    features: Tensor  # (B, D)
    pairs: Tensor  # (V, 2) the row and the source of each vote
    log_votes: Tensor  # (V, C)
    counts: Tensor  # (M,) votes per source

    @property
    def is_dense(self) -> bool:
        return self.pairs.shape[0] == self.features.shape[0] * self.counts.shape[0]

    @cached_property
    def coverage(self) -> Tensor:
        """The (M,) share of the rows that each source voted on."""
        return self.counts / self.features.shape[0]

    @cached_property
    def for_kernel(self) -> dict[str, Any]:
        """The votes as the kernel's keyword arguments. The dense form saves two sorts a call."""
        shape = len(self.features), len(self.counts), self.log_votes.shape[1]
        if self.is_dense:
            return {"source_logits": self.log_votes.view(shape)}
        if shape[0] * shape[1] > SPARSE * len(self.pairs):
            return {"source_logits": self.log_votes, "pairs": self.pairs, "n_sources": shape[1]}
        abstentions = self.log_votes.new_full(shape, -torch.inf)
        return {"source_logits": abstentions.index_put_(self.pairs.unbind(1), self.log_votes)}


class Batches:
    """The voted items, with their features and votes resident on the device."""

    def __init__(self, features: Tensor, votes: Votes) -> None:
        arrays = (votes.voted, np.r_[votes.starts[votes.voted], len(votes.item)], votes.source)
        self.items, self.starts, self.sources = (
            torch.from_numpy(a).to(features.device) for a in arrays
        )
        self.features, self.n_sources = features, votes.n_sources
        self.log_votes = torch.from_numpy(votes.probabilities).to(features.device).log()
        self.is_dense = len(votes.item) == len(votes.voted) * votes.n_sources
        self.dense_pairs: dict[int, tuple[Tensor, Tensor]] = {}

    def __len__(self) -> int:
        return len(self.items)

    def take(self, chosen: np.ndarray | Tensor) -> Batch:
        """Return the batch of the `chosen` rows, which count among the voted items."""
        rows, n_rows = torch.as_tensor(chosen, device=self.items.device), len(chosen)
        features = self.features.index_select(0, self.items.index_select(0, rows))
        if self.is_dense and n_rows in self.dense_pairs:
            log_votes = self.log_votes.view(len(self), -1).index_select(0, rows)
            pairs, counts = self.dense_pairs[n_rows]
            return Batch(features, pairs, log_votes.view(len(pairs), -1), counts)
        ends = self.starts[1:].index_select(0, rows)
        lengths = ends - self.starts.index_select(0, rows)
        row = torch.repeat_interleave(lengths)
        kept = (ends - lengths.cumsum(0)).index_select(0, row)
        kept += torch.arange(len(row), device=row.device)
        sources = self.sources.index_select(0, kept)
        pairs = torch.stack([row, sources], 1)
        counts = sources.bincount(minlength=self.n_sources).float()
        if self.is_dense:
            self.dense_pairs[n_rows] = pairs, counts
        return Batch(features, pairs, self.log_votes.index_select(0, kept), counts)

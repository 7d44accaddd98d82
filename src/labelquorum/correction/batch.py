"""A batch of votes as the kernel takes them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from labelquorum.data.votes import Votes


@dataclass(frozen=True)
class Batch:
    features: Tensor  # (B, D)
    pairs: Tensor  # (V, 2) the row and the source of each vote
    log_votes: Tensor  # (V, C)
    counts: Tensor  # (M,) votes per source

    @classmethod
    def take(cls, features: Tensor, votes: Votes, items: np.ndarray) -> "Batch":
        votes = votes.of_items(items)
        arrays = (items, np.stack([votes.item, votes.source], 1), votes.probabilities, votes.counts)
        rows, pairs, probabilities, counts = (
            torch.from_numpy(a).to(features.device) for a in arrays
        )
        return cls(features.index_select(0, rows), pairs, probabilities.log(), counts.float())

    def for_kernel(self) -> dict[str, Any]:
        """The votes as keyword arguments. Where nobody abstains, the dense form saves two sorts."""
        n_rows, n_sources = len(self.features), len(self.counts)
        if len(self.pairs) == n_rows * n_sources:
            return {"source_logits": self.log_votes.view(n_rows, n_sources, -1)}
        return {"source_logits": self.log_votes, "pairs": self.pairs, "n_sources": n_sources}

"""The trained classifier, as plain arrays."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from torch import nn


@dataclass(frozen=True)
class Classifier:
    """One hidden ReLU layer. Weights are (out, in)."""

    hidden_weight: np.ndarray
    hidden_bias: np.ndarray
    output_weight: np.ndarray
    output_bias: np.ndarray

    @classmethod
    def of(cls, network: nn.Module) -> "Classifier":
        return cls(*(parameter.detach().cpu().numpy() for parameter in network.parameters()))

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        """(N, D) to (N, C)."""
        logits = [
            np.maximum(rows @ self.hidden_weight.T + self.hidden_bias, 0) @ self.output_weight.T
            for rows in np.array_split(features, len(features) // 8192 + 1)
        ]
        return softmax(np.concatenate(logits) + self.output_bias, axis=1)

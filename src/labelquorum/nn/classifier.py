"""The trained classifier, as plain arrays."""

from collections.abc import Sequence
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

    @classmethod
    def mean(cls, members: Sequence["Classifier"]) -> "Classifier":
        """Return one wide network whose logits are the mean of the members'."""
        return cls(
            np.vstack([member.hidden_weight for member in members]),
            np.hstack([member.hidden_bias for member in members]),
            np.hstack([member.output_weight for member in members]) / len(members),
            np.mean([member.output_bias for member in members], axis=0),
        )

    def logits(self, features: np.ndarray) -> np.ndarray:
        """Map (N, D) features to (N, C) logits."""
        logits = [
            np.maximum(rows @ self.hidden_weight.T + self.hidden_bias, 0) @ self.output_weight.T
            for rows in np.array_split(features, len(features) // 8192 + 1)
        ]
        return np.concatenate(logits) + self.output_bias

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        return softmax(self.logits(features), axis=1)

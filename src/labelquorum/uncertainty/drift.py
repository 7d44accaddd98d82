"""How far a batch lies from the data that the model was fitted on."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from labelquorum.common.geometry import one_hot, shares

FAR = 0.99  # the quantile of the fitted items' distances past which an item is far
LEAST_ITEMS = 50  # for a warning
SHARES_MOVED, CONFIDENCE_FELL, MANY_FAR = 0.1, 0.15, 0.1


@dataclass(frozen=True)
class Reference:
    """The fitted data, as the model sees it."""

    shares: np.ndarray  # (C,)
    confidence: float  # the mean highest probability
    centres: np.ndarray  # (C, D)
    typical: float  # the median distance to the centre of an item's class
    far: float  # in multiples of that

    @classmethod
    def of(cls, features: np.ndarray, probabilities: np.ndarray) -> "Reference":
        labels = probabilities.argmax(1)
        members = one_hot(labels, probabilities.shape[1])
        centres = shares(members.T) @ features
        distances = np.linalg.norm(features - centres[labels], axis=1)
        typical, far = map(float, np.quantile(distances, [0.5, FAR]).clip(1e-6))
        return cls(
            members.mean(0), float(probabilities.max(1).mean()), centres, typical, far / typical
        )

    def distance(self, features: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return each item's distance to its class's centre, which is 1 for a typical fitted
        item."""
        offsets = features - self.centres[labels]
        return np.sqrt(np.einsum("ij,ij->i", offsets, offsets)) / self.typical

    def drift(self, classes: list[str], parts: Iterable[pd.DataFrame]) -> dict[str, Any]:
        """Compare the parts of a batch's labels table with the fit. An empty batch gives
        nothing."""
        counts, sums = np.zeros(len(classes)), np.zeros(3)
        for part in parts:
            p, distance = part[[f"p_{name}" for name in classes]].to_numpy(), part["distance"]
            counts += np.bincount(p.argmax(1), minlength=len(classes))
            sums += [p.max(1).sum(), distance.sum(), (distance > self.far).sum()]
        n_items = counts.sum()
        if not n_items:
            return {}
        confidence, mean_distance, far = (sums / n_items).tolist()
        moved = float(np.abs(counts / n_items - self.shares).sum() / 2)
        by_chance = np.sqrt(self.shares * (1 - self.shares) / n_items).sum()  # 2.5 times its mean
        alarms = {
            "class_shares": moved > SHARES_MOVED + by_chance,
            "confidence": confidence < self.confidence - CONFIDENCE_FELL,
            "distance": far > MANY_FAR,
        }
        return {
            "class_shares": {
                "moved": moved,
                "fitted": dict(zip(classes, self.shares.tolist(), strict=True)),
                "batch": dict(zip(classes, (counts / n_items).tolist(), strict=True)),
            },
            "confidence": {"fitted": self.confidence, "batch": confidence},
            "distance": {"mean": mean_distance, "far": far},
            "drifted": [name for name, up in alarms.items() if up and n_items >= LEAST_ITEMS],
        }

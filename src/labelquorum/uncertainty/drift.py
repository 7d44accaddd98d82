"""How far a batch lies from the data that the model was fitted on."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from labelquorum.common.geometry import one_hot, sample_rows, shares
from labelquorum.uncertainty.neighbours import nearest_others

FAR = 0.99  # the quantile of the fitted items' distances past which an item is far
LEAST_ITEMS = 50  # for a warning
SHARES_MOVED, CONFIDENCE_FELL, MANY_FAR = 0.1, 0.15, 0.1

NOVELTY_ROSE, CHANCE = 0.08, 0.001  # Kolmogorov and Smirnov's statistic, and its p-value
WORK, POINTS = 200_000_000, (500, 2000)  # fitted items x stored points; the least and the most
ROUNDING = 0.9999  # so that items as far apart as the fitted ones do not count as further
LEVELS = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class FittedSample:
    """Some fitted items. A new kind of item lies far from them, even if it is near a centre."""

    points: np.ndarray  # (n, D)
    distances: np.ndarray  # (n,) of each from its nearest others, sorted

    @classmethod
    def of(cls, points: np.ndarray, n_fitted: int) -> "FittedSample":
        """Keep fewer points for a large fit, whose batches are likely to be large too."""
        points = points[sample_rows(len(points), int(np.clip(WORK // n_fitted, *POINTS)))]
        return cls(points, np.sort(nearest_others(points, points)[0].mean(1)))

    def novelty(self, points: np.ndarray) -> np.ndarray:
        """Return the share of the fitted items that are nearer to their neighbours than each is."""
        if not len(points):
            return np.zeros(0, np.float32)
        distances = nearest_others(points, self.points)[0].mean(1) * ROUNDING
        return (self.distances.searchsorted(distances) / len(self.distances)).astype(np.float32)

    def rise(self, counts: np.ndarray) -> dict[str, float]:
        """Test whether a batch's novelty is higher, given its count above each of `LEVELS`."""
        own, n_items = self.novelty(self.points), counts[0]
        excess = float((counts / n_items - (own >= LEVELS[:, None]).mean(1)).max())
        size = n_items * len(own) / (n_items + len(own))
        return {"excess": excess, "p_value": float(np.exp(-2 * size * excess**2))}


@dataclass(frozen=True)
class Reference:
    """The fitted data, as the model sees it."""

    shares: np.ndarray  # (C,)
    confidence: float  # the mean highest probability
    centres: np.ndarray  # (C, D)
    typical: float  # the median distance to the centre of an item's class
    far: float  # in multiples of that
    sample: FittedSample | None = None  # none in formats 2 and 3

    @classmethod
    def of(
        cls, features: np.ndarray, probabilities: np.ndarray, sample: FittedSample
    ) -> "Reference":
        labels = probabilities.argmax(1)
        members = one_hot(labels, probabilities.shape[1])
        centres = shares(members.T) @ features
        distances = np.linalg.norm(features - centres[labels], axis=1)
        typical, far = map(float, np.quantile(distances, [0.5, FAR]).clip(1e-6))
        return cls(
            members.mean(0),
            float(probabilities.max(1).mean()),
            centres,
            typical,
            far / typical,
            sample,
        )

    def distance(self, features: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return each item's distance to its class's centre, which is 1 for a typical fitted
        item."""
        offsets = features - self.centres[labels]
        return np.sqrt(np.einsum("ij,ij->i", offsets, offsets)) / self.typical

    def drift(self, classes: list[str], parts: Iterable[pd.DataFrame]) -> dict[str, Any]:
        """Compare the parts of a batch's labels table with the fit. An empty batch gives
        nothing."""
        counts, sums, novel = np.zeros(len(classes)), np.zeros(3), np.zeros(len(LEVELS))
        for part in parts:
            p, distance = part[[f"p_{name}" for name in classes]].to_numpy(), part["distance"]
            counts += np.bincount(p.argmax(1), minlength=len(classes))
            sums += [p.max(1).sum(), distance.sum(), (distance > self.far).sum()]
            if self.sample:
                novel += (part["novelty"].to_numpy() >= LEVELS[:, None]).sum(1)
        n_items = counts.sum()
        if not n_items:
            return {}
        confidence, mean_distance, far = (sums / n_items).tolist()
        moved = float(np.abs(counts / n_items - self.shares).sum() / 2)
        by_chance = np.sqrt(self.shares * (1 - self.shares) / n_items).sum()  # 2.5 times its mean
        rise = self.sample.rise(novel) if self.sample else {}
        alarms = {
            "class_shares": moved > SHARES_MOVED + by_chance,
            "confidence": confidence < self.confidence - CONFIDENCE_FELL,
            "distance": far > MANY_FAR,
            "novelty": rise and rise["excess"] > NOVELTY_ROSE and rise["p_value"] < CHANCE,
        }
        return {
            "class_shares": {
                "moved": moved,
                "fitted": dict(zip(classes, self.shares.tolist(), strict=True)),
                "batch": dict(zip(classes, (counts / n_items).tolist(), strict=True)),
            },
            "confidence": {"fitted": self.confidence, "batch": confidence},
            "distance": {"mean": mean_distance, "far": far},
            "novelty": rise,
            "drifted": [name for name, up in alarms.items() if up and n_items >= LEAST_ITEMS],
        }

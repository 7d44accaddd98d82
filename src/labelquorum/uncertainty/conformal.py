"""Split conformal prediction, from gold or from candidate sets."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from labelquorum.common.geometry import one_hot
from labelquorum.uncertainty.venn import calibrated_confidence

ROUNDING = 1e-9  # 10 * (1 - 0.9) is a hair under 1


def conformity(probabilities: np.ndarray) -> np.ndarray:
    """Return the (N, C) probabilities, but 2 for the likeliest class. So no set is empty, and what
    that adds to the coverage is saved on the other classes."""
    scores = probabilities.astype(np.float32)
    scores[np.arange(len(scores)), scores.argmax(1)] = 2
    return scores


def labels_needed(coverage: float, skipped: int = 0) -> int:
    """Return the least number of labels, beside the `skipped` rows. With fewer, only the set of all
    classes keeps the promise."""
    return math.ceil((skipped + 1 - ROUNDING) / (1 - coverage)) - 1 - skipped


@dataclass(frozen=True)
class Calibration:
    """How the scores treated n labels that had no part in making them."""

    conformity: np.ndarray  # (n,) of the gold label, or of the worst candidate
    label: np.ndarray  # (n,) the gold, or -1 for a candidate set
    confidence: np.ndarray  # (n,) the highest probability
    exact: bool = True  # whether their items were treated just as those that get the sets
    # (s,) the highest probability of each row that was drawn with them, but that got no answer
    skipped: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))

    @classmethod
    def of(cls, probabilities: np.ndarray, labels: np.ndarray, exact: bool = True) -> "Calibration":
        """`labels` is (n,) gold classes, or (n, C) boolean candidate sets."""
        if labels.ndim == 1:
            gold, members = labels, one_hot(labels, probabilities.shape[1]) > 0
        else:
            gold, members = np.full(len(labels), -1), labels
        worst = conformity(probabilities).min(1, where=members, initial=2)
        return cls(worst, gold, probabilities.max(1), exact)

    @classmethod
    def of_sample(
        cls, probabilities: np.ndarray, gold: np.ndarray, drawn: np.ndarray
    ) -> "Calibration":
        """Calibrate on the (N,) `drawn` items, of which those with a `gold` of -1 were skipped."""
        answered = drawn & (gold >= 0)
        found = cls.of(probabilities[answered], gold[answered])
        return replace(found, skipped=probabilities[drawn & ~answered].max(1))

    @property
    def has_gold(self) -> bool:
        return bool((self.label >= 0).all())

    def groups(self, n_classes: int, per_class: bool) -> list[np.ndarray]:
        """Return the scores behind each class's threshold, or behind the one for all."""
        if per_class:
            return [self.conformity[self.label == label] for label in range(n_classes)]
        return [self.conformity]

    def sets(self, probabilities: np.ndarray, coverage: float, per_class: bool) -> np.ndarray:
        """Return (N, C) boolean label sets. Ties are kept, which can only add coverage.

        A skipped row counts as one whose set misses, whatever its class.
        """

        def threshold(scores: np.ndarray) -> float:
            unknown = np.full(len(self.skipped) + 1, -np.inf)
            missed = math.floor((len(scores) + len(unknown)) * (1 - coverage) + ROUNDING)
            return np.r_[unknown, np.sort(scores), 2][missed]

        groups = self.groups(probabilities.shape[1], per_class)
        return conformity(probabilities) >= np.array(list(map(threshold, groups)))

    def confidences(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the (N, 3) chance that the likeliest class is right, with a lower and an upper
        bound."""
        return calibrated_confidence(self.confidence, self.conformity > 1, probabilities.max(1))

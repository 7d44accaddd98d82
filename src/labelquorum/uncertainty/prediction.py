"""What is said of each item, and what is promised of it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from labelquorum.uncertainty.conformal import Calibration, labels_needed


@dataclass(frozen=True)
class Prediction:
    probabilities: np.ndarray  # (N, C)
    confidence: np.ndarray  # (N, 1); once gold has calibrated it, (N, 3) with its bounds
    sets: np.ndarray | None = None  # (N, C) boolean
    accepted: np.ndarray | None = None  # (N,) boolean, if `accept` was set

    @classmethod
    def of(
        cls,
        probabilities: np.ndarray,
        calibration: Calibration | None,
        coverage: float,
        per_class: bool,
    ) -> "Prediction":
        confidence = probabilities.max(1, keepdims=True)
        if calibration is None:
            return cls(probabilities, confidence)
        if calibration.has_gold:
            confidence = calibration.confidences(probabilities)
        return cls(probabilities, confidence, calibration.sets(probabilities, coverage, per_class))

    @property
    def labels(self) -> np.ndarray:
        return self.probabilities.argmax(1)


def guarantee(
    n_classes: int, coverage: float, per_class: bool, **calibrations: Calibration | None
) -> dict[str, Any]:
    """Return the entry of `metrics.json`, by kind of item; empty if nothing is promised."""
    kinds = {
        kind: {
            "labels": min(map(len, calibration.groups(n_classes, per_class))),
            "from": "gold" if calibration.has_gold else "candidates",
            "exact": calibration.exact,
            "skipped": len(calibration.skipped),
        }
        for kind, calibration in calibrations.items()
        if calibration
    }
    asked = {"level": coverage, "per_class": per_class, "labels_needed": labels_needed(coverage)}
    return asked | {"items": kinds} if kinds else {}


def explain(promised: dict[str, Any]) -> list[str]:
    """Return a guarantee in words, for the summary and the report."""
    how = "fill in the review's random rows (use = calibrate), and pass it back as gold."
    if not promised:
        return [
            "Confidence is not calibrated, and no coverage is promised. "
            f"For calibrated confidence and prediction sets, {how}"
        ]
    lines, each = [], " of each class" if promised["per_class"] else ""
    for kind, basis in promised["items"].items():
        items = "fitted items" if kind == "fitted" else "held-out and new items"
        count, skipped = basis["labels"], basis["skipped"]
        needed = labels_needed(promised["level"], skipped)
        level = f"{100 * promised['level']:g}%{each}"
        if count >= needed:
            strength = "guaranteed" if basis["exact"] else "approximately"
            what = "gold labels" if basis["from"] == "gold" else "candidate sets"
            lines.append(
                f"label_set holds the true label for {level} of {items}: {strength}, "
                f"from {'at least ' if each else ''}{count:,} {what}{each}."
            )
        else:
            full = "every class with fewer" if each else "every class"
            why = f", as {skipped:,} skipped rows count as misses" if skipped else ""
            lines.append(
                f"Covering {level} of {items} needs {needed} labels{each} that calibrate{why}, and "
                f"there are {'as few as ' if each else ''}{count}: label_set holds {full}."
            )
    if all(basis["from"] == "gold" for basis in promised["items"].values()):
        return [*lines, "Confidence is calibrated by the same gold."]
    return [*lines, f"Confidence is not calibrated. For that, {how}"]


def labels_table(
    items: pd.DataFrame,
    classes: list[str],
    prediction: Prediction,
    is_answer: np.ndarray | None = None,
) -> pd.DataFrame:
    """Return a row for each item. In a fit, `is_answer` marks the labels that people gave."""
    names, bounded = pa.array(classes), ["confidence", "confidence_lower", "confidence_upper"]
    table = {"id": items["id"].array, "label": names.take(prediction.labels).to_pandas().array}
    table |= dict(zip(bounded, prediction.confidence.T, strict=False))
    table["held_out"] = items["held_out"].array
    if is_answer is not None:
        table["origin"] = pa.array(["model", "gold"]).take(is_answer.astype(int)).to_pandas().array
    if prediction.accepted is not None:
        table["accepted"] = prediction.accepted
    sets = prediction.sets
    if sets is not None:
        starts = np.r_[0, sets.sum(1).cumsum()]
        lists = pa.LargeListArray.from_arrays(starts, names.take(sets.nonzero()[1]))
        table["label_set"] = lists.to_pandas().array
    table |= {f"p_{name}": p for name, p in zip(classes, prediction.probabilities.T, strict=True)}
    return pd.DataFrame(table)

"""Marks the labels that can be used unseen: with 90% confidence, a chosen share of them is right.

This is Learn then Test (Angelopoulos et al., 2021). Each threshold on the highest probability is
tested on the gold above it, and the lowest that passes is taken. The tests share their risk in the
way that is exact for the worst case, where every threshold just misses the level.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.stats import binom, hypergeom

from labelquorum.uncertainty.conformal import Calibration

RISK = 0.1
MAX_THRESHOLDS = 400
BISECTIONS = 12


def gold_needed(level: float) -> int:
    """Return the least number of gold labels that can show `level`, if the model gets all right."""
    return math.ceil(math.log(RISK) / math.log(level))


def accepted_labels(
    calibration: Calibration | None, probabilities: np.ndarray, level: float, *, only_these: bool
) -> np.ndarray:
    """Return an (N,) mask of the labels to accept, from their (N, C) probabilities.

    With `only_these`, the level holds among just these items. Otherwise it is the rate over all
    that are like the calibration's, and no item's answer depends on the others. A row that the
    reviewer skipped counts as an error.
    """
    scores = probabilities.max(1)
    if calibration is None or not calibration.has_gold or not len(calibration.label):
        return np.zeros(len(scores), bool)
    seen = np.r_[calibration.confidence, calibration.skipped]
    is_wrong = np.r_[calibration.conformity <= 1, np.ones(len(calibration.skipped), bool)]
    order = np.argsort(-seen)
    descending = np.r_[seen[order], -np.inf]

    ranks = np.geomspace(1, len(seen), MAX_THRESHOLDS).round().astype(int)
    sizes = np.unique(np.searchsorted(-descending, -descending[ranks - 1], "right"))  # whole ties
    thresholds, errors = descending[sizes], is_wrong[order].cumsum()[sizes - 1]
    if only_these:
        above = len(scores) - np.sort(scores).searchsorted(thresholds, "right")
        too_many = np.floor((1 - level) * above).astype(int) + 1
        p_values = hypergeom.cdf(errors, sizes + above, errors + too_many, sizes)
    else:
        p_values = binom.cdf(errors, sizes, 1 - level)
    passed = p_values < _risk_of_each(tuple(sizes.tolist()), level)
    return scores > thresholds[passed].min(initial=np.inf)


@lru_cache(maxsize=16)  # a batch asks once for each part, and a server for each request
def _risk_of_each(sizes: tuple[int, ...], level: float) -> float:
    """Return the p-value to test at, so that any of the nested samples of these `sizes` passes with
    a chance of at most `RISK` if their labels are right at just the rate `level`."""
    width = int(binom.ppf(RISK, sizes[-1], 1 - level)) + 1  # with more errors, no sample passes
    added = [
        binom.pmf(np.arange(min(step + 1, width)), step, 1 - level)
        for step in map(int, np.diff(sizes, prepend=0))
    ]

    def chance_that_any_passes(risk: float) -> float:
        by_errors, passed = np.ones(1), 0.0  # the chance of each count, with no pass so far
        least_failing = binom.ppf(risk, sizes, 1 - level).astype(int)
        for more, limit in zip(added, least_failing, strict=True):
            by_errors = np.convolve(by_errors, more)[:width]
            passed += by_errors[:limit].sum()
            by_errors[:limit] = 0
        return passed

    safe, unsafe = 0.0, RISK
    for _ in range(BISECTIONS):
        middle = (safe + unsafe) / 2
        safe, unsafe = (
            (middle, unsafe) if chance_that_any_passes(middle) <= RISK else (safe, middle)
        )
    return safe


def acceptance(
    level: float, answers: int = 0, **kinds: tuple[Calibration | None, np.ndarray]
) -> dict[str, Any]:
    """Return the entry of `metrics.json`, from each kind of item's calibration and the mask of its
    accepted labels. The `answers` that people gave are accepted besides."""
    by_kind = {
        kind: {
            "items": len(accepted),
            "accepted": int(accepted.sum()),
            "labels": int((calibration.label >= 0).sum()) if calibration else 0,
            "skipped": len(calibration.skipped) if calibration else 0,
            "exact": bool(calibration and calibration.exact),
        }
        for kind, (calibration, accepted) in kinds.items()
        if len(accepted)
    }
    return {
        "level": level,
        "accepted": answers + sum(kind["accepted"] for kind in by_kind.values()),
        "answers": answers,
        "labels_needed": gold_needed(level),
        "items": by_kind,
    }


def explain_acceptance(found: dict[str, Any]) -> list[str]:
    """Return in words what was accepted of each kind of item, or why nothing was."""
    level, needed, lines = f"{100 * found['level']:g}%", found["labels_needed"], []
    most = max((basis["labels"] for basis in found["items"].values()), default=needed)
    if most < needed:
        return [
            f"To show that {level} of the model's labels are right takes at least {needed} random "
            f"rows that people have checked, and there are {most}."
        ]
    for kind, basis in found["items"].items():
        labels = f"the model's {basis['items']:,} labels"
        if len(found["items"]) > 1:
            labels += " on fitted items" if kind == "fitted" else " on held-out items"
        if basis["accepted"]:
            strength = "" if basis["exact"] else "about "
            lines.append(
                f"{basis['accepted']:,} of {labels} can be used unseen: with {strength}"
                f"{1 - RISK:.0%} confidence, at least {level} of those are right."
            )
        elif basis["labels"] < needed:
            lines.append(
                f"None of {labels} can be used unseen. That takes at least {needed} such items, "
                f"checked at random, and there are {basis['labels']}."
            )
        else:
            skipped = f" The {basis['skipped']:,} skipped rows count as errors."
            lines.append(
                f"None of {labels} can be used unseen: the {basis['labels']:,} random rows that "
                f"people checked do not show that {level} of even the surest are right."
                + (skipped if basis["skipped"] else "")
            )
    return lines

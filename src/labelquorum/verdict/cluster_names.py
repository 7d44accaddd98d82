"""Keeps the names of clusters from one fit to the next."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from labelquorum.common.geometry import one_hot
from labelquorum.data.opinions import is_unnamed

SAME = 0.5  # the least Dice overlap of two clusters that are the same


def keep_names(
    classes: list[str], free: np.ndarray, labels: np.ndarray, earlier: list[str], before: np.ndarray
) -> list[str]:
    """Return `classes`, with those marked `free` renamed after the `earlier` cluster that they
    match.

    `labels` and `before` are what the two models make of the same items. A cluster with no match
    gets a number that the earlier model did not use, so that no name changes its meaning.
    """
    fixed = {name for name, is_free in zip(classes, free, strict=True) if not is_free}
    offered = [k for k, name in enumerate(earlier) if is_unnamed(name) and name not in fixed]
    now, then = one_hot(labels, len(classes))[:, free], one_hot(before, len(earlier))[:, offered]
    overlap = 2 * now.T @ then / np.add.outer(now.sum(0), then.sum(0)).clip(1)
    matches = {
        ours: earlier[offered[theirs]]
        for ours, theirs in zip(*linear_sum_assignment(overlap, maximize=True), strict=True)
        if overlap[ours, theirs] >= SAME or not (now[:, ours].any() or then[:, theirs].any())
    }
    if not matches:  # other data altogether
        return classes
    numbers = [int(name.rpartition("_")[2]) for name in [*earlier, *fixed] if is_unnamed(name)]
    renamed, unused = list(classes), iter(range(max(numbers) + 1, 2**31))
    for ours, place in enumerate(np.flatnonzero(free)):
        renamed[place] = matches.get(ours) or f"cluster_{next(unused)}"
    return renamed

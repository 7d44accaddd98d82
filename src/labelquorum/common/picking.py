"""Picks the items whose labels would teach a model most."""

import heapq

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans

from labelquorum.common.geometry import compress, nearest, neighbours, sample_rows, unit

COMPONENTS = 64
FIRST_LABELS, FIRST_PER_CLASS = 100, 2  # with fewer labels, a model's doubts say little
CANDIDATES = 4  # doubtful items that are considered for each that is picked
CONCEIVABLE = 0.02  # a class is sought if some item has it with this probability
NEIGHBOURS = 20  # that a label may settle
MAX_CLUSTERED, MEMBERS = 10_000, 5000  # items among which typical ones are sought: in all, a class


def pick_rows(
    features: np.ndarray,
    probabilities: np.ndarray | None,
    labelled: np.ndarray,
    count: int,
    *,
    eligible: np.ndarray | None = None,
    seed: int = 0,
) -> np.ndarray:
    """Return up to `count` rows to ask about, the most useful first.

    `features` are (N, D), and `labelled` is each item's class or -1. The first labels go to typical
    items, as all do without (N, C) `probabilities`. Only the (N,) `eligible` items are picked.
    """
    free = (labelled < 0) & (True if eligible is None else eligible)
    if probabilities is None:
        return spread_rows(features, np.flatnonzero(labelled >= 0), free, count, seed)
    typical = typical_rows(features, probabilities, labelled, free, count, seed)
    free[typical] = False
    return np.r_[typical, doubtful_rows(features, probabilities, free, count - len(typical))]


def typical_rows(
    features: np.ndarray,
    probabilities: np.ndarray,
    labelled: np.ndarray,
    free: np.ndarray,
    count: int,
    seed: int,
    first_labels: int = FIRST_LABELS,
) -> np.ndarray:
    """Return at most `count` of the `free` rows: one for each class that has no label yet and,
    up to the `first_labels`, some from the parts of the data that have none."""
    n_classes, known = probabilities.shape[1], np.flatnonzero(labelled >= 0)
    enough = first_labels and max(first_labels, FIRST_PER_CLASS * n_classes)
    wanted = int(np.clip(enough - len(known), 0, count))
    unseen = np.setdiff1d(np.flatnonzero(probabilities.max(0) > CONCEIVABLE), labelled[known])
    found = _one_of_each(features, probabilities, unseen, free)[: max(wanted, -(-count // 2))]
    free = free & ~np.isin(np.arange(len(free)), found)
    rows = np.r_[found, spread_rows(features, np.r_[known, found], free, wanted - len(found), seed)]
    turns = pd.Series(rows).groupby(probabilities[rows].argmax(1)).cumcount()
    return rows[np.argsort(turns.to_numpy(), kind="stable")]


def _one_of_each(
    features: np.ndarray, probabilities: np.ndarray, classes: np.ndarray, free: np.ndarray
) -> np.ndarray:
    """Return a typical `free` row of each class, or the likeliest if none is taken to be of it."""
    if not len(classes) or not free.any():
        return np.zeros(0, np.int64)
    labels = np.where(free, probabilities.argmax(1), -1)
    sizes = np.bincount(labels[free], minlength=probabilities.shape[1])
    rows = [
        most_typical(features, np.flatnonzero(labels == label))[0]
        if sizes[label]
        else np.where(free, probabilities[:, label], -1).argmax()
        for label in classes[np.argsort(-sizes[classes], kind="stable")]
    ]
    return pd.unique(np.array(rows))


def most_typical(features: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return some of the `rows`, first those that point most nearly along their mean."""
    rows = rows[sample_rows(len(rows), MEMBERS)]
    directions = unit(features[rows])
    return rows[np.argsort(-directions @ directions.sum(0), kind="stable")]


def typical_of_each(
    features: np.ndarray, labels: np.ndarray, n_classes: int, count: int
) -> list[np.ndarray]:
    """Return the `count` most typical rows of each class."""
    return [most_typical(features, np.flatnonzero(labels == k))[:count] for k in range(n_classes)]


def spread_rows(
    features: np.ndarray, known: np.ndarray, free: np.ndarray, count: int, seed: int
) -> np.ndarray:
    """Return at most `count` of the `free` rows, at the centres of the largest k-means clusters
    that hold none of the `known` rows."""
    pool = np.flatnonzero(free)
    if count <= 0 or len(pool) <= count:
        return pool[: max(count, 0)]
    pool = pool[sample_rows(len(pool), max(MAX_CLUSTERED, 2 * count), seed)]
    known = known[sample_rows(len(known), MAX_CLUSTERED // 10, seed)]
    points = compress(features[np.r_[pool, known]], COMPONENTS)
    n_clusters = min(count + len(known), len(np.unique(points, axis=0)))
    kmeans = KMeans(n_clusters, n_init=1, max_iter=20, random_state=seed).fit(points)
    sizes = np.bincount(kmeans.labels_, minlength=n_clusters)
    sizes[kmeans.labels_[len(pool) :]] = 0
    centres = kmeans.cluster_centers_[np.argsort(-sizes, kind="stable")[:count]]
    return pool[pd.unique(nearest(centres, points[: len(pool)], 1)[:, 0])]


def doubtful_rows(
    features: np.ndarray, probabilities: np.ndarray, free: np.ndarray, count: int
) -> np.ndarray:
    """Return `count` of the `free` rows that are in doubt, and unlike each other."""
    pool = np.flatnonzero(free)
    if count <= 0 or len(pool) < 2:
        return pool[: max(count, 0)]
    doubts = _doubts(probabilities)
    pool = pool[np.argsort(-doubts[pool], kind="stable")[: CANDIDATES * count]]
    return pool[_cover(compress(features[pool], COMPONENTS), doubts[pool], count)]


def _doubts(probabilities: np.ndarray) -> np.ndarray:
    """Return each label's chance of being wrong, times how near the runner-up comes to it."""
    blocks = np.array_split(probabilities, probabilities.size // 2**22 + 1)
    second, first = np.vstack(
        [np.partition(block, -2, axis=1)[:, -2:].copy() for block in blocks]
    ).T
    return (1 - first) * (1 - first + second)


def _cover(points: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Pick, one at a time, the point that is most like the most weight that no pick is like yet.

    This is greedy facility location. A point's gain only falls, so few are computed again.
    """
    others = neighbours(points, min(NEIGHBOURS, len(points) - 1))
    near = np.c_[np.arange(len(points)), others]
    distances = np.stack([np.square(points[column] - points).sum(1) for column in near.T], 1)
    likeness = np.exp(-distances / (np.median(distances[:, : NEIGHBOURS // 2]) + 1e-12))
    covered = np.zeros(len(points))
    picks: list[int] = []

    def gain(point: int) -> float:
        return float((likeness[point] - covered[near[point]]).clip(0) @ weights[near[point]])

    queue = sorted((-gain(point), point) for point in range(len(points)))
    while queue and len(picks) < count:
        earlier, point = heapq.heappop(queue)
        if gain(point) < -earlier:
            heapq.heappush(queue, (-gain(point), point))
        else:
            picks.append(point)
            covered[near[point]] = np.maximum(covered[near[point]], likeness[point])
    return np.array(picks)

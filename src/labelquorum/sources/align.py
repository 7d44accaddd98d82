"""Gives the clusters of different sources one meaning, without the truth."""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import linear_sum_assignment

from labelquorum.common.geometry import one_hot, shares

CONVINCING_GOLD = 3  # labels of another class in a cluster, for each of its own and one more


def match(clusters: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Turn (N, K) memberships into (N, C) votes, named after the (N, C) `reference`.

    Clusters and classes pair off by most co-occurrence. With K > C, each spare cluster joins the
    class that it overlaps most; with K < C, some classes get no vote.
    """
    together = clusters.T @ reference
    target = together.argmax(1)
    paired, classes = linear_sum_assignment(together, maximize=True)
    target[paired] = classes
    return clusters @ one_hot(target, reference.shape[1])


def align(
    clusterings: Mapping[str, np.ndarray], n_classes: int, anchor: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """Return each source's (N, K) memberships as (N, C) votes.

    Every source is tried as the starting point, so their order does not matter, and the alignment
    with the most agreement wins. The classes are then named after `anchor`, (N, C) evidence in the
    user's classes, or else numbered from the largest down.
    """
    sources = {name: clusterings[name] for name in sorted(clusterings)}

    def settle(start: np.ndarray) -> np.ndarray:
        largest = np.argsort(-start.sum(0), kind="stable")[:n_classes]
        total = np.pad(start[:, largest], ((0, 0), (0, n_classes - len(largest))))
        for _ in range(3):
            total = np.sum([match(clusters, total) for clusters in sources.values()], axis=0)
        return total

    consensus = max(map(settle, sources.values()), key=lambda total: np.square(total).sum())
    consensus = consensus[:, np.argsort(-consensus.sum(0), kind="stable")]
    if anchor is not None:
        consensus = match(consensus, anchor)
    return {name: shares(match(clusters, consensus)) for name, clusters in sources.items()}


def merged_by_gold(aligned: dict[str, np.ndarray], gold: np.ndarray) -> dict[str, np.ndarray]:
    """Give each cluster to the class that its (N, C) `gold` clearly shows, if that is another.

    Clusters and classes were paired one to one, but a large class may fill several clusters.
    """
    if not aligned:
        return aligned
    n_classes = gold.shape[1]
    seen = one_hot(np.sum([*aligned.values()], axis=0).argmax(1), n_classes).T @ gold
    is_piece = seen.max(1) >= CONVINCING_GOLD * (seen.diagonal() + 1)
    target = one_hot(np.where(is_piece, seen.argmax(1), np.arange(n_classes)), n_classes)
    return {name: votes @ target for name, votes in aligned.items()}

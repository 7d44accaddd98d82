"""k-means from many starts, and the choice among them."""

from collections.abc import Callable

import numpy as np
import torch
from scipy.special import entr, softmax, xlogy
from sklearn.cluster import KMeans

from labelquorum.common.geometry import one_hot, sample_rows, shares
from labelquorum.sources.align import align
from labelquorum.sources.corpus import Corpus

RESTARTS, AVERAGED = 10, 6
SHARPNESS = 5.0  # log-odds of the nearest centre against the next, for the median item
SIZE_COST = 0.6
MANY_CLASSES = 20  # past which a long search is slow, and adds nothing to gold of every class

Cohesion = Callable[[np.ndarray, np.ndarray], np.ndarray]


def partition(corpus: Corpus, points: np.ndarray) -> np.ndarray:
    """Return the (N, C) memberships, averaged over the best few clusterings of `points`."""
    best = candidates(corpus, points)[: AVERAGED if corpus.edges is None else 2]
    tries = {
        str(k): _soften(points, one_hot(labels, corpus.n_classes)) for k, labels in enumerate(best)
    }
    return np.mean(list(align(tries, corpus.n_classes).values()), axis=0)


def _soften(points: np.ndarray, members: np.ndarray) -> np.ndarray:
    centres = shares(members.T) @ points
    nearness = 2 * points @ centres.T - np.square(centres).sum(1)
    second, first = np.sort(nearness, 1)[:, -2:].T
    return softmax(SHARPNESS * nearness / (np.median(first - second) + 1e-9), axis=1)


def candidates(corpus: Corpus, points: np.ndarray) -> list[np.ndarray]:
    """Return k-means clusterings of `points`, the best first. With a hint, the one that grows from
    it."""
    sample, n_classes = points[sample_rows(len(points), 20_000)], corpus.n_classes

    def fit(k: int, start: np.ndarray | None = None) -> np.ndarray:
        """Run k-means from (N, k) memberships, or else from k-means++."""
        init = "k-means++" if start is None else shares(start.T) @ points
        seed = int(torch.randint(2**31, ()))
        return KMeans(k, init=init, n_init=1, random_state=seed).fit(sample).predict(points)

    if corpus.hint is not None:
        return [fit(n_classes, corpus.hint)]
    is_brief = corpus.has_gold and n_classes > MANY_CLASSES
    found = [fit(n_classes) for _ in range(1 if is_brief else RESTARTS)]
    # Random starts give a large class two centres and a small one none, which merging avoids.
    for factor in [1.5] if is_brief else [1.5, 2, 3]:
        k = min(int(factor * n_classes), len(sample))
        pieces = one_hot(fit(k), k)
        links = _links(corpus, pieces)
        found += [
            fit(n_classes, pieces @ _merge(links, n_classes, by)) for by in (_surprise, _closure)
        ]
    return sorted(found, key=lambda labels: -_quality(corpus, points, labels))


def merged(corpus: Corpus, pieces: np.ndarray) -> np.ndarray:
    """Join (N, K) memberships into at most C, by how closely the graph ties them."""
    return pieces @ _merge(_links(corpus, pieces), corpus.n_classes, _surprise)


def _links(corpus: Corpus, members: np.ndarray) -> np.ndarray:
    """Return the (K, K) share of the graph's edges between each two clusters."""
    links = members.T @ (corpus.graph @ members) + 1e-9
    return links / links.sum()


def _surprise(inside: np.ndarray, volume: np.ndarray) -> np.ndarray:
    return xlogy(inside, inside / volume**2)


def _closure(inside: np.ndarray, volume: np.ndarray) -> np.ndarray:
    return inside / volume


def _merge(links: np.ndarray, n_classes: int, cohesion: Cohesion) -> np.ndarray:
    """Return (K, C) groups. Clusters join two at a time, each time the pair that gains most
    cohesion."""
    groups, links = np.eye(len(links), dtype=np.float32), links.astype(np.float64)
    while len(links) > n_classes:
        inside, volume = links.diagonal(), links.sum(1)
        apart = cohesion(inside, volume)
        gain = cohesion(np.add.outer(inside, inside) + 2 * links, np.add.outer(volume, volume))
        gain -= np.add.outer(apart, apart)
        np.fill_diagonal(gain, -np.inf)
        a, b = np.unravel_index(gain.argmax(), gain.shape)
        groups[:, a] += groups[:, b]
        links[a] += links[b]
        links[:, a] += links[:, b]
        groups, links = np.delete(groups, b, 1), np.delete(np.delete(links, b, 0), b, 1)
    return groups


def _quality(corpus: Corpus, points: np.ndarray, labels: np.ndarray) -> float:
    """Reward tight clusters that an item's neighbours share. Both terms favour equal sizes, so the
    entropy of the sizes is charged against them."""
    members = one_hot(labels, corpus.n_classes)
    scatter = np.square(points - (shares(members.T) @ points)[labels]).mean()
    if corpus.edges is not None:  # real edges cross classes too often to judge by
        return -float(scatter)
    links = _links(corpus, members)
    information = 2 * entr(links.sum(1)).sum() - entr(links).sum()
    return float(information - np.log(scatter + 1e-12) - SIZE_COST * entr(members.mean(0)).sum())

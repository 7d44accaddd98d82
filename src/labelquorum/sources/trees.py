"""Sources that cut a tree of merges, built on a sample. They leave a large class whole."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.cluster import HDBSCAN

from labelquorum.common.geometry import nearest, one_hot, sample_rows, unit
from labelquorum.data.items import WIDE
from labelquorum.sources.corpus import Corpus
from labelquorum.sources.partition import merged

SAMPLED = 4000  # items in the tree, whose cost is quadratic; the others follow their nearest
STRAY = 0.05  # of the mean size of a class: a smaller branch is no class
DENSITY_WIDTH, DENSE_SHARE = 16, 0.1  # components; the least size of a core, of the mean class's


def ward(corpus: Corpus) -> np.ndarray:
    points, rows = _sample(corpus)
    branches = fcluster(linkage(points[rows], "ward"), corpus.n_classes, "maxclust") - 1
    return _carried(points, rows, branches, corpus.n_classes)


def agglomeration(corpus: Corpus) -> np.ndarray:
    """Cut the tree of average linkage as low as it takes to get enough branches of some size."""
    points, rows = _sample(corpus)
    tree, count, wanted = linkage(points[rows], "average"), 0, corpus.n_classes
    lacking = wanted
    while lacking > 0 and count < len(rows):
        count += max(lacking, count // 10)
        branches = fcluster(tree, count, "maxclust") - 1
        lacking = wanted - int((np.bincount(branches) >= STRAY * len(rows) / wanted).sum())
    return _carried(points, rows, branches, wanted)


def density(corpus: Corpus) -> np.ndarray:
    """Find dense cores by HDBSCAN, give each item to the nearest, and merge the spare ones."""
    points, rows = _sample(corpus)
    least = max(2, round(DENSE_SHARE * len(rows) / corpus.n_classes))
    width = max(DENSITY_WIDTH, corpus.n_classes)
    search = HDBSCAN(least, min(least, 5), cluster_selection_method="leaf", copy=True)
    cores = search.fit_predict(points[rows, :width]).clip(-1)
    if cores.max() < 0:
        return np.full(len(corpus), -1)
    count = min(cores.max() + 1, 10 * corpus.n_classes)
    return merged(corpus, _carried(points, rows[cores >= 0], cores[cores >= 0], count))


def _sample(corpus: Corpus) -> tuple[np.ndarray, np.ndarray]:
    """Return the smoothed points of all items, and the rows of a sample."""
    points = corpus.smooth(corpus.components, 2)
    rows = sample_rows(len(points), max(SAMPLED, 3 * corpus.n_classes), corpus.seed)
    return unit(points) if points.shape[1] >= WIDE else points, rows


def _carried(points: np.ndarray, rows: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """Return (N, `count`) memberships in the largest clusters, from the `labels` of `rows`."""
    ranks = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]
    kept = ranks < count
    voters = 1 if len(points) <= SAMPLED else min(5, kept.sum())
    return one_hot(ranks[kept], count)[nearest(points, points[rows[kept]], voters)].mean(1)

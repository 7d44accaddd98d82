"""k-means from several starts, and the choice among them."""

import numpy as np
import scipy.sparse as sp
import torch
from scipy.special import entr
from sklearn.cluster import KMeans

from labelquorum.geometry import one_hot, sample_rows, shares
from labelquorum.sources.corpus import Corpus

RESTARTS = 16
BACKGROUND = 0.3  # share of a cluster's word distribution that is the whole corpus's


def partition(corpus: Corpus, points: np.ndarray) -> np.ndarray:
    """(N,) the best k-means clustering of `points`."""
    return candidates(corpus, points)[0]


def candidates(corpus: Corpus, points: np.ndarray) -> list[np.ndarray]:
    """k-means clusterings of `points`, the best first. With a hint, the one that grows from it."""
    if corpus.hint is not None:
        starts = [shares(corpus.hint.T) @ points]
    else:
        starts = ["k-means++"] * RESTARTS
    sample = points[sample_rows(len(points), 20_000)]
    fits = [
        KMeans(
            corpus.n_classes, init=start, n_init=1, random_state=int(torch.randint(2**31, ()))
        ).fit(sample)
        for start in starts
    ]
    found = [fit.predict(points) for fit in sorted(fits, key=lambda fit: fit.inertia_)]
    if corpus.words is not None:
        found.sort(key=lambda labels: -word_score(corpus.words, labels))
    return found


def word_score(words: sp.csr_array, labels: np.ndarray) -> float:
    """How well a clustering predicts the words, less most of the cost of naming each item's cluster.

    k-means' own objective prefers to halve a large class and to merge two small ones. This does not.
    """
    members = one_hot(labels, labels.max() + 1)
    fit = (members * word_likelihoods(words, members)).sum(1).mean()
    return float(fit - 0.75 * entr(members.mean(0)).sum())


def word_likelihoods(words: sp.csr_array, members: np.ndarray) -> np.ndarray:
    """(N, C) naive Bayes log-likelihoods, each text left out of the counts that judge it."""
    counts = words.T @ members
    background = BACKGROUND * shares(counts.sum(1)) + 1e-12
    weights = (1 - BACKGROUND) / np.maximum(counts.sum(0), 1e-6)
    lengths, columns = np.diff(words.indptr), []
    for count, member, weight in zip(
        np.ascontiguousarray(counts.T), members.T, weights, strict=True
    ):
        others = np.maximum(count[words.indices] - words.data * np.repeat(member, lengths), 0)
        terms = words.data * np.log(weight * others + background[words.indices])
        columns.append(sp.csr_array((terms, words.indices, words.indptr), words.shape).sum(1))
    return np.stack(columns, 1)

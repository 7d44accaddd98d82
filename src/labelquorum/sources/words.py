"""A naive Bayes mixture of words, whose beliefs spread over neighbours between rounds."""

import numpy as np
import scipy.sparse as sp
from scipy.special import entr, softmax

from labelquorum.common.geometry import one_hot, shares
from labelquorum.sources.communities import communities
from labelquorum.sources.contrastive import projected
from labelquorum.sources.corpus import Corpus
from labelquorum.sources.kmeans import smoothed
from labelquorum.sources.partition import candidates
from labelquorum.sources.trees import agglomeration, ward

SHARPNESS = 3.0  # TF-IDF rows have unit length, so they hold less evidence than the counts did
BACKGROUND = 0.3  # share of a cluster's word distribution that is the whole corpus's


def word_likelihoods(words: sp.csr_array, members: np.ndarray) -> np.ndarray:
    """Return the (N, C) naive Bayes log-likelihoods, each text left out of the counts that judge
    it."""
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


def word_score(words: sp.csr_array, labels: np.ndarray) -> float:
    """Return how well a clustering predicts the words, less most of the cost of naming the
    clusters."""
    members = one_hot(labels, labels.max() + 1)
    fit = (members * word_likelihoods(words, members)).sum(1).mean()
    return float(fit - 0.75 * entr(members.mean(0)).sum())


def refine(corpus: Corpus, members: np.ndarray, rounds: int) -> np.ndarray:
    for _ in range(rounds):
        evidence = SHARPNESS * word_likelihoods(corpus.words, members)
        beliefs = spread = softmax(evidence + np.log(members.mean(0) + 1e-9), axis=1)
        for _ in range(5):
            spread = 0.8 * (corpus.diffusion @ spread) + 0.2 * beliefs
        members = shares(np.square(spread))
    return members


def words(corpus: Corpus) -> np.ndarray:
    """Refine clusterings of different kinds a little, and to the end the one that best predicts
    the words."""
    views = (corpus.once(smoothed), corpus.once(projected))
    starts = [labels for points in views for labels in candidates(corpus, points)[:3]]
    if corpus.hint is None and not corpus.has_gold:
        starts += [corpus.once(one).argmax(1) for one in (communities, agglomeration, ward)]
    tries = [refine(corpus, one_hot(labels, corpus.n_classes), 3) for labels in starts]
    return refine(corpus, max(tries, key=lambda m: word_score(corpus.words, m.argmax(1))), 8)

"""A naive Bayes mixture of words, whose beliefs spread over neighbours between rounds."""

import numpy as np
from scipy.special import softmax

from labelquorum.geometry import one_hot, shares
from labelquorum.sources.contrastive import projected
from labelquorum.sources.corpus import Corpus
from labelquorum.sources.kmeans import smoothed
from labelquorum.sources.partition import candidates, word_likelihoods, word_score

SHARPNESS = 3.0  # TF-IDF rows have unit length, so they hold less evidence than the counts did


def refine(corpus: Corpus, members: np.ndarray, rounds: int) -> np.ndarray:
    for _ in range(rounds):
        evidence = SHARPNESS * word_likelihoods(corpus.words, members)
        beliefs = spread = softmax(evidence + np.log(members.mean(0) + 1e-9), axis=1)
        for _ in range(5):
            spread = 0.8 * (corpus.diffusion @ spread) + 0.2 * beliefs
        members = shares(np.square(spread))
    return members


def words(corpus: Corpus) -> np.ndarray:
    """Refines the best few k-means clusterings a little, and the best of those to the end."""
    views = (corpus.once(smoothed), corpus.once(projected))
    starts = [labels for points in views for labels in candidates(corpus, points)[:2]]
    tries = [refine(corpus, one_hot(labels, corpus.n_classes), 3) for labels in starts]
    return refine(corpus, max(tries, key=lambda m: word_score(corpus.words, m.argmax(1))), 8)

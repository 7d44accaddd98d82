"""k-means on features smoothed over neighbours. On a graph this is SSGC (Zhu and Koniusz, 2021)."""

import numpy as np

from labelquorum.common.geometry import unit
from labelquorum.sources.corpus import Corpus
from labelquorum.sources.partition import partition


def smoothed(corpus: Corpus) -> np.ndarray:
    width, hops = (64, 6) if corpus.edges is None else (128, 40)
    points = corpus.smooth(corpus.components[:, :width], hops)
    return unit(points) if points.shape[1] >= 32 else points


def kmeans(corpus: Corpus) -> np.ndarray:
    return partition(corpus, corpus.once(smoothed))

"""Communities of the neighbour graph. Unlike k-means, they may have any shape and size."""

import numpy as np
import scipy.sparse as sp
from sknetwork.clustering import Louvain

from labelquorum.common.geometry import one_hot
from labelquorum.sources.align import align
from labelquorum.sources.corpus import Corpus
from labelquorum.sources.partition import merged

COARSEST, FINEST = 0.02, 60.0  # resolutions
BISECTIONS, AVERAGED = 7, 3


def find_communities(graph: sp.csr_array, resolution: float, seed: int) -> np.ndarray:
    """Return each item's community by Louvain's method. A higher resolution finds more of them."""
    # scikit-network's Leiden draws from the C library's generator, which no seed reaches.
    louvain = Louvain(
        resolution,
        shuffle_nodes=True,
        return_probs=False,
        return_aggregate=False,
        random_state=seed % 2**31,
    )
    return louvain.fit_predict(sp.csr_matrix(graph))


def communities(corpus: Corpus) -> np.ndarray:
    """Return the (N, C) memberships, averaged over a few searches."""
    tries = {str(k): _at_count(corpus, corpus.seed + k) for k in range(AVERAGED)}
    return np.mean(list(align(tries, corpus.n_classes).values()), axis=0)


def _at_count(corpus: Corpus, seed: int) -> np.ndarray:
    """Find the coarsest resolution that has enough communities, and merge the spare ones."""
    coarse, fine = COARSEST, FINEST
    labels = find_communities(corpus.graph, fine, seed)
    for _ in range(BISECTIONS):
        resolution = (coarse * fine) ** 0.5
        found = find_communities(corpus.graph, resolution, seed)
        if found.max() + 1 >= corpus.n_classes:
            labels, fine = found, resolution
        else:
            coarse = resolution
    # A graph may fall into thousands of pieces. Those beyond the largest get no vote.
    return merged(corpus, one_hot(labels, min(labels.max() + 1, 3 * corpus.n_classes)))

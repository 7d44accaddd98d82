"""Communities of the neighbour graph, on a ladder of resolutions from coarse to fine."""

import numpy as np
import scipy.sparse as sp
from sknetwork.clustering import Louvain


def find_communities(graph: sp.csr_array, resolution: float, seed: int) -> np.ndarray:
    """Return each item's community by Louvain's method. A higher resolution finds more of them."""
    # scikit-network's Leiden draws from the C library's generator, which no seed reaches.
    louvain = Louvain(
        resolution,
        shuffle_nodes=True,
        return_probs=False,
        return_aggregate=False,
        random_state=seed,
    )
    return louvain.fit_predict(sp.csr_matrix(graph))

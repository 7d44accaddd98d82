"""Spectral clustering: k-means on the slowest modes of diffusion over the neighbours."""

import numpy as np
import torch

from labelquorum.common.geometry import compress, unit
from labelquorum.sources.corpus import Corpus
from labelquorum.sources.partition import partition


def spectral(corpus: Corpus) -> np.ndarray:
    if corpus.edges is not None:
        # A real graph's slowest modes are its stray pieces, so keep those that the attributes
        # follow.
        modes = compress(unit(corpus.smooth(corpus.components, 100)), 4 * corpus.n_classes)
        return partition(corpus, unit(modes / np.sqrt(modes.std(0) + 1e-12)))
    # Subspace iteration. Unlike Lanczos, it copes with a graph in several pieces.
    modes = torch.randn(len(corpus), min(2 * corpus.n_classes, len(corpus))).numpy()
    for _ in range(11):
        modes = np.linalg.qr(modes)[0]
        for _ in range(10):
            modes = corpus.diffusion @ modes
    return partition(corpus, unit(modes))

"""Spectral clustering: k-means on the slowest modes of diffusion over the neighbours."""

import numpy as np
import torch

from labelquorum.geometry import unit
from labelquorum.sources.corpus import Corpus
from labelquorum.sources.partition import partition


def spectral(corpus: Corpus) -> np.ndarray:
    # Subspace iteration. Unlike Lanczos, it copes with a graph in several pieces.
    modes = torch.randn(len(corpus), min(2 * corpus.n_classes, len(corpus))).numpy()
    for _ in range(10):
        for _ in range(10):
            modes = corpus.diffusion @ modes
        modes = np.linalg.qr(modes)[0]
    for _ in range(10):
        modes = corpus.diffusion @ modes
    return partition(corpus, unit(modes))
